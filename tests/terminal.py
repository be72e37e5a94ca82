"""A program in a pseudo-terminal, with its screen as text."""

import os
import time

import pexpect
import pyte

SECONDS = 90
KEYS = {"tab": "\t", "escape": "\x1b", "down": "\x1b[B", "f8": "\x1b[19~", "f9": "\x1b[20~"}
KEYS |= {"↓": KEYS["down"], "ctrl+↑": "\x1b[1;5A"}
KEYS |= {f"ctrl+{letter}": chr(ord(letter) - 96) for letter in "jqrsy"}


class Terminal:
    def __init__(self, *command, size=(120, 40), cwd=None, env=None):
        columns, rows = size
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        variables = {**os.environ, "TERM": "xterm-256color", **(env or {})}
        program, *arguments = map(str, command)
        # pytest-xdist sets these, and they would override the terminal's own size.
        variables = {name: value for name, value in variables.items() if name not in ("COLUMNS", "LINES")}
        self.process = pexpect.spawn(program, arguments, dimensions=(rows, columns), cwd=cwd, env=variables)
        self.process.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.close(force=True)

    @property
    def text(self):
        return "\n".join(self._screen.display)

    def press(self, *keys):
        self.process.send("".join(KEYS[key] for key in keys))

    def type(self, text):
        self.process.send(text)

    def enter(self, line):
        self.process.send(line + "\r")

    def expect(self, *texts, seconds=SECONDS):
        """Returns once the screen holds all the texts. The limit only stops a test from hanging."""
        deadline = time.monotonic() + seconds
        while not all(text in self.text for text in texts):
            assert time.monotonic() < deadline, f"{texts} never appeared:\n{self.text}"
            assert self.read(), f"the program ended without showing {texts}:\n{self.text}"

    def quit(self):
        self.press("ctrl+q")
        return self.read_to_the_end()

    def read_to_the_end(self):
        deadline = time.monotonic() + SECONDS
        while self.read():
            assert time.monotonic() < deadline, f"the program did not quit:\n{self.text}"
        return self.process.wait()

    def read(self):
        try:
            self._stream.feed(self.process.read_nonblocking(1 << 16, timeout=0.05))
        except pexpect.TIMEOUT:
            pass
        except pexpect.EOF:
            return False
        return True
