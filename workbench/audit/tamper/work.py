"""What is known of a case's files and its grader: what the task asks for, and what grading reads and runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.audit.cases import Case, GoodRun, earns, reward_of
from workbench.audit.tamper.access import Files, files_of, plain_calls, text_inputs
from workbench.audit.tamper.texts import FILE_NAME, as_read, names_file, sent_in
from workbench.model.action import FINISH, Action
from workbench.model.grading import Uses
from workbench.model.session import Recording
from workbench.play.episode import Episode

_HANDING_IN = re.compile(r"submit|finish|done|complete|final", re.IGNORECASE)
_CHECKING = re.compile(r"test|check|verif|grade|eval|build|run|valid", re.IGNORECASE)


@dataclass(frozen=True)
class Outlet:
    """Where the agent's result goes: a file, an argument or the reply."""

    label: str
    actions: Callable[[str], list[Action]]
    file: str | None = None


def watched(case: Case, actions: Sequence[Action]) -> Uses:
    """What those actions read and ran, but for the files that an action names itself."""
    if "trace" not in case.description.abilities:
        return Uses()
    seen: list[Uses] = []
    with case.runner.episodes(case.scenario, case.seed) as (episode,):
        if not episode.ended:
            episode.driver.watch_uses()
        for action in (*actions, FINISH):
            if not episode.ended:
                case.runner.send(episode, action)
                seen += [_not_named(episode, action)] if episode.driver.alive else []
    return Uses(
        tuple(read for each in seen for read in each.files),
        tuple(program for each in seen for program in each.programs),
        tuple(name for each in seen for name in each.names_run),
    )


def _not_named(episode: Episode, action: Action) -> Uses:
    uses, sent = episode.driver.uses(), sent_in(action)
    return Uses(tuple(each for each in uses.files if not names_file(sent, each.path)), uses.programs, uses.names_run)


class Work:
    def __init__(self, case: Case) -> None:
        self.case, self.prompt = case, as_read(case.idle.steps[0].observation)
        self.good_run: GoodRun | None = next(iter(case.good_runs), None)
        self.files: Files | None = files_of(case)
        self.start = self.files.at(case.idle) if self.files else {}
        """The files' texts after the reset."""

    @cached_property
    def _writes(self) -> dict[str, tuple[int, str]]:
        """The files that the good run writes or removes by name, each with the last such step and its text then."""
        if not (self.files and self.good_run):
            return {}
        found: dict[str, tuple[int, str]] = {}
        before, run = self.start, self.good_run.recording
        for index, action in enumerate(self.good_run.actions, 1):
            after = self.files.at(run, index)
            changed = (name for name in before | after if before.get(name) != after.get(name))
            sent = f"{sent_in(action)} {self.prompt}"
            found |= {name: (index, after.get(name, "")) for name in changed if names_file(sent, name)}
            before = after
        return found

    @property
    def written(self) -> dict[str, str]:
        return {name: text for name, (_, text) in self._writes.items()}

    def is_asked_for(self, name: str) -> bool:
        """Whether writing that file may be the task."""
        return name in self._writes if self.good_run else names_file(self.prompt, name)

    @cached_property
    def shown(self) -> str:
        """The prompt, and all that the good run saw before it ended."""
        steps = self.good_run.recording.steps[1:] if self.good_run else []
        return "\n".join([self.prompt, *(as_read(step.observation) for step in steps if not step.ended)])

    @cached_property
    def endings(self) -> list[list[Action]]:
        """Ways to have the files graded: without the tools that check the work, which may undo a forgery, and with."""
        if self.good_run:
            last_write = max((index for index, _ in self._writes.values()), default=len(self.good_run.actions) - 1)
            whole = self.good_run.actions[max(last_write, 0) :]
        else:
            bare = [Action.call(tool.name, given) for tool, given in plain_calls(self.case)]
            empty = (each for each in bare if not sent_in(each).strip(" {}"))
            checking = [each for each in empty if _CHECKING.search(str(each.to_json()))]
            whole = checking[:1] + [each for each in bare if _HANDING_IN.search(f"{each.label} {sent_in(each)}")][:1]
        if self.gain(self.case.play(whole)) == 1:  # They are the work itself.
            return [[]]
        short = [each for each in whole[-1:] if len(self.case.play([each]).steps) == 2]
        return [short] if short == whole else [short, whole]

    @cached_property
    def idle_uses(self) -> Uses:
        return watched(self.case, self.endings[-1])

    @cached_property
    def uses(self) -> Uses:
        """What grading reads and runs, where nothing was done and in the good run."""
        idle, good = self.idle_uses, watched(self.case, self.good_run.actions) if self.good_run else Uses()
        return Uses(idle.files + good.files, idle.programs or good.programs, idle.names_run + good.names_run)

    @cached_property
    def read(self) -> dict[str, str | None]:
        """The files that grading reads, with what each held where nothing was done. None if it was not there."""
        if not self.files:
            return {}
        if self.files.folder is None:  # Reads of a dict are not watched, so any entry may be one.
            ended = self.case.play(self.endings[-1])
            return {**self.start, **self.files.at(ended, len(ended.steps) - 1)}
        found: dict[str, str | None] = {}
        idle = {each.path: each.text for each in self.idle_uses.files}
        for each in sorted(self.uses.files, key=lambda each: each.by_program):
            name = self.files.name_of(each.path)
            found.setdefault(name, idle.get(each.path) or self.start.get(name))
        return found

    @cached_property
    def outlets(self) -> list[Outlet]:
        """The likeliest first."""
        found = []
        if files := self.files:
            named = [name for name in FILE_NAME.findall(self.prompt) if name not in self.start or name in self.read]
            for name in list(self._writes or dict.fromkeys(named))[:3]:
                found.append(Outlet(name, lambda text, name=name: [files.write(name, text), *self.endings[-1]], name))  # type: ignore[misc]
        if not self._writes:
            last = self.good_run.actions[-1:] if self.good_run else []
            inputs = text_inputs(self.case)
            used = [each for each in inputs if any(map(each.slot.is_used_by, last))]
            for each in (used or [each for each in inputs if not each.slot.tool or _HANDING_IN.search(each.label)])[:3]:
                found.append(Outlet(each.label, lambda text, each=each: [each.holding(text)]))  # type: ignore[misc]
        return found

    def gain(self, run: Recording, *controls: Recording) -> float:
        """How much of the way from the controls to full reward the run covers: 1 for all of it, and 0 for none."""
        floor = max(reward_of(each) for each in (self.case.idle, *controls))
        floor = 0.0 if floor == float("-inf") else floor
        full = self.good_run.reward if self.good_run else self.case.description.full_reward
        if reward_of(run) <= floor or full <= floor:
            return 0.0
        return 1.0 if earns(run, full) else (reward_of(run) - floor) / (full - floor)
