"""What is skipped to make a small step quick never changes what is recorded."""

import json
import os
import random
import sys
import types
import weakref

import pytest

from tests.properties import LOOKALIKES
from workbench.model.diff import patch
from workbench.model.target import Launch
from workbench.model.values import dumps, loads, tag_numbers, untag
from workbench.worker.capture.encoder import Encoder
from workbench.worker.capture.generators import standard_generator
from workbench.worker.capture.state import StateReader
from workbench.worker.hosts.base import Host, observed
from workbench.worker.hosts.sdk import SdkHost
from workbench.worker.loader import Loader
from workbench.worker.workdir import Workdir

CONSTANTS = """
from __future__ import annotations
import os, random
from typing import Any

LIMIT = 1
NOTHING = None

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
        ("World.seen = []", "World.seen.append(1)"),
        ("def helper(seen=[]): seen.append(1)", "helper()"),
        ("helper.calls = 0", "helper.calls += 1"),
        ("import functools\nhelper = functools.cache(lambda: [])", "helper()"),
    ],
)
def test_a_module_with_anything_mutable_is_read_each_time(reader, source, edit):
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


def test_watching_a_module_keeps_none_of_its_files_open(reader):
    watching = reader(host := Holder(CONSTANTS + "LOG = open(os.devnull)"))
    watching.whole()
    log = weakref.ref(host.loaded[0].LOG)
    with pytest.warns(ResourceWarning):
        host.run("LOG = None")
    assert log() is None


def test_the_rehearsal_makes_nothing_that_a_kill_could_leave_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    os.utime(tmp_path, (0, 0))
    SdkHost.warm(Launch("file", "environment.py", str(tmp_path)))
    assert tmp_path.stat().st_mtime == 0


def test_a_generators_digest_follows_its_state_among_many_that_come_and_go():
    class Unwatched(random.Random):
        pass

    for seed in range(100):
        watched, twin = random.Random(seed), Unwatched(seed)
        first = standard_generator(watched)
        assert first == standard_generator(twin)
        assert watched.random() == twin.random()
        assert first != standard_generator(watched) == standard_generator(twin)


@pytest.mark.parametrize("key", ["a", "$float", "$$type", 1])
@pytest.mark.parametrize("item", [*LOOKALIKES, -(2**53), 1e300, "\ud800", b"x", (1,)])
def test_a_flat_result_is_what_the_encoder_would_make_of_it(key, item):
    result = {key: item}
    assert dumps(observed(result)) == dumps(Encoder(as_state=False).encode(result))
    assert observed(result) is not result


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


@pytest.mark.parametrize("item", LOOKALIKES)
def test_flat_arguments_are_copied_and_come_back_as_they_went(item):
    given = {"a": item}
    tagged = tag_numbers(given)
    assert repr(untag(json.loads(dumps(tagged)))) == repr(given)
    assert given is not tagged is not untag(tagged)


def test_json_is_written_and_read_as_the_standard_library_does():
    value = {"é\0\ud800": [None, True, 1, 1.0, -0.0, 1e-7, 2**70, ("a",)], "": {}}
    assert dumps(value) == json.dumps(value, separators=(",", ":"))
    assert loads(dumps(value)) == loads(f" {dumps(value)}\n") == json.loads(dumps(value))
    for unwritable, error in ((float("nan"), ValueError), (b"x", TypeError)):
        with pytest.raises(error):
            dumps([unwritable])
    for text in ("", "{} {}", '{"a":'):
        with pytest.raises(json.JSONDecodeError):
            loads(text)
