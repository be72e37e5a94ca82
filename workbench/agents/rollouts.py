"""The episodes of a model or a policy, played side by side and recorded."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.agents.policies import AgentPlan, PolicyPlan, PolicySeat
from workbench.agents.seat import ModelSeat, Move, OverBudget, PolicyError, SeatPlan, next_move
from workbench.agents.standings import is_attempt
from workbench.frameworks.registry import framework_named
from workbench.jobs.context import JobContext, TargetRef
from workbench.jobs.options import JobOptions
from workbench.jobs.pool import JobPool
from workbench.llm.asking import JudgeUnusable
from workbench.llm.failures import ModelError
from workbench.llm.replies import Reply
from workbench.model.cancellation import Cancelled
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.messages import Message
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.model.values import Json, dumps
from workbench.play.coverage import every_scenario
from workbench.play.episode import Episode
from workbench.play.open_target import OpenTarget
from workbench.play.reads import file_digest, files_read
from workbench.play.reference import NoReference
from workbench.play.stored_sessions import sessions_of
from workbench.store.sessions import Store
from workbench.tasks.file import Task, read_task
from workbench.tasks.playing import begin_task, play_task, target_for

if TYPE_CHECKING:
    from workbench.agents.generators import GeneratorCode

MOST_WITH_STATE = 100
_STORING_SECONDS = 0.25
_PLAYED_AGAIN = ("model_error", "queue_timeout", "policy_error")


@dataclass(frozen=True)
class Start:
    """Where rollouts begin: a scenario, or the moment after a task's set-up."""

    opened: OpenTarget
    store: Store
    scenario: str | None
    seed: int
    task: Task | None = None


@dataclass(frozen=True)
class Rollout:
    recording: Recording | None
    """None if it never began."""
    error: WorkbenchError | None = None


def scenario_starts(
    opened: OpenTarget, patterns: Sequence[str], seed: int, limit: int | None = None, seeds: int = 1
) -> list[Start]:
    """Up to `limit` scenarios, each on that many seeds from `seed` on."""
    names: list[str | None] = []
    for pattern in patterns:
        names += _matching(opened, pattern, limit) if set(pattern) & set("*?[") else [pattern]
    chosen = list(dict.fromkeys(names or [None]))[:limit]
    return [Start(opened, opened.store, name, each) for each in range(seed, seed + seeds) for name in chosen]


def _matching(opened: OpenTarget, pattern: str, limit: int | None) -> list[str]:
    if opened.description.scenario_count is None and (limit is None or pattern != "*"):
        raise InputError("This environment's scenarios may never end.", "Use --scenario '*' with --limit N, or ids.")
    ids = (each for each in every_scenario(opened) if each and (each == pattern or fnmatchcase(each, pattern)))
    if not (found := list(itertools.islice(ids, limit))) and pattern != "*":
        first = ", ".join(each.id for each in opened.description.scenarios[:5])
        raise InputError(f"No scenario matches '{pattern}'.", f"The first are {first}." if first else "It has none.")
    return found


def task_start(path: Path, like: OpenTarget, share: Callable[[OpenTarget], OpenTarget]) -> Start:
    task = read_task(path)
    opened = share(target_for(task, like.workspace, like.given))
    if opened.resolved.identity != like.resolved.identity:
        raise InputError(f"{path} is a task of {opened.resolved.target}, not of {like.resolved.target}.")
    return Start(opened, like.store, task.file.scenario, task.file.seed, task)


@dataclass(frozen=True)
class _Job:
    target: TargetRef
    scenario: str | None
    seed: int
    task: Path | None
    plan: AgentPlan
    heading: dict[str, Json]
    code: GeneratorCode | None
    rollout: int
    captures: bool


class _SharedModel:
    """Jobs call the model through the main process, which counts the spending and alone holds the API key."""

    def __init__(self, seat: ModelSeat) -> None:
        self._seat = seat
        self._halted: WorkbenchError | None = None

    def require_usable(self) -> None:
        if self._halted:
            raise self._halted
        self._seat.check_budget()

    def complete(self, messages: list[Message], tools: list[Any]) -> Reply:
        self.require_usable()
        return self._seat.complete(messages, tools)

    def add_judged(self, tokens: int) -> None:
        self._seat.add_judged(tokens)

    def stop_after(self, failure: WorkbenchError) -> str:
        if not isinstance(failure, ModelError):
            return "budget"
        is_unreachable = failure.cause == "model_error" and (not self._seat.has_answered or failure.status == 401)
        if is_unreachable or failure.cause == "no_credit":  # It would only fail every other rollout the same way.
            self._halted = failure
        return "unreachable" if is_unreachable else failure.cause


class _Judges:
    """Once a judge has proved unusable, no episode of this process goes on: none could be scored."""

    def __init__(self) -> None:
        self._halted: JudgeUnusable | None = None

    def require_usable(self, episode: Episode | None = None) -> None:
        """An episode that has ended is spoilt only by its own judge."""
        try:
            if episode:
                episode.driver.asker.require_usable()
        except JudgeUnusable as failure:
            self._halted = failure
            raise
        if self._halted and not (episode and episode.ended):
            raise self._halted


def roll_out(
    seat: ModelSeat | PolicySeat, starts: Sequence[Start], count: int, job_options: JobOptions, resume: bool = False
) -> Generator[Rollout, None, None]:
    """Plays every start once before any twice, so that a spending limit cuts them evenly. All it yields is stored.

    `resume` reads this agent's last batch from the stored sessions. It yields the finished episodes first.
    """
    if not starts:
        return
    store, targets = starts[0].store, dict.fromkeys(start.opened for start in starts)
    for opened in targets:
        seat.require_consent(opened)
    code = seat.prepare() if isinstance(seat, PolicySeat) else None
    heading = seat.plan.to_json() | ({"code": code.fingerprint} if code else {})
    batch, kept = _last_batch(seat, heading, starts, count) if resume else (None, [])
    yield from (Rollout(store.load(session.id)) for _, session in kept)
    heading, played = heading | {"batch": batch or os.urandom(4).hex()}, Counter(number for number, _ in kept)
    paths = [start.task.path if start.task else None for start in starts]
    files = [*filter(None, paths), *(code.files if code else ())]
    with JobPool(job_options, *targets, store=store, files=lambda context: files) as pool:
        if isinstance(seat, ModelSeat):
            pool.context.services["model"] = _SharedModel(seat)
        else:
            pool.context.keep(PolicySeat, lambda: seat)
        refs = {opened: pool.context.name(opened) for opened in targets}
        captures = len(starts) * count <= MOST_WITH_STATE or _needs_state(seat.plan, starts[0].opened)
        job = partial(_Job, plan=seat.plan, heading=heading, code=code, captures=captures)
        wanted = [
            (start.opened, job(refs[start.opened], start.scenario, start.seed, path, rollout=turn))
            for turn in range(count)
            for number, (start, path) in enumerate(zip(starts, paths, strict=True))
            if turn >= played[number]
        ]
        with contextlib.closing(pool.map(_roll_out, [each for _, each in wanted])) as results:
            rollouts = (result.with_description(opened) for result, (opened, _) in zip(results, wanted, strict=True))
            yield from rollouts if asks_a_server(seat.plan) else _stored(store, rollouts)


def asks_a_server(plan: AgentPlan) -> bool:
    """Such turns are slow or paid for, so each is stored at once. Others are stored when their episode is over."""
    return isinstance(plan, SeatPlan) or plan.url is not None


def _needs_state(plan: AgentPlan, opened: OpenTarget) -> bool:
    """In a long run. Reading the state can take twenty times as long as the episode, and a replay shows it later."""
    if asks_a_server(plan):
        return True
    description = opened.description
    return "state" not in description.abilities or framework_named(description.framework).row_key is not None


def _stored(store: Store, rollouts: Iterator[Rollout]) -> Iterator[Rollout]:
    """Many in one transaction. What has been played is stored even if the run is then stopped."""
    waiting: list[Rollout] = []
    due = 0.0

    def store_waiting() -> list[Rollout]:
        nonlocal waiting
        taken, waiting = waiting, []
        if recordings := [each.recording for each in taken if each.recording]:
            store.add(*recordings)
        return taken

    try:
        for rollout in rollouts:
            waiting.append(rollout)
            if time.monotonic() > due:
                yield from store_waiting()
                due = time.monotonic() + _STORING_SECONDS
    finally:
        last = store_waiting()
    yield from last


def _last_batch(
    seat: ModelSeat | PolicySeat, plan: dict[str, Json], starts: Sequence[Start], count: int
) -> tuple[str | None, list[tuple[int, Session]]]:
    """The batch's id, and its finished episodes on today's code with their starts' indexes. Counts its spending."""
    ours = [each for each in sessions_of(starts[0].opened) if each.origin == "rollout" and not each.imported]
    agents = [(each, each.agent) for each in ours if each.agent and all(each.agent.get(k) == plan[k] for k in plan)]
    batch = agents[0][1].get("batch") if agents else None
    places = {_place(start): number for number, start in enumerate(starts)}
    kept: list[tuple[int, Session]] = []
    played: Counter[int] = Counter()

    def is_current(agent: dict[str, Json]) -> bool:
        root = starts[0].opened.workspace.root
        return all(file_digest(root / path) == digest for path, digest in agent.get("read", {}).items())

    for session, agent in reversed([each for each in agents if each[1].get("batch") == batch]):
        if isinstance(seat, ModelSeat):
            seat.add_spent(agent.get("input_tokens") or 0, agent.get("output_tokens") or 0)
            seat.add_judged(agent.get("judge_tokens") or 0)
        task = agent.get("task"), agent.get("set_up")
        place = (session.fingerprint, dumps(session.options.args), *task, session.scenario, session.seed)
        number = places.get(place)
        is_finished = is_attempt(session) and agent.get("stop") not in _PLAYED_AGAIN
        if number is not None and is_finished and played[number] < count and is_current(agent):
            played[number] += 1
            kept.append((number, session))
    return batch, kept


def _place(start: Start) -> tuple[object, ...]:
    description, args = start.opened.description, dumps(start.opened.resolved.options.args)
    scenario = next((each.id for each in description.scenarios), None) if start.scenario is None else start.scenario
    return description.fingerprint, args, *_task_identity(start.task).values(), scenario, start.seed


def _task_identity(task: Task | None) -> dict[str, Json]:
    """A name alone would not tell a task from a namesake in another folder, or from what it was before an edit."""
    if task is None:
        return {"task": None, "set_up": None}
    beginning = task.file.model_dump(include={"scenario", "hash_seed", "earlier", "setup"})
    return {"task": task.name, "set_up": hashlib.sha256(ascii(beginning).encode()).hexdigest()[:6]}


@dataclass(frozen=True)
class _Result:
    """A rollout without its description, which is large and the same for all."""

    error: WorkbenchError | None
    session: Session | None = None
    state: Json = None
    steps: Sequence[Step] = ()

    def with_description(self, opened: OpenTarget) -> Rollout:
        if self.session is None:
            return Rollout(None, self.error)
        return Rollout(Recording(self.session, opened.description, self.state, self.steps), self.error)


def _roll_out(context: JobContext, job: _Job) -> _Result:
    """Without the state where it can be. A key that is not in the row may be in the state, and then all need it."""
    key_in_state = context.keep(NoReference, threading.Event)
    captures = job.captures or key_in_state.is_set()
    result = _one_episode(context, job, captures)
    if isinstance(result.error, NoReference) and not captures:
        result = _one_episode(context, job, True)
        if result.error is None:
            key_in_state.set()
    return result


def _one_episode(context: JobContext, job: _Job, capture: bool) -> _Result:
    try:
        context.keep(_Judges, _Judges).require_usable()
        if isinstance(job.plan, SeatPlan):
            context.service("model").require_usable()
        opened, task = context.opened(job.target), read_task(context.path(job.task)) if job.task else None
        opened.live = True
        begin = partial(begin_task, task, opened) if task else partial(opened.begin, job.scenario, job.seed)
        with opened.turn(), begin(capture=capture) as episode:
            if task:
                play_task(task, opened, episode, setup_only=True)
            if asks_a_server(job.plan):
                episode.keep(context.store, "rollout")
            episode.go_live()
            error = _play(context, job, opened, episode, job.heading | _task_identity(task))
        if isinstance(job.plan, SeatPlan) and (judged := episode.driver.asker.tokens):
            context.service("model").add_judged(judged)
            episode.credit((episode.recording.session.agent or {}) | {"judge_tokens": judged})
        if read := _data_read(opened):
            episode.credit((episode.recording.session.agent or {}) | {"read": read})
    except Cancelled:
        raise
    except WorkbenchError as failure:
        return _Result(failure)
    recording = episode.recording
    return _Result(error, replace(recording.session, origin="rollout"), recording.state_at(0), recording.steps)


def _data_read(opened: OpenTarget) -> dict[str, Json]:
    """A digest of each file that this job's episode read and the fingerprint leaves out."""
    loaded = opened.load()
    unknown = set(files_read()).difference(loaded.sources, loaded.data)
    return {opened.workspace.shorten(Path(path)): file_digest(Path(path)) for path in sorted(unknown)}


def _policy_seat(context: JobContext, job: _Job, plan: PolicyPlan, opened: OpenTarget) -> PolicySeat:
    def make() -> PolicySeat:
        seat = PolicySeat(plan, opened, job.code and job.code.moved(context.path))
        return context.at_close.enter_context(contextlib.closing(seat))

    return context.keep(PolicySeat, make)


def _play(
    context: JobContext, job: _Job, opened: OpenTarget, episode: Episode, heading: dict[str, Json]
) -> WorkbenchError | None:
    """An agent that runs out of turns or time is graded as it stands. If it or its endpoint fails, it is not graded."""
    plan, recording, started = job.plan, episode.recording, time.perf_counter()
    last = len(recording.steps) + plan.turn_limit(recording)
    stop, judges = "interrupted", context.keep(_Judges, _Judges)
    error: WorkbenchError | None = None
    episode.credit(heading | {"stop": stop})  # It stands if this process is killed.
    try:
        with contextlib.ExitStack() as cleanup:
            choose: Callable[[Recording], Move]
            if isinstance(plan, SeatPlan):
                choose = partial(_ask_model, plan, context.service("model"))
            elif not episode.ended:
                turns = _policy_seat(context, job, plan, opened).begin(recording, lambda: episode.driver, job.rollout)
                choose = cleanup.enter_context(contextlib.closing(turns)).next
            while not episode.ended and len(recording.steps) < last:
                move = choose(recording)
                episode.send(move.action, move.note)
                judges.require_usable(episode)
        if recording.session.outcome != "interrupted":
            stop = "ended" if episode.ended else "step_limit"
    except (ModelError, OverBudget) as failure:
        stop = context.service("model").stop_after(failure)
        error = None if stop == "model_timeout" else failure
    except JudgeUnusable as failure:
        stop, error = failure.stop, failure
    except (PolicyError, NoReference) as failure:
        stop, error = "policy_error" if isinstance(failure, PolicyError) else "no_reference", failure
    finally:
        if stop in ("step_limit", "model_timeout"):
            episode.finish()
            try:
                judges.require_usable(episode)
            except JudgeUnusable as failure:
                stop, error = failure.stop, failure
        notes = [step.agent for step in recording.steps if step.agent]
        seconds = max(0.0, time.perf_counter() - started - sum(note.get("waited", 0) for note in notes))
        ending = {"stop": stop, "error": error and error.message, "seconds": round(seconds, 3)}
        episode.credit(heading | (_spent(plan, notes) if isinstance(plan, SeatPlan) else {}) | ending)
    return error


def _ask_model(plan: SeatPlan, model: _SharedModel, recording: Recording) -> Move:
    return next_move(plan, model.complete, recording, len(recording.steps) - 1)


def _spent(plan: SeatPlan, notes: list[dict[str, Json]]) -> dict[str, Json]:
    counts = ([note[name] for note in notes] for name in ("input_tokens", "output_tokens"))
    sent, made = (None if None in each else sum(each) for each in counts)
    return {"input_tokens": sent, "output_tokens": made, "cost": plan.cost(sent, made)}
