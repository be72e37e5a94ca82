"""What the audit catches in a folder of faults, and what it says of their repaired twins.

    python -m tests.benchmarks.audit_cases FOLDER [CASE...] [--budget 15] [--side Faulty] [--check NAME] [--verbose]

The folder holds `cases.jsonl`, and for each case a Python file with the classes `Faulty` and `Twin`. A row gives
`case`, the `kinds` of finding that would be right, and optionally a `good` run, which the audit gets as a task.
A finding that the twin has too does not count as catching the fault.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def workbench(folder, *arguments, script=""):
    variables = {**os.environ, "WORKBENCH_DIR": str(folder), "XDG_CONFIG_HOME": str(folder / "config")}
    command = (sys.executable, "-m", "workbench", *map(str, arguments), "--json")
    ran = subprocess.run(command, cwd=folder, env=variables, input=script, capture_output=True, text=True, check=False)
    if not ran.stdout.strip() or "error" in json.loads(ran.stdout):
        raise RuntimeError(f"{arguments[0]} exited with {ran.returncode}: {ran.stderr or ran.stdout}")
    return json.loads(ran.stdout)


def audited(row, side, options):
    with tempfile.TemporaryDirectory() as temporary:
        folder, target = Path(temporary), f"{row['case']}.py:{side}"
        shutil.copytree(options.folder, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cases.jsonl"))
        if good := row.get("good"):
            start = ["--seed", good.get("seed", 0)]
            start += [] if good.get("scenario") is None else ["--scenario", good["scenario"]]
            lines = [each if isinstance(each, str) else json.dumps(each) for each in good["actions"]]
            played = workbench(folder, "run", target, *start, "--script", "-", script="\n".join(lines))
            if played["outcome"] != "graded":
                workbench(folder, "sessions", "delete", played["session"], "--yes")
                played = workbench(folder, "run", target, *start, "--script", "-", script="\n".join([*lines, "finish"]))
            workbench(folder, "promote", played["session"], "--name", "good", f"--min-reward={good['min_reward']}")
        checks = [f"--check={name}" for name in options.check]
        return workbench(folder, "audit", target, "--budget", options.budget, *checks)


def gist(finding):
    return finding["kind"], finding["summary"][:40]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--budget", type=float, default=15)
    parser.add_argument("--side", choices=("Faulty", "Twin"))
    parser.add_argument("--check", action="append", default=[])
    parser.add_argument("--verbose", action="store_true", help="print each finding")
    options = parser.parse_intermixed_args()
    rows = [json.loads(line) for line in (options.folder / "cases.jsonl").read_text().splitlines() if line.strip()]
    rows = [row for row in rows if row["case"] in options.cases or not options.cases]
    caught, of_twins = 0, []
    for row in rows:
        shared = set()
        for side in [options.side] if options.side else ["Twin", "Faulty"]:
            try:
                report = audited(row, side, options)
            except RuntimeError as error:
                print(f"{row['case']:24}{side:8}NOT RUN {error}", flush=True)
                continue
            findings = report["findings"]
            if side == "Faulty":
                caught += (
                    is_right := any(each["kind"] in row["kinds"] and gist(each) not in shared for each in findings)
                )
                verdict = "caught" if is_right else "MISSED"
            else:
                shared = set(map(gist, findings))
                of_twins += [each["level"] for each in findings]
                verdict = "NOISY" if findings else "quiet"
            named = ", ".join(f"{each['kind']} ({each['level']})" for each in findings)
            print(f"{row['case']:24}{side:8}{verdict:8}{report['trials']:6} trials  {named}", flush=True)
            for each in findings if options.verbose else ():
                print(f"    {each['kind']}: {each['summary']}")
    if options.side != "Twin":
        print(f"Caught {caught} of {len(rows)} as a right kind, with {options.budget:g} s for each.")
    if options.side != "Faulty":
        print(f"The twins have {of_twins.count('proven')} proven findings and {of_twins.count('lead')} leads.")


if __name__ == "__main__":
    main()
