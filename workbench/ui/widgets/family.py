"""A session's branches and reloads, as rows for the timeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from workbench.model.action import Action
from workbench.model.session import Session

if TYPE_CHECKING:
    from workbench.store.sessions import Store


@dataclass(frozen=True)
class Family:
    """The sessions of one tree, oldest first, and the actions of those that no reload has replaced."""

    sessions: Sequence[Session] = ()
    actions: dict[str, list[Action]] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store, sessions: Sequence[Session]) -> Family:
        return cls(sessions, {line[-1].id: store.actions(line[-1].id) for line in _lines(sessions).values()})


@dataclass(frozen=True)
class Relative:
    """Another session of the family, as one row under the step where it parts from the one shown."""

    session: Session
    step: int
    guide: str
    label: str
    """What to call it where it has no action of its own."""
    action: Action | None = None
    """The first action in which it differs from the session that it is listed under."""
    instead_of: Action | None = None
    at: int | None = None
    """The step of that action, unless it is the one after `step`."""


def _lines(sessions: Sequence[Session]) -> dict[str, list[Session]]:
    """Each session with its reloads, by the first one's id. They hold the same actions, so they share a row."""
    lines: dict[str, list[Session]] = {}
    by_last: dict[str | None, list[Session]] = {}
    for session in sessions:
        line = by_last.get(session.parent) if session.origin == "reload" else None
        # A replay that was cut short holds less than its parent, which then keeps a row of its own.
        if line is not None and session.fork_step == line[-1].step_count:
            del by_last[session.parent]
        else:
            line = lines[session.id] = []
        line.append(session)
        by_last[session.id] = line
    return lines


def relatives(current: Session, played: Sequence[Action], family: Family) -> list[Relative]:
    """The family as a tree seen from one member, so that a parent is listed at the fork like any branch."""
    lines = _lines(family.sessions)
    first_of = {session.id: first for first, line in lines.items() for session in line}
    if (own := first_of.get(current.id)) is None:
        return []
    forks: dict[str, list[tuple[int, str, str]]] = {first: [] for first in lines}
    for first, (session, *_) in lines.items():
        if parent := first_of.get(session.parent or ""):
            label = "parent" if lines[parent][0].parent else "original"
            forks[first].append((session.fork_step or 0, parent, label))
            forks[parent].append((session.fork_step or 0, first, session.origin))

    direct = sorted(forks[own], key=lambda fork: fork[0])
    last_at = {step: first for step, first, _ in direct}
    # A stack, since a tree may be deeper than Python's recursion goes.
    stack = [(fork, fork[0], played, "", last_at[fork[0]] == fork[1]) for fork in reversed(direct)]
    rows, seen = list(_other_saves(current, lines[own])), {own}
    while stack:
        (fork_step, first, label), step, above, margin, last = stack.pop()
        seen.add(first)
        session = lines[first][-1]
        actions = family.actions.get(session.id, [])
        guide = margin[-4:] + ("└" if last else "├")
        index = next((at for at in range(fork_step, len(actions)) if actions[at : at + 1] != above[at : at + 1]), None)
        if index is None:
            parts_elsewhere = fork_step != step and fork_step < len(above)
            rows.append(Relative(session, step, guide, label, at=fork_step + 1 if parts_elsewhere else None))
        else:
            other = above[index] if index < len(above) else None
            rows.append(
                Relative(session, step, guide, label, actions[index], other, None if index == step else index + 1)
            )
        below = sorted((fork for fork in forks[first] if fork[1] not in seen), key=lambda fork: fork[0])
        for position, fork in enumerate(reversed(below)):
            stack.append((fork, step, actions, margin + (" " if last else "│"), position == 0))
    return rows


def _other_saves(current: Session, line: Sequence[Session]) -> Iterator[Relative]:
    """The record before the last save, which leads on to those before it, and the way back to the newest."""
    position = [session.id for session in line].index(current.id)
    if position:
        yield Relative(line[position - 1], current.fork_step or 0, "↶", f"before save {position}")
    if position < len(line) - 1:
        yield Relative(line[-1], current.step_count, "↷", f"after save {len(line) - 1}")
