"""OpenEnv environments in the worker."""

import shutil
from pathlib import Path

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError, MissingRequirement
from workbench.model.target import Options
from workbench.play import scratch
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.targets.workspace import Workspace

PROJECTS = Path(__file__).parent / "projects" / "openenv"

WORLD = f"""
import random
from openenv.core.env_server import Action, Environment, Observation, State
{worlds.BEHAVIOUR}

class Move(Action):
    action: int


class Seen(Observation):
    total: int


class World(Environment):
    def reset(self, seed=None):
        self.total = random.Random(seed).randint(0, 10**6)
        return Seen(total=self.total)

    def step(self, move):
        behave(move.action)
        self.total += move.action
        return Seen(total=self.total, reward=move.action if move.action > 0 else 0, done=move.action == {worlds.WIN})

    @property
    def state(self):
        return State()
"""

VARIANT = """
from openenv.core.env_server import Action, Environment, Observation, State
from openenv.core.rubrics import Rubric

class Move(Action):
    number: float

class Inverse(Rubric):
    async def forward(self, action, observation):
        return 1 / action.number

class Plain(Environment):
    def __init__(self):
        super().__init__(rubric=Inverse())

    def reset(self, level=0):
        return Observation(metadata={"level": level})

    def step(self, action):
        raise AssertionError("The server prefers step_async.")

    async def step_async(self, action):
        try:
            score = await self._apply_rubric_async(action, None)
        except ZeroDivisionError:
            score = 0.0
        return Observation(reward=score * 2)

    state = property(lambda self: State())
"""


class TestContract(DriverContract):
    world = worlds.World(WORLD, python=lambda: python_for("openenv"))


def opening(tmp_path_factory, name, **options):
    folder = tmp_path_factory.mktemp("openenv").resolve()
    shutil.copytree(PROJECTS / name, folder / name)
    return OpenTarget(Workspace(folder), name, Options(python=python_for("openenv"), **options), base=folder)


@pytest.mark.parametrize(
    ("draw", "repeats"), [("random.randint", False), ("random.seed(seed) or random.randint", True)]
)
def test_the_global_generator_is_seeded_only_by_the_class_as_under_its_server(tmp_path, draw, repeats):
    (tmp_path / "world.py").write_text(WORLD.replace("random.Random(seed).randint", draw))
    with OpenTarget(Workspace(tmp_path), "world.py", Options(python=python_for("openenv")), base=tmp_path) as opened:
        with opened.begin(seed=1) as episode:
            recording = episode.keep(opened.store, "run").recording
        assert replay(opened, recording).verdict == ("same" if repeats else "diverged")


def play(episode, *lines):
    return [episode.send(episode.parse(line)) for line in lines][-1]


def by_name(step):
    return {term.name: term for term in step.terms}


def line_of(source, project):
    return (PROJECTS / project / source.file).read_text().split("\n")[source.line - 1]


class TestRubrics:
    @pytest.fixture(scope="class")
    @classmethod
    def opened(cls, tmp_path_factory):
        with opening(tmp_path_factory, "vault", args={"code": 42}) as opened:
            yield opened

    @pytest.fixture
    def episode(self, opened):
        with opened.begin() as episode:
            yield episode

    def test_the_action_class_is_one_tool_and_gradio_is_not_loaded(self, opened, episode):
        assert [(tool.name, list(tool.parameters)) for tool in opened.description.tools] == [
            ("step", ["code", "note", "metadata"])
        ]
        assert episode.driver.evaluate("'gradio' in __import__('sys').modules").value == "False"

    def test_contributions_add_up_and_a_gate_takes_back_its_share(self, episode):
        step = play(episode, "step code=42 note='a b c d'")
        assert {name: (term.score, term.contribution) for name, term in by_name(step).items()} == {
            "reward": (0.75, None),
            "rubric": (0.75, None),
            "InRange": (1.0, None),
            "WeightedSum": (0.75, None),
            "WeightedSum.Opened": (1.0, 0.75),
            "WeightedSum.Gate": (0.0, -0.0625),
            "WeightedSum.Gate.Brief": (0.25, 0.0625),
        }

    def test_a_skipped_branch_shows_no_old_score(self, episode):
        terms = by_name(play(episode, "step code=1", "step code=100"))
        assert (terms["InRange"].score, terms["WeightedSum.Gate.Brief"].status) == (0.0, "not_evaluated")

    def test_a_rubric_that_raises_is_a_grader_error(self, episode):
        step = play(episode, "step code=1 note=' '")
        assert (step.reward, step.error.kind, step.ended) == (None, "grader", False)
        assert [term.name for term in step.terms if term.crashed] == ["WeightedSum.Gate.Brief"]
        assert "divides by zero" in line_of(by_name(step)["WeightedSum.Gate.Brief"].error.source, "vault")
        episode.send(FINISH)
        assert episode.recording.session.outcome == "grader_error"

    def test_state_holds_the_property_and_attributes_without_bookkeeping(self, opened, episode):
        step = play(episode, "step code=1")
        assert [change.path for change in step.changes] == ["/state/step_count"]
        assert episode.recording.state_at(0)["code"] == 42
        play(episode, ":set /state/step_count 7", ":set /code 2")
        assert play(episode, "step code=2").terminated
        assert episode.recording.state_at(4)["state"] == {"$type": "VaultState", "step_count": 8, "opened": True}
        assert replay(opened, episode.recording).verdict == "same"
        with episode.reset(None, 0) as following:
            assert following.recording.state_at(0) == episode.recording.state_at(0)

    def test_a_validator_rejects_an_action_without_ending_the_episode(self, episode):
        step = play(episode, "step code=1 note=hey!")
        assert (step.error.kind, step.ended) == ("invalid", False)
        assert "no shouting" in step.error.message

    def test_a_rubric_is_traced_debugged_and_reloaded(self, opened, episode):
        play(episode, "step code=42")
        traced = scratch.explain(opened, episode.recording, 1, "WeightedSum.Opened").functions[0]
        assert (traced.source.function, traced.returned) == ("forward", "1.0")
        shown, answers = [], iter(["p action.code * 2"])
        scratch.debug(opened, episode.recording, 1, "InRange", lambda text: shown.append(text) or next(answers, None))
        assert "84" in shown[1]
        file = Path(opened.resolved.launch.location, "server", "app.py")
        file.write_text(file.read_text().replace("[0.75, 0.25]", "[0.5, 0.5]").replace("1.0 if obs", "3.0 if obs"))
        assert opened.reload()
        replayed = replay(opened, episode.recording)
        assert (replayed.verdict, replayed.reward) == ("reward_changed", 2.0)


class TestTools:
    @pytest.fixture(scope="class")
    @classmethod
    def opened(cls, tmp_path_factory):
        with opening(tmp_path_factory, "shop", timeout=5) as opened:
            yield opened

    @pytest.fixture
    def episode(self, opened):
        with opened.begin("train/1") as episode:
            yield episode

    def test_tools_tasks_and_the_dropped_seed_are_described(self, opened):
        description = opened.description
        assert [tool.name for tool in description.tools] == ["buy", "price"]
        assert [scenario.id for scenario in description.scenarios] == ["train/0", "train/1", "test/0"]
        assert any("seed is dropped" in note for note in description.notes)
        with pytest.raises(InputError, match="no scenario"):
            opened.begin("test/1")

    def test_a_tool_changes_state_and_is_traced(self, opened, episode):
        step = play(episode, "buy item=jam")
        assert (step.observation["result"]["data"], step.reward, step.terminated) == (5, 1.0, True)
        assert {change.path for change in step.changes} == {"/purse", "/basket/0", "/moves", "/state/step_count"}
        traced = scratch.explain(opened, episode.recording, 1, "reward").functions
        assert [function.source.function for function in traced] == ["step_async", "buy"]
        assert [each.id for each in episode.driver.scenarios("jam", 1, 5)] == ["test/0"]

    @pytest.mark.parametrize("tool", ["buy", "price"])
    def test_a_tools_exception_keeps_the_observation_and_gains_a_traceback(self, episode, tool):
        step = play(episode, f"{tool} item=gold")
        assert (step.error.kind, step.reward, step.ended) == ("refusal", -0.125, False)
        assert "gold" in step.observation["error"]["message"]
        assert "PRICES[item]" in line_of(step.error.source, "shop")

    @pytest.mark.parametrize(("tool", "args"), [("sell", {}), ("buy", {}), ("buy", {"item": "tea", "count": "x"})])
    def test_a_bad_call_reaches_the_environment_and_is_invalid(self, episode, tool, args):
        step = episode.send(Action.call(tool, args))
        assert (step.error.kind, step.reward) == ("invalid", -0.125)

    def test_a_hanging_tool_times_out_at_its_line(self, episode):
        step = play(episode, "buy item=time")
        assert (step.error.kind, step.error.source.function) == ("timeout", "buy")
        with episode.reset(None, 0) as following:
            assert play(following, "buy item=tea").reward == 1.0


def test_a_folder_without_an_app_whose_step_overrules_its_rubric(write, open_target):
    write("plain-env/openenv.yaml", "name: plain\naction: Move\n")
    file = write("plain-env/server/plain.py", VARIANT)
    opened = open_target("plain-env", python=python_for("openenv"), args={"level": 3})
    with opened.begin() as episode:
        assert episode.recording.steps[0].observation == {"metadata": {"level": 3}}
        terms = by_name(play(episode, "step number=4"))
        assert [(term.score, term.contribution) for term in terms.values()] == [(0.5, 0.5), (0.25, None)]
        swallowed = play(episode, "step number=0")
        assert (swallowed.reward, by_name(swallowed)["rubric"].status) == (0.0, "error")
        assert "ZeroDivisionError" in swallowed.error.traceback
        unknown = play(episode, '{"tool": "step", "raw": "{\\"number\\": NaN}"}')
        assert (unknown.reward, unknown.error.kind) == (None, "grader")

    file.write_text(f"try:\n    import absent_package\nexcept ImportError:\n    import server.other\n{VARIANT}")
    with pytest.raises(MissingRequirement, match="absent_package"):
        opened.reload()
    file.unlink()
    write("plain-env/openenv.yaml", "app: server.gone:app\n")
    with pytest.raises(InputError, match="not there"):
        opened.reload()


def test_a_file_with_an_app_opens_as_that_app(write, open_target):
    file = write("shop.py", (PROJECTS / "shop" / "server" / "app.py").read_text())
    assert open_target(file, python=python_for("openenv")).description.name == "Shop"
