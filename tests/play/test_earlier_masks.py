"""A masked id is carried into the earlier episodes that replays, tasks and reset checks play first."""

import pytest

from workbench.model.masks import Masks
from workbench.play.replay import replay
from workbench.play.trials import Condition, Run, Runner
from workbench.tasks.file import parse_task
from workbench.tasks.promotion import Promotion, draft_task
from workbench.tasks.runner import run_task

TICKETS = """
import os
from workbench import Environment, check, tool

class Tickets(Environment):
    closed = 0

    def reset(self):
        self.ticket = "T-" + os.urandom(4).hex()
        return self.ticket

    @tool
    def resolve(self, ticket: str):
        self.closed += ticket == self.ticket

    @check
    def count(self):
        return self.closed
"""


@pytest.fixture
def leak(open_target, write):
    """The target, an episode that resolves its ticket, and the next one, which is paid for that."""
    write("environments/tickets/environment.py", TICKETS)
    opened = open_target("tickets")
    opened.add_masks(Masks(patterns=("T-[0-9a-f]{8}",)))
    with opened.begin() as first:
        first.play(map(first.parse, (f"resolve {first.recording.steps[0].observation}", "finish")))
        second = first.reset(None, 0).keep(opened.store, "run")
        second.finish()
    return opened, first.recording, second.recording


def test_a_leak_that_needs_a_masked_id_repeats(leak):
    opened, _, second = leak
    result = replay(opened, opened.store.load(second.session.id))
    assert (result.verdict, result.reward) == ("same", 1)


def test_a_reset_check_repeats_the_leak(leak):
    opened, first, second = leak
    again = Runner(opened).again(Run.of(second), Condition((Run.of(first).plan,)))
    assert again.recording.session.reward == 1


def test_a_task_repeats_the_leak_and_a_set_up_that_names_the_id(leak):
    opened, first, second = leak
    for draft in (
        draft_task(opened, second, Promotion("t", max_reward=0), [first]),
        draft_task(opened, first, Promotion("t", max_reward=0, from_step=1)),
    ):
        result = run_task(parse_task(draft.text, draft.path), opened)
        assert (result.status, result.reward) == ("failed", 1), draft.text
