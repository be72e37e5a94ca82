"""verifiers v0 across its releases. One worker serves each: a test saves its environment, and reloads."""

import json
import os
import subprocess
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.interop.interpreters import python_for
from tests.interop.test_verifiers import PROJECTS, as_message, played, say, scores
from tests.model_server import model_server
from workbench.model.action import FINISH, Action
from workbench.model.errors import MissingRequirement, RunError
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.targets.workspace import Workspace

PYTHONS = {"0.1.5": "verifiers-0.1.5", "0.1.10": "verifiers-0.1.10", "0.3.1": "verifiers-v0"}
KINDS = (PROJECTS / "kinds.py").read_text()
SCRIPTS = {
    "single": [say("4")],
    "multi": [say("1"), say("2"), say("4")],
    "tool": [*(Action.call("double", {"number": number}) for number in (-1, 2)), say("4")],
    "stateful": [*(Action.call("add", {"number": number}) for number in (3, 2)), say("5")],
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Gives the release's open target, with that kind of environment and then any further source."""
    targets = {}

    def load(release, more="", kind="single"):
        if release not in targets:
            folder = tmp_path_factory.mktemp("release")
            (folder / "world.py").write_text(KINDS)
            options = Options(python=python_for(PYTHONS[release]))
            targets[release] = OpenTarget(Workspace(folder), "world.py", options, base=folder)
            targets[release].load()
        source = f"{KINDS}\nKIND = {kind!r}\n{textwrap.dedent(more)}"
        Path(targets[release].resolved.launch.location).write_text(source)
        targets[release].reload()
        return targets[release]

    with pytest.MonkeyPatch.context() as variables:
        variables.delenv("WORKBENCH_REMOTE_CALLS", raising=False)
        variables.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        variables.setenv("HF_HUB_OFFLINE", "1")
        yield load
        for opened in targets.values():
            opened.close()


@pytest.fixture(scope="module", autouse=True)
def _built():
    """Before XDG_CACHE_HOME moves, since the interpreters are kept under it."""
    for name in PYTHONS.values():
        python_for(name)


@pytest.fixture
def judge():
    """The address of a model that always says yes, and the requests that it got."""
    asked = []

    class Judge(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            choice = {"index": 0, "message": {"role": "assistant", "content": f"yes, number {len(asked)}"}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"id": "j", "choices": [choice]}).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Judge) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", asked
        server.shutdown()


@pytest.mark.parametrize("release", PYTHONS)
class TestEachRelease:
    def test_rewards_and_observations_equal_those_of_its_own_evaluate(self, load, release, tmp_path):
        messages = json.dumps({kind: list(map(as_message, script)) for kind, script in SCRIPTS.items()})
        command = [python_for(PYTHONS[release]), PROJECTS / "kinds_runner.py", messages]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        ours = {kind: played(load(release, kind=kind), *script) for kind, script in SCRIPTS.items()}
        assert json.loads(done.stdout.splitlines()[-1]) == {
            kind: {"reward": each.session.reward, "seen": [step.observation for step in each.steps[:-1]]}
            for kind, each in ours.items()
        }
        assert [each.session.reward for each in ours.values()] == [1.125, 3.125, 1.625, 3.125]
        assert scores(ours["stateful"].steps[-1]) == {"exact": 0, "length": 5, "total": 5}
        assert [each.session.truncated for each in ours.values()] == [False, True, False, False]
        assert ours["stateful"].state_at(1)["state"]["total"] == 3
        assert ours["tool"].steps[1].error.source.function == "double"

    def test_finish_and_a_wrong_tool_and_replay(self, load, release):
        opened = load(release, kind="stateful")
        assert [tool.name for tool in opened.description.tools] == ["add"]
        recording = played(opened, Action.call("ad", {}), SCRIPTS["stateful"][0], FINISH, scenario="1")
        assert (recording.steps[1].error.kind, recording.state_at(0)["row"]["answer"]) == ("invalid", "6")
        assert (recording.session.reward, recording.session.terminated) == (2.125, True)
        assert replay(opened, recording).verdict == "same"
        cut = played(load(release, kind="multi"), say("3"), FINISH).steps[-1]
        assert (cut.truncated, cut.error, scores(cut)["total"]) == (True, None, 3)

    def test_only_the_rubrics_failures_are_the_graders(self, load, release):
        raising = """
            def exact():
                return 1 / 0
        """
        last = played(load(release, raising), say("4")).steps[-1]
        assert (last.reward, last.error.kind, last.error.source.function) == (0.125, "grader", "exact")
        with load(release).begin() as episode:
            episode.driver.evaluate(
                "__import__('workbench.frameworks.verifiers.v0', fromlist='_').__dict__.update(dict=None)"
            )
            try:
                error = episode.send(say("4")).error
            except RunError as raised:
                error = raised
        assert "The workbench failed to drive verifiers" in error.message
        assert getattr(error, "kind", "") != "grader"

    def test_a_judges_exchange_is_shown_with_its_term_and_reused(self, load, release, judge):
        url, asked = judge
        judged = f"""
            import openai

            async def exact(completion):
                client = openai.AsyncOpenAI(base_url="{url}", api_key="none")
                question = [{{"role": "user", "content": "Is it " + completion[-1]["content"] + "?"}}]
                verdict = await client.chat.completions.create(model="umpire", messages=question)
                return int(verdict.choices[0].message.content[-1])
        """
        opened = load(release, judged)
        recording = played(opened, say("4"))
        term, (reply,) = recording.steps[-1].terms[0], recording.replies
        assert (term.score, term.reason) == (1, "umpire was asked: Is it 4?\nIt answered: yes, number 1")
        assert (reply.model, reply.term) == ("umpire", "exact")
        assert (replay(opened, recording).verdict, len(asked)) == ("same", 1)
        changed = replay(load(release, judged.replace("Is it", "Was it")), recording)
        assert (changed.verdict, len(asked)) == ("reward_changed", 2)


@pytest.mark.parametrize(
    "asking",
    [
        "pieces = list(openai.OpenAI(**place).chat.completions.create(**question))",
        "pieces = [each async for each in await openai.AsyncOpenAI(**place).chat.completions.create(**question)]",
    ],
)
def test_a_streamed_reply_is_stored_and_reused(load, asking):
    with model_server() as server:
        server.script += ["yes, 2", "yes, 3"]
        judged = f"""
            import openai

            async def exact():
                place = dict(base_url="{server.url}", api_key="none")
                question = dict(model="umpire", messages=[dict(role="user", content="Well?")], stream=True)
                {asking}
                return int("".join(choice.delta.content or "" for each in pieces for choice in each.choices)[-1])
        """
        recording = played(opened := load("0.3.1", judged), say("4"))
        term = recording.steps[-1].terms[0]
        assert (term.score, term.reason) == (2, "umpire was asked: Well?\nIt answered: yes, 2")
        assert (replay(opened, recording).verdict, len(server.requests)) == ("same", 1)


def test_a_stored_reply_serves_a_judge_that_may_not_be_called(load, judge):
    url, asked = judge
    judged = f"""
        import openai

        def exact():
            client = openai.OpenAI(base_url="{url}", api_key="none")
            verdict = client.chat.completions.create(model="umpire", messages=[{{"role": "user", "content": "?"}}])
            return float("yes" in verdict.choices[0].message.content)
    """
    recording = played(load("0.3.1", judged), say("5"))
    # This client has a transport that answers nothing, so no connection is made whatever the guard does.
    closed = '"http://judge.invalid", http_client=openai.DefaultHttpxClient(transport=object())'
    opened = load("0.3.1", judged.replace(f'"{url}"', closed))
    assert (recording.session.reward, replay(opened, recording).verdict, len(asked)) == (1.125, "same", 1)


def test_the_person_also_answers_what_the_environment_asks_the_client_itself(load):
    partner = """
        async def env_response(self, messages, state, **kwargs):
            question = [{"role": "user", "content": "Partner?"}]
            reply = await state["client"].chat.completions.create(model=state["model"], messages=question)
            state["total"] = int(reply.choices[0].message.content)
            return [{"role": "user", "content": "You again."}]

        Counting.env_response = env_response
    """
    opened = load("0.1.10", partner, kind="multi")
    recording = played(opened, *map(say, "12164"))
    assert [step.observation for step in recording.steps[1:3]] == ["Partner?", "You again."]
    assert scores(recording.steps[-1]) == {"exact": 1, "length": 5, "total": 6}


def test_a_completion_environment_and_a_rubric_with_its_own_scoring(load):
    source = """
        class Generous(vf.Rubric):
            async def score_rollout(self, *args, **kwargs):
                score = await super().score_rollout(*args, **kwargs)
                score.reward += 10
                return score

        def load_environment():
            rows = Dataset.from_list([{"prompt": "2+2=", "answer": "4", "task": "sums"}])
            rubric = Generous(funcs=[lambda completion, answer: completion == answer])
            return vf.SingleTurnEnv(dataset=rows, rubric=rubric, message_type="completion")
    """
    first, last = played(load("0.1.5", source), say("4")).steps
    assert (first.observation, last.reward, scores(last)) == ("2+2=", 11, {"<lambda>": 1, "score_rollout": 10})


def test_a_task_column_names_a_release_that_takes_it(load):
    source = """
        def load_environment():
            return vf.SingleTurnEnv(dataset=Dataset.from_list([{"question": "?", "answer": "4", "task": "sums"}]))
    """
    assert played(load("0.1.10", source), say("4")).session.outcome == "graded"
    with pytest.raises(MissingRequirement, match="`task` column") as missing:
        load("0.3.1", source)
    assert missing.value.requirements == ("verifiers==0.1.12",)


def test_a_name_from_a_later_release_names_that_release(load):
    with pytest.raises(MissingRequirement) as missing:
        load("0.1.5", "# dependencies = ['verifiers>=0.1.5']\nvf.UserMessage")
    assert missing.value.requirements == ("verifiers==0.1.11",)


def test_what_loading_builds_is_built_once_and_episodes_do_not_change_it(load):
    source = """
        import os, pathlib, uuid

        def exact():
            pathlib.Path(".index/built").write_text("spoilt")
            return 1

        def load_environment():
            if not os.path.isdir(".index"):
                os.mkdir(".index")
                pathlib.Path(".index/built").write_text(uuid.uuid4().hex)
            env = vf.SingleTurnEnv(dataset=Dataset.from_list([{"question": "?"}]), rubric=vf.Rubric([exact]))
            env.built = pathlib.Path(".index/built").read_text()
            return env
    """
    opened = load("0.1.10", source)
    recordings = [played(opened, say("4")), played(opened, say("4"))]
    assert replay(opened, recordings[0]).verdict == "same"
    recordings.append(played(load("0.1.10", source.replace("return 1", "return 2")), say("4")))
    (built,) = {each.state_at(0)["built"] for each in recordings}
    assert len(built) == 32
    assert "env-workbench-loads" in opened.description.notes[-1]

    opened = load("0.1.10", source.replace('not os.path.isdir(".index")', "True"))
    assert len({played(opened).state_at(0)["built"] for _ in range(2)} - {built}) == 2


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("__import__('os').environ['SEARCH_PASS']", "variable SEARCH_PASS"),
        ("vf.ensure_keys(['SEARCH_API_KEY'])", "variable SEARCH_API_KEY"),
        ("__import__('datasets').load_dataset('nobody/nothing')", "needs nobody/nothing"),
    ],
)
def test_a_missing_key_or_dataset_is_named(load, line, named):
    with pytest.raises(RunError) as refusal:
        load("0.1.10", f"def load_environment():\n    {line}")
    assert named in refusal.value.hint


def test_a_loader_that_imports_verifiers_only_when_it_is_called(load):
    opened = load("0.1.10")
    file = Path(opened.resolved.launch.location)
    (file.parent / "game").mkdir()
    (file.parent / "game" / "__init__.py").write_text(KINDS)
    file.write_text("def load_environment():\n    import game\n\n    return game.load_environment()\n")
    opened.reload()
    assert played(opened, say("4")).session.reward == 1.125
