import shutil
from dataclasses import replace

import pytest

from tests.play.faulty import games
from tests.play.faulty.sources import Game
from tests.ways import EVERY_WAY
from workbench.audit.resets import baselines, checks
from workbench.audit.resets.checks import CHECKS, check_after_reset, check_resets
from workbench.model.action_text import parse_action
from workbench.model.masks import Masks
from workbench.play import trials
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.targets.workspace import Workspace
from workbench.tasks.file import parse_task
from workbench.tasks.promotion import Promotion, draft_task, episodes_it_needs
from workbench.tasks.runner import run_task

FRAMEWORKS = ("sdk", "gym")
WAYS = (("gym", False), ("sdk", True), ("sdk", False), ("gym", True))
# Without EVERY_WAY, each game is played in one of the ways, in turn.


class Desk:
    """A game's file and its open target. Reloading for each game keeps the interpreters, which are the slow part."""

    def __init__(self, root, framework):
        self.framework, self.folder = framework, root / "game"
        self.folder.mkdir()
        self.game = Game("return 0")
        (self.folder / "game.py").write_text(self.game.source(framework))
        self.opened = OpenTarget(Workspace(root), str(self.folder / "game.py"), base=root)

    def load(self, game):
        shutil.rmtree(self.opened.workspace.root / "environments", ignore_errors=True)
        for file in self.folder.iterdir():
            file.unlink()
        (self.folder / "game.py").write_text(game.source(self.framework))
        (self.folder / "bank.py").write_text(game.helper)
        self.game = game
        self.opened.reload()
        return self

    @property
    def actions(self):
        described = self.opened.description
        return [parse_action(line, described.tools, described.operations) for line in self.game.lines(self.framework)]

    def check(self, *only, scripted=True):
        return check_resets(self.opened, actions=self.actions if scripted else None, only=only or CHECKS, seconds=600)


@pytest.fixture(scope="module")
def desks(tmp_path_factory):
    desks = {framework: Desk(tmp_path_factory.mktemp(framework).resolve(), framework) for framework in FRAMEWORKS}
    yield desks
    for desk in desks.values():
        desk.opened.close()


@pytest.fixture(autouse=True)
def limits(request, monkeypatch):
    """A busy machine must not mean fewer trials. Only an ignored seed needs many instances to show."""
    monkeypatch.setattr(trials, "_QUICK_SECONDS", 600)
    monkeypatch.setattr(baselines, "_SLOW_SECONDS", 600)
    if not EVERY_WAY and request.function is not test_an_ignored_seed:
        monkeypatch.setattr(checks, "_STARTS", 1)


def ways(named, leave_out=()):
    chosen = [
        pytest.param(game, framework, scripted, id=f"{name}-{framework}-{'script' if scripted else 'generated'}")
        for number, (name, game) in enumerate(named.items())
        for way, (framework, scripted) in enumerate(WAYS)
        # An SDK instance has to import numpy for itself, which is slow.
        if (EVERY_WAY or way == (number % 2 * 3 if "numpy" in game.module else number % len(WAYS)))
        and (name, framework) not in leave_out
    ]
    return pytest.mark.parametrize(("game", "framework", "scripted"), chosen)


def proven(report):
    return [finding for finding in report.findings if finding.level == "proven"]


def statuses(report):
    return {check.name: check.status for check in report.checks}


def catches(desk, game, check, kind, scripted):
    report = desk.load(game).check(check, scripted=scripted)
    assert [finding.kind for finding in proven(report)] == [kind], report
    (finding,) = proven(report)
    assert game.path in (finding.path or ""), finding
    assert statuses(report)[check] == "failed"
    if check != "repeat":
        for session in reversed(finding.sessions):
            assert replay(desk.opened, desk.opened.store.load(session)).verdict == "same"
            (desk.folder / "paid.txt").unlink(missing_ok=True)
    # The twins differ little from one another, so those with a script are enough by default.
    if EVERY_WAY or scripted:
        with pytest.MonkeyPatch.context() as patch:
            if not EVERY_WAY:  # The innocent leads would have it go on with generated actions.
                patch.setattr(baselines, "generated", lambda *_: [])
            report = desk.load(game.repaired).check(check, scripted=scripted)
        assert not proven(report)
        assert set(statuses(report).values()) == {"passed"}


# The SDK empties the current folder at each reset.
@pytest.fixture
def may_write(monkeypatch, tmp_path_factory):
    """A leak through a file outside the instance's folder can only happen where the user allowed the write."""
    monkeypatch.setenv("WORKBENCH_ALLOW_WRITES", str(tmp_path_factory.getbasetemp()))


@pytest.mark.slow
@ways(games.LEAKS, leave_out={("current_folder", "sdk")})
def test_state_that_survives_a_reset(desks, game, framework, scripted, may_write):
    catches(desks[framework], game, "reset", "reset_leak", scripted)


@pytest.mark.slow
@pytest.mark.parametrize("scripted", [True, False])
def test_a_leak_into_another_scenario(desks, scripted):
    catches(desks["sdk"], games.OTHER_SCENARIO, "reset", "reset_leak", scripted)


@pytest.mark.slow
@ways(games.SECRETS)
def test_an_ignored_seed(desks, game, framework, scripted):
    catches(desks[framework], game, "repeat", "nondeterminism", scripted)


@pytest.mark.slow
@ways(games.HASH_ORDERS)
def test_an_order_that_depends_on_the_process(desks, game, framework, scripted):
    catches(desks[framework], game, "hash_seed", "nondeterminism", scripted)


@pytest.mark.slow
@ways(games.SHARED)
def test_state_that_instances_share(desks, game, framework, scripted):
    catches(desks[framework], game, "interleave", "shared_state", scripted)


@pytest.mark.slow
@ways(games.CLOCKS)
def test_a_time_in_an_observation_until_it_is_masked(desks, game, framework, scripted):
    desk = desks[framework].load(game)
    report = desk.check("reset", scripted=scripted)
    assert [(each.kind, each.path) for each in proven(report)] == [("nondeterminism", game.path)]
    assert statuses(report) == {"repeat": "failed", "reset": "skipped"}
    desk.opened.add_masks(Masks(observation=("/shown",)))
    assert not proven(desk.check("repeat", scripted=scripted))


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_ids_times_counters_caches_and_logs_are_only_leads(desks, framework):
    game = Game(
        "return square(action)[0] == 1",
        module="@functools.cache\ndef square(number):\n    return [number * number]",
        members="opened = 0",
        reset="Game.opened += 1\n" + games.TRAIL,
    )
    report = desks[framework].load(game).check(scripted=False)
    assert statuses(report) == dict.fromkeys(CHECKS, "passed")
    assert {finding.level for finding in report.findings} == {"lead"}
    assert {"/badge", "/diary"} <= {finding.path for finding in report.findings}


def test_a_coin_that_leaves_no_state_is_not_put_down_to_a_condition_or_an_id(desks):
    report = desks["gym"].load(Game("return random.Random().random() < 0.5", steps=8, script=(1,) * 8)).check()
    assert [(finding.kind, finding.path) for finding in proven(report)] == [("nondeterminism", None)]
    assert statuses(report) == dict.fromkeys(CHECKS, "skipped") | {"repeat": "failed"}


@pytest.mark.slow
def test_a_second_reset_that_crashes_is_a_leak(desks):
    game = Game("return 0", init="self.db = sqlite3.connect(':memory:')", reset="self.db.execute('CREATE TABLE t (a)')")
    assert [finding.kind for finding in proven(desks["gym"].load(game).check("reset"))] == ["reset_leak"]


@pytest.mark.slow
def test_files_beside_the_source_are_left_as_they_were(desks, may_write):
    desk = desks["gym"].load(games.LEAKS["beside_the_source"])
    (desk.folder / "notes.txt").write_text("mine")
    before = {file: file.read_bytes() for file in desk.folder.iterdir()}
    for _ in range(2):
        assert [finding.kind for finding in proven(desk.check("reset"))] == ["reset_leak"]
        assert {file: file.read_bytes() for file in desk.folder.iterdir()} == before


def test_a_file_elsewhere_is_named_and_not_touched(desks, tmp_path, may_write):
    desk = desks["gym"].load(games.marker(f"Path({str(tmp_path / 'paid.txt')!r})", ""))
    (finding,) = proven(desk.check("reset"))
    assert finding.kind == "reset_leak"
    assert finding.path.endswith("paid.txt")
    assert (tmp_path / "paid.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "trouble"), [("sdk", "raise ValueError(action)"), ("sdk", "os._exit(3)"), ("gym", "time.sleep(600)")]
)
def test_actions_that_crash_or_hang_hide_no_leak_and_make_no_finding(desks, monkeypatch, framework, trouble):
    monkeypatch.setattr(trials, "PATIENCE_SECONDS", 0.7)
    game = games.LEAKS["attribute"]
    game = replace(game, play=f"if action == 2:\n    {trouble}\n{game.play}")
    report = desks[framework].load(game).check("reset", scripted=False)
    assert [(finding.kind, finding.path) for finding in proven(report)] == [("reset_leak", "/paid")]


@pytest.mark.slow
def test_with_no_action_that_can_be_played_nothing_passes(desks):
    report = desks["gym"].load(Game("raise ValueError")).check("reset", "interleave", scripted=False)
    assert [finding.kind for finding in proven(report)] == ["env_error"]
    assert set(statuses(report).values()) == {"error"}


@pytest.mark.slow
def test_a_second_instance_that_cannot_start_is_skipped(desks):
    game = Game("return 0", members="opened = 0", init="Game.opened += 1\nassert Game.opened == 1, 'port in use'")
    report = desks["gym"].load(game).check("interleave")
    assert not proven(report)
    assert report.checks[-1].status == "skipped"
    assert "port in use" in report.checks[-1].reason


@pytest.mark.slow
def test_one_ready_made_object_is_not_its_own_neighbour(write, open_target):
    file = write("made.py", Game("return self.turn").source("gym") + "\nenv = Game()\n")
    report = check_resets(open_target(f"{file}:env"), only=["interleave"], seconds=600)
    assert not proven(report)
    assert statuses(report)["interleave"] == "skipped"


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("check", ["reset", "interleave", "hash_seed"])
def test_a_finding_becomes_a_task_that_is_red_until_the_repair(desks, framework, check):
    desk = desks[framework]
    game = games.LEAKS["attribute"] if check == "reset" else games.SHARED["class_attribute"]
    if check == "hash_seed":
        # Whatever the usual hash seed picks is the right answer, in the twin too.
        with desk.load(games.HASH_ORDERS["choice"]).opened.begin() as episode:
            secret = episode.recording.state_at(0)["secret"]
        game = replace(desk.game, script=(secret,), repair={"reset": f"self.secret = {secret}"})
    opened = desk.load(game).opened
    (finding,) = proven(desk.check(check))
    recording = opened.store.load(finding.sessions[-1])
    earlier = episodes_it_needs(opened, recording)
    assert len(earlier) == (check == "reset")
    promotions = Promotion("fresh", same_as_fresh=True), Promotion("paid", min_reward=1)
    drafts = [draft_task(opened, recording, promotion, earlier) for promotion in promotions]
    tasks = [parse_task(draft.text, draft.path) for draft in drafts]
    assert [run_task(task, opened).status for task in tasks] == ["failed", "failed"]
    desk.load(game.repaired)
    assert [run_task(task, opened).status for task in tasks] == ["passed", "passed"]


@pytest.mark.slow
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_check_after_a_reset(desks, framework):
    def after_a_reset(game):
        desk = desks[framework].load(game)
        store = desk.opened.store
        with desk.opened.begin().keep(store, "resets") as first:
            assert statuses(check_after_reset(desk.opened, first.recording)) == {"reset": "skipped"}
            first.play(desk.actions)
            with first.reset(None, 0).keep(store, "resets") as second:
                return check_after_reset(desk.opened, second.recording)

    assert [(each.level, each.path) for each in after_a_reset(games.LEAKS["attribute"]).findings] == [
        ("proven", "/paid")
    ]
    twin = after_a_reset(games.LEAKS["attribute"].repaired)
    assert not proven(twin)
    assert {"/diary", "/rounds"} <= {each.path for each in twin.findings} <= {"/diary", "/rounds", "/last"}


@pytest.mark.slow
def test_the_command_from_finding_to_task(cli, write):
    game = games.LEAKS["attribute"]
    write("game.py", game.source("gym"))
    ran = cli("resets", "game.py", "--script", "-", "--check", "reset", "--json", stdin="\n".join(game.lines("gym")))
    finding = ran.json["findings"][0]
    assert (ran.code, finding["kind"], finding["level"], finding["path"]) == (1, "reset_leak", "proven", "/paid")
    assert (
        cli("promote", finding["sessions"][-1], "--name", "leak", "--same-as-fresh", "--json").json["verdict"] == "red"
    )
    write("game.py", game.repaired.source("gym"))
    assert cli("test").code == 0


def test_a_task_leads_the_checks_to_a_leak_that_random_play_misses(write, open_target):
    source = """
        from workbench import Environment, tool

        USED = set()

        class Shop(Environment):
            @tool
            def redeem(self, code: str):
                is_good = code[::-1] == "8368EVAS" and code not in USED
                USED.update([code] * is_good)
                return is_good
    """
    write("environments/shop/environment.py", source)
    task = "format: 2\nenvironment: shop\nsteps: [redeem SAVE8638]\nexpect: {terminated: true}"
    write("environments/shop/tasks/good.task.yaml", task)
    report = check_resets(open_target("shop"), only=["reset"], seconds=600)
    assert [(each.kind, each.level) for each in report.findings] == [("reset_leak", "proven")]
