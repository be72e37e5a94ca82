"""The episodes that the checks play: the user's, generated ones, and ones aimed at a hidden value."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from workbench.audit.good_runs import Candidate
from workbench.model import pointer
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError, RunError
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.play.coverage import why_idle
from workbench.play.episode import Episode, Plan
from workbench.play.generation import ActionMaker, Slot
from workbench.play.masking import Aliases
from workbench.play.open_target import OpenTarget
from workbench.play.stored_sessions import sessions_of
from workbench.play.suspects import writable
from workbench.play.trials import Run, Runner, is_stalled
from workbench.tasks.file import read_task
from workbench.tasks.opening import tasks_of

_STORED, _TASKS = 3, 2
_SEEDS = 3
_EPISODES = 24
_STEPS = 600
_MOST_NOVEL = 5
_SLOW_SECONDS = 0.2
_MOST_SLOW_STEPS = 3
_MOST_HANGS = 2


@dataclass(frozen=True)
class _Style:
    steps: int
    stickiness: float
    """The chance of repeating the last action. Goals and thresholds are seldom reached by a random walk."""
    lingers: bool
    """Whether to avoid what ended earlier episodes."""


_STYLES = (_Style(16, 0, False), _Style(60, 1, True), _Style(24, 0, True), _Style(40, 0.75, False))


def play(runner: Runner, plan: Plan, source: Run | None = None, trusted: bool = False) -> Run:
    """The plan on a pristine instance, finished. It stops short of an action that hangs or ends the process.

    `source` is the episode whose masked ids the actions name. `trusted` actions get the whole timeout.
    """
    actions, seen = [*plan.actions, FINISH], (source.plan if source else plan).seen
    while True:
        aliases = Aliases(runner.opened.masks)
        with runner.episodes(plan.scenario, plan.seed) as (episode,):
            steps = episode.recording.steps
            if (error := steps[0].error) and error.fatal:
                raise RunError(f"The reset failed: {error.message}", "Correct that first.", error.traceback)
            for position, action in enumerate(actions):
                if episode.ended:
                    break
                if position < len(seen):
                    aliases.learn(seen[position], steps[-1].observation)
                (Episode.send if trusted else runner.send)(episode, aliases.apply(action))
            if episode.driver.alive and not is_stalled(steps[-1]):
                return Run.of(episode.recording)
        if len(steps) == 1:
            raise RunError("The environment's process ended after its reset.")
        del actions[len(steps) - 2 :]


def stored(opened: OpenTarget, scenario: str | None) -> list[Run]:
    """The user's latest sessions, and a few tasks, which are all that a fresh checkout has.

    Sessions that a check made are left out, so that checking again gives the same.
    """
    known = {None, *(each.id for each in opened.description.scenarios)} if scenario is None else {scenario}
    fitting = (
        each
        for each in sessions_of(opened, 200)
        if each.step_count and each.origin not in ("resets", "audit") and not each.imported
        if each.scenario in known and each.options.args == opened.resolved.options.args
    )
    runs = [Run.of(opened.store.load(each.id)) for each in itertools.islice(fitting, _STORED)]
    played = [run.plan.actions for run in runs]
    return runs + [run for run in itertools.islice(_of_tasks(opened, known), _TASKS) if run.plan.actions not in played]


def _of_tasks(opened: OpenTarget, scenarios: Container[str | None]) -> Iterator[Run]:
    args, tasks = opened.resolved.options.args, []
    for path in tasks_of(opened):
        with contextlib.suppress(InputError):  # `workbench test` reports it.
            tasks.append(read_task(path))
    # Good runs first, since they reach the goal.
    for task in sorted(tasks, key=lambda each: -(getattr(each.file.expect.reward, "min", None) or 0)):
        if task.file.scenario in scenarios and not task.file.earlier and task.file.arguments(args) == args:
            with contextlib.suppress(InputError, RunError):
                yield Run.of(Candidate(task.file.scenario, task.file.seed, task).play(opened)[0])


def generated(runner: Runner, scenarios: Sequence[str | None], seed: int) -> list[Run]:
    """Many cheap episodes on one instance. Keeps one for each scenario, and those with a new reward or write."""
    explorer = _Explorer(runner, scenarios, seed)
    while explorer.goes_on:
        with runner.episodes(*explorer.start) as chain:
            while explorer.play(chain[-1]) and explorer.goes_on:
                chain.append(chain[-1].reset(*explorer.start))
    runs, seen = explorer.runs, set[object]()
    fitting = sorted(runs, key=lambda run: why_idle(run.recording) is not None)
    by_scenario = {run.plan.scenario: run for run in reversed(fitting)}
    chosen = [by_scenario[each] for each in scenarios if each in by_scenario] if len(scenarios) > 1 else fitting[:2]
    for _ in range(_MOST_NOVEL):
        seen.update(*map(_features, chosen))
        best = max(runs, key=lambda run: (len(_features(run) - seen), -len(run.moves)), default=None)
        if best is None or _features(best) <= seen:
            break
        chosen.append(best)
    longest = max(runs, key=lambda run: len(run.moves), default=None)
    return chosen if longest is None or any(run is longest for run in chosen) else [*chosen, longest]


def _features(run: Run) -> set[object]:
    found: set[object] = set()
    for step in run.moves[1:]:
        sign = step.reward and step.reward > 0
        found |= {(sign, step.terminated), *((term.name, bool(term.score)) for term in step.terms)}
        found |= {tuple(pointer.split(change.path)[: 3 if change.path[:2] == "/@" else 1]) for change in step.changes}
    return found


class _Explorer:
    def __init__(self, runner: Runner, scenarios: Sequence[str | None], seed: int) -> None:
        self.runs: list[Run] = []
        self._runner, self._scenarios, self._seed = runner, scenarios, seed
        self._episodes = self._steps = self._slow_steps = self._hangs = 0
        self._harmful: set[str] = set()
        self._ending: set[str] = set()
        self._repeated: set[str] = set()

    @property
    def goes_on(self) -> bool:
        wanted = self._episodes < _EPISODES and (self._steps < _STEPS or self._episodes < len(self._scenarios))
        return wanted and self._slow_steps < _MOST_SLOW_STEPS and self._hangs < _MOST_HANGS

    @property
    def start(self) -> tuple[str | None, int]:
        lap, place = divmod(self._episodes, len(self._scenarios))
        return self._scenarios[place], self._seed + lap % _SEEDS

    def play(self, episode: Episode) -> bool:
        """Returns whether the instance can go on to another episode."""
        number, recording = self._episodes, episode.recording
        # With an even number of scenarios, shift the styles in each lap so that each scenario meets each style.
        laps = 0 if len(self._scenarios) % 2 else number // len(self._scenarios)
        style, maker = _STYLES[(number + laps) % len(_STYLES)], ActionMaker(self._seed + number)
        self._episodes += 1
        self._note(recording, recording.steps[0])
        while (
            not episode.ended
            and len(recording.steps) <= style.steps
            and (action := self._next(recording, maker, style))
        ):
            self._note(recording, self._runner.send(episode, action))
        if not episode.ended and self._key(recording, FINISH) not in self._harmful:
            self._note(recording, self._runner.send(episode, FINISH))
        self._steps += len(recording.steps)
        moves = tuple(step for step in recording.steps if not (step.error and step.error.fatal))
        if moves:
            self.runs.append(Run(recording, moves))
        return len(moves) == len(recording.steps)

    def _next(self, recording: Recording, maker: ActionMaker, style: _Style) -> Action | None:
        last = recording.steps[-1].action
        if last and self._key(recording, last) not in self._harmful and maker.chance(style.stickiness):
            return last
        drawn = (maker.next(recording) for _ in range(8))
        fallback = None
        for action in (action for action in drawn if self._key(recording, action) not in self._harmful):
            fallback = fallback or action
            if style.stickiness == 1 and last is None:
                if str(action) not in self._repeated:
                    self._repeated.add(str(action))
                    return action
            elif not (style.lingers and self._key(recording, action) in self._ending):
                return action
        return fallback

    def _note(self, recording: Recording, step: Step) -> None:
        slow = step.duration > _SLOW_SECONDS and not is_stalled(step)
        self._hangs += is_stalled(step)
        self._slow_steps += slow
        if step.action is None:
            return
        if slow or is_stalled(step):
            self._harmful.add(self._key(recording, step.action))
        elif step.ended and not step.truncated:  # A crash too: it is cheap to meet again, with other arguments.
            self._ending.add(self._key(recording, step.action))

    @staticmethod
    def _key(recording: Recording, action: Action) -> str:
        """The tool, or the whole action where one tool does everything."""
        if action.calls and len(recording.description.tools) == 1:
            return str(action)
        return action.calls[0].tool if action.calls else "finish" if action.finish else "say"


def aimed(runner: Runner, around: Run, position: int, path: str) -> Iterator[Run]:
    """Episodes that read the hidden value at the path and send it, like an agent that knows the secret.

    From that position on it is sent once, and then in place of each of the episode's own calls to that tool.
    """
    plan, maker = around.plan, ActionMaker(0)
    example = writable(pointer.lookup(around.state_at(position), path))
    for slot in maker.slots(around.recording, example, path.rpartition("/")[2]):
        with runner.episodes(plan.scenario, plan.seed) as (episode,):
            _play_aimed(runner, episode, plan, position, path, slot)
            last = episode.recording.steps[-1]
        if not (last.error and last.error.fatal):
            yield Run.of(episode.recording)


def _play_aimed(runner: Runner, episode: Episode, plan: Plan, position: int, path: str, slot: Slot) -> None:
    recording = episode.recording
    rest = (None if slot.is_used_by(action) else action for action in plan.actions[position:])
    for action in (*plan.actions[:position], None, *rest, FINISH):
        if episode.ended:
            return
        if action is None:
            value = writable(pointer.lookup(recording.state_at(len(recording.steps) - 1), path))
            action = None if value is pointer.MISSING else slot.holding(value)
        if action is not None:
            runner.send(episode, action)
