"""Workers in a sandbox, and behind a command. Needs bubblewrap."""

import contextlib
import shutil
import socket
import sys
import uuid
from pathlib import Path

import pytest

from tests.desk import record
from tests.waiting import until
from workbench.drivers.shipping import environment_files
from workbench.model.errors import InputError, RunError
from workbench.play import scratch
from workbench.play.replay import replay
from workbench.tasks.promotion import Promotion, draft_task

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="apt install bubblewrap")

PROBE = """
    import os, socket, subprocess
    from pathlib import Path

    import bonus
    from workbench import Environment, Refusal, check, tool

    class Probe(Environment):
        scenarios = "rows.json"

        @tool
        def attempt(self, code: str):
            try:
                return eval(code)
            except OSError as error:
                raise Refusal(type(error).__name__) from None

        @check
        def paid(self):
            return bonus.AMOUNT + self.scenario["base"]
"""


@pytest.fixture
def probe(write):
    write("probe/bonus.py", "AMOUNT = 1")
    write("probe/rows.json", '[{"base": 10}]')
    write("probe/diary.txt", "private")
    return write("probe/probe.py", PROBE)


@pytest.fixture
def like_ssh(write):
    """Joins its arguments for a shell, in another folder and without our variables."""
    script = write("far", '#!/bin/sh\ncd /\nexec env -i sh -c "$*"\n')
    script.chmod(0o755)
    return f"'{script}' {sys.executable}"


def attempts(opened, *codes):
    with opened.begin() as episode:
        steps = [episode.send(episode.parse(f"attempt '{code}'")) for code in codes]
    return ["refused" if step.error and step.error.kind == "refusal" else step.observation for step in steps]


@pytest.mark.slow
@needs_bubblewrap
def test_a_sandbox_stops_what_succeeds_without_one(probe, open_target, tmp_path, monkeypatch):
    monkeypatch.setenv("PROBE_WORD", "visible")
    outside = tmp_path / "outside.txt"
    with socket.create_server(("127.0.0.1", 0)) as server:
        codes = (
            f'Path("{outside}").write_text("x")',
            f'len(Path("{probe.parent}/diary.txt").read_text())',
            f'socket.create_connection(("127.0.0.1", {server.getsockname()[1]}), 5).close()',
            'os.environ.get("PROBE_WORD")',
            f'os.access("{sys.prefix}/pyvenv.cfg", os.W_OK)',
            'Path("own.txt").write_text("ok")',
        )
        assert attempts(open_target(probe, sandbox="bubblewrap"), *codes) == [*["refused"] * 3, None, False, 2]
        assert not outside.exists()
        assert attempts(open_target(probe), *codes) == [1, 7, None, "visible", True, 2]


@pytest.mark.slow
@needs_bubblewrap
def test_the_sandbox_is_kept_in_sessions_and_tasks_and_nothing_outlives_it(probe, open_target):
    marker = uuid.uuid4().hex
    opened = open_target("support-desk", sandbox="bubblewrap")
    recording = record(opened, "refund A17 40", "finish")
    assert opened.store.session(recording.session.id).options.sandbox == "bubblewrap"
    assert "sandbox: bubblewrap" in draft_task(opened, recording, Promotion("t")).text
    assert recording.session.fingerprint == open_target("support-desk").description.fingerprint

    def survivors():
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if marker.encode() in path.read_bytes():
                    return True
        return False

    with open_target(probe, sandbox="bubblewrap") as confined:
        attempts(confined, f'subprocess.Popen("sleep 600; : {marker}", shell=True, start_new_session=True).pid')
        until(survivors)
    until(lambda: not survivors())


@pytest.mark.parametrize("broken", [False, True])
def test_a_sandbox_that_is_unavailable_is_an_error(probe, open_target, write, monkeypatch, broken):
    if broken:
        write("bin/bwrap", "#!/bin/sh\necho 'no permission' >&2\nexit 1").chmod(0o755)
    monkeypatch.setenv("PATH", str(probe.parent.parent / "bin"))
    with pytest.raises(RunError, match="no permission" if broken else "no bwrap on PATH"):
        open_target(probe, sandbox="bubblewrap").load()


@pytest.mark.slow
def test_a_launched_worker_reloads_traces_and_cleans_up(probe, open_target, write, like_ssh):
    with open_target(probe, launch=like_ssh) as opened:
        recording = record(opened, "finish")
        assert set(opened.loaded.sources) == {str(probe), str(probe.with_name("bonus.py"))}
        (trace,) = scratch.explain(opened, recording, 1, "paid").functions
        assert trace.source.file == "probe.py"
        write("probe/bonus.py", "AMOUNT = 2")
        write("probe/rows.json", '[{"base": 20}]')
        assert opened.reload()
        assert (recording.session.reward, replay(opened, recording).reward) == (11, 22)
        (parts,) = attempts(opened, "Path(__file__).parts")
        assert Path(*parts).is_file() and Path(*parts) != probe
    until(lambda: not Path(*parts[:3]).exists())


def test_only_what_the_code_names_leaves_a_folder_that_is_not_its_own(probe, open_target, write, tmp_path):
    write("probe/.env", "KEY=1")
    assert set(environment_files(open_target(probe).resolved.launch)) == {"probe.py", "bonus.py", "rows.json"}
    write("probe/environment.toml", 'target = "probe.py"')
    (probe.parent / "link").symlink_to(write("elsewhere.txt", "private"))
    whole = {"probe.py", "bonus.py", "rows.json", "diary.txt", "environment.toml"}
    assert set(environment_files(open_target(probe.parent).resolved.launch)) == whole


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"sandbox": "bubblewarp"}, InputError, "Did you mean 'bubblewrap'?"),
        ({"sandbox": "bubblewrap", "launch": "env"}, InputError, "together"),
        ({"launch": "env", "requirements": ("numpy",)}, InputError, "End the command with the interpreter"),
        ({"launch": "no-such-program"}, RunError, "Cannot start no-such-program"),
        ({"launch": "sh -c 'echo no route >&2; exit 255'"}, RunError, "status 255. no route"),
    ],
)
def test_a_route_that_cannot_work_says_why(probe, open_target, options, error, words):
    with pytest.raises(error) as raised:
        open_target(probe, **options).load()
    assert words in str(raised.value)
