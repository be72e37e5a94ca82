"""The lines that describe a session, which a terminal and a page share."""

from __future__ import annotations

from workbench.model.session import Recording, Session
from workbench.model.step import Term
from workbench.model.text import counted
from workbench.model.values import show_number


def heading_text(session: Session) -> str:
    parts = (
        session.target,
        session.scenario,
        f"seed {session.seed}",
        session.fingerprint and f"code {session.fingerprint[:6]}",
        session.run and f"run {session.run}",
        session.train_step is not None and f"training step {session.train_step}",
    )
    return " · ".join(part for part in parts if part)


def is_worth_a_line(recording: Recording, term: Term) -> bool:
    """A term scored on every step is listed only where it pays or fails."""
    declared = recording.description.terms
    recurring = any(spec.name == term.name and spec.every_step for spec in declared)
    failed = term.crashed or (term.kind == "gate" and not term.score)
    is_changed = bool(term.reason) and term.name == "reward" and len(declared) == 1  # As by a wrapper.
    return failed or is_changed or not recurring or (bool(term.contribution) and len(declared) > 1)


def term_text(term: Term) -> str:
    reason = f": {term.reason}" if term.reason else ""
    if term.status != "ok":
        return f"{term.key} {term.status.replace('_', ' ')}{reason}"
    if term.kind == "gate":
        taken = f", taking back {show_number(-term.contribution)}" if term.contribution else ""
        return f"{term.key} (gate) {'passed' if term.score else 'failed'}{taken}{reason}"
    weight = f" × {term.weight:g}" if term.has_weight else ""
    return f"{term.key} {show_number(term.score)}{weight}{reason}"


def result_text(recording: Recording) -> str:
    session = recording.session
    ending = "terminated" if session.terminated else "truncated" if session.truncated else "stopped"
    so_far = (
        f" ({show_number(recording.returns[-1])} so far)" if session.reward is None and recording.returns[-1] else ""
    )
    seats = ", ".join(f"seat {seat} {show_number(reward)}" for seat, reward in (session.rewards or {}).items())
    total = seats or show_number(session.reward)
    return f"return {total}{so_far} · {ending} after {counted(session.step_count, 'step')}"
