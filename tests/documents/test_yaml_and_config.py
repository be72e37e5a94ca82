import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded
from workbench.documents.config import add_masks, config_text, read_config
from workbench.documents.yaml import dump_yaml, parse_yaml, styled
from workbench.model.errors import InputError
from workbench.model.masks import Masks
from workbench.model.target import Options
from workbench.model.values import dumps

awkward = st.sampled_from(
    ["no", "007", "1.10", "1e3", "~", "", "<<", "a: b", "x\n", " x\ny", "a\n\n", "2020-01-01", "=", "\ud800"]
)
text = awkward | st.text(max_size=12) | st.text(" \n:#-'\"a[]{},?", max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3))


@pytest.mark.slow
@seeded(250)
@given(values, st.booleans())
def test_whatever_is_written_reads_back_exactly(value, inline):
    written = dump_yaml({"value": styled(value, inline), "after": 1})
    assert dumps(parse_yaml(written, "f").value) == dumps({"value": value, "after": 1})


def test_plain_text_stays_text():
    value = parse_yaml("[no, on, 007, 0x1F, 1_000, 12:30, 2020-01-01, 12e456, 1.10, 5, true, !!str 5]", "f").value
    assert value == ["no", "on", "007", "0x1F", "1_000", "12:30", "2020-01-01", "12e456", 1.1, 5, True, "5"]
    assert str(value[8]) == "1.10"


def test_anchors_and_merges_work():
    assert parse_yaml("a: &base {x: 1, y: 1}\nb: {<<: *base, y: 2}", "f").value["b"] == {"x": 1, "y": 2}


@pytest.mark.parametrize(("text", "line"), [("a: 1\na: 2", 2), ("a:\n\t- 1", 2), ("a: 1\n\nb: \x00", 3)])
def test_yaml_errors_name_the_line(text, line):
    with pytest.raises(InputError, match=f"f, line {line}:"):
        parse_yaml(text, "f")


def test_options_survive_environment_toml(tmp_path):
    options = Options({"size": 4, "map": None, "rows": ["a", "\x1b"], "deep": {"x": 1.5}}, "py", ("six",), 2.5)
    (tmp_path / "environment.toml").write_text(config_text("gym:X-v0", options))
    config = read_config(tmp_path)
    assert (config.target, config.options) == ("gym:X-v0", options)


def test_adding_masks_keeps_comments_and_adds_each_once(tmp_path):
    path = tmp_path / "environment.toml"
    path.write_text('# mine\ntarget = "e.py"\n')
    masks = Masks(("/clock",), (), (r"\d+'s",))
    add_masks(path, masks)
    add_masks(path, masks)
    assert read_config(tmp_path).masks == masks
    assert path.read_text().startswith("# mine")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('format = 1\ntaget = "x"', "line 2: there is no setting 'taget'.\nDid you mean 'target'?"),
        ("format = 2", "newer release"),
        ('timeout = "5"', "must be a number"),
        ('[masks]\nstate = ["clock"]', "line 2: the mask 'clock' is not a JSON Pointer"),
        ('[masks]\npatterns = ["("]', "not a regular expression"),
        ("target = ", "Invalid value"),
    ],
)
def test_bad_settings_are_explained(tmp_path, text, words):
    (tmp_path / "environment.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        read_config(tmp_path)
    assert words in str(caught.value)
