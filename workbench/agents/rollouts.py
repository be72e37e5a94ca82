"""A model's episodes, played side by side and recorded."""

from __future__ import annotations

import hashlib
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from workbench.agents.seat import ModelSeat, OverBudget, SeatPlan, next_move
from workbench.agents.standings import is_attempt
from workbench.jobs.context import JobContext, TargetRef
from workbench.jobs.options import JobOptions
from workbench.jobs.pool import JobPool
from workbench.llm.failures import ModelError
from workbench.llm.replies import Reply
from workbench.model.cancellation import Cancelled
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.messages import Message
from workbench.model.session import Recording, Session
from workbench.model.values import Json, dumps
from workbench.play.coverage import every_scenario
from workbench.play.episode import Episode
from workbench.play.open_target import OpenTarget
from workbench.play.reads import file_digest
from workbench.play.stored_sessions import sessions_of
from workbench.store.sessions import Store
from workbench.tasks.file import Task, read_task
from workbench.tasks.playing import begin_task, play_task, target_for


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


def scenario_starts(opened: OpenTarget, patterns: Sequence[str], seed: int, limit: int | None = None) -> list[Start]:
    names: list[str | None] = []
    for pattern in patterns:
        names += _matching(opened, pattern, limit) if set(pattern) & set("*?[") else [pattern]
    return [Start(opened, opened.store, name, seed) for name in list(dict.fromkeys(names or [None]))[:limit]]


def _matching(opened: OpenTarget, pattern: str, limit: int | None) -> list[str]:
    if opened.description.scenario_count is None and (limit is None or pattern != "*"):
        raise InputError("This environment's scenarios may never end.", "Use --scenario '*' with --limit N, or ids.")
    ids = (each for each in every_scenario(opened) if each and (each == pattern or fnmatchcase(each, pattern)))
    if not (found := list(itertools.islice(ids, limit))) and pattern != "*":
        raise InputError(f"No scenario matches '{pattern}'.", f"See: workbench inspect {opened.resolved.target}")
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
    plan: SeatPlan
    batch: str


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

    def stop_after(self, failure: WorkbenchError) -> str:
        if not isinstance(failure, ModelError):
            return "budget"
        is_unreachable = failure.cause == "model_error" and (not self._seat.has_answered or failure.status == 401)
        if is_unreachable or failure.cause == "no_credit":  # It would only fail every other rollout the same way.
            self._halted = failure
        return "unreachable" if is_unreachable else failure.cause


def roll_out(
    seat: ModelSeat, starts: Sequence[Start], count: int, job_options: JobOptions, resume: bool = False
) -> Iterator[Rollout]:
    """Plays every start once before any twice, so that a spending limit cuts them evenly.

    `resume` reads this agent's last batch from the stored sessions. It yields the finished episodes first.
    """
    if not starts:
        return
    for start in starts:
        seat.require_consent(start.opened)
    store, targets = starts[0].store, dict.fromkeys(start.opened for start in starts)
    batch, kept = _last_batch(seat, starts, count) if resume else (None, [])
    yield from (Rollout(store.load(session.id)) for _, session in kept)
    batch, played = batch or os.urandom(4).hex(), Counter(number for number, _ in kept)
    paths = [start.task.path if start.task else None for start in starts]
    with JobPool(job_options, *targets, store=store, files=lambda context: list(filter(None, paths))) as pool:
        pool.context.services["model"] = _SharedModel(seat)
        jobs = [
            _Job(pool.context.name(each.opened), each.scenario, each.seed, path, seat.plan, batch)
            for each, path in zip(starts, paths, strict=True)
        ]
        wanted = [job for turn in range(count) for number, job in enumerate(jobs) if turn >= played[number]]
        yield from pool.map(_roll_out, wanted)


def _last_batch(seat: ModelSeat, starts: Sequence[Start], count: int) -> tuple[str | None, list[tuple[int, Session]]]:
    """The batch's id, and its finished episodes on today's code with their starts' indexes. Counts its spending."""
    plan = seat.plan.to_json()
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
        seat.add_spent(agent.get("input_tokens") or 0, agent.get("output_tokens") or 0)
        task = agent.get("task"), agent.get("set_up")
        place = (session.fingerprint, dumps(session.options.args), *task, session.scenario, session.seed)
        number = places.get(place)
        is_finished = is_attempt(session) and agent.get("stop") not in ("model_error", "queue_timeout")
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


def _roll_out(context: JobContext, job: _Job) -> Rollout:
    model: _SharedModel = context.service("model")
    try:
        model.require_usable()
        opened, task = context.opened(job.target), read_task(context.path(job.task)) if job.task else None
        opened.live = True
        with opened.turn(), begin_task(task, opened) if task else opened.begin(job.scenario, job.seed) as episode:
            if task:
                play_task(task, opened, episode, setup_only=True)
            heading = job.plan.to_json() | {"batch": job.batch} | _task_identity(task)
            error = _play(job.plan, model, episode.keep(context.store, "rollout"), heading)
            if read := _data_read(opened, episode):
                episode.credit((episode.recording.session.agent or {}) | {"read": read})
    except Cancelled:
        raise
    except WorkbenchError as failure:
        return Rollout(None, failure)
    return Rollout(episode.recording, error)


def _data_read(opened: OpenTarget, episode: Episode) -> dict[str, Json]:
    """A digest of each file that the episode read and the fingerprint leaves out."""
    loaded = opened.load()
    unknown = episode.files_read() - {*loaded.sources, *loaded.data}
    return {opened.workspace.shorten(Path(path)): file_digest(Path(path)) for path in sorted(unknown)}


def _play(plan: SeatPlan, model: _SharedModel, episode: Episode, heading: dict[str, Json]) -> WorkbenchError | None:
    """A model that runs out of turns or time is graded as it stands. If the endpoint fails, it is not graded."""
    recording, started = episode.recording, time.perf_counter()
    last = len(recording.steps) + plan.turn_limit(recording)
    stop, error = "interrupted", None
    episode.credit(heading | {"stop": stop})  # It stands if this process is killed.
    try:
        while not episode.ended and len(recording.steps) < last:
            move = next_move(plan, model.complete, recording, len(recording.steps) - 1)
            episode.send(move.action, move.note)
        if recording.session.outcome != "interrupted":
            stop = "ended" if episode.ended else "step_limit"
    except (ModelError, OverBudget) as failure:
        stop = model.stop_after(failure)
        error = None if stop == "model_timeout" else failure
    finally:
        if stop in ("step_limit", "model_timeout"):
            episode.finish()
        notes = [step.agent for step in recording.steps if step.agent]
        counts = ([note[name] for note in notes] for name in ("input_tokens", "output_tokens"))
        sent, made = (None if None in each else sum(each) for each in counts)
        spent = {"input_tokens": sent, "output_tokens": made, "cost": plan.cost(sent, made)}
        seconds = max(0.0, time.perf_counter() - started - sum(note.get("waited", 0) for note in notes))
        ending = {"stop": stop, "error": error and error.message, "seconds": round(seconds, 3)}
        episode.credit(heading | spent | ending)
    return error
