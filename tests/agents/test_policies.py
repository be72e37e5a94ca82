import contextlib
import json
import os

import pytest

from workbench.agents.policies import PolicyPlan, PolicySeat
from workbench.agents.rollouts import roll_out, scenario_starts
from workbench.jobs.options import JobOptions
from workbench.model.errors import InputError
from workbench.play.replay import replay

QUIZ = """
    import random
    import re

    from workbench import Environment, check

    class Quiz(Environment):
        scenarios = "rows.jsonl"

        def reset(self, scenario):
            random.seed(0)
            self.hidden_answer = "not shown"
            return scenario["prompt"]

        @check
        def right(self):
            assert random.random() == random.Random(0).random(), "Someone else drew from this generator."
            found = re.fullmatch(r"\\\\boxed\\{(\\d+)\\}", self.episode.reply or "")
            return bool(found) and found[1] == self.scenario["answer"]
"""
FAULTY = """
    import os, random, sys

    played = []

    def solve(observation, scenario):
        played.append(random.random())
        assert len(played) == 1 and not os.path.exists("mark"), "State came from another episode."
        open("mark", "w").close()
        match scenario["id"]:
            case "1": 1 / 0
            case "2":
                while True: pass
            case "3": sys.exit(4)
            case "4": yield 42
            case "5": yield {"speak": "5"}
            case "6": return "say 6"
            case "7": os._exit(9)
        yield {"say": "\\\\boxed{%s}" % scenario["answer"]}
"""


@pytest.fixture
def quiz(write, open_target):
    def quiz(count, **answers):
        rows = (
            {"id": str(n), "prompt": f"Put {n} in \\boxed{{}}.", "answer": answers.get(f"row{n}", str(n))}
            for n in range(count)
        )
        write("environments/quiz/environment.py", QUIZ)
        write("environments/quiz/rows.jsonl", "\n".join(map(json.dumps, rows)))
        return open_target("quiz", timeout=1)

    return quiz


def play(opened, policy, count=1, seeds=1, resume=False, jobs=JobOptions(2), **settings):  # noqa: B008
    """The stored recordings."""
    with contextlib.closing(PolicySeat(PolicyPlan(policy, **settings), opened)) as seat:
        rollouts = roll_out(seat, scenario_starts(opened, ["*"], 0, seeds=seeds), count, jobs, resume)
        return [opened.store.load(each.recording.session.id) for each in rollouts]


@pytest.mark.slow
def test_the_reference_finds_the_one_bad_key_and_an_empty_key_is_no_zero(quiz, cli):
    quiz(40, row17="17.0", row30=None)
    ran = cli("run", "quiz", "--policy", "reference", "--scenario", "*", "--json")
    unpaid = {each["scenario"]: each["reward"] for each in ran.json["sessions"] if each["reward"] != 1}
    assert (ran.code, len(ran.json["sessions"]), unpaid) == (0, 40, {"17": 0, "30": None})
    assert "1 rollout had no reference (scenario 30): The key 'answer' is empty." in ran.err
    assert cli("run", "quiz", "--policy", "nothing", "--scenario", "*", "--limit", 3).code == 0
    compared = {each["agent"]: each["reward"] for each in cli("agents", "quiz", "--json").json["agents"]}
    assert compared == {"reference": 1, "nothing": 0}


def test_with_no_reference_at_all_nothing_is_measured(cli):
    ran = cli("run", "support-desk", "--policy", "reference", "--json")
    assert (ran.code, ran.json["reward"], ran.json["agent"]["stop"]) == (1, None, "no_reference")
    assert ran.json["agents"][0]["reward"] is None


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [JobOptions(1), JobOptions(2, always_processes=True)])
def test_a_faulty_generator_fails_its_own_episode_at_its_own_line(quiz, write, jobs):
    write("mine.py", FAULTY)
    sessions = [each.session for each in play(quiz(9), "mine.py:solve", jobs=jobs)]
    assert [each.reward for each in sessions] == [1, *[None] * 7, 1]
    assert {(each.outcome, each.agent["stop"]) for each in sessions[1:8]} == {("interrupted", "policy_error")}
    causes = [
        "at mine.py:10: ZeroDivisionError",
        "at mine.py:12: No reply within 1 s.",
        "at mine.py:13: SystemExit: 4",
        "at mine.py:14: It yielded 42, which is not an action.",
        "at mine.py:15: It yielded {speak: \"5\"}. An action has no key 'speak'.",
        "at mine.py:5: It returned 'say 6'.",
        "after mine.py:5: The policy's process exited with status 9.",
    ]
    for session, cause in zip(sessions[1:8], causes, strict=True):
        assert cause in session.agent["error"]


def test_a_generator_is_sent_each_observation_in_another_process_and_returning_finishes(write, open_target):
    write("helper.py", "TOPIC = 'damaged'")
    write(
        "mine.py",
        f"""
        import os
        from helper import TOPIC

        def solve(observation, scenario):
            assert os.getpid() != {os.getpid()} and observation == scenario["prompt"]
            order = yield f"find_order {{scenario['order']}}"
            yield "read_policy " + TOPIC
            yield {{"tool": "refund", "args": {{"order": "A17", "amount": order["price"] + order["shipping"]}}}}
        """,
    )
    opened = open_target("support-desk")
    with contextlib.closing(PolicySeat(PolicyPlan("mine.py:solve"), opened)) as seat:
        (rollout,) = roll_out(seat, scenario_starts(opened, (), 0), 1, JobOptions())
    recording = rollout.recording
    assert [action.label for action in recording.actions] == ["find_order", "read_policy", "refund", "finish"]
    assert recording.session.reward == pytest.approx(0.7)
    assert recording.steps[2].agent == {"name": "mine.py:solve", "from": "mine.py:7"}


@pytest.mark.parametrize(
    ("policy", "source", "message"),
    [
        ("refrence", "", "Did you mean 'reference'"),
        ("mine.py", "", "mine.py:NAME"),
        ("other.py:solve", "", "There is no file"),
        ("mine.py:solv", "def solve(a, b): yield", "Did you mean 'solve'"),
        ("mine.py:solve", "def solve(a): yield", "does not take an observation and a scenario"),
        ("mine.py:solve", "\nimport (", "mine.py:1: SyntaxError"),
    ],
)
def test_a_policy_that_could_play_no_episode_is_refused_before_any(quiz, write, policy, source, message):
    write("mine.py", source)
    opened = quiz(1)
    with pytest.raises(InputError, match=message):
        play(opened, policy)
    assert not opened.store.sessions()


def test_random_repeats_by_the_seed_differs_by_the_rollout_and_sees_nothing_hidden(quiz):
    opened = quiz(1, row0="hidden key")
    first, again = ([each.actions[0].say for each in play(opened, "random", 4, seeds=3)] for _ in range(2))
    assert first == again and len(set(first)) > 1
    assert set(first) <= {"Put", "0", "in", "boxed", "ok", "Put 0 in \\boxed{}."}


@pytest.mark.slow
def test_resuming_plays_what_is_missing_or_failed_and_an_edited_generator_starts_over(quiz, write, workspace):
    source = f"""
        import os

        def solve(observation, scenario):
            assert scenario["id"] != "1" or os.path.exists({str(workspace.root / ".mended")!r})
            yield "say no"
    """
    write("mine.py", source)
    opened = quiz(3)
    first = {each.session.id for each in play(opened, "mine.py:solve")}
    write(".mended", "")
    resumed = play(opened, "mine.py:solve", resume=True)
    assert [each.session.scenario for each in resumed if each.session.id not in first] == ["1"]
    write("mine.py", source.replace("say no", "say yes"))
    assert [each.actions[0].say for each in play(opened, "mine.py:solve", resume=True)] == ["yes"] * 3


def test_what_was_played_is_stored_when_a_run_is_stopped(quiz):
    opened = quiz(30)
    with contextlib.closing(PolicySeat(PolicyPlan("nothing"), opened)) as seat:
        rollouts = roll_out(seat, scenario_starts(opened, ["*"], 0), 1, JobOptions(1))
        seen = [next(rollouts).recording.session.id for _ in range(2)]
        rollouts.close()
    stored = opened.store.sessions()
    assert set(seen) <= {each.id for each in stored} and {each.outcome for each in stored} == {"graded"}


@pytest.mark.slow
@pytest.mark.parametrize("key_in_row", [True, False])
def test_a_long_run_reads_the_state_only_if_the_key_is_there(write, open_target, monkeypatch, key_in_row):
    monkeypatch.setattr("workbench.agents.rollouts.MOST_WITH_STATE", 2)
    source = f"""
        from workbench import Environment, check

        class Echo(Environment):
            scenarios = [{{"id": name, {"answer" if key_in_row else "word"!r}: name}} for name in "abc"]

            def reset(self, scenario):
                self.secret = scenario["id"]

            @check
            def right(self):
                return self.episode.reply == self.secret
    """
    write("environments/echo/environment.py", source)
    opened = open_target("echo")
    played = [(each.session.reward, each.lacks_state) for each in play(opened, "reference")]
    assert played == [(1, key_in_row)] * 3 and len(opened.store.sessions()) == 3
    assert replay(opened, opened.store.load(opened.store.sessions()[0].id)).confirms


@pytest.mark.parametrize(
    ("name", "stop", "reward"),
    [("Rounds", "ended", 3), ("Chore", "no_reference", None), ("Walk", "no_reference", None)],
)
def test_the_reference_follows_a_key_that_changes_and_takes_no_goal_for_an_answer(
    write, open_target, name, stop, reward
):
    source = """
        from workbench import Environment, check, tool

        class Rounds:
            def reset(self):
                self.answer = 1
                return "Count."

            def step(self, answer: int):
                right, self.answer = answer == self.answer, self.answer + 1
                return "Go on.", float(right), self.answer > 3, {}

        class Walk:
            def reset(self):
                self.place, self.target = 0, 2
                return "Walk."

            def step(self, action: int):
                self.place += action > 0
                return "Go on.", float(self.place == 2), self.place == 2, {}

        class Chore(Environment):
            def reset(self):
                self.expected, self.text = "tidy", ""
                return "Write the file."

            @tool
            def write(self, text: str):
                self.text = text

            @check
            def written(self):
                return self.text == self.expected
    """
    write("kinds.py", source)
    (recording,) = play(open_target(f"kinds.py:{name}"), "reference")
    assert (recording.session.agent["stop"], recording.session.reward) == (stop, reward)


@pytest.mark.slow
def test_a_run_over_many_rows_says_why_the_environment_crashed(write, cli):
    write("environments/quiz/environment.py", QUIZ)
    write("environments/quiz/rows.jsonl", '{"id": "a", "prompt": "?", "answer": "1"}\n{"id": "b"}\n{"id": "c"}\n')
    ran = cli("run", "quiz", "--policy", "nothing", "--scenario", "*")
    assert (ran.code, ran.err.count("KeyError: 'prompt'"), "The reset crashes at" in ran.err) == (3, 1, True), ran.err
