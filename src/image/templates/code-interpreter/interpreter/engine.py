"""What a context needs of the process that runs its language."""

import asyncio
import contextlib
import json
import os
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

BACKLOG_MAX = 64 << 20


class EngineEnded(Exception):
    def __init__(
        self, why: str = "the context's process ended, and its variables are lost"
    ) -> None:
        super().__init__(why)


class Environment:
    """The sandbox's variables, which resume.sh writes down anew in each clone."""

    OF_THE_SCRIPT = ("PWD", "OLDPWD", "SHLVL", "_")

    def __init__(self, path: Path) -> None:
        self.path = path

    def version(self) -> int:
        try:
            return self.path.stat().st_mtime_ns
        except FileNotFoundError:
            return 0

    def read(self) -> dict[str, str]:
        entries = os.fsdecode(self.path.read_bytes()).split("\0") if self.version() else []
        pairs = (entry.partition("=") for entry in entries if entry)
        return {name: value for name, _, value in pairs if name not in self.OF_THE_SCRIPT}


@dataclass
class Execution:
    """One piece of code, and the lines of its reply that the client has yet to take."""

    code: str
    variables: dict[str, str]
    counted: bool = True
    abandoned: asyncio.Event = field(default_factory=asyncio.Event)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    backlog: bytearray = field(default_factory=bytearray)
    finished: bool = False

    def emit(self, kind: str, **fields: Any) -> None:
        if self.abandoned.is_set():
            return
        if len(self.backlog) > BACKLOG_MAX:
            kind = "error"
            value = f"interrupted with more than {BACKLOG_MAX >> 20} MiB of output unread"
            fields = {"name": "OutputOverflow", "value": value, "traceback": ""}
            self.abandoned.set()
        # ASCII only, since clients split lines at U+2028 too.
        self.backlog += json.dumps({"type": kind, **fields}).encode() + b"\n"
        self.changed.set()

    def emit_text(self, stream: str, text: str) -> None:
        if text:
            self.emit(stream, text=text, timestamp=datetime.now(UTC).isoformat())

    def emit_error(self, name: str, value: str, traceback: str = "") -> None:
        self.emit("error", name=name, value=value, traceback=traceback)

    def finish(self) -> None:
        self.backlog += b'{"type": "end_of_execution"}\n'
        self.finished = True
        self.changed.set()


class Engine(ABC):
    """A process that leads its own group. `ended` is done once it has gone."""

    def __init__(self, folder: Path, environment: Environment) -> None:
        self.folder = folder
        self.environment = environment
        self.environment_version = -1
        self.pid = 0
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @abstractmethod
    async def start(self, cwd: str) -> None:
        """May never return if the process dies: race it with `ended`."""

    @abstractmethod
    async def execute(self, execution: Execution) -> None:
        """Likewise."""

    @abstractmethod
    def release(self) -> None:
        """Closes what `start` opened."""

    def interrupt(self) -> None:
        self.send_signal(signal.SIGINT)

    def send_signal(self, number: int) -> None:
        if self.pid and not self.ended.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def follow(self, pid: int) -> None:
        loop = asyncio.get_running_loop()
        self.pid = pid
        handle = os.pidfd_open(pid)

        def note_end() -> None:
            loop.remove_reader(handle)
            os.close(handle)
            self.ended.set_result(None)

        loop.add_reader(handle, note_end)

    def take_new_environment(self) -> dict[str, str] | None:
        """The sandbox's variables, if this is the process's first sight of this clone."""
        seen, self.environment_version = self.environment_version, self.environment.version()
        return None if seen == self.environment_version else self.environment.read()
