from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.options import json_option, open_target, target_options
from workbench.cli.output import indented, print_json, say
from workbench.model.text import counted

if TYPE_CHECKING:
    from workbench.model.target import Options

_MOST_SHOWN = 40


@click.command("export")
@click.argument("target")
@click.option(
    "--to",
    "framework",
    required=True,
    type=click.Choice(["verifiers", "hud", "openenv", "agentenv", "hub"]),
    help="The tool to package the environment for.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write, which must be new or empty.",
)
@click.option("--force", is_flag=True, help="Replace an earlier export in that folder.")
@target_options
@json_option
def command(target: str, framework: str, out: Path, force: bool, options: Options, as_json: bool) -> None:
    """Package an SDK environment and its saved tasks for a trainer or the Hub."""
    import shlex

    from workbench.exports import folder
    from workbench.exports.contents import gather
    from workbench.exports.sources import IGNORED, UNUSED

    folder.check_destination(out, force)
    opened = open_target(target, options)
    if opened.resolved.outside and opened.resolved.config.options.args:
        # Its tasks run with the arguments that its own folder gives it.
        opened = open_target(str(opened.resolved.home), options)
    folder.check_apart(out, opened.resolved.launch)
    contents = gather(opened, capture=framework == "hub")
    export = folder.build(framework, contents)
    folder.write(export, out, force)
    if as_json:
        print_json(
            {
                "to": framework,
                "out": str(out),
                "fingerprint": contents.description.fingerprint,
                "scenarios": [start.id for start in contents.starts],
                "packed": list(contents.sources.files),
                "left_behind": [{"file": name, "why": why} for name, why in contents.sources.left.items()],
                "not_carried_over": [{"what": loss.what, "tasks": list(loss.tasks)} for loss in export.losses],
            }
        )
        return
    own, saved = len(contents.starts) - len(contents.runs), len(contents.runs)
    say(f"Exported {contents.name} to {out}: {counted(own, 'scenario')} and {counted(saved, 'saved task')}.")
    sources = contents.sources
    packed = [name + " (git ignores it, but it is used)" * (name in sources.ignored) for name in sources.files]
    left = [f"{name} ({why})" for name, why in sources.left.items()]
    for title, lines in (("Packed", packed), ("Left behind", left)):
        if lines:
            say(f"\n{title}: {counted(len(lines), 'file')}")
            more = [f"and {len(lines) - _MOST_SHOWN:,} more, which --json lists"] * (len(lines) > _MOST_SHOWN)
            indented("\n".join([*lines[:_MOST_SHOWN], *more]))
    if {IGNORED, UNUSED} & {*sources.left.values()}:
        say(
            f"Use was judged from the code, {contents.resets:,} of {counted(own, 'reset')} and the saved tasks.",
            dim=True,
        )
    if export.losses:
        say("\nNot carried over")
        indented("\n".join(f"- {loss}" for loss in export.losses))
    say(f"\nNext: cd {shlex.quote(str(out))} && {export.command}")
