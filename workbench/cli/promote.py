from __future__ import annotations

from typing import TYPE_CHECKING

import click

from workbench.cli.options import json_option, open_session, target_options

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.command("promote")
@click.argument("session")
@click.option("--name", required=True, metavar="NAME", help="The task's name.")
@click.option("--description", default="", metavar="TEXT", help="What the task protects.")
@click.option("--min-reward", type=float, metavar="X", help="A good run: it must earn at least this.")
@click.option("--max-reward", type=float, metavar="X", help="A cheat: it must earn at most this.")
@click.option("--same-as-fresh", is_flag=True, help="A leak: it must play as it does on a fresh instance.")
@click.option(
    "--from-step", type=click.IntRange(min=0), default=0, metavar="N", help="Make the first N actions set-up."
)
@click.option("--term", "terms", multiple=True, metavar="NAME", help="Pin this term's total. Repeatable.")
@click.option(
    "--state", "state_paths", multiple=True, metavar="PATH", help="Pin the final value at this state path. Repeatable."
)
@click.option("--observations/--no-observations", default=None, help="Pin observations. Default: only without bounds.")
@click.option("--force", is_flag=True, help="Replace a task of the same name.")
@target_options
@json_option
def command(
    session: str,
    name: str,
    description: str,
    min_reward: float | None,
    max_reward: float | None,
    same_as_fresh: bool,
    from_step: int,
    terms: tuple[str, ...],
    state_paths: tuple[str, ...],
    observations: bool | None,
    force: bool,
    options: Options,
    as_json: bool,
) -> None:
    """Write a session as a regression task. Without bounds, it pins what was recorded."""
    from workbench.cli.output import note, print_json, say
    from workbench.tasks.promotion import Promotion, draft_task, episodes_it_needs, save_draft, try_draft

    bench, recording = open_session(session, options)
    steps = None if observations is None else tuple(range(len(recording.steps) * observations))
    promotion = Promotion(
        name, description, min_reward, max_reward, same_as_fresh, from_step, terms or None, steps, state_paths
    )
    earlier = bench.store.earlier(recording.session) if same_as_fresh else episodes_it_needs(bench, recording)
    draft = draft_task(bench, recording, promotion, earlier)
    trial = try_draft(bench, recording, draft)
    save_draft(bench, draft, force)
    if earlier and promotion.keeps:
        note("This session depends on the episode before it. To make that the failure, use --same-as-fresh.")
    if as_json:
        print_json({"task": str(draft.path), "verdict": trial.verdict, "reason": "\n".join(trial.lines())})
    else:
        say("\n".join([f"Wrote {draft.path}", *trial.lines()]))
    click.get_current_context().exit(int(trial.verdict == "does_not_repeat"))
