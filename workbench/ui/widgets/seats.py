"""Who did what, and who has earned what, where there are several seats."""

from __future__ import annotations

from workbench.model.session import Recording


def seat_to_move(recording: Recording, index: int) -> str | None:
    return recording.seat_at(index) if has_seats(recording) else None


def mover(recording: Recording, index: int) -> str | None:
    """The seat whose turn that step was."""
    step = recording.steps[index]
    if step.action is None or not step.is_turn:
        return None
    return step.action.seat if step.action.seat is not None else seat_to_move(recording, index - 1)


def has_seats(recording: Recording) -> bool:
    return bool(recording.description.seats) or recording.steps[0].seat is not None


def seat_names(recording: Recording) -> list[str]:
    if not has_seats(recording):
        return []
    return list(recording.description.seats or dict.fromkeys(filter(None, (step.seat for step in recording.steps))))


def seat_returns(recording: Recording, index: int) -> dict[str, float]:
    """Each seat's return so far. Empty once the return is unknown."""
    totals: dict[str, float] = {}
    if has_seats(recording) and recording.returns[index] is not None:
        for step in recording.steps[: index + 1]:
            for seat, reward in (step.rewards or {}).items():
                totals[seat] = totals.get(seat, 0.0) + reward
    return totals
