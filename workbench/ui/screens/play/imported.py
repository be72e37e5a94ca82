"""Going on from a rollout that a trainer saved, which needs an environment to replay it on."""

from __future__ import annotations

from collections.abc import Callable

from workbench.formats.rollouts.recovery import Recovery, earlier_replay, recover
from workbench.model.cancellation import Cancelled
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Session
from workbench.play.open_target import OpenTarget
from workbench.ui.screens.dialog import PromptDialog
from workbench.ui.screens.play import notices
from workbench.ui.screens.play.base import PlayBase

_ADVICE = "The rollout's file holds no code or hidden state. Name the environment to replay it on, such as my_env.py."


def replay_then(screen: PlayBase, rollout: Session, then: Callable[[], object]) -> None:
    """Shows the rollout's replay in its place. The environment is that of the run's last replay, or is asked for."""
    player = screen.player

    def replay(source: Session | str) -> None:
        def work() -> Recovery:
            if isinstance(source, str):
                opened = OpenTarget(player.workspace, source, store=player.store)
            else:
                opened = OpenTarget.for_session(player.workspace, source, store=player.store)
            with opened:
                [found] = recover(opened, [rollout.id], jobs=1)
            if found.replay is None:
                raise InputError(" ".join(found.result.lines))
            player.show_on_own_target(found.replay)
            return found

        def failed(error: WorkbenchError) -> None:
            if not isinstance(error, Cancelled):
                ask(source if isinstance(source, str) else source.target, f"That did not work: {error}")

        screen.perform("Replaying the rollout", work, replayed, failed)

    def ask(target: str, advice: str) -> None:
        dialog = PromptDialog("Which environment was this played on?", advice, "Replay", target)
        screen.app.push_screen(dialog, lambda typed: replay(typed) if typed else None)

    def replayed(found: Recovery) -> None:
        told = f"Replayed on {player.shown.session.target}, which"
        if found.result.verdict == "same":
            screen.announce(notices.told(f"{told} agrees with the file."))
        else:  # What follows may cover the banner.
            differs = f"{told} differs from the file: {'; '.join(found.result.lines[:2])}"
            screen.notify(differs, severity="warning", timeout=20, markup=False)
        then()

    earlier, fitted = earlier_replay(player.store, rollout)
    if earlier and fitted:
        replay(earlier)
    else:
        ask(earlier.target if earlier else "", _ADVICE)
