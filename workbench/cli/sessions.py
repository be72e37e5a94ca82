from __future__ import annotations

import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import session_lists
from workbench.cli.options import jobs_option, json_option, open_store, target_options
from workbench.cli.output import indented, note, print_json, say, table
from workbench.formats.writers import WRITERS
from workbench.model.errors import InputError
from workbench.model.values import show_number

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.group("sessions")
def command() -> None:
    """The library of recorded sessions. Any unique prefix of an id will do."""


for _each in (session_lists.list_sessions, session_lists.search, session_lists.stats):
    command.add_command(_each)


@command.command("show")
@click.argument("session")
@click.option(
    "--state", "state_step", type=click.IntRange(min=0), metavar="STEP", help="Add the whole state after this step."
)
@click.option(
    "--why",
    is_flag=False,
    flag_value="",
    metavar="[TERM]",
    help="Explain the reward, or one term of it, by replaying the session and tracing the code.",
)
@click.option("--step", "traced_step", type=click.IntRange(min=1), metavar="STEP", help="With --why: trace this step.")
@target_options
@json_option
def show(
    session: str, state_step: int | None, why: str | None, traced_step: int | None, options: Options, as_json: bool
) -> None:
    """Show a session step by step. Only --why needs its environment."""
    from workbench.cli.transcript import print_grades, print_heading, print_result, print_step
    from workbench.model.target import Options

    if why is not None:
        from workbench.cli.why import print_why

        if state_step is not None:
            raise click.UsageError("Give --why or --state, not both.")
        print_why(session, why, traced_step, options, as_json)
        return
    if (traced_step, options) != (None, Options()):
        raise click.UsageError("Those options are for a trace: add --why.")
    store = open_store()
    recording = store.load(session)
    if state_step is not None and state_step >= len(recording.steps):
        raise InputError(f"The session has no step {state_step}.", f"Its steps are 0 to {len(recording.steps) - 1}.")
    state = {} if state_step is None else {"state": recording.state_at(state_step)}
    if as_json:
        print_json(
            {**recording.to_json(), "grades": [each.to_json() for each in store.grades(recording.session.id)], **state}
        )
        return
    print_heading(recording)
    for step in recording.steps:
        print_step(recording, step)
    print_result(recording)
    print_grades(store.grades(recording.session.id))
    if state:
        print_json(state["state"])


@command.command("compare")
@click.argument("left")
@click.argument("right")
@json_option
def compare(left: str, right: str, as_json: bool) -> None:
    """Show where two sessions part: action, observation, terms and state."""
    from workbench.play.side_by_side import side_by_side
    from workbench.targets.workspace import Workspace

    store = open_store()
    both = side_by_side(Workspace.find(), store.load(left), store.load(right))
    if as_json:
        print_json(both.to_json())
        return
    sessions = both.comparison.left.session, both.comparison.right.session
    difference = both.comparison.earliest_difference
    alike = "Actions and rewards" if both.comparison.cut_observation else "Actions, observations and rewards"
    say(f"First difference: {difference}" if difference else f"{alike} are the same.")
    indented("\n".join(map(str, both.uncompared)))
    rows = [
        ("outcome", *(each.outcome for each in sessions)),
        ("return", *(show_number(each.reward) for each in sessions)),
    ]
    table(
        ("", *(each.id for each in sessions)),
        rows + [(f"{name} (unweighted)", *map(show_number, pair)) for name, pair in both.terms.items()],
    )
    if both.final_state:
        say("Final state")
        indented("\n".join(str(each).partition(": ")[2] for each in both.final_state))


@command.command("annotate")
@click.argument("session")
@click.option("--note", metavar="TEXT", help="Replace the note.")
@click.option("--tag", "added", multiple=True, metavar="TAG", help="Add a tag.")
@click.option("--untag", "removed", multiple=True, metavar="TAG", help="Remove a tag.")
@json_option
def annotate(session: str, note: str | None, added: tuple[str, ...], removed: tuple[str, ...], as_json: bool) -> None:
    """Set a session's note and tags."""

    store = open_store()
    tags = [tag for tag in (*store.session(session).tags, *added) if tag not in removed]
    updated = store.annotate(session, note, tags)
    if as_json:
        print_json({"session": updated.id, "note": updated.note, "tags": updated.tags})
    else:
        say(" ".join([updated.id, updated.note, *(f"#{tag}" for tag in updated.tags)]))


@command.command("label")
@click.argument("sessions", nargs=-1, required=True)
@click.argument("label", type=click.Choice(["good", "bad", "none"]))
@click.option("--model", metavar="NAME", help="The model that gave this label. Without it, a person did.")
@json_option
def label_sessions(sessions: tuple[str, ...], label: str, model: str | None, as_json: bool) -> None:
    """Label sessions good or bad, for `calibrate`."""
    from workbench.agents.labels import set_label

    store = open_store()
    ids = list(dict.fromkeys(store.session(prefix).id for prefix in sessions))
    with store.writing():
        for session in ids:
            set_label(store, session, None if label == "none" else label == "good", model)
    by = "model" if model else "person"
    if as_json:
        print_json({"sessions": ids, "label": label, "by": by})
    else:
        say(f"Labelled {label} by a {by}: {', '.join(ids)}")


@command.command("export")
@click.argument("sessions", nargs=-1, required=True)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["workbench", *WRITERS]),
    default="workbench",
    help="; ".join(["Ours, which loses nothing (the default)", *(each.summary for each in WRITERS.values())]) + ".",
)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: standard output.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@json_option
def export(sessions: tuple[str, ...], kind: str, out: Path | None, force: bool, as_json: bool) -> None:
    """Write sessions as one file."""
    from workbench.documents.files import write_file
    from workbench.formats.rollouts.writing import Written
    from workbench.formats.session_file import export_sessions

    store = open_store()
    if kind == "workbench":
        written = Written(export_sessions(store, sessions), [])
    else:
        ids = dict.fromkeys(store.session(prefix).id for prefix in sessions)
        written = pkgutil.resolve_name(WRITERS[kind].function)(map(store.load, ids))
    if out is None or str(out) == "-":
        sys.stdout.write(written.text)
    else:
        write_file(out, written.text, force)
        if as_json:
            print_json({"file": str(out), "not_carried_over": [{"what": loss} for loss in written.losses]})
        else:
            say(f"Wrote {out}")
    if written.losses:
        note("\n  ".join(["Not carried over:", *written.losses]))


@command.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--run", metavar="NAME", help="The name of their run. Default: the file's or folder's name.")
@click.option("--target", metavar="TARGET", help="Replay each on this, to recover hidden state and check its reward.")
@click.option("--scenario", metavar="ID", help="The scenario of them all. Default: by each row's id, else its prompt.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The replays' seed. Default: each row's, else 0.")
@jobs_option
@target_options
@json_option
def import_files(
    paths: tuple[Path, ...],
    run: str | None,
    target: str | None,
    scenario: str | None,
    seed: int | None,
    jobs: int | None,
    options: Options,
    as_json: bool,
) -> None:
    """Add files, or a run's folder, to the library. Without --target, nothing is run.

    Takes exported sessions, chat JSONL, and files of verifiers, prime-rl, ART, verl, TRL, NeMo Gym, Inspect, Harbor
    and AgentEnv.
    """
    from workbench.cli.importing import run_import
    from workbench.model.target import Options

    if target is None and (scenario, seed, jobs, options) != (None, None, None, Options()):
        raise click.UsageError("Those options are for a replay: add --target TARGET.")
    sys.exit(run_import(paths, (run and run.strip()) or None, target, options, scenario, seed, jobs, as_json))


@command.command("delete")
@click.argument("sessions", nargs=-1, required=True)
@click.option("--yes", is_flag=True, help="Do not ask. Without a terminal it never does.")
@json_option
def delete(sessions: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Delete sessions. Other sessions, and tasks made from them, play on as before."""
    from workbench.store.deletion import what_is_kept

    store = open_store()
    ids = list(dict.fromkeys(map(store.id_of, sessions)))
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        click.confirm(f"Delete {', '.join(ids)}?", abort=True, err=True)
    kept = store.delete(*ids)
    if as_json:
        print_json({"deleted": ids, "kept_for": kept})
    else:
        say(f"Deleted {', '.join(ids)}")
        if kept:
            say(what_is_kept(kept))
