"""Watching ordinary play for breaches of the framework's contract. A host reports them, and they go on the step."""

from __future__ import annotations

import marshal
import sys
from collections import deque
from typing import Any, NamedTuple

from workbench.model.action import Action
from workbench.model.offers import is_called_illegal, offer_in
from workbench.model.record import replace
from workbench.model.step import Breach, Step
from workbench.model.text import clip

_MOST_KEPT = 32
_DEEPEST = 8
_ATOMS = frozenset((int, float, bool, str, bytes, type(None)))


class _Kept(NamedTuple):
    value: Any
    contents: Any
    step: int


class Contract:
    def __init__(self) -> None:
        self.actions: range | None = None
        """The numbers that an action mask stands for, where the host knows them."""
        self._found: dict[str, Breach] = {}
        self._first: dict[str, _Kept] = {}
        self._latest: dict[str, deque[_Kept]] = {}
        self._offer: tuple[str, list[Any]] | None = None
        self.step = 0
        """The number of the last step that was completed."""

    def report(self, rule: str, message: str, certain: bool = True) -> None:
        self._found.setdefault(rule, Breach(rule, message, certain))

    def handed_out(self, what: str, value: Any, is_reset: bool, certain: bool = True) -> None:
        """Keep the very object that a trainer would keep, and report earlier ones that have changed since."""
        latest = self._latest.setdefault(what, deque(maxlen=_MOST_KEPT))
        # Reading them all on every step would slow play. A reused buffer shows in the last or the first.
        due = list(latest) if is_reset else [latest[-1]] if latest else []
        for kept in (*due, *([self._first[what]] if what in self._first else ())):
            if contents_of(kept.value) != kept.contents:
                later = "the next reset" if is_reset else "a later step"
                message = (
                    f"The {what} of step {kept.step} was changed in place by {later}, so a trainer that keeps it"
                    " holds the wrong values. Return a copy."
                )
                self.report(f"{what}_aliased", message, certain)
                self._first.pop(what, None)
                latest.clear()
                break
        if is_reset:
            latest.clear()
            self._first.pop(what, None)
        if type(value) not in _ATOMS:
            kept = _Kept(value, contents_of(value), 0 if is_reset else self.step + 1)
            if is_reset:
                self._first[what] = kept
            else:
                latest.append(kept)

    def taken(self) -> tuple[Breach, ...]:
        """What was reported since this was last called."""
        found, self._found = self._found, {}
        return tuple(found.values())

    def onto(self, step: Step, action: Action | None) -> Step:
        """The step that followed the action, or a reset, with its breaches."""
        self.step = 0 if action is None else self.step + 1
        if action is not None and action.op is not None:
            self._offer = None  # An edit of the state may have changed what is legal.
        elif action is not None and self._offer:
            self._check_move(step, action, *self._offer)
        if action is None or step.observation is not None:
            self._read_offer(step)
        return replace(step, breaches=self.taken()) if self._found else step

    def _check_move(self, step: Step, action: Action, name: str, legal: list[Any]) -> None:
        sent = [value for call in action.calls for value in call.args.values()]
        if len(sent) != 1 or not any(type(each) is type(sent[0]) and each == sent[0] for each in legal):
            return
        if step.error and step.error.kind in ("crash", "refusal"):
            outcome = f"it fails: {clip(step.error.message, 200).rstrip('.')}"
            self.report("illegal_move_offered", f"`{name}` offered the move {sent[0]!r}, but {outcome}.")
        elif flag := is_called_illegal(step):
            message = f"`{name}` offered the move {sent[0]!r}, but the reply calls it illegal ({flag})."
            self.report("illegal_move_offered", message, certain=False)

    def _read_offer(self, step: Step) -> None:
        self._offer = None
        if not (offer := offer_in(step)):
            return
        name, listed = offer
        if "mask" in name:
            if not all(type(each) in (int, float, bool) for each in listed):
                return
            if self.actions is not None and len(listed) != len(self.actions):
                self.report("mask_size", f"`{name}` has {len(listed)} entries for {len(self.actions)} actions.")
                return
            listed = [number for number, on in zip(self.actions or range(len(listed)), listed, strict=True) if on]
        if not listed and not step.ended:
            self.report("no_legal_move", f"`{name}` allows no move, though the episode goes on.", certain=False)
        self._offer = name, listed


def contents_of(value: Any, depth: int = 0) -> Any:
    """Compares equal for as long as nothing inside the value changes. Runs none of the environment's code."""
    kind = type(value)
    if kind in _ATOMS:
        return value if value == value else "nan"
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray):
        return numpy.ndarray.tobytes(value)
    if depth > _DEEPEST:
        return None
    if isinstance(value, dict):
        return [(key, contents_of(item, depth + 1)) for key, item in dict.items(value)]
    if kind in (list, tuple, deque):
        if _ATOMS.issuperset(map(type, value)):
            return marshal.dumps(list(value), 2)  # Later versions depend on reference counts.
        return [contents_of(item, depth + 1) for item in value]
    if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__pydantic_fields__"):
        return contents_of(getattr(value, "__dict__", None), depth + 1)
    return frozenset(value) if kind is set else None
