"""airlock shell, in a real terminal."""

import subprocess

import pytest
from harness import AIRLOCK, wait_until


class Terminal:
    """A tmux server of its own, with one shell in it."""

    def __init__(self, socket_path, environment):
        self.command = ["tmux", "-u", "-f", "/dev/null", "-S", socket_path]
        self.environment = environment
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "sh")

    def tmux(self, *arguments):
        return subprocess.check_output([*self.command, *arguments], env=self.environment, text=True)

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def lines(self):
        return self.tmux("capture-pane", "-p").splitlines()

    def expect(self, text, row=None):
        def is_shown():
            return any(text in line for line in self.lines()[row:][: None if row is None else 1])

        try:
            wait_until(is_shown, repr(text))
        except AssertionError:
            pytest.fail(f"no {text!r} on this screen:\n" + "\n".join(self.lines()))


@pytest.fixture
def terminal(cli, tmp_path):
    made = Terminal(tmp_path / "tmux", cli.environment)
    yield made
    made.tmux("kill-server")


def test_a_full_screen_editor_works_and_follows_a_resize(terminal, sandbox):
    terminal.keys(f"before=$(stty -g); {AIRLOCK} shell {sandbox.id}", "Enter")
    terminal.expect(":~")
    terminal.keys("nano /tmp/note.txt", "Enter")
    terminal.expect("Exit", row=29)
    terminal.keys("héllo wrld", "Left", "Left", "Left", "o")
    terminal.expect("héllo world", row=1)

    terminal.tmux("resize-window", "-x", "120", "-y", "40")
    terminal.expect("Exit", row=39)
    terminal.keys("C-s", "C-x")
    terminal.expect(":~")
    terminal.keys("stty size; sleep 600", "Enter")
    terminal.expect("40 120")
    assert sandbox.sh("cat /tmp/note.txt") == "héllo world\n"

    terminal.keys("C-c")
    terminal.expect("^C")
    terminal.keys("exit 5", "Enter")
    terminal.expect("logout")
    wait_until(lambda: terminal.tmux("display", "-p", "#{pane_current_command}") == "sh\n")
    terminal.keys('code=$?; [ "$before" = "$(stty -g)" ] && echo "restored $code"', "Enter")
    terminal.expect("restored 5")


def test_a_shell_in_a_new_sandbox_takes_piped_input(cli):
    done = cli("shell", "--", "sh", input="test -t 0 && echo $((6 * 7))\n")
    assert "42\n" in done.stdout


def test_an_existing_sandbox_takes_no_options_for_a_new_one(cli, sandbox):
    assert "--memory" in cli("shell", sandbox.id, "--memory", "1024", expect=125).stderr
