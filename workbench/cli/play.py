from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.models import seat_options
from workbench.cli.options import file_option, has_consent, index_option, start_options, target_options
from workbench.cli.screen import show

if TYPE_CHECKING:
    from workbench.agents.policies import AgentPlan
    from workbench.model.target import Options


@click.command("play")
@click.argument("target", required=False)
@click.option("--session", metavar="ID", help="Resume a stored session, or watch a session that is still being played.")
@file_option("--task", help="Play a task's actions, and then take over.")
@index_option("--step", help="The step of the session or task to start at.")
@click.option("--setup-only", is_flag=True, help="With --task, take over right after the task's set-up.")
@start_options
@target_options
@seat_options
def command(
    target: str | None,
    session: str | None,
    task: Path | None,
    step: int | None,
    setup_only: bool,
    scenario: str | None,
    seed: int,
    options: Options,
    plan: AgentPlan | None,
) -> None:
    """Play an environment as the agent, with its hidden state and reward on screen."""
    from workbench.play.open_target import OpenTarget
    from workbench.play.player import Player
    from workbench.targets import consent
    from workbench.targets.workspace import Workspace

    if [target, session, task].count(None) != 2:
        raise click.UsageError("Give one of TARGET, --session and --task.")
    if target is None and (scenario is not None or seed):
        raise click.UsageError("A session or task has its own scenario and seed.")
    if (target is not None and step is not None) or (setup_only and task is None):
        raise click.UsageError("--step goes with --session or --task, and --setup-only with --task.")
    workspace = Workspace.find()
    # The worker starts here, so that it loads while Textual is being imported.
    if target is not None:
        player = Player.for_target(OpenTarget(workspace, target, options), scenario, seed)
    elif task is not None:
        from workbench.tasks.opening import player_for_task

        player = player_for_task(task, workspace, step, setup_only, options)
    else:
        player = Player.for_session(workspace, session or "", step, resume=True, options=options)
    if not has_consent():
        consent.answer_with(None)  # The screen asks with a dialog.
    show(player, plan)
