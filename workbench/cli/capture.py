from __future__ import annotations

import sys
from pathlib import Path

import click

from workbench.cli.options import json_option
from workbench.cli.output import note, print_json, say, show_status, table
from workbench.model.text import clip, counted

_MOST_TOOLS_SHOWN = 30
_WORTH_LOGGING = 20 << 20


@click.command("capture")
@click.argument("recording", metavar="FILE.har", type=click.Path(path_type=Path))
@click.option("--name", required=True, metavar="NAME", help="The name of the new environment.")
@click.option("--origin", "origins", multiple=True, metavar="HOST", help="Keep only calls to this origin. Repeatable.")
@json_option
def command(recording: Path, name: str, origins: tuple[str, ...], as_json: bool) -> None:
    """Write an environment that replays a HAR file or an REA folder, in environments/NAME."""
    from workbench.formats.capture import REPORT, capture
    from workbench.targets.workspace import Workspace

    on_terminal, shown = sys.stderr.isatty(), ""
    is_large = recording.is_file() and recording.stat().st_size >= _WORTH_LOGGING

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal shown
        percent = done * 100 // total
        before, shown = shown, f"{stage} {percent if on_terminal else percent // 20 * 20}%"
        if shown != before and on_terminal:
            show_status(shown)
        elif shown != before and is_large:
            note(shown)

    try:
        summary = capture(Workspace.find(), recording, name, origins, progress)
    finally:
        show_status()
    if as_json:
        print_json(summary)
        return
    tools = summary["tools"]
    rows = ((each["name"], clip(f"{each['method']} {each['path']}", 90)) for each in tools[:_MOST_TOOLS_SHOWN])
    table(("tool", "replays"), rows)
    if len(tools) > _MOST_TOOLS_SHOWN:
        say(f"and {len(tools) - _MOST_TOOLS_SHOWN:,} more", dim=True)
    say()
    for origin, count in summary["origins"].items():
        say(f"Kept {counted(count, 'exchange')} with {origin}")
    if len(summary["origins"]) > 1:
        say("To keep fewer origins, add --origin HOST.", dim=True)
    for reason in summary["left_out"]:
        say(f"Left out {reason}")
    dropped, replaced = sum(summary["dropped"].values()), len(summary["replaced"])
    replaced += sum(each["values"] for each in summary["personal"])
    say(f"Scrubbed {counted(dropped, 'header or cookie value')} and {counted(replaced, 'other value')}: see {REPORT}")
    say(f"Wrote {summary['folder']}\nNext: workbench play {name}")
