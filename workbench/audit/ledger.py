"""From what the checks claim to findings: confirmed, shrunk, merged with their duplicates, and stored."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from workbench.audit.cases import Case, turns_of
from workbench.audit.shrinking import shrink
from workbench.drivers.cancellation import Cancelled
from workbench.model.action import Action
from workbench.model.finding import Finding, Level, Waiver, waiver_for
from workbench.model.session import Recording
from workbench.play.episode import keep_chain
from workbench.store.sessions import Store

_MOST_SCENARIOS_APART = 5
_MOST_NAMED = 4


@dataclass(frozen=True)
class Claim:
    kind: str
    level: Level
    cause: str
    """Claims of one kind with one cause are duplicates."""
    summary: str
    recording: Recording
    holds: Callable[[Recording], bool]
    """Whether a run shows the same thing."""
    path: str | None = None
    at_most: float | None = None
    at_least: float | None = None
    shrinks: str = ""
    """`steps` if steps may be dropped, and `values` if arguments may be simplified too."""
    per_scenario: bool = False
    """Whether it is a fault of the scenario, so that each gets its own finding."""
    check: str = ""


_Key = tuple[str, str, str | None, str | None]


@dataclass(frozen=True)
class Sighting:
    """A claim as plain data. It has no finding where its process had met the same fault before."""

    kind: str
    level: Level
    cause: str
    check: str
    per_scenario: bool
    waiver: str | None
    scenario: str | None
    seed: int
    case: str
    finding: Finding | None = None
    recording: Recording | None = None

    def key(self, known: Collection[_Key]) -> _Key:
        apart = {key[2] for key in known if key[:2] == (self.kind, self.cause)}
        own = self.per_scenario and (self.scenario in apart or len(apart) < _MOST_SCENARIOS_APART)
        return self.kind, self.cause, self.scenario if own else None, self.waiver

    def adds_to(self, known: Sighting | None) -> bool:
        return known is None or (known.level, self.level) == ("lead", "proven")


class Witness:
    """Confirms and shrinks the claims of one process, each fault once."""

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        self._waivers = waivers
        self._seen: dict[_Key, Sighting] = {}
        self._lock = threading.Lock()

    def examine(self, case: Case, claim: Claim) -> Sighting | None:
        """None if it does not happen again."""
        waiver = waiver_for(self._waivers, claim.kind, case.scenario, claim.path)
        place = case.scenario, case.seed, str(case)
        sighting = Sighting(claim.kind, claim.level, claim.cause, claim.check, claim.per_scenario, waiver, *place)
        with self._lock:
            if not sighting.adds_to(known := self._seen.get(key := sighting.key(self._seen))):
                return sighting
            self._seen[key] = sighting
        confirmed = None
        try:
            confirmed = self._confirmed(case, claim, sighting)
        finally:
            with self._lock:
                if confirmed is None and self._seen.get(key) is sighting:
                    del self._seen[key]
                    self._seen |= {key: known} if known else {}
        return confirmed

    def _confirmed(self, case: Case, claim: Claim, sighting: Sighting) -> Sighting | None:
        shown = case.play_afresh(turns_of(claim.recording), claim.recording)
        if not claim.holds(shown):
            return None

        def still_holds(actions: list[Action]) -> bool:
            return claim.holds(case.play(actions, confirmed))

        confirmed = shown
        with contextlib.suppress(Cancelled):  # Out of time, it stands as it is.
            for actions in shrink(turns_of(shown), still_holds, claim.shrinks == "values") if claim.shrinks else ():
                shown = case.play(actions)
        step = next((step.index for step in shown.steps if step.grader_failed), len(shown.steps) - 1)
        sessions = (shown.session.id,)
        bounds = claim.at_most, claim.at_least
        finding = Finding(
            claim.kind, claim.level, claim.summary, case.scenario, claim.path, sessions, step, *bounds, sighting.waiver
        )
        return replace(sighting, finding=finding, recording=shown)


class Ledger:
    """Merges the sightings of all processes, and stores one session for each finding."""

    def __init__(self, store: Store, found: Callable[[Finding], None]) -> None:
        self._store, self._found = store, found
        self._entries: dict[_Key, Sighting] = {}
        self._all: list[Sighting] = []

    def add(self, sighting: Sighting) -> None:
        self._all.append(bare := replace(sighting, recording=None))
        key = sighting.key(self._entries)
        if sighting.finding and sighting.recording and sighting.adds_to(self._entries.get(key)):
            keep_chain(self._store, [sighting.recording], "audit")
            self._entries[key] = bare
            if not sighting.waiver:
                self._found(sighting.finding)

    def levels_from(self, check: str) -> set[Level]:
        return {each.level for each in self._entries.values() if each.check == check and not each.waiver}

    def findings(self) -> list[Finding]:
        """A lead is left out where the same kind of fault is proven on the same scenario."""
        alike = {key: [entry] for key, entry in self._entries.items()}
        for each in self._all:
            if (group := alike.get(each.key(self._entries))) and each.level in ("proven", group[0].level):
                group.append(each)
        groups = alike.values()
        proven = {(e.kind, e.scenario, e.seed) for group in groups if group[0].level == "proven" for e in group}
        return [
            _with_others(first.finding, first.case, [each.case for each in rest])
            for first, *rest in groups
            if first.finding and (first.level == "proven" or (first.kind, first.scenario, first.seed) not in proven)
        ]


def _with_others(finding: Finding, own: str, cases: list[str]) -> Finding:
    others = [name for name in dict.fromkeys(cases) if name != own]
    if not others:
        return finding
    more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
    return replace(finding, summary=f"{finding.summary} Also on {', '.join(others[:_MOST_NAMED])}{more}.")
