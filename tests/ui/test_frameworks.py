"""What other frameworks bring: seats, conversations, notes, and a reward beside a failed grader."""

from __future__ import annotations

import pytest

from tests.ui.play_support import NARROW, WIDE, playing
from workbench.formats.conversation import conversation_text
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.session import Recording, Session
from workbench.model.step import Step, StepError, Term
from workbench.play.player import Player
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

DUEL = [
    Step(0, None, "white holds an ace", seat="white"),
    Step(1, Action(say="raise"), "black holds a two", seat="black"),
    Step(2, Action(say="fold", seat="black"), "game over", 1.0, True, rewards={"white": 1.0, "black": -1.0}),
]
CHAT = [{"role": "system", "content": "Be brief.\n[/bold]"}, {"role": "user", "content": "What is 3 + 4?"}]


def stored(root, steps, **description):
    recording = Recording(Session("abc", "absent"), Description("absent", "test", **description), None)
    for step in steps:
        recording.append(step)
    workspace = Workspace(root)
    store = Store(workspace.database)
    store.add(recording)
    store.close()
    return Player.for_session(workspace, "abc")


@pytest.mark.slow
@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_each_seat_sees_only_what_it_was_sent_and_did(tmp_path, size):
    async with playing(tmp_path, stored(tmp_path, DUEL, seats=("white", "black")), size) as seat:
        transcript = seat.screen.view.transcript
        assert transcript.text.split("\n") == ["black holds a two", "", "› say fold", "game over"]
        assert "return white: 1.00, black: -1.00" in seat.text and "1 white› say" in seat.text
        await seat.press("S")
        assert transcript.text.split("\n") == ["white holds an ace", "", "› say raise", "", "game over"]
        await seat.press("S", "S", "[", "[")
        assert transcript.text == "white holds an ace" and "seat white · S next" in seat.text


def test_the_command_names_the_seats(workspace, cli):
    stored(workspace.root, DUEL, seats=("white", "black")).close()
    shown = cli("sessions", "show", "abc").out
    assert "to seat black:" in shown and "return seat white 1.00, seat black -1.00" in shown


@pytest.mark.slow
async def test_messages_read_as_a_conversation_and_notes_are_shown(tmp_path):
    notes = ("The server keeps its state to itself. " * 14, "Open its source instead.")
    async with playing(tmp_path, stored(tmp_path, [Step(observation=CHAT)], notes=notes)) as seat:
        assert seat.screen.view.transcript.text == "system\nBe brief.\n[/bold]\nuser\nWhat is 3 + 4?"
        assert "instead." in seat.text
        await seat.press("6")
        assert notes[1] in seat.text and "user: What is 3 + 4?" in seat.text


def test_a_conversation_hides_nothing():
    parts = [{"type": "text", "text": "Look."}, {"type": "image", "url": "u"}]
    messages = [{"role": "user", "content": parts}, {"role": "assistant", "content": None, "tool_calls": [1]}]
    assert conversation_text(messages) == 'user: Look.\n{"type": "image", "url": "u"}\nassistant: tool_calls: [1]'
    assert conversation_text([{"role": "admin", "name": "Ada"}]) is None


@pytest.mark.slow
async def test_a_failed_grader_is_shown_with_the_number_that_the_trainer_gets(tmp_path):
    broken = Term("judge", None, status="error", error=StepError("grader", "KeyError: 'answer'"))
    steps = [Step(observation="?"), Step(1, Action(say="7"), None, 0.25, True, terms=(broken,))]
    async with playing(tmp_path, stored(tmp_path, steps)) as seat:
        await seat.press("3")
        for text in ("grader error · return 0.25", "! +0.25", "KeyError", "the trainer gets 0.25"):
            assert text in seat.text
