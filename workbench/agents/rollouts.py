"""A model's episodes, played side by side and recorded."""

from __future__ import annotations

import hashlib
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
from workbench.drivers.cancellation import Cancelled
from workbench.drivers.endpoint import ModelError, ModelTimeout
from workbench.drivers.replies import Reply
from workbench.formats.chat import Message
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Recording, Session
from workbench.model.values import Json, dumps
from workbench.play.bench import Bench
from workbench.play.crew.crew import Crew
from workbench.play.crew.site import Opening, Site
from workbench.play.crew.spread import Spread
from workbench.play.episode import Episode
from workbench.play.regrade import sessions_of
from workbench.store.sessions import Store
from workbench.tasks.file import Task, read_task
from workbench.tasks.playing import begin_task, bench_for, play_task

_PAGE = 200


@dataclass(frozen=True)
class Start:
    """Where rollouts begin: a scenario, or the moment after a task's set-up."""

    bench: Bench
    store: Store
    scenario: str | None
    seed: int
    task: Task | None = None


@dataclass(frozen=True)
class Rollout:
    recording: Recording | None
    """None if it never began."""
    error: WorkbenchError | None = None


def scenario_starts(bench: Bench, patterns: Sequence[str], seed: int, limit: int | None = None) -> list[Start]:
    names: list[str | None] = []
    for pattern in patterns:
        names += _matching(bench, pattern, limit) if set(pattern) & set("*?[") else [pattern]
    return [Start(bench, bench.store, name, seed) for name in list(dict.fromkeys(names or [None]))[:limit]]


def _matching(bench: Bench, pattern: str, limit: int | None) -> list[str | None]:
    if bench.description.scenario_count is None and (limit is None or pattern != "*"):
        raise InputError("This environment's scenarios may never end.", "Use --scenario '*' with --limit N, or ids.")
    found: list[str | None] = []
    offset = 0
    while (limit is None or len(found) < limit) and (page := bench.scenarios("", offset, _PAGE)):
        found += (each.id for each in page if each.id == pattern or fnmatchcase(each.id, pattern))
        offset += len(page)
    if not found and (offset or pattern != "*"):
        raise InputError(f"No scenario matches '{pattern}'.", f"See: workbench inspect {bench.resolved.target}")
    return found


def task_start(path: Path, like: Bench, share: Callable[[Bench], Bench]) -> Start:
    task = read_task(path)
    bench = share(bench_for(task, like.workspace, like.given))
    if bench.resolved.identity != like.resolved.identity:
        raise InputError(f"{path} is a task of {bench.resolved.target}, not of {like.resolved.target}.")
    return Start(bench, like.store, task.file.scenario, task.file.seed, task)


@dataclass(frozen=True)
class _Job:
    opening: Opening
    scenario: str | None
    seed: int
    task: Path | None
    plan: SeatPlan
    batch: str


class _Desk:
    """The seat, as jobs reach it. It stays in the origin, so one count keeps the limits and the key goes nowhere."""

    def __init__(self, seat: ModelSeat) -> None:
        self._seat = seat
        self._halted: WorkbenchError | None = None

    def admit(self) -> None:
        if self._halted:
            raise self._halted
        self._seat.check_budget()

    def complete(self, messages: list[Message], tools: list[Any]) -> Reply:
        return self._seat.complete(messages, tools)

    def stop_after(self, failure: WorkbenchError) -> str:
        if not isinstance(failure, ModelError):
            return "budget"
        if not self._seat.has_answered:  # It would only fail every other rollout the same way.
            self._halted = failure
        return "model_error" if self._seat.has_answered and failure.status not in (401, 403, 404) else "unreachable"


def roll_out(
    seat: ModelSeat, starts: Sequence[Start], count: int, spread: Spread, resume: bool = False
) -> Iterator[Rollout]:
    """Every start once before any twice, so that a spending limit cuts them evenly.

    The record is the journal here: `resume` goes on with this agent's last batch, whose finished episodes come first.
    """
    if not starts:
        return
    for start in starts:
        seat.sit_down(start.bench)
    store, benches = starts[0].store, dict.fromkeys(start.bench for start in starts)
    batch, kept = _last_batch(seat, starts, count) if resume else (None, [])
    yield from (Rollout(store.load(session.id)) for _, session in kept)
    batch, played = batch or os.urandom(4).hex(), Counter(number for number, _ in kept)
    tasks = [start.task.path for start in starts if start.task]
    with Crew(spread, *benches, store=store, files=lambda site: tasks) as crew:
        crew.site.services["desk"] = _Desk(seat)
        each = [
            _Job(
                crew.site.name(start.bench),
                start.scenario,
                start.seed,
                start.task.path if start.task else None,
                seat.plan,
                batch,
            )
            for start in starts
        ]
        yield from crew.map(
            _roll_out, [job for turn in range(count) for at, job in enumerate(each) if turn >= played[at]]
        )


def _last_batch(seat: ModelSeat, starts: Sequence[Start], count: int) -> tuple[str | None, list[tuple[int, Session]]]:
    """Its id, and its finished episodes on today's code, each with its start's place. What it spent stays spent."""
    plan = seat.plan.to_json()
    ours = [each for each in sessions_of(starts[0].bench) if each.origin == "rollout" and not each.imported]
    agents = [(each, each.agent) for each in ours if each.agent and all(each.agent.get(k) == plan[k] for k in plan)]
    batch = agents[0][1].get("batch") if agents else None
    places = {_place(start): number for number, start in enumerate(starts)}
    kept: list[tuple[int, Session]] = []
    played: Counter[int] = Counter()
    for session, agent in reversed([each for each in agents if each[1].get("batch") == batch]):
        seat.add_spent(agent.get("input_tokens") or 0, agent.get("output_tokens") or 0)
        task = agent.get("task"), agent.get("set_up")
        place = (session.fingerprint, dumps(session.options.args), *task, session.scenario, session.seed)
        number = places.get(place)
        if number is not None and is_attempt(session) and played[number] < count:
            played[number] += 1
            kept.append((number, session))
    return batch, kept


def _place(start: Start) -> tuple[object, ...]:
    description, args = start.bench.description, dumps(start.bench.resolved.options.args)
    scenario = next((each.id for each in description.scenarios), None) if start.scenario is None else start.scenario
    return description.fingerprint, args, *_naming(start.task).values(), scenario, start.seed


def _naming(task: Task | None) -> dict[str, Json]:
    """A name alone would not tell a task from a namesake in another folder, or from what it was before an edit."""
    if task is None:
        return {"task": None, "set_up": None}
    beginning = task.file.model_dump(include={"scenario", "hash_seed", "earlier", "setup"})
    return {"task": task.name, "set_up": hashlib.sha256(ascii(beginning).encode()).hexdigest()[:6]}


def _roll_out(site: Site, job: _Job) -> Rollout:
    desk: _Desk = site.service("desk")
    try:
        desk.admit()
        bench, task = site.bench(job.opening), read_task(site.path(job.task)) if job.task else None
        with bench.turn(), begin_task(task, bench) if task else bench.begin(job.scenario, job.seed) as episode:
            if task:
                play_task(task, bench, episode, setup_only=True)
            heading = job.plan.to_json() | {"batch": job.batch} | _naming(task)
            error = _play(job.plan, desk, episode.keep(site.store, "rollout"), heading)
    except Cancelled:
        raise
    except WorkbenchError as failure:
        return Rollout(None, failure)
    return Rollout(episode.recording, error)


def _play(plan: SeatPlan, desk: _Desk, episode: Episode, heading: dict[str, Json]) -> WorkbenchError | None:
    """A model that runs out of turns or time is graded as it stands. The endpoint's own failure is not its doing."""
    recording, started = episode.recording, time.perf_counter()
    last = len(recording.steps) + plan.turn_limit(recording)
    stop, error = "interrupted", None
    episode.credit(heading | {"stop": stop})  # It stands if this process is killed.
    try:
        while not episode.ended and len(recording.steps) < last:
            move = next_move(plan, desk.complete, recording, len(recording.steps) - 1)
            episode.send(move.action, move.note)
        if recording.session.outcome != "interrupted":
            stop = "ended" if episode.ended else "step_limit"
    except ModelTimeout:
        stop = "model_timeout"
    except (ModelError, OverBudget) as failure:
        stop, error = desk.stop_after(failure), failure
    finally:
        if stop in ("step_limit", "model_timeout"):
            episode.finish()
        notes = [step.agent for step in recording.steps if step.agent]
        counts = ([note[name] for note in notes] for name in ("input_tokens", "output_tokens"))
        sent, made = (None if None in each else sum(each) for each in counts)
        spent = {"input_tokens": sent, "output_tokens": made, "cost": plan.cost(sent, made)}
        ending = {"stop": stop, "error": error and error.message, "seconds": round(time.perf_counter() - started, 3)}
        episode.credit(heading | spent | ending)
    return error
