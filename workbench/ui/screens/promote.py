"""Turning a session into a task: choose what it asserts, see the file, replay it, save it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import threading
from pathlib import Path

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Button, Input, Static

from workbench.documents.files import AlreadyExists
from workbench.model.cancellation import Cancelled
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Recording
from workbench.play.open_target import OpenTarget
from workbench.tasks.bounds import Proposal, propose_bounds
from workbench.tasks.promotion import Draft, Promotion, Trial, default_name, draft_and_try, draft_task, save_draft
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.jobs import until_stopped
from workbench.ui.screens.dialog import ConfirmDialog, Dialog, error_text, labelled
from workbench.ui.screens.promote_choices import Kind, KindList, TickList
from workbench.ui.widgets.document import Block, Document
from workbench.ui.widgets.rows import Rows

_SETTLE_SECONDS = 0.05
_YAML_LINE = re.compile(r"([\s-]*)((?:[\w/.@-]+:(?= |$))?)(.*)", re.DOTALL)
_VERDICT_STYLES = {"red": display.BAD, "does_not_repeat": display.WARN}


class PromoteDialog(Dialog[Path]):
    """Dismisses with the path of the task that it wrote."""

    AUTO_FOCUS = "#name"
    DEFAULT_CSS = """
    PromoteDialog {
        & > #frame { width: 132; height: 100%; max-height: 46; padding: 0; }
        #columns { height: 1fr; }
        #choices { width: 2fr; min-width: 44; }
        #choices > .row { margin: 0 1; }
        .label { width: 11; }
        KindList { margin: 1 0 0 0; }
        TickList { margin-top: 1; }
        #preview { width: 3fr; border-left: solid $foreground 20%; }
        #bottom { height: auto; min-height: 2; padding: 0 1; border-top: solid $foreground 20%; }
        #status { width: 1fr; max-height: 6; }
        #confirm { margin-left: 1; min-width: 8; }
    }
    """
    BINDINGS = [
        Binding("ctrl+j,ctrl+s", "save", "Replay and save", id="promote.save", tooltip="Check the task and save it.")
    ]

    def __init__(
        self, opened: OpenTarget, recording: Recording, kind: Kind = "keep", bound: float | None = None
    ) -> None:
        """It opens on that kind of task, with that bound on the reward."""
        super().__init__(f"Promote session {recording.session.id[:8]}")
        self._opened, self._recording = opened, recording
        has_terms = any(score is not None for score in recording.term_scores().values())
        offered: dict[Kind, bool] = {"keep": True, "good": True, "cheat": True, "term": has_terms}
        offered["leak"] = recording.session.previous is not None
        self._kinds = KindList([each for each in offered if offered[each]], kind)
        self._proposal = Proposal(0.0, "")
        self._given_bounds: dict[str, str] = {} if bound is None else {kind: f"{bound:.12g}"}
        self._ticks = TickList(recording, opened.masks)
        self._inputs = {
            "name": Input(compact=True, id="name"),
            "about": Input(placeholder="what it protects", compact=True, id="about"),
            "reward": Input(compact=True, id="reward"),
            "from step": Input("0", compact=True, id="from", tooltip="Actions up to this step become set-up."),
        }
        self._preview = Document(id="preview")
        self._suggested_name = ""
        self._needed: list[Recording] = []
        """The earlier episodes that the session cannot do without. Known only after a replay."""
        self._stop = threading.Event()
        self._saving = False
        self._tried: tuple[Promotion, Draft, Trial] | None = None

    def compose_body(self) -> ComposeResult:
        name, about, reward, start = (labelled(label, field) for label, field in self._inputs.items())
        choices = Vertical(name, about, self._kinds, reward, start, self._ticks, id="choices")
        yield Horizontal(choices, self._preview, id="columns")
        yield Horizontal(Static(id="status"), Button("Save", "primary", id="confirm", compact=True), id="bottom")

    def on_mount(self) -> None:
        self._proposing = self._propose()
        self._kind_changed()
        self._inputs["name"].select_all()

    @work
    async def _propose(self) -> None:
        with contextlib.suppress(WorkbenchError):
            self._proposal = await in_thread(lambda: propose_bounds(self._opened, self._recording))
        if self._kinds.kind in ("cheat", "term") and self._inputs["reward"].value == "0":
            self._offer_bound()

    def on_unmount(self) -> None:
        self._stop.set()

    @on(Rows.Highlighted, "KindList")
    def _kind_changed(self) -> None:
        kind, session, inputs = self._kinds.kind, self._recording.session, self._inputs
        if inputs["name"].value == self._suggested_name:
            inputs["name"].value = self._suggested_name = default_name(session, "cheat" if kind == "term" else kind)
        # The totals of an unfinished session would change when the task finishes it.
        self._ticks.tick_all("terms", kind == "keep" and session.outcome == "graded")
        self._ticks.tick_all("observations", kind == "keep")
        self._offer_bound()

    def _offer_bound(self) -> None:
        kind, inputs, earned = self._kinds.kind, self._inputs, self._recording.returns[-1]
        bounds = {"good": "" if earned is None else f"{earned:.12g}", "cheat": f"{self._proposal.reward:.12g}"}
        term, most = next(iter(self._proposal.terms.items()), ("", 0.0))
        bounds["term"] = f"{most:.12g}"
        bounds.update(self._given_bounds)
        inputs["reward"].value, inputs["reward"].disabled = bounds.get(kind, ""), kind not in bounds
        if kind == "term":
            self._ticks.tick_only("terms", term)
        self._show_draft()

    @on(Rows.Chosen, "KindList")
    def _kind_chosen(self) -> None:
        self.focus_next()

    def _promotion(self) -> Promotion:
        kind, ticks = self._kinds.kind, self._ticks
        name, about, reward, start = (field.value.strip() for field in self._inputs.values())
        try:
            bound = float(reward) if kind in ("good", "cheat", "term") else None
        except ValueError:
            raise InputError("The reward must be a number.") from None
        if not (start or "0").isdecimal() or len(start) > 9:
            raise InputError("'from step' must be the number of a step.")
        if kind == "term" and not ticks.ticked("terms"):
            raise InputError("No term is ticked.", "Tick the term that paid wrongly.")
        return Promotion(
            name,
            about,
            min_reward=bound if kind == "good" else None,
            max_reward=bound if kind == "cheat" else None,
            same_as_fresh=kind == "leak",
            from_step=int(start or 0),
            terms=() if kind == "term" else ticks.ticked("terms"),
            max_terms=dict.fromkeys(ticks.ticked("terms"), bound or 0.0) if kind == "term" else {},
            observations=tuple(map(int, ticks.ticked("observations"))),
            state_paths=ticks.ticked("final state"),
        )

    def _draft(self, promotion: Promotion) -> Draft:
        earlier = self._opened.store.earlier(self._recording.session) if promotion.same_as_fresh else self._needed
        return draft_task(self._opened, self._recording, promotion, earlier)

    @on(Input.Changed)
    @on(TickList.Changed)
    def _edited(self) -> None:
        self._show_draft()

    @work(exclusive=True, group="preview")
    async def _show_draft(self) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        try:
            promotion = self._promotion()
            draft = await in_thread(lambda: self._draft(promotion))
        except WorkbenchError as error:
            self._preview.set_blocks([])
            self._say(error_text(error))
            return
        self._set_preview(draft)
        if not self._saving and not (self._tried and self._tried[0] == promotion):
            self._say(self._standing(draft))

    def _set_preview(self, draft: Draft) -> None:
        self._preview.set_blocks(map(_yaml_block, draft.text.rstrip("\n").split("\n")))

    def _standing(self, draft: Draft) -> Content:
        recording = self._recording
        earned = display.badge(recording.session.outcome) + " " + display.number(recording.session.reward)
        taken = display.line("a task has this name already", display.WARN) if os.path.lexists(draft.path) else None
        place = display.line(self._opened.workspace.shorten(draft.path), display.MUTED)
        is_proposed = self._kinds.kind == "cheat" and self._inputs["reward"].value == f"{self._proposal.reward:.12g}"
        reason = display.plain(f"At most {self._proposal.reward:g}. {self._proposal.reason}") if is_proposed else None
        return display.joined(display.joined(earned, taken), reason, place, separator="\n")

    def _say(self, status: Content) -> None:
        self.query_one("#status", Static).update(status)

    @on(Input.Submitted)
    @on(Button.Pressed, "#confirm")
    def action_save(self) -> None:
        if not self._saving:
            self._saving = True
            self._replay_and_save()

    @work
    async def _replay_and_save(self) -> None:
        try:
            await self._proposing.wait()  # Or a cheat could be saved with a bound that is about to be replaced.
            promotion = self._promotion()
            if self._tried is None or self._tried[0] != promotion:
                self._say(display.hint("Replaying it on a fresh instance… `esc` cancels."))
                draft, trial = await until_stopped(self._stop, lambda: self._try(promotion))
                self._tried = promotion, draft, trial
                self._set_preview(draft)
                if trial.verdict == "does_not_repeat" or trial.unchecked:
                    self._say(_verdict(trial))
                    return
            # Success is shown only once the file is written, since the user may quit on reading it.
            self._say(display.hint("Saving…"))
            await self._save(*self._tried[1:])
        except Cancelled:
            pass
        except WorkbenchError as error:
            self._say(error_text(error))
        finally:
            self._saving = False

    def _try(self, promotion: Promotion) -> tuple[Draft, Trial]:
        draft, trial, earlier = draft_and_try(self._opened, self._recording, promotion)
        if not promotion.same_as_fresh:
            self._needed = earlier
        return draft, trial

    async def _save(self, draft: Draft, trial: Trial) -> None:
        place = self._opened.workspace.shorten(draft.path)
        try:
            await in_thread(lambda: save_draft(self._opened, draft))
        except AlreadyExists:
            question = display.plain(f"{place} exists already. Replace it?")
            if not await self.app.push_screen_wait(ConfirmDialog("Replace the task", question, "Replace")):
                self._say(display.hint("Not saved. Give it another name."))
                self._inputs["name"].focus()
                return
            await in_thread(lambda: save_draft(self._opened, draft, replace=True))
        good = trial.verdict == "green"
        message = "\n".join([f"Wrote {place}", *(display.line(each, limit=200).plain for each in trial.lines()[:2])])
        self.notify(message, severity="information" if good else "warning", markup=False)
        self.close(draft.path)


def _verdict(trial: Trial) -> Content:
    first, *rest = trial.lines()
    again = display.hint("`^j` saves it as it is.")
    # The next step comes before the details, which may not all fit.
    lead = display.joined(display.line(first, f"bold {_VERDICT_STYLES[trial.verdict]}", 200), again, separator=" ")
    return display.joined(lead, *(display.line(line, limit=200) for line in rest[:4]), separator="\n")


def _yaml_block(text: str) -> Block:
    match = _YAML_LINE.fullmatch(text)
    lead, key, rest = match.groups() if match else ("", "", text)
    dashes = lead.lstrip()
    body = Content.assemble(
        display.plain(dashes, display.MUTED), display.plain(key, display.PRIMARY), display.plain(rest)
    )
    return Block(body, indent=min(12, len(lead) - len(dashes)))
