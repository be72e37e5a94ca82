"""Asking at the terminal about a write that was refused."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import click

from workbench.model.errors import InputError, WorkbenchError
from workbench.model.text import visible
from workbench.targets.permissions import RefusedWrite
from workbench.targets.sharing import ALLOW_WRITES

_MAY_SPEND = ("--model", "--ask-judges")


def ask_and_start_again(question: WorkbenchError) -> NoReturn:
    """After a yes the command starts again, because a running process cannot be given more access."""
    if not (isinstance(question, RefusedWrite) and sys.stdin.isatty() and sys.stderr.isatty()):
        raise question from None
    if not click.confirm(f"\r\x1b[K{visible(question.message)} Allow that from now on?", err=True):
        raise InputError(
            "Stopped, since the write is not allowed.", "Have the environment use relative paths or tempfile."
        )
    question.grant()
    if any(word.startswith(_MAY_SPEND) or word == "-" for word in sys.argv):
        raise InputError("The write is allowed now.", "Run the command again.")
    sys.stdout.flush()
    # Also as a variable, so that the question does not come back where the answer could not be kept.
    allowed = os.pathsep.join(filter(None, (os.environ.get(ALLOW_WRITES), question.place)))
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {ALLOW_WRITES: allowed})
