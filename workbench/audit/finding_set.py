"""From what the checks claim to findings: confirmed, shrunk, merged with their duplicates, and stored."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from workbench.audit.cases import Case, turns_of
from workbench.audit.check_context import Claim
from workbench.audit.shrinking import shrink
from workbench.model.action import Action
from workbench.model.cancellation import Cancelled
from workbench.model.finding import Finding, Level, Waiver, waiver_for
from workbench.model.session import Recording
from workbench.play.coverage import place_of
from workbench.play.episode import keep_chain
from workbench.store.sessions import Store

_MOST_SCENARIOS_APART = 5
_MOST_NAMED = 4

_Key = tuple[str, str, str | None, str | None]


@dataclass(frozen=True)
class ConfirmedClaim:
    """A claim as plain data. It has no recording if its process has reported the same fault before."""

    finding: Finding
    cause: str
    check: str
    per_scenario: bool
    seed: int
    rank: int
    recording: Recording | None = None
    earlier: tuple[Recording, ...] = ()

    def key(self, known: Collection[_Key]) -> _Key:
        kind, scenario = self.finding.kind, self.finding.scenario
        apart = {key[2] for key in known if key[:2] == (kind, self.cause)}
        own = self.per_scenario and (scenario in apart or len(apart) < _MOST_SCENARIOS_APART)
        return kind, self.cause, scenario if own else None, self.finding.waiver

    def is_news(self, known: ConfirmedClaim | None) -> bool:
        return known is None or (known.finding.level, self.finding.level) == ("lead", "proven")

    @property
    def place(self) -> tuple[str, str | None, int]:
        return self.finding.kind, self.finding.scenario, self.seed


class Confirmer:
    """Confirms and shrinks the claims of one process, each fault once."""

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        self._waivers = waivers
        self._seen: dict[_Key, ConfirmedClaim] = {}
        self._lock = threading.Lock()

    def confirm(self, case: Case, claim: Claim, check: str) -> ConfirmedClaim | None:
        """None if the fault does not show when its recording is played again."""
        waiver = waiver_for(self._waivers, claim.kind, case.scenario, claim.path)
        finding = Finding(claim.kind, claim.level, claim.summary, case.scenario, claim.path, waiver=waiver)
        finding = replace(finding, at_most=claim.at_most, at_least=claim.at_least, traceback=claim.traceback)
        plain = ConfirmedClaim(finding, claim.cause, check, claim.per_scenario, case.seed, claim.rank)
        with self._lock:
            if not plain.is_news(known := self._seen.get(key := plain.key(self._seen))):
                return plain
            self._seen[key] = plain
        confirmed = None
        try:
            confirmed = self._confirmed(case, claim, plain)
        finally:
            with self._lock:
                if confirmed is None and self._seen.get(key) is plain:
                    del self._seen[key]
                    self._seen |= {key: known} if known else {}
        return confirmed

    def _confirmed(self, case: Case, claim: Claim, plain: ConfirmedClaim) -> ConfirmedClaim | None:
        # A crash that was seen is a fact, whether or not it happens again.
        is_kept = claim.kind == "env_error" or claim.earlier
        shown = claim.recording if is_kept else case.play_afresh(turns_of(claim.recording), claim.recording)
        if not claim.shows(shown):
            return None

        def still_holds(actions: list[Action]) -> bool:
            return claim.shows(case.play(actions, confirmed))

        confirmed = shown
        with contextlib.suppress(Cancelled):  # If time runs out, keep the shortest so far.
            for actions in shrink(turns_of(shown), still_holds, claim.shrinks == "values") if claim.shrinks else ():
                shown = case.play(actions)
        step = next((step.index for step in shown.steps if step.grader_failed), len(shown.steps) - 1)
        step = next((at.index for at in shown.steps for each in at.breaches or () if each.rule == claim.cause), step)
        finding = replace(plain.finding, sessions=tuple(each.session.id for each in (*claim.earlier, shown)), step=step)
        return replace(plain, finding=finding, recording=shown, earlier=claim.earlier)


class FindingSet:
    """Merges the confirmed claims of all processes, and stores one session for each finding."""

    def __init__(self, store: Store, found: Callable[[Finding], None]) -> None:
        self._store, self._found = store, found
        self._entries: dict[_Key, ConfirmedClaim] = {}
        self._all: list[ConfirmedClaim] = []

    def add(self, claim: ConfirmedClaim) -> bool:
        """Whether it is a new finding."""
        self._all.append(bare := replace(claim, recording=None, earlier=()))
        key = claim.key(self._entries)
        if claim.recording and claim.is_news(self._entries.get(key)):
            keep_chain(self._store, [*claim.earlier, claim.recording], "audit")
            self._entries[key] = bare
            if not claim.finding.waiver:
                self._found(claim.finding)
        return self._entries.get(key) is bare

    def levels_from(self, check: str) -> set[Level]:
        own = (each for each in self._all if each.check == check and not each.finding.waiver)
        return {each.finding.level for each in own if each.key(self._entries) in self._entries}

    def findings(self) -> list[Finding]:
        """The highest ranks first. A lead is left out where the same kind of fault is proven on the same scenario."""
        alike = {key: [entry] for key, entry in self._entries.items()}
        for each in self._all:
            group = alike.get(each.key(self._entries))
            if group and each.finding.level in ("proven", group[0].finding.level):
                group.append(each)
        proven = {each.place for group in alike.values() if group[0].finding.level == "proven" for each in group}
        listed = (each for each in alike.values() if each[0].finding.level == "proven" or each[0].place not in proven)
        return list(map(_merged, sorted(listed, key=lambda group: (-group[0].rank, group[0].finding.kind))))


def _merged(group: list[ConfirmedClaim]) -> Finding:
    finding = group[0].finding
    _, *others = dict.fromkeys(place_of(each.finding.scenario, each.seed) for each in group)
    more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
    also = f" Also on {', '.join(others[:_MOST_NAMED])}{more}." if others else ""
    return replace(finding, summary=finding.summary + also)
