"""Each kind of file is refused past its limit, and is not expanded on the way."""

import base64
import contextlib
import gzip
import io
import json
import zlib

import pytest

from tests.files.test_saved_forms import HAR, KINDS, SESSION, imported, refusal
from workbench.cli.options import load_script
from workbench.documents.config import read_config
from workbench.documents.yaml import parse_yaml
from workbench.formats.session_file import import_sessions
from workbench.frameworks.mcp.server import Server
from workbench.model import limits
from workbench.model.json_text import parse_json
from workbench.model.text import read_stream
from workbench.sdk.artifacts import Artifact
from workbench.sdk.har.entries import Unusable, read_entry
from workbench.sdk.har.stream import JsonStream
from workbench.store.sessions import Store
from workbench.ui import settings
from workbench.worker.loader import read_source


def import_file(path):
    with contextlib.closing(Store(path.with_name("sessions.db"))) as store:
        return import_sessions(store, path)


READERS = {name: read for name, (_, read) in KINDS.items()} | {
    "script.txt": lambda path: load_script(str(path)),
    "a.session.json": import_file,
    "world.db": lambda path: Artifact(path.name, [path.parent], None),
    "environment.py": lambda path: read_source(str(path)),
}


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, limits.TEXT) for name in ("a.task.yaml", "environment.toml", "grader.json", "environment.py")),
        *((name, limits.DATA) for name in ("rows.csv", "rows.json", "rows.jsonl", "data.jsonl")),
        ("rows.yaml", limits.YAML),
        ("script.txt", limits.SCRIPT),
        ("a.session.json", limits.SESSIONS),
        ("site.har", limits.CAPTURE),
        ("world.db", limits.ARTIFACT),
    ],
)
def test_a_file_one_byte_past_its_limit_is_refused(tmp_path, name, limit):
    message = refusal(READERS[name], oversized(tmp_path / name, limit))
    assert f"{name} is over" in message and f"the limit for {limit.what}" in message


def oversized(path, limit):
    with path.open("wb") as file:
        file.truncate(limit.most + 1)  # Sparse, so it takes no room.
    return path


def test_a_server_s_state_past_its_limit_is_unreadable(tmp_path):
    state = Server.read(None, oversized(tmp_path / "state.db", limits.STATE))
    assert "state.db is over 512 MB" in state.reason


def test_settings_past_their_limit_count_as_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "_path", lambda: tmp_path / "settings.json")
    (tmp_path / "settings.json").write_text('{"theme": "light"}' + " " * limits.TEXT.most)
    assert settings.load_settings() == {}


def test_a_stream_is_read_up_to_its_limit():
    limit = limits.Limit("a sample", 2 * limits.MB, "")
    assert len(read_stream(io.BytesIO(b"x" * limit.most), "it", limit)) == limit.most
    assert "it is over 2 MB" in refusal(read_stream, io.BytesIO(b"x" * (limit.most + 1)), "it", limit)


def test_input_without_end_is_refused(monkeypatch):
    assert "over 64 MB" in refusal(load_script, "/dev/zero")
    with open("/dev/zero") as endless:
        monkeypatch.setattr("sys.stdin", endless)
        assert "standard input is over 64 MB" in refusal(load_script, "-")


def aliased(first, levels, layout):
    return f"n0: &n0 {first}\n" + "".join(
        f"n{n + 1}: &n{n + 1} {layout.replace('@', f'*n{n}')}\n" for n in range(levels)
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (aliased("[]", 40, "[@, @, @]"), "over 2,000,000 values"),
        (aliased("{a: 1}", 40, "{<<: [@, @]}"), "over 2,000,000 values"),
        (aliased("x" * 10_000, 14, "[@, @]"), "with its aliases expanded, is over 32 MB"),
        (aliased("[]", 300, "[@]"), "the limit is 200 levels"),
        ("".join(" " * level + "a:\n" for level in range(300)), "the limit is 200 levels"),
        ("- 1\n" * 2_000_001, "over 2,000,000 lines or values"),
        ("[" + "1," * 2_000_001 + "]", "over 2,000,000 lines or values"),
        ("a: &a [*a]", "inside its own anchor"),
    ],
    ids=["lists", "merges", "text", "aliased depth", "depth", "lines", "one line", "cycle"],
)
def test_yaml_is_measured_with_its_aliases_expanded(text, words):
    assert words in refusal(parse_yaml, text, "rows.yaml")


def test_json_at_the_deepest_level_is_read():
    text = "[[], " + "[" * 199 + "]" * 200
    assert json.dumps(parse_json(text, "f")) == text


def test_yaml_within_its_limits_is_expanded():
    assert str(parse_yaml(aliased("7", 10, "[@, @]"), "f").value["n10"]).count("7") == 1024
    assert str(parse_yaml("- " * 199 + "7", "f").value) == "[" * 199 + "7" + "]" * 199


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[args]\na = " + "[" * 5000, "nested too deeply"),
        ("[args]\n" + "a." * 2000 + "a = 1", "nested too deeply"),
        ("args_json = '" + "[" * 100_000 + "'", "nested too deeply"),
        ("timeout = " + "1" * 5000, "too long"),
    ],
    ids=["lists", "keys", "json", "number"],
)
def test_settings_that_no_parser_holds_are_refused(tmp_path, text, words):
    (tmp_path / "environment.toml").write_text(text)
    assert words in refusal(read_config, tmp_path)


def test_one_entry_of_a_capture_has_its_own_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CAPTURE_ENTRY", limits.Limit("one recorded request", 2 * limits.MB, ""))
    (path := tmp_path / "a.har").write_text(json.dumps({"entries": ["x" * limits.MB] * 5}))
    assert len(list(JsonStream(path).items("entries"))) == 5
    path.write_text(json.dumps({"entries": ["x", "x" * 4 * limits.MB]}, indent=0))
    assert "line 4: the entry is over 2 MB" in refusal(list, JsonStream(path).items("entries"))


@pytest.mark.parametrize("charset", ["utf-8", "zlib"])
def test_a_compressed_body_is_never_expanded(charset):
    body = base64.b64encode(zlib.compress(b"1" * 10_000)).decode()
    content = {"mimeType": f"application/json; charset={charset}", "encoding": "base64", "text": body}
    with pytest.raises(Unusable, match="binary"):
        read_entry(1, HAR["log"]["entries"][0] | {"response": {"status": 200, "content": content}})


def test_an_exported_session_cannot_grow_as_it_is_read(tmp_path):
    (path := tmp_path / "a.session.json").write_bytes(gzip.compress(SESSION.encode()))
    assert "unpack it" in refusal(import_file, path)
    data = json.loads(SESSION)
    packed = {"$packed": base64.b64encode(zlib.compress(bytes(10))).decode(), "$dtype": "int8", "shape": [10**12]}
    data["sessions"][0]["steps"][0]["observation"] = packed
    path.write_text(json.dumps(data))
    assert imported(path).steps[0].observation == packed
    data["sessions"][0]["session"]["step_count"] = 10**12
    path.write_text(json.dumps(data))
    assert "does not have the reset and 1000000000000 actions" in refusal(import_file, path)
