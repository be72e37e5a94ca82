"""The files of verl, TRL, prime-rl, Inspect and Harbor. Inspect itself wrote inspect/sums.eval."""

import json
import statistics
from pathlib import Path

import pytest

from tests.formats.test_rollouts import jsonl, results, said, trace, user
from workbench.formats.importing import import_paths
from workbench.formats.rollouts.rows import read_rows
from workbench.model.action import Action, Call
from workbench.model.errors import InputError

LOG = Path(__file__).parent / "inspect" / "sums.eval"
ASKED = 'system\nUse <tools></tools>:\n<tools>\n{"function": {"name": "add"}}\n</tools>\nuser\n2+2?\nassistant\n'
CALL = '<tool_call>\n{"name": "add", "arguments": {"x": 2}}\n</tool_call>'
RESPONSE = "<tool_response>\n4\n</tool_response>"


def loaded_from(store, path):
    done = import_paths(store, [path])
    assert (done.problems, done.passed_over) == ([], [])
    return list(map(store.load, done.added))


@pytest.mark.parametrize(
    "output",
    [
        f"Hm.\n{CALL}\nuser\n{RESPONSE}\nassistant\nIt is 4.",
        f"Hm.{CALL}user\n{RESPONSE}assistant\nIt is 4.",
        f"Hm.{CALL}{RESPONSE}It is 4.",
        f"Hm.{CALL}<|im_end|>\n<|im_start|>tool\n4<|im_end|>\n<|im_start|>assistant\nIt is 4.<|im_end|>",
        f"Hm.<tool_call>\n<function=add>\n<parameter=x>\n2\n</parameter>\n</function>\n</tool_call>{RESPONSE}It is 4.",
    ],
)
def test_verl_turns_are_recovered_from_flat_text(take, output):
    row = {"input": ASKED, "output": output, "gts": 4, "score": 0.5, "step": 7, "acc": True, "pred": 4, "uid": "p_3_0"}
    [recording], _ = take(row)
    assert recording.actions == [Action(say="Hm.", calls=(Call("add", {"x": 2}),)), Action(say="It is 4.")]
    assert (recording.steps[0].observation[1], recording.steps[1].observation) == (user("2+2?"), "4")
    session, last = recording.session, recording.steps[-1]
    assert (session.reward, session.train_step, session.group, last.info["gts"]) == (0.5, 7, "p", 4)
    assert (recording.term_scores(), [each.name for each in recording.description.tools]) == ({"acc": 1}, ["add"])


def test_nemo_gym_rows_are_a_request_and_its_response(take):
    call = {"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"x": 2}'}
    result = {"type": "function_call_output", "call_id": "c", "output": "4"}
    reply = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It is 4."}]}
    request = {"responses_create_params": {"input": [user("2+2?")]}}
    (full, empty), _ = take(
        {**request, "response": {"model": "m", "output": [call, result, reply]}, "reward": 0.5},
        {**request, "response": {"output": []}, "reward": 0},
    )
    assert full.actions == [Action.call("add", {"x": 2}), Action(say="It is 4.")]
    assert (full.session.reward, full.session.agent, empty.session.reward) == (0.5, {"name": "m"}, 0)
    assert full.session.scenario == empty.session.scenario


def test_verl_text_that_shows_no_turns_stays_whole(take):
    outputs = ["<tool_call>{oops}</tool_call>", "The\nuser\nasked. ", "", CALL[:30]]
    prompts = ["2+2?", "2+2?", "3+3?", "system\n\nBe brief.user\n\n3+3?assistant\n\n"]
    loaded, _ = take(*({"input": a, "output": b, "score": 0} for a, b in zip(prompts, outputs, strict=True)))
    assert [each.actions for each in loaded] == [[Action(say=each)] for each in outputs]
    assert loaded[0].session.group == loaded[1].session.scenario != loaded[2].session.scenario
    assert loaded[3].steps[0].observation[1] == user("3+3?")


@pytest.mark.parametrize(
    ("weights", "rewards"), [((1, 1), [2, 1, 0.5, 1]), ((1, 0), [1, 0, 0, 1]), ((2, 1), [None] * 4)]
)
def test_trl_has_a_reward_only_if_the_advantages_bear_it_out(store, write, weights, rewards):
    scores = [(1.0, 1.0), (0.0, 1.0), (0.0, 0.5), (1.0, None)]
    totals = [right * weights[0] + (tidy or 0) * weights[1] for right, tidy in scores]
    advantages = [(each - statistics.mean(totals)) / (statistics.stdev(totals) + 1e-4) for each in totals]
    rows = [
        {"step": 5, "prompt": [user("?")], "completion": [said("4")], "right": a, "tidy": b, "gold": 4, "advantage": c}
        for (a, b), c in zip(scores, advantages, strict=True)
    ]
    done = import_paths(store, [write("completions.jsonl", jsonl(*rows))])
    loaded = list(map(store.load, done.added))
    assert [each.session.reward for each in loaded] == rewards
    assert (loaded[3].term_scores(), loaded[3].session.train_step) == ({"right": 1, "gold": 4}, 5)
    assert "TRL saves no total" in next(iter(done.notes))


def test_prime_rl_episodes_count_once(store, write, workspace):
    def episode(name, kind="train", **more):
        run = {"type": "train", "id": "x", "work": {"type": kind, "step": 3}}
        return {"id": name, "group": {"id": "g"}, "run": run, "traces": [trace("agent", [1], 1) | more]}

    write("run/rollouts/step_3/train/all/traces.jsonl", jsonl(episode("a"), episode("b")))
    write("run/rollouts/step_4/train/effective/traces.jsonl", jsonl(episode("b", info={"advantage": 1})))
    write("run/rollouts/step_3/eval/all/traces.jsonl", jsonl(episode("c", "eval")))
    sessions = [each.session for each in loaded_from(store, workspace.root / "run")]
    assert [(each.run, each.train_step, each.group, each.reward) for each in sessions] == [("run", 3, "g", 2)] * 3
    assert [each.tags for each in sessions] == [("eval",), (), ()]


def test_an_inspect_log_has_inspects_own_scores(store, take):
    loaded = sorted(loaded_from(store, LOG), key=lambda each: each.session.scenario)
    assert [(each.session.scenario, each.session.reward) for each in loaded] == [("7", 0)] * 2 + [("easy", 1)] * 2
    assert loaded[0].session.group == loaded[1].session.group != loaded[2].session.group
    assert loaded[2].term_scores() == {"match": 1, "style.short": 1, "style.polite": 0.5}
    assert (loaded[2].actions[0].calls, loaded[2].steps[1].observation) == ((Call("add", {"x": 2, "y": 2}),), "4")
    assert loaded[0].steps[1].error.message == "No negative numbers."
    assert (loaded[0].session.target, loaded[0].session.agent) == ("import:sums", {"name": "mockllm/model"})

    rows = [row.value for row in read_rows(LOG)]
    samples = [row["samples"][0] for row in rows]
    assert take({**rows[0], "samples": samples}, name="sums.json") == ([], [])
    changes = [{"scores": {"match": {"value": each}, "style": {"value": 1}}} for each in ("N", "Yes", "0.25", "maybe")]
    changes += [{"scores": {}, "error": {"message": "no"}, "uuid": "x"} | more for more in ({}, {"events": []})]
    changes[-1]["uuid"] = "y"
    loaded, _ = take({**rows[0], "samples": [samples[0] | each for each in changes]})
    assert [each.session.reward for each in loaded] == [0, 1, 0.25, None, None, None]
    assert [each.session.outcome for each in loaded[3:]] == ["ungraded", "grader_error", "env_error"]
    with pytest.raises(InputError, match="Cannot read all of"):
        take(LOG.read_bytes()[:5000], name="cut.eval")


def atif(*commands, **more):
    steps = [{"source": "user", "message": "Fix it."}]
    for command in commands:
        calls = [{"tool_call_id": "c", "function_name": "bash", "arguments": {"command": command}}]
        seen = {"results": [{"content": f"ran {command}"}]}
        steps.append({"source": "agent", "message": "", "tool_calls": calls, "observation": seen})
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "terminus"}, "steps": steps, **more}


def test_a_harbor_job(store, write, workspace):
    def trial(name, rewards, error=None, **more):
        row = {"task_name": "fix", "trial_name": name, "verifier_result": rewards and {"rewards": rewards}, **more}
        row["agent_info"] = {"name": "terminus", "model_info": {"name": "m"}}
        write(f"job/{name}/result.json", json.dumps(row | {"exception_info": error and {"exception_type": error}}))

    trial("1", {"reward": 0.0})
    write("job/1/agent/trajectory.json", json.dumps(atif("ls", continued_trajectory_ref="more.json")))
    write("job/1/agent/more.json", json.dumps(atif("ls", "make")))
    write("job/1/artifacts/any.json", "{")
    tests = [{"name": f"test_outputs.py::{each}", "status": each} for each in ("passed", "failed", "skipped")]
    write("job/1/verifier/ctrf.json", json.dumps({"results": {"tests": tests}}))
    trial("2", {"reward": 1}, "AgentTimeoutError")
    trial("3", {"reward": 0}, "ApiRateLimitError")
    trial("4", None, "RewardFileNotFoundError")
    trial("5", {"reward": 0}, "VerifierTimeoutError")
    trial("6", None, "EnvironmentStartTimeoutError")
    trial("7", {"right": 1, "fast": 0})
    steps = [{"step_name": name, "verifier_result": {"rewards": {"reward": n}}} for n, name in enumerate("ab")]
    trial("8", {"reward": 0.5}, step_results=steps)
    for name in "ab":
        write(f"job/8/steps/{name}/agent/trajectory.json", json.dumps(atif(name)))
    write("job/9/config.json", '{"trial_name": "9"}')  # It still runs.
    write("job/9/agent/trajectory.json", json.dumps(atif("ls")))
    write("job/result.json", '{"n_total_trials": 9}')
    loaded = loaded_from(store, workspace.root / "job")
    unscored = [(each, None) for each in ("env_error", "grader_error", "grader_error", "timeout", "ungraded")]
    assert results(loaded) == [("graded", 0), ("graded", 1), *unscored, ("graded", 0.5)]
    assert [each.observation for each in loaded[0].steps] == ["Fix it.", "ran ls", "ran make"]
    assert (loaded[0].session.scenario, loaded[0].session.agent) == ("fix", {"name": "m (terminus)"})
    scores = [loaded[at].term_scores() for at in (0, 6, 7)]
    assert scores == [{"passed": 1, "failed": 0}, {"right": 1, "fast": 0}, {"a.reward": 0, "b.reward": 1}]
    assert [each.calls[0].args["command"] for each in loaded[7].actions] == ["a", "b"]
    assert results(loaded_from(store, workspace.root / "job/9/agent/trajectory.json")) == [("ungraded", None)]


def test_verl_scores_saved_as_text_or_nan_stay_terms(take):
    rows = ({"input": "?", "output": "4", "score": 1, "acc": each, "guess": "4"} for each in (1.0, "0.5", float("nan")))
    loaded, _ = take(*rows)
    assert [each.term_scores() for each in loaded] == [{"acc": 1}, {"acc": 0.5}, {}]
    assert [(each.name, each.score) for each in loaded[2].steps[-1].terms] == [("acc", None)]
    assert {each.session.outcome for each in loaded} == {"graded"}


def test_different_runs_in_folders_of_one_name_stay_apart(store, tmp_path):
    def imported(parent, step, *outputs):
        (folder := tmp_path / parent / "rollouts").mkdir(parents=True, exist_ok=True)
        rows = ({"input": "?", "output": each, "score": 1, "step": step} for each in outputs)
        (folder / f"{step}.jsonl").write_text(jsonl(*rows))
        done = import_paths(store, [folder])
        return list(done.runs), len(done.added)

    assert imported("a", 2, "same", "a1", "a2") == (["rollouts"], 3)
    assert imported("b", 2, "same", "b1", "b2") == (["b/rollouts"], 3)
    assert imported("other/b", 2, "c1") == (["b/rollouts-2"], 1)
    assert imported("b", 3, "b3") == (["b/rollouts"], 1)
    assert imported("a", 1, "earlier") == (["rollouts"], 1)


def dump(folder, step, version=""):
    folder.mkdir(parents=True, exist_ok=True)
    rows = ({"input": "?", "output": f"{step}.{number}{version}", "score": 1, "step": step} for number in range(4))
    (folder / f"{step}.jsonl").write_text(jsonl(*rows))
    return folder / f"{step}.jsonl"


def test_the_files_of_training_steps_make_one_run_however_they_are_imported(store, tmp_path):
    files = [dump(tmp_path / "a/rollouts", step) for step in range(1, 5)]
    imports = [import_paths(store, paths) for paths in (files[:2], files[2:3], [files[0].parent])]
    assert [(list(each.runs), len(each.added)) for each in imports] == [(["rollouts"], count) for count in (8, 4, 4)]
    assert list(import_paths(store, [dump(tmp_path / "b/rollouts", 9)]).runs) == ["b/rollouts"]


def test_a_resumed_run_stays_one_and_a_run_that_overwrote_it_is_another(store, tmp_path):
    def imported(version, *steps):
        for step in steps:
            dump(tmp_path / "a/rollouts", step, version)
        done = import_paths(store, [tmp_path / "a/rollouts"])
        return list(done.runs), len(done.added)

    assert imported("", 1, 2, 3) == (["rollouts"], 12)
    assert imported("resumed", 2, 3, 4) == (["rollouts"], 12)
    assert imported("anew", 1, 2, 3, 4) == (["a/rollouts"], 16)


def test_one_equal_row_does_not_make_an_overwritten_file_the_same_run(store, tmp_path):
    for version in "ab":
        rows = ({"input": "?", "output": version * number, "score": 1} for number in range(6))
        (file := tmp_path / "20260101.jsonl").write_text(jsonl(*rows))
        done = import_paths(store, [file])
        assert len(done.added) == 6 and next(iter(done.runs)).endswith("20260101")
