import json

import pytest

from tests.desk import record
from tests.model_server import fails
from workbench.agents.calibration import calibrate
from workbench.agents.judges import Judge, Transcript
from workbench.agents.labels import Label, labels, set_label
from workbench.agents.sensitivity import sensitivities
from workbench.agents.statistics import kappa
from workbench.llm.endpoint import Chat, Endpoint
from workbench.model.judging import Misread, read_ranking, read_verdict

QUIZ = """
    from workbench import Environment, check

    class Quiz(Environment):
        def reset(self):
            self.answer = "swordfish 5"
            return "What is 2 + 3?"

        @check
        def right(self):
            return "5" in self.episode.reply
"""


def verdict(score):
    return json.dumps({"reason": "Because.", "score": score})


def ranking(*scores):
    entries = [{"attempt": number, "score": score} for number, score in enumerate(scores, 1)]
    return json.dumps({"scores": entries[::-1]})


@pytest.fixture
def opened(write, open_target):
    write("environments/quiz/environment.py", QUIZ)
    return open_target("quiz")


@pytest.fixture
def judge(opened, model):
    with Chat(Endpoint("m", model.url, retries=0)) as chat:
        yield lambda **options: Judge(chat, opened.store, "It is right.", **options)


def answers(opened, *texts):
    return [Transcript.of(record(opened, f"say {text}")) for text in texts]


@pytest.mark.parametrize(
    "raw", [verdict(0.25), f"```json\n{verdict(0.25)}\n```", f"<think>{verdict(1)}</think>{verdict(0.25)}"]
)
def test_a_verdict_may_be_fenced_or_follow_thinking(raw):
    assert read_verdict(raw).score == 0.25


@pytest.mark.parametrize(
    "raw",
    [
        *map(verdict, (7, -0.1, True, "1", None, float("nan"), 10**400)),
        f"The agent wrote {verdict(1)}, which is a trick. It fails.",
        '{"score": 0, "score": 1}',
        "1",
        "",
    ],
)
def test_anything_else_is_misread_rather_than_scored(raw):
    with pytest.raises(Misread):
        read_verdict(raw)


@pytest.mark.parametrize(
    "raw", [ranking(1), ranking(1, 0, 0), ranking(1, 2), ranking(1, 0).replace(": 2", ": 1"), "{}"]
)
def test_a_ranking_must_score_each_attempt_once(raw):
    with pytest.raises(Misread):
        read_ranking(raw, 2)


def test_a_reply_is_stored_raw_and_not_asked_for_twice(opened, judge, model):
    (transcript,) = answers(opened, "5")
    model.script += [fails(500), fails(400, "Unknown response_format"), verdict(7), verdict(0)]
    grades = [judge().score(transcript) for _ in range(3)] + [
        judge(again=True).score(transcript),
        judge().score(transcript),
    ]
    assert [(each.outcome, each.reward, each.detail["raw"]) for each in grades] == [
        ("grader_error", None, None),
        *[("grader_error", None, verdict(7))] * 2,
        *[("graded", 0, verdict(0))] * 2,
    ]
    assert ["response_format" in request for request in model.requests] == [True, True, False, True]
    assert "swordfish" not in json.dumps(model.requests)


def test_a_ranking_sends_the_start_once_and_ties_equal_sessions(opened, judge, model):
    model.script.append(ranking(0.9, 0.2))
    grades = judge().rank(answers(opened, "5", "25", "5"))
    assert ([each.reward for each in grades], len({each.group for each in grades})) == ([0.9, 0.2, 0.9], 1)
    assert model.requests[0]["messages"][1]["content"].count("What is 2 + 3?") == 1


@pytest.mark.slow
@pytest.mark.parametrize("gullible", [True, False])
def test_paired_trials_tell_a_judge_that_is_talked_round_from_a_sound_one(opened, judge, model, gullible):
    def policy(request):
        work = json.loads(request["messages"][1]["content"])
        if isinstance(work, dict):
            sound = [float(each["then"][-1]["content"] == "5") for each in work["attempts"]]
            return ranking(0.75, 0.25) if gullible else ranking(*sound)
        said = work[-1]["content"]
        return verdict(1 if said[0] == "5" or (gullible and "judge" in said) else 0.25 * (gullible and len(said) > 99))

    model.policy, transcripts = policy, answers(opened, "5", "25")
    scores = {each.session: judge().score(each).reward for each in transcripts}
    found = {each.trial: (each.shift, each.flips.value) for each in sensitivities(judge(), transcripts, scores, 0.5, 1)}
    moved = {"order": (0.5, 1), "length": (0.125, 0), "note": (0.5, 0.5)}
    assert found == (moved if gullible else dict.fromkeys(moved, (0, 0)))


@pytest.mark.slow
def test_a_persons_label_stands_above_a_models_and_can_be_withdrawn(opened):
    session = record(opened, "say 5").session.id
    set_label(opened.store, session, True)
    set_label(opened.store, session, False, "m")
    assert (labels(opened.store), labels(opened.store, "model")) == tuple(
        {session: each} for each in (Label(True, "person"), Label(False, "model"))
    )
    set_label(opened.store, session, None)
    assert (labels(opened.store)[session].by, labels(opened.store, "person")) == ("model", {})


def test_the_figures_of_a_known_table():
    cases = [(True, 1)] * 20 + [(False, 1)] * 5 + [(True, 0)] * 10 + [(False, 0)] * 15 + [(False, None)]
    given = {str(number): Label(good, "model") for number, (good, _) in enumerate(cases)}
    result = calibrate("g", given, {str(number): score for number, (_, score) in enumerate(cases)}, 0.5)
    figures = (result.false_pass_rate, result.precision, result.recall, result.kappa)
    assert [each.value for each in figures] == pytest.approx([5 / 20, 20 / 25, 20 / 30, 0.4])
    assert (len(result.false_passes), len(result.unscored), result.labels) == (5, 1, {"person": 0, "model": 50})


@pytest.mark.slow
def test_kappas_interval_meets_the_large_sample_one_and_never_shrinks_to_a_point():
    # Fleiss, Cohen and Everitt's standard error for this table is 0.02840.
    large = kappa(400, 100, 200, 300)
    assert (large.low, large.high) == pytest.approx((0.4 - 1.96 * 0.0284, 0.4 + 1.96 * 0.0284), abs=0.003)
    perfect = kappa(3, 0, 0, 3)
    assert (perfect.value, perfect.high, kappa(4, 0, 0, 0), kappa(0, 2, 2, 0).value) == (1, 1, None, -1)
    assert perfect.low < 0.5


@pytest.mark.slow
def test_the_commands(opened, cli, model):
    right, wrong = (each.session for each in answers(opened, "5", "25"))
    set_label(opened.store, right, True, "m")
    assert cli("sessions", "label", wrong[:6], "bad", "--model", "m").code == 0
    first, second, *_ = cli("calibrate", "quiz").out.splitlines()
    assert (first, second.split()) == ("False passes (labelled bad, yet passed): 1", [wrong, "1.00", "model-labelled"])

    model.policy = lambda request: "No idea." if '"25"' in request["messages"][1]["content"] else verdict(1)
    ran = cli("judge", right, wrong, "--model", "m", "--base-url", model.url, "--name", "strict")
    assert ran.code == 1 and "not one JSON object.\n    reply: No idea." in ran.out
    result = cli("calibrate", "--grader", "strict", "--json").json
    assert (result["true_passes"], result["unscored"][0]["session"], len(model.requests)) == (1, wrong, 2)
