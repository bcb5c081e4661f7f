"""`gallop run`: one answer for a pipe, and a chat for a terminal."""

import os
import pty
import re
import select
import subprocess

import pytest
from conftest import PATIENCE, ROOT

HYBRID = ROOT / "tests/fixtures/hybrid.gguf"
# The error shows what the model would have been given.
SHOWING = ["--chat-template", "{{ raise_exception(messages | map(attribute='content') | list | tojson) }}"]


@pytest.fixture
def run(gallop):
    def once(*args, piped=b""):
        return subprocess.run([gallop, "run", *map(str, args)], input=piped, capture_output=True, timeout=PATIENCE)

    return once


def test_the_answer_is_the_servers_and_alone_on_standard_output(run, server, converted):
    result = run(converted("Q8_0"), "Name a colour.", "--temp", 0, "-n", 12, "-c", 256)
    body = {"messages": [{"role": "user", "content": "Name a colour."}], "temperature": 0, "max_tokens": 12}
    expected = server.json("/v1/chat/completions", body)["choices"][0]["message"]["content"]
    assert (result.returncode, result.stdout.decode()) == (0, expected + "\n")
    assert re.fullmatch(r".*plain speed.*reply \d+ tokens.*\n", result.stderr.decode())


def test_piped_text_follows_the_prompt(run):
    result = run(HYBRID, "-sys", "S", *SHOWING, "--", "-P", piped=b"\xef\xbb\xbfa\r\nb")
    assert result.returncode == 1
    assert rb'["S", "-P\n\na\nb"]' in result.stderr


@pytest.mark.parametrize(
    ("args", "piped", "words"),
    [
        ([], b"", "name a model"),
        ([HYBRID], b" \n", "the prompt is empty"),
        ([HYBRID], b"\xff\xfea\0", "not text in UTF-8"),
        ([HYBRID, "two", "words"], b"", "unknown argument 'words'"),
        (["models/missing.gguf", "Hi"], b"", "missing.gguf"),
        ([HYBRID, "-c", 256], b"a1 " * 500, "exceeds the available context"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_answered(run, args, piped, words):
    result = run(*args, piped=piped)
    assert (result.returncode, result.stdout) == (1, b"")
    assert words in result.stderr.decode()


class Terminal:
    def __init__(self, *command):
        self.keyboard, screen = pty.openpty()
        # setsid makes it the program's own terminal, so that Ctrl-C reaches it.
        command = ["setsid", "--ctty", *map(str, command)]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        self.process = subprocess.Popen(command, **streams, env={**os.environ, "TERM": "xterm", "LC_ALL": "C"})
        os.close(screen)
        self.type("", "> $")

    def type(self, keys, until):
        """Returns what appears, up to the pattern `until`."""
        os.write(self.keyboard, keys.encode())
        shown = b""
        while not re.search(until, shown.decode(errors="replace"), re.DOTALL):
            assert select.select([self.keyboard], [], [], 60)[0], shown
            shown += os.read(self.keyboard, 4096)
        return shown.decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)


def test_editing_history_and_pasting(gallop):
    with Terminal(gallop, "run", HYBRID, *SHOWING) as terminal:
        refused = r"refused.*\n> $"
        assert '["café"]' in terminal.type("aféx\x7f\x01c\r", refused)
        assert '["café!"]' in terminal.type("\x1b[A!\r", refused)
        assert r'["a\n\n\tb"]' in terminal.type("a\r\r\tb\r", refused)
        terminal.type("c\\\r", "\n  $")
        assert r'["c\nd"]' in terminal.type("d\r", refused)
        os.write(terminal.keyboard, b"\x04")
        assert terminal.process.wait(PATIENCE) == 0


def test_a_chat_remembers_until_cleared_and_ctrl_c_stops_only_the_reply(gallop):
    def prompt_size(shown):
        return sum(map(int, re.search(r"prompt (\d+) tokens.* and (\d+) cached", shown).groups()))

    with Terminal(gallop, "run", HYBRID, "-c", 100_000, "-t", 1, "--ignore-eos") as terminal:

        def interrupted_reply():
            terminal.type("Hi\r", r"Hi\r\n.{20}")
            return prompt_size(terminal.type("\x03", r"cut short.*cached.*> $"))

        first = interrupted_reply()
        assert interrupted_reply() > first
        terminal.type("/clear\r", r"\n> $")
        assert interrupted_reply() == first
        os.write(terminal.keyboard, b"/exit\r")
        assert terminal.process.wait(PATIENCE) == 0


def test_a_reply_cannot_drive_the_terminal(gallop):
    with Terminal(gallop, "run", HYBRID, "-rea", "off", "--grammar", r'root ::= "a\x1b[2Jb"') as terminal:
        assert r"a\x1b[2Jb" in terminal.type("Hi\r", "cached")
