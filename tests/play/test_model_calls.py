"""An environment that calls a model itself. The address is made up, and a loopback proxy answers for it."""

import shutil

import pytest

from workbench import open_episode
from workbench.audit.resets.checks import check_resets
from workbench.audit.run import audit
from workbench.model.model_calls import VARIABLE, is_model_call
from workbench.play.player import Player
from workbench.play.replay import replay
from workbench.play.scratch import preview_score
from workbench.tasks.promotion import Promotion, draft_task, save_draft, try_draft

SOURCE = """
    import json, multiprocessing, urllib.error, urllib.request
    from workbench import Environment, check, tool

    def ask(place):
        if place == "PLACE":
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({"http": "PROXY"}))
            try:
                opener.open("http://judge.invalid/v1/messages", json.dumps({"model": "m", "messages": []}).encode())
            except urllib.error.HTTPError:
                pass  # The proxy has counted it.
            except CAUGHT:
                return 0
        return 1

    def ask_in_a_fork():
        if "PLACE" != "fork":
            return 1
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(ask, ["fork"])

    LOADED = ask("import")

    class Essay(Environment):
        def reset(self, scenario):
            self.heard = LOADED * ask("reset")
            self.talked = False
            return f"Go {self.heard}"

        @tool
        def talk(self):
            self.heard *= ask("tool")
            self.talked = True
            return self.heard

        if "PLACE" == "rare tool":
            @tool
            def consult(self):
                return ask("rare tool")

        @check
        def good(self):
            return self.heard * ask("check") * ask_in_a_fork() * self.talked
"""


@pytest.fixture
def essay(model, write, open_target, monkeypatch):
    for name in (VARIABLE, "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)

    def essay(place, caught="Exception"):
        source = SOURCE.replace("PLACE", place).replace("CAUGHT", caught)
        write("environments/essay/environment.py", source.replace("PROXY", model.url.removesuffix("/v1")))
        return open_target("essay")

    return essay


def play(opened, model):
    with opened.begin(live=True) as episode:
        episode.keep(opened.store, "run").play(map(episode.parse, ["talk", "finish"]))
    assert (episode.recording.session.reward, len(model.requests)) == (1, 1)
    model.requests.clear()
    return episode.recording


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "caught"),
    [
        *((at, "Exception") for at in ("import", "fork")),
        *((at, kind) for at in ("reset", "tool", "check") for kind in ("Exception", "()")),
    ],
)
def test_a_replay_calls_only_when_told_to(essay, model, place, caught):
    recording = play(opened := essay(place, caught), model)
    result = replay(opened, recording)
    assert (result.verdict, result.reward, result.outcome, model.requests) == ("skipped", None, "ungraded", [])
    assert f"{VARIABLE}=1" in result.lines[0]
    assert (replay(opened, recording, ask_judges=True).verdict, len(model.requests)) == ("same", 1)


@pytest.mark.slow
def test_the_variable_allows_every_call(essay, model, monkeypatch):
    recording = play(opened := essay("check"), model)
    monkeypatch.setenv(VARIABLE, "1")
    assert (replay(opened, recording).verdict, len(model.requests)) == ("same", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("place", "caught"), [("check", "Exception"), ("tool", "()"), ("reset", "Exception")])
def test_checks_neither_call_nor_find_fault(essay, model, place, caught):
    recording = play(opened := essay(place, caught), model)
    draft = draft_task(opened, recording, Promotion("kept"))
    trial = try_draft(opened, recording, draft)
    assert (trial.result.status, trial.result.failures, trial.result.reward) == ("error", (), None)
    assert trial.lines()[0] == "Red: it could not be checked."
    save_draft(opened, draft)
    assert preview_score(opened, recording, 1).reward is None
    for report in (check_resets(opened, actions=recording.actions), audit(opened, budget=600)):
        statuses = {check.name: check.status for check in report.checks}
        assert (report.findings, statuses["judges"]) == ((), "skipped")
        assert place == "check" or statuses["repeat"] == "skipped"
    assert model.requests == []


@pytest.mark.slow
def test_a_check_that_could_not_play_one_of_the_tools_is_partial(essay, model):
    with (opened := essay("rare tool")).begin(live=True) as episode:
        episode.keep(opened.store, "run").play(map(episode.parse, ["talk", "finish"]))
    checks = {check.name: check for check in check_resets(opened, seconds=600).checks}
    assert (checks["repeat"].status, checks["reset"].status, model.requests) == ("partial", "partial", [])
    assert f"{VARIABLE}=1" in checks["repeat"].reason


def test_an_episode_opened_from_python_is_played_for_real(essay, model):
    essay("reset")
    with open_episode("essay") as episode:
        assert (episode.session["steps"][0]["observation"], len(model.requests)) == ("Go 1", 1)


def test_a_person_plays_for_real_and_a_rewind_does_not(essay, model):
    player = Player.for_target(essay("reset"))
    try:
        player.start()
        player.reset(None, 0)
        assert (player.recording.steps[0].observation, len(model.requests)) == ("Go 1", 2)
        player.branch(0)
        assert (player.recording.steps[0].unsent, len(model.requests)) == (["judge.invalid"], 2)
        player.reset(None, 0)
        assert (player.recording.steps[0].unsent, len(model.requests)) == ([], 3)
    finally:
        player.close()


@pytest.mark.parametrize(
    ("method", "host", "path", "body", "expected"),
    [
        ("POST", "a.invalid", "/v1beta/models/m:streamGenerateContent", None, True),
        ("POST", "a.invalid", "/model/m/converse-stream", None, True),
        ("POST", "a.invalid", "/api/generate", b'{"model": "m", "prompt": "Hi"}', True),
        ("POST", "a.invalid", "/channels/1/messages", b'{"content": "Hi"}', False),
        ("POST", "a.invalid", "/cars", b'{"model": "Estate"}', False),
        ("POST", "a.invalid", "/upload", b"\xff\x00", False),
        ("GET", "huggingface.co", "/api/models", None, False),
    ],
)
def test_what_counts_as_a_model_call(method, host, path, body, expected):
    assert is_model_call(method, host, path, body) == expected


PARENT = """
    import os, subprocess, sys
    from workbench import Environment, check, tool

    ASK = "curl -s -o /dev/null -x PROXY -d {} $JUDGE/chat/completions"
    VARIABLES = {"PATH": os.environ["PATH"], "JUDGE": "http://judge.invalid/v1", "http_proxy": "PROXY"}
    CODE = "import urllib.request as web; web.urlopen('http://judge.invalid/v1/chat/completions', b'{}')"
    BY_HTTPX = "import httpx; httpx.post('http://judge.invalid/v1/chat/completions', json={})"

    class Essay(Environment):
        @tool
        def talk(self):
            with open("ask.sh", "w") as file:
                file.write(ASK)
            return subprocess.check_output([sys.executable, "-c", "import http.client; print(1)"], text=True)

        @check
        def good(self):
            try:
                START
            except Exception:
                return 0
            return 1
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [
        "subprocess.run([sys.executable, '-c', CODE], env=VARIABLES)",
        "subprocess.run([sys.executable, '-c', BY_HTTPX], env=VARIABLES)",
        "os.environ.update(VARIABLES); os.system(f'{sys.executable} -c \"{CODE}\"')",
        *(
            pytest.param(each, marks=pytest.mark.skipif(not shutil.which("curl"), reason="needs curl"))
            for each in (
                "subprocess.run(ASK, shell=True, env=VARIABLES)",
                "subprocess.run(['sh', 'ask.sh'], env=VARIABLES)",
            )
        ),
    ],
)
def test_a_child_program_calls_only_when_told_to(essay, model, write, open_target, start):
    source = PARENT.replace("START", start).replace("PROXY", model.url.removesuffix("/v1"))
    write("environments/essay/environment.py", source)
    recording = play(opened := open_target("essay"), model)
    result = replay(opened, recording)
    assert (result.verdict, result.reward, model.requests) == ("skipped", None, [])
    assert (replay(opened, recording, ask_judges=True).verdict, len(model.requests)) == ("same", 1)


@pytest.mark.slow
def test_the_guard_is_in_no_traceback_that_an_agent_sees(write, open_target):
    source = """
        import subprocess, sys
        from workbench import Environment

        class Shell(Environment):
            def reset(self):
                code = "import urllib.request; urllib.request.urlopen('nowhere')"
                return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    """
    with open_target(write("shell.py", source)).begin() as episode:
        shown = episode.recording.steps[0].observation
    assert "unknown url type" in shown and "model_calls.py" not in shown
