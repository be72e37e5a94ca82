import functools
import subprocess
from pathlib import Path

import httpx
import jsonschema
import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from tests.interop.one_worker import one_worker
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.errors import InputError, RunError
from workbench.play.replay import replay
from workbench.targets.consent import NeedsConsent

SERVERS = Path(__file__).parent / "projects" / "rest" / "servers.py"
python = functools.partial(python_for, "fastapi")

WORLD = f"""
import random
from fastapi import FastAPI
{worlds.BEHAVIOUR}
app = FastAPI()


@app.post("/reset")
def reset():
    app.state.total = random.randrange(10**6)
    return dict(observation=app.state.total)

@app.post("/step")
def step(action: int):
    behave(action)
    app.state.total += action
    return dict(observation=app.state.total, reward=action if action > 0 else 0, done=action == {worlds.WIN})
"""


class TestApp(DriverContract):
    world = worlds.World(WORLD, python=python)


@pytest.fixture(scope="module")
def url():
    with subprocess.Popen([python(), "-B", SERVERS], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def opening(tmp_path_factory, url):
    with one_worker(tmp_path_factory.mktemp("rest"), None, f"{url}/bare") as opening:
        yield lambda name, **arguments: opening(f"{url}/{name}", **arguments)


@pytest.fixture
def agreed(monkeypatch):
    monkeypatch.setenv("WORKBENCH_YES", "1")


def step(**arguments):
    return Action.call("step", arguments)


def requests_at(url):
    return httpx.get(f"{url}/requests", trust_env=False).json()


def by_field(amount):
    return step(amount=amount)


def as_body(amount):
    return step(action={"amount": amount})


@pytest.mark.parametrize(
    ("name", "arguments", "signature", "act"),
    [
        ("bare", {}, "step(amount: int, note?: dict|None)", by_field),
        ("wrapped", {}, "step(amount: int, note?: dict|None)", by_field),
        ("sessions", {}, "step(amount: int, note?: dict|None)", by_field),
        ("per_task", {"task_id": "mine"}, "step(amount: int)", by_field),
        ("look_alike", {}, "step(amount: int, note?: dict|None)", by_field),
        ("listed", {}, "step(action: list)", lambda amount: step(action=[amount - 1, 1])),
        ("undocumented", {}, "step(action: any)", as_body),
        ("flask", {}, "step(action: any)", as_body),
        ("flask/step", {}, "step(action: any)", as_body),
    ],
)
def test_each_form_is_recognised_without_a_post_and_plays(opening, url, agreed, name, arguments, signature, act):
    requests_at(url)
    with opening(name, **arguments) as opened:
        (tool,) = opened.description.tools
        assert (opened.description.framework, tool.signature) == ("plain-server", signature)
        asked = requests_at(url)
        assert asked and not [each for each in asked if each.startswith("POST") or each == f"GET /{name}/reset"]
        jsonschema.validate(act(1).calls[0].args, tool.input_schema)
        with opened.begin() as episode:
            episode.play([act(1), act(2)])
        steps = episode.recording.steps
        assert [each.observation["total"] for each in steps] == [0, 1, 3]
        assert [(each.reward, each.terminated) for each in steps[1:]] == [(0.25, False), (0.5, True)]
        assert replay(opened, episode.recording).verdict == "same"


def test_a_form_holds_the_models_that_it_refers_to(opening):
    with opening("bare") as opened:
        schema = opened.description.tools[0].input_schema
    jsonschema.validate({"amount": 1, "note": {"text": "a", "replies": [{"text": "b"}]}}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"amount": 1, "note": {"text": "a", "replies": [{}]}}, schema)


def test_a_task_is_chosen_in_the_query_or_the_body(opening):
    with opening("bare") as opened:
        assert [(each.id, each.summary) for each in opened.description.scenarios] == [("easy", ""), ("hard", "Uphill.")]
        with opened.begin("hard") as episode:
            assert episode.recording.steps[0].observation["task"] == "hard"
        with pytest.raises(InputError, match="no scenario 'hadr'"):
            opened.begin("hadr")
    with opening("wrapped") as opened, opened.begin("2", seed=7) as episode:
        assert episode.recording.steps[0].observation == {"total": 0, "task": 2, "seed": 7}
        terms = episode.send(step(amount=2)).terms
        assert [(term.name, term.contribution) for term in terms] == [("reward", None), ("gain", 1.5), ("cost", -1)]
    with opening("undocumented", task="mine") as opened, opened.begin() as episode:
        assert (opened.description.scenarios, episode.recording.steps[0].observation["task"]) == ((), "mine")


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("per_task", {}, "needs the argument 'task_id'"),
        ("bare", {"task": "easy"}, "takes no argument 'task'"),
        ("wrapped", {"task": 3}, "refused POST /reset: task: Input should be 1 or 2"),
    ],
)
def test_a_mistake_in_resets_arguments_is_named(opening, name, arguments, words):
    with pytest.raises(InputError, match=words), opening(name, **arguments) as opened:
        opened.begin()


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (step(amount="many"), "invalid", "amount: Input should be a valid integer"),
        (step(amount=1, nte={}), "invalid", "no argument 'nte'"),
        (step(amount=-1), "refusal", "No taking back. (HTTP 400)"),
        (step(amount=13), "crash", "HTTP 500"),
        (step(amount=14), "crash", "is not JSON"),
    ],
)
def test_a_failed_step_has_its_cause_and_no_reward(opening, action, kind, words):
    with opening("bare") as opened, opened.begin() as episode:
        played = episode.send(action)
        assert (played.error.kind, played.reward, words in played.error.message) == (kind, None, True)


def test_a_reward_is_never_guessed(opening, open_target, write, url):
    unclear = step(action={"observation": {}, "score": 1, "total_reward": 5, "done": True})
    with opening("echo") as opened, opened.begin() as episode:
        assert episode.send(step(action={"observation": {}, "done": False})).reward is None
        assert "could be score or total_reward" in episode.send(unclear).error.message
        assert (episode.recording.session.outcome, episode.recording.session.reward) == ("grader_error", None)
    write("echo/environment.toml", f'target = "{url}/echo"\n[plain]\nreward = "score"\n')
    with open_target("./echo").begin() as episode:
        assert episode.send(unclear).reward == 1


def test_the_state_is_shown_and_a_live_episode_is_not_replayed_over_unasked(opening, url, workspace, monkeypatch):
    monkeypatch.delenv("WORKBENCH_YES", raising=False)
    with opening("bare/step") as opened, opened.begin() as episode:
        first = episode.send(step(amount=1))
        assert ([(each.path, each.after) for each in first.changes], first.log) == ([("/state/total", 1)], "")
        requests_at(url)
        with pytest.raises(NeedsConsent):
            replay(opened, episode.recording)
        assert requests_at(url) == []

        httpx.post(f"{url}/bare/reset", trust_env=False)
        assert "through another client" in episode.send(step(amount=1)).log


def test_a_server_without_both_routes_is_not_taken_for_one(opening):
    with pytest.raises(RunError, match="not a server of a known kind"), opening("other/") as opened:
        opened.load()


ROUTES = """
from fastapi import APIRouter
router, game = APIRouter(), {}

@router.post("/reset")
def reset(task: str = "easy"):
    game["task"] = task
    return game

@router.post("/step")
def step(word: str):
    return {"observation": game, "reward": float(word == game["task"]), "done": True}
"""


@pytest.mark.parametrize(
    ("tasks", "scenarios"),
    [
        ("[hard, easy]", ["easy", "hard"]),
        ("[{id: t1, difficulty: easy}, {id: t2, difficulty: hard}]", ["easy", "hard"]),
        ("[t1, t2]", []),
    ],
)
def test_a_folder_with_only_routes_opens_with_the_tasks_that_reset_knows(write, open_target, tasks, scenarios):
    write("repo/openenv.yaml", f"tasks: {tasks}")
    write("repo/web/routes.py", ROUTES)
    main = "from fastapi import FastAPI\nfrom web.routes import router\napi = FastAPI()\napi.include_router(router)"
    write("repo/web/main.py", main)
    opened = open_target("./repo", python=python())
    assert [each.id for each in opened.description.scenarios] == scenarios
    with opened.begin("hard" if scenarios else None) as episode:
        (term,) = episode.send(step(word="hard")).terms
    assert (term.score, Path(term.source.file).name) == (bool(scenarios), "routes.py")


def test_an_app_plays_in_process_with_its_start_up_and_globals(tmp_path):
    with one_worker(tmp_path, python(), f"{SERVERS}:wrapped") as opening:
        with opening(f"{SERVERS}:wrapped") as opened, opened.begin("2") as episode:
            assert episode.send(step(amount=3)).reward == 0.75
            assert pointer.lookup(episode.recording.state_at(1), "/@globals/servers/game") == {"total": 3, "task": 2}
            assert not opened.has_side_effects
        with opening(f"{SERVERS}:started") as opened, opened.begin() as episode:
            assert episode.send(step(amount=3)).observation == {"jar": 7}
