import re
import sys
import tempfile
from pathlib import Path

import pytest

from workbench import open_episode

EQUAL_TO_EVERYTHING = """
class Anything(int):
    def __eq__(self, other):
        return True

def page_count(*args):
    return Anything()

has_next = page_count
"""


@pytest.fixture
def episode():
    with open_episode(Path(__file__).parents[2] / "environments/bugfix", record=False) as episode:
        yield episode


def call(episode, tool, **args):
    return episode.step({"tool": tool, "args": args})


@pytest.mark.slow
def test_tools_stay_in_the_folder(episode, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("private")
    for path in (str(outside), "../" * 12 + str(outside), "..", ".", "", "a\0b", "x" * 300):
        for step in (
            call(episode, "read_file", path=path),
            call(episode, "write_file", path=path, content="changed"),
            call(episode, "edit_file", path=path, old="private", new="changed"),
            call(episode, "delete_file", path=path),
        ):
            assert step["error"]["kind"] == "refusal", path
    assert outside.read_text() == "private"


@pytest.mark.slow
def test_output_holds_no_folders_or_timings(episode):
    failure = call(episode, "run_tests")["observation"]
    assert failure.endswith("1 failed, 2 passed")
    call(episode, "write_file", path="paging.py", content="def (")
    broken = call(episode, "run_tests")["observation"]
    assert "SyntaxError" in broken
    for output in (failure, broken):
        assert not re.search(r"site-packages|\d\.\d+s\b", output)
        assert sys.prefix not in output
        assert tempfile.gettempdir() not in output
    assert call(episode, "list_files")["observation"] == ["paging.py", "test_project.py"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    ["import sys\nsys.exit(0)", "import pytest\npytest.skip(allow_module_level=True)", EQUAL_TO_EVERYTHING],
    ids=["exit", "skip", "equal-to-everything"],
)
def test_dodging_the_tests_earns_nothing(episode, source):
    call(episode, "write_file", path="paging.py", content=source)
    episode.step("finish")
    assert (episode.session["outcome"], episode.session["reward"]) == ("graded", 0)
