"""Writes test files from cases, and runs pytest on a throwaway copy of a project."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

TIMEOUT_SECONDS = 10
MAX_OUTPUT = 6_000
# -rN drops the summary, whose lines are cut short where a path or an address could no longer be recognised.
OPTIONS = ("-q", "-p", "no:cacheprovider", "--tb=short", "-rN", "--color=no")
# The host's other variables stay out: they hold secrets, and some change what pytest prints.
INHERITED = ("PATH", "HOME", "LD_LIBRARY_PATH")
VARIABLES = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "COLUMNS": "80",
}
# Going through JSON leaves plain data, so an object that claims to equal everything fails.
TEST = """

def {name}():
    result = json.loads(json.dumps({expression}))
    assert result == {expected!r}
"""


@dataclass(frozen=True)
class Run:
    output: str
    passed: tuple[str, ...]


def name_cases(group: str, cases: Iterable[tuple[str, Any]]) -> dict[str, tuple[str, Any]]:
    return {f"test_{group}_{number}": case for number, case in enumerate(cases, 1)}


def write_tests(sources: Iterable[str], cases: dict[str, tuple[str, Any]]) -> str:
    imports = "".join(f"import {Path(source).stem}\n" for source in sources)
    tests = (TEST.format(name=name, expression=code, expected=value) for name, (code, value) in cases.items())
    return f"import json\n\n{imports}{''.join(tests)}"


def run_pytest(files: dict[str, str]) -> Run:
    """Run the tests among `files`. Only pytest's report counts, since the code under test can set the exit code."""
    if importlib.util.find_spec("pytest") is None:
        raise RuntimeError(f"bugfix needs pytest in {sys.executable}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        root = Path(name).resolve()
        project = root / "project"
        project.mkdir()
        # Under a fixed name, the code under test could write the report itself and exit.
        report = root / f"{uuid.uuid4().hex}.xml"
        # Stops pytest from looking further up for configuration.
        (root / "pytest.ini").write_text("[pytest]\n")
        for path, text in files.items():
            (project / path).write_bytes(text.encode())
        # A file, not a pipe, which a child of the tests could hold open for ever.
        with (root / "output").open("w+", encoding="utf-8", errors="replace") as output:
            try:
                subprocess.run(
                    [sys.executable, "-m", "pytest", *OPTIONS, f"--junitxml={report}"],
                    cwd=project,
                    env={key: os.environ[key] for key in INHERITED if key in os.environ} | VARIABLES,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    timeout=TIMEOUT_SECONDS,
                )
            except subprocess.TimeoutExpired:
                return Run("The tests did not finish in time.", ())
            output.seek(0)
            # Cut after cleaning, so that the cut does not depend on the length of a path.
            return Run(_repeatable(output.read(20 * MAX_OUTPUT), root)[:MAX_OUTPUT], _passed(report))


def _passed(report: Path) -> tuple[str, ...]:
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except (OSError, ElementTree.ParseError):
        return ()
    # A failure, an error or a skip is a child element.
    return tuple(case.attrib["name"] for case in cases if len(case) == 0 and "name" in case.attrib)


def _repeatable(output: str, root: Path) -> str:
    """The output without folders, timings and memory addresses."""
    output = re.sub(r"(?m)^.*generated xml file.*\n", "", output)
    output = output.replace(f"{root}/project/", "").replace(str(root), "..")
    output = re.sub(r"""(?<![^\s"'(])(?:\.\.)?/[^\s"']*/(?=[\w.-]+\.py)""", "", output)
    output = re.sub(r" in \d+\.\d+s\b", "", output)
    return re.sub(r"\bat 0x[0-9a-f]+", "at 0x...", output).strip() or "pytest stopped without a report."
