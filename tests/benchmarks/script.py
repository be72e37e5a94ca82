"""The whole `run` command on an OpenEnv class: each further step of a long script, against OpenEnv's client."""

import subprocess
import time

from tests.benchmarks.counter import THEIR_CLASS, their_client
from tests.benchmarks.timing import WORKBENCH, medians
from tests.interop.interpreters import python_for

FEW, MANY, ROUNDS = 10, 20_000, 3


def seconds_to_run(folder, steps):
    script = "".join(f"step n={number}\n" for number in range(steps))
    command = (*WORKBENCH, "run", "counter.py", "--python", python_for("openenv"), "--script", "-")
    started = time.perf_counter()
    ran = subprocess.run(command, input=script, cwd=folder, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - started
    assert f"total: {sum(range(steps))}}}" in ran.stdout
    return seconds


def main(folder):
    (folder / "counter.py").write_text(THEIR_CLASS)
    with their_client() as play:
        few, many, theirs = medians(
            ROUNDS,
            lambda: seconds_to_run(folder, FEW),
            lambda: seconds_to_run(folder, MANY),
            lambda: play(1, MANY)[1] / MANY,
        )
    ours = (many - few) / (MANY - FEW)
    print(f"  OpenEnv's client and server {theirs * 1000:6.2f} ms, recording nothing")
    print(f"  run --script                {ours * 1000:6.2f} ms  {ours / theirs:.2f}x (target: 1x or less)")
