import contextlib
import json
import threading

import pytest

from tests.desk import record
from tests.model_server import Raw, calls, fails, says
from tests.waiting import until
from workbench.agents.rollouts import roll_out, scenario_starts, task_start
from workbench.agents.scenario_table import ScenarioTable
from workbench.agents.seat import ModelSeat, SeatPlan
from workbench.agents.standings import standings_of
from workbench.agents.statistics import effective_size, percent, percentile, wilson
from workbench.jobs.options import JobOptions
from workbench.llm.endpoint import Endpoint
from workbench.model.cancellation import cancellable
from workbench.play.replay import replay
from workbench.play.stored_sessions import sessions_of
from workbench.targets.consent import NeedsConsent

SUMS = """
    from workbench import Environment, check, tool

    class Sums(Environment):
        scenarios = [{"id": name, "prompt": f"Reach {goal}", "goal": goal} for name, goal in (("two", 2), ("six", 6))]

        def reset(self):
            self.total = 0

        @tool(name="sum.add")
        def add(self, n: int):
            self.total += n
            return {"total": self.total}

        @check
        def reached(self):
            return 1 / (13 - self.total) and self.total == self.scenario["goal"]
"""


def add(n):
    return calls(("sum_add", {"n": n}))


@pytest.fixture
def opened(write, open_target):
    write("environments/sums/environment.py", SUMS)
    return open_target("sums")


@pytest.fixture
def play(opened, model):
    def play(*script, scenarios=(), count=1, starts=None, timeout=60, **settings):
        model.script += script
        plan = SeatPlan(Endpoint("m", model.url, timeout=timeout, retries=1), **settings)
        with contextlib.closing(ModelSeat(plan)) as seat:
            return list(roll_out(seat, starts or scenario_starts(opened, scenarios, 0), count, JobOptions(1)))

    return play


def test_malformed_calls_are_recorded_as_made_and_the_chat_stays_valid(play, opened, model):
    (rollout,) = play(calls(("sum_add", "{oops"), ("sum_add", {"n": 2}), text="Adding."), "Done.", prices=(1, 10))
    recording = opened.store.load(rollout.recording.session.id)
    assert recording.actions[0].to_json() == {
        "say": "Adding.",
        "calls": [{"tool": "sum.add", "raw": "{oops"}, {"tool": "sum.add", "args": {"n": 2}}],
    }
    assert (recording.session.reward, recording.steps[1].agent["output_tokens"]) == (1, 10)
    agent = recording.session.agent
    assert (agent["stop"], agent["input_tokens"], agent["cost"]) == ("ended", 200, 0.0004)
    user, assistant, refused, added = model.requests[1]["messages"]
    assert (user, added["content"]) == ({"role": "user", "content": "Reach 2"}, '{"total": 2}')
    assert [refused["tool_call_id"], added["tool_call_id"]] == [call["id"] for call in assistant["tool_calls"]]
    assert json.loads(assistant["tool_calls"][0]["function"]["arguments"]) == {"malformed": "{oops"}
    assert (replay(opened, recording).verdict, len(model.requests)) == ("same", 2)


@pytest.mark.slow
def test_running_out_of_time_or_turns_is_graded_and_the_endpoints_failure_is_not(play, opened):
    sessions = [
        *play(add(2), add(0), max_steps=2),
        *play(add(2), Raw(says("Thinking").body.split(b"\n\n")[0] + b"\n\n", hangs=True), timeout=4),
        *play(add(2), fails(500), fails(500)),
    ]
    endings = [(each.agent["stop"], each.outcome, each.reward) for each in (r.recording.session for r in sessions)]
    assert endings == [
        ("step_limit", "graded", 1),
        ("model_timeout", "graded", 1),
        ("model_error", "interrupted", None),
    ]
    (row,) = standings_of(opened.store, sessions_of(opened)).agents
    assert (row.episodes, row.successes, row.timeouts, row.unscored, row.reward) == (3, 2, 1, 1, 1)


def test_spending_limits_stop_the_run_and_need_a_count(play, opened, model):
    first, second, third = play("a", add(1), count=3, max_tokens=200)
    assert [each.recording.session.agent["stop"] for each in (first, second)] == ["ended", "budget"]
    assert (third.recording, len(model.requests)) == (None, 2)
    assert standings_of(opened.store, sessions_of(opened)).agents[0].episodes == 1
    assert "does not count" in play(says("a", usage=None), count=2, max_cost=1, prices=(1, 1))[1].error.message


def test_an_endpoint_that_never_answers_is_tried_once_and_not_held_against_the_model(play, opened, model):
    assert [each.recording is None for each in play(fails(401), count=3)] == [False, True, True]
    assert len(model.requests) == 1
    assert standings_of(opened.store, sessions_of(opened)).agents == []


def test_a_rollout_stopped_in_the_middle_of_a_step_is_not_the_models_failure(play, opened, write, tmp_path):
    marker, stop = tmp_path / "started", threading.Event()
    hang = f"open({str(marker)!r}, 'w'), __import__('time').sleep(600)"
    write("environments/sums/environment.py", SUMS.replace("self.total += n", hang))
    threading.Thread(target=lambda: (until(marker.exists), stop.set())).start()
    with cancellable(stop):
        (rollout,) = play(add(1))
    assert rollout.recording.session.agent["stop"] == "interrupted"
    assert standings_of(opened.store, sessions_of(opened)).agents == []


def test_a_task_hands_over_after_its_setup(play, opened, write, model):
    text = "format: 1\nenvironment: sums\nscenario: six\nsetup: [sum.add n=5]\nsteps: [finish]\nexpect: {reward: 1}"
    start = task_start(write("environments/sums/tasks/late.task.yaml", text), opened, lambda _: opened)
    (rollout,) = play(add(1), "Done.", starts=[start])
    assert (rollout.recording.session.reward, model.requests[0]["messages"][-1]["content"]) == (1, '{"total": 5}')
    standings = standings_of(opened.store, sessions_of(opened))
    assert ([each.rpartition(" ")[0] for each in standings.problems], standings.agents[0].steps) == (["task late"], 2)


def test_tools_that_act_on_the_host_need_consent(play, write, open_target):
    write("environments/risky/environment.toml", 'target = "../sums/environment.py"\nacts_on_host = true')
    with pytest.raises(NeedsConsent):
        play(starts=scenario_starts(open_target("risky"), (), 0))


@pytest.mark.slow
def test_agents_are_compared_on_shared_problems_of_one_version(play, opened, write):
    play(add(2), "x", name="old")
    write("environments/sums/environment.py", SUMS + "    # changed")
    opened.reload()
    play(add(2), "x", add(6), "x", add(2), "x", calls(("nope", {})), add(13), "x", scenarios=["*"], count=2, name="a")
    play("x", add(6), "x", scenarios=["*"], name="b")
    play("x", "x", count=2, name="b")
    standings = standings_of(opened.store, sessions_of(opened))
    a, b = standings.agents
    assert (a.success_rate, a.reward, a.unscored, a.errors, a.recoveries, a.ties) == (1, 1, 1, 1, 1, ("two",))
    assert (b.successes, b.episodes, b.success_rate, b.interval) == (1, 4, 0.5, wilson(0.5, 3))
    two = next(row for row in ScenarioTable(opened).rows if row.name == "two")
    assert [opened.store.session(each).agent["name"] for each in two.contrast()] == ["a", "b"]
    assert "1 session played on other code or data" in standings.notes[0]
    record(opened, "sum.add 2", "finish")
    yours = standings_of(opened.store, sessions_of(opened), ["person", "b"])
    assert (yours.problems, [each.success_rate for each in yours.agents]) == (["two"], [1, 0])


@pytest.mark.slow
def test_the_commands(opened, model, cli, workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdefghij")
    model.policy = lambda request: add(2) if len(request["messages"]) == 1 else "Done."
    run = ("run", "sums", "--model", "m", "--base-url", model.url, "--sampling", "temperature=0.5")
    one = cli(*run, "--json").json
    assert (one["outcome"], one["reward"], len(one["steps"]), model.requests[0]["temperature"]) == ("graded", 1, 3, 0.5)
    many = cli(*run, "--scenario", "*", "--rollouts", 2, "--agent", "again")
    assert many.code == 0 and "50% (15% to 85%)" in many.out and "on 2 problems: two, six" in many.out
    assert [each["episodes"] for each in cli("agents", "sums", "--json").json["agents"]] == [1, 2]
    assert not any(key.encode() in file.read_bytes() for file in workspace.database.parent.iterdir())


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    # Newcombe, Statistics in Medicine 17 (1998), 857-872, table I, method 3.
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))],
)
def test_wilson_gives_the_published_intervals(successes, trials, interval):
    assert wilson(successes / trials, trials) == pytest.approx(interval, abs=5e-5)


def test_percentiles_sizes_and_percents():
    assert [percentile([15, 20, 35, 40, 50], rank) for rank in (5, 30, 40, 50, 100)] == [15, 20, 20, 35, 50]
    assert (percentile(range(1, 201), 99), percentile([], 50)) == (198, None)
    assert (effective_size([[0] * 4] * 3), effective_size([[0], [0] * 3])) == (12, 3)
    assert list(map(percent, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "<1%", "50%", ">99%", "100%"]
