"""Sessions as rows, and one session in more detail."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from textual.binding import Binding
from textual.content import Content

from workbench.model.action_text import format_action
from workbench.model.session import Grade, Recording, Session
from workbench.model.text import counted
from workbench.tasks.today import Today, grade_title
from workbench.ui import columns, display
from workbench.ui.screens.home.session_groups import key_value
from workbench.ui.widgets.document import Block, advice
from workbench.ui.widgets.rows import ItemRows

if TYPE_CHECKING:
    from workbench.store.queries import Listed

ID_WIDTH = 8
_WIDE = 100
_ROWS_AHEAD = 40
_KEYS_SHOWN = ("reward", "steps", "outcome", "target", "scenario")


class SessionList(ItemRows[Session]):
    has_header = True
    BINDING_GROUP_TITLE = "Sessions"
    BINDINGS = [Binding("enter", "choose", "Open", id="sessions.open", tooltip="Look through it. Nothing is run.")]

    def __init__(self, wants_more: Callable[[], object]) -> None:
        super().__init__()
        self.marked: list[str] = []
        self.today: dict[str, Today] = {}
        self.listed: dict[str, Listed] = {}
        self.sorted_by = ""
        self._wants_more = wants_more

    @property
    def _extra_key(self) -> str:
        """The key that they are sorted by, if no column shows it. It takes the place of `today`."""
        return "" if self.sorted_by in _KEYS_SHOWN else self.sorted_by.rpartition(".")[2].removeprefix("train_")

    def _extra(self, session: Session) -> Content:
        if self._extra_key:
            value = self.listed[session.id].sorted_by
            return key_value(value).truncate(8, ellipsis=True) if isinstance(value, str) else key_value(value)
        return _today(session, self.today.get(session.id)) if self.today else Content()

    def header(self) -> Content:
        names = (
            "  session",
            "when",
            "environment",
            "steps",
            "outcome",
            "reward",
            self._extra_key[-8:] or ("today" if self.today else ""),
            "note and tags",
        )
        return _laid_out(self.row_width, *map(Content, names)).stylize(display.MUTED) if self.items else Content()

    def row(self, index: int, width: int) -> Content:
        if index + _ROWS_AHEAD > len(self.items):
            self._wants_more()
        session = self.items[index]
        mark = display.plain("◆ " if session.id in self.marked else "  ", display.ACCENT)
        return _laid_out(
            width,
            mark + display.line(session.id[:ID_WIDTH], display.MUTED),
            display.line(when(session.created_at), display.MUTED),
            display.joined(display.line(session.target), display.line(session.scenario or "", display.MUTED)),
            Content(f"{session.step_count:,}"),
            display.badge(session.outcome),
            display.number(session.reward),
            self._extra(session),
            display.joined(_tags(session), display.line(session.note), _origin(session), separator=" "),
        )

    def copy_text(self, index: int) -> str:
        return self.items[index].id


def _laid_out(width: int, *parts: Content) -> Content:
    name, time, target, steps, outcome, reward, today, note = parts
    wide = width >= _WIDE
    reward = columns.cells(columns.right(reward, 7), today and columns.right(today, 8))
    steps = columns.right(steps, 5) if wide or not today else Content()  # The environment's name needs the room more.
    rest = width - (ID_WIDTH + 2) - (5 + 2 if steps else 0) - 14 - reward.cell_length - (12 + 2 if wide else 0) - 2 * 4
    target_width = min(44, rest - (20 if wide else 8))
    return columns.cells(
        columns.left(name, ID_WIDTH + 2),
        columns.left(time, 12 if wide else 0),
        columns.left(target, target_width),
        steps,
        columns.left(outcome, 14),
        reward,
        note if wide or note.plain != "note and tags" else Content("note"),
    )


def _today(session: Session, today: Today | None) -> Content:
    is_same = today is None or (today.is_comparable and today.reward == session.reward)
    return display.line(str(today or "·"), display.MUTED if is_same else f"bold {display.WARN}")


def _tags(session: Session) -> Content:
    return display.line(" ".join(f"#{tag}" for tag in session.tags), display.ACCENT)


def _origin(session: Session) -> Content:
    origin = "imported" if session.imported else "" if session.origin == "play" else session.origin
    if session.run:
        origin = session.run if session.train_step is None else f"{session.run} step {session.train_step}"
    origin = " ".join(filter(None, (origin, str((session.agent or {}).get("name") or ""))))
    return display.line(origin, f"italic {display.MUTED}")


def when(timestamp: str) -> str:
    """Local time, with the year in place of the hour for earlier years."""
    try:
        moment = datetime.fromisoformat(timestamp).astimezone()
    except (ValueError, OverflowError):
        return timestamp
    return f"{moment:%b %d %H:%M}" if moment.year == datetime.now().year else f"{moment:%b %d %Y}"


def session_blocks(
    session: Session, recording: Recording | None, grades: Sequence[Grade] = (), today: Today | None = None
) -> list[Block]:
    facts = [session.target, session.scenario, f"seed {session.seed}"]
    facts.append(session.fingerprint and f"code {session.fingerprint[:6]}")
    facts.append(when(session.created_at))
    facts.append(session.parent and f"{session.origin} of {session.parent[:ID_WIDTH]} at step {session.fork_step}")
    facts.append(session.previous and f"after {session.previous[:ID_WIDTH]} on one instance")
    blocks = [Block(display.joined(*(display.line(fact) for fact in facts if fact)))]
    if session.note or session.tags:
        blocks.append(Block(display.joined(_tags(session), display.line(session.note), separator=" ")))
    if scores := recording and recording.term_scores():
        terms = (display.line(f"{name} ", display.MUTED) + display.number(score) for name, score in scores.items())
        blocks.append(Block(display.joined(*terms)))
    for grade in {each.grader: each for each in grades}.values():
        blocks += _grade_blocks(grade, today)
    if recording is None:
        return [*blocks, advice(f"{counted(session.step_count, 'step')}. `enter` opens it.")]
    for step in recording.steps[1:]:
        assert step.action is not None
        text = display.line(format_action(step.action, recording.tools_at(step.index - 1)), limit=200)
        reward = display.number(step.reward, signed=True) if step.reward else None
        end = display.joined(display.badge(step.error.kind) if step.error else None, reward, separator=" ")
        blocks.append(Block(Content.assemble((f"{step.index:>3} ", display.MUTED), text), right=end))
    return blocks


def _grade_blocks(grade: Grade, today: Today | None) -> Iterator[Block]:
    detail = grade.detail if isinstance(grade.detail, dict) else {}
    name = display.line(
        grade_title(grade, today) + (f" by a {detail['by']}" if "by" in detail else ""), display.PRIMARY
    )
    yield Block(name, right=display.badge(grade.outcome) if grade.reward is None else display.number(grade.reward))
    for field, style in (("error", display.BAD), ("raw", display.MUTED)):
        if detail.get(field):
            yield Block(str(detail[field]), style, 2)
