"""The HTTP routes. The host has checked the client's token, and reaches this on loopback."""

import asyncio
import contextlib
import functools
import json
import os
import select
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web

from .bash import BashEngine
from .context import Context
from .engine import Engine, EngineEnded, Environment, Execution
from .jupyter import JupyterEngine, Spawner

T = TypeVar("T")

CONTEXTS_MAX = 32
REQUEST_BYTES_MAX = 16 << 20
KEEPALIVE_SECONDS = 5
ALIASES = {"py": "python", "python3": "python", "sh": "bash", "shell": "bash"}

# Runs before the snapshot is taken, so that clones find these paths imported and cached.
WARM_UP = (
    "display(__import__('pandas').DataFrame({'a': [1.5]}))",
    "__import__('pandas').DataFrame({'a': [1.5, 2]}).plot(title='a');",
    "1 / 0",
)


async def read_object(request: Any) -> dict[str, Any]:
    try:
        body = json.loads(await request.read() or "{}")
    except (ValueError, RecursionError) as cause:
        raise web.HTTPBadRequest(text=f"the body is not JSON: {cause}") from None
    if not isinstance(body, dict):
        raise web.HTTPBadRequest(text="the body must be a JSON object")
    return body


def text_field(body: dict[str, Any], name: str) -> str | None:
    value = body.get(name)
    if value is not None and not isinstance(value, str):
        raise web.HTTPBadRequest(text=f"{name} must be a string")
    return value


def variables_field(body: dict[str, Any]) -> dict[str, str]:
    variables = body.get("env_vars") or {}
    if not isinstance(variables, dict) or not all(
        name and "=" not in name and isinstance(value, str) and "\0" not in name + value
        for name, value in variables.items()
    ):
        raise web.HTTPBadRequest(text="env_vars must map names to strings, without NUL")
    return variables


@contextlib.contextmanager
def on_hang_up(request: Any, react: Callable[[], None]) -> Iterator[None]:
    """aiohttp would tell of a hang-up only at the next write."""
    if not request.transport:
        raise ConnectionResetError
    loop = asyncio.get_running_loop()
    with request.transport.get_extra_info("socket").dup() as connection, select.epoll() as watch:
        watch.register(connection, select.EPOLLRDHUP)

        def notice() -> None:
            loop.remove_reader(watch)
            react()

        loop.add_reader(watch, notice)
        try:
            yield
        finally:
            loop.remove_reader(watch)


class Interpreter:
    def __init__(self, state: Path, cwd: str) -> None:
        self.state = state
        self.cwd = cwd
        environment = Environment(state / "environment")
        self.engines: dict[str, Callable[[Path], Engine]] = {
            "python": functools.partial(JupyterEngine, Spawner(), environment=environment),
            "bash": functools.partial(BashEngine, environment=environment),
        }
        self.contexts: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}
        self.tasks: set[asyncio.Task[Any]] = set()

    def detach(self, work: Coroutine[None, None, T]) -> asyncio.Future[T]:
        """This work goes on even if the handler that started it is cancelled."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return asyncio.shield(task)

    def language(self, name: str | None) -> str:
        language = (name or "python").strip().lower()
        language = ALIASES.get(language, language)
        if language not in self.engines:
            raise web.HTTPBadRequest(text=f"this template runs python and bash, not {name!r}")
        return language

    def add_context(self, language: str, cwd: str) -> Context:
        if len(self.contexts) >= CONTEXTS_MAX:
            raise web.HTTPTooManyRequests(text=f"a sandbox has {CONTEXTS_MAX} contexts at most")
        context = Context(language, cwd, self.state, self.engines[language])
        self.contexts[context.id] = context
        return context

    def default_context(self, language: str) -> Context:
        if language not in self.defaults or self.defaults[language].removed:
            self.defaults[language] = self.add_context(language, self.cwd)
        return self.defaults[language]

    def find_context(self, context_id: str) -> Context:
        if context_id not in self.contexts:
            raise web.HTTPNotFound(text=f"there is no context {context_id!r}")
        return self.contexts[context_id]

    async def health(self, request: Any) -> Any:
        return web.json_response("OK")

    async def list_contexts(self, request: Any) -> Any:
        return web.json_response([context.describe() for context in self.contexts.values()])

    async def start_context(self, context: Context) -> None:
        try:
            await self.detach(context.start())
        except (EngineEnded, OSError) as cause:
            raise web.HTTPInternalServerError(text=f"cannot start the context: {cause}") from None

    async def create_context(self, request: Any) -> Any:
        body = await read_object(request)
        language = self.language(text_field(body, "language"))
        cwd = os.path.join(self.cwd, text_field(body, "cwd") or self.cwd)
        if not os.path.isdir(cwd):
            raise web.HTTPBadRequest(text=f"cwd {cwd!r} is not a directory")
        context = self.add_context(language, cwd)
        try:
            await self.start_context(context)
        except BaseException:
            self.forget(context)
            raise
        return web.json_response(context.describe())

    async def restart_context(self, request: Any) -> Any:
        context = self.find_context(request.match_info["id"])
        await self.detach(context.stop())
        await self.start_context(context)
        return web.json_response(None)

    def forget(self, context: Context) -> asyncio.Future[None]:
        context.removed = True
        self.contexts.pop(context.id, None)
        return self.detach(context.stop())

    async def remove_context(self, request: Any) -> Any:
        await self.forget(self.find_context(request.match_info["id"]))
        return web.json_response(None)

    async def execute(self, request: Any) -> Any:
        body = await read_object(request)
        code, context_id, language = (
            text_field(body, name) for name in ("code", "context_id", "language")
        )
        if code is None:
            raise web.HTTPBadRequest(text="code is required")
        if context_id and language:
            raise web.HTTPBadRequest(text="give either context_id or language, not both")
        execution = Execution(code, variables_field(body))
        if context_id:
            context = self.find_context(context_id)
        else:
            context = self.default_context(self.language(language))
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        self.detach(context.execute(execution))
        try:
            with contextlib.suppress(ConnectionError), on_hang_up(request, execution.abandoned.set):
                await response.prepare(request)
                await relay(execution, response)
        finally:
            execution.abandoned.set()
        return response


async def relay(execution: Execution, response: Any) -> None:
    while execution.backlog or not execution.finished:
        try:
            await asyncio.wait_for(execution.changed.wait(), KEEPALIVE_SECONDS)
        except TimeoutError:
            await response.write(b'{"type": "keepalive"}\n')
        execution.changed.clear()
        lines, execution.backlog = execution.backlog, bytearray()
        if lines:
            await response.write(lines)


async def serve(state: Path, port: int, cwd: str, announce: bool) -> None:
    interpreter = Interpreter(state, cwd)
    python = interpreter.default_context("python")
    interpreter.default_context("bash")
    application = web.Application(client_max_size=REQUEST_BYTES_MAX)
    application.add_routes(
        [
            web.get("/health", interpreter.health),
            web.post("/execute", interpreter.execute),
            web.get("/contexts", interpreter.list_contexts),
            web.post("/contexts", interpreter.create_context),
            web.post("/contexts/{id}/restart", interpreter.restart_context),
            web.delete("/contexts/{id}", interpreter.remove_context),
        ]
    )
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    if announce:
        await python.start()
        for code in WARM_UP:
            await python.execute(Execution(code, {}, counted=False))
        print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()
