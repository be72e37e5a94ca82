import dataclasses
import functools
import zipfile
from pathlib import Path

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from tests.interop.one_worker import directly, one_worker
from workbench.audit.resets.checks import check_resets
from workbench.model import pointer
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError, RunError
from workbench.play import scratch
from workbench.play.replay import replay

PROJECT = Path(__file__).parent / "projects" / "textarena"
BIDS = PROJECT / "sealed_bids.py"
GUESS = "textarena:GuessTheNumber-v0"
python = functools.partial(python_for, "games")

WORLD = f"""
import random
import textarena as ta
{worlds.BEHAVIOUR}

class World(ta.Env):
    def reset(self, num_players, seed=None):
        self.state = ta.SinglePlayerState(num_players=num_players, seed=seed)
        self.total, self.earned = random.randrange(10**6), 0
        self.state.reset(game_state={{}}, player_prompt_function=lambda **_: str(self.total))

    def step(self, action):
        x = int(action)
        behave(x)
        self.total += x
        self.earned += x if x > 0 else 0
        self.state.add_observation(str(self.total), ta.ObservationType.GAME_MESSAGE)
        if x == {worlds.WIN}:
            self.state.set_outcome(self.earned)
        return self.state.step()
"""


@dataclasses.dataclass(frozen=True)
class SpokenWorld(worlds.World):
    def act(self, number):
        return Action(say=str(number))


class TestTextArena(DriverContract):
    world = SpokenWorld(WORLD, python=python)


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    with pytest.MonkeyPatch.context() as variables:
        variables.delenv("OPENROUTER_API_KEY", raising=False)
        with one_worker(tmp_path_factory.mktemp("textarena"), python(), GUESS) as opening:
            yield opening


def said(*moves):
    return [Action(say=move) for move in moves]


def test_observations_and_rewards_equal_those_of_the_frameworks_own_loop(opening):
    games = [
        ("GuessTheNumber-v0", 1, [(0, ["[10]", "13"]), (1, ["[1]", "what", "eh"]), (0, ["[13]"])], {}),
        ("TicTacToe-v0-train", 2, [(0, ["[0]", "[3]", "[0]", "[1]", "[4]", "[8]", "[5]"])], {}),
        ("SealedBids-v0", 3, [(4, ["5", "[70]", "6"])], {}),
        ("SealedBids-v0", 3, [(4, ["5", "[70]", "6"])], {"fault": "raises"}),
    ]
    for (game, _, plans, arguments), theirs in zip(
        games, directly(python(), PROJECT / "own_loop.py", games), strict=True
    ):
        with opening(BIDS if game == "SealedBids-v0" else f"textarena:{game}", **arguments) as opened:
            episode = None
            for (seed, moves), expected in zip(plans, theirs, strict=True):
                episode = episode.reset(None, seed) if episode else opened.begin(seed=seed)
                episode.play(said(*moves))
                session, (*steps, last) = episode.recording.session, episode.recording.steps
                assert [[int(step.seat or 0), step.observation] for step in steps] == expected["seen"]
                if "raised" in expected:
                    assert (session.outcome, session.reward) == ("grader_error", None)
                    assert "KeyError: 'the ledger'" in last.error.traceback
                else:
                    assert (session.rewards or {"0": session.reward}) == expected["rewards"]
                    assert (session.reward, session.terminated) == (expected["rewards"]["0"], True)
            episode.close()


def test_each_seat_has_its_own_view_turn_and_reward(opening):
    with opening(BIDS) as opened, opened.begin() as episode:
        recording = episode.recording
        values = pointer.lookup(recording.state_at(0), "/state/game_state/values")
        assert opened.description.seats == ("0", "1", "2")
        assert pointer.lookup(recording.state_at(0), "/@class/SealedBids/resets") == 1  # Counting left no trace.

        early = episode.send(Action(say="1", seat="2"))
        assert (early.error.kind, early.error.message) == ("invalid", "Seat 0 is to move, not seat 2.")
        assert not early.changes
        second = episode.send(Action(say="1", seat="0"))
        assert (second.seat, [str(value) in second.observation for value in values]) == ("1", [False, True, False])

        episode.play(said("9", "2"))
        last = recording.steps[-1]
        assert (last.reward, last.rewards) == (0, {"0": 0, "1": values[1] - 9, "2": 0})
        assert [(term.seat, term.reason) for term in last.terms] == [(seat, "Player 1 bid the most.") for seat in "012"]
        assert replay(opened, recording).verdict == "same"


def test_a_seat_left_without_a_reward_is_a_grader_error(opening):
    with opening(BIDS, fault="forgets") as opened, opened.begin() as episode:
        episode.play(said("1", "2", "3"))
        assert [term.status for term in episode.recording.steps[-1].terms] == ["ok", "error", "ok"]
        assert episode.recording.session.outcome == "grader_error"


def test_finish_truncates_and_invents_no_reward(opening):
    with opening(GUESS) as opened, opened.begin() as episode:
        assert episode.send(FINISH).truncated
        assert (episode.recording.session.outcome, episode.recording.session.reward) == ("ungraded", None)


@pytest.mark.parametrize(
    ("target", "arguments", "seats"),
    [(GUESS, {}, 0), ("textarena:Poker-v0", {}, 2), ("textarena:SecretMafia-v0", {}, 6), (BIDS, {"num_players": 5}, 5)],
)
def test_the_number_of_players(opening, target, arguments, seats):
    with opening(target, **arguments) as opened, opened.begin() as episode:
        assert (len(opened.description.seats), episode.recording.steps[0].error) == (seats, None)


@pytest.mark.parametrize(
    ("target", "arguments", "words"),
    [
        ("textarena:GuessTheNumbr-v0", {}, "Did you mean 'GuessTheNumber-v0'"),
        (GUESS, {"max_turn": 3}, "Did you mean 'max_turns'"),
        (GUESS, {"num_players": 2}, "It takes num_players=1"),
        (BIDS, {"num_players": 9}, "It takes num_players=3"),
        (BIDS, {"num_players": "many"}, "whole number"),
    ],
)
def test_mistakes_get_advice(opening, target, arguments, words):
    with opening(target, **arguments) as opened, pytest.raises(InputError, match=words):
        opened.load()


def test_a_stock_games_reward_is_traced(opening):
    with opening(GUESS) as opened, opened.begin() as episode:
        episode.send(Action(say="[13]"))
        (step, *_) = scratch.explain(opened, episode.recording, 1, "reward").functions
        assert "13 == 13 → True" in [value for line in step.lines for value in line.values]


def test_the_default_wrapper_leaks_and_the_generator_is_shared(cli):
    found = cli("resets", GUESS, "--python", python(), "--json").json["findings"]
    leak, shared = ({each["kind"]: each for each in found}[kind] for kind in ("reset_leak", "shared_state"))
    assert leak["level"] == "proven"
    assert leak["path"].startswith("/@wrappers/LLMObservationWrapper/full_observations")
    assert shared["path"] == "/@globals/random/generator"


def test_a_game_that_draws_in_play_proves_shared_state_and_without_wrappers_does_not_leak(opening):
    with opening("textarena:2048-v0-raw") as opened:
        report = check_resets(opened, actions=said("[up]", "[left]", "[down]"), only=("reset", "interleave"))
    assert [(each.kind, each.level) for each in report.findings] == [("shared_state", "proven")]


def test_a_session_becomes_a_task_that_passes(cli):
    script = "say [0]\nsay [3]\nsay [1]\nsay [4]\nsay [2]\n"
    run = cli("run", "textarena:TicTacToe-v0", "--python", python(), "--script", "-", "--json", stdin=script).json
    assert (run["reward"], run["rewards"]) == (1, {"0": 1, "1": -1})
    assert cli("promote", run["session"], "--name", "top-row").code == 0
    assert cli("test", "--json").json["passed"] == 1


@pytest.mark.parametrize("fork", ["0", "1"])
def test_nltk_data_is_never_fetched_unasked(write, open_target, monkeypatch, tmp_path, fork):
    monkeypatch.setenv("WORKBENCH_FORK", fork)
    monkeypatch.setenv("NLTK_DATA", str(tmp_path / "nltk"))
    # With the real downloader out of action, a failure of the guard cannot reach the network.
    wants = "import nltk\nnltk.downloader.Downloader.incr_download = None\nnltk.download(['made_up', 'other'])\n"
    opened = open_target(write("words.py", wants + WORLD), python=python())
    with pytest.raises(RunError, match=r"python -m nltk\.downloader made_up other$"):
        opened.load()
    (tmp_path / "nltk" / "corpora" / "made_up").mkdir(parents=True)
    zipfile.ZipFile(tmp_path / "nltk" / "corpora" / "other.zip", "w").close()
    assert opened.description.name == "World"


def test_a_game_that_calls_a_model_needs_consent(opening, tmp_path):
    judged = "\n    def __init__(self):\n        self.judge = object.__new__(ta.agents.OpenRouterAgent)\n"
    (game := tmp_path / "judged.py").write_text(WORLD + judged)
    with opening(game) as opened, pytest.raises(InputError, match="--arg allow_model_calls=true"):
        opened.load()
    with opening(game, allow_model_calls=True) as opened, opened.begin() as episode:
        assert "judge" not in episode.recording.state_at(0)


# Each fails in the same way under TextArena 0.7.4 alone.
BROKEN = ("BabyAiText", "CharacterConclave", "Klondike", "ScorableGames", "UsedCar")


def test_every_game_loads_moves_and_replays_or_says_what_it_needs(opening):
    played = 0
    for game in directly(python(), PROJECT / "own_loop.py", []):
        if game.startswith(BROKEN):
            continue
        with opening(f"textarena:{game}") as opened:
            try:
                opened.load()
            except RunError as error:
                message = error.message
            else:
                message = None
            if message:
                assert any(need in message for need in ("NLTK data", "paid model", "Python 3.12")), game
                continue
            with opened.begin() as episode:
                episode.play([Action(say="[1]"), FINISH])
            assert not any(step.error for step in episode.recording.steps), game
            assert replay(opened, episode.recording).verdict == "same", game
            played += 1
    assert played >= 60
