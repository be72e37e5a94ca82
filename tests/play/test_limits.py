"""Past a limit comes a refusal or a marked cut, and a cut is never taken for equal."""

import itertools
import sqlite3

import pytest

from tests.desk import record
from workbench.audit.resets.checks import check_resets
from workbench.drivers import worker_process
from workbench.model.action import Action
from workbench.model.errors import InputError, RunError
from workbench.model.masks import Masks
from workbench.model.values import cuts, dumps, is_cut
from workbench.play.comparison import compare
from workbench.play.replay import replay
from workbench.play.side_by_side import side_by_side
from workbench.tasks.file import read_task
from workbench.tasks.promotion import Promotion, draft_task, try_draft
from workbench.tasks.runner import run_task
from workbench.ui.screens.compare_rows import pairs_at
from workbench.ui.screens.play.notices import replayed
from workbench.worker.state import databases, encoder, files
from workbench.worker.state.encoder import Encoder
from workbench.worker.workdir import Workdir

WELL = """
    import mmap, os, subprocess, sys, time
    from workbench import Environment, check, tool

    def buried():
        value = os.urandom(8).hex()
        for _ in range(110):
            value = [value]
        return value

    class Well(Environment):
        def reset(self, scenario):
            self.plain, self.deep = 1, buried()

        @tool
        def wait(self):
            return "waited"

        @check
        def rambling(self):
            return 1, "on and on " * 20_000

        @tool
        def dig(self):
            return {"found": buried()}

        @tool
        def eat(self):
            hoard = b"x" * (250 << 20); time.sleep(30)

        @tool
        def cling(self):
            import signal; signal.signal(signal.SIGABRT, signal.SIG_IGN)
            self.eat()

        @tool
        def feed(self):
            subprocess.run([sys.executable, "-c", "import time; hoard = b'x' * (250 << 20); time.sleep(30)"])

        @tool
        def reserve(self):
            with mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE):
                time.sleep(0.3)
            return "reserved"

        @tool
        def scribble(self):
            for descriptor in map(int, os.listdir("/proc/self/fd")):
                try:
                    os.write(descriptor, b"garbage\\n")
                except OSError:
                    pass
"""


@pytest.fixture
def well(write, open_target):
    write("environments/well/environment.py", WELL)
    return open_target("well")


def doubled(make):
    value = 1
    for _ in range(60):
        value = make(value)
    return value


@pytest.mark.parametrize("as_state", [True, False])
@pytest.mark.parametrize(
    "make",
    [
        lambda: doubled(lambda half: [half, half]),
        lambda: doubled(lambda half: {"a": half, "b": half}),
        lambda: [[0] * 10**5] * 10**5,
        lambda: dict.fromkeys(range(10**5), [0] * 10**5),
        lambda: ["x" * 10**4] * 10**5,
        lambda: [{"k" * 10**4: 1}] * 10**5,
        lambda: [b"x" * 10**4] * 10**5,
        lambda: [1 << 10**5] * 10**5,
    ],
    ids=["lists", "dicts", "wide", "wide dict", "texts", "keys", "bytes", "numbers"],
)
def test_what_sharing_multiplies_is_cut_small_and_at_the_same_place_each_time(make, as_state, monkeypatch):
    monkeypatch.setattr(encoder, "MOST_TEXT", 10**5)
    value, reader = make(), Encoder(as_state, most_nodes=5000)
    first = reader.encode(value)
    reader.begin()
    assert is_cut(first) and len(dumps(first)) < 500_000
    assert reader.encode(value) == first


def test_a_shared_part_within_the_limits_is_whole_each_time_it_is_met():
    row = list(range(200))
    value, reader = {"a": row, "b": row, "c": [row]}, Encoder(as_state=True)
    assert reader.encode(value) == value
    row[5] = "changed"
    reader.begin()
    assert reader.encode(value) == value


def test_a_generator_is_never_run():
    endless = (number for number in itertools.count())
    assert (Encoder(as_state=False).encode(endless), next(endless)) == ({"$opaque": "generator"}, 0)


def test_texts_past_a_folders_limit_are_digests_and_a_huge_database_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_TEXT", 150)
    monkeypatch.setattr(databases, "_MOST_PAGES", 5)
    for name in "abc":
        (tmp_path / name).write_text(name * 100)
    connection = sqlite3.connect(tmp_path / "d")
    connection.execute("CREATE TABLE t AS SELECT zeroblob(100000)")
    connection.close()
    read = files.Folders(Workdir(str(tmp_path)), databases.Databases()).read(str(tmp_path))
    assert (read["b"], read["c"]["bytes"], [path for path, _ in cuts(read)]) == ("b" * 100, 100, ["/d"])


def test_an_action_too_deep_or_too_large_is_refused_and_play_goes_on(well, monkeypatch):
    looped = []
    looped.append(looped)
    with well.begin() as episode:
        with pytest.raises(InputError, match="nests over 128 levels"):
            Action.from_json({"tool": "wait", "args": {"x": looped}})
        with pytest.raises(InputError, match="nests over 128 levels"):
            episode.parse("wait x=" + "[" * 200 + "]" * 200)
        assert episode.send(episode.parse("wait x=" + "[" * 120 + "]" * 120)).error.kind == "invalid"
        monkeypatch.setattr(worker_process, "LONGEST_MESSAGE", 1000)
        with pytest.raises(InputError, match="over the limit"):
            episode.send(Action(say="x" * 2000))
        assert episode.send(episode.parse("wait")).observation == "waited"


def test_an_endless_reason_is_shortened_and_its_score_kept(well):
    (term,) = record(well, "finish").steps[1].terms
    assert (term.score, len(term.reason), term.reason[-1]) == (1, 100_000, "…")


@pytest.mark.slow
def test_memory_in_use_is_limited_but_not_memory_reserved(well, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "0.2")
    for tool in ("eat", "feed"):
        _, reserved, eaten = record(well, "reserve", tool).steps
        assert reserved.observation == "reserved"
        assert (eaten.error.kind, eaten.error.source.function) == ("crash", tool)
        assert "over 0.2 GB of memory" in eaten.error.message


@pytest.mark.slow
def test_ignoring_the_abort_does_not_lift_the_memory_limit(well, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "0.2")
    error = record(well, "cling").steps[1].error
    assert (error.kind, "over 0.2 GB of memory" in error.message) == ("crash", True)


@pytest.mark.parametrize("text", ["8GB", "0", "inf", "nan"])
def test_a_bad_memory_limit_is_named(well, monkeypatch, text):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", text)
    with pytest.raises(InputError, match="WORKBENCH_MEMORY_GB"):
        well.load()


def test_garbage_on_one_instances_line_ends_that_instance_alone(well):
    with well.begin() as bystander, well.begin() as vandal:
        assert "wrote to its line" in vandal.send(vandal.parse("scribble")).error.message
        assert bystander.send(bystander.parse("wait")).observation == "waited"
        with pytest.raises((InputError, RunError)):
            vandal.send(vandal.parse("wait"))


@pytest.mark.slow
def test_replay_and_compare_cannot_tell_of_what_was_cut(well, workspace):
    left, right, plain = record(well, "dig"), record(well, "dig"), record(well, "wait")
    result = replay(well, left)
    assert result.verdict == "skipped"
    assert [line.partition("/0")[0] for line in result.lines] == [
        "step 1: cannot tell whether /observation/found",
        "step 0: cannot tell whether /deep",
    ]
    assert replayed("Reloaded.", compare(left, right, Masks())).tone == "warn"
    assert [each["path"][:6] for each in side_by_side(workspace, left, right).to_json()["cannot_tell"]] == [
        "/obser",
        "/deep/",
    ]
    shown = [(pair.label[:5], pair.left.plain) for pair in pairs_at(left, right, 1, Masks())]
    assert {("obser", "cannot tell"), ("/deep", "cannot tell")} <= set(shown) and ("state", "the same") not in shown

    assert (replay(well, plain).verdict, len(replay(well, plain).lines)) == ("same", 1)
    masked = compare(left, right, Masks(state=("/deep",), observation=("/found",)))
    assert (masked.verdict, masked.lines()) == ("same", [])


@pytest.mark.slow
def test_a_reset_check_does_not_pass_on_a_cut(well):
    def checks(tool):
        report = check_resets(well, actions=[Action.call(tool, {})], only=("repeat", "seed"), seconds=0)
        return [(check.status, "cannot tell" in check.reason) for check in report.checks]

    assert checks("dig") == [("skipped", True), ("skipped", True)]
    assert checks("wait")[0] == ("partial", True)


@pytest.mark.slow
def test_a_task_does_not_pass_on_a_cut(well, write):
    recording = record(well, "dig", "finish")

    def notes(**choices):
        trial = try_draft(well, recording, draft_task(well, recording, Promotion("kept", **choices)))
        return trial.verdict, [failure.note[:11] for failure in trial.result.failures]

    assert notes(state_paths=("/plain",)) == ("green", [])
    assert notes(state_paths=("/deep",)) == ("red", ["cannot tell"])
    assert notes(observations=(1,)) == ("red", ["cannot tell"])
    fresh = "format: 2\nenvironment: well\nearlier: [{}]\nsteps: [dig]\nexpect: {same_as_fresh: true}"
    assert "cannot tell" in run_task(read_task(write("environments/well/tasks/a.task.yaml", fresh)), well).lines()[0]
    text = "format: 1\nenvironment: well\nsteps: [wait]\nexpect: {state: {/deep" + "/0" * 105 + ": {$absent: true}}}"
    (failure,) = run_task(read_task(write("environments/well/tasks/a.task.yaml", text)), well).failures
    assert "cannot tell" in str(failure)
