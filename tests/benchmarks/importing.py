"""Importing 10,000 and 100,000 rollouts from one file: CPU time for each, and the command's peak memory."""

import json
import os
import subprocess
import sys

SIZES = (10_000, 100_000)


def row(number):
    asked, reply = (
        f"What does order {number // 8} cost?",
        f"First the facts. {'so then ' * 30}<answer>{number}</answer>",
    )
    return {
        "input": f"user\n{asked}\nassistant\n",
        "output": reply,
        "score": number % 3,
        "step": number // 512,
        "acc": 1,
    }


def measured(file):
    command = [sys.executable, "-m", "workbench", "sessions", "import", file]
    variables = os.environ | {"WORKBENCH_DIR": f"{file}.library"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        printed, (*_, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    return printed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(folder):
    print(f"  {'rollouts':>9}{'ms each':>9}{'MB':>6}{'again, ms each':>16}")
    for size in SIZES:
        with (file := folder / f"{size}.jsonl").open("w") as rows:
            rows.writelines(json.dumps(row(number)) + "\n" for number in range(size))
        (first, seconds, memory), (second, again, _) = measured(file), measured(file)
        assert f"Imported {size:,} sessions." in first and "Imported 0 sessions." in second
        print(f"  {size:9,}{seconds / size * 1000:9.2f}{memory:6.0f}{again / size * 1000:16.2f}")
