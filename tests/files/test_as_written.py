"""What was written in CSV or YAML is read whole, or refused with the cause."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.properties import seeded
from workbench.documents.yaml import edit_yaml, parse_yaml
from workbench.model.errors import InputError
from workbench.sdk.csv_rows import csv_rows
from workbench.sdk.rows import read_rows


def cells(text):
    return [list(row.values()) for row in csv_rows(text, Path("rows.csv"))]


def test_a_saved_csv_keeps_spaces_and_line_endings_in_its_cells(tmp_path):
    answers = ["    return x", " Paris", "end ", " ", "\tx", "a\r\nb", "a\rb", "a\n\n b", ' "q"', ", ", "\xa0x"]
    with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("prompt", "answer"), *((answer + "?", answer) for answer in answers)])
    assert read_rows(tmp_path / "rows.csv", None) == [{"prompt": each + "?", "answer": each} for each in answers]


@seeded(100)
@given(st.lists(st.lists(st.text(' a",;\t|\n\r', max_size=5), min_size=2, max_size=2)), st.sampled_from(",;\t"))
@example([["\t\r;", "\t"], ["\t\r;", "\t"], ["\t", "\r\t"]], ",")
@example([["\t\r", "\t,"], ["\t\r;", "\t"], ["\t\r;", "\t"]], ",")
def test_what_the_csv_module_writes_is_read_back(body, delimiter):
    rows = [["first", "two\nlines", "x", "z"], *([f"r{number}", *row, "z"] for number, row in enumerate(body))]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["id", "prompt", "answer", "last"], *rows])
    assert cells(text.getvalue()) == rows


@pytest.mark.parametrize(
    "text",
    [
        'id, prompt, answer\na, "Hi, you", Paris\nb, " x",\n',
        'id, prompt, answer\r\na,"Hi, you",Paris\r\nb," x", \r\n',
        'id | prompt    | answer\na  | Hi, you   | Paris\nb  | " x"      |\n',
        'id,   prompt,      answer\na,    "Hi, you",   Paris\nb,    " x",\n',
        'My cases\n\nid; prompt; answer\na; Hi, you; Paris\nb; " x"; \n',
    ],
)
def test_a_typed_csv_loses_only_its_padding(text):
    assert cells(text) == [["a", "Hi, you", "Paris"], ["b", " x", ""]]


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\r\r\n"])
def test_line_endings_that_were_all_converted_are_newlines(ending):
    inner = ending.replace("\r\r", "\r")
    assert cells(f'id,prompt{ending}a,"x{inner}y"{ending}') == [["a", "x\ny"]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("prompt,answer\nHi, Paris\nHo, Rome\n", "line 2: every row has a space after each ','"),
        ("id,prompt,answer\na,Hi,Paris\nb, Ho, Rome\n", "line 3: the row has a space after each ','"),
        ('id,prompt,answer\na,Hi,x\nb, "Ho, you",y\n', 'line 3: "Ho, you" has a space before it'),
        ("id, prompt,answer\na, Hi,x\n", "line 2: Hi has a space before it"),
        ("id, prompt, answer\na, def f(x):,     return x\n", "line 2: 'return x' has 5 spaces before it"),
    ],
)
def test_spaces_that_may_be_padding_or_text_are_refused(text, words):
    with pytest.raises(InputError, match="put quotes around") as caught:
        cells(text)
    assert words in caught.value.message


LOST = [
    *("!= 3", "!help lists them", "! no", "!important", "!!urgent now", "!!int x", '!x "y"', "!!binary aGk=", "!x [1]"),
    *("&nbsp; is a space", "&mut self", "&amp;", "&x", "&lt; 3", "*bold* text", "*.py", "**bold**"),
    *("#ff0000", " #ff0000", "#1", "## Title", "#!/bin/sh", "Order #12", "Post it in #general", "see it ##here"),
    *(">", "|", ">3", ">-", "? what", "Look at order\n      #12 again"),
]


@pytest.mark.parametrize("name", ["rows.yaml", "a.task.yaml"])
@pytest.mark.parametrize("layout", ["a:\n  b: {}\n  c: 1\n", "a:\n  - {}\n  - 1\n", "a:\n  - 1\n  - {}"])
@pytest.mark.parametrize("text", LOST)
def test_yaml_that_would_lose_text_is_refused(text, layout, name):
    with pytest.raises(InputError, match=r"line [23]: (?s:.*)quote"):
        parse_yaml(layout.format(text), name)


@pytest.mark.parametrize("text", ["!x a: 1", "&x a: 1", "{a: !x b}", "[&x b]", "a: Join #general", "a: # Title"])
def test_keys_and_data_lose_nothing_either(text):
    with pytest.raises(InputError, match=r"line 1: (?s:.*)quote"):
        parse_yaml(text, "rows.yaml")


def test_a_stored_task_keeps_its_comments():
    assert parse_yaml("do: look #first\nseed: # any\n", "a.task.yaml").value == {"do": "look", "seed": None}


def test_deliberate_anchors_tags_and_comments_still_read():
    text = """\
base: &base {n: 1}
spare: &spare #unused
  n: 2
greeting: &hello Good day  #why
limit: &limit 30
both: &both !!str 12
row:
  <<: *base
  say: *hello
  #old: value
  code: *both
  ratio: !!float 1.5
  none:
  #gone: 1
  empty: "" #1
  todo:  # later
  sums: a != b & c * d#e
list:
  - two words
  #- gone
  -
  # nothing
"""
    value = parse_yaml(text, "rows.yaml").value
    assert (value["spare"], value["limit"], value["list"]) == ({"n": 2}, 30, ["two words", None])
    assert value["row"] == {
        "n": 1,
        "say": "Good day",
        "code": "12",
        "ratio": 1.5,
        "none": None,
        "empty": "",
        "todo": None,
        "sums": "a != b & c * d#e",
    }


def test_an_edit_that_removes_the_last_alias_leaves_a_file_that_reads():
    text = "a: &word some text\nb: *word\nc: *word\n"
    once = edit_yaml(text, lambda data: data.update(b="x"))
    assert once == "a: &word some text\nb: x\nc: *word\n"
    twice = edit_yaml(once, lambda data: data.update(c="y"))
    assert parse_yaml(twice, "a.task.yaml").value == {"a": "some text", "b": "x", "c": "y"}
