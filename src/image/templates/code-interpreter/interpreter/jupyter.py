"""Python contexts: IPython kernels, spoken to in Jupyter's messaging protocol."""

import asyncio
import json
import logging
import subprocess
import sys
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio
from jupyter_client.session import Session

from .engine import Engine, EngineEnded, Environment, Execution

Message = dict[str, Any]

RESULT_FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}


class Spawner:
    """The process that kernels are forked from: see kernel/__main__.py."""

    def __init__(self) -> None:
        self.process: asyncio.subprocess.Process | None = None
        self.turn = asyncio.Lock()

    async def spawn(self, folder: Path, cwd: str) -> int:
        async with self.turn:
            if not self.process or self.process.returncode is not None:
                self.process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-m", "interpreter.kernel"),
                    cwd=Path(__file__).parents[1],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                )
            assert self.process.stdin and self.process.stdout
            self.process.stdin.write(json.dumps([str(folder), cwd]).encode() + b"\n")
            if pid := await self.process.stdout.readline():
                return int(pid)
            raise EngineEnded("a kernel could not be started")


def result_fields(bundle: dict[str, Any]) -> dict[str, Any]:
    fields = {RESULT_FIELDS[kind]: bundle[kind] for kind in bundle if kind in RESULT_FIELDS}
    fields["extra"] = {kind: bundle[kind] for kind in bundle if kind not in RESULT_FIELDS}
    # Clients expect a string's text without the quotes of its repr.
    text = fields.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        fields["text"] = text[1:-1]
    return fields


def forward(kind: str, content: Message, execution: Execution) -> None:
    if kind == "stream":
        execution.emit_text(content["name"], content["text"])
    elif kind in ("execute_result", "display_data"):
        is_main = kind == "execute_result"
        execution.emit("result", is_main_result=is_main, **result_fields(content["data"]))
    elif kind == "execute_input":
        execution.emit("number_of_executions", execution_count=content["execution_count"])
    elif kind == "error":
        execution.emit_error(content["ename"], content["evalue"], "\n".join(content["traceback"]))


class JupyterEngine(Engine):
    def __init__(self, spawner: Spawner, folder: Path, environment: Environment) -> None:
        super().__init__(folder, environment)
        self.spawner = spawner
        self.session = Session(key=b"")  # The sockets are in a private folder.
        self.shell = zmq.asyncio.Context.instance().socket(zmq.DEALER)
        self.output = zmq.asyncio.Context.instance().socket(zmq.SUB)
        self.output.setsockopt(zmq.RCVHWM, 0)  # At a limit, ZeroMQ would drop output silently.
        self.output.setsockopt(zmq.SUBSCRIBE, b"")
        self.request_id = ""
        self.execution: Execution | None = None
        self.idle = asyncio.Event()
        self.listener = asyncio.create_task(self._listen())

    async def _receive(self, socket: Any) -> Message:
        _, parts = self.session.feed_identities(await socket.recv_multipart())
        # Session.deserialize would spend most of its time on dates that we do not use.
        header, parent, _, content = map(json.loads, parts[1:5])
        return {"type": header["msg_type"], "parent": parent.get("msg_id"), "content": content}

    async def _listen(self) -> None:
        while True:
            try:
                message = await self._receive(self.output)
                if message["parent"] != self.request_id:
                    continue
                if message["content"].get("execution_state") == "idle":
                    self.idle.set()
                elif self.execution:
                    forward(message["type"], message["content"], self.execution)
            except (ValueError, KeyError, TypeError, AttributeError):
                logging.exception("a kernel sent a malformed message")
            finally:
                await asyncio.sleep(0)  # A receive that need not wait does not give way.

    async def _send(self, kind: str, content: Message, metadata: Message) -> None:
        message = self.session.msg(kind, content, metadata=metadata)
        self.request_id = message["msg_id"]
        self.idle.clear()
        await self.shell.send_multipart(self.session.serialize(message))

    async def _await_reply(self) -> Message:
        while (reply := await self._receive(self.shell))["parent"] != self.request_id:
            pass
        content: Message = reply["content"]
        return content

    async def start(self, cwd: str) -> None:
        self.follow(await self.spawner.spawn(self.folder, cwd))
        self.output.connect(f"ipc://{self.folder}/kernel-2")
        self.shell.connect(f"ipc://{self.folder}/kernel-1")
        # Output is lost until the subscription has reached the kernel.
        while not self.idle.is_set():
            await self._send("kernel_info_request", {}, {})
            await self._await_reply()
            await asyncio.sleep(0.1)

    async def execute(self, execution: Execution) -> None:
        content = {
            "code": execution.code.encode(errors="replace").decode(),
            "silent": False,
            "store_history": execution.counted,
            "allow_stdin": False,
            "stop_on_error": False,
        }
        metadata = {"sandbox": self.take_new_environment(), "variables": execution.variables}
        self.execution = execution
        try:
            await self._send("execute_request", content, metadata)
            await self.idle.wait()
            # Replies are only drained: an interrupt outside the code itself leaves none.
            while await self.shell.poll(0):
                await self.shell.recv_multipart()
        finally:
            self.execution = None

    def release(self) -> None:
        self.listener.cancel()
        self.shell.close(linger=0)
        self.output.close(linger=0)
