import contextlib

import pytest

from tests.model_server import Raw, calls
from tests.ui.conftest import until
from tests.ui.play_support import NARROW, playing, write_till
from workbench.agents.rollouts import roll_out, scenario_starts
from workbench.agents.seat import ModelSeat, SeatPlan
from workbench.jobs.options import JobOptions
from workbench.llm.endpoint import Endpoint


def add(n):
    return calls(("add", {"n": n}))


@pytest.mark.slow
async def test_a_model_steps_runs_on_is_taken_over_and_is_handed_back(workspace, model):
    write_till(workspace.root)
    model.script += [add(1), add(2), Raw(hangs=True), add(4), "Done.", add(9)]
    async with playing(workspace.root) as seat:
        await seat.press("f3")
        model_name, address, _ = seat.pilot.app.screen.query("Input")
        model_name.value, address.value = "tiny", model.url
        await seat.press("enter")
        await until(seat.pilot, lambda: len(seat.recording.steps) == 2 and not seat.screen.pending)
        assert len(model.requests) == 1

        await seat.pilot.press("ctrl+l")
        await until(seat.pilot, lambda: len(model.requests) == 3)
        await seat.send("add 3")
        assert [step.agent is not None for step in seat.recording.steps[1:]] == [True, True, False]
        await seat.pilot.press("ctrl+l")
        await until(seat.pilot, lambda: seat.recording.ended and not seat.screen.pending)
        assert model.requests[3]["messages"][-1]["content"] == '{"total": 6}'
        stored = seat.screen.player.store.session(seat.recording.session.id)
        assert (stored.reward, stored.agent) == (1, {"name": "tiny", "assisted": True})

        seat.screen.select(1)
        await seat.pilot.press("f3")
        await until(seat.pilot, lambda: seat.recording.steps[-1].observation == {"total": 10})
        assert (seat.recording.session.parent, seat.recording.session.fork_step) == (stored.id, 1)


@pytest.mark.slow
async def test_agents_are_compared_and_c_opens_two_paths(workspace, model, open_target):
    write_till(workspace.root)
    opened = open_target("till")
    model.script += [add(10), "Done.", add(10), "Done.", add(4), "Done.", add(10), "Done."]
    for name in ("strong", "[/weak]"):
        with contextlib.closing(ModelSeat(SeatPlan(Endpoint(name, model.url)))) as seat:
            list(roll_out(seat, scenario_starts(opened, (), 0), 2, JobOptions(1)))
    async with playing(workspace.root, size=NARROW) as seat:
        await seat.press("escape", "V")
        await seat.sees("100% (34% to 100%)")
        assert "1.00 ✓✓ tie" in seat.text
        assert "0.50 ✗✓" in seat.text
        await seat.press("c")
        await seat.sees("step 1: add n=10 → add n=4")


@pytest.mark.slow
async def test_a_generator_takes_the_seat_and_begins_afresh_after_someone_else_moved(workspace, write):
    write_till(workspace.root)
    write("mine.py", "def count(observation, scenario):\n    yield 'add 1'\n    yield 'add 2'\n")
    async with playing(workspace.root) as seat:
        await seat.press("f3")
        seat.pilot.app.screen.query("Input").first().value = "mine.py:count"
        await seat.press("enter")
        await until(seat.pilot, lambda: len(seat.recording.steps) == 2 and not seat.screen.pending)
        await seat.send("add 6")
        await seat.pilot.press("ctrl+l")
        await until(seat.pilot, lambda: seat.recording.ended and not seat.screen.pending)
        assert [action.calls[0].args["n"] for action in seat.recording.actions[:-1]] == [1, 6, 1, 2]
        assert (seat.recording.session.reward, seat.recording.steps[1].agent["name"]) == (1, "mine.py:count")
