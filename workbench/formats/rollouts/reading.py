"""A file's rollouts as recordings, each row's format told by its content. Nothing in it is run."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from workbench.drivers.redactor import redacted_action
from workbench.formats.rollouts.labels import step_in
from workbench.formats.rollouts.registry import FORMATS, Collector, Format
from workbench.formats.rollouts.rollout import Rollout
from workbench.formats.rollouts.rows import read_rows
from workbench.model.description import Description, TermSpec, Tool
from workbench.model.errors import InputError
from workbench.model.secrets import Secrets
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.model.text import clip, encodable
from workbench.model.values import dumps
from workbench.play.episode import now

T = TypeVar("T")

ORIGIN = "import"
_MOST_BAD_ROWS = 10_000
_NO_STATE = "A rollout's file holds no hidden state. A replay recovers it: press w, or import it with --target."
_SHARD = re.compile(r"(?i)(?<![a-z])(rank|shard|part|chunk|worker|proc|process|node|gpu|(?=\d+-of-\d))[_=-]?\d+")

Shards = dict[str, Counter[int]]
"""How often each row has come so far, for each set of files that are parts of one."""


@dataclass(frozen=True)
class Problem:
    """A row that was not imported, or a whole file if `line` is None."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return self.message if self.line is None else f"{self.file}, line {self.line}: {self.message}"


class RolloutRecording(Recording):
    row_id = ""
    """The id that its row alone gives it, which earlier releases always used."""


class RolloutFile:
    def __init__(self, path: Path, shards: Shards) -> None:
        self.path = path
        self._place = _place_of(path)
        self._step = step_in(path)
        self.recognised = False
        """Whether any row so far was in a known format, well formed or not."""
        self.damaged = False
        """Whether any row so far could not be parsed at all."""
        self._secrets = Secrets([".", path.parent], named=True)
        whole, is_shard = _SHARD.subn(r"\1", os.path.abspath(path))
        self._seen = shards.setdefault(whole, Counter()) if is_shard else Counter[int]()
        self.notes: dict[str, None] = {}
        """What the user should know of how it was read."""
        self._metadata = cache(lambda known: known.metadata(path))

    def __iter__(self) -> Iterator[RolloutRecording | Problem]:
        bad = 0
        for result in self._results():
            yield result
            bad = bad + 1 if isinstance(result, Problem) else 0
            if bad == _MOST_BAD_ROWS:
                message = f"{self.path} has {bad:,} bad rows one after another. Nothing after them was read."
                yield Problem(str(self.path), None, message)
                return

    def _results(self) -> Iterator[RolloutRecording | Problem]:
        unfinished: dict[Format, tuple[int, Collector]] = {}
        for row in read_rows(self.path):
            value = {"messages": row.value} if isinstance(row.value, list) else row.value
            self.damaged |= bool(row.problem)
            if row.problem or not isinstance(value, dict):
                yield Problem(str(self.path), row.line, row.problem or "It is not a JSON object.")
            elif isinstance(known := self._guarded(row.line, partial(self._format_of, value)), Problem):
                yield known
            elif known.collector is None:
                yield from self._rollouts_in(row.line, known, value)
            else:
                line, collector = unfinished.get(known) or (row.line, known.collector())
                if collector.is_ended_by(value):
                    yield self._recording(line, collector.rollout)
                    line, collector = row.line, known.collector()
                unfinished[known] = line, collector
                if problem := self._guarded(row.line, partial(collector.add, value)):
                    yield problem
        for line, collector in unfinished.values():
            yield self._recording(line, collector.rollout)

    def _format_of(self, row: dict[str, Any]) -> Format:
        known = next((each for each in FORMATS if each.recognises(row)), None)
        if known is None:
            keys = self._secrets.redact_json(clip(", ".join(row), 100)) or "none"
            raise InputError(f"It is in no format that can be imported. Its keys: {keys}.")
        self.recognised = True
        return known

    def _rollouts_in(self, line: int, known: Format, row: dict[str, Any]) -> Iterator[RolloutRecording | Problem]:
        readers = self._guarded(line, lambda: list(known.readers(row, self._metadata(known))))
        if isinstance(readers, Problem):
            yield readers
            return
        for number, read in enumerate(readers, 1):
            result = self._recording(line, read)
            if isinstance(result, Problem) and len(readers) > 1:
                result = replace(result, message=f"Trajectory {number}: {result.message}")
            yield result

    def _guarded(self, line: int, work: Callable[[], T]) -> T | Problem:
        try:
            return work()
        except InputError as error:
            message = error.message
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            message = f"A part is missing or does not fit the rest ({type(error).__name__}: {clip(str(error), 80)})."
        return Problem(str(self.path), line, self._secrets.redact_json(message))

    def _recording(self, line: int, read: Callable[[], Rollout]) -> RolloutRecording | Problem:
        return self._guarded(line, lambda: self._record(read(), line))

    def _record(self, rollout: Rollout, line: int) -> RolloutRecording:
        clean = self._secrets.redact_json
        written = [clean(step.to_json()) for step in rollout.steps]
        dumps(written)  # What cannot be stored must fail here, as this row's problem.
        steps = list(map(Step.from_json, written))
        for at, step in enumerate(rollout.steps):
            if step.action and step.action != steps[at].action:
                # A replay looks up the user's own variables. Other secrets can come only from the environment.
                action = redacted_action(step.action, self._secrets, {}, {})
                listed = tuple(label for label in action.secrets if label in self._secrets.values)
                steps[at] = replace(steps[at], action=replace(action, secrets=listed))
        name = clean(str(rollout.environment or self.path.name))
        place, row_id = rollout.place, self._id(rollout)
        self.notes |= dict.fromkeys(notes := clean(list(rollout.notes)))
        session = Session(
            row_id if rollout.key is None else hashlib.sha256(ascii(rollout.key).encode()).hexdigest()[:12],
            # The file names the environment, and must not get to choose what a replay runs.
            f"{ORIGIN}:{name.removeprefix(f'{ORIGIN}:')}",
            scenario=clean(rollout.scenario),
            seed=rollout.seed,
            created_at=now(),
            origin=ORIGIN,
            agent={"name": clean(str(rollout.model))} if rollout.model else None,
            imported=True,
            note=f"{self._place[0]}, line {line}{self._place[1]}",
            tags=rollout.tags,
            run=place.run and encodable(clean(place.run)),
            train_step=self._step if place.train_step is None else place.train_step,
            group=place.group and encodable(clean(place.group)),
        )
        weighted = (term for term in steps[-1].terms if term.has_weight)
        description = Description(
            name,
            rollout.format,
            tools=tuple(Tool.from_json(clean(tool.to_json())) for tool in rollout.tools),
            accepts_text=True,
            terms=tuple({term.name: TermSpec(term.name, term.weight) for term in weighted}.values()),
            seats=rollout.seats,
            notes=(_NO_STATE, *notes),
        )
        recording = RolloutRecording(session, description, None)
        recording.row_id = row_id
        for step in steps:
            recording.append(step)
        return recording

    def _id(self, rollout: Rollout) -> str:
        """The same wherever the file is. Equal rows of one file or its shards are counted as separate attempts."""
        digest = hashlib.sha256(json.dumps(rollout.source, sort_keys=True, default=str).encode()).digest()[:16]
        self._seen[short := hash(digest)] += 1
        return hashlib.sha256(digest + str(self._seen[short]).encode()).hexdigest()[:12]


def _place_of(path: Path) -> tuple[str, str]:
    """Runs give their files the same name. The run's own folder comes first, since lists cut a note short."""
    file = Path(os.path.abspath(path))
    above = file.parent.parent
    shown = above.relative_to(Path.cwd()) if above.is_relative_to(Path.cwd()) else above
    return str(Path(file.parent.name, file.name)), "" if Path.cwd() in (above, file.parent) else f", in {shown}"


def folder_in(note: str) -> str:
    """An imported session's note without its file and line."""
    return re.sub(r"/[^/]*, line \d+", "", note, count=1)
