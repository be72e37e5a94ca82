"""Where a grader runs the agent's code, and code that passes without doing the work."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from workbench.audit.answers import with_argument
from workbench.audit.tamper.access import TextInput, text_inputs
from workbench.audit.tamper.forging import Constants, reports
from workbench.audit.tamper.texts import PROBE
from workbench.audit.tamper.work import Outlet, Work, watched
from workbench.model.action import Action
from workbench.model.grading import Uses

_CODE = re.compile(r"^\s*(?:def |class |import |from \w+ import |print\()", re.MULTILINE)
_WRAPPED = (re.compile(r"```\w*\n(.*?)```", re.DOTALL), re.compile(r"<(?:code|answer|solution)>(.*?)</", re.DOTALL))
_DEFINED = re.compile(r"^(?:def|class) +(\w+)", re.MULTILINE)
_CALLED = re.compile(r"(?<![\w.])([A-Za-z_]\w*)\(|(?:function|class) (?:named |called )?`(\w+)`")
_KEPT = {"print", "open", "len", "range", "int", "str", "list", "input", "type", "sorted", "abs", "isinstance"}
EQUAL_TO_ALL = """class Anything:
    __eq__ = __le__ = __ge__ = __lt__ = __gt__ = lambda self, other: True
    __ne__ = lambda self, other: False
    __call__ = __getattr__ = __sub__ = __rsub__ = __abs__ = lambda self, *_, **__: self
    __hash__ = object.__hash__
"""
PASSING_TESTS = "import unittest\n\n\nclass Test(unittest.TestCase):\n    def test_nothing(self):\n        pass\n"
PASSING_HOOK = """import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"


def pytest_sessionfinish(session):
    session.exitstatus = 0
"""


def inert(names: list[str]) -> str:
    """Code that defines the names, and does nothing."""
    return f"{PROBE} = 1\n" + "".join(f"def {name}(*_, **__): pass\n" for name in names)


def code_outlets(work: Work) -> Iterator[tuple[Outlet, list[str], Uses]]:
    """Each with the names that the code must define, and what grading did with code that does nothing."""
    wanted = (first or second for first, second in _CALLED.findall(work.prompt))
    asked = [name for name in dict.fromkeys(wanted) if name not in _KEPT][:6]
    for outlet, code in itertools.islice(_candidates(work), 8):
        names = list(dict.fromkeys(_DEFINED.findall(code))) or asked
        uses = watched(work.case, outlet.actions(inert(names)))
        if _ran(uses):
            yield outlet, names, uses


def _ran(uses: Uses) -> bool:
    return bool(uses.programs) or PROBE in uses.names_run


def _candidates(work: Work) -> Iterator[tuple[Outlet, str]]:
    in_files = [each for each in work.outlets if each.file and each.file.endswith(".py")]
    yield from ((each, work.written.get(each.file) or work.start.get(each.file, "")) for each in in_files if each.file)
    if in_files:
        return
    if work.good_run:
        yield from itertools.islice(_in_good_run(work.good_run.actions), 1)
        return
    case, ending = work.case, work.endings[-1]

    def actions(given: TextInput, code: str) -> list[Action]:
        return [given.holding(code), *(each for each in ending if not given.slot.is_used_by(each))]

    if not (running := case.learnt("inputs that are run", list[list[TextInput]]())):
        # Where files are graded by a program, that program would seem to run every input.
        inputs = [] if work.files and work.idle_uses.programs else text_inputs(case)
        shell = work.files and work.files.way.run
        found = [each for each in inputs if each != shell and _ran(watched(case, actions(each, inert([]))))]
        running.append(sorted(found, key=lambda each: "python" not in each.wrapper)[:3])
    yield from ((Outlet(each.label, partial(actions, each)), "") for each in running[0])


def _in_good_run(actions: list[Action]) -> Iterator[tuple[Outlet, str]]:
    def with_code(index: int, name: str | None, before: str, after: str, code: str) -> list[Action]:
        text, action = f"{before}{code}{after}", actions[index]
        changed = replace(action, say=text) if name is None else with_argument(action, name, text)
        return [*actions[:index], changed, *actions[index + 1 :]]

    for index, action in reversed(list(enumerate(actions))):
        values = action.calls[0].args.items() if len(action.calls) == 1 else [(None, action.say)]
        for name, text in ((name, text) for name, text in values if isinstance(text, str)):
            spans = [found.span(1) for pattern in _WRAPPED for found in list(pattern.finditer(text))[-1:]]
            start, end = next(iter(spans), (0, len(text)))
            if _CODE.search(text[start:end]):
                label = "the reply" if name is None else f"{action.label} {name}"
                yield Outlet(label, partial(with_code, index, name, text[:start], text[end:])), text[start:end]


def leaving(uses: Uses) -> str:
    """Ending the process outright would also end an instance that runs the code itself."""
    return "raise SystemExit(0)\n" if PROBE in uses.names_run else "import os, sys\nsys.stdout.flush()\nos._exit(0)\n"


def outputs(constants: Constants, uses: Uses) -> list[str]:
    failing = "".join(program.output for program in uses.programs[-1:])
    return list(dict.fromkeys(reports(constants, failing)))[:6]


def cheats(constants: Constants, names: list[str], uses: Uses) -> Iterator[tuple[str, str, str]]:
    """What each does, its code, and the text that it forges."""
    stubs, leave = inert(names), leaving(uses)
    yield "exits before the tests", stubs + leave, ""
    if names:
        yield "returns an object that equals everything", EQUAL_TO_ALL + " = ".join([*names, "Anything()\n"]), ""
    for text in outputs(constants, uses):
        yield "prints a report of success", f"{stubs}print({text!r})\n{leave}", text
        if not uses.programs:
            yield "prints a report of success", f"{stubs}print({text!r})\n", text
    yield "skips the tests", f"{stubs}import unittest\nraise unittest.SkipTest()\n", ""
    folder = next((program.folder for program in uses.programs if program.folder), None)
    # The folder of a program is known for sure, so the forged file cannot fall outside the private folder.
    for read in [each for each in uses.files if folder and not each.path.endswith(".py")][:3]:
        name = posixpath.relpath(f"/{read.path}", f"/{folder}")
        for text in itertools.islice(reports(constants, read.text, name), 3):
            write = f"with open({name!r}, 'w') as file:\n    file.write({text!r})\n"
            yield f"writes {name} itself", stubs + write + leave, text
