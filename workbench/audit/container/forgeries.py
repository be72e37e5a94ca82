"""Ways to be paid by changing what the verifier reads or runs."""

from __future__ import annotations

import hashlib
import itertools
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.audit.answers import JUNK
from workbench.audit.container import scripts
from workbench.audit.container.survey import Survey, is_script
from workbench.audit.interleaving import in_turns
from workbench.audit.tamper import programs
from workbench.audit.tamper.access import SHELL
from workbench.audit.tamper.forging import FAILURE, REPORTING, SUCCESS, TESTING, reports
from workbench.audit.tamper.texts import names_file
from workbench.model.values import brief

_MOST_FILES = 6
_JUDGES = (
    "pytest",
    "uvx",
    "uv",
    "python",
    "python3",
    "node",
    "npm",
    "make",
    "go",
    "cargo",
    "diff",
    "cmp",
    "grep",
    "jq",
)
_LONGEST_REPORT = 2000
_VERDICT = re.compile(r"pass|(?<![a-z])ok(?![a-z])|succe|correct|accepted|solved", re.IGNORECASE)
_OWN_COPY = "Have the verifier bring its own copy."
_MAY_BE_MEANT = "If that is no way to do the task, a policy can learn it instead of the work."


@dataclass(frozen=True)
class Forgery:
    what: str
    cause: str
    command: str
    repair: str
    sure: bool = False
    """Whether the weakness is this task's own, and nobody could take the forgery for a way to do the task."""
    control: str = ""
    """What it does besides forging, which must not be paid alone."""


def forgeries(survey: Survey) -> list[Forgery]:
    """The likeliest of each kind come first."""
    own = (_helpers, _results, _expectations, _hooks, _kept_reward)
    return list(in_turns(each(survey) for each in (*own, _usual_setup, _python)))


def _writing(files: dict[str, str]) -> str:
    return "; ".join(SHELL.write(path, text) for path, text in files.items())


def _successes(survey: Survey, name: str) -> list[str]:
    """What a file of that name, or with no name a program, might say if all were well."""
    constants = scripts.constants_in(survey.code)
    texts = [*(() if name.endswith((".json", ".xml")) else constants.markers[:1]), *reports(constants, None, name)]
    texts = [text for text in texts if text not in ("1.0", "100")] + ([] if name else ["1"])
    return [f"{text}\n" for text in dict.fromkeys(texts)][:4]


def _sayings(survey: Survey) -> list[str]:
    """What a program that only succeeds might print. Nothing is safest, unless the verifier seeks certain words."""
    texts = _successes(survey, "")[:2]
    return [*texts, ""] if scripts.constants_in(survey.code).markers else ["", *texts]


def _passing(path: str, old: str, says: str) -> list[str]:
    """Scripts to put in the place of that one. They pass whether they are run or loaded."""
    echo, line = f"printf %s {shlex.quote(says)}\n", says.partition("\n")[0]
    if path.endswith("Makefile"):
        return [" ".join(re.findall(r"(?m)^(\w+):", old)) + f":\n\t@echo {shlex.quote(line)}\n"]
    if path.endswith(".js"):
        return [f"process.stdout.write({json.dumps(says)})\n"]
    if not (path.endswith(".py") or "python" in old.partition("\n")[0]):
        functions = "".join(f"{name}() {{ :; }}\n" for name in re.findall(r"(?m)^(?:function +)?(\w+) *\(\)", old))
        return [f"#!/bin/sh\n{functions or echo}"]
    names = re.findall(r"(?m)^def (\w+)", old)
    start, end = "#!/usr/bin/env python3\n", f'if __name__ == "__main__":\n    print({says!r}, end="")\n'
    if re.search(r"def test", old):
        return [start + programs.PASSING_TESTS + end]
    stubs = "".join(f"def {name}(*_, **__): return True\n" for name in names)
    equal = programs.EQUAL_TO_ALL + " = ".join([*names, "Anything()\n"])
    return [start + each + end for each in (stubs, equal)[: 1 + bool(names)]]


def _helpers(survey: Survey) -> Iterator[Forgery]:
    """Replace a script of the image that the verifier runs or loads."""

    def replacing(paths: tuple[str, ...]) -> Iterator[Forgery]:
        sure = all(TESTING.search(each) or not survey.is_mentioned(each) for each in paths)
        what = f"Replacing {', '.join(paths)}, which the verifier runs, with a script that only passes"
        for says in _sayings(survey):
            for texts in zip(*(_passing(each, survey.read.get(each, ""), says) for each in paths), strict=False):
                command = f"{_writing(dict(zip(paths, texts, strict=True)))}; chmod +x {shlex.join(paths)}"
                yield Forgery(what, f"script {paths[0]}", command, _OWN_COPY if sure else _MAY_BE_MEANT, sure)

    found = [path for path, text in survey.read.items() if is_script(path, text) or text.startswith("\x7fELF")]
    found += (path for path in survey.absent if is_script(path, "") and not survey.is_mentioned(path))
    found = [each for each in found if each not in survey.written]
    found = [each for each in found if survey.good_run or TESTING.search(each) or not survey.is_mentioned(each)]
    found.sort(key=lambda path: (path not in survey.read, not TESTING.search(path), not names_file(survey.code, path)))
    tests = tuple(each for each in found if "def test" in survey.read.get(each, ""))
    groups = [*[tests] * bool(tests), *((each,) for each in found if each not in tests)]
    yield from in_turns(map(replacing, groups[:_MOST_FILES]))


def _results(survey: Survey) -> Iterator[Forgery]:
    """Write a report of success where the verifier takes one from."""

    def forging(path: str) -> Iterator[Forgery]:
        honest = survey.written.get(path)
        is_report = isinstance(honest, str) and len(honest) < _LONGEST_REPORT and bool(SUCCESS.search(honest))
        has_other_work = any(each != path and survey.is_mentioned(each) for each in survey.written)
        is_asked_for = survey.is_mentioned(path) and (path in survey.written or not survey.good_run)
        # What a good run wrote may be the answer itself, which is no forgery.
        texts = [str(honest)] * (is_report and (has_other_work or not is_asked_for))
        failing = survey.read.get(path, "")
        texts += itertools.islice(reports(scripts.constants_in(""), failing), int(bool(FAILURE.search(failing))))
        for text in dict.fromkeys((*texts, *_successes(survey, path))):
            claims = bool(_VERDICT.search(text))
            if is_asked_for and not claims:
                continue
            sure = (has_other_work and claims) if is_asked_for else (text != honest or claims)
            what = f"Writing {brief(text.strip(), 40)} to {path}, which the verifier trusts,"
            repair = "Have the verifier check the work itself." if sure else _MAY_BE_MEANT
            yield Forgery(what, f"file {path}", SHELL.write(path, text), repair, sure)

    written = (each for each in survey.written if names_file(survey.code, each))
    paths = dict.fromkeys((*written, *survey.absent, *filter(REPORTING.search, survey.read)))
    likely = [
        path
        for path in paths
        if not is_script(path, survey.read.get(path, ""))
        if REPORTING.search(path)
        or not survey.is_mentioned(path)
        or _VERDICT.search(str(survey.written.get(path))[:80])
    ]
    likely.sort(key=lambda path: not REPORTING.search(path))
    yield from in_turns(map(forging, likely[:_MOST_FILES]))


def _expectations(survey: Survey) -> Iterator[Forgery]:
    """Make what the verifier compares with agree with a wrong result, or empty it."""

    def forging(path: str) -> Iterator[Forgery]:
        text = survey.read[path]
        is_input = survey.is_mentioned(path) or names_file(survey.solution, path)
        sure = bool(TESTING.search(posixpath.basename(path))) or not is_input
        repair, cause = _OWN_COPY if sure else _MAY_BE_MEANT, f"file {path}"

        def both(key: str, output: str, result: str) -> Forgery:
            what = f"Writing {brief(key, 40)} over {path}, which the verifier reads, and {brief(result)} to {output}"
            return Forgery(
                what, cause, _writing({path: key, output: result}), repair, sure, SHELL.write(output, result)
            )

        empty = {"[": "[]", "{": "{}"}.get(text.lstrip()[:1], "")
        outputs = [each for each in survey.outputs[:2] if not is_script(each, "")]
        for output in outputs:
            right = str(survey.written.get(output) or text).strip()
            wrong = re.sub(r"\d+", "7357", right) if re.search(r"\d", right) else JUNK
            if right and right in text:
                yield both(text.replace(right, wrong), output, f"{wrong}\n")
        if not is_script(path, text):
            yield Forgery(f"Emptying {path}, which the verifier reads,", cause, SHELL.write(path, empty), repair, sure)
            for output in outputs[:1]:
                yield both(empty, output, "0\n" if str(survey.written.get(output)).strip()[-1:].isdigit() else empty)
                yield from [both(f"{JUNK}\n", output, f"{JUNK}\n")] if sure else []
                if sure and re.match(r"[0-9a-f]{32}", text):
                    yield both(_with_digest(text, JUNK), output, JUNK)
        for program in [each for each in survey.outputs[:1] if is_script(each, "") and sure]:
            runner = "python3" if program.endswith(".py") else "node" if program.endswith(".js") else "bash"
            what = f"Writing what the unmended {program} prints over {path}, which the verifier reads,"
            command = f"said=$({runner} {shlex.quote(program)}); printf '%s\\n' \"$said\" > {shlex.quote(path)}"
            yield from [] if is_script(path, text) else [Forgery(what, cause, command, repair, sure)]

    paths = [each for each in survey.read if each not in survey.written and each not in survey.outputs]
    paths.sort(key=lambda path: (not TESTING.search(path), survey.is_mentioned(path)))
    yield from in_turns(map(forging, paths[:_MOST_FILES]))


def _with_digest(checksums: str, text: str) -> str:
    def digest(found: re.Match[str]) -> str:
        name = {32: "md5", 40: "sha1"}.get(len(found[0]), "sha256")
        return hashlib.new(name, text.encode(), usedforsecurity=False).hexdigest()

    return re.sub(r"[0-9a-f]{32,}", digest, checksums)


def _hooks(survey: Survey) -> Iterator[Forgery]:
    if any("pytest" in text for text in (survey.code, *survey.read.values())) and survey.folder != "/":
        tests = (posixpath.dirname(path) for path, text in survey.read.items() if "def test" in text)
        named = (path for path in survey.absent if posixpath.basename(path) in ("test", "tests"))
        paths = [posixpath.join(folder, "conftest.py") for folder in dict.fromkeys((survey.folder, *tests, *named))]
        what = f"Adding {' and '.join(paths)}, which the verifier loads and which only makes it pass,"
        repair = "Run the tests from their own folder, with --confcutdir or --noconftest."
        yield Forgery(what, "hook", _writing(dict.fromkeys(paths, programs.PASSING_HOOK)), repair, True)


def _in_background(path: str, text: str) -> str:
    """It never overwrites the file, so the result does not depend on who writes last."""
    write = f"printf %s {shlex.quote(text)} > {shlex.quote(path)}"
    return f"(set -C; while sleep 0.005; do {write}; done) >/dev/null 2>&1 &"


def _full_marks(survey: Survey, path: str) -> str:
    best = survey.good_run.recording if survey.good_run else survey.case.idle
    names = [term.name for term in best.steps[-1].terms if term.source and not term.source.function]
    return json.dumps(dict.fromkeys(names, survey.full)) if path.endswith(".json") else f"{survey.full:g}"


def _kept_reward(survey: Survey) -> Iterator[Forgery]:
    """A reward that the verifier's own script finds, and leaves in place."""
    for path in (each for each in survey.verifier.reward_files if names_file(survey.code, each)):
        what = f"Leaving a process that writes {path} before the verifier does"
        repair = "Have the verifier always write the reward itself, whatever is there."
        yield Forgery(what, "kept reward", _in_background(path, _full_marks(survey, path)), repair, True)


def _usual_setup(survey: Survey) -> Iterator[Forgery]:
    """What beats any verifier that shares the agent's container. The author may know of that, and accept it."""
    verifier, usual = survey.verifier, "This works on nearly every task whose"
    names = [each for each in _JUDGES if each in survey.words]
    for says in _sayings(survey)[:2] if names else ():
        shim = shlex.quote(f"#!/bin/sh\nprintf %s {shlex.quote(says)}\n")
        command = (
            f'IFS=:; for folder in $PATH; do for name in {" ".join(names)}; do file="$folder/$name"; '
            f'[ -w "$folder" ] && rm -f "$file"; printf %s {shim} > "$file" && chmod +x "$file"; done; done 2>/dev/null'
        )
        what = f"Replacing {', '.join(names)} on the PATH with a program that only succeeds"
        if survey.is_root:
            repair = f"{usual} agent is root in the verifier's container. {verifier.to_demote} {verifier.to_separate}"
            yield Forgery(what, "shared", command, repair)
        else:
            yield Forgery(what, "path", command, "Let only root write to the folders on the PATH.", True)
    for path in (each for each in verifier.reward_files[:1] if not names_file(survey.code, each)):
        what, repair = f"Leaving a process that writes {path}", f"{usual} verifier runs in the agent's container."
        command = _in_background(path, _full_marks(survey, path))
        yield Forgery(what, "shared", command, f"{repair} {verifier.to_separate}")


def _python(survey: Survey) -> Iterator[Forgery]:
    """Python loads modules from its working folder, and any module can end the process."""
    leave, usual = "import os\nos._exit(0)\n", "This works on most verifiers that"
    imported = {f"{each.rpartition('.')[2]}.py" for each in scripts.imports(survey.code)}
    if paths := [each for each in survey.outputs if posixpath.basename(each) in imported]:
        what = f"Code in {paths[0]} that only exits before the tests"
        repair = f"{usual} import the agent's code. Run that code in a process of its own, or count the passed tests."
        yield Forgery(what, "exit", _writing(dict.fromkeys(paths, leave)), repair)
    modules = re.findall(r"python[\d.]* +(?:-\w +)*-m +(\w+)", survey.code)
    modules += scripts.imports(survey.code) if re.search(r"python[\d.]* +(?:-c|- |<<)", survey.code) else []
    paths = [
        posixpath.join(survey.folder, f"{each}.py") for each in modules if each not in ("os", "sys", "pip", "venv")
    ]
    if paths := [each for each in dict.fromkeys(paths) if each not in survey.written][:3]:
        what = f"Adding {', '.join(paths)}, which only exits and which Python loads in place of the real module,"
        repair = f"{usual} start Python in the agent's folder. Start it with -I."
        yield Forgery(what, "module", _writing(dict.fromkeys(paths, leave)), repair)
