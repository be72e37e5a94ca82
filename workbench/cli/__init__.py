"""The `workbench` command. Each subcommand's module is imported only when it is needed."""

from __future__ import annotations

import errno
import gc
import importlib
import os
import sys
from typing import Any

import click

from workbench.model.errors import NeedsPermission, WorkbenchError, suggest
from workbench.model.version import VERSION

_COMMANDS = (
    "play",
    "run",
    "new",
    "capture",
    "inspect",
    "sessions",
    "promote",
    "test",
    "replay",
    "regrade",
    "resets",
    "audit",
    "mutate",
    "agents",
    "grade",
    "judge",
    "calibrate",
    "serve",
    "export",
)
_INTERRUPTED = 130
_DISK_FAULTS: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some disk space, and try again."),
    **dict.fromkeys((errno.EROFS, errno.EACCES), "Check its permissions, or work in a copy that you may write to."),
}


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            if context.resilient_parsing:
                return None
            raise click.UsageError(f"There is no command '{name}'. {suggest(name, _COMMANDS)}", context)
        command: click.Command = importlib.import_module(f"workbench.cli.{name}").command
        return command

    def _invoke_asking(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except NeedsPermission as needed:
            from workbench.cli.permission import ask_and_start_again

            ask_and_start_again(needed.question)

    def invoke(self, context: click.Context) -> Any:
        wants_json = "--json" in context.args
        try:
            return self._invoke_asking(context)
        except click.UsageError as error:
            if wants_json:
                from workbench.cli.output import print_json

                print_json({"error": error.format_message(), "hint": "See --help."})
            raise
        except WorkbenchError as error:
            from workbench.cli.output import report_error

            report_error(error, as_json=context.meta.get("json", False))
            context.exit(error.exit_code)
        except OSError as error:
            if error.errno not in _DISK_FAULTS:
                raise
            from workbench.cli.output import report_error

            place = error.filename or "a file or the output"
            report_error(WorkbenchError(f"Cannot use {place}: {error.strerror}.", _DISK_FAULTS[error.errno]), False)
            context.exit(WorkbenchError.exit_code)
        except KeyboardInterrupt:
            context.exit(_INTERRUPTED)


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="workbench")
@click.pass_context
def cli(context: click.Context) -> None:
    """Play an RL environment as the agent, inspect its state and reward, and keep what you played as a test.

    With no command, opens the home screen.
    """
    if context.invoked_subcommand is None:
        from workbench.cli.screen import show

        show()


def main() -> None:
    # Imports and painting make many objects. At the default threshold, full collections stall frames for 40 ms.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="workbench")
    except BrokenPipeError:
        os._exit(1)
