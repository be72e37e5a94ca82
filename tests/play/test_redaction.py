"""What is recorded holds no secret and still replays. Every key here is made up."""

import base64
import contextlib
import json
import pickle

import pytest
from websockets.sync.client import connect

from tests.model_server import calls
from tests.serving import exchange, serving
from workbench.agents.seat import ModelSeat, SeatPlan
from workbench.formats.session_file import export_sessions, import_sessions
from workbench.llm.endpoint import Endpoint
from workbench.model.action import Action
from workbench.model.masks import Masks
from workbench.model.secrets import digest
from workbench.play.replay import replay
from workbench.store.sessions import Store
from workbench.targets.downloads import hub_folder

MINE, LISTED, LATE = "madeUp11112222", "madeUp33334444", "madeUp55556666"
TICKET = "eyJ" + "a1" * 8 + ".eyJ" + "b2" * 8 + "." + "c3" * 8
OTHER = "sk-" + "d4" * 12
VAULT = """
import os
from workbench import Environment, check, tool

class Vault(Environment):
    def __init__(self, fresh=False):
        self.fresh = fresh

    def reset(self):
        self.given, self.ticket = [], None
        return "The password is swordfish1, on localhost."

    @tool
    def ticket_please(self):
        self.ticket = "eyJ" + "a1" * 8 + ".eyJ" + "b2" * 8 + "." + (os.urandom(8).hex() if self.fresh else "c3" * 8)
        return f"Yours: {self.ticket}"

    @tool
    def enter(self, key: str):
        self.given.append(key)
        return f"{len(key)} characters: {key}"

    @tool
    def spill(self):
        os.environ["LATE_TOKEN"] = "madeUp" + "55556666"
        values = [os.environ["SHOP_KEY"], os.environ["LATE_TOKEN"], "madeUp" + "33334444", "sk-" + "d4" * 12]
        self.kept = {value: value.encode() for value in values}
        print(*values)
        raise ValueError(values)

    @check
    def password(self):
        return any(key in (self.ticket, os.environ.get("SHOP_KEY")) for key in self.given)
"""


@pytest.fixture(autouse=True)
def vault(write, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", MINE)
    monkeypatch.setenv("DB_PASSWORD", "password")
    write("environments/vault/.env", f"LISTED_KEY={LISTED}\nHOST=localhost\n")
    write("environments/vault/environment.py", VAULT)


def played(opened, *lines):
    with opened.begin().keep(opened.store, "run") as episode:
        episode.play(map(episode.parse, lines))
    return opened.store.load(episode.recording.session.id)


def stored(workspace):
    return b"".join(path.read_bytes() for path in workspace.database.parent.iterdir() if path.is_file()).decode(
        "latin-1"
    )


def test_no_part_of_a_record_holds_a_secret(open_target, workspace):
    opened = open_target("vault")
    with opened.begin().keep(opened.store, "run") as episode:
        episode.credit({"system": f"Use {MINE}"})
        episode.send(Action.call("ticket_please", {}), {"reasoning": f"Perhaps {OTHER}"})
        step = episode.send(Action.call("spill", {}))
    opened.store.annotate(episode.recording.session.id, f"It printed {MINE}", [OTHER])
    assert step.log.startswith("<redacted SHOP_KEY> <redacted key ")
    assert episode.recording.steps[0].observation == "The password is swordfish1, on localhost."
    written = stored(workspace) + pickle.dumps([episode.recording.steps, episode.recording.shown]).decode("latin-1")
    for secret in (MINE, LISTED, LATE, OTHER, TICKET):
        assert secret not in written
        assert base64.b64encode(secret.encode()).decode() not in written


@pytest.mark.slow
def test_an_action_with_a_variables_secret_replays_while_it_is_set(cli, workspace, monkeypatch):
    session = json.loads(cli("run", "vault", "--script", "-", "--json", stdin=f"enter {MINE}\nfinish").out)["session"]
    assert cli("promote", session, "--name", "entry").code == 0
    [task] = workspace.root.glob("environments/vault/tasks/*")
    assert MINE not in task.read_text() + stored(workspace)
    assert [cli("test").code, cli("replay", session).code] == [0, 0]
    monkeypatch.delenv("SHOP_KEY")
    for ran in (cli("test"), cli("replay", session)):
        assert ran.code != 0
        assert "the variable SHOP_KEY, which is not set" in ran.out + ran.err


@pytest.mark.slow
def test_a_key_from_no_variable_replays_once_any_variable_holds_it(open_target, monkeypatch):
    recording = played(open_target("vault"), f"enter {OTHER}", "finish")
    assert "a secret that was not stored" in replay(open_target("vault"), recording).lines[0]
    monkeypatch.setenv("ANYTHING", OTHER)
    assert replay(open_target("vault"), recording).verdict == "same"


def test_a_model_gets_the_token_that_it_is_issued_and_its_session_replays(open_target, model, workspace):
    opened = open_target("vault")
    model.script = [calls(("ticket_please", {})), calls(("enter", {"key": TICKET})), "Done."]
    with opened.begin().keep(opened.store, "run") as episode:
        with contextlib.closing(ModelSeat(SeatPlan(Endpoint("m", model.url)))) as seat:
            for after in range(3):
                episode.send(seat.choose(episode.recording, after).action)
        episode.finish()
    assert json.dumps(model.requests[-1]).count(TICKET) == 3
    assert TICKET not in stored(workspace)
    result = replay(open_target("vault"), opened.store.load(episode.recording.session.id))
    assert (result.verdict, result.reward) == ("same", 1)


def test_a_mask_still_covers_a_token_that_is_new_each_time(open_target):
    opened = open_target("vault", args={"fresh": True})
    opened.add_masks(Masks(patterns=(r"eyJ[\w.]+",)))
    with opened.begin().keep(opened.store, "run") as episode:
        ticket = episode.send(episode.parse("ticket_please")).observation.split()[1]
        episode.play(map(episode.parse, (f"enter {ticket}", "finish")))
    result = replay(opened, episode.recording)
    assert (result.verdict, result.reward) == ("same", 1)


@pytest.mark.slow
def test_what_an_agent_writes_is_never_turned_into_a_secret(open_target, workspace):
    marks = ["<redacted SHOP_KEY>", "<redacted LISTED_KEY>", "${SHOP_KEY}"]
    with (
        serving(workspace.root, "vault", "--as", "openenv") as address,
        connect(address.replace("http", "ws") + "/ws") as socket,
    ):
        exchange(socket, "reset")
        assert TICKET in json.dumps(exchange(socket, "step", turn={"tool": "ticket_please"}))
        assert LISTED in json.dumps(exchange(socket, "step", turn={"tool": "enter", "args": {"key": LISTED}}))
        for mark in marks:
            turn = {"tool": "enter", "args": {"key": mark}, "secrets": ["SHOP_KEY", "LISTED_KEY"]}
            assert f"{len(mark)} characters: {mark}" in json.dumps(exchange(socket, "step", turn=turn))
    opened = open_target("vault")
    assert replay(opened, opened.store.load(opened.store.sessions()[0].id)).verdict == "same"
    line = json.dumps({"tool": "enter", "args": {"key": marks[0]}, "secrets": ["SHOP_KEY"]})
    assert played(opened, line, "finish").session.reward == 0


def test_an_imported_session_is_redacted_and_replays(open_target, tmp_path):
    opened = open_target("vault")
    text = export_sessions(opened.store, [played(opened, "enter 14-characters.", "finish").session.id])
    (path := tmp_path / "old.session.json").write_text(text.replace("14-characters.", MINE))
    with contextlib.closing(Store(tmp_path / "other" / "sessions.db")) as store:
        recording = store.load(import_sessions(store, path).added[0])
    assert MINE not in json.dumps(recording.to_json())
    assert replay(opened, recording).reward == 1


DOOR = """
from workbench import Environment, check, tool

class Door(Environment):
    scenarios = "scenarios.yaml"

    def reset(self, scenario):
        self.given = None

    @tool
    def issue(self):
        return {"access_token": "ticket" + "12345678"}

    @tool
    def enter(self, access_token: str):
        self.given = access_token
        return self.door_was_opened()

    @check
    def door_was_opened(self):
        return self.given in ("ticket" + "12345678", "letmein123", "madeUp" + "11112222")
"""


@pytest.fixture
def door(write):
    write("environments/door/environment.py", DOOR)
    write("environments/door/scenarios.yaml", "- {id: a, prompt: Try password123.}")


@pytest.mark.slow
def test_a_variable_that_spells_the_environments_own_words_changes_nothing(door, cli, monkeypatch, tmp_path):
    words = {"A_KEY": "door_was_opened", "B_PASSWORD": "password123", "C_TOKEN": "letmein123"}
    with monkeypatch.context() as patch:
        for name, value in words.items():
            patch.setenv(name, value)
        ran = cli("run", "door", "--script", "-", "--json", stdin="enter letmein123")
        session = json.loads(ran.out)["session"]
        assert "redacted" not in ran.out
        assert [cli("promote", session, "--name", "entry").code, cli("test").code] == [0, 0]
        assert cli("sessions", "export", session, "--out", str(path := tmp_path / "a.session.json")).code == 0
        with contextlib.closing(Store(tmp_path / "other" / "sessions.db")) as store:
            assert "redacted" not in json.dumps(store.load(import_sessions(store, path).added[0]).to_json())
    assert [cli("test").code, cli("replay", session).code] == [0, 0]


def test_a_guessable_value_that_is_not_the_environments_is_redacted(open_target, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "summer2026")
    assert played(open_target("vault"), "spill").steps[1].log.startswith("<redacted SHOP_KEY>")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("token", "verdict", "reward"),
    [
        ("ticket12345678", "same", 1),
        (MINE, "same", 1),
        ("lost12345678", "skipped", 0),
        ("<redacted SHOP_KEY>", "skipped", 0),
    ],
)
def test_redacting_an_imported_rollout_gives_no_false_disagreement(door, cli, write, workspace, token, verdict, reward):
    messages = [{"role": "user", "content": "Try password123."}]
    for name, args, result in [
        ("issue", {}, {"access_token": "ticket12345678"}),
        ("enter", {"access_token": token}, True),
    ]:
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": name, "content": json.dumps(result)})
    write("run.jsonl", json.dumps({"reward": 1, "messages": messages}))
    ran = cli("sessions", "import", str(workspace.root / "run.jsonl"), "--target", "door", "--json")
    [result] = json.loads(ran.out)["replays"]
    assert (result["verdict"], result["reward"], ran.code == 0) == (verdict, reward, verdict == "same")
    assert MINE not in stored(workspace)


@pytest.mark.slow
@pytest.mark.parametrize("label", ["SHOP_KEY", "LISTED_KEY", "PLAIN", f"key {digest(MINE)}"])
def test_a_downloads_task_gets_only_the_secrets_that_are_shared(label, cli, write, monkeypatch, tmp_path):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    write(".env", f"LISTED_KEY={LISTED}")
    monkeypatch.setenv("PLAIN", MINE)
    folder = hub_folder() / "lab" / "vault" / ("a" * 40) / "vault"
    (folder / "tasks").mkdir(parents=True)
    (folder / "environment.py").write_text(VAULT.replace("33334444", ""))
    action = {"tool": "enter", "args": {"key": f"<redacted {label}>"}, "secrets": [label]}
    task = {"format": 2, "environment": str(folder), "steps": [action], "expect": {"reward": 1}}
    (path := folder / "tasks" / "a.task.yaml").write_text(json.dumps(task))
    ran = cli("test", str(path), "--yes")
    assert ran.code != 0
    assert "An action needs" in ran.out + ran.err
    if label.startswith(("SHOP_KEY", "key")):
        monkeypatch.setenv("WORKBENCH_SHARE", "SHOP_KEY")
        assert cli("test", str(path), "--yes").code == 0


@pytest.mark.slow
def test_a_secret_that_is_escaped_for_a_url_replays_in_that_spelling(open_target, monkeypatch, workspace):
    monkeypatch.setenv("SHOP_KEY", "madeUp/1111+2222")
    recording = played(open_target("vault"), "enter madeUp%2F1111%2B2222", "finish")
    assert "1111%2B2222" not in stored(workspace)
    assert replay(open_target("vault"), recording).verdict == "same"


@pytest.mark.slow
def test_a_password_from_settings_that_git_ignores_is_not_recorded_and_still_replays(write, open_target):
    write("environments/vault/config.local.json", json.dumps({"db_password": "madeUp77778888"}))
    write("environments/vault/.gitignore", "*.local.json")
    opened = open_target("vault")
    with opened.begin().keep(opened.store, "run") as episode:
        episode.send(Action.call("enter", {"key": "madeUp77778888"}))
    assert episode.recording.steps[1].observation == "14 characters: <redacted config.local.json:db_password>"
    assert replay(opened, episode.recording).verdict == "same"
