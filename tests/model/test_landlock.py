import subprocess
import sys

import pytest

from tests.users import as_ordinary_user, each_user, without_landlock
from workbench.model import landlock

needs_landlock = pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")


def run(user, code, folder):
    command = [sys.executable, "-c", f"import os, sys\nfrom workbench.model import landlock\n{code}"]
    return subprocess.run(user(command), cwd=folder, capture_output=True, text=True, check=True).stdout.split()


@pytest.fixture
def folder(tmp_path):
    for name in ("own", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    return tmp_path


@needs_landlock
@each_user
def test_a_child_writes_only_where_its_parent_allowed(user, folder):
    script = "mkdir own/a; mv own/file own/a; cat other/file; echo > other/file; rm other/file; mkdir other/a"
    assert run(user, f"landlock.restrict(['own', 'missing']); os.system({script!r})", folder) == ["other"]
    assert (folder / "own/a/file").read_text() == "own"
    assert [path.read_text() for path in (folder / "other").iterdir()] == ["other"]


@needs_landlock
@each_user
def test_reads_can_be_restricted_too(user, folder):
    code = "landlock.restrict(['own'], ['/usr', '/bin', '/lib', '/lib64']); os.system('cat own/file other/file')"
    assert run(user, code, folder) == ["own"]


def test_an_ordinary_user_on_a_kernel_without_it(folder):
    (folder / "own/file").chmod(0o400)
    code = "print(landlock.available(), os.getuid() == 0, os.access('own/file', os.W_OK))"
    assert run(lambda command: as_ordinary_user(without_landlock(command)), code, folder) == ["False"] * 3
