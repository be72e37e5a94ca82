"""Lending the terminal to pdb, whose prompts arrive on the thread that is playing a step."""

from __future__ import annotations

import contextlib
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from textual.app import App, SuspendNotSupported

from workbench.drivers.conversation import Terminal
from workbench.model.text import visible

_GREETING = "\nPaused in pdb. 'c' goes back to the workbench; 'help' lists the commands."


@contextlib.contextmanager
def lent_terminal(app: App[Any], cancel: Callable[[], None]) -> Iterator[Terminal]:
    """For use on a worker thread. The screen is suspended from the first prompt until the block ends."""
    prompts: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    begun, over = threading.Event(), threading.Event()

    def converse() -> None:
        print(_GREETING, flush=True)
        while True:
            try:
                if (output := prompts.get()) is None:
                    return
                answers.put(_ask(output))
            except KeyboardInterrupt:
                cancel()
                return

    def hold() -> None:
        try:
            with contextlib.nullcontext() if app.is_headless else app.suspend(), _interruptible():
                converse()
        except SuspendNotSupported:
            app.notify("This terminal cannot be handed to pdb.", severity="warning")
        finally:
            over.set()
            answers.put(None)

    def terminal(output: str) -> str | None:
        if over.is_set():
            return None
        prompts.put(output)
        if not begun.is_set():
            begun.set()
            app.call_later(hold)
        return answers.get()

    try:
        yield terminal
    finally:
        prompts.put(None)


def _ask(output: str) -> str | None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  Importing it gives input() editing and history.
    text, newline, prompt = visible(output).rpartition("\n")
    print(text + newline, end="", flush=True)
    while True:
        try:
            return input(prompt)
        except EOFError:
            return None
        except KeyboardInterrupt:
            print()


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio takes Ctrl+C as an order to end the whole app."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
