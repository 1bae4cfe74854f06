import asyncio

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    TimeoutException,
)
from support import newer_only, wait_until


def is_alive(sandbox, pid):
    return sandbox.files.exists(f"/proc/{pid}/cwd")


def test_output_exit_code_and_environment(sandbox):
    with pytest.raises(CommandExitException) as raised:
        sandbox.commands.run(
            'echo "$USER $PWD $SHARED $OWN $E2B_SANDBOX_ID"; echo bad >&2; exit 3',
            envs={"OWN": "a 'b'"},
            cwd="/tmp",
            user="root",
        )
    assert raised.value.stdout == f"root /tmp by all a 'b' {sandbox.sandbox_id}\n"
    assert (raised.value.stderr, raised.value.exit_code) == ("bad\n", 3)


def test_characters_written_in_halves_and_binary_output(sandbox):
    script = r"printf 'a\xf0\x9f'; printf '\xc5' >&2; sleep 0.2; printf '\xbe' >&2;"
    result = sandbox.commands.run(script + r"printf '\x90\x8e\0\xff\xe2'")
    assert (result.stdout, result.stderr) == ("a🐎\0\ufffd\ufffd", "ž")


def test_long_output_is_whole(sandbox):
    result = sandbox.commands.run("yes 文字 | head -n 200000")
    assert result.stdout == "文字\n" * 200000


def test_background_list_reconnect_and_stdin(sandbox):
    started = sandbox.commands.run("read -r x; echo got $x", background=True, stdin=True)
    (listed,) = (item for item in sandbox.commands.list() if item.pid == started.pid)
    assert (listed.cmd, listed.args[-1]) == ("/bin/bash", "read -r x; echo got $x")
    started.disconnect()
    again = Sandbox.connect(sandbox.sandbox_id).commands.connect(started.pid)
    sandbox.commands.send_stdin(started.pid, "ž\n")
    assert again.wait().stdout == "got ž\n"


@newer_only
def test_streamed_and_closed_stdin(sandbox):
    started = sandbox.commands.run("wc -c", background=True, stdin=True)
    sandbox.commands.stream_input(started.pid, [b"\0" * 100000, "ab"])
    sandbox.commands.close_stdin(started.pid)
    assert started.wait().stdout == "100002\n"


def test_killing_a_command_kills_its_children(sandbox):
    started = sandbox.commands.run("sleep 600 & echo $!; wait", background=True)
    child = int(next(iter(started))[0])
    assert is_alive(sandbox, child)
    assert sandbox.commands.kill(started.pid)
    with pytest.raises(CommandExitException) as raised:
        started.wait()
    assert (raised.value.exit_code, raised.value.error) == (-1, "signal: killed")
    wait_until(lambda: not is_alive(sandbox, child))
    assert not sandbox.commands.kill(started.pid)


def test_a_timeout_ends_the_command(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 601", timeout=1)
    wait_until(lambda: all("sleep 601" not in item.args for item in sandbox.commands.list()))


def test_bad_input_raises_the_usual_exceptions(sandbox):
    with pytest.raises(InvalidArgumentException, match="/no/such"):
        sandbox.commands.run("true", cwd="/no/such")
    with pytest.raises(AuthenticationException, match="stranger"):
        sandbox.commands.run("true", user="stranger")
    with pytest.raises(InvalidArgumentException):
        sandbox.commands.run("true", envs={"A=B": "c"})
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(999999)
    with pytest.raises(NotFoundException):
        sandbox.commands.send_stdin(999999, "x")


def test_a_terminal_is_resized(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.resize(terminal.pid, PtySize(rows=31, cols=117))
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    chunks = []
    terminal.wait(on_pty=chunks.append)
    assert b"31 117" in b"".join(chunks)


def test_the_async_client(sandbox, folder):
    async def work():
        client = await AsyncSandbox.connect(sandbox.sandbox_id)
        events = asyncio.Queue()
        watch = await client.files.watch_dir(folder, events.put_nowait)
        await client.files.write(f"{folder}/note", "text")
        assert (await asyncio.wait_for(events.get(), 60)).name == "note"
        await watch.stop()
        commands = (client.commands.run(f"cat note; echo {n}", cwd=folder) for n in range(3))
        return [result.stdout for result in await asyncio.gather(*commands)]

    assert asyncio.run(work()) == ["text0\n", "text1\n", "text2\n"]
