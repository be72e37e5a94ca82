"""The bundle here follows REA's description of its format. It is not a published one."""

import json

import pytest

import workbench
from tests.capture.hars import entry
from workbench.formats.capture import capture

ASK = [{"type": "deploy_env"}, {"type": "deploy_agent"}, {"type": "prompt_agent", "prompt": "Who is 7?\x85"}]
NEEDLE = {"type": "agent_prompt_response_verifier", "criteria": [{"type": "response_contains", "needles": ["Ann"]}]}
OUTCOME = {"type": "env_outcome_verifier"}


@pytest.fixture
def bundle(write):
    records = [{"ordinal": n, "reported": entry("GET", f"/users/{n}", {"name": "Ann"})} for n in (7, 8)]
    tool = {"name": "get_users_by_id", "params": [{"index": 1, "name": "id"}], "record_ordinals": [7, 8]}
    write("b/envs/app/evidence.json", json.dumps({"normalized_result": {"records": records}}))
    write("b/envs/app/manifest.json", json.dumps({"normalized_result": {"name": "app", "tools": [tool]}}))
    tasks = {"qa": [*ASK, NEEDLE], "both": [*ASK, NEEDLE, OUTCOME], "open": ASK, "smoke": [ASK[0], OUTCOME]}
    return next(iter({write(f"b/tasks/{name}.json", json.dumps(steps)).parents[1] for name, steps in tasks.items()}))


def test_a_bundle_opens_as_a_target(bundle, open_target):
    opened = open_target(bundle)
    for scenario, answer, reward in (("qa", "Ann.", 1), ("qa", "ann", 0), ("both", "Ann", None), ("open", "Ann", None)):
        with opened.begin(scenario=scenario) as episode:
            assert episode.send(episode.parse("get_users_by_id id=7")).observation["body"] == {"name": "Ann"}
            assert episode.send(episode.parse("get_users_by_id id=9")).error.kind == "refusal"
            assert episode.send(episode.parse(f"say {answer}")).reward == reward
            description = episode.recording.description
    assert [scenario.id for scenario in description.scenarios] == ["both", "open", "qa"]
    assert "Task smoke: not run: env_outcome_verifier." in description.notes


def test_a_bundle_is_captured_with_the_tasks_that_can_be_graded(bundle, workspace):
    summary = capture(workspace, bundle, "app")
    assert [each.split()[1] for each in summary["left_out"]] == ["both", "open", "smoke"]
    with workbench.open_episode("app", scenario="qa") as episode:
        assert episode.session["steps"][0]["observation"] == "Who is 7?\x85"
        assert episode.step("get_users_by_id id=8")["observation"]["status"] == 200
        assert episode.step("say Ann")["reward"] == 1


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("evidence.json", '{"events": {"items": []}}', "browser scenario"),
        ("manifest.json", "{", "line 1, column 2"),
        ("manifest.json", '{"normalized_result": {"tools": [{}]}}', "tool number 1 is incomplete"),
    ],
)
def test_a_bad_capture(bundle, workspace, file, text, message):
    (bundle / "envs/app" / file).write_text(text)
    with pytest.raises(workbench.WorkbenchError, match=message):
        capture(workspace, bundle / "envs/app", "app")
