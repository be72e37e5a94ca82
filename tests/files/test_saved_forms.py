"""Each kind of file gives the same values however it was saved, or an error that names the cause."""

import json
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest

from workbench.documents.config import read_config
from workbench.documents.yaml import dump_yaml, edit_yaml, parse_yaml, styled
from workbench.formats.capture import capture
from workbench.formats.importing import import_paths
from workbench.frameworks.rft import rows as grader_rows
from workbench.model.action_text import parse_action, read_script
from workbench.model.errors import InputError
from workbench.model.graders.file import read_grader
from workbench.model.text import read_text
from workbench.sdk.rows import read_rows
from workbench.sdk.typed_rows import typed_row
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace
from workbench.tasks.file import read_task

TEXT = "Café 蒂"
SESSION = (Path(__file__).parents[2] / "sessions/flawed-desk-exploit.session.json").read_text()


def rows(path):
    return read_rows(path, lambda text, name: parse_yaml(text, name).value)


def script(path):
    return [parse_action(line.text) for line in read_script(read_text(path), path.name)]


def imported(path):
    store = Store(path.with_name("sessions.db"))
    try:
        done = import_paths(store, [path])
        if done.problems:
            raise InputError(str(done.problems[0]))
        return store.load(done.added[0])
    finally:
        store.close()


def captured(path):
    capture(Workspace(path.parent), path, "site")
    return (path.parent / "environments/site/exchanges.json").read_text("utf-8")


def pretty(value):
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def with_note(session):
    session["sessions"][0]["session"]["note"] = TEXT
    return session


GRADER = {"type": "string_check", "input": "{{sample.output_text}}", "reference": TEXT, "operation": "eq"}
CHAT = {"messages": [{"role": "user", "content": TEXT}, {"role": "assistant", "content": "no"}]}
RESPONSE = {"status": 200, "content": {"mimeType": "application/json", "text": f'{{"name": "{TEXT}"}}'}}
HAR = {"log": {"entries": [{"request": {"method": "GET", "url": "https://shop.example/api"}, "response": RESPONSE}]}}
KINDS = {
    "script.txt": (f"# first\nsay {TEXT}\nfinish\n", lambda path: script(path)[0].say),
    "a.task.yaml": (
        f"format: 1\nenvironment: desk\nsteps:\n  - do: look\n    observation: {TEXT}\n",
        lambda path: read_task(path).file.steps[0].observation,
    ),
    "environment.toml": (
        f'format = 1\n[args]\nname = "{TEXT}"\n',
        lambda p: read_config(p.parent).options.args["name"],
    ),
    "rows.csv": (f"id,prompt\na,{TEXT}\n", lambda path: rows(path)[0]["prompt"]),
    "rows.json": (pretty([{"prompt": TEXT}]), lambda path: rows(path)[0]["prompt"]),
    "rows.jsonl": (f'{{"id": 1}}\n{{"prompt": "{TEXT}"}}\n', lambda path: rows(path)[1]["prompt"]),
    "rows.yaml": (f"- id: a\n  prompt: {TEXT}\n", lambda path: rows(path)[0]["prompt"]),
    "grader.json": (pretty(GRADER), lambda path: read_grader(path).parts[0].reference),
    "data.jsonl": (
        f'{{"answer": "{TEXT}"}}\n',
        lambda path: grader_rows.read_rows(path.parent, path.name)["0"]["answer"],
    ),
    "chat.jsonl": (json.dumps(CHAT, ensure_ascii=False) + "\n", lambda path: imported(path).steps[0].observation),
    "a.session.json": (pretty(with_note(json.loads(SESSION))), lambda path: imported(path).session.note),
    "site.har": (pretty(HAR), lambda path: TEXT if TEXT in captured(path) else None),
}
SAVINGS = {
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-be"),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def saved(tmp_path):
    def saved(name, data):
        path = tmp_path / "Mes données (1)" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return saved


def refusal(read, *arguments):
    with pytest.raises(InputError) as caught:
        read(*arguments)
    return str(caught.value)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", KINDS)
def test_a_file_reads_the_same_however_it_was_saved(saved, name, saving):
    text, read = KINDS[name]
    assert read(saved(name, SAVINGS[saving](text))) == TEXT


@pytest.mark.parametrize("name", KINDS)
def test_a_legacy_encoding_is_named_and_never_guessed(saved, name):
    text, read = KINDS[name]
    assert "Save the file as UTF-8" in refusal(read, saved(name, text.encode("cp1252", "replace")))


@pytest.mark.parametrize("name", [name for name in KINDS if name != "script.txt"])
def test_a_pasted_code_fence_is_named(saved, name):
    text, read = KINDS[name]
    assert "Remove the lines of ```" in refusal(read, saved(name, f"```\n{text}```\n"))


def test_joined_files_read_as_one(saved):
    assert rows(saved("a.csv", "\ufeffid,n\na,1\n\ufeffid,n\nb,2\n")) == [{"id": "a", "n": "1"}, {"id": "b", "n": "2"}]
    assert rows(saved("a.jsonl", '\ufeff{"n": 1}\n\ufeff{"n": 2}\n')) == [{"n": 1}, {"n": 2}]
    assert [action.label for action in script(saved("a.txt", "\ufefflook\n\ufefffinish\n"))] == ["look", "finish"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("prompt\nStop; go\nRed; green\n", [{"prompt": "Stop; go"}, {"prompt": "Red; green"}]),
        ("My cases\nPrompt\nx\n", [{"prompt": "x"}]),
        (",question\n0,x\n1,y\n", [{"question": "x"}, {"question": "y"}]),
        (
            "id,prompt\na,\nb,x\nc,y\n",
            [{"id": "a", "prompt": ""}, {"id": "b", "prompt": "x"}, {"id": "c", "prompt": "y"}],
        ),
        ("prompt,\nx,\ny,\n", [{"prompt": "x"}, {"prompt": "y"}]),
        ("Cases, March\nid,prompt\na ,x\n", [{"id": "a", "prompt": "x"}]),
        ("Details,,Values\nid,prompt,n\na,x,1\n", [{"id": "a", "prompt": "x", "n": "1"}]),
    ],
)
def test_the_header_is_told_from_titles_and_data(saved, text, expected):
    assert rows(saved("a.csv", text)) == expected


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("rows.csv", "prompt\nHello, world\nBye, now\n", "line 2: 2 cells under a header of 1"),
        ("rows.csv", "id,prompt,n\na,x,1\nb,y,2\nTotal,,3\n", "line 4: this row has no prompt"),
        ("rows.csv", "id,prompt,n\n,,kg\na,x,1\nb,y,2\n", "line 2: this row has no prompt"),
        ("rows.csv", b"PK\x03\x04\x14\x00", "is a workbook or an archive"),
        ("rows.json", '{"a": {"n": 1}, "b": {}, "a": {"n": 2}}', "the key 'a' appears twice"),
        ("rows.json", '[{"n": 1},\n]', "no comma before"),
        ("rows.json", "// mine\n[]", "no comments"),
        ("rows.json", "[{'n': 1}]", 'quotes text with "'),
        ("rows.json", "[{“n”: 1}]", "curly"),
        ("rows.json", '[{"n": True}]', "true, false and null"),
        ("rows.json", '{"n": 1}\n{"n": 2}', "[ ] around them"),
        pytest.param("rows.json", "[" * 100_000, "the limit is 200 levels", id="deep"),
        pytest.param("rows.jsonl", "[" * 201 + "]" * 201, "line 1 nests too deeply", id="just too deep"),
        ("rows.json", "", "is empty"),
        ("rows.jsonl", '[\n{"n": 1}\n]', "one whole object to a line"),
        ("rows.yaml", "- prompt: Order #12 is late", "line 1: '#12' starts a comment"),
        ("rows.yaml", "- id: a\n  prompt: Post it in #general", "line 2: '#general' starts a comment"),
        ("rows.yaml", "- answer: #1", "'#1' starts a comment"),
        ("rows.yaml", "- {prompt: Hello, world}", "'world' is read as a key"),
        ("rows.yaml", "- {amount: 1,200}", "'200' is read as a key"),
        ("rows.yaml", "- id:\xa0a\n  prompt: x", "no-break space"),
        ("environment.toml", 'python = "C:\\Users\\me"', "'single quotes'"),
        ("environment.toml", "target = “e.py”", "curly"),
        ("environment.toml", "target = e.py", "Put text in quotes"),
        ("environment.toml", "timeout = true", "must be a number"),
        ("script.txt", "note text=“two words”", "line 1: The quote in “two is curly"),
        ("script.txt", "refund order = A17", "space beside '='"),
        ("script.txt", "refund order= A17", "space beside '='"),
        ("script.txt", "refund order=A17, amount=4", "'A17,' ends in ','"),
        ("script.txt", "refund A17 # in full", "A comment cannot follow"),
        ("script.txt", '{"tool": "a", "args": {"n": 1, "n": 2}}', "the key 'n' appears twice"),
        ("script.txt", "```\nlook\n```", "'```' is not the name of a tool"),
    ],
)
def test_what_is_ambiguous_or_broken_names_its_cause(saved, name, text, words):
    assert words in refusal(KINDS[name][1], saved(name, text))


def test_real_comments_and_empty_values_still_read():
    text = "a: two words # why\nb: fast #todo\nc: 5 #1 choice\nd: {e: , f: 'x #1'}\ng: !!str true\nh: -0\n<<: [1]"
    assert parse_yaml(text, "a.task.yaml").value == {
        "a": "two words",
        "b": "fast",
        "c": 5,
        "d": {"e": None, "f": "x #1"},
        "g": "true",
        "h": "-0",
        "<<": [1],
    }


def test_another_tools_yaml_is_read_as_that_tool_reads_it():
    assert parse_yaml("about: Fixes #12\ntags: {a}", "f", is_ours=False).value == {
        "about": "Fixes",
        "tags": {"a": None},
    }


SPELLINGS = "no 007 1.10 1e3 .5 +1 1_000 0x1F 0o7 -0 TRUE Null ~ 12:30 2020-13-45 2020-01-01T10:00:00.10Z .inf 1.e3"


def test_an_edit_respells_nothing_else():
    text = "".join(f"{word}: {word}  # kept\n" for word in SPELLINGS.split())
    assert edit_yaml(text + "n: 1\n", lambda data: data.update({"n": 2})) == text + "n: 2\n"


def test_written_text_is_text_to_an_older_yaml_reader_too():
    older = pytest.importorskip("yaml")
    words = [*SPELLINGS.split(), "Yes", "off", "y"]
    assert older.safe_load(dump_yaml(styled(dict(zip(words, words, strict=True))))) == {word: word for word in words}


class Part(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(populate_by_name=True)
    part_code: str = pydantic.Field("", alias="partCode")


@dataclass
class Row:
    right_answer: str = ""
    points: float = 1.0
    count: int | None = 0
    price: Decimal = Decimal(0)
    accepted: list[str] = field(default_factory=list)
    part: Part | None = None


def typed(text, wanted=Row):
    return typed_row(parse_yaml(text, "f").value, wanted, "Row 1")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("accepted: [no, 007, 1.10, 42, 1e3]", Row(accepted=["no", "007", "1.10", "42", "1e3"])),
        ("part: {partCode: 1.10}", Row(part=Part(partCode="1.10"))),
        ("{Right Answer: x, POINTS: 2}", Row("x", 2.0)),
        ("{points: '2,5', price: '0,125'}", Row(points=2.5, price=Decimal("0.125"))),
        ("{points: '', count: ' ', right_answer: ''}", Row()),
        ("{remarks: x, points2: 5}", Row()),
    ],
)
def test_a_typed_row_gets_what_the_file_meant(text, expected):
    assert typed(text) == expected


def test_a_models_own_name_for_a_field_is_no_slip():
    assert typed("part_code: 1.10", Part).part_code == "1.10"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("pionts: 2", "has no field 'pionts'.\nDid you mean 'points'?"),
        ("right_answer: true", "put it in quotes"),
        ("points: '1,234'", "no thousands separator"),
        ("count: '1.000'", "could be either of two numbers"),
    ],
)
def test_a_typed_row_is_never_guessed(text, words):
    assert words in refusal(typed, text)
