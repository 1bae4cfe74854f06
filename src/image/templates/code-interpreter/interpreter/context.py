"""A context: one engine at a time, running one execution at a time."""

import asyncio
import logging
import shutil
import signal
import tempfile
import uuid
from collections.abc import Callable, Coroutine
from pathlib import Path

from .engine import Engine, EngineEnded, Execution

INTERRUPT_EVERY_SECONDS = 3


async def while_alive(engine: Engine, work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task, engine.ended], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise EngineEnded
        task.result()
    finally:
        task.cancel()
        await asyncio.wait([task])


async def interrupt_if_abandoned(engine: Engine, execution: Execution) -> None:
    await execution.abandoned.wait()
    # A signal that comes just before the code starts is ignored, and code may catch one.
    while True:
        engine.interrupt()
        await asyncio.sleep(INTERRUPT_EVERY_SECONDS)


class Context:
    def __init__(
        self, language: str, cwd: str, state: Path, make_engine: Callable[[Path], Engine]
    ) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self.state = state
        self.make_engine = make_engine
        self.engine: Engine | None = None
        self.turn = asyncio.Lock()
        self.removed = False

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def _discard_engine(self) -> None:
        if self.engine:
            self.engine.send_signal(signal.SIGKILL)
            self.engine.release()
            shutil.rmtree(self.engine.folder, ignore_errors=True)
            self.engine = None

    async def _running_engine(self) -> Engine:
        if self.removed:
            raise EngineEnded("the context was removed")
        if self.engine and not self.engine.ended.done():
            return self.engine
        self._discard_engine()
        engine = self.engine = self.make_engine(Path(tempfile.mkdtemp(dir=self.state)))
        try:
            await while_alive(engine, engine.start(self.cwd))
        except BaseException:
            self._discard_engine()
            raise
        return engine

    async def start(self) -> None:
        async with self.turn:
            await self._running_engine()

    async def stop(self) -> None:
        """Ends the execution that is running. Those that wait get a new engine."""
        if engine := self.engine:
            engine.send_signal(signal.SIGKILL)
        async with self.turn:
            if self.engine is engine or self.removed:
                self._discard_engine()

    async def _execute(self, execution: Execution) -> None:
        engine = await self._running_engine()
        if execution.abandoned.is_set():
            return
        interrupter = asyncio.create_task(interrupt_if_abandoned(engine, execution))
        try:
            await while_alive(engine, engine.execute(execution))
        finally:
            interrupter.cancel()

    async def execute(self, execution: Execution) -> None:
        try:
            async with self.turn:
                await self._execute(execution)
        except EngineEnded as cause:
            execution.emit_error("ContextRestarting", str(cause))
        except Exception as cause:
            logging.exception("cannot run code in a %s context", self.language)
            execution.emit_error(type(cause).__name__, str(cause))
        finally:
            execution.finish()
