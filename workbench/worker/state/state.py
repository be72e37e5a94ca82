"""The whole state of an instance, and what changed in it since it was last read."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from workbench.model import pointer
from workbench.model.diff import Change, diff
from workbench.model.values import FILES, GLOBALS, OUTSIDE_FILES, TEMPORARY_FILES, Json, is_cut
from workbench.worker.host import Host
from workbench.worker.loader import Loader
from workbench.worker.state.encoder import Encoder
from workbench.worker.state.files import Folders
from workbench.worker.state.leaves import numpy_generator, standard_generator
from workbench.worker.state.modules import Constants, ModuleState, Scopes
from workbench.worker.workdir import Workdir


class StateReader:
    def __init__(self, host: Host, loader: Loader, workdir: Workdir) -> None:
        self._host, self._loader, self._workdir = host, loader, workdir
        self._encoder = Encoder(as_state=True)
        self._folders = Folders(workdir, self._encoder.databases)
        self._modules = ModuleState(host.hidden_attributes)
        self._last: Json = None
        self._constant: tuple[list[ModuleType], Constants, dict[str, Json]] | None = None
        """Modules that hold constants alone, as most do, and their sections of the state."""
        self._full_reads = 0
        """Of the modules, since they were last found unchanged."""
        self.note_generators()

    def note_generators(self) -> None:
        """The process-wide generators count as state only once the environment has seeded or drawn from them."""
        self._untouched_generators = {
            module: _generator_state(module) for module in ("random", "numpy.random") if module in sys.modules
        }

    def before_reset(self) -> Json:
        """What loading made, as far as a host can show it before a reset. The first `whole` need only compare it."""
        host, encoder = self._host, self._encoder
        encoder.begin()
        encoder.alias(host.subject, "")
        attributes = host.attributes() if type(host).attributes is Host.attributes else {}
        return [encoder.mapping(attributes.items(), ""), self._module_sections()]

    def scopes(self) -> Scopes:
        return self._scopes(self._module_list(), self._used_generators())

    def _module_list(self) -> list[ModuleType]:
        return list(dict.fromkeys((*self._host.modules(), *self._loader.modules())))

    def _scopes(self, modules: list[ModuleType], generators: list[str]) -> Scopes:
        scopes = self._modules.read(modules)
        for values in scopes.get(GLOBALS, {}).values():
            for name in [name for name, value in values.items() if self._host.is_bookkeeping(name, value)]:
                del values[name]
        for module in generators:
            scopes.setdefault(GLOBALS, {})[module] = {"generator": _shared_generator(module)}
        return scopes

    def _used_generators(self) -> list[str]:
        return [name for name, untouched in self._untouched_generators.items() if _generator_state(name) != untouched]

    def whole(self) -> Json:
        state = self._refreshed()
        return state | self._host.files.whole() if self._host.files else state

    def _refreshed(self) -> Json:
        self._workdir.tracking = False
        try:
            self._last = self._read()
        finally:
            self._encoder.let_go()
            self._workdir.tracking = True
        return self._last

    def changes(self) -> tuple[Change, ...]:
        return (*diff(self._last, self._refreshed()), *(self._host.files.changes() if self._host.files else ()))

    def _read(self) -> Json:
        encoder, workdir = self._encoder, self._workdir
        encoder.begin()
        encoder.alias(self._host.subject, "")
        attributes = encoder.mapping(self._host.attributes().items(), "")
        state = {"$type": type(self._host.subject).__name__, **attributes, **self._module_sections()}
        if self._host.files:
            return state
        if files := self._folders.read(workdir.work):
            state[FILES] = files
        if files := self._folders.read(workdir.temporary):
            state[TEMPORARY_FILES] = files
        if files := workdir.written and self._folders.digests(workdir.written):
            state[OUTSIDE_FILES] = files
        return state

    def _module_sections(self) -> dict[str, Json]:
        modules, generators = self._module_list(), self._used_generators()
        if self._constant and not generators:
            known, held, sections = self._constant
            if modules == known and held.are_unchanged():
                self._full_reads = 0
                return sections
        self._constant, sections = None, {}
        scopes = self._scopes(modules, generators)
        self._full_reads += 1
        # Noting the constants takes time, so it is done less often while in vain.
        is_due = not generators and self._full_reads.bit_count() == 1
        constants = self._modules.constants(modules) if is_due else None
        for section, owners in scopes.items():
            path = pointer.child("", section)
            sections[section] = _scope(
                {
                    owner: _scope(self._encoder.mapping(values.items(), pointer.child(path, owner), 2))
                    for owner, values in owners.items()
                }
            )
        if constants and not is_cut(sections):
            self._constant = modules, constants, sections
        return sections


def state_of_modules(modules: list[ModuleType]) -> Json:
    """For when there is no host yet."""
    return Encoder(as_state=True).encode(ModuleState(frozenset()).read(modules))


def _scope(values: dict[str, Any]) -> Json:
    return {"$type": "scope", **values}


def _shared_generator(module: str) -> Any:
    return sys.modules["random"]._inst if module == "random" else sys.modules[module].mtrand._rand


def _generator_state(module: str) -> Json:
    generator = _shared_generator(module)
    return standard_generator(generator) if module == "random" else numpy_generator(generator.get_state(legacy=False))
