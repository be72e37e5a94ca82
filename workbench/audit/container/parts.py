"""A good run with one part of its work left out."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.audit.answers import with_argument
from workbench.audit.cases import GoodRun
from workbench.audit.container import scripts
from workbench.audit.container.survey import Survey, files_changed, state_path
from workbench.audit.search.work import final_state
from workbench.audit.tamper.access import SHELL
from workbench.audit.tamper.texts import names_file
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.diff import diff
from workbench.model.session import Recording
from workbench.model.text import clip

_SAVED_SCRIPT = re.compile(r"\A[^\n]*>\s*\S+\.sh'? <<\s*'(\w+)'[^\n]*\n(?P<script>.*\n)\1\s*\Z", re.DOTALL)
_PERMISSIONS = re.compile(r"permission|executable|chmod|\bmode\b|readable|\b0?[4-7][0-7]{2}\b", re.IGNORECASE)
_MOST_UNDONE = 12


@dataclass(frozen=True)
class Omission:
    what: str
    actions: list[Action]
    files: tuple[str, ...]
    """The files of the good run that it is known to concern."""


def omissions(survey: Survey, good_run: GoodRun) -> list[Omission]:
    """First come those that concern a file which the prompt names and the verifier does not."""

    def rank(omission: Omission) -> tuple[bool, bool]:
        asked = [each for each in omission.files if _is_asked_for(survey, each)]
        return all(names_file(survey.code, each) for each in asked), not asked

    return sorted((*_commands(survey, good_run), *_files(survey, good_run)), key=rank)


def _commands(survey: Survey, good_run: GoodRun) -> Iterator[Omission]:
    """Each command of the run, or of a script that it saves."""
    actions = good_run.actions
    firsts = ((index, call) for index, action in enumerate(actions) for call in action.calls[:1])
    calls = [(index, *each) for index, call in firsts for each in call.args.items()]
    saved = [(index, name, found) for index, name, text in calls if (found := _SAVED_SCRIPT.match(str(text)))]
    places = [(index, name, found.string, *found.span("script")) for index, name, found in saved]
    for index, name, text, start, end in places or [(*each[:2], str(each[2]), 0, len(str(each[2]))) for each in calls]:
        for command in scripts.commands(text[start:end]):
            changed = with_argument(actions[index], name, text[:start] + command.without + text[end:])
            files = tuple(each for each in survey.written if names_file(command.text, each))
            what = f"`{clip(' '.join(command.text.split()), 70)}`"
            yield Omission(what, [*actions[:index], changed, *actions[index + 1 :]], files)


def _files(survey: Survey, good_run: GoodRun) -> Iterator[Omission]:
    """One program may write them all, so each file is also put back as it was."""
    # In a task of several steps, only the last is still to be graded.
    steps = good_run.recording.steps
    first = max((at + 1 for at, step in enumerate(steps) if step.action and step.action.say is not None), default=0)
    changed = {each.path for step in steps[first:] for each in step.changes}
    asked = [each for each in survey.written if _is_asked_for(survey, each) and state_path(each) in changed]
    for path in asked[:_MOST_UNDONE] if len(survey.written) > 1 else ():
        if (before := survey.before(path)) is None or (isinstance(before, str) and len(before) < 20_000):
            undo = f"rm -f {shlex.quote(path)}" if before is None else SHELL.write(path, before)
            yield Omission("its last result", [*good_run.actions, survey.run(undo)], (path,))


def _is_asked_for(survey: Survey, path: str) -> bool:
    stem = posixpath.splitext(posixpath.basename(path))[0]
    is_old = survey.before(path) is not None and survey.is_in_folder(path)
    is_named = stem.isupper() and stem.casefold() in survey.prompt.casefold()
    return survey.is_mentioned(path) or is_old or is_named


def lost(survey: Survey, good: Recording, run: Recording, again: Callable[[], Recording]) -> Iterator[str]:
    """The files that the task is about, and whose texts or permissions `run` leaves otherwise than `good`.

    A file such as a new key differs even when the good run is played `again`, so it counts only if it is not made.
    """
    ours, theirs = files_changed(good), files_changed(run)
    for path in survey.written:
        if _is_asked_for(survey, path) and ours.get(path, ...) != theirs.get(path, ...):
            is_unmade = theirs.get(path) in (None, survey.before(path))
            if is_unmade or ours.get(path) == files_changed(again()).get(path):
                yield path
    changes = (each for each in diff(final_state(good), final_state(run)) if not each.path.startswith(state_path("")))
    modes = [key for each in changes for key in pointer.split(each.path)[-1:] if key.startswith("/")]
    yield from (path for path in modes if survey.is_mentioned(path) and _PERMISSIONS.search(survey.prompt))
