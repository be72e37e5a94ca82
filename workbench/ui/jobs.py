"""What screens share when they call the core: errors as dialogs, cancellation, and results as they come."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from textual.dom import DOMNode

from workbench.model.cancellation import cancellable, raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.targets.consent import NeedsConsent
from workbench.ui import display
from workbench.ui.background import in_thread

if TYPE_CHECKING:
    from workbench.play.player import Player
    from workbench.store.sessions import Store
    from workbench.targets.workspace import Workspace

T = TypeVar("T")

_BATCH_SECONDS = 0.1


class AppServices(Protocol):
    """What screens use of the app. They cannot import its class, because it imports them."""

    workspace: Workspace

    @property
    def store(self) -> Store: ...

    def play(self, player: Player) -> None: ...


def app_of(node: DOMNode) -> AppServices:
    return cast(AppServices, node.app)


async def ask_consent(node: DOMNode, question: NeedsConsent, otherwise: str = "") -> bool:
    """Put the question to the user, and record a yes. `otherwise` says what happens after a no."""
    from workbench.ui.screens.dialog import ConfirmDialog

    lasts = "A yes is remembered for later runs." if question.lasting else ""
    text = display.joined(
        display.plain(question.message), display.hint(f"{lasts} {otherwise}".strip()), separator="\n\n"
    )
    if agreed := bool(await node.app.push_screen_wait(ConfirmDialog("Allow this?", text, "Allow"))):
        question.grant()
    return agreed


async def attempt(
    node: DOMNode, failure_heading: str, work: Callable[[], T], stop: threading.Event | None = None
) -> T | None:
    """The result of the work, done on a thread, or None if it failed (a dialog says why) or the user declined it."""
    from workbench.targets.choosing import SeveralEnvironments

    try:
        return await until_stopped(stop or threading.Event(), work)
    except NeedsConsent as question:
        return await attempt(node, failure_heading, work, stop) if await ask_consent(node, question) else None
    except SeveralEnvironments as several:
        from workbench.ui.screens.dialog import ChoiceDialog

        dialog = ChoiceDialog("Which environment?", several.question, several.targets)
        if (target := await node.app.push_screen_wait(dialog)) is None:
            return None
        choose = several.choose

        def with_the_choice() -> T:
            choose(target)
            return work()

        return await attempt(node, failure_heading, with_the_choice, stop)
    except (WorkbenchError, OSError) as error:
        from workbench.ui.screens.dialog import ErrorDialog

        shown = error if isinstance(error, WorkbenchError) else WorkbenchError(str(error))
        node.app.push_screen(ErrorDialog(failure_heading, shown))
        return None


def open_for_play(node: DOMNode, make: Callable[[], Player]) -> None:
    """Make a player on a thread and show it. A second request while one is under way is dropped."""

    async def open_it() -> None:
        if player := await attempt(node, "Cannot open it", make):
            app_of(node).play(player)

    if not any(worker.group == "open" and not worker.is_finished for worker in node.workers):
        node.run_worker(open_it(), group="open")


async def until_stopped(stop: threading.Event, work: Callable[[], T]) -> T:
    """The result of work done on a thread. Setting the event interrupts it, and it raises Cancelled."""

    def stoppable() -> T:
        with cancellable(stop):
            return work()

    return await in_thread(stoppable)


async def stream(stop: threading.Event, produce: Callable[[], Iterable[T]]) -> AsyncIterator[list[T]]:
    """What is produced on a thread, in batches, so that quick results cost few redraws."""
    ready: deque[T] = deque()

    def collect() -> None:
        for item in produce():
            ready.append(item)
            raise_if_cancelled()

    collecting = asyncio.ensure_future(until_stopped(stop, collect))
    try:
        while ready or not collecting.done():
            await asyncio.wait([collecting], timeout=_BATCH_SECONDS)
            if batch := [ready.popleft() for _ in range(len(ready))]:
                yield batch
        collecting.result()
    finally:
        collecting.cancel()
