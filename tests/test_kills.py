"""A few rounds of tests/benchmarks/kills.py."""

import random
import subprocess
import sys
from collections import Counter

import pytest

from tests.benchmarks.kills import play_round
from tests.waiting import is_running, until
from workbench.drivers import cleanup

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are found in /proc")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("front", "victim", "moment"),
    [("run", "app and worker", "steps"), ("api", "worker", "reset"), ("serve", "app", "steps")],
)
def test_a_kill_loses_nothing_and_leaves_nothing(tmp_path, front, victim, moment):
    counts = Counter()
    play_round(tmp_path.resolve(), front, victim, moment, random.Random(0), counts)
    assert moment != "steps" or (counts["steps acknowledged and found"] and counts["sessions resumed"])


def test_a_start_clears_what_was_abandoned_and_nothing_else(tmp_path, monkeypatch, desk, open_target):
    (temporary := tmp_path.resolve() / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    live, abandoned = cleanup.WorkerFolder(), temporary / "workbench-run-abandoned"
    abandoned.mkdir()
    orphan, worker, visitor = processes = [
        subprocess.Popen(["/bin/sleep", "600"], env={name: f"{folder}/1"}, cwd=folder, start_new_session=True)
        for name, folder in (("TMPDIR", abandoned), ("TMPDIR", live.path), ("PWD", abandoned))
    ]
    (abandoned / "1").mkdir()
    starting = ["sh", "-c", "env -i /bin/sleep 600 >/dev/null & echo $!"]
    stranded = int(subprocess.check_output(starting, cwd=abandoned / "1", start_new_session=True))
    try:
        with open_target("desk") as opened:
            opened.load()
            until(lambda: not abandoned.exists())
        assert list(map(is_running, (orphan.pid, stranded, worker.pid, visitor.pid))) == [False, False, True, True]
        assert list(map(str, temporary.iterdir())) == [live.path]
    finally:
        live.remove()
        for process in processes:
            process.kill()
            process.wait()
