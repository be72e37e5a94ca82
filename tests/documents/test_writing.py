"""What writing does to links, modes and pipes, and what a failure leaves behind."""

import os
import signal
import stat
import subprocess
import sys

import pytest

from tests.users import each_user
from workbench.documents.files import AlreadyExists, all_or_nothing, draft_folder, write_file
from workbench.model.errors import InputError

PRELUDE = "import os, sys; from pathlib import Path; from workbench.documents.files import *\n"


def python(code):
    return [sys.executable, "-c", PRELUDE + code]


@each_user
@pytest.mark.parametrize("mode", [0o600, 0o755, 0o444])
def test_a_link_is_followed_and_the_mode_is_kept(tmp_path, user, mode):
    (real := tmp_path / "real").write_text("old")
    real.chmod(mode)
    (link := tmp_path / "link").symlink_to("real")
    subprocess.run(user(python("write_file(Path('link'), 'new', replace=True)")), cwd=tmp_path, check=True)
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "new", mode)
    assert sorted(os.listdir(tmp_path)) == ["link", "real"]


def test_hard_links_stay_one_file(tmp_path):
    (first := tmp_path / "first").write_text("a longer text")
    (second := tmp_path / "second").hardlink_to(first)
    write_file(first, "new", replace=True)
    assert second.read_text() == "new"


def test_what_cannot_be_replaced_is_named(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(AlreadyExists):
        write_file(tmp_path / "file", "new")
    for name in ("loop", ".", "file/inside"):
        with pytest.raises(InputError, match="Cannot write"):
            write_file(tmp_path / name, "new", replace=True)
    assert (sorted(os.listdir(tmp_path)), (tmp_path / "file").read_text()) == (["file", "loop"], "old")


def test_a_pipe_is_written_into(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file(pipe, "text")
        assert (reader.read(), pipe.is_fifo()) == (b"text", True)


def test_standard_output_is_added_to_wherever_it_leads(tmp_path):
    command = python("write_file(Path('/dev/stdout'), 'two')")
    assert subprocess.run(command, capture_output=True).stdout == b"two"
    (log := tmp_path / "log").write_text("one ")
    with log.open("a") as output:
        subprocess.run(command, stdout=output, check=True)
    assert log.read_text() == "one two"


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_removes_only_what_was_created(tmp_path, failure):
    (tmp_path / "empty").mkdir()
    with pytest.raises(failure), all_or_nothing():
        write_file(tmp_path / "empty/a/b/file", "text")
        with draft_folder(tmp_path / "c/d/folder") as draft:
            (draft / "file").write_text("text")
            raise failure
    assert list(tmp_path.rglob("*")) == [tmp_path / "empty"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_process_after_the_clean_up(tmp_path, number):
    code = f"""
import signal
signal.signal({number:d}, signal.SIG_DFL)
with all_or_nothing():
    write_file(Path('a/b/file'), 'text')
    with draft_folder(Path('c/folder')):
        signal.raise_signal({number:d})
"""
    assert (subprocess.run(python(code), cwd=tmp_path).returncode, os.listdir(tmp_path)) == (-number, [])


@each_user
@pytest.mark.parametrize("arguments", [["new", "fresh"], ["new", "fresh", "--from", "support-desk"]])
def test_new_on_a_full_disk_leaves_nothing(workspace, user, arguments):
    limited = ["sh", "-c", "trap '' XFSZ; ulimit -f 1; exec \"$@\"", "sh", sys.executable, "-B", "-m", "workbench"]
    done = subprocess.run(user([*limited, *arguments]), capture_output=True, text=True)
    assert ("File too large" in done.stderr, os.listdir(workspace.root)) == (True, [])
