"""An instance that is forked from a template gives what one that loads for itself gives."""

import os
import sys
import time

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.leaky import SCENARIOS, WAYS, write_leaky
from tests.properties import seeded
from tests.pythons import newest_worker, oldest_worker
from tests.waiting import is_running, until
from workbench.drivers.templates import Templates
from workbench.model.action import FINISH, Action
from workbench.model.errors import NeedsPermission
from workbench.model.record import replace

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="Templates need /proc."), pytest.mark.slow]

SOURCE = """
import datetime, os, random, subprocess, sys, tempfile, threading, time, uuid
from pathlib import Path
from workbench import Environment, tool

HERE = Path(__file__).parent
VALUE = None
{imported}

class Subject(Environment):
    def __init__(self):
        self.value = VALUE
        {constructed}

    def reset(self):
        return repr({shown})

    @tool
    def run(self, code: str):
        return eval(code)
"""


@pytest.fixture
def subject(write, open_target):
    """Opens an environment that runs that code as it loads. Its first instance, which is no fork, is used up."""

    def subject(imported="", constructed="", shown="self.value", **options):
        source = SOURCE.format(imported=imported, constructed=constructed, shown=shown)
        opened = open_target(write("subject/environment.py", source), **options)
        opened.begin().close()
        let_files_settle()
        return opened

    return subject


def let_files_settle():
    time.sleep(0.03)


def run(episode, code):
    return episode.send(Action.call("run", {"code": code}))


def firsts(opened, count=4):
    """The first observations of that many episodes, and whether the last two were forks of one template."""
    shown, folders = [], []
    for _ in range(count):
        with opened.begin() as episode:
            shown.append(episode.recording.steps[0].observation)
            folders.append(folder_of(episode))
    return shown, folders[-1] == folders[-2]


def folder_of(episode):
    return episode.driver.evaluate("__import__('os').getcwd().split('/')").value


def test_forks_give_the_same_results_as_plain_instances_however_earlier_episodes_leaked(write, open_target):
    path = write_leaky(write)
    fast, plain = open_target(path), open_target(path)
    folders = {fast: [], plain: []}

    def play(opened, scenario, seed, ways):
        with opened.begin(scenario, seed) as episode:
            folders[opened].append(folder_of(episode))
            episode.play([*(Action.call("leak", {"way": way}) for way in ways), FINISH])
        recording = episode.recording
        return recording.state_at(0), [replace(step, duration=0) for step in recording.steps]

    def play_all(opened, episodes):
        (path.parents[1] / "ledger").unlink(missing_ok=True)
        return [play(opened, *episode) for episode in episodes]

    leaks = st.lists(st.sampled_from(sorted(WAYS)), max_size=4)

    @seeded(25)
    @example([("a", 0, []), ("a", 0, ["outside"]), ("b", 1, ["global", "class", "file"]), ("a", 0, [])])
    @given(st.lists(st.tuples(st.sampled_from(SCENARIOS), st.integers(0, 3), leaks), min_size=2, max_size=4))
    def check(episodes):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Templates, "next_fork_point", lambda self: None)
            expected = play_all(plain, episodes)
        assert play_all(fast, episodes) == expected
        assert expected[0][1][0].log == "Loading.\nConstructing.\n"

    for opened in folders:
        opened.begin().close()  # This instance was loaded ahead of time.
    check()
    assert len(set(folders[plain])) == len(folders[plain])
    assert len(set(folders[fast])) < len(folders[fast]) * 0.7


UNREPEATABLE = [
    "random.random()",
    "random.Random().random()",
    "uuid.uuid4()",
    "time.time()",
    "datetime.datetime.now()",
    "os.getpid()",
    "subprocess.check_output(['date', '+%N'])",
    "open('/dev/urandom', 'rb').read(8)",
    "__import__('numpy.random').random.rand()",
    "__import__('numpy.random').random.default_rng().random()",
    "[__import__('pydantic').create_model('M', at=(datetime.datetime, __import__('pydantic').Field("
    "default_factory=datetime.datetime.now)))()]",
]


def test_what_differs_between_two_imports_still_differs(subject):
    opened = subject()
    ((path, source),) = opened.loaded.sources.items()
    for value in UNREPEATABLE:
        shown, _ = firsts(opened.with_sources({path: source.replace("VALUE = None", f"VALUE = {value}")}), 3)
        assert len(set(shown)) == 3, value


def test_a_constructor_that_does_not_repeat_runs_in_each_fork_after_one_import(subject):
    opened = subject("print('Imported.')", "self.value = uuid.uuid4(); print('Constructed.')")
    shown, forked = firsts(opened)
    assert len(set(shown)) == 4
    assert forked
    with opened.begin() as episode:
        assert episode.recording.steps[0].log == "Imported.\nConstructed.\n"


ROWS = """
    import sys, uuid
    from pathlib import Path
    from workbench import Environment

    READ = []
    sys.addaudithook(lambda event, details: event == "open" and "rows.jsonl" in str(details[0]) and READ.append(1))

    class Rows(Environment):
        scenarios = "rows.jsonl"

        def __init__(self):
            self.id = uuid.uuid4().hex
            READ.clear()
            {constructed}

        def reset(self, scenario):
            return [scenario["text"], self.id, bool(READ)]
"""


def test_the_scenarios_are_read_once_even_if_each_fork_constructs_the_environment(write, open_target):
    opened = open_target(write("rows/environment.py", ROWS.format(constructed="")))
    for text in ("old", "new"):
        write("rows/rows.jsonl", f'{{"text": "{text}"}}')
        let_files_settle()
        shown, _ = firsts(opened, 7)
        assert [each[0] for each in shown] == [text] * 7
        assert not shown[-1][2]


def test_scenarios_that_the_constructor_writes_are_its_own(write, open_target):
    writing = """Path(__file__).with_name("rows.jsonl").write_text('{"text": "%s"}' % self.id)"""
    opened = open_target(write("rows/environment.py", ROWS.format(constructed=writing)))
    for _ in range(6):
        let_files_settle()
        with opened.begin() as episode:
            text, own, _ = episode.recording.steps[0].observation
        assert text == own


def test_shared_generators_are_unseeded_in_each_fork_unless_loading_seeded_them(subject):
    shown, forked = firsts(subject("import numpy.random", shown="(random.random(), numpy.random.rand())"))
    assert forked
    assert len({value for each in shown for value in eval(each)}) == 8
    seeding = "import numpy; random.seed(1); numpy.random.seed(1); VALUE = random.random()"
    shown, forked = firsts(subject(seeding, shown="(self.value, random.random(), numpy.random.rand())"))
    assert forked
    assert set(shown) == {"(0.13436424411240122, 0.8474337369372327, 0.417022004702574)"}


def test_a_database_in_memory_draws_other_numbers_in_each_fork(subject):
    filling = "self._rows = sqlite3.connect(':memory:'); self._rows.execute('create table t (a)')"
    drawing = "self._rows.execute('select random()').fetchone()"
    shown, forked = firsts(subject("import sqlite3", filling, drawing))
    assert forked
    assert len(set(shown)) == 4


def test_a_file_that_loading_wrote_is_as_loaded_after_an_episode_rewrote_it_at_once(subject):
    making = "FILE = Path(tempfile.gettempdir(), 'count')"
    opened = subject(making, "FILE.write_text('0')", "FILE.read_text() * FILE.write_text('1')")
    assert firsts(opened, 6)[0] == ["'0'"] * 6


READ_NATIVELY = """
def read(path):
    import ctypes
    libc, text = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    libc.read(file := libc.open(os.fsencode(path), 0), text, 8), libc.close(file)
    return text.value.decode()
VALUE = [read(HERE.parent / "data/0"), read(os.path.join(HERE.parent, "data/1")), read(os.environ["ROWS"])]
"""


def test_a_change_to_a_file_that_native_code_read_is_noticed(subject, write, monkeypatch):
    files = [write(f"data/{number}", "old") for number in range(3)]
    monkeypatch.setenv("ROWS", str(files[2]))
    opened = subject(READ_NATIVELY)
    for file in files:
        let_files_settle()
        assert firsts(opened, 5)[1]
        file.write_text("new")
        assert firsts(opened, 2)[0] == [repr([each.read_text() for each in files])] * 2


def test_a_library_that_draws_a_number_as_it_is_imported_does_not_prevent_forks(subject, write):
    library = write("site-packages/styles.py", "import random\nFIRST_ID = random.getrandbits(24)").parent
    shown, forked = firsts(subject(f"sys.path.append({str(library)!r}); import styles", shown="random.random()"))
    assert forked
    assert len(set(shown)) == 4


def test_loading_that_depends_on_chance_or_leaves_something_behind_is_done_each_time(subject):
    opened = subject()
    ((path, source),) = opened.loaded.sources.items()
    for code in (
        "held = open(__file__)",
        "random.choice('aaaaaaab'); random.seed(1)",
        "import numpy; numpy.random.randint(2); numpy.random.seed(1)",
        "random.seed(1); random.seed()",
        "import numpy; numpy.random.seed(1); numpy.random.seed()",
        "held = __import__('mmap').mmap(-1, 8)",
        "held = __import__('socket').socket()",
        "threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "held = subprocess.Popen(['sleep', '60'])",
        "__import__('signal').alarm(600)",
        "(HERE.parent / 'ledger.txt').write_text('')",
        "(HERE.parent / 'gone.txt').unlink(missing_ok=True)",
    ):
        assert not firsts(opened.with_sources({path: source.replace("VALUE = None", f"VALUE = None; {code}")}), 2)[1], (
            code
        )
    assert firsts(opened, 2)[1]


def test_each_change_to_what_loading_looked_at_is_noticed(subject, write):
    data, flag, parts = write("data/value.txt", "one"), write("flags/other", ""), write("parts/a", "").parent
    opened = subject(
        "TOP = HERE.parent; VALUE = [(TOP / ('da' + 'ta/value.txt')).read_text(), (TOP / ('fl' + 'ags/on')).exists()]",
        "self.value = [*VALUE, len(os.listdir(TOP / ('pa' + 'rts')))]",
    )

    def save_with_the_same_size_and_time():
        before = data.stat()
        data.write_text("two")
        os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))

    for change, expected in (
        (save_with_the_same_size_and_time, ["two", False, 1]),
        (flag.with_name("on").touch, ["two", True, 1]),
        ((parts / "b").touch, ["two", True, 2]),
    ):
        let_files_settle()
        assert firsts(opened, 5)[1]
        change()
        assert firsts(opened, 2)[0] == [repr(expected)] * 2


def test_a_fork_reports_the_files_of_its_load_and_its_own_even_after_a_crash(subject, write):
    loaded, first, second = (str(write(f"data/{name}", "")) for name in ("loaded", "first", "second"))
    opened = subject(f"Path({loaded!r}).read_text()")
    assert firsts(opened, 3)[1]
    for own, last_code in ((first, "0"), (second, "os._exit(1)")):
        with opened.begin() as episode:
            run(episode, f"Path({own!r}).read_text()")
            run(episode, last_code)
            assert episode.files_read() == {loaded, own, *opened.loaded.sources}


def test_a_copy_in_the_private_folder_follows_the_users_file_and_not_the_last_episode(write, open_target):
    source = """
        class Reading:
            def reset(self):
                return open("notes.txt").read()
            def step(self, action: str):
                open("notes.txt", "w").write(action)
                return "", 0.0, False, {}
    """
    notes, opened = write("plain/notes.txt", "first"), open_target(write("plain/reading.py", source))
    opened.load()
    for text in ("first", "other"):
        notes.write_text(text)
        let_files_settle()
        assert firsts(opened, 5) == ([text] * 5, True)
        with opened.begin() as episode:
            assert episode.send(Action(say="wrong")).error is None
        assert firsts(opened, 2)[0] == [text] * 2


def test_a_fork_is_stopped_crashes_and_is_cleared_up_after_as_any_instance(subject):
    opened = subject(timeout=1)
    for code, kind, message in (
        ("time.sleep(60)", "timeout", "No reply within 1 s."),
        ("os._exit(0)", "crash", "The environment's process exited with status 0."),
        ("__import__('ctypes').string_at(0)", "crash", "The environment's process was killed by SIGSEGV."),
    ):
        assert firsts(opened, 3)[1]
        with opened.begin() as episode:
            error = run(episode, code).error
        assert (error.kind, error.message) == (kind, message)
        assert "_exit" in code or error.source.function == "run"
    for code in (
        "subprocess.Popen(['sleep', '60']).pid",
        "int(subprocess.check_output('sleep 60 >/dev/null & echo $!', shell=True))",
    ):
        assert firsts(opened, 3)[1]
        with opened.begin() as episode:
            pid = run(episode, code).observation
        until(lambda pid=pid: not is_running(pid), "the episode's process to end")


def test_a_fork_may_not_write_outside_its_folder_nor_in_that_of_another(subject, workspace, monkeypatch):
    monkeypatch.delenv("WORKBENCH_ALLOW_WRITES")
    opened = subject()
    with opened.begin() as other:
        beside = "/".join(eval(folder_of(other)))
        for folder in (str(workspace.root), beside):
            assert firsts(opened, 4)[1]
            with opened.begin() as episode, pytest.raises(NeedsPermission):
                run(episode, f"Path({folder!r}, 'out.txt').write_text('')")
            assert not os.path.exists(f"{folder}/out.txt")


def test_a_confined_fork_may_name_its_own_threads_and_no_others(subject):
    opened = subject()
    assert firsts(opened, 3)[1]
    with opened.begin() as episode:
        name = "Path(f'/proc/self/task/{os.getpid()}/comm')"
        assert run(episode, f"{name}.write_text('mine') and {name}.read_text()").observation == "mine\n"
        error = run(episode, "Path(f'/proc/{os.getppid()}/task/{os.getppid()}/comm').write_text('mine')").error
        assert error.message.startswith("PermissionError")


@pytest.mark.parametrize("python", [oldest_worker, newest_worker])
def test_other_pythons_fork_and_notice_a_clock(subject, python):
    opened = subject(constructed="self.value = time.time()", python=str(python()))
    shown, forked = firsts(opened, 5)
    assert forked
    assert len(set(shown)) == 5


def test_a_secret_that_loading_made_is_redacted_in_each_fork(subject):
    shown, forked = firsts(subject("VALUE = os.environ['SHOP_API_KEY'] = 'q8Zr' + 'w2LmX0pT7vBn4Kd'"))
    assert forked
    assert all("<redacted" in each and "q8Zr" not in each for each in shown)
