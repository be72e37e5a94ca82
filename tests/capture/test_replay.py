import json
import random
import re
from pathlib import Path

import pytest

from tests.capture.hars import Captured, entry
from workbench import Refusal, Replay, WorkbenchError

GITEA = Path(__file__).with_name("gitea-api.har")
BUNDLED = Path(__file__).parents[2] / "environments/gitea-replay"
NEW = {"title": "Rounding error", "body": "Seen in March"}
SESSION = [
    *[(tool, {}) for tool in ("get_version", "get_user", "get_ledger", "get_labels")],
    ("get_issues", {"state": "open"}),
    *[("get_issues", {"page": page, "limit": 2}) for page in (1, 2)],
    *[("get_issue", {"issue_id": number}) for number in (1, 2, 99)],
    ("get_readme_md", {}),
    ("post_issues", NEW),
    ("post_issues", {}),
    ("get_issue", {"issue_id": 4}),
    ("patch_issue", {"issue_id": 4, "state": "closed"}),
    ("get_issue", {"issue_id": 4}),
    ("post_issue_comments", {"issue_id": 1, "body": "Looking"}),
    ("get_issue_comments", {"issue_id": 1}),
    ("delete_issue", {"issue_id": 3}),
    ("get_issues", {"state": "open"}),
]


@pytest.fixture
def gitea(workspace):
    return Captured(workspace, GITEA)


def without_people(text):
    """Addresses, and the avatars named after them, have stand-ins."""
    return json.loads(re.sub(r'[\w.]+@[\w.]+(?=")|(?<=/avatars/)\w{32}', "", text or "null"))


def test_each_gitea_call_in_order_returns_its_recorded_response(gitea):
    for (tool, arguments), recorded in zip(SESSION, json.loads(GITEA.read_text())["log"]["entries"], strict=True):
        answer, response = gitea(tool, **arguments), recorded["response"]
        assert answer["status"] == response["status"]
        assert without_people(json.dumps(answer.get("body"))) == without_people(response["content"].get("text"))
        assert "note" not in answer


def test_the_bundled_data_is_what_capture_writes(gitea):
    assert (gitea.folder / "exchanges.json").read_text() == (BUNDLED / "exchanges.json").read_text()


def test_paging_headers_are_kept(gitea):
    headers = gitea("get_issues", limit=2, page=1)["headers"]
    assert headers.keys() == {"link", "x-total-count"} and headers["x-total-count"] == "3"


def test_a_read_changes_with_writes_and_not_with_repetition(gitea):
    def numbers():
        answer = gitea("get_issues", state="open")
        return [issue["number"] for issue in answer["body"]], answer.get("note")

    assert numbers() == numbers() == ([3, 2, 1], None)
    gitea("post_issues", **NEW)
    assert numbers() == ([3, 2, 1], "This answer was recorded before 1 related write that you made.")
    gitea.runtime.reset(None, 0)
    gitea("delete_issue", issue_id=3)
    assert numbers() == ([2, 1], "This answer was recorded after 2 related writes that you did not make.")


def test_nothing_is_shown_or_changed_before_it_is_made(gitea):
    for tool, arguments in (SESSION[13], SESSION[14], SESSION[17]):
        assert "was recorded only after post_issue" in gitea(tool, **arguments)["error"]
    assert gitea.environment.api.writes == []
    gitea("post_issues", **NEW)
    assert gitea("get_issue", issue_id=4)["body"]["state"] == "open"
    assert "Not recorded again" in gitea("post_issues", **NEW)["error"]
    assert gitea.environment.api.writes == [{"method": "POST", "url": "/api/v1/repos/ada/ledger/issues", "body": NEW}]


def test_an_unrecorded_call_is_refused_with_the_nearest(gitea):
    lines = gitea("get_issue", issue_id=9)["error"].splitlines()
    assert lines[0].startswith("Not recorded: GET /api/v1/repos/ada/ledger/issues/9.")
    assert lines[1] == "get_issue: GET /api/v1/repos/ada/ledger/issues/99" and len(lines) == 4
    assert "Rounding error" in gitea("post_issues", title="Other", body="Seen in March")["error"].splitlines()[1]
    assert "Not recorded" in gitea("get_issues", limit=2)["error"]


def test_a_caller_cannot_change_the_recording(gitea):
    gitea("get_user")["body"]["login"] = "eve"
    assert gitea("get_user")["body"]["login"] == "ada"


def test_polling_searching_logging_in_and_deleting(workspace):
    app = Captured(
        workspace,
        [
            *[entry("GET", "/jobs/1", {"done": done}) for done in (False, True)],
            entry("GET", "/me", {}, 401),
            entry("POST", "/login", {}, sent={"user": "a"}),
            entry("GET", "/me", {}),
            entry("POST", "/graphql", {"n": 1}, sent={"query": "{ n }"}),
            entry("DELETE", "/jobs/1", status=204),
            entry("DELETE", "/jobs/1", {}, 404),
        ],
    )
    assert [app("get_job", job_id=1)["body"]["done"] for _ in range(3)] == [False, True, True]
    assert [app("get_me")["status"] for _ in range(2)] == [401, 401]
    app("post_login", user="a")
    assert app("get_me")["status"] == 200
    assert [app("post_graphql", query="{ n }")["body"] for _ in range(2)] == [{"n": 1}] * 2
    assert [app("delete_job", job_id=1)["status"] for _ in range(3)] == [204, 404, 404]
    assert "recorded only before delete_job" in app("get_job", job_id=1)["error"]


def test_any_recording_played_in_order_returns_its_own_responses(write):
    rng = random.Random(0)
    for trial in range(100):
        exchanges = [
            {
                "method": rng.choice(["GET", "GET", "POST", "PATCH", "DELETE"]),
                "url": rng.choice(["/a", "/a/1", "/a/2", "/a/1/b", "/c"]),
                "response": {"status": rng.choice([200, 200, 404]), "body": {"id": rng.randint(1, 2), "n": number}},
            }
            for number in range(20)
        ]
        api = Replay(write(f"{trial}.json", json.dumps({"format": 1, "exchanges": exchanges})))
        assert [api.call(each["method"], each["url"]) for each in exchanges] == [each["response"] for each in exchanges]


def test_a_file_written_by_hand(write):
    exchanges = [{"method": "put", "url": "/a/b c?y=2&x=1", "body": {"n": 1, "m": 2}, "response": {"status": 200}}]
    api = Replay(write("x.json", json.dumps({"format": 1, "exchanges": exchanges})))
    for value, body in (("b c", {"n": True, "m": 2}), ("b c?y=2&x=1#", {"n": 1, "m": 2})):
        with pytest.raises(Refusal):
            api.call("PUT", "/a/{x}", value, query={"x": 1, "y": 2}, body=body)
    assert api.call("PUT", "/a/{x}", "b c", query={"x": 1, "y": 2}, body={"m": 2, "n": 1.0}) == {"status": 200}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2, "exchanges": [{"new": 1}]}', "has format 2"),
        ('{"exchanges": []}', "lacks `format`"),
        ('{"format": 1, "exchanges": [{"metod": "GET"}]}', "Did you mean 'method'"),
        ('{"format": 1, "exchanges": [{"method": "GET", "url": "/"}]}', "exchange 1 lacks a `response`"),
        ('{"format": 1,\n"exchanges": [\n{"method": "GET",}]}', "line 3: not valid JSON"),
    ],
)
def test_a_bad_file_of_exchanges(write, text, message):
    with pytest.raises(WorkbenchError, match=message):
        Replay(write("x.json", text))
