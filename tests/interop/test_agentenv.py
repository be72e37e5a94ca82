import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from tests.interop.one_worker import one_worker
from workbench.frameworks.agentenv.card import is_card, read_card
from workbench.frameworks.shared.remote_address import Address
from workbench.model.action import FINISH
from workbench.model.errors import InputError
from workbench.play.replay import replay, rewind
from workbench.targets.consent import NeedsConsent
from workbench.tasks.file import read_task
from workbench.tasks.promotion import Promotion, draft_task, save_draft
from workbench.tasks.runner import run_task

PROJECT = Path(__file__).parent / "projects" / "agentenv"


def trigger(name, when, text, **more):
    action = {"type": "tool", "tool": "notify", "args": {"text": text}, **more}
    return json.dumps({"op": "trigger", "args": {"id": name, "when": when, "actions": [action]}})


STORY = [
    ":load books.json",
    ":clock_set 2026-03-02T09:00:00Z",
    trigger("receipt", {"type": "action", "tool": "lend"}, "lent ${args.title}"),
    trigger("overdue", {"type": "time", "at": "PT90M"}, "overdue"),
    trigger("chime", {"type": "time", "every": "PT1H", "count": 2}, "chime"),
    ":disable role=visitor tools=lend",
    "lend Emma",
    ":clock 70m",
    ":clock 3h",
    ":role visitor",
    "lend Ulysses",
]
NOTICES = ["09:00 lent Emma", "10:00 chime", "10:30 overdue", "11:00 chime"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agentenv")
    shutil.copytree(PROJECT / "library", folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as variables:
        variables.setenv("WORKBENCH_YES", "1")
        yield folder


@pytest.fixture(scope="module")
def opening(folder):
    with one_worker(folder, python_for("agentenv"), "server.py") as opening:
        yield opening


@pytest.fixture(scope="module")
def source(opening):
    with opening("server.py") as opened:
        yield opened


@pytest.fixture(scope="module")
def deploy(folder):
    command = [python_for("agentenv"), "-B", str(PROJECT / "deploy.py")]
    variables = {"HOME": str(folder), "GATEWAY_TRAJECTORY_FILE": str(folder / "trajectory.jsonl")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:

        def deployed(way):
            print(way, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield deployed


@pytest.fixture(scope="module")
def gateway_url(deploy):
    return deploy("gateway")


@pytest.fixture(scope="module")
def connected(folder, gateway_url):
    with one_worker(folder, None, gateway_url) as opening:
        yield opening


@pytest.fixture(scope="module")
def gateway(connected, gateway_url):
    with connected(gateway_url) as opened:
        yield opened


def send(episode, *lines):
    return [episode.send(episode.parse(line)) for line in lines][-1]


def world(episode):
    state = episode.recording.state_at(len(episode.recording.steps) - 1)
    return state.get("data", state)


@pytest.mark.parametrize("way", ["source", "gateway"])
def test_a_world_with_an_artifact_triggers_and_a_role_is_played_rewound_and_promoted(way, request):
    opened = request.getfixturevalue(way)
    with opened.begin() as episode:
        send(episode, *STORY, "finish")
        recording, steps = episode.recording, episode.recording.steps
        assert [step.error for step in steps[:11]] == [None] * 11
        assert world(episode)["notices"] == NOTICES
        assert world(episode)["books"] == {"Emma": "out", "Ulysses": "in", "Walden": "out"}
    assert (steps[7].observation, steps[11].error.kind) == ("Lent Emma.", "refusal")
    assert [(each.name, each.status, each.count, each.due) for each in steps[8].rules.triggers] == [
        ("receipt", "fired", 1, None),
        ("overdue", "pending", 0, "2026-03-02T10:30:00Z"),
        ("chime", "pending", 1, "2026-03-02T11:00:00Z"),
    ]
    rules = steps[10].rules
    assert (rules.time, rules.role, rules.roles) == ("2026-03-02T13:10:00Z", "visitor", ("default", "visitor"))
    assert [(each.status, each.count) for each in rules.triggers] == [("fired", 1), ("fired", 1), ("fired", 2)]
    assert {tool.name for tool in steps[10].tools} == {"status", "close_down", "get_time"}
    assert (recording.session.outcome, recording.session.reward) == ("ungraded", None)
    assert "ungraded" in opened.description.notes[0]

    with rewind(opened, recording, 8).episode as branch:
        assert [(step.changes, step.rules) for step in branch.recording.steps] == [
            (step.changes, step.rules) for step in steps[:9]
        ]
        send(branch, ":set_limit 3")
        assert send(branch, "lend Ulysses").observation == "Lent Ulysses."
        assert world(branch)["notices"] == NOTICES[:2]

    path = "/notices" if way == "source" else "/data/notices"
    draft = draft_task(opened, recording, Promotion("overdue", state_paths=(path,)))
    save_draft(opened, draft)
    assert NOTICES[2] in draft.text
    assert run_task(read_task(draft.path), opened).status == "passed"


@pytest.mark.parametrize("way", ["source", "gateway"])
def test_mistakes_and_refusals_are_steps_after_which_play_goes_on(way, request):
    with request.getfixturevalue(way).begin() as episode:
        send(episode, ':data_add data={"Emma": "out"}')
        for line, kind, words in [
            ("lend Emma", "refusal", "out: Emma is out."),
            ('{"tool": "lnd", "args": {}}', "invalid", "Did you mean 'lend'"),
            ('{"tool": "lend", "args": {}}', "invalid", "title"),
            ('{"tool": "lend", "raw": "{oops"}', "invalid", "not a JSON object"),
            ('{"tool": "notify", "args": {"text": "x"}}', "refusal", "disabled for role 'default'"),
            (":set_limit -1", "refusal", "cannot be negative"),
            (":load boks.json", "invalid", "Did you mean 'books.json'"),
            (":clock 1h", "invalid", ":clock_set"),
            (":clock_set noon", "invalid", "not a time"),
            (":role é", "invalid", "ASCII"),
            ('{"op": "load", "args": {"artifact": 3}}', "invalid", "Write it as :load"),
            (trigger("t", {"type": "action", "tool": "burn"}, "x"), "invalid", "unknown tool 'burn'"),
        ]:
            error = send(episode, line).error
            assert (error.kind, words in error.message) == (kind, True), error
        assert send(episode, ":set_limit 5").info == {"limit": 5}
        send(episode, ":load books.json", ":clock_set 2026-03-02", ":disable role=default tools=*")
        with episode.reset(None, 0) as following:
            assert (following.recording.steps[0].rules.time, world(following)["books"]) == (None, {})
            step = send(following, "status Emma")
            assert (step.observation, step.log, following.recording.steps[0].log) == ("unknown", "", "")


@pytest.mark.parametrize("way", ["source", "gateway"])
def test_state_triggers_and_delayed_actions_fire_at_their_own_moments(way, request):
    check = {"tool": "status", "args": {"title": "Emma"}, "predicate": {"equals": "out"}}
    with request.getfixturevalue(way).begin() as episode:
        send(episode, *STORY[:2], trigger("gone", {"type": "state", "check": check}, "gone", delay="PT20M"))
        send(episode, trigger("recall", {"type": "time", "after": "gone", "offset": "PT15M"}, "recall"))
        assert send(episode, "lend Emma").rules.triggers[0].due == "2026-03-02T09:20:00Z"
        send(episode, ":clock 1h")
        assert world(episode)["notices"] == ["09:20 gone", "09:35 recall"]


def test_random_times_replay_from_source_and_are_refused_over_a_url(source, gateway):
    visits = trigger("visit", {"type": "time", "every": {"dist": "exp", "mean": "PT20M"}, "seed": 4}, "visit")
    with source.begin() as episode:
        send(episode, STORY[1], visits, ":clock 2h")
        assert len(set(world(episode)["notices"])) > 2
        with rewind(source, episode.recording).episode as again:
            assert world(again) == world(episode)
    with gateway.begin() as episode:
        assert "source file" in send(episode, STORY[1], visits).error.message


def test_source_has_full_state_tracebacks_and_reload(opening, folder):
    text = (folder / "server.py").read_text()
    (folder / "edited.py").write_text(text.replace('if __name__ == "__main__":', "if True:"))
    with opening("edited.py", artifact="books.json") as opened, opened.begin() as episode:
        assert world(episode).keys() == {"$type", "books", "notices", "_limit", "clock_url"}
        error = send(episode, "lend Dracula").error
        assert (error.kind, error.message) == ("refusal", "KeyError: 'Dracula'")
        assert text.splitlines()[error.source.line - 1].endswith("the raising line")
        assert "Too many" in send(episode, ":set /_limit 1", "lend Emma").observation
        episode.send(FINISH)
        assert replay(opened, episode.recording).verdict == "same"
        (folder / "edited.py").write_text(text.replace("Too many", "Enough"))
        assert opened.reload()
        assert replay(opened, episode.recording).verdict == "diverged"
    with opening("server.py", colour="red") as opened, pytest.raises(InputError, match="no argument 'colour'"):
        opened.load()


@pytest.mark.parametrize(
    "ending", ["library = Library()", "app = create_fastmcp_app(Shelf(), card=EnvironmentCard(name='shelf'))"]
)
def test_a_ready_made_object_is_played_without_the_gateway_and_reset_by_its_data_plane(ending, opening, folder):
    text = (folder / "server.py").read_text()
    if "Shelf" in ending:
        text = text.replace('@environment_card(name="library")\nclass Library(AgentEnvEnvironment)', "class Shelf")
    start = """
import sys
from agentenv_protocol import EnvironmentCard, create_fastmcp_app
sys.modules["workbench.frameworks.agentenv.gateway"].gateway_module = lambda: None  # As with the SDK alone.
"""
    (folder / "ready.py").write_text(start + text + ending)
    with opening("ready.py") as opened, opened.begin() as episode:
        assert "--with agentenv-framework" in opened.description.notes[1]
        assert send(episode, STORY[0], "lend Emma").changes[0].path == "/books/Emma"
        with episode.reset(None, 0) as following:
            assert world(following)["books"] == {}


def test_a_server_is_not_wiped_unasked(gateway, monkeypatch, tmp_path):
    monkeypatch.delenv("WORKBENCH_YES")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(NeedsConsent, match="A reset clears"):
        gateway.begin()


def test_a_bare_server_is_played_over_mcp_until_it_hangs(connected, deploy):
    with connected(deploy("bare"), artifact="books.json") as opened:
        assert "clock" not in [operation.name for operation in opened.description.operations]
        with opened.begin() as episode:
            assert send(episode, "lend Emma").changes[0].path == "/data/books/Emma"
            step = send(episode, ":disable role=visitor tools=lend", ":role visitor")
            assert {tool.name for tool in step.tools} == {"status", "close_down"}
            assert "permission_denied" in send(episode, "lend Ulysses").error.message
            assert replay(opened, episode.recording).verdict == "same"
            opened.begin().close()
            assert "another client" in send(episode, "status Emma").log
            episode.driver._timeout = 0.5
            step = send(episode, "close_down 60")
            assert (step.error.kind, step.ended, step.error.traceback) == ("timeout", True, "")


@pytest.mark.parametrize("way", ["bare", "gateway"])
def test_a_server_that_dies_in_a_call_ends_the_episode(way, connected, deploy):
    with connected(deploy(way)) as opened, opened.begin() as episode:
        step = send(episode, "close_down 0")
        assert (step.error.kind, step.ended, step.error.traceback) == ("crash", True, "")
        assert "connection" in step.error.message.lower()


def test_a_card_written_by_hand_is_read_as_far_as_it_goes():
    extensions = [
        "nonsense",
        {"uri": "urn:agentenv:intake/v1", "params": {"add": []}},
        {"uri": "urn:x:load-task/v1", "params": {"endpoint": "load"}},
        {
            "uri": "urn:x:y/v1",
            "params": {"endpoint": "/y", "methods": {"a": None, "b": {"method": "get", "endpoint": "/b"}}},
        },
    ]
    data = {"tools": ["a"], "url": "http://localhost:1/rpc", "additionalInterfaces": None}
    card = read_card({**data, "capabilities": {"extensions": extensions}}, Address("http://127.0.0.1:2/proxy", {}))
    assert (is_card(data), is_card({"detail": "Not Found"}), is_card([])) == (True, False, False)
    assert (card.name, card.mcp_path, len(card.data_methods)) == ("environment", "/mcp", 3)
    assert card.address.url(card.rpc_path) == "http://127.0.0.1:2/proxy/rpc"
    methods = [(each.name, each.verb, each.path) for each in card.methods]
    assert methods == [("load-task", "POST", "/load"), ("a", "POST", "/y"), ("b", "GET", "/b")]


WORLD = f"""
import random
from agentenv_protocol import AgentEnvEnvironment, tool
{worlds.BEHAVIOUR}

class World(AgentEnvEnvironment):
    def __init__(self):
        self.total = random.randint(0, 10**6)

    @tool()
    def step(self, action: int) -> int:
        behave(action)
        self.total += action
        return self.total
"""


class TestContract(DriverContract):
    world = worlds.World(WORLD)

    # There is no reward.
    test_winning_terminates_with_a_return_that_the_terms_explain = test_a_term_can_be_traced = None
    # These need a worker of their own. Cancelling takes the same way through this host as a timeout.
    test_a_hang_times_out_at_the_users_line = test_a_killed_worker_is_replaced_and_nothing_outlives_the_target = None

    @pytest.fixture(scope="class")
    @classmethod
    def opened(cls, opening, folder):
        (folder / cls.world.file).write_text(WORLD.lstrip("\n"))
        with opening(cls.world.file) as opened:
            yield opened

    def test_an_exception_points_at_the_users_line(self, episode):
        """The agent is shown a tool's exception, and goes on."""
        step = episode.send(self.world.act(worlds.RAISE))
        assert (step.error.kind, step.error.source.line) == ("refusal", self.world.line_of("the raising line"))
        assert step.observation == "Error executing tool step: 'boom'"
        self.check_crash(episode.send(self.world.act(worlds.SYS_EXIT)), "SystemExit", "the exiting line")
