"""Reading other tools' rollouts. tests/interop has files that the real ones wrote."""

import gzip
import json
import sys
from dataclasses import replace

import pytest

from workbench.formats.importing import import_paths
from workbench.formats.rollouts import rows
from workbench.model import limits
from workbench.model.action import Action, Call
from workbench.model.errors import InputError


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def chosen(text):
    return {"finish_reason": "stop", "index": 0, "message": said(text)}


def chat(text="4", **more):
    return {"messages": [user("2+2? é"), said(text)], **more}


def jsonl(*values):
    return "".join((each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)) + "\n" for each in values)


def results(recordings):
    return [(each.session.outcome, each.session.reward) for each in recordings]


def test_bad_rows_are_named_by_line_and_the_rest_load(take):
    bad = ['{"messages": [', "", "7", {"other": 1}, {"messages": [{}]}, chat(reward="high"), {"messages": [user("?")]}]
    loaded, problems = take(*bad, chat(reward=0), {"traces": [3]}, chat(), chat(reward=float("nan")))
    assert results(loaded) == [("graded", 0.0), ("ungraded", None), ("grader_error", None)]
    causes = {1: "not JSON", 3: "object", 4: "keys: other", 5: "no role", 6: '"high"', 7: "prompt", 9: "does not fit"}
    assert [line for line, _ in problems] == list(causes)
    assert all(causes[line] in message for line, message in problems)


def test_equal_rows_are_separate_attempts_and_importing_twice_adds_nothing(take):
    assert len(take(chat(), chat())[0]) == 2
    assert take(chat(), chat(), name="moved.jsonl") == ([], [])
    assert len(take(chat(), chat(), chat("5"))[0]) == 1


@pytest.mark.parametrize("pattern", ["rank{}.jsonl", "out-0000{}-of-00002.jsonl", "worker_{}/out.jsonl"])
@pytest.mark.parametrize("merged", ["all.jsonl", "whole.jsonl", None])
def test_equal_rows_in_the_shards_of_a_run_are_separate_attempts(store, tmp_path, pattern, merged):
    run, parts = tmp_path / "run", [jsonl(chat(), chat("5")), jsonl(chat(), chat("6"))]
    files = {run / pattern.format(number): part for number, part in enumerate(parts)}
    for path, text in (files | ({run / merged: "".join(parts)} if merged else {})).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    done = import_paths(store, [run, *files])
    assert (len(done.added), done.problems) == (4, [])
    assert import_paths(store, [run]).added == []


ROWS = [chat(reward=1), chat("5", reward=0.25)]


@pytest.mark.parametrize(
    "data",
    [
        jsonl(*ROWS).replace("\n", "\r\n").encode("utf-8-sig"),
        jsonl(*ROWS).encode("utf-16"),
        gzip.compress(jsonl(*ROWS).encode()),
        json.dumps(ROWS).encode(),
        json.dumps(ROWS, indent=2).encode(),
        "\n".join(json.dumps(each, indent=2) for each in ROWS).encode(),
    ],
    ids=["windows", "utf-16", "gzip", "list", "indented list", "indented rows"],
)
def test_every_layout_reads_alike(take, data, monkeypatch):
    monkeypatch.setattr(rows, "_CHUNK", 7)
    loaded, problems = take(data, name="anything.txt")
    assert (results(loaded), problems) == ([("graded", 1.0), ("graded", 0.25)], [])
    assert loaded[0].steps[0].observation == "2+2? é"


def test_what_precedes_damage_is_kept(take):
    text = json.dumps(ROWS, indent=2)[:-20]
    loaded, [(line, message)] = take(text.encode())
    assert (len(loaded), line, "Nothing after it" in message) == (1, text.count("\n") + 1, True)
    loaded, [(line, message)] = take(jsonl(chat("a")).encode("latin-1") + jsonl(chat("b")).encode())
    assert (len(loaded), line, "UTF-8" in message) == (1, 1, True)
    loaded, [(_, message)] = take(gzip.compress(jsonl(*(chat(str(n) * 9000) for n in range(20))).encode())[:-12])
    assert loaded and "cut short" in message


@pytest.mark.parametrize(("data", "cause"), [(b"", "holds no"), (b"a,b\n1,2\n", "line 1"), (b"PAR1", "pyarrow")])
def test_a_file_of_something_else_is_one_error(take, data, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=cause):
        take(data)


def test_calls_keep_their_mistakes_and_results_follow_their_calls(take):
    calls = [
        {"id": "a", "function": {"name": "one", "arguments": '{"n": 1}'}},
        {"id": "b", "function": {"name": "two", "arguments": "{oops"}},
    ]
    answers = [{"role": "tool", "tool_call_id": name, "content": name} for name in "ba"]
    example = [user("1+1?"), {**said("2"), "weight": 0}, user("Go")]
    [recording], _ = take({"messages": [*example, {"role": "assistant", "tool_calls": calls}, *answers]})
    assert recording.actions == [Action(calls=(Call("one", {"n": 1}), Call("two", raw="{oops")))]
    assert [[each["content"] for each in step.observation] for step in recording.steps] == [
        ["1+1?", "2", "Go"],
        ["a", "b"],
    ]


def test_a_role_is_understood_or_refused(take):
    [recording], problems = take(*({"messages": [said("a"), {"role": role}]} for role in (" Model", "asistant")))
    assert len(recording.actions) == 2
    assert problems == [(2, """Message 2: It has the role "asistant". Did you mean 'assistant'?""")]


def test_credentials_are_not_stored(take, store, monkeypatch):
    monkeypatch.setenv("SOME_SERVICE_KEY", "plain-words-only")
    secrets = ["sk-" + "a1" * 12, "plain-words-only", "made-up-123456", "made-up-abcdef"]
    text = f'Use {secrets[0]} or {secrets[1]}. {{"access_token": "{secrets[2]}"}} The password: swordfish1'
    [recording], _ = take(chat(text, metadata={"api_key": secrets[3]}))
    assert "swordfish1" in recording.actions[0].say
    stored = "\n".join(store.open().iterdump())
    assert [each for each in secrets if each in stored] == []


def test_a_runs_folder_is_read_and_its_name_is_never_a_target(store, tmp_path):
    run = tmp_path / "outputs" / "run"
    run.mkdir(parents=True)
    (run / "metadata.json").write_text(json.dumps({"env_id": "mcp:anything", "model": "small"}))
    row = {"example_id": 3, "prompt": "2+2?", "completion": "4", "reward": 0.0}
    failures = [{"error": {"error": name, "message": "no"}} for name in ("ToolError", "JudgeError")]
    crash = {**row, "completion": None, "reward": None, "error": "ModelError()"}
    (run / "results.jsonl").write_text(jsonl(*({**row, **each} for each in failures), crash))
    done = import_paths(store, [tmp_path / "outputs"])
    loaded = list(map(store.load, done.added))
    assert (results(loaded), done.problems) == ([("graded", 0.0), ("grader_error", 0.0), ("env_error", None)], [])
    session = loaded[0].session
    assert (session.target, session.scenario, session.agent) == ("import:mcp:anything", "3", {"name": "small"})


def trace(role, times, score):
    nodes = []
    for time in times:
        nodes.append({"parent": len(nodes) - 1 if nodes else None, "message": user(f"ask {time}")})
        nodes.append({"parent": len(nodes) - 1, "message": said(f"say {time}"), "sampled": True, "timestamp": time})
    return {"agent": {"name": role}, "nodes": nodes, "rewards": {"won": {"score": score, "weight": 2}}, "ok": True}


def test_v1_roles_are_seats_that_move_in_order_of_time(take):
    crashed = {**trace("agent", [1], 1), "ok": False, "errors": [{"type": "HarnessError", "message": "gone"}]}
    episodes = [trace("hider", [1, 3], -1), trace("seeker", [2], 0.5)], [trace("agent", [1], None)], [crashed]
    loaded, _ = take(*({"traces": traces} for traces in episodes))
    assert results(loaded) == [("graded", -2.0), ("grader_error", None), ("env_error", None)]
    game = loaded[0]
    assert [(each.seat, each.say) for each in game.actions] == [
        ("hider", "say 1"),
        ("seeker", "say 2"),
        ("hider", "say 3"),
    ]
    assert (game.steps[1].seat, game.steps[1].observation) == ("seeker", "ask 2")
    assert game.session.rewards == {"hider": -2.0, "seeker": 1.0}


def test_art_groups_count_their_exceptions_and_survive_a_bad_trajectory(take):
    items = [user("1+1?"), said("2"), user("2+2?"), chosen("4")]
    trajectories = [{"messages_and_choices": items}, 5, {"messages_and_choices": items, "reward": None}]
    loaded, problems = take({"trajectories": trajectories, "exceptions": [{"type": "KeyError", "message": "k"}]})
    assert results(loaded) == [("graded", 0.0), ("ungraded", None), ("env_error", None)]
    assert loaded[0].actions == [Action(say="4")]
    assert problems == [(1, "Trajectory 2: A trajectory must be an object, not int.")]


def test_the_rows_of_arts_parquet(take):
    group = json.dumps({"metadata": {"scenario_id": "s"}, "exceptions": [{"type": "E", "message": "m"}]})
    body = json.dumps({"messages_and_choices": [user("?"), chosen("4")], "reward": 0.5})
    new = [{"format_version": 2, "group_json": group, "trajectory_index": n, "trajectory_json": body} for n in (0, 1)]
    old = {"group_index": 0, "reward": 2.0, "metrics": '{"n": 1}', "messages": [user("?"), said("4")]}
    loaded, problems = take(*new, old)
    assert ([each.session.reward for each in loaded], problems) == ([0.5, None, 0.5, 2.0], [])
    assert loaded[0].session.scenario == "s"


def test_gateway_events_pair_by_id_and_a_restart_is_another_session(take):
    def call(number, tool, **more):
        return {"event_id": number, "event_type": "tool_call", "tool_call": {"function_name": tool}, **more}

    def result(number, to, text, **more):
        body = {"content": [{"type": "text", "text": text}], **more}
        return {
            "event_id": number,
            "event_type": "tool_call_result",
            "tool_call_event_id": to,
            "tool_call_result": body,
        }

    events = [call(1, "a"), call(2, "b", role="guest"), result(3, 2, "no", isError=True), result(4, 1, "yes")]
    [first, second], problems = take(*events, call(5, "c", caused_by=["t"]), call(6, ""), call(1, "d"))
    assert [(step.action.label, step.observation) for step in first.steps[1:]] == [
        ("a", "yes"),
        (":role", None),
        ("b", "no"),
    ]
    assert (first.steps[3].error.kind, "caused_by" in first.steps[3].log) == ("refusal", True)
    assert (results([first, second]), [line for line, _ in problems]) == ([("ungraded", None)] * 2, [6])


RESULT = {"prompt": [user("2+2?")], "completion": [said("4")], "reward": 0.5}


def test_older_verifiers_columns_are_kept(take, tmp_path):
    run = {"env": "sums", "env_args": {"hard": True}, "state_columns": ["turn"]}
    (tmp_path / "metadata.json").write_text(json.dumps(run))
    [recording], _ = take({**RESULT, "id": 0, "answer": 4, "total_ms": 2.5, "turn": 1, "exact": 1.0, "tidy": 0.0})
    assert (recording.session.target, recording.session.scenario) == ("import:sums", "0")
    info = recording.steps[-1].info
    assert (info["metrics"], info["turn"], info["total_ms"]) == ({"exact": 1.0, "tidy": 0.0}, 1, 2.5)
    assert info["run_settings"] == {"env_args": {"hard": True}}


def test_an_unknown_reward_is_never_imported_as_a_number(take):
    loaded, _ = take(
        {**RESULT, "reward": None},
        {**RESULT, "reward": "NaN"},
        {**RESULT, "reward": 0.0, "error": {"error": "ModelError", "message": "503"}},
        {**RESULT, "reward": 0.0, "completion": [], "error": "Error()"},
        chat(reward=0, error="rate limit"),
        {"traces": [{**trace("agent", [1], 1), "rewards": {"won": None}}]},
    )
    outcomes = ["ungraded", "grader_error", "env_error", "env_error", "env_error", "ungraded"]
    assert results(loaded) == [(each, None) for each in outcomes]
    assert loaded[2].steps[-1].info["reward_in_file"] == 0.0


@pytest.mark.slow
def test_each_run_of_a_folder_is_told_apart_or_named_as_unread(cli, write):
    for run, model in (("a", "small"), ("b", "large")):
        write(f"evals/{run}/results.jsonl", jsonl(RESULT))
        write(f"evals/{run}/metadata.json", json.dumps({"model": model}))
    write("evals/a/settings.json", '{"lr": 1}')
    assert cli("sessions", "import", "evals").code == 0
    notes = {each["note"] for each in cli("sessions", "list", "--json").json["sessions"]}
    assert notes == {"a/results.jsonl, line 1, in evals", "b/results.jsonl, line 1, in evals"}
    unread = {
        "evals/c/results.jsonl": "version https://git-lfs.github.com/spec/v1\n",
        "evals/d/results.jsonl": "",
        "evals/e/results.jsonl": '{"other": 1}\n',
        "evals/f/any.jsonl": "<html>\n",
        "evals/g/any.jsonl.bz2": "BZh9",
    }
    for name, text in unread.items():
        write(name, text)
    done = cli("sessions", "import", "evals", "--json")
    assert (done.code, len(done.json["already_present"])) == (2, 2)
    assert [each["file"] for each in done.json["problems"]] == list(unread)
    assert all(name in done.err for name in unread)
    assert done.json["passed_over"] == ["evals/a/settings.json"]


@pytest.mark.parametrize("layout", ["lines", "list", "indented"])
@pytest.mark.parametrize("filler", ["x", '"}]\\', "\\"])
def test_a_row_past_the_limit_is_bad_and_the_rest_load(take, monkeypatch, layout, filler):
    monkeypatch.setattr(rows, "ROW_LIMIT", replace(rows.ROW_LIMIT, most=1000))
    monkeypatch.setattr(limits, "MB", 7)
    monkeypatch.setattr(rows, "_CHUNK", 50)
    values = [chat(filler * 2000), chat("a"), chat(filler * 3001), chat("b")]
    text = jsonl(*values) if layout == "lines" else json.dumps(values, indent=1 if layout == "indented" else None)
    loaded, problems = take(gzip.compress(text.encode()))
    assert [each.actions[0].say for each in loaded] == ["a", "b"]
    assert [line for line, _ in problems] == {"lines": [1, 3], "list": [1, 1], "indented": [2, 26]}[layout]
    assert all("limit for one row" in message for _, message in problems)


def test_limits_count_what_a_file_expands_to(take, monkeypatch):
    monkeypatch.setattr(rows, "ROW_LIMIT", replace(rows.ROW_LIMIT, most=1000))
    compact = {"format": "art.trajectories", "version": 1, "strings": {"$": "x" * 500}, "data": {"logs": ["$"] * 3}}
    [_], [(line, message)] = take(compact, chat())
    assert (line, "limit for one row" in message) == (1, True)
    monkeypatch.setattr(rows, "FILE_LIMIT", replace(rows.FILE_LIMIT, most=20_000))
    with pytest.raises(InputError, match="limit for a file of rollouts"):
        take(gzip.compress(b" " * 30_000))


def test_a_file_of_endless_bad_rows_is_left_early(take):
    loaded, problems = take(chat(), *["x"] * 10_005)
    assert (len(loaded), len(problems), "Nothing after them" in problems[-1][1]) == (1, 10_001, True)


@pytest.mark.parametrize("number", [7, 7.0, "7"])
def test_ids_and_seeds_survive_pandas_and_spreadsheets(take, number):
    loaded, _ = take(chat(scenario=number, seed=number), {**RESULT, "id": number, "seed": number})
    assert [(each.session.scenario, each.session.seed) for each in loaded] == [("7", 7)] * 2
