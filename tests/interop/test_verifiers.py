"""What is particular to verifiers. One worker serves each version: a test saves its environment, and reloads."""

import json
import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.interop.interpreters import python_for
from workbench.formats.importing import import_paths
from workbench.formats.rollouts.recovery import recover
from workbench.model.action import FINISH, Action, Call
from workbench.model.errors import InputError, MissingRequirement
from workbench.model.target import Options
from workbench.play import scratch
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.play.scenario_search import search_rows
from workbench.targets.workspace import Workspace

PROJECTS = Path(__file__).parent / "projects" / "verifiers"
TILLS = {version: (PROJECTS / f"till_{version}.py").read_text() for version in ("v0", "v1")}
ARGUMENTS = {"v0": {"max_turns": 9}, "v1": {"tip": 0, "env.agent.max_turns": 9}}

# The transport is the test's own, so nothing is connected to, whatever becomes of the call.
JUDGE = """
import httpx

def judged(url):
    answer = httpx.MockTransport(lambda request: httpx.Response(200, json={"score": 1}))
    return httpx.Client(transport=answer).post(url + "/v1/chat/completions").json()["score"]
"""


def ring(amount):
    return Action.call("ring", {"amount": amount})


def say(text):
    return Action(say=text)


def scores(step):
    return {term.key: term.score for term in step.terms if term.weight}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Gives the version's open target, with its till after those replacements, or with other source."""
    target_cache = {}

    def load(version, *replacements, source=None):
        text = TILLS[version] if source is None else textwrap.dedent(source)
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        if version not in target_cache:
            folder = tmp_path_factory.mktemp(version)
            (folder / "world.py").write_text(TILLS[version])
            options = Options(args=ARGUMENTS[version], python=python_for(f"verifiers-{version}"))
            target_cache[version] = OpenTarget(Workspace(folder), "world.py", options, base=folder)
            target_cache[version].load()
        Path(target_cache[version].resolved.launch.location).write_text(text)
        target_cache[version].reload()
        return target_cache[version]

    with pytest.MonkeyPatch.context() as variables:
        variables.delenv("WORKBENCH_REMOTE_CALLS", raising=False)
        yield load
        for opened in target_cache.values():
            opened.close()


def played(opened, *actions, scenario=None):
    with opened.begin(scenario) as episode:
        episode.play(actions)
    return episode.recording


def as_message(action):
    calls = [
        {"id": f"c{id(call)}", "type": "function", "function": {"name": call.tool, "arguments": arguments}}
        for call in action.calls
        for arguments in [call.raw or json.dumps(call.args)]
    ]
    return {"role": "assistant", "content": action.say, **({"tool_calls": calls} if calls else {})}


@pytest.mark.parametrize("version", ["v0", "v1"])
class TestBoth:
    def test_rewards_and_observations_equal_those_of_the_frameworks_own_runner(self, load, version, tmp_path):
        mistakes = [ring(-1), Action.call("rng", {}), Action(calls=(Call("ring", raw="{oops"),))]
        scripts = [[ring(3), *mistakes, ring(4), say("7")], [ring(7), say("seven")]]
        messages = json.dumps([list(map(as_message, script)) for script in scripts])
        command = [python_for(f"verifiers-{version}"), PROJECTS / "own_runner.py", f"till_{version}", messages]
        variables = {**os.environ, "PYTHONPATH": f"{PROJECTS}:{os.environ['PYTHONPATH']}"}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        opened = load(version)
        ours = [played(opened, *script) for script in scripts]
        assert json.loads(done.stdout.splitlines()[-1]) == [
            {"reward": each.session.reward, "seen": [step.observation for step in each.steps[:-1]]} for each in ours
        ]
        assert [each.session.reward for each in ours] == [1.5, 1.0 if version == "v0" else 0.0]

        sessions = import_paths(opened.store, [tmp_path / "runs"]).added
        saved = list(map(opened.store.load, sessions))
        assert [(each.actions, each.session.reward) for each in saved] == [
            (each.actions, each.session.reward) for each in ours
        ]
        # v0's file does not show that a reward function raised, so only the replay can.
        assert saved[1].session.outcome == ("graded" if version == "v0" else "grader_error")
        right, crashed = recover(opened, sessions)
        assert (right.result.verdict, opened.store.load(right.replay).state_at(5)) == ("same", ours[0].state_at(5))
        assert crashed.result.verdict == ("reward_changed" if version == "v0" else "same")
        assert version == "v1" or "crashed only in the replay: ValueError" in crashed.result.lines[0]

    def test_a_raising_reward_is_a_grader_error_at_its_line(self, load, version):
        recording = played(load(version), ring(7), say("seven"))
        last = recording.steps[-1]
        assert (recording.session.outcome, scores(last)) == ("grader_error", {"rung_up": 1.0, "said": None})
        assert (last.error.source.file, last.error.source.function) == ("world.py", "said")
        assert "ValueError" in last.error.traceback
        assert sum(term.contribution or 0 for term in last.terms) == last.reward

    def test_rows_are_searchable_scenarios_and_part_of_the_state(self, load, version):
        opened = load(version)
        assert (opened.description.scenario_count, opened.description.max_steps) == (3, 9)
        assert [each.id for each in opened.scenarios("20 AND")] == ["2"]
        assert [each.id for each in search_rows(opened, "20 AND" if version == "v1" else "answer=42", 0, 5)] == ["2"]
        assert str(played(opened, scenario="2").state_at(0)["row"]["answer"]) == "42"

    def test_state_repeats_and_holds_nothing_of_the_frameworks(self, load, version):
        opened = load(version)
        first, second = (played(opened, ring(7), say("7")) for _ in range(2))
        assert first.state_at(2) == second.state_at(2)
        with opened.begin() as episode:
            episode.play([ring(7), say("7")])
            with episode.reset(None, 0) as following:
                assert following.recording.state_at(0) == first.state_at(0)

    def test_finish_grades_and_the_turn_limit_truncates(self, load, version):
        opened = load(version)
        finished, endless = played(opened, ring(7), FINISH).session, played(opened, *[ring(0)] * 9).session
        assert (finished.reward, finished.terminated, endless.truncated) == (1.0, True, True)

    def test_a_saved_reward_rescores_and_pdb_stops_in_it(self, load, version):
        recording = played(load(version), ring(7), say("7"))
        opened = load(version, ("return 1.0 if", "return 2.0 if"))
        assert replay(opened, recording).verdict == "reward_changed"
        shown = []
        scratch.debug(opened, recording, 2, "rung_up", lambda output: (shown.append(output), "continue")[1])
        assert "rung_up" in "".join(shown)

    @pytest.mark.parametrize(("url", "reward"), [("http://judge.invalid", None), ("http://127.0.0.1", 1.5)])
    def test_only_a_local_judge_is_called(self, load, version, url, reward):
        edits = ("return 1.0 if", f"return judged('{url}') if"), ("BILLS = ", f"{JUDGE}\nBILLS = ")
        last = played(load(version, *edits), ring(7), say("7")).steps[-1]
        assert (last.reward, last.error) == (reward, None)
        assert last.terms[0].status == ("ok" if reward else "not_evaluated")
        assert reward or "WORKBENCH_REMOTE_CALLS=1" in last.terms[0].reason

    def test_a_mistyped_argument_is_the_users_mistake(self, load, version):
        with pytest.raises(InputError, match="takes no argument"):
            load(version, ("max_turns: int" if version == "v0" else "tip: int", "other: int"))

    def test_the_other_versions_environment_names_its_requirement(self, load, version):
        with pytest.raises(MissingRequirement) as missing:
            load(version, source=TILLS["v1" if version == "v0" else "v0"])
        assert missing.value.requirements == ("verifiers==0.4.0" if version == "v0" else "verifiers==0.3.1",)


def test_v0_terms_go_by_position_and_a_group_routes_to_one_member(load):
    source = """
        import verifiers as vf
        from datasets import Dataset

        def rows(question):
            return Dataset.from_list([{"question": question, "answer": "4"}])

        def longest(completions) -> list[float]:
            return [0.25 for _ in completions]

        class Echo(vf.MultiTurnEnv):
            async def env_response(self, messages, state, **kwargs):
                return [{"role": "user", "content": {"a": "again"}[messages[-1]["content"]]}]

        def load_environment(**kwargs):
            functions = [
                lambda: 1.0,
                lambda: 2.0,
                longest,
            ]
            single = vf.SingleTurnEnv(dataset=rows("Sum"), eval_dataset=rows("Held out"), rubric=vf.Rubric(functions))
            echo = Echo(dataset=rows("Echo"), rubric=vf.Rubric([lambda: {"a": 1}]))
            return vf.EnvGroup([single, echo], ["sum", "echo"])
    """
    opened = load("v0", source=source)
    assert [each.id for each in opened.description.scenarios] == ["0", "train-0", "train-1"]
    last = played(opened, say("4")).steps[-1]
    assert (last.reward, scores(last)) == (3.25, {"sum/<lambda>": 1.0, "sum/<lambda>#2": 2.0, "sum/longest": 0.25})
    assert played(opened, say("")).steps[-1].error.kind == "invalid"
    _, again, cut = played(opened, say("a"), FINISH, scenario="train-1").steps
    assert (again.observation, cut.truncated, cut.reward, cut.error.kind) == ("again", True, 0.0, "grader")
    crash = played(opened, say("b"), scenario="train-1").steps[-1].error
    assert (crash.kind, crash.source.function) == ("crash", "env_response")


def test_v0_opens_an_installed_environment_by_id(open_target):
    opened = open_target("verifiers:sophistry-bench-sprint", python=python_for("verifiers-v0"), args={"n_items": 2})
    recording = played(opened, say("<claim>It is so.</claim> <cite>The passage says so.</cite>"))
    assert (recording.session.outcome, replay(opened, recording).verdict) == ("graded", "same")
    assert all(term.source.file.endswith("sophistry_bench_sprint.py") for term in recording.steps[1].terms[:8])


def test_v1_roles_are_seats_and_a_taskset_may_be_endless(load):
    source = """
        import itertools
        import verifiers.v1 as vf

        class Roles(vf.EnvConfig):
            agent: vf.AgentConfig = vf.AgentConfig()
            guesser: vf.AgentConfig = vf.AgentConfig()

        class Guess(vf.Env[Roles]):
            async def run(self, task, agents):
                hider = await agents.agent.run(task)
                secret = hider.last_reply
                async with agents.guesser.interaction(vf.Task(vf.TaskData())) as guesser:
                    guess = await guesser.turn("Guess.")
                    while not guess.terminated and guess.last_reply != secret:
                        guess = await guesser.turn("No.")
                hider.record_reward("won", -1.0)
                guesser.trace.record_reward("won", float(guess.last_reply == secret), 2.0)

        class Config(vf.TasksetConfig):
            tip: int = 0

        class Rounds(vf.Taskset[vf.Task, Config]):
            INFINITE = True

            def load(self):
                return (vf.Task(vf.TaskData(prompt=f"Hide, round {n}.")) for n in itertools.count())
    """
    opened = load("v1", source=source)
    assert (opened.description.seats, opened.description.scenario_count) == (("agent", "guesser"), None)
    assert ([each.id for each in opened.scenarios("round 321.")], opened.scenarios("nowhere")) == (["321"], [])
    recording = played(opened, say("x"), Action(say="x", seat="agent"), say("y"), say("x"), scenario="321")
    _, hidden, early, wrong, last = recording.steps
    assert (hidden.seat, hidden.observation, early.error.kind, wrong.observation) == (
        "guesser",
        "Guess.",
        "invalid",
        "No.",
    )
    assert recording.state_at(1)["@run"]["secret"] == "x"
    assert (last.reward, last.rewards) == (-1.0, {"agent": -1.0, "guesser": 2.0})
    assert {term.source.function for term in last.terms} == {"run"}
    assert played(opened, FINISH).session.truncated


def test_v1_rewards_cannot_see_a_tool_servers_globals(load):
    edits = ("self.state.total += amount", "BILLS.clear()"), ("return 1.0 if", "return len(BILLS)  #")
    assert scores(played(load("v1", *edits), ring(7), say("7")).steps[-1])["rung_up"] == 3


def test_v1_keyed_rewards_are_terms_and_a_raising_stop_is_a_crash(load):
    keyed = load("v1", ("return 1.0 if", "return {'a': 1, 'b': 2} if"))
    assert scores(played(keyed, ring(7), say("7")).steps[-1]) == {"a": 1, "b": 2, "said": 1}
    stop = "@vf.stop\n    async def full(self, trace: vf.Trace):\n        return not 1 / (7 - trace.state.total)\n\n"
    error = played(load("v1", ("@vf.reward\n", f"{stop}    @vf.reward\n")), ring(7)).steps[-1].error
    assert (error.kind, error.source.function) == ("crash", "full")


def test_v1_builds_no_runtime_but_the_local_one(load):
    with load("v1").begin() as episode:
        runtimes = "__import__('importlib').import_module('verifiers.v1.runtimes')"
        error = episode.driver.evaluate(f"{runtimes}._runtime_cls({runtimes}.PrimeConfig())").error
    assert "Only the local one" in error
