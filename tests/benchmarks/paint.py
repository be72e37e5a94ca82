"""Key to paint on the play screen: large sessions against one of two short steps (medians of 15; Linux only)."""

import contextlib
import re
import statistics
import time
from pathlib import Path

import pexpect

from tests.benchmarks.timing import WORKBENCH, drain, running
from workbench import open_episode

ENVIRONMENT = """
from workbench import Environment, check, tool

class Sized(Environment):
    max_steps = None

    def __init__(self, rows=2):
        self._rows = rows

    def reset(self, scenario):
        self.rows = {f"row{n}": {f"field{m}": n + m for m in range(9)} for n in range(self._rows)}
        return "Ready."

    @tool
    def add(self):
        self.rows["row0"]["field0"] += 1
        return f"It is now {self.rows['row0']['field0']}."

    @tool
    def text(self):
        return "".join(f"{n:07} " + "some words " * 8 + "end\\n" for n in range(50_000))

    @tool
    def records(self):
        return [{"id": n, "name": f"person {n:07}", "city": "Reykjavík"} for n in range(82_000)]

    @check(weight=0.1, every_step=True)
    def even(self):
        return self.rows["row0"]["field0"] % 2 == 0

    @check(weight=0.01, every_step=True)
    def time(self):
        return 1
"""
SESSIONS = {
    "empty": (2, ["add"] * 2),
    "10,000 steps": (2, ["add"] * 10_000),
    "100,000 nodes": (10_000, ["add"] * 2),
    "5 MB of text": (2, ["add", "text"]),
    "5 MB of JSON": (2, ["add", "records"]),
}
UP, DOWN, RIGHT, LEFT, HOME, END, ESCAPE = (f"\x1b{code}" for code in ("[A", "[B", "[C", "[D", "[H", "[F", ""))
# The keys that lead there, and the keys that are then timed in turn.
WORK = {
    "type": ([], ["a", "d", "\x7f", "\x7f"]),
    "timeline: a step": ([ESCAPE], [UP, DOWN]),
    "timeline: first, last": ([], [HOME, END]),
    "switch tabs": ([], ["3", "4", "5", "6", "2"]),
    "a step, with Reward": (["3", "t", END], [UP, DOWN]),
    "a step, with Log": (["5", "t", END], [UP, DOWN]),
    "scroll the observation": (["t", END, "1"], [HOME, END]),
    "enlarge the observation": ([], ["z"]),
    "unfold state": (["2", "/", "/rows", "\r", "\r"], [RIGHT, LEFT]),
    "scroll state": ([RIGHT], [END, HOME]),
}
ROUNDS = 15
QUIET = 0.05


def record(file, rows, actions):
    with open_episode(str(file), args={"rows": rows}) as episode:
        for action in actions:
            episode.step(action)
    return episode.session["session"]


def press(process, key, patience=5):
    """Seconds until the last byte that the key causes: after it, the app must be silent and at rest."""
    drain(process, 0)
    started = painted = time.perf_counter()
    process.send(key)
    while True:
        worked = seconds_of_work(process)
        try:
            process.read_nonblocking(1 << 16, QUIET)
            painted = time.perf_counter()
        except pexpect.TIMEOUT:
            if abs(seconds_of_work(process) - worked) > QUIET / 10 or is_running(process):
                continue
            if painted > started:
                return painted - started
            if time.perf_counter() - started > patience:
                return None


def seconds_of_work(process):
    return sum(int(text.split()[0]) for text in of_each_thread(process, "schedstat")) / 1e9


def is_running(process):
    """Or waiting for a core."""
    return any(") R " in text for text in of_each_thread(process, "stat"))


def of_each_thread(process, name):
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(OSError):  # It has just ended.
            yield (thread / name).read_text()


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def row(name, cells):
    print(f"  {name:24}" + "".join(f"{cell:>16}" for cell in cells))


def compare(processes):
    row("target: 2x or less", SESSIONS)
    slowest = [0] * len(processes)
    for name, (lead, keys) in WORK.items():
        for key in lead:
            for process in processes:
                press(process, key, patience=0.3)
        rounds = [[press(process, keys[at % len(keys)]) for process in processes] for at in range(ROUNDS + 1)]
        assert all(map(all, rounds)), f"A key painted nothing: {name}"
        slowest = list(map(max, slowest, *rounds))
        empty, *others = map(statistics.median, zip(*rounds[1:], strict=True))
        row(name, [f"{empty * 1000:.0f} ms", *(f"{each * 1000:.0f} ms {each / empty:4.1f}x" for each in others)])
    row("the slowest key", (f"{each * 1000:.0f} ms" for each in slowest))
    row("peak (target: 300 MB)", (f"{peak_megabytes(process):.0f} MB" for process in processes))


def main(folder):
    (folder / "sized.py").write_text(ENVIRONMENT)
    with contextlib.ExitStack() as stack:
        processes = []
        for rows, actions in SESSIONS.values():
            session = record(folder / "sized.py", rows, actions)
            processes.append(stack.enter_context(running(*WORKBENCH, "play", "--session", session)))
            processes[-1].expect_exact("Resumed")
        compare(processes)
