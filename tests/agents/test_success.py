"""Success is counted only where it is known, and from scores that are up to date."""

import contextlib
import json

import pytest

from tests.desk import record
from workbench.agents.graders import FileGrader
from workbench.agents.rollouts import roll_out, scenario_starts
from workbench.agents.scores import recorded_scores, stored_scores
from workbench.agents.seat import ModelSeat, SeatPlan
from workbench.agents.standings import Attempt, Standings, standings_of
from workbench.agents.statistics import wilson
from workbench.jobs.options import JobOptions
from workbench.llm.endpoint import Endpoint
from workbench.model.errors import InputError
from workbench.model.full_reward import Scale, full_reward
from workbench.model.session import Grade
from workbench.model.target import Options
from workbench.play.stored_sessions import sessions_of
from workbench.targets.workspace import bundled_folder, task_files
from workbench.tasks.file import read_task
from workbench.tasks.playing import begin_task, play_task
from workbench.tasks.regrade import regrade

GAME = """
    from workbench import Environment, check, tool

    class Game(Environment):
        def __init__(self, scale=1):
            self.scale = scale

        def reset(self):
            self.score = self.moves = 0

        @tool
        def move(self, score: float):
            self.score, self.moves = score, self.moves + 1
"""


@pytest.fixture
def game(write, open_target):
    def game(*checks):
        methods = (
            f"\n        @check({how})\n        def term{number}(self):\n            return {value}\n"
            for number, (how, value) in enumerate(checks)
        )
        write("environments/game/environment.py", GAME + "".join(methods))
        return open_target("game")

    return game


def played(opened, *episodes):
    return [record(opened, *(f"move {score}" for score in scores), "finish") for scores in episodes]


SCORE = ("weight=1", "self.score")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("checks", "episodes", "threshold"),
    [
        ([SCORE], [[0.5], [0]], 1),
        ([SCORE, ("weight=-0.25", "self.moves > 1")], [[1, 1]], 1),
        ([SCORE], [[-1], [1]], 1),
        ([SCORE, SCORE], [[0.5], [1]], 2),
        ([SCORE, SCORE], [[0.5]], None),
        ([SCORE], [[1], [80]], None),
        ([SCORE], [[-0.3]], None),
        ([("every_step=True", "1")], [[0]], None),
        ([("every_step=True", "0.1")], [[0, 0]], None),
        ([SCORE, ("weight=-0.01, every_step=True", "1")], [[1]], None),
        ([SCORE, ("weight=-0.01", "self.moves")], [[0, 1]], None),
        ([("weight=0.5", "self.score"), ("weight=0.5, every_step=True", "1")], [[0, 0]], None),
    ],
)
def test_the_default_for_success(game, checks, episodes, threshold):
    attempts = [Attempt.of(each) for each in played(game(*checks), *episodes)]
    standings = Standings(attempts)
    assert standings.threshold == threshold
    assert (standings.agents[0].success_rate is None) == (threshold is None) == ("unknown" in standings.summary)
    assert Standings(attempts, -5).agents[0].success_rate == 1


@pytest.mark.slow
def test_gymnasium_pays_by_the_step_or_at_the_goal(open_target):
    pole = record(open_target("gym:CartPole-v1"), "step 0", "finish")
    lake = record(open_target("gym:FrozenLake-v1", args={"is_slippery": False}), *(f"step {n}" for n in "112122"))
    assert [Standings([Attempt.of(each)]).agents[0].success_rate for each in (pole, lake)] == [None, 1]


@pytest.mark.slow
def test_an_unscored_episode_is_neither_a_failure_nor_the_worst(game, cli):
    opened = game(("weight=1", "1 / self.score"))
    played(opened, [0])
    ran = cli("agents", "game", "--agent", "person", "--json")
    assert (ran.code, ran.json["agents"][0]["success_rate"], "No episode was scored" in ran.err) == (1, None, True)
    standings = Standings([Attempt.of(each) for each in played(opened, [1], [0], [2])])
    (row,) = standings.agents
    assert (row.success_rate, row.interval, row.reward, row.unscored) == (0.5, wilson(0.5, 2), 0.75, 1)


@pytest.mark.slow
def test_a_calibration_of_nothing_fails(game, cli):
    (crashed,) = played(game(("weight=1", "1 / self.score")), [0])
    cli("sessions", "label", crashed.session.id, "bad")
    ran = cli("calibrate", "game")
    assert (ran.code, "Nothing was compared" in ran.err) == (1, True)


@pytest.mark.slow
def test_regrades_count_only_while_the_environment_is_as_it_was(game, write, workspace):
    opened = game(("weight=1", "self.score * self.scale"))
    sessions = [each.session for each in played(opened, [1])]

    def scores():
        return list(stored_scores(workspace, opened.store, "environment", sessions).by_session.values())

    list(regrade(opened, sessions, JobOptions(1), Options({"scale": 0.5})))
    assert (
        scores() == [0.5] and "older code or arguments" in recorded_scores(workspace, opened.store, sessions).notes[0]
    )
    list(regrade(opened, sessions, JobOptions(1)))
    assert (scores(), recorded_scores(workspace, opened.store, sessions).notes) == ([1], [])
    settings = write("environments/game/environment.toml", "[args]\nscale = 0.25")
    assert scores() == []
    settings.unlink()
    game(SCORE)
    assert scores() == []


def test_a_graders_versions_are_not_mixed_and_its_range_is_not_guessed(game, workspace):
    opened = game(SCORE)
    old, new = sessions = [each.session for each in played(opened, [1], [0])]
    opened.store.add_grades([Grade(old.id, "style", "first", 1), Grade(new.id, "style", "second", 6)])
    found = stored_scores(workspace, opened.store, "style", sessions)
    assert (found.by_session, "earlier version" in found.notes[0]) == ({new.id: 6}, True)
    with pytest.raises(InputError, match="not between 0 and 1"):
        found.default_threshold()


def test_resumed_rollouts_are_played_again_once_their_data_changes(game, model, tmp_path):
    (data := tmp_path / "worth").write_text("1")
    opened = game(("weight=1", f"float(open({str(data)!r}).read())"))
    model.policy = lambda request: "Done."

    def resumed():
        with contextlib.closing(ModelSeat(SeatPlan(Endpoint("m", model.url)))) as seat:
            (rollout,) = roll_out(seat, scenario_starts(opened, (), 0), 1, JobOptions(1), resume=True)
        return rollout.recording.session.reward, len(model.requests)

    assert [resumed(), resumed()] == [(1, 1), (1, 1)]
    data.write_text("0.5")
    assert resumed() == (0.5, 2)


def test_agents_are_not_compared_on_arguments_that_the_file_has_dropped(game, write, workspace):
    def standings():
        return standings_of(opened.store, sessions_of(opened), ["person"], workspace=workspace)

    write("environments/game/environment.toml", "[args]\nscale = 1")
    played(opened := game(("weight=1", "self.score * self.scale")), [1])
    write("environments/game/environment.toml", "[args]\nscale = 0.5")
    assert standings().notes[0].startswith("Out of date: 1 session")
    opened.reload()
    played(opened, [1])
    assert (standings().agents[0].reward, standings().notes[0][:19]) == (0.5, "Left out: 1 session")


@pytest.mark.slow
def test_a_session_is_not_graded_against_another_problems_row(write, open_target, workspace):
    def quiz(prompt, answer):
        rows = [{"id": "0", "prompt": prompt, "answer": answer}]
        write("environments/quiz/environment.py", f"{GAME}\n        scenarios = {rows}\n")

    def graded():
        with FileGrader(workspace, opened.store, path, Options()) as grader:
            return grader.grade(recording)

    check = {"type": "string_check", "input": "4", "reference": "{{item.answer}}", "operation": "eq"}
    path = write("check.json", json.dumps(check))
    quiz("2 + 2", "5")
    recording = record(opened := open_target("quiz"), "finish")
    quiz("2 + 2", "4")
    assert graded().reward == 1
    quiz("1 + 3", "4")
    assert (graded().reward, "no longer begins" in graded().detail["error"]) == (None, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["support-desk", "flawed-desk", "sql-repair", "gitea-replay"])
def test_the_bundled_environments_need_no_threshold(name, open_target):
    opened, scales = open_target(name), []
    for task in map(read_task, task_files(bundled_folder() / name)):
        with begin_task(task, opened, capture=False) as episode:
            play_task(task, opened, episode)
        scales.append(Scale.of(episode.recording))
    assert {full_reward([each]) for each in scales} == {(1, "")}
