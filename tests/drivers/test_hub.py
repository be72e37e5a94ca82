"""The real huggingface_hub client, against a stand-in for the Hub on loopback."""

import pytest

from tests.hub_server import NEW, OLD, hub_server

QUIZ = """
from workbench import Environment, check

class Quiz(Environment):
    scenarios = "rows.jsonl"

    @check(weight={weight})
    def right(self):
        return self.episode.reply == self.scenario["answer"]
"""


@pytest.fixture
def empty_hub(tmp_path, monkeypatch):
    with hub_server(tmp_path, monkeypatch) as hub:
        yield hub


@pytest.fixture
def hub(empty_hub):
    hub = empty_hub
    rows = '{"id": "q", "prompt": "2+2?", "answer": "4"}'
    commits = {
        commit: {"environment.py": QUIZ.format(weight=weight), "rows.jsonl": rows}
        for commit, weight in ((OLD, 1), (NEW, 0.5))
    }
    hub.repositories = {
        "datasets/lab/quiz": commits,
        "spaces/lab/quiz-space": commits,
        "datasets/lab/results": {OLD: {"README.md": "", "data/a.parquet": "", "data/b.parquet": ""}},
    }
    return hub


def answer(cli, target, *options):
    return cli("run", target, "--script", "-", "--json", *options, stdin="say 4")


@pytest.mark.slow
def test_nothing_is_downloaded_or_run_without_consent_which_is_for_one_commit(hub, cli):
    refused = answer(cli, "hf:lab/quiz")
    assert (refused.code, "--yes" in refused.err) == (2, True)
    assert not any("/resolve/" in path for path in hub.requests)
    assert answer(cli, "hf:lab/quiz", "--yes").code == answer(cli, "hf:lab/quiz").code == 0
    hub.main = NEW
    assert answer(cli, "hf:lab/quiz").code == 2


@pytest.mark.slow
def test_the_pin_is_kept_in_sessions_and_tasks_and_works_offline(hub, workspace, cli):
    session = answer(cli, "hf:lab/quiz", "--yes").json
    assert (session["target"], session["reward"]) == (f"hf:lab/quiz@{OLD}", 1.0)
    cli("promote", session["session"], "--name", "t")
    assert OLD in (workspace.root / "environments/quiz/environment.toml").read_text()
    hub.main = NEW
    assert cli("regrade", "hf:lab/quiz", "--yes", "--json").json["sessions"][0]["reward"] == 0.5
    hub.requests.clear()
    assert (cli("test").code, cli("replay", session["session"]).code, hub.requests) == (0, 0, [])
    hub.stop()
    offline = answer(cli, "hf:lab/quiz")
    assert (offline.json["target"], "cannot be reached" in offline.err) == (f"hf:lab/quiz@{NEW}", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "refusal", "code", "words"),
    [
        ("resolve", (401, "GatedRepo", "Access is restricted."), 2, "is gated"),
        ("resolve", (403, "GatedRepo", "You are not in the authorized list."), 2, "is gated"),
        ("revision", (401, "", "Invalid credentials in Authorization header"), 2, "refused your token"),
        ("resolve", (403, "", "The token may not read this."), 2, "refused your token"),
        ("resolve", (404, "EntryNotFound", "Gone."), 3, "Cannot fetch"),
    ],
)
def test_a_refusal_is_named_and_no_older_commit_stands_in(hub, cli, route, refusal, code, words):
    assert answer(cli, "hf:lab/quiz", "--yes").code == 0
    hub.main, hub.refusals = NEW, {route: refusal}
    refused = answer(cli, "hf:lab/quiz", "--yes")
    assert (refused.code, words in refused.json["error"]) == (code, True), refused.err
    assert code == 3 or ("HF_TOKEN" in refused.err and "connection" not in refused.err)


@pytest.mark.slow
def test_a_space_opens_too(hub, cli):
    assert answer(cli, f"hf:lab/quiz-space@{NEW}", "--yes").json["reward"] == 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("hf:lab/results", "2 × .parquet, 1 × .md"),
        ("hf:lab/absent", "no dataset or Space lab/absent"),
        ("hf:lab/quiz@v9", "no revision 'v9'"),
        ("hf:../../x", "is not a repository"),
    ],
)
def test_what_cannot_be_run_says_why(hub, cli, target, words):
    ran = answer(cli, target, "--yes")
    assert ran.code in (2, 3)
    assert words in ran.err
