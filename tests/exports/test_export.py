import contextlib
import importlib
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from huggingface_hub import DatasetCard

from tests.desk import edit
from tests.exports.counter import write_counter
from workbench.exports import folder, package
from workbench.exports.contents import gather
from workbench.formats.session_file import import_sessions
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.targets.workspace import Workspace
from workbench.tasks.jobs import run_tasks


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture(scope="module")
def contents(home):
    source = write_counter(home / "counter")
    with (source / "environment.toml").open("a") as config:
        config.write('acts_on_host = true\n[masks]\nstate = ["/noise"]\n')
    with OpenTarget(Workspace(home), str(source)) as opened:
        return gather(opened, capture=True)


@pytest.fixture(scope="module")
def episodes(home, contents):
    files = package.package_files(contents, "counter_env")
    folder.write(folder.Export(files, [], "", ""), home / "package", force=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home / "package")
        return importlib.import_module("counter_env.episodes")


@pytest.mark.slow
def test_a_task_becomes_a_scenario_with_its_seed_arguments_and_set_up(contents, episodes):
    assert list(episodes.SCENARIOS) == ["three", "task-halfway", "task-operates"]
    episode = episodes.Episode("task-halfway")
    assert (episode.seed, episode.total) == (5, 0.25)
    assert episode.prompt.startswith("Count to 3.") and episode.prompt.endswith("-> 2")
    assert episode.call("add", {"amount": 1}).observation == 3
    assert episode.finish() == contents.runs[0].reward == 1.5
    assert "policy" not in sys.modules
    episode.close()


@pytest.mark.slow
def test_a_tasks_own_arguments_go_on_top_of_the_environments(tmp_path, monkeypatch):
    source = write_counter(tmp_path / "counter")
    edit(
        source / "environment.py",
        "bonus=0):\n        self.bonus = bonus",
        "bonus=0, gift=0):\n        self.bonus = bonus + gift",
    )
    edit(source / "environment.toml", "format = 1", "format = 1\nargs = {bonus = 5, gift = 10}")
    edit(source / "tasks/halfway.task.yaml", "args:", "own_args:")
    with OpenTarget(Workspace(tmp_path), str(source)) as opened:
        files = package.package_files(gather(opened), "gift_env")
    folder.write(folder.Export(files, [], "", ""), tmp_path / "package", force=False)
    monkeypatch.syspath_prepend(tmp_path / "package")
    for scenario, total in (("three", 15), ("task-halfway", 12)):
        with contextlib.closing(importlib.import_module("gift_env.episodes").Episode(scenario)) as episode:
            assert episode.call("add", {"amount": 0}).observation == total


@pytest.mark.slow
def test_a_task_whose_tool_is_gone_is_left_out_and_named(tmp_path):
    source = write_counter(tmp_path / "counter")
    edit(source / "environment.py", "def add(", "def plus(")
    with OpenTarget(Workspace(tmp_path), str(source)) as opened:
        contents = gather(opened)
    assert "halfway" not in [run.task.name for run in contents.runs]
    assert any(loss.tasks == ("halfway",) and "no tool 'add'" in loss.what for loss in contents.losses)


def test_what_cannot_carry_over_is_listed(contents):
    export = folder.build("verifiers", contents)
    assert {task for loss in export.losses for task in loss.tasks} == {"operates", "over", "lost"}
    assert all(folder.plain(str(loss)) in export.files["README.md"] for loss in export.losses)
    assert "<b>" not in export.files["README.md"]
    assert tomllib.loads(export.files["pyproject.toml"])["project"]["name"] == "counter-env"


def test_episodes_side_by_side_share_nothing(episodes):
    def play(amount):
        episode = episodes.Episode()
        seen = [episode.call("add", {"amount": amount}).observation for _ in range(2)]
        episode.close()
        return seen

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(play, range(6))) == [[amount, 2 * amount] for amount in range(6)]


@pytest.mark.parametrize(("amount", "cause"), [(7, "grader failed in moved"), (13, "environment failed: KeyError")])
def test_after_a_crash_there_is_no_reward(episodes, amount, cause):
    episode = episodes.Episode()
    for attempt in (lambda: episode.call("add", {"amount": amount}), episode.finish):
        with pytest.raises(episodes.EpisodeFailed, match=cause):
            attempt()
    episode.close()


def test_an_agent_cannot_operate_or_play_past_the_end(episodes):
    episode = episodes.Episode()
    with pytest.raises(ValueError, match="operation"):
        episode.step({"op": "clock", "args": {"advance": "1m"}})
    assert episode.say("Done.").done
    with pytest.raises(ValueError, match="ended"):
        episode.call("add", {"amount": 3})
    assert episode.total == 0.25
    episode.close()


@pytest.mark.slow
def test_the_hub_folder_has_a_card_and_opens_as_the_same_environment(home, contents):
    out = home / "hub"
    folder.write(folder.build("hub", contents), out, force=False)
    card = DatasetCard.load(out / "README.md").data
    assert "rl-environment" in card.tags
    assert not any(str(home) in file.read_text() for file in out.rglob("*") if file.is_file())
    assert not (out / ".env").exists()
    workspace = Workspace(home)
    with OpenTarget(workspace, str(out)) as opened:
        assert opened.description.fingerprint == card["fingerprint"] == contents.description.fingerprint
        assert opened.acts_on_host and opened.masks.state == ("/noise",)
        results = run_tasks(sorted(out.glob("tasks/*")), workspace, borrowed=[opened])
        assert [(each.status, each.reward) for each in results] == [("passed", 1.5), ("passed", 1.25)]
        (name,) = import_sessions(opened.store, out / "sessions" / "operates.session.json").added
        example = opened.store.load(name)
        assert example.state_at(len(example.steps) - 1)["total"] == 3
        assert replay(opened, example).verdict == "same"


@pytest.mark.slow
def test_an_environment_that_is_a_package_still_finds_its_modules(tmp_path, monkeypatch):
    source = tmp_path / "source" / "parcel"
    source.mkdir(parents=True)
    (source / "__init__.py").write_text("")
    (source / "size.py").write_text("SIZE = 3")
    (source / "world.py").write_text(
        "import workbench, parcel.size\nfrom . import size\n\nclass Parcel(workbench.Environment):\n"
        "    @workbench.check\n    def area(self):\n        return size.SIZE * parcel.size.SIZE\n"
    )
    (source / "environment.toml").write_text('target = "world.py"')
    with OpenTarget(Workspace(tmp_path), str(source)) as opened:
        parcel = gather(opened)
    folder.write(folder.Export(package.package_files(parcel, "parcel_env"), [], "", ""), tmp_path / "a", force=False)
    folder.write(folder.build("hub", parcel), tmp_path / "b", force=False)
    monkeypatch.syspath_prepend(tmp_path / "a")
    exported = importlib.import_module("parcel_env.episodes").Episode()
    assert exported.finish() == 9
    exported.close()
    with OpenTarget(Workspace(tmp_path), str(tmp_path / "b")) as opened, opened.begin() as episode:
        episode.finish()
    assert episode.recording.session.reward == 9


def test_only_an_export_is_replaced_and_only_when_asked(tmp_path):
    first = folder.Export({"old.txt": "1", folder.MARK: ""}, [], "", "")
    second = replace(first, files={"new.txt": "2", folder.MARK: ""})
    folder.write(first, tmp_path / "out", force=False)
    (tmp_path / "out" / ".git").mkdir()
    with pytest.raises(InputError, match="--force"):
        folder.write(second, tmp_path / "out", force=False)
    with pytest.raises(InputError, match="not an export"):
        folder.write(second, tmp_path, force=True)
    folder.write(second, tmp_path / "out", force=True)
    assert {each.name for each in tmp_path.rglob("*")} == {"out", ".git", "new.txt", folder.MARK}


@pytest.mark.parametrize("out", ["", "counter", "counter/dist"])
def test_an_export_may_not_overlap_its_environment(home, contents, out):
    with pytest.raises(InputError, match="overlaps"):
        folder.check_apart(home / out, contents.resolved.launch)


def test_a_credential_stops_the_export_and_leaves_nothing(tmp_path):
    export = folder.Export({"a.txt": "fine", "b.py": f"\nKEY = 'sk-{'a1' * 12}'"}, [], "", "")
    with pytest.raises(InputError, match=r"b\.py, line 2"):
        folder.write(export, tmp_path / "out", force=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_an_argument_may_not_name_a_file_of_this_machine(home, contents):
    options = Options({"bonus": str(home / "counter" / "rows.yaml")})
    with (
        OpenTarget(Workspace(home), str(home / "counter"), options) as opened,
        pytest.raises(InputError, match="'bonus'"),
    ):
        gather(opened)


@pytest.mark.slow
def test_the_command(cli, desk, tmp_path):
    ran = cli("export", "desk", "--to", "verifiers", "--out", tmp_path / "out", "--json")
    assert ran.json["not_carried_over"]
    assert (tmp_path / "out" / "desk_env" / "episodes.py").is_file()
    refused = cli("export", "gym:FrozenLake-v1", "--to", "hub", "--out", tmp_path / "other")
    assert refused.code == 2 and "workbench serve" in refused.err
    assert not (tmp_path / "other").exists()


@pytest.mark.slow
def test_an_export_by_path_has_the_arguments_that_its_tasks_run_with(write, cli, tmp_path):
    source = """
        from workbench import Environment, check

        class Fee(Environment):
            def __init__(self, fee=0):
                self.fee = fee

            @check
            def paid(self):
                return self.fee
    """
    write("src/fee.py", source)
    session = cli("run", "src/fee.py", "--arg", "fee=3", "--script", "-", "--json", stdin="finish").json["session"]
    assert cli("promote", session, "--name", "three").code == 0
    assert cli("export", "src/fee.py", "--to", "hub", "--out", tmp_path / "out").code == 0
    assert "1 passed" in cli("test", tmp_path / "out").out
