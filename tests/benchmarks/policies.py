"""The reference over every row, recorded, against the episodes of the audit before there were policies.

`python -m tests.benchmarks.policies ROWS` runs it on fewer rows.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.timing import WORKBENCH

OLD = "8c28721"
AUDIT_SECONDS = 15
ENVIRONMENT = """
import os

from workbench import Environment, check


class Sums(Environment):
    scenarios = "rows.jsonl"

    def reset(self, scenario):
        if tally := os.environ.get("TALLY"):
            with open(tally, "a") as file:
                file.write(".")
        return scenario["prompt"]

    @check
    def right(self):
        reply = self.episode.reply or ""
        return reply.isdecimal() and reply == self.scenario["answer"]
"""


def write_rows(folder, count):
    """Returns the id of the one row whose key no right answer matches."""
    home, bad = folder / "environments/sums", count * 7 // 10
    home.mkdir(parents=True)
    (home / "environment.py").write_text(ENVIRONMENT)
    rows = [{"id": f"r{n}", "prompt": f"What is {n} + 1000?", "answer": str(n + 1000)} for n in range(count)]
    rows[bad]["answer"] = f"{bad + 1000:,}"
    (home / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return f"r{bad}"


def measure(folder, *arguments, **variables):
    """Its JSON, its seconds, and the megabytes of its largest process."""
    variables = os.environ | {"WORKBENCH_DIR": str(folder)} | variables
    started = time.perf_counter()
    with subprocess.Popen([*WORKBENCH, *arguments, "--json"], cwd=folder, env=variables, stdout=subprocess.PIPE) as run:
        output, usage = run.stdout.read(), os.wait4(run.pid, 0)[2]
    return json.loads(output), time.perf_counter() - started, usage.ru_maxrss / 1024


def reference(folder, count):
    bad = write_rows(folder, count)
    report, seconds, megabytes = measure(folder, "run", "sums", "--policy", "reference", "--scenario", "*")
    unpaid = [each["scenario"] for each in report["sessions"] if each["reward"] != 1]
    assert (len(report["sessions"]), unpaid) == (count, [bad])
    print(
        f"  {count:,} rows: found {bad} in {seconds:.1f} s, {count / seconds:.0f} episodes a second, {megabytes:.0f} MB"
    )
    return seconds, megabytes


def old_audit_rate(folder, count):
    """None where this clone lacks the commit."""
    root, code, tally = Path(__file__).parents[2], folder / "code", folder.parent / "tally"
    archive = subprocess.run(["git", "-C", root, "archive", OLD, "workbench"], capture_output=True)
    if archive.returncode:
        return None
    code.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    compileall.compile_dir(code, quiet=1)
    write_rows(folder / "work", count)
    arguments = "audit", "sums", "--budget", str(AUDIT_SECONDS)
    _, seconds, _ = measure(folder / "work", *arguments, PYTHONPATH=str(code), TALLY=str(tally))
    return tally.stat().st_size / seconds


def main(folder, count=5000):
    old = old_audit_rate(folder / "old", count)
    print(
        f"  The audit at {OLD}: " + (f"{old:.0f} episodes a second" if old else "not measured: it is not in this clone")
    )
    seconds, megabytes = reference(folder / "small", count)
    if old:
        print(f"  {count / seconds / old:.1f}x the audit's rate (to reach: 10x)")
    more_seconds, more_megabytes = reference(folder / "large", 10 * count)
    growth = f"{more_seconds / seconds:.1f}x the time, {more_megabytes / megabytes:.1f}x the memory"
    print(f"  Ten times the rows: {growth} (at most 12x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]))
