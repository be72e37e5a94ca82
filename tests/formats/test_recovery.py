"""Exporting to other tools' formats, and replaying what is imported."""

import json

import pytest

from tests.desk import edit, record
from workbench.formats.importing import import_paths
from workbench.formats.rollouts.recovery import recover
from workbench.formats.rollouts.writing import write_art, write_chat
from workbench.play.player import Player
from workbench.targets.consent import NeedsConsent


def rollout(prompt, tool="pay", seen="paid", arguments='{"amount": 20}', **more):
    call = {"id": "a", "type": "function", "function": {"name": tool, "arguments": arguments}}
    opening = [{"role": "system", "content": "The harness's own."}, {"role": "user", "content": prompt}]
    answer = {"role": "tool", "tool_call_id": "a", "content": seen}
    return json.dumps({"messages": [*opening, {"role": "assistant", "tool_calls": [call]}, answer], **more}) + "\n"


@pytest.mark.slow
def test_rows_are_matched_replayed_checked_and_taken_over(desk, open_target, write, workspace):
    rows = [
        rollout("Me too.", reward=1),
        rollout("Me too.", reward=1, scenario="kettle"),  # The id is stale.
        rollout("Me too.", "look", '{"paid":0,"due":15}', "{}"),
        rollout("Pay me.", reward=1),
        rollout("Me too.", seen="refused", reward=1),
        rollout("Reworded.", scenario_id="lamp"),
        rollout("Unknown.", scenario="none"),
    ]
    opened = open_target("desk")
    sessions = import_paths(opened.store, [write("rows.jsonl", "".join(rows))]).added
    found = list(recover(opened, sessions))
    assert [(each.scenario, each.result.verdict, each.exit_code) for each in found] == [
        *[("lamp", "same", 0)] * 3,
        ("kettle", "reward_changed", 1),
        *[("lamp", "diverged", 1)] * 2,
        (None, "skipped", 2),
    ]
    assert found[3].result.lines == ("reward: 1.00 in the file, 0.00 in the replay",)
    assert found[4].result.lines == ('step 1: /observation "refused" → "paid"',)
    replayed = opened.store.load(found[3].replay)
    assert (replayed.session.parent, replayed.session.tags) == (sessions[3], ("disagrees",))
    assert (replayed.state_at(1)["due"], replayed.state_at(1)["paid"]) == (40, 20)

    assert list(recover(opened, sessions)) == found
    assert (len(opened.store.sessions()), len(opened.store.grades(sessions[0]))) == (13, 1)

    player = Player.for_session(workspace, found[3].replay, 1, resume=True)
    try:
        player.start()
        player.send(replayed.actions[0])
        assert player.send(replayed.actions[1]).reward == 1.0
    finally:
        player.close()


def test_tools_that_act_on_the_host_get_a_files_actions_only_with_consent(desk, open_target, write, monkeypatch):
    monkeypatch.delenv("WORKBENCH_YES", raising=False)
    edit(desk / "environment.toml", "format = 1", "format = 1\nacts_on_host = true")
    opened = open_target("desk")
    sessions = import_paths(opened.store, [write("rows.jsonl", rollout("Me too."))]).added
    with pytest.raises(NeedsConsent, match="act on this machine") as question:
        recover(opened, sessions)
    assert opened.loaded is None
    question.value.grant()
    [found] = recover(opened, sessions)
    assert opened.store.session(found.replay).imported


@pytest.mark.slow
def test_exports_group_by_start_never_make_up_a_zero_and_come_back(desk, open_target, write):
    opened = open_target("desk")
    played = [
        record(opened, "look", "pay 40", "finish"),
        record(opened, "pay 1", "finish"),
        record(opened, "pay 2"),
        record(opened, "pay 40", "finish", seed=1),
        record(opened, "pay 3", scenario="lamp"),
    ]
    art, chat = write_art(played), write_chat(played)
    groups = list(map(json.loads, art.text.splitlines()))
    assert [([each.get("reward") for each in g["trajectories"]], len(g.get("exceptions", ()))) for g in groups] == [
        ([1.0, 0.0], 1),
        ([1.0], 0),
        ([], 1),
    ]
    assert "Hidden state (5 sessions)" in chat.losses
    assert "The turns of a session with no reward, which is among its group's exceptions (2 sessions)" in art.losses
    for written, verdicts in ((chat, ["same"] * 5), (art, ["same", "same", "skipped", "same", "skipped"])):
        sessions = import_paths(opened.store, [write("out.jsonl", written.text)]).added
        assert [opened.store.session(each).reward for each in sessions] == [1.0, 0.0, None, 1.0, None]
        assert [each.result.verdict for each in recover(opened, sessions)] == verdicts


@pytest.mark.slow
def test_the_commands(desk, cli, write):
    write("rows.jsonl", rollout("Pay me.", reward=1))
    done = cli("sessions", "import", "rows.jsonl", "--target", "desk", "--json")
    [replay] = done.json["replays"]
    assert (done.code, replay["recorded_reward"], replay["reward"]) == (1, 1.0, 0.0)
    exported = cli("sessions", "export", replay["replay"], "--format", "chat")
    assert (exported.json["reward"], "Hidden state" in exported.err) == (0.0, True)
    write("rows.jsonl", "{oops\n" + exported.out)
    done = cli("sessions", "import", "rows.jsonl")
    assert (done.code, "rows.jsonl, line 1:" in done.err, "Imported 1 session." in done.out) == (2, True, True)


QUIZ = """
from pathlib import Path
from workbench import Environment, check

class Quiz(Environment):
    def reset(self, scenario):
        self.answer = int(Path({path!r}).read_text())
        return "5+7?"

    @check
    def right(self):
        return int(self.episode.reply) == self.answer
"""


def answered(text, **more):
    return json.dumps(
        {"messages": [{"role": "user", "content": "5+7?"}, {"role": "assistant", "content": text}], **more}
    )


def test_a_verdict_follows_data_that_changes_and_changes_back(open_target, write):
    data = write("elsewhere/answer.txt", "")
    write("environments/quiz/environment.py", QUIZ.format(path=str(data)))
    opened = open_target("quiz")
    sessions = import_paths(opened.store, [write("rows.jsonl", answered("12", reward=1))]).added
    for answer, verdict in (("12", "same"), ("13", "reward_changed"), ("12", "same")):
        data.write_text(answer)
        [found] = recover(opened, sessions)
        assert (found.result.verdict, opened.store.grades(sessions[0])[-1].detail["verdict"]) == (verdict, verdict)
        assert opened.store.load(found.replay).state_at(0)["answer"] == int(answer)


@pytest.mark.slow
@pytest.mark.parametrize(
    "row",
    [answered("twelve"), answered("twelve", metadata={"outcome": "grader_error"}), '{"exceptions": [{"type": "E"}]}'],
    ids=["crash in the replay", "crash on both sides", "no actions"],
)
def test_a_replay_that_checks_nothing_fails(cli, write, row):
    write("environments/quiz/environment.py", QUIZ.format(path=str(write("answer.txt", "12"))))
    write("rows.jsonl", row)
    assert cli("sessions", "import", "rows.jsonl", "--target", "quiz").code == 3


def test_only_a_graded_session_is_exported_with_a_reward(take):
    unknown = [{"metadata": {"outcome": each}, "reward": 0} for each in ("grader_error", "env_error", "timeout")]
    loaded, _ = take(*(answered("12", **each) for each in (*unknown, {})))
    assert loaded[0].session.reward == 0.0
    assert ["reward" in json.loads(line) for line in write_chat(loaded).text.splitlines()] == [False] * 4
    group = json.loads(write_art(loaded).text)
    kinds = [each["type"] for each in group["exceptions"]]
    assert (group["trajectories"], kinds) == ([], ["grader_error", "env_error", "timeout", "ungraded"])
