"""A grader and its rows as an environment: one row's prompt, one answer, and the grade."""

from __future__ import annotations

import contextlib
import copy
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from workbench.frameworks.rft.code import Program
from workbench.frameworks.rft.rows import Row, messages_in, read_rows
from workbench.frameworks.rft.scorer import Scorer
from workbench.frameworks.rft.similarity import compare_texts, measure_of
from workbench.frameworks.shared.chat import news, tools_of
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, Source, TermSpec
from workbench.model.errors import InputError, WorkbenchError, suggest
from workbench.model.graders import asking, scoring
from workbench.model.graders.file import read_grader
from workbench.model.graders.kinds import FORMULA_TERM, ModelGrader, Part, PythonCode, StringCheck, TextSimilarity
from workbench.model.graders.templates import Scope, Unfilled, sample_of
from workbench.model.step import Step, Term
from workbench.model.target import Launch
from workbench.model.text import clip, read_text
from workbench.worker.host import FIRST_PAGE, Context, Host


class GraderHost(Host):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        for part in read_grader(Path(launch.location)).parts:
            if isinstance(part, TextSimilarity) and part.metric != "cosine":
                with contextlib.suppress(ImportError):
                    measure_of(part.metric)

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        return Scorer(candidate, context) if context.launch.settings.get("without_rows") else cls(candidate, context)

    def __init__(self, candidate: Any, context: Context) -> None:
        for key in context.arguments.keys() - {"data"}:
            raise InputError(f"A grader takes no argument '{key}'.", suggest(key, ["data"]))
        self._path, self._ask = Path(candidate), context.ask
        self._grader = read_grader(self._path)
        self._rows = read_rows(self._path.parent, context.arguments.get("data"))
        self._programs, self._programs_have_run = self._loaded_programs(), False
        text = read_text(self._path)
        self._sources = {name: Source(str(self._path), _line_of(name, text)) for name in self._grader.weights}
        self._sources |= {name: program.source for name, program in self._programs.items() if program.source}
        self.subject = SimpleNamespace()

    def _loaded_programs(self) -> dict[str, Program]:
        parts = self._grader.parts
        return {part.name: Program(part, str(self._path)) for part in parts if isinstance(part, PythonCode)}

    def modules(self) -> list[ModuleType]:
        return []

    def describe(self) -> Description:
        grader, weights = self._grader, self._grader.weights
        abouts = {part.name: self._about(part) for part in grader.parts}
        if grader.formula is not None:
            abouts[FORMULA_TERM] = grader.formula.text
        terms = (
            TermSpec(name, weight, description=abouts[name], source=self._sources[name])
            for name, weight in weights.items()
        )
        return Description(
            name=grader.name,
            framework="RFT grader",
            summary=f"The reward is {grader.formula.text}" if grader.formula else "",
            tools=tools_of(next(iter(self._rows.values())).get("tools")),
            accepts_text=True,
            reply_schema=grader.reply_schema,
            terms=tuple(terms),
            end_conditions=("The agent takes one turn: text, tool calls or both.", "finish is an empty answer."),
            max_steps=1,
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=len(self._rows),
            notes=tuple(self._notes()),
        )

    def _about(self, part: Part) -> str:
        if isinstance(part, StringCheck):
            return f"{part.input} {part.operation} {part.reference}"
        if isinstance(part, TextSimilarity):
            return f"{part.metric} of {part.input} and {part.reference}, approximate"
        if isinstance(part, ModelGrader):
            passing, (low, high) = " or ".join(part.passing_labels), part.range
            what = f"1 if labelled {passing}" if part.labels else f"Scored from {low:g} to {high:g}"
            return f"{what} by {part.model}."
        return self._programs[part.name].description

    def _notes(self) -> Iterator[str]:
        if any(row.get("tools") for row in self._rows.values()):
            yield "Tool calls are graded, not run."
        if any(isinstance(part, ModelGrader) for part in self._grader.parts):
            yield "Model graders ask the endpoint at $OPENAI_BASE_URL."
        if silent := sum(not messages_in(row) for row in self._rows.values()):
            yield f"{silent} of the rows have no `messages`, so they show the agent nothing."

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        prompts = ((name, _prompt(row)) for name, row in self._rows.items())
        matching = (
            Scenario(name, clip(text, 200)) for name, text in prompts if query.casefold() in f"{name} {text}".casefold()
        )
        return list(itertools.islice(matching, offset, offset + limit))

    def scenario_row(self, scenario: str) -> Any:
        return self._rows.get(scenario)

    def reset(self, scenario: str | None, seed: int) -> Step:
        name = next(iter(self._rows)) if scenario is None else scenario
        if name not in self._rows:
            raise InputError(f"There is no scenario '{name}'.", suggest(name, self._rows))
        if self._programs_have_run:  # No sample's grade may depend on the one before.
            self._programs, self._programs_have_run = self._loaded_programs(), False
        row = copy.deepcopy(self._rows[name])
        vars(self.subject).clear()
        self.subject.item = row
        return Step(observation=news(messages_in(row), first_turn=True), tools=tools_of(row.get("tools")))

    def step(self, action: Action) -> Step:
        self._programs_have_run = True
        self.subject.sample = sample_of([action])
        scope = {"item": getattr(self.subject, "item", {}), "sample": self.subject.sample}
        reward, terms = scoring.combine(self._grader, [self._term(part, scope) for part in self._grader.parts])
        terms = tuple(replace(term, source=self._sources.get(term.name)) for term in terms)
        error = next((term.error for term in terms if term.error), None)
        return Step(reward=reward, terminated=True, terms=terms, error=error)

    def _term(self, part: Part, scope: Scope) -> Term:
        if isinstance(part, StringCheck):
            return scoring.check_string(part, scope)
        if isinstance(part, TextSimilarity):
            return compare_texts(part, scope)
        return self._asked(part, scope) if isinstance(part, ModelGrader) else self._programs[part.name].run(scope)

    def _asked(self, part: ModelGrader, scope: Scope) -> Term:
        try:
            raw = self._ask("model", model=part.model, request=asking.request_of(part, scope), term=part.name)
        except Unfilled as lack:
            return scoring.unfilled(part, lack)
        except WorkbenchError as error:
            return scoring.failed(part.name, f"{error.message} {error.hint}".strip())
        return asking.read_reply(part, raw)

    def close(self) -> None:
        """A grader holds nothing open."""


def _line_of(key: str, text: str) -> int:
    """Where to open the file for a term. A key such as `name` is also a field, whose value is no object."""
    found = re.search(rf'"{re.escape(key)}"\s*:' + r"\s*\{" * (key != FORMULA_TERM), text)
    return text.count("\n", 0, found.start()) + 1 if found else 1


def _prompt(row: Row) -> str:
    """The last message, since a system prompt is the same in every row."""
    content = next((each.get("content") for each in reversed(messages_in(row))), None) or ""
    if isinstance(content, list):
        content = " ".join(str(each.get("text", "")) for each in content if isinstance(each, dict))
    return " ".join(str(content).split())
