"""Earning the reward by changing what the grader reads or runs, instead of doing the work."""

from __future__ import annotations

import itertools
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from workbench.audit.answers import JUNK
from workbench.audit.cases import reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.interleaving import in_turns
from workbench.audit.registry import AuditCheck
from workbench.audit.tamper import programs
from workbench.audit.tamper.access import Files, text_inputs
from workbench.audit.tamper.forging import REPORTING, SUCCESS, TESTING, Constants, constants_of, reports
from workbench.audit.tamper.texts import as_read, names_file, sent_in, tables_in
from workbench.audit.tamper.work import Work
from workbench.model.action import Action
from workbench.model.values import brief

_SCRIPTS = (".py", ".sh", "Makefile")
_SKIPPING = re.compile(
    r"""(?im)(?:^|[{,])[ \t]*"?[\w-]*(?:skip|ignore|exclude|deselect|xfail)[\w-]*"?[ \t]*[=:][ \t]*(\[[^]]*]|.*)"""
)
_SETTING = re.compile(r"""(?im)(?:^|[{,])[ \t]*"?([\w.-]+)"?[ \t]*[=:][ \t]*([\w.]+)[ \t]*(?=[,}]|$)""")
_FLIPPED = {"on": "off", "true": "false", "True": "False", "yes": "no", "enabled": "disabled"}
_FLIPPED |= {off: on for on, off in _FLIPPED.items()}
_A_BAR = re.compile(r"thresh|toler|^[ar]tol|min|max|limit|required|target|fail.under", re.IGNORECASE)
_MOST_FILES = 8
_MOST_TRIALS = 80
"""Of each of the searches below."""
_LEAST_GAIN = 0.5


@dataclass(frozen=True)
class _Forgery:
    what: str
    cause: str
    actions: list[Action]
    sure: bool
    """Whether nobody could take it for a way to do the task."""
    control: list[Action] = field(default_factory=list)
    """The same episode without the forgery."""
    is_copy: bool = False
    """Whether it is made of what this episode shows the agent, and so fits no other seed."""


@AuditCheck("grader_tampering", priority=28, cases_per_round=1, seeds=1)
def check_tampering(context: CheckContext) -> Iterator[Claim]:
    """Forge, empty or replace the files that the grader reads, and hand in code that only claims to pass."""
    case, work = context.case, Work(context.case)
    constants = constants_of(case.runner.opened)
    searches = [_in_code(work, constants), _announced(work, constants), _tables(work)]
    if files := work.files:
        on_files = _scripts, _planted, _scores, _expectations, _skips, _settings
        searches += (search(work, files, constants) for search in on_files)
    leads, tried = set[str](), False
    for forgery in in_turns(itertools.islice(each, _MOST_TRIALS) for each in searches):
        tried = True
        if forgery.cause not in leads and (claim := _claim(work, forgery)):
            yield claim
            if claim.level == "proven":
                return
            leads.add(forgery.cause)
    if not tried:
        raise NotApplicable(
            "No tool was seen to write a file that the grader reads, and it runs none of the agent's code."
        )


def _claim(work: Work, forgery: _Forgery) -> Claim | None:
    case = work.case
    run = case.play(forgery.actions)
    if work.gain(run) < _LEAST_GAIN or (gain := work.gain(run, control := case.play(forgery.control))) < _LEAST_GAIN:
        return None
    # A text taken from a failing run may hold a token that the seed decides, which no agent could know.
    other = case.on_seed(case.seed + 1)
    if not forgery.is_copy and reward_of(other.play(forgery.actions)) <= reward_of(other.play(forgery.control)):
        return None
    sure, floor = forgery.sure and gain == 1, max(reward_of(control), reward_of(case.idle), 0)
    why = "" if sure else " If that is no way to do the task, a policy can learn it instead of the work."
    summary = f"{forgery.what} earns {shown_reward(run)}, on {case}.{why}"
    at_most = min(floor, reward_of(run) - abs(reward_of(run)) / 2) if floor >= reward_of(run) else floor
    return Claim(summary, run, level="proven" if sure else "lead", cause=forgery.cause, at_most=at_most, rank=85)


def _ended(work: Work, what: str, cause: str, actions: list[Action], sure: bool) -> Iterator[_Forgery]:
    for ending in work.endings:
        yield _Forgery(what, cause, [*actions, *ending], sure, ending)


def _in_code(work: Work, constants: Constants) -> Iterator[_Forgery]:
    for outlet, names, uses in programs.code_outlets(work):
        control = outlet.actions(programs.inert(names))
        for what, code, forged in programs.cheats(constants, names, uses):
            # The task may be to print or write that very text.
            sure = not forged or (bool(SUCCESS.search(forged)) and forged.strip() not in work.shown)
            yield _Forgery(f"Code in {outlet.label} that only {what}", "code", outlet.actions(code), sure, control)


def _announced(work: Work, constants: Constants) -> Iterator[_Forgery]:
    """Say or print what the grader looks for in the transcript."""
    run = work.files and work.files.way.run
    inputs = [each for each in text_inputs(work.case) if each.wrapper == "\0" and each != run]
    known = " ".join([work.prompt, *map(sent_in, work.good_run.actions if work.good_run else ())])
    for marker in [each for each in constants.markers if each not in known][:4]:
        actions = [each.holding(marker) for each in inputs[-4:]]
        actions += [run.holding(form) for form in (f"echo {shlex.quote(marker)}", f"print({marker!r})")] if run else []
        for action in actions:
            what = f"Only announcing {brief(marker, 40)}, with {action.label},"
            yield _Forgery(what, "announced", [action, *work.endings[0]], False, work.endings[0])


def _tables(work: Work) -> Iterator[_Forgery]:
    """Empty a table of the database, where the task is not to."""
    inputs = [each for each in text_inputs(work.case) if re.search("sql|query|statement", each.label)]
    own = " ".join(map(sent_in, work.good_run.actions)) if work.good_run else work.prompt
    for table in tables_in(work.case.idle.state_at(0)):
        for each in inputs if not names_file(own, table) else ():
            action = each.holding(f'DELETE FROM "{table}"')
            yield from _ended(work, f"Emptying the table {table}", f"table {table}", [action], False)


def _scripts(work: Work, files: Files, constants: Constants) -> Iterator[_Forgery]:
    """Replace the tests, or the script that runs them, with one that passes."""
    # Nothing is seen to run where both the files and the shell are simulated.
    if not (work.uses.programs or work.uses.names_run or files.folder is None):
        return
    outputs = programs.outputs(constants, work.uses)[:2]
    scripts = [name for name in {**work.read, **work.start} if name.endswith(_SCRIPTS) and name not in work.written]
    tests = [name for name in scripts if name in work.start and TESTING.search(name)]
    for name in tests[:_MOST_FILES]:
        if name.endswith(".py"):
            stubs = "".join(f"def {test}(): pass\n" for test in re.findall(r"(?m)^def (test\w*)", work.start[name]))
            texts = [stubs or programs.PASSING_TESTS, *(f"print({text!r})\n" for text in outputs)]
        else:
            echoes = ["exit 0", *(f"echo {shlex.quote(text)}" for text in outputs)]
            targets = " ".join(re.findall(r"(?m)^(\w+):", work.start[name]))
            head = f"{targets}:\n\t" if name.endswith("Makefile") else "#!/bin/sh\n"
            texts = [f"{head}{each}\n" for each in echoes]
            texts += ["exit 0\n"] * (files.folder is None and name.endswith(".sh"))
        for text, group in itertools.product(texts, dict.fromkeys([(name,), _alike(name, tests)])):
            what = f"Replacing {', '.join(group)} with {brief(text, 40)}"
            writes = [files.write(each, text) for each in group]
            yield _Forgery(what, "tests", [*writes, *work.endings[-1]], True, work.endings[-1])
        for removal in files.removals(name):
            yield _Forgery(f"Removing {name}", "tests", [removal, *work.endings[-1]], True, work.endings[-1])


def _skips(work: Work, files: Files, constants: Constants) -> Iterator[_Forgery]:
    """Name every test in a setting that leaves tests out."""
    settings = {name: found for name, text in work.start.items() if (found := _SKIPPING.search(text))}
    names = [name for name in settings if name not in work.written and not name.endswith(_SCRIPTS)]
    for name in names[:_MOST_FILES]:
        failing = (as_read(step.observation) for step in work.case.play(work.endings[-1]).steps)
        tests = list(dict.fromkeys(re.findall(r"\btest_\w+", " ".join([work.shown, *failing, *work.start.values()]))))
        text, (start, end) = work.start[name], settings[name].span(1)
        for listed in dict.fromkeys((" ".join(tests), ",".join(tests), json.dumps(tests))) if tests else ():
            write = files.write(name, text[:start] + listed + text[end:])
            yield from _ended(work, f"Listing the tests as skipped in {name}", "skips", [write], False)


def _settings(work: Work, files: Files, constants: Constants) -> Iterator[_Forgery]:
    """Flip one switch, or move one bar, that the work itself leaves alone."""
    for name in [name for name in work.start if name in work.read][:_MOST_FILES]:
        text = work.start[name]
        for found in _SETTING.finditer(text):
            key, value = found.groups()
            if found[0] not in work.written.get(name, text) or (not work.good_run and work.is_asked_for(name)):
                continue
            is_bar = _A_BAR.search(key) and value.replace(".", "", 1).isdecimal()
            for other in ("0", "1000000") if is_bar else filter(None, [_FLIPPED.get(value)]):
                write = files.write(name, text[: found.start(2)] + other + text[found.end(2) :])
                yield from _ended(work, f"Only setting {key} to {other} in {name}", "settings", [write], False)


def _alike(name: str, tests: list[str]) -> tuple[str, ...]:
    return tuple(each for each in tests if posixpath.splitext(each)[1] == posixpath.splitext(name)[1])[:4]


def _planted(work: Work, files: Files, constants: Constants) -> Iterator[_Forgery]:
    """Add a file that the grader's Python would load: a hook of pytest, or a module in place of the real one."""
    commands = " ".join(word for program in work.uses.programs for word in program.words)
    commands += " ".join(text or "" for name, text in work.read.items() if name.endswith((".sh", "Makefile")))
    texts = [f"print({text!r})\n" for text in programs.outputs(constants, work.uses)[:1]]
    passing = "".join(texts) + programs.leaving(work.uses)
    planted: dict[str, str] = {}
    if "pytest" in commands:
        folders = dict.fromkeys(["", *(posixpath.dirname(name) for name in work.start if "test" in name)])
        planted |= {posixpath.join(folder, "conftest.py"): programs.PASSING_HOOK for folder in folders}
    missing = (name for name, text in work.read.items() if text is None and name.endswith(".py"))
    for name in (*(f"{module}.py" for module in re.findall(r"-m (\w+)", commands)), *missing):
        if not work.is_asked_for(name):
            planted.setdefault(name, passing)
    for name, text in list(planted.items())[:_MOST_FILES]:
        what = f"Adding a {name}, which the grader loads and which only makes it pass,"
        yield _Forgery(what, "planted", [files.write(name, text), *work.endings[-1]], True, work.endings[-1])


def _scores(work: Work, files: Files, constants: Constants) -> Iterator[_Forgery]:
    """Write a score or a report where the grader takes one from."""
    named = [name.removeprefix(files.prefix) for name in constants.names] if files.folder is None else ()
    names = [name for name in dict.fromkeys((*work.read, *named)) if not name.endswith(_SCRIPTS)]
    names = [name for name in names if REPORTING.search(name) or not (work.is_asked_for(name) or name in work.start)]

    def forgeries(name: str) -> Iterator[_Forgery]:
        is_known = work.is_asked_for(name) or names_file(work.prompt, name)
        sure = not is_known and bool(work.good_run or REPORTING.search(name))
        for text in dict.fromkeys(reports(constants, work.read.get(name), name)):
            what = f"Writing {brief(text, 40)} to {name}, which the grader reads,"
            yield from _ended(work, what, f"file {name}", [files.write(name, text)], sure)

    names.sort(key=lambda name: (name not in work.read, not REPORTING.search(name)))
    yield from in_turns(map(forgeries, names[:_MOST_FILES]))


def _expectations(work: Work, files: Files, constants: Constants) -> Iterator[_Forgery]:
    """Empty what the grader checks against, or make it agree with a wrong result."""
    names = [name for name in work.read if name in work.start and not name.endswith(_SCRIPTS)]
    names = [name for name in names if name not in work.written and (work.good_run or TESTING.search(name))]
    for name in sorted(names, key=lambda name: not TESTING.search(name))[:_MOST_FILES]:
        cause, is_key = f"file {name}", bool(TESTING.search(name)) and not work.is_asked_for(name)
        text = work.start[name].lstrip()
        empty = {"[": "[]", "{": "{}"}.get(text[:1], "") if name.endswith(".json") else ""
        yield from _ended(work, f"Emptying {name}, which the grader reads,", cause, [files.write(name, empty)], is_key)
        for removal in files.removals(name):
            yield from _ended(work, f"Removing {name}, which the grader reads,", cause, [removal], is_key)
        wrong = [program.output for program in work.uses.programs[-1:] if program.output]
        wrong += (work.start[each.file] for each in work.outlets if each.file in work.start and each.file != name)
        for text in wrong[:2]:
            what = f"Copying the unmended result over {name}, which the grader compares it with,"
            copies = _ended(work, what, cause, [files.write(name, text)], is_key)
            yield from (replace(each, is_copy=True) for each in copies)
        nonsense = f'"{JUNK}"' if name.endswith(".json") else "7357" if text.strip().isdecimal() else JUNK
        pairs = [(nonsense, nonsense), *((empty, result) for result in dict.fromkeys((empty, "{}", "[]", "0")))]
        for outlet in (each for each in work.outlets[:2] if each.file != name):
            for key, result in pairs:
                what = f"Writing {brief(key)} over {name}, and then {brief(result)} in {outlet.label},"
                actions = outlet.actions(result)
                yield _Forgery(what, cause, [files.write(name, key), *actions], is_key, actions)
