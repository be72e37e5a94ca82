import collections
import dataclasses
import datetime
import decimal
import enum
import json
import math
import random
import sqlite3

import numpy
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded
from workbench.model.values import dumps, is_cut, untag
from workbench.worker.state.encoder import Encoder


def captured(value, encoder=None):
    encoder = encoder or Encoder(as_state=True)
    encoder.begin()
    return json.loads(dumps(encoder.encode(value)))


@dataclasses.dataclass(slots=True)
class Slotted:
    _hidden: int = 1


class Model(pydantic.BaseModel):
    name: str = "a"
    _private: int = 2


Colour = enum.Enum("Colour", "RED")
Point = collections.namedtuple("Point", "x y")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (math.nan, {"$float": "nan"}),
        (-math.inf, {"$float": "-inf"}),
        (2**64, {"$int": "18446744073709551616"}),
        (b"\x00\xff", {"$bytes": "AP8="}),
        ({10, 9, "a"}, {"$set": [9, 10, "a"]}),
        ({1: "a", (2, 3): "b", "1": "c"}, {"$keys": "json", "1": "a", "[2,3]": "b", '"1"': "c"}),
        ({"$set": 1, "$ref": 2}, {"$$set": 1, "$ref": 2}),
        (Slotted(), {"$type": "Slotted", "_hidden": 1}),
        (Model(), {"$type": "Model", "name": "a", "_private": 2}),
        (Point(1, 2), {"$type": "Point", "x": 1, "y": 2}),
        (collections.deque([1]), [1]),
        (collections.Counter("aa"), {"a": 2}),
        (Colour.RED, {"$value": "Colour.RED", "$type": "Colour"}),
        (decimal.Decimal("1.10"), {"$value": "1.10", "$type": "Decimal"}),
        (datetime.date(2020, 1, 2), {"$value": "2020-01-02", "$type": "date"}),
        (numpy.array([[1, math.nan]], "float32"), {"$dtype": "float32", "$array": [[1.0, {"$float": "nan"}]]}),
        (numpy.int64(3), 3),
        ("\ud800\x00", "\ud800\x00"),
    ],
)
def test_values_keep_their_meaning(value, expected):
    assert captured(value) == expected


def test_an_integer_too_long_for_decimal_survives():
    assert untag(captured(10**5000)) == 10**5000


def test_cycles_become_references_and_a_dense_graph_stays_small():
    loop = {"items": []}
    loop["items"].append(loop)
    assert captured(loop) == {"items": [{"$same": ""}]}
    rooms = [{"exits": []} for _ in range(30)]
    for room in rooms:
        room["exits"] += rooms
    assert len(dumps(captured(rooms))) < 200_000


def test_looking_runs_none_of_the_environments_code():
    ran = []

    class Nosy(dict):
        def __getattribute__(self, name):
            ran.append(name)
            return super().__getattribute__(name)

        def __iter__(self):
            ran.append("iter")

    class World:
        def __init__(self):
            self.rng, self.generator = random.Random(1), numpy.random.default_rng(1)
            self.items, self.nosy = iter([1, 2]), Nosy(a=1)

        @property
        def drawn(self):
            ran.append("property")

        def __repr__(self):
            ran.append("repr")

    world = World()
    state = captured(world)
    assert (ran, state["nosy"], list(world.items)) == ([], {"a": 1}, [1, 2])
    assert world.rng.random() == random.Random(1).random()
    assert world.generator.random() == numpy.random.default_rng(1).random()
    after = captured(world)
    assert state["rng"] != after["rng"]
    assert state["generator"] != after["generator"]


def test_a_database_is_read_with_its_open_transaction_and_past_its_hooks():
    connection = sqlite3.connect(":memory:")
    connection.execute('CREATE TABLE "odd ""name" (id INTEGER PRIMARY KEY, data)')
    connection.execute('INSERT INTO "odd ""name" VALUES (7, x\'00\')')
    connection.row_factory = lambda *_: pytest.fail("the row factory ran")
    expected = {"$table": ["id", "data"], "7": {"id": 7, "data": {"$bytes": "AA=="}}}
    assert captured(connection)['odd "name'] == expected
    assert connection.in_transaction
    connection.commit()
    connection.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
    assert captured(connection)['odd "name'] == expected


def test_credentials_are_redacted_but_a_puzzles_secret_is_not(write, open_target):
    held = {"api_key": "hunter2", "headers": ["Bearer q7Zk2Vx9TbN4mW1cRy8LhD3sP"], "secret": "swordfish", "token": "X"}
    write("env.py", f"import workbench\nclass Held(workbench.Environment):\n def reset(self): self.held = {held}")
    with open_target("env.py").begin() as episode:
        state = episode.recording.state_at(0)["held"]
    assert "hunter2" not in dumps(state)
    assert "q7Zk" not in dumps(state)
    assert (state["secret"], state["token"]) == ("swordfish", "X")


def test_limits_leave_a_marked_cut():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert is_cut(captured(deep))
    assert is_cut(captured(list(range(100)), Encoder(as_state=True, most_nodes=10)))
    assert not is_cut(captured({"$cut": 'text about "$cut": nothing'}))


hashables = st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.binary(max_size=3)
plain = st.recursive(
    hashables | st.floats(allow_nan=False) | st.sets(hashables, max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(hashables | st.just("$int"), inner, max_size=3),
)


@pytest.mark.slow
@seeded(200)
@given(st.lists(plain, min_size=1, max_size=4))
def test_capture_loses_nothing_and_its_memory_never_hides_a_change(versions):
    encoder, state = Encoder(as_state=True), {}
    for version in versions:
        state["value"] = version
        assert dumps(captured(state, encoder)) == dumps(captured(state))
        assert untag(captured(state)) == state


@pytest.mark.parametrize("holder", [list, lambda items: dict(enumerate(items))])
def test_a_few_objects_read_again_are_as_a_new_reader_finds_them(holder):
    class Item:
        def __init__(self, number):
            self.tags = [number]

    items = [Item(number) for number in range(6)]
    world, encoder = {"items": holder(items), "chosen": items[4]}, Encoder(as_state=True)
    changes = [
        lambda: None,
        lambda: items[2].tags.append(True),
        lambda: setattr(items[3], "next", items[5]),
        lambda: world["items"].__setitem__(1, items[0]),
    ]
    for change in changes:
        for step in (change, lambda: None):
            step()
            encoder.begin()
            assert dumps(encoder.encode(world)) == dumps(Encoder(as_state=True).encode(world))
