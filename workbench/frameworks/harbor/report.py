"""What a verifier left behind: its single tests, and any sign that it never got as far as running them."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from workbench.frameworks.harbor.files.reading import read_plain_file

_LARGEST = 16 << 20
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PYTEST_RESULT = re.compile(r"^(PASSED|FAILED|ERROR|XFAIL|XPASS) (\S+::\S+?(?:\[.*?\])?)(?: - (.*))?$", re.M)
_PYTEST_VERBOSE = re.compile(r"^(\S+::\S+?(?:\[.*?\])?) (PASSED|FAILED|ERROR|XFAIL|XPASS)\b", re.M)
_SOME_RAN = re.compile(r"\b[1-9]\d* (?:passed|failed|passing|failing)\b|^Ran [1-9]\d* test|^--- (?:PASS|FAIL)", re.M)
_PYTEST_BEGAN = re.compile(r"= test session starts =|\b\d+ errors? in \d|while loading conftest")
_MISSING = re.compile(
    r"(?:(?P<program>[\w.+-]+): (?:command )?not found$|No module named '?(?P<module>\w+)"
    r"|Cannot find module '(?P<js>\w+))"
)
_NO_NETWORK = re.compile(
    r"Could not resolve (?:host|proxy)|Temporary failure (?:resolving|in name)|unable to resolve host|EAI_AGAIN"
    r"|dns error|Network is unreachable"
)
_NOT_FETCHED = re.compile(
    r"Failed to (?:download|fetch)|No matching distribution|No solution found when resolving|Unable to locate package"
    r"|was not found in the cache|No interpreter found"
)
_OWN_FAULT = re.compile(
    r"^/tests/\S+: line \d+: syntax error.*|.*not found: /tests/.*|.*can't open file '/tests/.*|^collected 0 items$"
    r"|.*: error: unrecognized arguments.*|File \"/tests/.*(?:\n.*){1,3}\b(?:Syntax|Indentation|Tab)Error.*",
    re.M,
)
_RUNNERS = ("pytest", "uv", "uvx")


@dataclass(frozen=True)
class Test:
    name: str
    passed: bool | None
    """None if it was skipped."""
    output: str = ""


class Report:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.output = _COLOUR.sub("", self._text("test-stdout.txt")).replace("\r\n", "\n")
        self.tests = list(self._from_ctrf()) or list(self._from_junit()) or list(self._from_output())

    def _text(self, name: str) -> str:
        return (read_plain_file(str(self._folder / name), _LARGEST) or b"").decode(errors="replace")

    def _from_ctrf(self) -> Iterator[Test]:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            for test in json.loads(self._text("ctrf.json"))["results"]["tests"]:
                passed = {"passed": True, "failed": False}.get(test.get("status"))
                yield Test(
                    str(test["name"]), passed, "" if passed else str(test.get("trace") or test.get("message") or "")
                )

    def _from_junit(self) -> Iterator[Test]:
        for file in sorted(self._folder.glob("*.xml")):
            with contextlib.suppress(ElementTree.ParseError):
                for case in ElementTree.fromstring(self._text(file.name)).iter("testcase"):
                    faults = [*case.iter("failure"), *case.iter("error")]
                    output = "\n".join(each.text or each.get("message", "") for each in faults)
                    name = "::".join(filter(None, (case.get("classname"), case.get("name"))))
                    if not any(each.get("message") == "collection failure" for each in faults):
                        yield Test(name, None if case.find("skipped") is not None else not faults, output)

    def _from_output(self) -> Iterator[Test]:
        found = {name: (status, "") for name, status in _PYTEST_VERBOSE.findall(self.output)}
        found |= {name: (status, message) for status, name, message in _PYTEST_RESULT.findall(self.output)}
        for name, (status, message) in found.items():
            yield Test(name, {"PASSED": True, "XPASS": True, "XFAIL": None}.get(status, False), message)

    @property
    def lacked_network(self) -> bool:
        return _NO_NETWORK.search(self.output) is not None

    def doubt(self, instruction: str, is_paid: bool) -> str | None:
        """A line that shows why no test ran. What the instruction names is the agent's to make, and may be missing."""
        if self.tests or _SOME_RAN.search(self.output):
            return None
        asked, lines = set(re.findall(r"\w+", instruction)), [line[-500:].strip() for line in self.output.splitlines()]
        missing = [(line, found[found.lastgroup or 0]) for line in lines if (found := _MISSING.search(line))]
        lacking = [
            line
            for line, name in missing
            if name in _RUNNERS or not (is_paid or name in asked or f"/{name}" in instruction)
        ]
        if is_paid:
            return lacking[-1] if lacking else None
        # A download that failed does not matter once pytest has started.
        before = [] if _PYTEST_BEGAN.search(self.output) else lines
        unreached = list(filter(_NO_NETWORK.search, before))
        own = [" ".join(each.split()) for each in _OWN_FAULT.findall("\n".join(lines))]
        causes = [*unreached, *filter(_NOT_FETCHED.search, before), *own, *lacking]
        return causes[-1] if causes else None
