"""For `workbench grade`: the parts of a grader that need the worker, on a sample and an item that the app sends."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from workbench.frameworks.rft.code import LoadFailure, Program
from workbench.frameworks.rft.similarity import compare_texts
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.graders.file import read_grader
from workbench.model.graders.kinds import PythonCode, TextSimilarity
from workbench.model.step import Step
from workbench.worker.host import Context, Host


class Scorer(Host):
    """A turn is one call, named after the part, whose `raw` arguments are the JSON of `item` and `sample`."""

    abilities = ("cancel",)
    subject = None

    def __init__(self, candidate: Any, context: Context) -> None:
        self._path = str(candidate)
        self._grader = read_grader(Path(candidate))

    def describe(self) -> Description:
        return Description(self._grader.name, "RFT grader")

    def reset(self, scenario: str | None, seed: int) -> Step:
        return Step()

    def step(self, action: Action) -> Step:
        (call,) = action.calls
        part, scope = next(part for part in self._grader.parts if part.name == call.tool), json.loads(call.raw or "")
        if isinstance(part, TextSimilarity):
            return Step(terms=(compare_texts(part, scope),))
        assert isinstance(part, PythonCode)
        try:
            return Step(terms=(Program(part, self._path).run(scope),))
        except LoadFailure as failure:
            return Step(terms=(failure.term,))

    def close(self) -> None:
        """A grader holds nothing open."""
