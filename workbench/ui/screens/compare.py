"""Two recordings side by side."""

from __future__ import annotations

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.play.comparison import Comparison, compare
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.jobs import app_of, open_for_play
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.compare_rows import StepPairs, ValuePairs, action_text, difference_at, pairs_at
from workbench.ui.screens.report import ReportScreen
from workbench.ui.widgets.rows import Rows


class CompareScreen(ReportScreen):
    HELP = "Steps are paired by number. Below them is what each side saw, earned and held after the selected one."
    DEFAULT_CSS = "CompareScreen > StepPairs { max-height: 40%; }"
    BINDINGS = [
        Binding("n", "seek(1)", "Next difference", id="compare.next", tooltip="Go to the next step that differs."),
        Binding("N", "seek(-1)", "Previous", id="compare.previous", tooltip="Go to the last one that differed."),
        Binding("1", "open(0)", "Open left", id="compare.left", tooltip="Open it, to see why or to take over."),
        Binding("2", "open(1)", "Open right", id="compare.right", tooltip="Open the session on the right."),
    ]

    def __init__(
        self, left: Recording, right: Recording, masks: Masks | None = None, roles: tuple[str, str] = ("", "")
    ) -> None:
        super().__init__()
        self._left, self._right, self._masks = left, right, masks or Masks()
        self._names = _name(left, roles[0]), _name(right, roles[1])
        self._steps = StepPairs(left, right, self._masks, self._names)
        self._values = ValuePairs()
        self.comparison: Comparison | None = None

    def compose(self) -> ComposeResult:
        targets = " and ".join(dict.fromkeys(side.session.target for side in (self._left, self._right)))
        yield Static(display.joined(display.line("Compare", "bold"), display.line(targets)), id="title")
        yield Static(display.hint("Comparing…"), id="summary")
        self._steps.styles.height = self._steps.row_count + 3
        self._steps.border_title = "Steps"
        yield self._steps
        yield self._values
        yield KeyBar()

    @work
    async def on_mount(self) -> None:
        comparison = self.comparison = await in_thread(lambda: compare(self._left, self._right, self._masks))
        self.query_one("#summary", Static).update(_summary(comparison))
        first = comparison.earliest_difference or next(iter(comparison.state_differences), None)
        self._steps.rows_changed(first.step if first else 0)
        self._show_step()

    @on(Rows.Highlighted, "StepPairs")
    def _moved(self) -> None:
        self._show_step()

    @work(exclusive=True, group="step")
    async def _show_step(self) -> None:
        index = self._steps.cursor
        self._values.show(await in_thread(lambda: pairs_at(self._left, self._right, index, self._masks)))
        self._values.border_title = f"Step {index}"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "open" or bool((self._right if parameters[0] else self._left).session.id)

    def action_open(self, side: int) -> None:
        from workbench.play.player import Player

        workspace, session = app_of(self).workspace, (self._left, self._right)[side].session
        open_for_play(self, lambda: Player.for_session(workspace, session.id))

    def action_seek(self, direction: int) -> None:
        steps = self._steps
        for index in range(steps.cursor + direction, steps.row_count if direction > 0 else -1, direction):
            if difference_at(self._left, self._right, index, self._masks):
                steps.move_to(index)
                return
        self.notify(f"No {'later' if direction > 0 else 'earlier'} step differs.", timeout=2)


def _name(recording: Recording, role: str) -> str:
    session = recording.session
    agent = str((session.agent or {}).get("name") or "")
    return " · ".join(filter(None, (role, session.id[:8] or "replay", agent, session.scenario, f"seed {session.seed}")))


def _summary(comparison: Comparison) -> Content:
    if first := comparison.earliest_difference:
        what = display.line(str(first))
        if first is comparison.action_difference:
            sides = (action_text(side, first.step) or Content("(none)") for side in (comparison.left, comparison.right))
            what = f"step {first.step}: " + Content(" → ").join(side.truncate(60, ellipsis=True) for side in sides)
        verdict = display.line("≠ First difference at ", f"bold {display.WARN}") + what
    elif cut := comparison.cut_observation:
        verdict = display.line(f"? No difference found, but at {cut}", f"bold {display.WARN}")
    else:
        verdict = display.line("= The same actions, observations and rewards.", f"bold {display.GOOD}")
    left, right = (
        display.badge(side.session.outcome) + " " + display.number(side.session.reward)
        for side in (comparison.left, comparison.right)
    )
    codes = [side.session.fingerprint[:6] for side in (comparison.left, comparison.right)]
    changed_code = comparison.left.session.fingerprint != comparison.right.session.fingerprint
    hidden = comparison.state_differences
    facts = display.joined(
        Content.assemble(left, (" → ", display.MUTED), right),
        display.line(f"code {codes[0]} → {codes[1]}" if changed_code else "same code", display.MUTED),
        display.line(counted(len(comparison.term_changes), "term change") * bool(comparison.term_changes)),
        display.line(f"state differs from step {hidden[0].step}" if hidden else ""),
        display.line("part of the state cannot be compared" if comparison.cut_state else ""),
    )
    return display.joined(verdict, facts, separator="\n")
