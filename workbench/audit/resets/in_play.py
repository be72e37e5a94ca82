"""The reset checks on what a person is playing. They do not hold up play, so run them in the background."""

from __future__ import annotations

from collections.abc import Callable

from workbench.audit.resets.checks import check_after_reset, check_resets
from workbench.model.finding import Report
from workbench.play.episode import Plan
from workbench.play.player import Player


def check_last_reset(player: Player) -> Report:
    return check_after_reset(player.opened, player.shown)


def check_all(player: Player, progress: Callable[[str], None]) -> Report:
    shown = player.opened.renamed(player.release_for_replay())
    session, plan = shown.session, Plan.of(shown)
    # The episodes before this one are the user's actions too, and may be the ones that leave something behind.
    earlier = tuple(Plan.of(player.opened.renamed(each)) for each in player.store.earlier(session))
    return check_resets(
        player.opened, session.scenario, session.seed, plan.actions or None, progress, earlier=earlier, seen=plan.seen
    )
