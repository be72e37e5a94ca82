"""The constructor's arguments with which a stored session is played again."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.documents.config import CONFIG_NAME
from workbench.model.errors import WorkbenchError
from workbench.model.pointer import MISSING
from workbench.model.session import Session
from workbench.model.target import Options
from workbench.model.values import Json, brief, same
from workbench.targets.resolving import resolve
from workbench.targets.workspace import Workspace


@dataclass(frozen=True)
class Arguments:
    values: dict[str, Json]
    own: tuple[str, ...]
    """As `Session.own_args`."""
    is_guess: bool
    """Whether some of its own may have come from environment.toml after all."""
    notes: tuple[str, ...]
    """Where environment.toml gave another value than the session had, or might have."""


def arguments_today(workspace: Workspace, session: Session, typed: dict[str, Json]) -> Arguments:
    """Those typed now, over the session's own, over those of today's environment.toml."""
    resolved = resolve(workspace, session.target, Options(), workspace.root)
    configured, recorded = resolved.configured_args, session.options.args
    own = session.own_args
    notes: list[str] = []
    if own is None:
        # A task's arguments replace the file's whole. Nothing else could leave one out.
        own = differing(recorded, configured)
        # Nor did the first release give the file's arguments to a target that was named by its path.
        own = tuple(name for name in own if name in recorded or session.origin == "task" or resolved.outside)
        has_file = not resolved.outside and (resolved.home / CONFIG_NAME).is_file()
        doubtful = (name for name in own if name in recorded and name not in typed and (has_file or name in configured))
        notes += (_doubt(name, recorded, configured) for name in doubtful)
    is_guess = bool(notes)
    values = {name: value for name, value in configured.items() if name not in own}
    values |= {name: recorded[name] for name in own if name in recorded} | typed
    notes += (
        f"{CONFIG_NAME} has changed: it is played with {_shown(name, values)}, and had {_shown(name, recorded)}."
        for name in differing(recorded, values)
        if name not in typed
    )
    return Arguments(values, tuple(sorted({*own, *typed})), is_guess, tuple(notes))


def setting_of(session: Session) -> str:
    """A key that is equal for sessions which one open target can replay."""
    return ascii((session.imported, session.target, session.options, session.own_args, session.origin == "task"))


def with_old_arguments(workspace: Workspace, sessions: Iterable[Session]) -> set[str]:
    """The ids of those whose arguments environment.toml has changed since. Nothing is run."""
    changed: dict[str, bool] = {}
    found = set()
    for session in sessions:
        if (key := setting_of(session)) not in changed:
            changed[key] = False
            with contextlib.suppress(WorkbenchError):  # Its target is gone, or it has none.
                changed[key] = bool(differing(session.options.args, arguments_today(workspace, session, {}).values))
        if changed[key] and session.origin != "import":
            found.add(session.id)
    return found


def differing(one: dict[str, Json], other: dict[str, Json]) -> tuple[str, ...]:
    return tuple(name for name in sorted({*one, *other}) if not same(one.get(name, MISSING), other.get(name, MISSING)))


def changed_arguments(before: Session, after: Session) -> list[str]:
    old, new = before.options.args, after.options.args
    return [f"The arguments differ: {_shown(name, old)} → {_shown(name, new)}" for name in differing(old, new)]


def _shown(name: str, arguments: dict[str, Json]) -> str:
    return f"{name}={brief(arguments[name])}" if name in arguments else f"no {name}"


def _doubt(name: str, recorded: dict[str, Json], configured: dict[str, Json]) -> str:
    return (
        f"It is played with the recorded argument {_shown(name, recorded)}, though {CONFIG_NAME} has "
        f"{_shown(name, configured)}. The session does not say whether that value was typed. "
        f"Choose one with --arg {name}=VALUE."
    )
