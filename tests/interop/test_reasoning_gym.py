import contextlib
import dataclasses
import functools
from pathlib import Path

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from tests.interop.one_worker import directly, one_worker
from workbench.audit.resets.checks import check_resets
from workbench.model import landlock
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError
from workbench.model.values import dumps
from workbench.play import scratch
from workbench.play.replay import replay

PROJECT = Path(__file__).parent / "projects" / "reasoning_gym"
DOUBLING = PROJECT / "doubling.py"
python = functools.partial(python_for, "games")

WORLD = f"""
from random import Random
from reasoning_gym.dataset import ProceduralDataset
{worlds.BEHAVIOUR}

class World(ProceduralDataset):
    def __init__(self, seed):
        super().__init__(None, seed=seed, size=3)
        self.total = Random(seed).randrange(10**6)

    def __getitem__(self, idx):
        return {{"question": str(self.total), "answer": "2", "metadata": {{}}}}

    def score_answer(self, answer, entry):
        x = int(answer or 0)
        behave(x)
        self.total += x
        return x + 1 if x > 0 else 0
"""


@dataclasses.dataclass(frozen=True)
class OneTurnWorld(worlds.World):
    def act(self, number):
        return Action(say=str(number))

    def winning(self):
        return [self.act(worlds.WIN)]


class TestReasoningGym(DriverContract):
    """The one turn ends the episode, and all the code that it runs is the grader."""

    world = OneTurnWorld(WORLD, python=python)

    def test_a_step_has_its_observation_log_and_changes(self, episode):
        step = episode.send(self.world.act(worlds.MOVE))
        assert (step.terminated, step.observation, step.error, step.log) == (True, None, None, "moved 1\n")
        assert [(change.path, change.after - change.before) for change in step.changes] == [("/total", 1)]

    def check_crash(self, step, words, comment):
        is_exception = comment in ("the raising line", "the reading line")
        assert step.error.kind == ("grader" if is_exception else "crash")
        super().check_crash(
            dataclasses.replace(step, error=dataclasses.replace(step.error, kind="crash")), words, comment
        )

    def test_state_can_be_edited_and_evaluated(self, opened, episode):
        edited = episode.send(Action(op="set", args={"path": "/entry/answer", "value": "700"}))
        assert [(change.path, change.after) for change in edited.changes] == [("/entry/answer", "700")]
        with contextlib.closing(scratch.Console(opened, episode.recording, 1)) as console:
            assert console.evaluate("entry['answer']").value == "'700'"


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    with one_worker(tmp_path_factory.mktemp("reasoning"), python(), "reasoning-gym:leg_counting") as opening:
        yield opening


def test_every_dataset_scores_as_the_framework_does(opening):
    theirs = directly(python(), PROJECT / "own_scoring.py", None)
    assert len(theirs) == 105
    assert theirs["prime_factorization"]["scores"] == [1, "ValueError", 0]
    for name, expected in theirs.items():
        with opening(f"reasoning-gym:{name}") as opened:
            episode, scores = opened.begin("2", 3), []
            state = episode.recording.state_at(0)
            assert len(dumps(state)) < 200_000, name
            if name != "list_functions":  # It draws from the unseeded global generator.
                assert episode.recording.steps[0].observation == expected["question"], name
            for action in (None, Action(say="no idea"), FINISH):
                episode = episode.reset("2", 3) if action else episode
                step = episode.send(action or Action(say=str(state["entry"]["answer"])))
                scores.append(step.error.message.partition(":")[0] if step.error else step.reward)
            episode.close()
            assert scores == expected["scores"], name


def test_a_scorer_that_raises_is_a_grader_error_with_its_traceback(cli):
    target = "reasoning-gym:prime_factorization"
    ran = cli("run", target, "--python", python(), "--script", "-", "--json", stdin="say no idea\n")
    assert (ran.code, ran.json["outcome"], ran.json["reward"]) == (1, "grader_error", None)
    assert "in score_answer" in ran.json["steps"][1]["error"]["traceback"]
    assert ran.json["steps"][1]["terms"][0]["status"] == "error"


def test_a_session_becomes_a_task_that_follows_the_code(cli, write):
    write("doubling.py", DOUBLING.read_text())
    options = ("--python", python(), "--arg", "between=[4,4]", "--scenario", "7")
    run = cli("run", "doubling.py", *options, "--script", "-", "--json", stdin="say 8\n").json
    assert (run["reward"], cli("promote", run["session"], "--name", "eight").code) == (1, 0)
    assert cli("test", "--json").json["passed"] == 1
    write("doubling.py", DOUBLING.read_text().replace("answer == entry", "answer != entry"))
    assert cli("replay", run["session"], "--json").json["verdict"] == "reward_changed"


def test_the_entry_is_hidden_state_and_the_seed_is_the_datasets(opening):
    with opening(DOUBLING) as opened, opened.begin("1", 5) as episode, opened.begin("1", 6) as other:
        state, question = episode.recording.state_at(0), episode.recording.steps[0].observation
        assert (state["seed"], question) == (5, f"What is twice {state['entry']['metadata']['number']}?")
        assert other.recording.steps[0].observation != question
        assert episode.send(Action(say=state["entry"]["answer"])).reward == 1
        assert other.send(FINISH).reward == -0.5
        assert replay(opened, episode.recording).verdict == "same"


@pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")
def test_a_reply_that_the_scorer_evaluates_gets_no_variable_and_no_file(open_target, write, monkeypatch):
    monkeypatch.setenv("SOME_SETTING", "made up")
    private = write(".env", "A=b")
    opened = open_target("reasoning-gym:spiral_matrix", python=python())

    def printed(expression):
        with opened.begin(by_hand=True) as episode:
            return episode.send(Action(say=f"print({expression})")).log

    assert printed("__import__('os').environ.get('SOME_SETTING')") == "None\n"
    assert printed(f"open({str(private)!r}).read()") == printed(f"open({str(private)!r}, 'a').write('x')") == ""


def test_a_score_that_is_no_number_is_a_grader_error(opening):
    with opening(DOUBLING) as opened, opened.begin() as episode:
        assert episode.send(Action(say="nan")).reward is None
        assert episode.recording.session.outcome == "grader_error"


def test_scenarios_are_lazy_and_searchable(opening):
    with opening(DOUBLING, size=10**9) as opened:
        assert opened.description.scenario_count == 10**9
        far, _ = opened.scenarios(offset=10**8, limit=2)
        assert far.id == str(10**8)
        assert opened.scenarios(far.id, limit=1) == [far]
        (near,) = opened.scenarios(offset=40, limit=1)
        assert near in opened.scenarios(near.summary.upper(), limit=1)


def test_a_composite_is_traced_into_the_scorer_that_it_hands_over_to(opening):
    parts = [{"name": "prime_factorization", "config": {"min_value": 6, "max_value": 6}}]
    with opening("reasoning-gym:composite", datasets=parts) as opened, opened.begin() as episode:
        assert episode.send(Action(say="6")).reward == 0.5
        scorer, *_ = scratch.explain(opened, episode.recording, 1, "score_answer").functions
        assert (Path(scorer.source.file).name, scorer.returned) == ("prime_factorization.py", "0.5")


@pytest.mark.parametrize(
    ("target", "arguments", "scenario", "words"),
    [
        ("reasoning-gym:leg_countin", {}, None, "Did you mean 'leg_counting'"),
        ("reasoning-gym:composite", {}, None, "--arg 'datasets="),
        (DOUBLING, {"betwen": [1, 2]}, None, "Did you mean 'between'"),
        (DOUBLING, {"between": [2, 1]}, None, "between must ascend"),
        (DOUBLING, {"seed": 1}, None, "Use --seed"),
        (DOUBLING, {}, "50", "below 50"),
    ],
)
def test_mistakes_get_advice(opening, target, arguments, scenario, words):
    with opening(target, **arguments) as opened, pytest.raises(InputError, match=words):
        opened.begin(scenario)


def test_the_reset_checks_are_quiet_on_a_sound_dataset_and_catch_an_unseeded_one(opening):
    with opening(DOUBLING) as opened:
        assert check_resets(opened, "0", actions=[FINISH], only=("reset", "interleave")).findings == ()
    with opening("reasoning-gym:list_functions") as opened:
        (finding,) = check_resets(opened, "0", actions=[FINISH], only=()).findings
        assert (finding.kind, finding.level) == ("nondeterminism", "proven")
