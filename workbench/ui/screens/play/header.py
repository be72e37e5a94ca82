"""The top line: what is being played, its outcome and its return."""

from __future__ import annotations

from textual.content import Content
from textual.widget import Widget

from workbench.model.session import Recording
from workbench.ui import display
from workbench.ui.widgets.rows import left_and_right
from workbench.ui.widgets.seats import seat_returns

_MOST_SEATS = 2


class PlayHeader(Widget):
    DEFAULT_CSS = "PlayHeader { height: 1; padding: 0 1; background: $panel; }"

    def __init__(self, label: str) -> None:
        super().__init__()
        self._parts = [(0, _target(label))]
        """Each has a rank. Where room is short, the highest ranks are dropped first."""
        self._standing = Content()

    def show(self, recording: Recording, index: int, mode: str, outdated: bool) -> None:
        session, limit = recording.session, recording.description.max_steps
        parts = [
            (0, _target(session.target)),
            (0, display.plain("✗ old code" if outdated else "", f"bold {display.BAD}")),
            (1, display.line(session.scenario or "", limit=30)),
            (2, display.plain(f"seed {session.seed}")),
            (3, display.line("" if session.origin in ("play", "run") else session.origin, display.WARN)),
            (5, display.line(f"code {session.fingerprint[:6]}" if session.fingerprint else "", display.MUTED)),
            (4, display.plain(mode, display.MUTED)),
            (6, display.plain(f"at most {limit} turns" if limit else "", display.MUTED)),
        ]
        self._parts = [part for part in parts if part[1]]
        self._standing = display.joined(
            display.badge(session.outcome),
            _return(recording, index),
            display.plain(f"step {index} of {len(recording.steps) - 1}"),
        )
        self.refresh()

    def render(self) -> Content:
        room = self.size.width - self._standing.cell_length - 3
        for highest in sorted((rank for rank, _ in self._parts), reverse=True):
            left = display.joined(*(part for rank, part in self._parts if rank <= highest))
            if left.cell_length <= room:
                break
        return left_and_right(left, self._standing, self.size.width)


def _target(target: str) -> Content:
    return display.line(target if len(target) <= 32 else "…" + target[-31:], f"bold {display.PRIMARY}")


def _return(recording: Recording, index: int) -> Content:
    total, step = recording.returns[index], recording.steps[index]
    if total is None and any(each.grader_failed for each in recording.steps[: index + 1]):
        return display.plain("return unknown", display.BAD)
    final = step.ended and recording.session.reward is not None
    if seats := seat_returns(recording, index):
        amounts = (display.line(f"{seat[:8]}: ", display.MUTED) + display.number(each) for seat, each in seats.items())
        if len(seats) <= _MOST_SEATS:
            return Content.assemble("return " if final else "so far ", display.joined(*amounts, separator=", "))
    return Content.assemble("return " if final or total is None else "so far ", display.number(total).stylize("bold"))
