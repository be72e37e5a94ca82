import ast
import base64
import json

import pytest

from tests.capture.hars import Captured, entry, named, write_har
from workbench import WorkbenchError
from workbench.formats.capture import capture
from workbench.sdk.har import stream
from workbench.sdk.har.scrub import Scrubber


def with_content(item, **content):
    item["response"]["content"].update(content)
    return item


def test_endpoints_become_typed_tools(workspace):
    app = Captured(
        workspace,
        [
            *[entry("GET", f"/api/v2/users/{name}", name) for name in ("ann", "bo", "cy", "d%2Fe")],
            entry("GET", "/api/v2/orders/007?tag=a&tag=b&full=true&from=5", [7]),
            entry("GET", "/api/v2/orders/3f2b8a10-1111-4222-8333-444455556666", [3]),
            entry("PUT", "/api/v2/orders/1", [1], sent={"note": None}),
            entry("POST", "/api/v2/orders", [2], sent={"price": 1.5, "self": [], "a-b": "x"}),
            entry("POST", "/api/v2/orders", [4], sent={"price": 2}),
        ],
    )
    assert [signature.partition("(")[0] for signature in app.signatures] == [
        *("get_user", "get_order", "put_order", "post_orders")
    ]
    assert app.signatures[0] == "get_user(user_id: str)"
    assert app("get_user", user_id="d/e")["body"] == "d%2Fe"
    assert app("get_order", order_id="007", tag=["a", "b"], full=True, from_=5)["body"] == [7]
    assert app("put_order", order_id=1, body={"note": None})["body"] == [1]
    assert app("post_orders", price=1.5, self_2=[], a_b="x")["body"] == [2]
    assert app("post_orders", price=2)["body"] == [4]
    assert "Bad arguments" in app("post_orders", price="dear")["error"]


@pytest.mark.parametrize("text", ['"""\nraise SystemExit\n"""', '\\"', "{x}{0}", "\ud800\x1b\u2028é", 'a""""', "class"])
def test_recorded_text_stays_text(workspace, text):
    path = "/" + text.replace("\n", "")
    app = Captured(workspace, [entry("POST", path, {text: text}, sent={text: text})])
    ((name, tool),) = app.runtime.tools.items()
    (argument,) = tool.describe().parameters
    assert tool.method(**{argument: text})["body"] == {text: text}
    tree = ast.parse((app.folder / "environment.py").read_text())
    assert [node.name for node in tree.body[-1].body[2:]] == ["reset", name]
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(tree))


def test_quirks_of_real_producers(workspace):
    form = {"mimeType": "application/x-www-form-urlencoded", "text": "a=1+2", "params": named({"a": "1 2"})}
    entries = [
        entry("GET", "/empty?=", {"n": 1}, postData={"mimeType": "", "text": ""}),
        with_content(entry("GET", "/coded"), text=base64.b64encode('{"é": 1}'.encode()).decode(), encoding="base64"),
        entry("GET", "/cached", "<p>", 304.0, media="text/html"),
        entry("POST", "/form", {}, postData=form),
        entry("POST", "/plain", {}, postData={"mimeType": "text/plain", "text": '{"a": 1}'}),
        with_content(entry("POST", "/unsaved"), size=90),
        entry("GET", "/moved", status=302, headers={"Location": "/empty"}),
        entry("GET", "/odd", "[NaN]"),
        entry("GET", "/app.js", "x", media=""),
        entry("GET", "/logo", "x", media="image/svg+xml"),
        entry("GET", "/failed", status=0),
        entry("GET", "/bodiless"),
        entry("POST", "/lost", {}, bodySize=9),
        entry("OPTIONS", "/form", status=204),
        entry("GET", "data:text/plain,x", "x"),
        entry("GET", "http://[", "x"),
        None,
    ]
    app = Captured(workspace, write_har(workspace, entries, "utf-8-sig"))
    assert [app(f"get_{name}")["body"] for name in ("empty", "coded", "cached", "odd")] == [
        *({"n": 1}, {"é": 1}, "<p>", "[NaN]")
    ]
    assert app("post_form", a="1 2")["status"] == app("post_plain", a=1)["status"] == 200
    assert app("post_unsaved") == {"status": 200, "missing": "The body is not saved in the recording."}
    assert app("get_moved") == {"status": 302, "headers": {"location": "/empty"}}
    assert app.summary["exchanges"] == 8 and len(app.summary["left_out"]) == 8
    assert app.summary["left_out"][0] == "2 requests for a static asset"


def test_entries_are_put_in_order_of_time(workspace):
    times = {"late": "2024-01-01T10:00:00.5Z", "early": "2024-01-01T11:00:00.123+02:00"}
    app = Captured(workspace, [entry("GET", "/a", [name]) | {"startedDateTime": at} for name, at in times.items()])
    assert [app("get_a")["body"] for _ in times] == [["early"], ["late"]]


TWO_ORIGINS = [entry("GET", "/a", [1]), entry("GET", "https://Other.test:443/a", [2])]


def test_origins_stay_apart(workspace):
    app = Captured(workspace, TWO_ORIGINS)
    assert (app("get_a")["body"], app("get_a_at_other_test")["body"]) == ([1], [2])


def test_origins_are_chosen(workspace):
    with pytest.raises(WorkbenchError, match=r"Did you mean 'https://other\.test'"):
        Captured(workspace, TWO_ORIGINS, origins=["https://othr.test"])
    app = Captured(workspace, TWO_ORIGINS, origins=["other.test"])
    assert app.signatures == ["get_a()"] and app("get_a")["body"] == [2]
    assert app.summary["left_out"] == ["1 request to an origin that was not chosen"]


@pytest.mark.parametrize("others", [0, 120], ids=["few secrets", "many secrets"])
def test_credentials_are_scrubbed_wherever_they_appear(workspace, others):
    jwt = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln"
    basic = base64.b64encode(b"ann:LEAK-basic").decode()
    headers = {
        "Cookie": "sid=LEAK0123456789abcdef; user=annabelle; LEAK-with-no-name-1",
        "Authorization": f"Basic {basic}",
    }
    entries = [
        entry("GET", "/echo", {"a": "x LEAK0123456789abcdef", "b": "LEAK-basic", "c": "annabelle", "d": jwt}),
        entry(
            "GET", "https://ann:LEAK-url@app.test/find?api_key=LEAK%2Fq1234&key=colour&page_token=p2", ["LEAK/q1234"]
        ),
        entry("POST", "/login", {"accessToken": "LEAK-access", "ip": "192.0.2.1"}, sent={"password": "LEAK"}),
        entry("GET", "/sessions/LEAK-access", [{"name": "DB_SECRET", "value": "LEAK2"}, '{"token": "LEAK3"}']),
        entry("GET", "/page", '<input name="csrf_token" value="LEAK4"><password>LEAK5</password>', media="text/html"),
        entry("GET", "/go", status=302, headers={"Location": "/b#id_token=LEAK6", "Set-Cookie": "a=LEAK7; Path=/"}),
        entry("POST", "/form", {}, postData={"mimeType": "multipart/form-data", "params": named({"pwd": "LEAK8"})}),
        entry("GET", "/keys", {"note": "use ghp_LEAK" + "a" * 30, "max_tokens": 500, "sha": "a1" * 20}),
        *[entry("GET", "/x.png", cookies=named({"session_id": f"other{n:020}"})) for n in range(others)],
    ]
    entries[-1]["request"]["headers"] = named(headers)
    app = Captured(workspace, entries)
    for secret in ("LEAK", jwt, basic, "192.0.2.1"):
        assert secret not in app.text
    assert app("get_echo")["body"]["c"] == "annabelle"
    assert app("get_keys")["body"].items() >= {("max_tokens", 500), ("sha", "a1" * 20)}
    assert app("get_find", key="colour", page_token="p2")["status"] == 200
    token = app("post_login")["body"]["accessToken"]
    assert app("get_session", session_id=token)["status"] == 200
    report = (app.folder / "scrub-report.md").read_text()
    assert f"{token}, found as `field accessToken`: URL ×1, response body ×1" in report
    assert "`cookie sid` ×1" in report and "`header authorization` ×1" in report


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\x1f\x8b\x08", "is compressed"),
        (b"<html>", "not a JSON object"),
        (b'{"log": 1}', "no list log.entries"),
        (b'{"log": {"entries": []}}', "nothing to replay: it has no entries"),
        (b'{"log": {"entries": [{},\n{"a": "b', r"line 2: not valid JSON \(the file is cut short"),
        (b'{"log": \n"\xe9"}', "line 2: this is not UTF-8"),
        (json.dumps({"log": {"entries": [entry("GET", "/a")]}}).encode(), "1 request whose response body is not saved"),
    ],
)
def test_a_file_that_cannot_be_used_writes_nothing(workspace, data, message):
    (workspace.root / "in.har").write_bytes(data)
    with pytest.raises(WorkbenchError, match=message):
        capture(workspace, workspace.root / "in.har", "app")
    assert not workspace.environments_folder.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_stream_reads_across_any_block_boundary(tmp_path, monkeypatch, encoding):
    items = [12345.5e10, 'é😀\n"', {"a": [True, None]}, [], -1]
    (tmp_path / "a").write_text(json.dumps({"n": 1, "a": items, "z": 2}, ensure_ascii=False, indent=1), encoding)
    for size in range(1, 24):
        monkeypatch.setattr(stream, "_BLOCK", size)
        reader = stream.JsonStream(tmp_path / "a")
        assert [value for value, _ in reader.items("a")] == items and reader.fields == {"n": 1, "z": 2}


def test_the_command_writes_what_plays_and_replaces_nothing(workspace, cli, open_target):
    har = write_har(workspace, TWO_ORIGINS)
    ran = cli("capture", har, "--name", "app", "--origin", "app.test", "--json")
    assert ran.json["tools"] == [{"name": "get_a", "method": "GET", "path": "/a", "calls": 1}]
    with open_target("app").begin() as episode:
        assert episode.send(episode.parse("get_a")).observation == {"status": 200, "body": [1]}
    with pytest.raises(WorkbenchError, match="already exists"):
        capture(workspace, har, "app")


@pytest.mark.parametrize("name", ["db_pass", "github_pat", "api_key_2", "client_secret_old"])
def test_a_name_that_marks_a_variable_as_secret_marks_a_field_too(name):
    scrubbed = Scrubber().data([{name: "q7Zm2Kd9Xw4Lp8Rt"}, {name: "none yet"}], "")
    assert scrubbed == [{name: "REDACTED-1"}, {name: "none yet"}]
