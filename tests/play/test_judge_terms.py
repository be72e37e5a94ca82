"""A judge as a term: who may call the model, and what happens to everyone else."""

import json
import re
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.model_server import Raw, fails, says
from tests.ui.conftest import screen_text
from tests.ui.play_support import playing
from workbench import Environment, check
from workbench.audit.resets.checks import check_resets
from workbench.audit.run import audit
from workbench.cli import cli as commands
from workbench.formats.session_file import export_sessions, import_sessions
from workbench.model.action import FINISH, Action
from workbench.model.cancellation import cancellable
from workbench.play.player import Player
from workbench.play.replay import replay
from workbench.play.scratch import explain, preview_score
from workbench.sdk.runtime import Runtime
from workbench.store.sessions import Store
from workbench.tasks.file import read_task
from workbench.tasks.promotion import Promotion, draft_task, save_draft, try_draft
from workbench.tasks.regrade import regrade
from workbench.tasks.runner import run_task

GUIDE = (Path(__file__).parents[2] / "docs" / "reference" / "models.md").read_text()
SOURCE = re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1]
CALL = 'return self.episode.judge(RUBRIC, model="small-judge")'
KEY = "sk-judge-0123456789abcdef"


def verdict(score, reason="Kind."):
    return json.dumps({"reason": reason, "score": score})


@pytest.fixture
def judge(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model.policy = lambda request: verdict(0.75)
    return model


@pytest.fixture
def save(write):
    """Writes the guide's environment, with one piece of it replaced."""
    write("environments/apology/environment.toml", 'format = 1\ntarget = "environment.py"\n')
    return lambda old="", new="": write("environments/apology/environment.py", SOURCE.replace(old, new))


@pytest.fixture
def opened(save, open_target):
    save()
    return open_target("apology")


def play(opened, *lines):
    with opened.begin() as episode:
        episode.keep(opened.store, "run")
        for line in lines or ("status A17", "say Sorry, it is delayed."):
            episode.send(episode.parse(line))
    return opened.store.load(episode.recording.session.id)


def promote(opened, recording):
    draft = draft_task(opened, recording, Promotion("kind"))
    save_draft(opened, draft)
    return draft


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)))


@pytest.mark.slow
def test_live_play_calls_once_and_nothing_else_calls(opened, judge, tmp_path):
    judge.script = [raw := verdict(0.75, f"Kind, says {KEY}")]
    recording = play(opened)
    (request,) = judge.requests
    assert request["model"] == "small-judge" and judge.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert json.loads(request["messages"][1]["content"]) == [
        {"observation": "Where is order A17?"},
        {"agent": {"tool": "status", "args": {"order": "A17"}}, "observation": "delayed"},
        {"agent": {"say": "Sorry, it is delayed."}, "observation": None},
    ]
    assert recording.session.reward == 1.25
    (reply,) = recording.to_json()["steps"][2]["replies"]
    assert (reply["term"], reply["text"]) == ("tone", raw.replace(KEY, "<redacted OPENAI_API_KEY>"))

    assert replay(opened, recording).verdict == "same"
    assert [each.verdict for each in regrade(opened, [recording.session], ask_judges=True)] == ["same"]
    assert explain(opened, recording, 2, "tone").term.score == 0.75
    preview = preview_score(opened, recording, 1)
    assert (preview.reward, preview.outcome) == (None, "ungraded")
    assert [(term.status, term.score) for term in preview.terms] == [("ok", 1), ("not_evaluated", None)]
    assert try_draft(opened, recording, promote(opened, recording)).verdict == "green"
    assert len(judge.requests) == 1

    (exported := tmp_path / "out.json").write_text(export_sessions(opened.store, [recording.session.id]))
    other = Store(tmp_path / "other.db")
    import_sessions(other, exported)
    assert other.load(recording.session.id).replies == recording.replies
    other.close()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.slow
def test_the_audit_and_reset_checks_skip_what_was_never_judged(opened, judge):
    play(opened)
    for report in (
        audit(opened, only=["nothing", "dropping", "purity", "stopping"], budget=600),
        check_resets(opened, actions=[FINISH], only=["repeat"], seconds=0),
    ):
        statuses = {each.name: each.status for each in report.checks}
        assert not report.findings and statuses["judges"] == "skipped"
        assert statuses.get("nothing", "skipped") == "skipped" and "failed" not in statuses.values()
    assert len(judge.requests) == 1


@pytest.mark.slow
def test_a_leak_in_another_term_is_found_beside_an_unasked_judge(opened, save, judge):
    save('return bool(self.episode.called("status"))', "self.n = getattr(self, 'n', 0) + 1; return self.n")
    report = check_resets(opened, actions=[FINISH], only=["reset"], seconds=0)
    assert [(each.kind, each.level) for each in report.findings] == [("reset_leak", "proven")]
    assert not judge.requests


@pytest.mark.slow
def test_a_changed_rubric_is_reported_and_the_flag_asks_once(opened, save, judge):
    recording = play(opened)
    path = promote(opened, recording).path
    save("apologises", "grovels")
    opened.reload()
    judge.policy = lambda request: verdict(0.25)
    result = run_task(read_task(path), opened)
    assert (result.status, result.reward) == ("error", None) and "--ask-judges --accept" in result.error
    ran = run("replay", recording.session.id)
    assert ran.exit_code == 1 and ran.stdout.startswith("skipped") and "no stored reply fits" in ran.stdout
    assert len(judge.requests) == 1

    (asked,) = json.loads(run("regrade", "apology", "--ask-judges", "--json").stdout)["sessions"]
    assert (asked["verdict"], asked["reward"], asked["replies"][0]["text"]) == ("reward_changed", 0.75, verdict(0.25))
    assert len(judge.requests) == 3  # The session and the task.
    assert replay(opened, recording).reward == 0.75
    assert run("test", "--ask-judges", "--accept").exit_code == 0
    task = read_task(path)
    assert [reply.text for reply in task.replies] == [verdict(0.25)] and task.file.expect.reward.min == 0.75
    assert len(judge.requests) == 4


@pytest.mark.slow
def test_reload_calls_nothing_and_finds_the_replies_again_when_a_change_is_undone(opened, save, judge):
    player = Player.for_target(opened)
    player.start()
    player.send(FINISH)
    save("apologises", "grovels")
    assert player.reload().comparison.only_unasked and player.recording.session.reward is None
    save()
    player.reload()
    assert player.recording.session.reward == 0.75 and len(judge.requests) == 1
    player.send(FINISH, at=0)
    player.edit(1, Action(say="Sorry."))
    assert player.recording.session.reward == 0.75 and len(judge.requests) == 3
    player.close()


def test_a_bad_reply_or_no_endpoint_is_an_error_with_its_cause(opened, judge, monkeypatch):
    def cause():
        recording = play(opened, "finish")
        term = recording.steps[1].terms[1]
        assert (term.status, term.score, term.error.source.function) == ("error", None, "tone")
        assert (recording.session.outcome, recording.session.reward) == ("grader_error", None)
        return term.reason, [reply.text for reply in recording.replies]

    judge.script = ["Ten out of ten", verdict(7), says(""), fails(404, "No such model")]
    assert cause() == ("The judge's reply is not one JSON object.", ["Ten out of ten"])
    assert cause() == ("The judge's score is 7, which is outside 0 to 1.", [verdict(7)])
    assert cause() == ("The judge's reply is not one JSON object.", [""])
    assert "HTTP 404: No such model" in cause()[0]
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert "Set OPENAI_BASE_URL" in cause()[0]


def test_repeated_questions_replay_in_order_and_a_fallback_is_no_score(opened, save, judge):
    votes = "[self.episode.judge(RUBRIC, model='j', show={'said': self.episode.reply})[0] for _ in 'ab']"
    save(
        CALL, f"try:\n            a, b = {votes}\n        except Exception:\n            return 0\n        return a - b"
    )
    judge.script = [verdict(1), verdict(0.25)]
    recording = play(opened)
    assert judge.requests[0]["messages"][1]["content"] == '{"said": "Sorry, it is delayed."}'
    assert recording.session.reward == replay(opened, recording).reward == 1.25
    preview = preview_score(opened, recording, 1)
    assert (preview.reward, preview.terms[1].score) == (None, None)


@pytest.mark.slow
def test_the_wait_is_not_timed_and_can_be_cancelled(save, open_target, judge):
    save()
    opened, stop = open_target("apology", timeout=3), threading.Event()
    judge.policy = lambda request: stop.wait(3.2) or verdict(1)
    assert play(opened, "finish").session.reward == 1
    judge.policy = lambda request: stop.set() or Raw(hangs=True)
    with cancellable(stop):
        assert play(opened, "finish").steps[1].error.kind == "cancelled"


def test_the_runtime_alone_takes_a_function_that_asks(tmp_path):
    class Judged(Environment):
        @check
        async def good(self):
            return self.episode.judge("Be good.", model="j")

    def last_step(**given):
        runtime = Runtime(Judged(), tmp_path, None, **given)
        runtime.reset(None, 0)
        with pytest.raises(RuntimeError, match="@check"):
            runtime.environment.episode.judge("Be good.", model="j")
        return runtime.step(FINISH, lambda value: value)

    assert last_step(ask_model=lambda model, request, term: verdict(0.5)).reward == 0.5
    assert last_step().error.message == "This runtime was given no way to ask a model."


@pytest.mark.slow
async def test_the_reward_pane_shows_the_raw_reply(save, workspace, judge):
    save()
    judge.script = [verdict(0.5, "[b]Meh")]
    async with playing(workspace.root, "apology") as seat:
        await seat.send("finish")
        assert "small-judge replied:" in (text := screen_text(seat.pilot.app)) and '{"reason": "[b]Meh"' in text


SPENT = Raw(json.dumps({"error": {"message": "No quota.", "code": "insufficient_quota"}}).encode(), 429, {})
CAUGHT = f"try:\n            {CALL}\n        except Exception:\n            return 0"
OWN_CLIENT = """raise OSError("Error code: 429 - {'error': {'code': 'insufficient_quota'}}")"""


@pytest.mark.slow
@pytest.mark.parametrize("call", [CALL, CAUGHT])
def test_a_judge_without_credit_stops_a_run_which_can_be_resumed(save, judge, cli, call):
    save(CALL, call)
    judge.script += [verdict(1), SPENT]
    command = ("run", "apology", "--policy", "nothing", "--rollouts", 4, "--jobs", 1, "--json")
    stopped = cli(*command)
    assert (stopped.code, len(judge.requests), "--resume" in stopped.err) == (3, 2, True)
    assert [each["agent"]["stop"] for each in json.loads(stopped.out)["sessions"]] == ["ended", "no_credit"]
    resumed = cli(*command, "--resume")
    assert [each["reward"] for each in json.loads(resumed.out)["sessions"]] == [1, 0.75, 0.75, 0.75]


@pytest.mark.slow
def test_a_graders_own_client_without_credit_stops_a_run(save, cli):
    save(CALL, OWN_CLIENT)
    stopped = cli("run", "apology", "--policy", "nothing", "--rollouts", 3, "--jobs", 1, "--json")
    assert (stopped.code, json.loads(stopped.out)["unplayed"]) == (3, 2)


@pytest.mark.slow
def test_a_judge_without_credit_gives_a_replay_and_a_task_no_verdict(opened, save, judge, cli):
    save_draft(opened, draft_task(opened, recording := play(opened), Promotion("kept")))
    save("The reply apologises", "It apologises")
    judge.policy = lambda request: SPENT
    for command in ("regrade", "test"):
        stopped = cli(command, "apology", "--ask-judges")
        assert (stopped.code, "no credit" in stopped.err) == (3, True)
    assert opened.store.grades(recording.session.id) == []


@pytest.mark.slow
def test_a_judges_tokens_count_towards_the_limit(opened, judge, cli):
    command = ("run", "apology", "--model", "agent", "--max-steps", 1, "--rollouts", 3, "--jobs", 1, "--json")
    agent = cli(*command).json["sessions"][0]["agent"]
    both = agent["input_tokens"] + agent["output_tokens"] + agent["judge_tokens"]
    assert [cli(*command, "--token-limit", limit).json["unplayed"] for limit in (both, both + 1)] == [2, 1]
