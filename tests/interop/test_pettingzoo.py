import functools
import shutil
from pathlib import Path

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from tests.interop.one_worker import directly, one_worker
from workbench.model import pointer
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError
from workbench.play.generation import legal_actions
from workbench.play.replay import replay

PROJECT = Path(__file__).parent / "projects" / "pettingzoo"
RELAY, POND = PROJECT / "relay.py", PROJECT / "pond.py"
TICTACTOE = "pettingzoo:classic.tictactoe_v3"
python = functools.partial(python_for, "pettingzoo")

WORLD = f"""
import gymnasium, numpy, pettingzoo
{worlds.BEHAVIOUR}

class World(pettingzoo.AECEnv):
    possible_agents = ["me"]

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(20)

    def observe(self, agent):
        return self.total

    def reset(self, seed=None, options=None):
        self.total = int(numpy.random.default_rng(seed).integers(10**6))
        self.agents, self.agent_selection, self.infos = ["me"], "me", dict(me=dict())
        self.rewards, self._cumulative_rewards = dict(me=0), dict(me=0)
        self.terminations, self.truncations = dict(me=False), dict(me=False)

    def step(self, action):
        if action is None:
            return self._was_dead_step(action)
        behave(action)
        self.total += action
        self.rewards["me"] = self._cumulative_rewards["me"] = action if action > 0 else 0
        self.terminations["me"] = action == {worlds.WIN}
"""


class TestPettingZoo(DriverContract):
    world = worlds.World(WORLD, python=python)


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    with one_worker(tmp_path_factory.mktemp("pettingzoo"), python(), TICTACTOE) as opening:
        yield opening


def moves(*values):
    return [Action.call("step", {"action": value}) for value in values]


def test_each_seats_observations_and_return_equal_those_of_the_frameworks_own_loop(opening):
    games = [
        (TICTACTOE, "pettingzoo.classic.tictactoe_v3", "env", {}, 6),
        ("pettingzoo:classic.rps_v2", "pettingzoo.classic.rps_v2", "env", {"max_cycles": 5}, 2),
        ("pettingzoo:classic.rps_v2:parallel_env", "pettingzoo.classic.rps_v2", "parallel_env", {"max_cycles": 5}, 2),
        (RELAY, "relay", "env", {}, 8),
        (RELAY, "relay", "env", {"fault": "pays twice"}, 3),
        (RELAY, "relay", "env", {"fault": "vanishes"}, 3),
        (POND, "pond", "Pond", {}, 6),
        (f"{POND}:by_turns", "pond", "by_turns", {}, 6),
    ]
    answers = directly(python(), PROJECT / "own_loop.py", [game[1:] for game in games])
    left_early = set()
    for (target, _, _, arguments, _), episodes in zip(games, answers, strict=True):
        with opening(target, **arguments) as opened:
            episode = None
            for seed, theirs in enumerate(episodes):
                episode = episode.reset(None, seed) if episode else opened.begin(seed=seed)
                episode.play(moves(*(move for _, _, move in theirs["turns"])))
                session, steps = episode.recording.session, episode.recording.steps[:-1]
                assert [[step.seat, step.observation] for step in steps] == [turn[:2] for turn in theirs["turns"]]
                expected = dict.fromkeys(opened.description.seats, 0) | theirs["returns"]
                assert (session.outcome, session.rewards) == ("graded", expected), (target, arguments, seed)
                assert session.reward == expected[opened.description.seats[0]]
                left_early |= {target for step in steps if "@left" in (step.info or {})}
            episode.close()
    assert left_early == {RELAY, POND, f"{POND}:by_turns"}


def test_a_game_by_turns_has_seats_masks_and_a_picture(opening):
    with opening(TICTACTOE) as opened, opened.begin(render=True) as episode:
        recording = episode.recording
        assert opened.description.seats == ("player_1", "player_2")
        early = episode.send(Action.from_json({"tool": "step", "args": {"action": 0}, "seat": "player_2"}))
        assert (early.error.kind, early.error.message) == ("invalid", "Seat player_1 is to move, not seat player_2.")
        step = episode.send(*moves(4))
        assert (step.seat, legal_actions(recording, step.index)) == ("player_2", [0, 1, 2, 3, 5, 6, 7, 8])
        assert step.picture != recording.steps[0].picture
        assert pointer.lookup(recording.state_at(step.index), "/board/squares/4") == 1

        illegal = episode.send(*moves(4))
        assert (illegal.ended, illegal.rewards) == (True, {"player_1": 0, "player_2": -1})
        assert "player_2 may not take this action" in illegal.log
        assert replay(opened, recording).verdict == "same"


def test_each_seat_gets_the_form_of_its_own_action_space(opening):
    with opening(RELAY) as opened, opened.begin(render=True) as episode:
        episode.play(moves(2, 1))
        recording = episode.recording
        assert [recording.tools_at(index)[0].parameters["action"]["maximum"] for index in range(3)] == [2, 2, 1]
        assert recording.steps[2].drawing == "ann 2, bob 1"
        assert episode.send(*moves(2)).error.kind == "invalid"
        assert episode.send(*moves(1)).rewards == {"ann": -0.25, "bob": -0.25, "judge": -0.25}
        left = episode.send(*moves(2))
        assert (left.seat, left.ended, left.info["@left"]["ann"]["terminated"]) == ("bob", False, True)
        assert legal_actions(recording, left.index) == [1, 2]


def test_a_parallel_game_steps_once_all_have_chosen_and_goes_by_the_flags(opening):
    with opening(POND, keeps_agents=True) as opened, opened.begin() as episode:
        recording = episode.recording
        waiting = episode.send(*moves("trawl"))
        assert (waiting.seat, waiting.reward, waiting.observation["you"]) == ("1", None, 1)
        assert [change.path.split("/")[1] for change in waiting.changes] == ["@pending"]
        episode.play(moves(*["line"] * 6))
        assert [step.seat for step in recording.steps] == [*"0121212", None]
        assert (recording.session.terminated, recording.session.truncated) == (False, True)
        assert replay(opened, recording).verdict == "same"


@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [
        ("pays twice", "graded", "but last() gives"),
        ("vanishes", "graded", "removed before last() could give it"),
        ("nan", "grader_error", "ann is nan, which is not a finite number"),
        ("stays", "env_error", "ann is done, but step(None) did not remove it"),
    ],
)
def test_a_game_that_breaks_the_protocol_is_told_so(opening, fault, outcome, words):
    with opening(RELAY, fault=fault) as opened, opened.begin() as episode:
        episode.play(moves(2, 2, 0, 2, 2))
        steps = episode.recording.steps
        said = [term.reason for step in steps for term in step.terms] + [str(steps[-1].error)]
        assert (episode.recording.session.outcome, any(words in each for each in said)) == (outcome, True)


def test_finish_truncates_and_invents_no_reward(opening):
    with opening(POND) as opened, opened.begin() as episode:
        assert episode.send(FINISH).truncated
        assert episode.recording.session.outcome == "ungraded"


def test_a_folder_opens_with_its_wrappers_and_a_named_class_without(opening, tmp_path):
    shutil.copy(RELAY, tmp_path)
    for target, is_wrapped in ((tmp_path, True), (f"{RELAY}:Relay", False)):
        with opening(target) as opened, opened.begin() as episode:
            assert (episode.send(*moves(0)).reward == -5) == is_wrapped


def test_a_gymnasium_wrapper_in_the_same_file_still_opens_as_gymnasium(opening, tmp_path):
    solo = "\nimport gymnasium\nclass Solo(gymnasium.Env):\n    action_space = observation_space = spaces.Discrete(2)\n"
    (file := tmp_path / "both.py").write_text(POND.read_text() + solo + "def solo():\n    return Solo()\n")
    for name, framework in (("", "gymnasium"), (":solo", "gymnasium"), (":Pond", "pettingzoo")):
        with opening(f"{file}{name}") as opened:
            assert opened.description.framework == framework


@pytest.mark.parametrize(
    ("target", "arguments", "words"),
    [
        ("pettingzoo:classic.tictactoe_v2", {}, "classic.tictactoe_v3"),
        ("pettingzoo:tictactoe_v3", {}, "classic.tictactoe_v3"),
        ("pettingzoo:classic/", {}, "There is no PettingZoo module"),
        (f"{TICTACTOE}:parallel_env", {}, "It has env, raw_env."),
        ("pettingzoo:classic.rps_v2", {"max_cycle": 2}, "max_cycles"),
    ],
)
def test_a_mistaken_target_names_the_right_one(opening, target, arguments, words):
    with pytest.raises(InputError) as raised, opening(target, **arguments) as opened:
        opened.load()
    assert words in f"{raised.value.message} {raised.value.hint}"
