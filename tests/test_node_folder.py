"""A node's copy of the shipped files goes away however its actor ends."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.waiting import until

ACTOR = """
import sys, tempfile
from pathlib import Path
from workbench.drivers import shipping
from workbench.jobs.process import JobProcess
from workbench.jobs.wire import encode

process = JobProcess(str(shipping.PACKAGE.parent), "/", shipping.packed_by_path(shipping.package_files()))
made = "__import__('workbench.drivers.cleanup').drivers.cleanup.WorkerFolder().path"
class Work:
    def __reduce__(self):
        return eval, (f"lambda context, job: open(job, 'w').write({made})",)
assert isinstance(process.exchange(encode((Work(), sys.argv[1])), 120), bytes)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def node(tmp_path):
    """Gives the node's temporary folder, the folder of a worker that never started, and the actor."""
    (temporary := tmp_path / "tmp").mkdir()
    command, variables = [sys.executable, "-c", ACTOR, tmp_path / "made"], os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as actor:
        assert actor.stdout.readline()
        yield temporary, Path((tmp_path / "made").read_text()), actor


@pytest.mark.slow
def test_a_killed_actor_leaves_neither_the_copy_nor_a_workers_folder(node):
    temporary, workers_folder, actor = node
    assert workers_folder.is_relative_to(temporary)
    actor.send_signal(signal.SIGKILL)
    until(lambda: not list(temporary.iterdir()), "the folders to go")


@pytest.mark.slow
def test_what_a_dying_worker_writes_afterwards_goes_too(node):
    temporary, workers_folder, actor = node
    actor.send_signal(signal.SIGKILL)
    until(lambda: not list(temporary.iterdir()), "the folders to go")
    workers_folder.mkdir(parents=True)  # As Python does for bytecode, in the middle of an import.
    until(lambda: not list(temporary.iterdir()), "them to go again")
