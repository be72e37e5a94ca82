"""Changes to a module's globals, classes and functions are recorded, even where it first held only constants."""

import os
import sys
import types
import weakref

import pytest

from workbench.frameworks.sdk.host import SdkHost
from workbench.model.diff import patch
from workbench.model.target import Launch
from workbench.worker.host import Host, observed
from workbench.worker.loader import Loader
from workbench.worker.state.state import StateReader
from workbench.worker.workdir import Workdir

CONSTANTS = """
from __future__ import annotations
import os, random
from typing import Any

LIMIT = 1
NOTHING = None
RATES = {"gold": [1, 2], "plain": ({3}, "text")}

def helper(): ...

class World:
    count = 0

    def method(self): ...

    @staticmethod
    def static(): ...
"""


class Holder(Host):
    describe = reset = step = close = None

    def __init__(self, source):
        self.subject, self.loaded = types.SimpleNamespace(), [types.ModuleType("world")]
        self.run(source)

    def run(self, source):
        exec(source, vars(self.loaded[0]))

    def modules(self):
        return self.loaded


@pytest.fixture
def reader(tmp_path):
    return lambda host: StateReader(host, Loader({}), Workdir(str(tmp_path)))


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        ("LIMIT = 2", "/@globals/world/LIMIT"),
        ("LIMIT = True", "/@globals/world/LIMIT"),
        ("NOTHING = []", "/@globals/world/NOTHING"),
        ("ADDED = 1", "/@globals/world/ADDED"),
        ("RATES['gold'][0] = True", "/@globals/world/RATES/gold/0"),
        ("RATES['gold'].append(helper)", "/@globals/world/RATES/gold/2"),
        ("RATES['gold'] = RATES.pop('gold')", "/@globals/world/RATES"),
        ("RATES = 0", "/@globals/world/RATES"),
        ("del NOTHING", "/@globals/world/NOTHING"),
        ("World.count += 1", "/@class/World/count"),
        ("World.added = 1", "/@class/World/added"),
        ("class World: count = 5", "/@class/World/count"),
        ("helper.calls = 1", "/@functions"),
        ("World.method.calls = 1", "/@functions"),
        ("World.static.calls = 1", "/@functions"),
        ("def helper(seen=[]): ...", "/@functions"),
        ("random.random()", "/@globals/random"),
    ],
)
def test_a_change_to_a_module_of_constants_is_seen(reader, edit, path):
    watching = reader(host := Holder(CONSTANTS))
    first = watching.whole()
    assert watching.whole()["@globals"] is first["@globals"], "The short cut is not taken."
    host.run(edit)
    changes = watching.changes()
    assert [change.path for change in changes] == [path]
    assert (patch(first, changes), watching.changes()) == (watching.whole(), ())


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("SEEN = []", "SEEN.append(1)"),
        ("PAIR = ([], 1)", "PAIR[0].append(1)"),
        ("ROWS = [b'1']", "ROWS[0] = __import__('array').array('B', b'1')"),
        ("ROWS = [[0] for _ in range(5000)]", "ROWS[-1][0] = 1"),
        ("World.seen = []", "World.seen.append(1)"),
        ("def helper(seen=[]): seen.append(1)", "helper()"),
        ("helper.calls = 0", "helper.calls += 1"),
        ("import functools\nhelper = functools.cache(lambda: [])", "helper()"),
    ],
)
def test_a_change_in_place_is_seen(reader, source, edit):
    watching = reader(host := Holder(CONSTANTS + source))
    watching.whole()
    assert watching.changes() == ()
    host.run(edit)
    assert len(watching.changes()) == 1


def test_an_attribute_that_a_function_gains_is_followed_from_then_on(reader):
    watching = reader(host := Holder(CONSTANTS))
    state = watching.whole()
    for count in range(3):
        host.run(f"helper.calls = {count}")
        state = patch(state, watching.changes())
        assert state["@functions"]["world.helper"]["calls"] == count


def test_a_module_that_is_imported_later_is_seen(reader):
    watching = reader(host := Holder(CONSTANTS))
    watching.whole()
    host.loaded.append(types.ModuleType("late"))
    host.loaded[-1].FLAG = 1
    assert [change.path for change in watching.changes()] == ["/@globals/late"]


@pytest.mark.parametrize(
    ("source", "edit"),
    [("LOG = open(os.devnull)", ""), ("LOG = [open(os.devnull)]", ""), ("LOG = []", "LOG += [open(os.devnull)]")],
)
def test_watching_a_module_keeps_none_of_its_files_open(reader, source, edit):
    watching = reader(host := Holder(CONSTANTS + source))
    watching.whole()
    host.run(edit)
    log = weakref.ref(host.loaded[0].LOG[0] if "[" in source else host.loaded[0].LOG)
    with pytest.warns(ResourceWarning):
        host.run("LOG = None")
    assert log() is None


def test_the_rehearsal_makes_nothing_that_a_kill_could_leave_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    os.utime(tmp_path, (0, 0))
    SdkHost.warm(Launch("file", "environment.py", str(tmp_path)))
    assert tmp_path.stat().st_mtime == 0


def test_a_result_may_grow_while_it_is_read():
    result = {"a": 1, "b": 2}

    def grow(frame, event, argument):  # At every line, as another thread might.
        result[f"key{len(result)}"] = 0
        return grow

    before = sys.gettrace()
    sys.settrace(grow)
    try:
        seen = observed(result)
    finally:
        sys.settrace(before)
    assert seen.items() < result.items()
