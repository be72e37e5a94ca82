"""The mutants of an environment's reward code. They exist in memory only."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from workbench.audit.mutation.module import Function, Module, first_line, name_of
from workbench.audit.mutation.operators import Edit, edits
from workbench.audit.mutation.reach import SeenCall, reward_code
from workbench.audit.mutation.weights import zeroed_weights
from workbench.drivers.worker_driver import LoadedCode
from workbench.model import limits
from workbench.model.description import Source, TermSpec
from workbench.model.trace import RewardCall


@dataclass(frozen=True)
class Mutant:
    path: str
    function: str
    edit: Edit
    original: bytes = field(repr=False)

    @property
    def line(self) -> int:
        return self.original.count(b"\n", 0, self.edit.start) + 1

    @property
    def source(self) -> str:
        """The whole file."""
        return self._changed(0, len(self.original))

    @property
    def diff(self) -> str:
        """The lines before and after, each behind its sign."""
        start = self.original.rfind(b"\n", 0, self.edit.start) + 1
        end = (self.original + b"\n").index(b"\n", self.edit.end)
        sides = (("-", self.original[start:end].decode()), ("+", self._changed(start, end)))
        return "\n".join(sign + line for sign, text in sides for line in text.split("\n"))

    def _changed(self, start: int, end: int) -> str:
        before, after = self.original[start : self.edit.start], self.original[self.edit.end : end]
        return before.decode() + self.edit.text + after.decode()


def _modules(sources: dict[str, str], notes: list[str]) -> dict[str, Module]:
    modules = {}
    for path, text in sources.items():
        try:
            modules[path] = Module(path, text)
        except (SyntaxError, ValueError) as error:
            notes.append(f"{os.path.basename(path)} is left out, since the workbench's Python cannot parse it: {error}")
    return modules


def _terms(
    loaded_code: LoadedCode, root: str, modules: dict[str, Module], notes: list[str]
) -> list[tuple[Module, Function]]:
    terms: list[tuple[Module, Function]] = []
    for term in loaded_code.description.terms:
        if _may_be_wrapper(term, root, modules) and (wrapped := _decorated(term.name, modules)):
            terms += wrapped
        elif term.source is None:
            notes.append(f"The code of {term.name} is hidden from the workbench, so it is not mutated.")
        elif term.source.file.partition("#")[0].endswith(".json"):
            notes.append(f"{term.name} is in a grader file, so it is not mutated.")
        elif (path := _path(root, term.source)) not in loaded_code.sources:
            notes.append(f"The code of {term.name} is installed rather than yours ({path}), so it is not mutated.")
        elif found := _function_at(term.source, root, modules):
            terms.append(found)
        else:
            notes.append(f"The function of {term.name} was not found at {term.source}, so it is not mutated.")
    if not loaded_code.description.terms:
        notes.append("This target declares no reward terms, so there is no reward code to mutate.")
    return terms


def _may_be_wrapper(term: TermSpec, root: str, modules: dict[str, Module]) -> bool:
    """Without functools.wraps, a decorated term's source is only its decorator's inner function."""
    if term.source and (found := _function_at(term.source, root, modules)):
        module, function = found
        return name_of(function) != term.name and any(isinstance(each, Function) for each in module.around(function))
    return False


def _decorated(name: str, modules: dict[str, Module]) -> list[tuple[Module, Function]]:
    functions = ((module, node) for module in modules.values() for node in module.parents if isinstance(node, Function))
    return [
        (module, node) for module, node in functions if name_of(node) == name and getattr(node, "decorator_list", None)
    ]


def _path(root: str, source: Source) -> str:
    return os.path.normpath(os.path.join(root, source.file))


def _function_at(source: Source, root: str, modules: dict[str, Module]) -> tuple[Module, Function] | None:
    module = modules.get(_path(root, source))
    function = module.function_at(source.line, source.function) if module else None
    return (module, function) if module and function else None


def term_sources(loaded_code: LoadedCode, root: str) -> list[Source]:
    """Where the terms are written."""
    terms = _terms(loaded_code, root, _modules(loaded_code.sources, []), [])
    return [Source(module.path, first_line(function), name_of(function)) for module, function in terms]


def mutants_of(
    loaded_code: LoadedCode, root: str, calls: Collection[RewardCall] = ()
) -> tuple[list[Mutant], list[str]]:
    """The mutants in the order of the text, and a note on each thing that could not be mutated."""
    notes: list[str] = []
    sources = dict(loaded_code.sources)
    # A module that is first imported during play is not among the loaded sources.
    for path in sorted({_path(root, call.function) for call in calls} - sources.keys()):
        try:
            limits.TEXT.check(os.path.getsize(path), path)
            sources[path] = importlib.util.decode_source(Path(path).read_bytes())
        except (OSError, SyntaxError, ValueError) as error:
            notes.append(f"{os.path.basename(path)} is left out, since it cannot be read: {error}")
    modules = _modules(sources, notes)
    terms = _terms(loaded_code, root, modules, notes)
    seen: list[SeenCall] = []
    for call in calls:
        caller = _function_at(call.caller, root, modules) if call.caller else None
        if called := _function_at(call.function, root, modules):
            seen.append((caller[1] if caller else None, call.line, called))
    names = {term.source.function for term in loaded_code.description.terms if term.source}
    names |= {name_of(function) for _, function in terms}
    parts = reward_code(terms, list(modules.values()), seen)
    # If a mutant lies in nested functions, it is named after the innermost.
    parts.sort(key=lambda part: (not part.is_term, -len(list(part.module.around(part.node)))))
    changes = [(part.module, part.name, edit) for part in parts for edit in edits(part)]
    changes += [(module, *found) for module in modules.values() for found in zeroed_weights(module, names)]
    distinct: dict[tuple[str, int, int, str], Mutant] = {}
    for module, name, edit in changes:
        distinct.setdefault((module.path, *edit[:3]), Mutant(module.path, name, edit, module.data))
    return [distinct[key] for key in sorted(distinct)], notes
