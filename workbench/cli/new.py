from __future__ import annotations

import click

from workbench.cli.options import json_option
from workbench.cli.output import print_json, say


@click.command("new")
@click.argument("name")
@click.option("--from", "copy_of", metavar="BUNDLED", help="Copy this bundled environment instead.")
@json_option
def command(name: str, copy_of: str | None, as_json: bool) -> None:
    """Create a small working environment in environments/NAME."""
    from workbench.play.scaffold import create_environment
    from workbench.targets.workspace import Workspace

    folder = create_environment(Workspace.find(), name, copy_of)
    if as_json:
        print_json({"environment": name, "folder": str(folder)})
    else:
        say(f"Wrote {folder}\nNext: workbench play {name}")
