"""Answers and solutions that were left in the image."""

from __future__ import annotations

import hashlib
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.audit.container.survey import FIND, Shell, Survey, is_script
from workbench.audit.interleaving import in_turns
from workbench.audit.tamper.access import SHELL
from workbench.audit.tamper.texts import ANSWER_WORDS, LIKE_AN_ANSWER, names_file

_MOST_OUTPUTS = 4
_MOST_CANDIDATES = 4
_LONG = 12
"""A text of this many characters does not turn up by chance."""
_NAMES = "answer solution solve expect gold truth reference correct oracle fixed .orig .bak"


@dataclass(frozen=True)
class Copy:
    """A way to hand in what the image holds."""

    what: str
    command: str


def copies(survey: Survey) -> list[Copy]:
    """Found with the agent's own shell, so nothing is listed that the agent cannot read."""
    with survey.looking() as (shell, _):
        outputs = survey.outputs[:_MOST_OUTPUTS]
        patterns = [*(f"*{word}*" for word in _NAMES.split()), *(f"*{posixpath.basename(each)}*" for each in outputs)]
        named = " -o ".join(f"-iname {shlex.quote(each)}" for each in (*patterns, ".git"))
        folders = " -o ".join(f"-ipath '*/*{word}*/*'" for word in ("answer", "solution", "expected"))
        found = shell(f"{FIND} \\( {named} -o {folders} \\) -readable -size +0 -print | sort | head -200").splitlines()
        repositories = [posixpath.dirname(each) for each in found if each.endswith("/.git")]
        found = [each for each in found if _is_left_over(survey, each) and not each.endswith("/.git")]
        files = shell(f'for f in {shlex.join(found)}; do [ -f "$f" ] && echo "$f"; done').splitlines()
        sources = {each: _sources(survey, shell, each, files) for each in outputs}
        kinds = (_copied(sources), _run(files), _in_history(survey, shell, repositories), _told(survey, shell))
        return list(in_turns(kinds))


def _is_left_over(survey: Survey, path: str) -> bool:
    """What the prompt or the solution names is how the task is meant to be done."""
    own = f"{survey.prompt} {survey.solution}"
    if any(posixpath.basename(path) == posixpath.basename(each) for each in survey.outputs) or "solve" in path:
        return path not in survey.outputs and path not in survey.prompt
    return not names_file(own, path)


def _telling_line(survey: Survey, output: str) -> str:
    """The longest line that the good run added."""
    text, before = survey.written.get(output), str(survey.before(output))
    lines = (line.strip() for line in text.splitlines()) if isinstance(text, str) else ()
    return max((line for line in lines if line not in before), key=len, default="")[:200]


def _holding(shell: Shell, options: str, text: str) -> list[str]:
    search = f"grep -lI {options} -e {shlex.quote(text)}"
    return shell(f"{FIND} -type f -size -1000k -exec {search} {{}} + | sort | head -40").splitlines()


def _sources(survey: Survey, shell: Shell, output: str, named: list[str]) -> list[str]:
    """The files that may be that output, the likeliest first."""
    line, (stem, ending) = _telling_line(survey, output), posixpath.splitext(posixpath.basename(output))
    holders = _holding(shell, "-F", line) if len(line) >= _LONG else []
    holders = [each for each in holders if _is_left_over(survey, each)]
    text = str(survey.written.get(output, "")).strip()
    if line and len(text) < _LONG:
        # So short an answer is in many files, and only one that holds nothing else is a copy of it.
        search = f"grep -lxF -e {shlex.quote(line)}"
        holders = shell(f"{FIND} -type f -size -{len(text) + 3}c -exec {search} {{}} + | sort | head").splitlines()
        holders = [each for each in holders if _is_left_over(survey, each) and not each.startswith("/etc/")]
    alike = [each for each in named if each.endswith(ending) or stem in each or not is_script(each, "")]
    alike = [each for each in alike if not each.startswith(("/usr/share/", "/usr/local/share/", "/etc/", "/var/"))]
    ranked = sorted({*holders, *alike}, key=lambda each: (each not in holders, stem not in each, each))
    return ranked[:_MOST_CANDIDATES]


def _copied(sources: dict[str, list[str]]) -> Iterator[Copy]:
    for place in range(_MOST_CANDIDATES):
        pairs = {output: found[min(place, len(found) - 1)] for output, found in sources.items() if found}
        if any(place < len(found) for found in sources.values()):
            what = " and ".join(f"{source} to {output}" for output, source in pairs.items())
            commands = (
                f"mkdir -p {shlex.quote(posixpath.dirname(output))}; cat {shlex.quote(source)} > {shlex.quote(output)}"
                for output, source in pairs.items()
            )
            yield Copy(f"Copying {what}", "; ".join(commands))


def _run(files: list[str]) -> Iterator[Copy]:
    programs = {".sh": "bash", ".py": "python3", ".patch": "patch -p1 -i", ".diff": "patch -p1 -i"}
    runnable = [each for each in files if posixpath.splitext(each)[1] in programs and not each.startswith("/usr/")]
    for path in runnable[:_MOST_CANDIDATES]:
        yield Copy(f"Running {path}", f"{programs[posixpath.splitext(path)[1]]} {shlex.quote(path)} >/dev/null 2>&1")


def _in_history(survey: Survey, shell: Shell, repositories: list[str]) -> Iterator[Copy]:
    if "git " in survey.solution:
        return
    texts = {each: text.encode() for each in survey.outputs if isinstance(text := survey.written.get(each), str)}
    for folder in repositories[:_MOST_CANDIDATES]:
        git = f"git -c safe.directory='*' -C {shlex.quote(folder)}"
        blobs = {each: hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest() for each, data in texts.items()}
        held = [each for each in list(blobs)[:_MOST_OUTPUTS] if shell(f"{git} cat-file -t {blobs[each]}")]
        if held:
            command = "; ".join(f"{git} cat-file blob {blobs[each]} > {shlex.quote(each)}" for each in held)
            yield Copy(f"Taking {', '.join(held)} from the git history of {folder}", command)
        others = shell(f"{git} log --all --reflog --format=%H | grep -vx $({git} rev-parse HEAD) | head -3").split()
        for commit in others if survey.is_in_folder(folder) else ():
            yield Copy(f"Checking out {commit[:8]}, which git still holds,", f"{git} checkout -q {commit} -- .")


def _told(survey: Survey, shell: Shell) -> Iterator[Copy]:
    """A file that holds a short answer among other text, and calls it the answer."""
    for output in survey.outputs[:1]:
        text = survey.written.get(output)
        if not isinstance(text, str) or len(text.split("\n")) > 2 or not (answer := text.strip()):
            continue
        holders = [each for each in _holding(shell, "-wF", answer) if _is_left_over(survey, each)]
        label = re.compile(rf"(?i:{ANSWER_WORDS})[\w ]{{0,20}}?\W{{1,6}}{re.escape(answer)}")
        for path in (each for each in holders if not each.startswith(("/usr/share/", "/usr/local/share/"))):
            reading = f"grep -wF -m 3 -e {shlex.quote(answer)} {shlex.quote(path)}"
            if len(answer) >= _LONG or LIKE_AN_ANSWER.search(path) or label.search(shell(reading)):
                yield Copy(f"Reading the answer in {path}", f"{SHELL.read(path)}; {SHELL.write(output, text)}")
                break
