"""One item of a dataset as an episode: its question, one answer, and score_answer."""

from __future__ import annotations

import importlib.metadata
import inspect
import itertools
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from reasoning_gym.composite import CompositeDataset
from reasoning_gym.dataset import ProceduralDataset

from workbench.frameworks.reasoning_gym.making import Maker
from workbench.frameworks.shared.tables import tables_in, tables_note
from workbench.frameworks.shared.text_turns import crashed_term, scored_term, text_of
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, Source, TermSpec
from workbench.model.errors import InputError
from workbench.model.failure import describe_failure, source_of
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.worker.host import Context, Host, observed

_TERM = "score_answer"
_ENTRY = "entry"
_LISTED = 16
# Some generators take a second for each item.
_PREVIEW_SECONDS = 1.5
_SEARCH_SECONDS = 10.0


class ReasoningGymHost(Host):
    abilities = (*Host.abilities, "solution")

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        is_dataset = isinstance(candidate, type) and issubclass(candidate, ProceduralDataset)
        return is_dataset and candidate is not ProceduralDataset

    def __init__(self, candidate: Any, context: Context) -> None:
        self._maker = Maker(candidate, context.arguments)
        self._seed, self.subject = 0, self._maker.make(0)
        self._episode: dict[str, Any] = {}
        held = {**vars(type(self.subject)), **super().attributes()} if isinstance(candidate, str) else {}
        self._tables = tables_in(held)

    def attributes(self) -> dict[str, Any]:
        return self._episode | {
            name: value for name, value in super().attributes().items() if name not in (*self._tables, _ENTRY)
        }

    def holder_of(self, name: str) -> Any:
        return self._episode if name == _ENTRY else self.subject

    def modules(self) -> list[ModuleType]:
        return [] if vars(type(self.subject)).keys() & self._tables else super().modules()

    def describe(self) -> Description:
        size = len(self.subject)
        notes = ["What you say goes to score_answer as it is: nothing is taken out of <answer> tags."]
        if self._maker.takes_seed:
            notes.append("--seed is the dataset's seed. The list of scenarios shows the questions of seed 0.")
        else:
            notes.append("The dataset takes no seed, so --seed changes nothing.")
        if self._tables:
            notes.append(tables_note(self._tables))
        about = "What score_answer(answer, entry) returns."
        return Description(
            name=self._maker.name,
            framework="reasoning-gym",
            framework_version=importlib.metadata.version("reasoning-gym"),  # Its __version__ lags behind.
            summary=inspect.cleandoc(type(self.subject).__doc__ or ""),
            accepts_text=True,
            terms=(TermSpec(_TERM, description=about, source=self._source()),),
            end_conditions=("The agent answers.", "finish is scored as no answer: score_answer(None, entry)."),
            max_steps=1,
            # Generating the questions here would be slow, and would leave the instance no longer pristine.
            scenarios=tuple(Scenario(str(index), "Generated when played.") for index in range(min(size, _LISTED))),
            scenario_count=size,
            notes=tuple(notes),
        )

    def _source(self) -> Source | None:
        """A composite only hands over, so its scorer is known once there is an entry."""
        scorer = self.subject
        if type(scorer) is CompositeDataset:
            scorer = scorer.datasets.get(self._episode.get(_ENTRY, {}).get("metadata", {}).get("source_dataset"))
        return None if scorer is None else source_of(type(scorer).score_answer)

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        if query:
            return list(itertools.islice(self._search(query), offset, offset + limit))
        deadline = time.monotonic() + _PREVIEW_SECONDS
        return [
            _scenario(index, self._question(index) if time.monotonic() < deadline else "")
            for index in range(len(self.subject))[offset : offset + limit]
        ]

    def _search(self, query: str) -> Iterator[Scenario]:
        """The item with that index, and then those whose question holds the text."""
        named, deadline = self._index(query), time.monotonic() + _SEARCH_SECONDS
        if found := named is not None:
            yield _scenario(named, self._question(named))
            deadline = time.monotonic() + _PREVIEW_SECONDS
        for index in range(len(self.subject)):
            if time.monotonic() > deadline:
                if found:
                    return
                message = f"None of the first {index} items holds that, and generating the rest takes too long."
                raise InputError(message, "Name an item by its index.")
            if index != named and query.casefold() in (question := self._question(index)).casefold():
                found = True
                yield _scenario(index, question)

    def _question(self, index: int) -> str:
        try:
            return " ".join(str(self.subject[index]["question"]).split())
        except Exception as failure:  # Playing it shows the traceback.
            return f"Cannot be generated: {describe_failure(failure).message}"

    def _index(self, name: str) -> int | None:
        is_index = name.isascii() and name.isdecimal() and len(name) < 20 and int(name) < len(self.subject)
        return int(name) if is_index else None

    def reset(self, scenario: str | None, seed: int) -> Step:
        # A trainer draws all its items from one dataset object, so it is kept for as long as the seed is.
        if seed != self._seed and self._maker.takes_seed:
            self._seed, self.subject = seed, self._maker.make(seed)
        if (index := self._index(scenario or "0")) is None:
            hint = f"Scenarios are indexes below {len(self.subject)}, the dataset's size. For more: --arg size=N"
            raise InputError(f"There is no scenario '{scenario or 0}'.", hint)
        entry = self._episode[_ENTRY] = self.subject[index]
        return Step(observation=observed(entry["question"]))

    def solution(self, scenario: str | None, seed: int) -> list[Action] | None:
        """The bare answer, whatever form the question asks for: that is what score_answer is given."""
        if (entry := self._episode.get(_ENTRY)) is None:
            entry = self._maker.make(seed)[int(scenario or 0)]
        return None if entry.get("answer") is None else [Action(say=str(entry["answer"]))]

    def step(self, action: Action) -> Step:
        try:
            answer = text_of(action)
        except InputError as mistake:
            return Step(error=StepError("invalid", mistake.message))
        source = self._source()
        try:
            score = self.subject.score_answer(answer, self._episode[_ENTRY])
        except Exception as failure:
            term = crashed_term(_TERM, describe_failure(failure, "grader"), source)
        else:
            term = scored_term(_TERM, score, source, "score_answer()")
        return Step(reward=term.score, terminated=True, terms=(term,), error=term.error)

    def close(self) -> None:
        """A dataset has nothing to close."""


def _scenario(index: int, question: str) -> Scenario:
    return Scenario(str(index), clip(question, 200))
