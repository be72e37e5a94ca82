"""Choosing among a folder's candidates, by one kind of evidence after another until one is left."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.frameworks.shared.manifest import Manifest
from workbench.model.project import MANIFEST, manifest_folder
from workbench.targets.search.candidates import Candidate, is_conventional
from workbench.targets.search.outline import Function, Outline, argument, dotted, names_in
from workbench.targets.search.sources import Class, Sources

_MAKES_APP = r"create_(?:fastapi_|web_interface_)?app|\w*HTTPEnvServer"
CALLS_OPENENV = r"(?:create_\w*app|HTTPEnvServer)\(\s*[^\s)]"
STEP_ROUTE = r"""(?:\.(?:post|route|api_route|add_api_route)|Route)\(\s*(?:path=)?["'][^"'\n]*/step\b"""
_SCRIPTS = ("server/app.py", "inference.py", "app.py", "main.py", "server.py", "baseline.py")
_ASIDE = re.compile(
    r"(?:^|[\W_])(?:examples?|demos?|docs?|scripts?|notebooks?|train(?:ing)?|old|legacy|backup|archived?|copy|"
    r"templates?|vendor|third_party|mock|dummy)(?:$|[\W_])",
    re.IGNORECASE,
)
Evidence = tuple[str, list[Candidate]]


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    reason: str
    app: Outline | None = None
    """The file that hands it to OpenEnv's server."""


class Chooser:
    """For one project: the folder of a manifest, or the whole folder where there is none."""

    def __init__(self, sources: Sources, manifest: Manifest) -> None:
        self._sources, self._manifest, self._home = sources, manifest, manifest.folder
        self._has_manifest = self._home in sources.manifest_folders

    def choose(self, candidates: list[Candidate]) -> list[Choice]:
        """Several where the evidence does not tell them apart."""
        left, reason = list(candidates), "it is the only environment there"
        for said, kept in self._evidence(left):
            if kept and len(kept) < len(left):
                left[:], reason = kept, said
            if len(left) <= 1:
                break
        choices = [Choice(each, reason, self._app_of(each)) for each in left]
        if len(choices) > 1 and (app := choices[0].app) and all(each.app is app for each in choices):
            return [Choice(Candidate(app.file), "it chooses among the classes when it starts", app)]
        return choices

    def _evidence(self, left: list[Candidate]) -> Iterator[Evidence]:
        """Strongest first. The caller narrows `left` after each."""
        sources, home = self._sources, self._home
        if not self._has_manifest:
            beside = [each for each in left if each.file.parent == home and each.has_framework]
            yield "it lies at the top of the folder", beside
        yield f"{MANIFEST} names it", self._named(left)
        yield f"{MANIFEST} names its file", [each for each in left if sources.files[each.file] in self._named_files()]
        for servers in self._servers():
            yield from self._reached(servers, left)
        yield f"it is in the project of {MANIFEST}", [each for each in left if self._is_own(each.file)]
        yield "the others are examples, scripts or old copies", [each for each in left if not self._is_aside(each)]
        for script in filter(None, (sources.files.get(home / name) for name in _SCRIPTS)):
            yield from self._reached([script], left)
        yield "it is registered with Gymnasium", [each for each in left if each.is_registered]
        yield "the others use no framework", [each for each in left if each.has_framework]
        yield "the others are its parts", self._outermost(left)
        bases = {base for each in left for base in each.bases}
        leaves = [each for each in left if each.definition not in bases]
        # Beside several variants, their base may be the standard one.
        named = [each for each in left if each in leaves or not re.search("Base|Abstract", each.name)]
        yield "the others are its bases", leaves if len(leaves) == 1 else named
        yield "the others are copies in deeper folders", _originals(left)
        plain = [each for each in left if not each.has_framework]
        if len(plain) == len(left):
            yield "of its name", [each for each in plain if re.search(r"Env(ironment)?", each.name)]
        if len({each.file.parent for each in left}) == 1:
            yield "of its file's name", [each for each in left if is_conventional(each.file)]

    def _short(self, file: Path) -> str:
        return os.path.relpath(file, self._sources.root)

    def _is_own(self, file: Path) -> bool:
        return manifest_folder(file.parent, self._sources.root) == (self._home if self._has_manifest else None)

    def _is_aside(self, candidate: Candidate) -> bool:
        return _ASIDE.search(self._short(candidate.file)) is not None

    def entry_files(self) -> list[Outline]:
        references = (each for entry in self._manifest.entry_points for each in entry.readings()[::-1] if each.module)
        found = (self._sources.module(each.module, self._home) for each in references)
        return list(dict.fromkeys(filter(None, found)))

    def _named_files(self) -> list[Outline]:
        """Other than a server's, where a class is more likely a helper."""
        return [each for each in self.entry_files() if not re.search(f"{STEP_ROUTE}|{CALLS_OPENENV}", each.text)]

    def _named(self, candidates: list[Candidate]) -> list[Candidate]:
        references = [each for entry in self._manifest.entry_points for each in entry.readings() if each.name]
        homes = ((each.name, self._sources.module(each.module, self._home)) for each in references)
        exact = {self._sources.class_named(name, home) for name, home in homes if home} - {None}
        names = {each.name for each in references}
        by_name = [each for each in candidates if each.name in names]
        return [each for each in candidates if each.definition in exact] or by_name

    def _servers(self) -> Iterator[list[Outline]]:
        """The files that the manifest names, and then the nearest that serve /step."""
        yield self.entry_files()
        if self._has_manifest and (usual := self._sources.files.get(self._home / "server" / "app.py")):
            yield [usual]
        serving = self._sources.matching(f"{STEP_ROUTE}|{CALLS_OPENENV}")
        own = [each for each in serving if self._is_own(each.file) and each.file.is_relative_to(self._home)]
        yield [each for each in own if len(each.file.parts) == len(own[0].file.parts)]

    def _reached(self, starts: list[Outline], left: list[Candidate]) -> Iterator[Evidence]:
        """What the nearest of these files and their imports serve, or else make, or else mention."""
        for level in self._sources.levels_from(starts):
            for verb, names in (("serves", _served), ("uses", _called), ("uses", _mentioned)):
                users = {found: each for each in level for found in self._sources.classes_named(names(each), each)}
                if kept := [each for each in left if each.definition in users]:
                    yield f"{self._short(users[kept[0].definition].file)} {verb} it", kept  # type: ignore[index]
                    return

    def _outermost(self, candidates: list[Candidate]) -> list[Candidate]:
        parts: set[Class] = set()
        for each in candidates:
            if (definition := each.definition) and not each.is_registered:
                used = self._sources.classes_named(_reachable(definition.node, definition.outline), definition.outline)
                parts |= used - {definition, *each.bases}
        # A part that is chosen by name from a table may be known only through its base.
        return [each for each in candidates if parts.isdisjoint((each.definition, *each.bases))]

    def _app_of(self, candidate: Candidate) -> Outline | None:
        matching = self._sources.matching(CALLS_OPENENV) if candidate.suits_openenv else []
        served = {each: self._sources.classes_named(_served(each), each) for each in matching if _served(each)}
        starts = next(filter(None, self._servers()), []) if served else []
        reached = [each for level in self._sources.levels_from(starts) for each in level if each in served]
        apps = [each for each in (*reached, *served) if candidate.definition in served[each]]
        # Where reading cannot tell what the project's own app serves, importing it will.
        return next(iter(apps or [each for each in reached if not served[each]]), None)


def serves_as_it_is(app: Outline, name: str) -> bool:
    """Rather than through a factory, which may give the class arguments."""
    return bool(name) and all(dotted(argument(call, 0, "env")) == name for call in app.calls(_MAKES_APP))


def _served(outline: Outline) -> set[str]:
    """The names behind the first argument of OpenEnv's create_app."""
    given = filter(None, (argument(call, 0, "env") for call in outline.calls(_MAKES_APP)))
    return {name for node in given for name in _reachable(node, outline)}


def _reachable(node: ast.AST, outline: Outline) -> set[str]:
    """The names in the node, and in the file's functions and variables that it names."""
    names, waiting = set[str](), [node]
    while waiting:
        new = names_in(waiting.pop()) - names
        names |= new
        waiting += (each for each in outline.tree.body if new.intersection(_defined(each)))
    return names


def _defined(node: ast.stmt) -> Iterable[str]:
    if isinstance(node, Function):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    return map(dotted, targets)


def _called(outline: Outline) -> set[str]:
    return {dotted(node.func) for node in outline.nodes if isinstance(node, ast.Call)}


def _mentioned(outline: Outline) -> set[str]:
    return names_in(outline.tree)


def _originals(candidates: list[Candidate]) -> list[Candidate]:
    def is_copy(one: Candidate, other: Candidate) -> bool:
        is_alike = (one.name, one.file.name) == (other.name, other.file.name) and bool(one.name)
        return is_alike and len(one.file.parts) > len(other.file.parts)

    return [each for each in candidates if not any(is_copy(each, other) for other in candidates)]
