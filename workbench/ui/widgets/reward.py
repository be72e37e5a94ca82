"""A step's reward, term by term, and the return so far."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from textual.content import Content

from workbench.model.description import TermSpec
from workbench.model.session import Recording
from workbench.model.step import ModelReply, Step, Term
from workbench.model.values import show_number
from workbench.ui import display
from workbench.ui.widgets.document import Block, Document, advice, error_blocks, heading
from workbench.ui.widgets.pane import Pane
from workbench.ui.widgets.plot import plot
from workbench.ui.widgets.seats import seat_returns

if TYPE_CHECKING:
    from workbench.play.scratch import Preview

_PLOT_HEIGHT = 4


class RewardPane(Document, Pane):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(empty="No reward yet.", id=id)
        self._shown: tuple[Recording, int] | None = None
        self._preview: tuple[Recording, Preview] | None = None
        self._history: _History | None = None

    def show(self, recording: Recording, index: int) -> None:
        self._shown = (recording, index)
        step = recording.steps[index]
        blocks: list[Block] = []
        if self._preview and self._preview[0] is recording and self._preview[1].step == index:
            blocks += _preview_blocks(self._preview[1])
        blocks += [heading(f"Step {index}", _amount("reward", step.reward, _is_unknown(step), signed=True))]
        blocks += _step_blocks(step)
        blocks += _other_terms(recording.description.terms, step)
        extent = (recording, len(recording.steps), self.row_width)
        if self._history is None or self._history.made_for != extent:
            self._history = _History(*extent)
        blocks += _return_blocks(recording, index, self._history)
        self.set_blocks(blocks)

    def set_preview(self, recording: Recording, preview: Preview) -> None:
        """It shows whenever its step does."""
        self._preview = (recording, preview)
        self.rows_changed(0)

    def on_resize(self) -> None:
        if self._shown:
            self.show(*self._shown)

    @property
    def term(self) -> Term | None:
        """The scored term under the cursor."""
        item = self.item
        return item if isinstance(item, Term) else None


def _is_unknown(step: Step) -> bool:
    return step.reward is None and (step.grader_failed or step.unasked)


def _amount(name: str, amount: float | None, failed: bool, signed: bool = False) -> Content:
    if amount is None:
        return display.plain(f"{name} unknown", display.BAD) if failed else display.plain(f"{name} —", display.MUTED)
    return Content.assemble((f"{name} ", display.MUTED), display.number(amount, signed).stylize("bold"))


def term_blocks(term: Term) -> Iterator[Block]:
    name = display.line(term.name if term.seat is None else f"{term.name} [{term.seat}]", "bold")
    if term.status != "ok":
        mark = display.symbol(term.status)
        right = display.plain("crashed", display.BAD) if term.status == "error" else display.badge(term.status)[2:]
    elif term.kind == "gate":
        verdict = "passed" if term.score else "failed"
        mark, right = display.symbol(verdict), display.plain(f"gate {verdict}", display.badge_style(verdict))
    else:
        mark = display.plain("●", display.PRIMARY)
        weight = f" × {show_number(term.weight)}" if term.has_weight else ""
        right = Content.assemble(show_number(term.score), (weight, display.MUTED))
    if term.contribution is not None and (term.contribution or term.kind != "gate"):
        sign = ", " if term.kind == "gate" else " = "
        right = Content.assemble(right, (sign, display.MUTED), display.number(term.contribution, signed=True))
    yield Block(Content.assemble(mark, " ", name), right=right, item=term)
    if term.error is not None:
        yield from error_blocks(term.error, 2, term)
    elif term.reason:
        yield Block(term.reason, display.MUTED, 2, term)


def _judged_blocks(terms: Sequence[Term], replies: Sequence[ModelReply]) -> Iterator[Block]:
    """Each term, with the raw replies that its score was read from."""
    names = {term.name for term in terms}
    for term in terms:
        yield from term_blocks(term)
        yield from _reply_blocks([reply for reply in replies if reply.term == term.name], term)
    yield from _reply_blocks([reply for reply in replies if reply.term not in names], None)


def _reply_blocks(replies: Sequence[ModelReply], term: Term | None) -> Iterator[Block]:
    for reply in replies:
        if reply.text is not None:
            yield Block(f"{reply.model} replied:", display.ACCENT, 2, term)
            yield Block(reply.text or "(nothing)", display.MUTED, 4, term)


def _preview_blocks(preview: Preview) -> Iterator[Block]:
    failed = preview.outcome not in ("graded", "ungraded")
    unasked = any(reply.text is None for reply in preview.replies)
    yield heading("If you stopped here", _amount("return", preview.reward, failed or unasked))
    if preview.difference:
        yield Block(f"≠ This scores a replay that differs from the record at {preview.difference}", display.BAD)
    if failed:
        yield Block(display.badge(preview.outcome))
    for block in _judged_blocks(preview.terms, preview.replies):
        yield replace(block, item=block.item.source if isinstance(block.item, Term) else block.item)
    if unasked:
        yield advice("Send `finish` to have the judge asked.")
    yield Block()


def _step_blocks(step: Step) -> Iterator[Block]:
    yield from _judged_blocks(step.terms, step.replies or ())
    if step.unasked:
        yield advice("To ask the judge, select the step before and send this action again.")
    for seat, reward in (step.rewards or {}).items():
        yield Block(f"seat {seat}", right=display.number(reward, signed=True))
    if step.error is not None and step.error.kind == "grader" and not any(term.error for term in step.terms):
        yield from error_blocks(step.error)
    if step.grader_failed and step.reward is None:
        yield Block("A grader that fails gives no score. That is not a score of zero.", display.WARN)
    elif step.grader_failed:
        yield Block(f"A grader failed, yet the trainer gets {show_number(step.reward)} for this step.", display.WARN)
    if step.terms:
        yield advice("`w` or `Enter` on a term shows why.")


def _other_terms(declared: Sequence[TermSpec], step: Step) -> Iterator[Block]:
    scored = {term.name for term in step.terms}
    others = [spec for spec in declared if spec.name not in scored]
    if not others:
        return
    yield Block()
    yield heading("Not scored on this step")
    for spec in others:
        weight = "gate" if spec.kind == "gate" else f"× {show_number(spec.weight)}"
        right = display.plain(f"{weight}, {'each turn' if spec.every_step else 'at the end'}", display.MUTED)
        yield Block(f"○ {spec.name}", right=right, item=spec.source)
    if not step.ended and not all(spec.every_step for spec in others):
        yield advice("`s` shows the score if you stopped here.")


class _History:
    """What is worked out from all the steps, so that moving among them does not read them again."""

    def __init__(self, recording: Recording, count: int, width: int) -> None:
        self.made_for = (recording, count, width)
        steps = recording.steps[:count]
        unknown = [_is_unknown(step) for step in steps]
        self.first_unknown = unknown.index(True) if any(unknown) else count
        self.returns = self.rewards = None
        if any(step.reward is not None for step in steps):
            lost = [at >= self.first_unknown for at in range(count)]
            self.returns = plot(recording.returns[:count], lost, width, _PLOT_HEIGHT)
        if sum(bool(step.reward) for step in steps) > 1:
            self.rewards = plot([step.reward for step in steps], unknown, width, _PLOT_HEIGHT)
        names = ((step.index, term.name) for step in steps for term in step.terms)
        _, first_name = next(names, (0, ""))
        self.second_term_at = next((at for at, name in names if name != first_name), count)


def _shares(steps: Sequence[Step], total: float | None) -> Iterator[Block]:
    """What each term has added. Left out unless they sum to the return: a framework may combine them otherwise."""
    shares: dict[str, float] = {}
    for step in steps:
        for term in step.terms:
            if term.contribution:
                shares[term.name] = shares.get(term.name, 0.0) + term.contribution
    if total is not None and math.isclose(sum(shares.values()), total, abs_tol=1e-9):
        for name, share in shares.items():
            yield Block(f"from {name}", display.MUTED, 2, right=display.number(share, signed=True))


def _return_blocks(recording: Recording, index: int, history: _History) -> Iterator[Block]:
    total = recording.returns[index]
    yield Block()
    yield heading("Running return", _amount(f"step {index}:", total, index >= history.first_unknown))
    if seats := seat_returns(recording, index):
        yield from (Block(f"seat {seat}", indent=2, right=display.number(each)) for seat, each in seats.items())
    elif index >= history.second_term_at:
        yield from _shares(recording.steps[: index + 1], total)
    if history.returns:
        yield from (Block(row, wraps=False) for row in history.returns.pointing_at(index))
    if history.rewards:
        yield heading("Reward of each step")
        yield from (Block(row, wraps=False) for row in history.rewards.pointing_at(index))
