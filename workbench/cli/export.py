from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.options import json_option, open_target, target_options

if TYPE_CHECKING:
    from workbench.model.target import Options


@click.command("export")
@click.argument("target")
@click.option(
    "--to",
    "framework",
    required=True,
    type=click.Choice(["verifiers", "hud", "openenv", "agentenv", "hub"]),
    help="What to package it for.",
)
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="A new or empty folder.")
@click.option("--force", is_flag=True, help="Replace an earlier export in that folder.")
@target_options
@json_option
def command(target: str, framework: str, out: Path, force: bool, options: Options, as_json: bool) -> None:
    """Package an SDK environment and its saved tasks for a trainer or the Hub."""
    import shlex

    from workbench.cli.output import indented, print_json, say
    from workbench.exports import folder
    from workbench.exports.contents import gather
    from workbench.model.text import counted

    folder.check_destination(out, force)
    bench = open_target(target, options)
    folder.check_apart(out, bench.resolved.launch)
    contents = gather(bench, capture=framework == "hub")
    export = folder.build(framework, contents)
    folder.write(export, out, force)
    if as_json:
        print_json(
            {
                "to": framework,
                "out": str(out),
                "fingerprint": contents.description.fingerprint,
                "scenarios": [start.id for start in contents.starts],
                "not_carried_over": [{"what": loss.what, "tasks": list(loss.tasks)} for loss in export.losses],
            }
        )
        return
    own, saved = len(contents.starts) - len(contents.runs), len(contents.runs)
    say(f"Exported {contents.name} to {out}: {counted(own, 'scenario')} and {counted(saved, 'saved task')}.")
    if export.losses:
        say("\nNot carried over")
        indented("\n".join(f"- {loss}" for loss in export.losses))
    say(f"\nNext: cd {shlex.quote(str(out))} && {export.command}")
