import subprocess
import sys

import pytest

from tests.conftest import Ran

TIDY = """
import os
from workbench import Environment, check, tool

FOLDER = {folder!r}

class Tidy(Environment):
    def reset(self, scenario):
        self.count = 0
        return "Delete the draft."

    @tool
    def tally(self):
        self.count += 1
        return self.count

    @tool
    def delete(self):
        try:
            os.remove(os.path.join(FOLDER, "draft.txt"))
        except OSError:
            return "It is not there."
        return "Deleted."

    @check
    def tidy(self):
        return not os.path.exists(os.path.join(FOLDER, "draft.txt"))
"""


@pytest.fixture
def draft(workspace, write, tmp_path, monkeypatch):
    """A file of the user's, which a tool of `tidy.py` deletes. The tool hides any error."""
    for name in ("WORKBENCH_ALLOW_WRITES", "WORKBENCH_YES"):
        monkeypatch.delenv(name, raising=False)
    (folder := tmp_path.resolve() / "reports").mkdir()
    (folder / "draft.txt").write_text("kept")
    write("tidy.py", TIDY.format(folder=str(folder)))
    return folder / "draft.txt"


@pytest.fixture
def run_as(workspace):
    """Runs the real command, wrapped by a function of tests.users."""

    def run_as(user, *arguments, stdin=""):
        command = user([sys.executable, "-m", "workbench", *map(str, arguments)])
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=240)
        return Ran(done.returncode, done.stdout, done.stderr)

    return run_as
