"""The run, step, group and terms of imported rollouts, and what counts as new."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.formats.test_recovery import rollout
from tests.formats.test_rollouts import RESULT, chat, chosen, jsonl, user
from workbench.agents.imported import imported_standings
from workbench.formats.importing import import_paths
from workbench.formats.rollouts.labels import step_in
from workbench.formats.rollouts.recovery import recover
from workbench.model.cancellation import cancellable
from workbench.runs.overview import overview
from workbench.store.queries import Selection, groups
from workbench.store.sessions import Store


def counts(store, by="run", where=""):
    return {each.key: each.count for each in groups(store, Selection(where), by)}


@pytest.mark.parametrize(
    "row",
    [
        chat(reward=1, step=0, group="g", model="m", terms={"a": 0.5, "note": "text"}),
        chat(reward=1, metadata={"global_step": "0", "group_id": "g", "model_name": "m", "rewards": {"a": "0.5"}}),
        chat(reward=1, info='{"train_step": 0.0, "uid": "g", "model": "m"}', terms=[{"name": "a", "score": 0.5}]),
        {**RESULT, "step": 0, "group_id": "g", "model": "m", "a": 0.5},
        {
            "trajectories": [{"messages_and_choices": [user("?"), chosen("4")], "reward": 1, "metrics": {"a": 0.5}}],
            "metadata": {"step": 0, "group": "g", "model": "m"},
        },
    ],
)
def test_labels_are_kept_under_any_spelling_and_no_sum_is_claimed(take, row):
    [recording], _ = take(row, name="monday.jsonl")
    session = recording.session
    assert (session.run, session.train_step, session.group, session.agent) == ("monday", 0, "g", {"name": "m"})
    assert [(each.name, each.score, each.contribution) for each in recording.steps[-1].terms] == [("a", 0.5, None)]


def test_a_step_is_read_from_a_path_only_where_it_names_one():
    paths = ("a/global_step_4/b/x.jsonl", "step_1/rollouts-step4.jsonl", "two_step_4/x.jsonl", "misstep4.jsonl")
    assert [step_in(Path(each)) for each in paths] == [4, 4, None, None]


def test_weights_count_only_if_they_give_the_reward(take):
    loaded, _ = take(*(chat(reward=each, terms={"a": {"score": 1, "weight": 2}}) for each in (2, 3)))
    assert [each.steps[-1].terms[0].contribution for each in loaded] == [2, None]


def test_only_what_is_new_is_added(store, workspace, write):
    def add(path, run=None):
        return len(import_paths(store, [workspace.root / path], run=run).added)

    for step in (2, 10):
        write(f"a/step_{step}.jsonl", jsonl(chat(), chat()))
    assert (add("a"), add("a"), counts(store, "train_step")) == (4, 0, {2: 2, 10: 2})
    write("a/step_2.jsonl", jsonl(chat(), chat(), chat()))
    (workspace.root / "a").rename(workspace.root / "moved")
    assert (add("moved"), add("moved/step_10.jsonl"), counts(store)) == (1, 0, {"a": 5})
    write("b/step_2.jsonl", jsonl(chat(), chat("5")))
    assert (add("b"), add("b"), add("moved", "c"), add("moved", "c")) == (2, 0, 5, 0)
    assert counts(store) == {"a": 5, "b": 2, "c": 5}


def test_what_the_last_release_imported_joins_its_run(store, take):
    row = chat(reward=1, step=3, model_name="m")
    [recording], _ = take(row)
    assert recording.session.id == "676cb088c841"  # As that release named it.
    store.open().execute("UPDATE sessions SET run = NULL, train_step = NULL, agent = NULL")
    assert take(row) == take(row) == ([], [])
    assert counts(store, "train_step", "run = rows") == {3: 1}


def test_a_cancelled_import_counts_what_went_in(store, write):
    path, stop = write("long.jsonl", jsonl(*[chat()] * 150)), threading.Event()
    with cancellable(stop):
        done = import_paths(store, [path], lambda _: stop.set())
    assert done.summary == "Interrupted. Imported 100 sessions. Import it again to add the rest."
    assert import_paths(store, [path]).summary == "Imported 50 sessions. 100 already here."


@pytest.mark.slow
def test_a_signal_stops_the_command_with_the_true_count(write, tmp_path):
    command = [sys.executable, "-m", "workbench", "sessions", "import", write("long.jsonl", jsonl(*[chat()] * 50_000))]
    variables = os.environ | {"WORKBENCH_DIR": str(tmp_path / "library")}
    with subprocess.Popen([*command, "--json"], env=variables, stdout=-1, stderr=-1, text=True) as process:
        while not (files := list(tmp_path.glob("library/**/*.db"))) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        out, err = process.communicate()
    stored = counts(store := Store(files[0]))["long"]
    store.close()
    assert (process.returncode, len(json.loads(out)["imported"])) == (130, stored)
    assert f"Interrupted. Imported {stored:,} sessions." in err


def test_runs_and_models_are_compared_without_a_replay(store, write):
    for run, model, rewards in (("a", "m", (0, 1)), ("b", "m", (1, 1)), ("c", "n", (0, 0)), ("d", None, (1, 0.5))):
        rows = [chat(reward=each, model=model, metrics={"turns": 3, "right": each}) for each in rewards]
        import_paths(store, [write("rows.jsonl", jsonl(*rows))], run=run)

    def compared(*names):
        return [(each.agent, each.reward, each.successes) for each in imported_standings(store, names, (), None).agents]

    assert compared("a", "c") == [("m", 0.5, 1), ("n", 0, 0)]
    assert compared("import:rows.jsonl") == [("m in b", 1, 2), ("d", 0.75, 1), ("m in a", 0.5, 1), ("n", 0, 0)]


@pytest.mark.slow
def test_a_replay_is_not_counted_beside_its_rollout(desk, open_target, write):
    opened = open_target("desk")
    list(recover(opened, import_paths(opened.store, [write("rows.jsonl", rollout("Me too.", reward=1))]).added))
    assert counts(opened.store) == {"rows": 1}
    assert overview(opened.store, Selection()).graded == 1
    assert counts(opened.store, "origin") == {"import": 1, "replay": 1}
    assert counts(opened.store, "reward", "origin = replay") == {1: 1}
