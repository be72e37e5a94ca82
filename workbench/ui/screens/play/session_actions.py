"""Making use of a session: promoting, comparing and annotating it."""

from __future__ import annotations

from dataclasses import replace

from workbench.model.session import Recording, Session
from workbench.play.open_target import OpenTarget
from workbench.ui.screens.play.controller import Controller, key


class SessionActions(Controller):
    TITLE = "This session"
    BINDINGS = [
        key("p,f9", "promote", "Promote", "Keep this session as a regression task.", show=True),
        key("C", "compare", "Compare", "Compare with the branch under the cursor, or else with this session's parent."),
        key("a", "annotate", "Note and tags", "Write a note, or tag it."),
    ]

    def action_promote(self) -> None:
        def promote(opened: OpenTarget) -> None:
            from workbench.ui.screens.promote import PromoteDialog

            if self.screen.recording is not None:
                self.screen.app.push_screen(PromoteDialog(opened, self.screen.recording))

        if not self.replays_first(self.action_promote):
            self.screen.with_opened(promote)

    def action_compare(self) -> None:
        if (recording := self.screen.recording) is None:
            return
        session, relative = recording.session, self.view.timeline.relative
        children = [each.id for each in self.screen.family.sessions if each.parent == session.id]
        other = relative.session.id if relative else session.parent or next(reversed(children), session.previous)
        if other is None:
            self.screen.notify("This session has no branch to compare with. Press b or e on a step to make one.")
            return

        def compare(loaded: Recording) -> None:
            from workbench.ui.screens.compare import CompareScreen

            older, newer = sorted((loaded, recording), key=lambda each: each.session.created_at)
            self.screen.app.push_screen(CompareScreen(older, newer))

        self.screen.perform("Opening the session", lambda: self.player.store.load(other), compare)

    def action_annotate(self) -> None:
        from workbench.ui.screens.annotate import AnnotateDialog

        if (recording := self.screen.recording) is None:
            return

        def annotated(saved: Session | None) -> None:
            def keep() -> None:
                if saved is not None:
                    recording.session = replace(recording.session, note=saved.note, tags=saved.tags)

            # Queued, because a running step also replaces `recording.session`.
            self.screen.perform(
                "Saving the note", keep, lambda _: self.screen.select(self.screen.index), droppable=False
            )

        self.screen.app.push_screen(AnnotateDialog(recording.session), annotated)
