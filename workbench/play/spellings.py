"""The targets that open one environment, such as `e.py`, `e.py:Desk` and `e:Desk`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

from workbench.frameworks.registry import framework_of
from workbench.model.errors import WorkbenchError
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.resolving import ResolvedTarget, resolve

_names_elsewhere: WeakKeyDictionary[OpenTarget, tuple[str, ...]] = WeakKeyDictionary()
"""For open targets whose code was loaded only in another interpreter."""


class Spellings:
    """Only the code can tell which names are one class, so it is loaded if two names of one file meet."""

    def __init__(self, opened: OpenTarget) -> None:
        self._opened = opened

    def same(self, targets: Iterable[str]) -> list[str]:
        """Those of the targets, as sessions store them, that open the open target's environment."""
        ours = _name(self._opened.resolved)
        found = _of_its_source(self._opened, targets)
        return [target for target, its in found if _name(its) == ours or _name(its) in self._names]

    def others(self) -> list[str]:
        """The targets of sessions and tasks that name the same file, and not this environment."""
        known = [*self._opened.store.targets(), *own_environments(self._opened)]
        return sorted({target for target, _ in _of_its_source(self._opened, known)} - set(self.same(known)))

    @property
    def _names(self) -> tuple[str, ...]:
        opened = self._opened
        return opened.loaded.names if opened.loaded else _names_elsewhere.get(opened) or load_as_saved(opened)


def lost_targets(opened: OpenTarget) -> list[str]:
    """Those of stored sessions that no longer open. Any of them may be this environment from before a move."""
    lost = []
    for target in opened.store.targets():
        try:
            resolve(opened.workspace, target, Options(), opened.workspace.root)
        except WorkbenchError:
            lost += [] if target.startswith("import:") else [target]
    return lost


def own_environments(opened: OpenTarget) -> list[str]:
    return [entry.name for entry in opened.workspace.environments() if not entry.bundled]


def load_as_saved(opened: OpenTarget) -> tuple[str, ...]:
    """Load its code, in the interpreter that it was played with if none is given. Returns `LoadedCode.names`."""
    options, workspace = opened.resolved.options, opened.workspace
    saved = None if _has_interpreter(options) else next(filter(_has_interpreter, _saved_options(opened)), None)
    if saved is None:
        return opened.load().names
    interpreter = Options(python=saved.python, requirements=saved.requirements, launch=saved.launch)
    with OpenTarget(workspace, opened.resolved.target, options.over(interpreter), base=workspace.root) as its:
        its.loads_by_hand, its.progress = opened.loads_by_hand, opened.progress
        return _names_elsewhere.setdefault(opened, its.load().names)


def _has_interpreter(options: Options) -> bool:
    return bool(options.python or options.requirements or options.launch)


def _saved_options(opened: OpenTarget) -> Iterator[Options]:
    """An imported file does not get to choose which interpreter runs."""
    if opened.resolved.outside:
        yield from (its.options for _, its in _of_its_source(opened, own_environments(opened)))
    targets = [target for target, _ in _of_its_source(opened, opened.store.targets())]
    played = opened.store.sessions(limit=None, targets=targets)
    yield from [each.options for each in played if not each.imported][:1]


def _of_its_source(opened: OpenTarget, targets: Iterable[str]) -> Iterator[tuple[str, ResolvedTarget]]:
    workspace, ours = opened.workspace, _source(opened.resolved)
    for target in targets:
        with contextlib.suppress(WorkbenchError):  # It is gone, or it is a trainer's label.
            if _source(its := resolve(workspace, target, Options(), workspace.root)) == ours:
                yield target, its


def _source(resolved: ResolvedTarget) -> tuple[str, str]:
    scheme, location, _ = resolved.identity
    if scheme == "module":
        stem = Path(resolved.launch.root, *location.split("."))
        for file in (stem / "__init__.py", stem.with_suffix(".py")):
            if file.is_file():
                return "file", str(file.resolve())
    return scheme, location.partition("@")[0] if scheme == "hf" else location


def _name(resolved: ResolvedTarget) -> str:
    scheme, _, attribute = resolved.identity
    return attribute or framework_of(scheme).default_attribute
