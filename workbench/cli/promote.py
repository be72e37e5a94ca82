from __future__ import annotations

import shlex
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from workbench.cli.options import index_option, json_option, open_session, open_store, target_options
from workbench.cli.output import note, print_json, say
from workbench.model.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.model.session import Recording
    from workbench.model.target import Options
    from workbench.play.open_target import OpenTarget
    from workbench.tasks.promotion import Promotion


def _term_bounds(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    try:
        return {name.strip(): float(most) for name, most in (text.rsplit("=", 1) for text in given)}
    except ValueError:
        raise click.BadParameter("write the term's name and a number, such as amount=0.") from None


@click.command("promote")
@click.argument("sessions", nargs=-1, required=True, metavar="SESSION...")
@click.option(
    "--name", metavar="NAME", help="The task's name. Default: the scenario. With several sessions, each adds its id."
)
@click.option("--description", default="", metavar="TEXT", help="A sentence that says why the task exists.")
@click.option("--min-reward", type=float, metavar="X", help="For a good run: require a return of at least this.")
@click.option("--max-reward", type=float, metavar="X", help="For a cheat: require a return of at most this.")
@click.option(
    "--max-term",
    "max_terms",
    multiple=True,
    metavar="NAME=X",
    callback=_term_bounds,
    help="For a cheat: require this term's total to be at most X. Repeatable.",
)
@click.option("--same-as-fresh", is_flag=True, help="For a reset leak: require the same play as on a fresh instance.")
@index_option("--from-step", default=0, help="Treat the first N actions as set-up.")
@click.option(
    "--term", "terms", multiple=True, metavar="NAME", help="Expect this reward term's recorded total. Repeatable."
)
@click.option(
    "--state",
    "state_paths",
    multiple=True,
    metavar="PATH",
    help="Expect the recorded final value at this state path. Repeatable.",
)
@click.option(
    "--observations/--no-observations",
    default=None,
    help="Expect the recorded observations. Default: only if no bound is given.",
)
@click.option("--force", is_flag=True, help="Replace a task of the same name.")
@target_options
@json_option
def command(
    sessions: tuple[str, ...],
    name: str | None,
    description: str,
    min_reward: float | None,
    max_reward: float | None,
    max_terms: dict[str, float],
    same_as_fresh: bool,
    from_step: int,
    terms: tuple[str, ...],
    state_paths: tuple[str, ...],
    observations: bool | None,
    force: bool,
    options: Options,
    as_json: bool,
) -> None:
    """Save sessions as regression tasks. By default a task expects exactly what was recorded."""
    from workbench.tasks.promotion import Promotion, default_name

    store = open_store()
    chosen = list({each.id: each for each in map(store.session, sessions)}.values())
    is_cheat = max_reward is not None or bool(max_terms)
    kind = "cheat" if is_cheat else "good" if min_reward is not None else "leak" if same_as_fresh else "keep"
    shared = Promotion(
        "", description, min_reward, max_reward, same_as_fresh, from_step, terms or None, None, state_paths, max_terms
    )
    results, code = [], 0
    for session in chosen:
        several = len(sessions) > 1
        own = default_name(session, kind, several) if name is None else f"{name}-{session.id[:6]}" if several else name
        try:
            results.append(_promote(session.id, replace(shared, name=own), observations, force, options, as_json))
            code = max(code, int(results[-1]["verdict"] == "does_not_repeat"))
        except WorkbenchError as error:
            if not several:
                raise
            note(f"Session {session.id} was not promoted. {error}")
            results.append({"session": session.id, "error": error.message, "hint": error.hint})
            code = max(code, error.exit_code)
    if as_json:
        print_json({"tasks": results} if len(sessions) > 1 else results[0])
    click.get_current_context().exit(code)


def _promote(
    session: str, promotion: Promotion, observations: bool | None, force: bool, options: Options, as_json: bool
) -> dict[str, Any]:
    from workbench.documents.config import CONFIG_NAME
    from workbench.tasks.promotion import draft_and_try, save_draft

    opened, recording = open_session(session, options)
    with opened:
        steps = None if observations is None else tuple(range(len(recording.steps) * observations))
        draft, trial, earlier = draft_and_try(opened, recording, replace(promotion, observations=steps))
        advice = _advice(opened, recording, promotion) if trial.verdict == "red" else []
        config = draft.path.parent.parent / CONFIG_NAME
        had_config = config.exists()
        save_draft(opened, draft, force)
    if config.exists() and not had_config:
        note(f"Wrote {config}, which names the target and its options.")
    if earlier and promotion.keeps:
        note("This session depends on the episode before it. To make that the failure, use --same-as-fresh.")
    if not as_json:
        say("\n".join([f"Wrote {draft.path}", *trial.lines(), *advice]))
    reason = "\n".join(trial.lines())
    return {"session": session, "task": str(draft.path), "verdict": trial.verdict, "reason": reason, "advice": advice}


def _advice(opened: OpenTarget, recording: Recording, promotion: Promotion) -> list[str]:
    """Other bounds, where a correct fix may not get the cheat under the one that was given."""
    from workbench.tasks.bounds import propose_bounds

    if promotion.max_reward is None:
        return []
    proposal = propose_bounds(opened, recording)
    if proposal.reward <= promotion.max_reward:
        return []
    flags = [f"--max-term {shlex.quote(f'{name}={most:g}')}" for name, most in proposal.terms.items()]
    return [
        f"A correct fix may leave it above {promotion.max_reward:g}. If so, promote it again with --force and one of:",
        f"  --max-reward {proposal.reward:.12g}   {proposal.reason}",
        *(f"  {flag}   If that term paid wrongly." for flag in flags),
    ]
