"""The Python that grades a task: an artifact's verify.py, and step types that other packages add."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.metadata
import importlib.util
import inspect
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from workbench.model.description import Source
from workbench.model.text import read_bytes

STEP_GROUP = "workbench.agentenv_steps"


@functools.cache
def added_steps() -> dict[str, importlib.metadata.EntryPoint]:
    return {point.name: point for point in importlib.metadata.entry_points(group=STEP_GROUP)}


class Script:
    def __init__(self, file: Path) -> None:
        text = read_bytes(file)  # First, so that a script past the limit is not run.
        self._loader = SourceFileLoader("outcome_verifier", str(file))
        self._module: Any = None
        self._failure: BaseException | None = None
        self._is_fresh = False
        self._load()
        self.source = Source(str(file), 1)
        with contextlib.suppress(SyntaxError, ValueError):  # Reported when it is to grade, as AgentEnv does.
            for node in ast.parse(text).body:
                if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name == "verify":
                    self.source = Source(str(file), min(each.lineno for each in (node, *node.decorator_list)), "verify")

    def _load(self) -> None:
        """Afresh for each grading. The first is made early, since only code that exists by then can be traced."""
        if self._is_fresh:
            return
        self._is_fresh = True
        spec: Any = importlib.util.spec_from_loader(self._loader.name, self._loader)
        self._module, self._failure = importlib.util.module_from_spec(spec), None
        try:
            self._loader.exec_module(self._module)
        except (Exception, SystemExit) as failure:
            self._failure = failure

    def verify(self, mcp_url: str, run: Any) -> Any:
        """`run` makes the record of the run, for a script that asks for it."""
        self._load()
        self._is_fresh = False
        if self._failure is not None:
            raise self._failure
        verify = self._module.verify
        rows = verify(mcp_url, run=run()) if "run" in inspect.signature(verify).parameters else verify(mcp_url)
        if not inspect.isawaitable(rows):
            raise TypeError("verify must be an async function, since AgentEnv awaits it")
        return rows
