"""Whatever an environment does to its state, the recorded changes add up to what a first look would show."""

import collections
import dataclasses
import json
import pickle
import random
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import LOOKALIKES, seeded
from workbench.model.diff import Change, patch
from workbench.model.values import dumps, is_cut
from workbench.worker.host import Host
from workbench.worker.loader import Loader
from workbench.worker.state.encoder import Encoder
from workbench.worker.state.state import StateReader
from workbench.worker.workdir import Workdir


class Thing:
    pass


class Other:
    pass


@dataclasses.dataclass(slots=True, eq=False)
class Slotted:
    a: object = 0
    b: object = 0
    api_key: object = 0


class Holder(Host):
    describe = reset = step = close = None

    def __init__(self, subject):
        self.subject = subject

    def modules(self):
        return []


def thing(value):
    made = Thing()
    made.a = value
    return made


SCALARS = [*LOOKALIKES, b"1", "a long text, of over twenty characters", (1,), (True,), frozenset({1})]
KEYS = ["a", "b", "api_key", "a/b", "$type", "0", 0, 1, True, 1.0, None, (1, 2)]
OBJECTS = (Thing, Other, Slotted, types.SimpleNamespace)
MAKERS = [
    *OBJECTS,
    list,
    dict,
    set,
    bytearray,
    collections.deque,
    collections.OrderedDict,
    lambda: collections.defaultdict(list),
    lambda: ([], {}),
    lambda: [[1, 0.0], [1, 0.0]],
    lambda: {"a": {"a": 1, "b": [0]}, "b": {"a": 1, "b": [0]}},
    # Wide enough for any shortcut that only large containers take.
    lambda: [{"a": number, "b": [1]} for number in range(130)],
    lambda: {f"key{number}": [1] for number in range(130)},
    lambda: {number: [1] for number in range(130)},
    lambda: [thing(number) for number in range(130)],
    lambda: {f"key{number}": thing(number) for number in range(130)},
]


def children(node):
    if isinstance(node, OBJECTS):
        return [getattr(node, name) for name in ("a", "b", "api_key") if hasattr(node, name)]
    return list(node.values() if isinstance(node, dict) else node)


def mutable_parts(world):
    found, waiting = {}, [world]
    while waiting:
        node = waiting.pop()
        if id(node) not in found and isinstance(node, (*OBJECTS, list, dict, set, bytearray, collections.deque, tuple)):
            found[id(node)] = node
            waiting += children(node)[:3] + children(node)[-2:]
    return [node for node in found.values() if not isinstance(node, tuple)]


def mutate(world, dice, removed):
    """One edit somewhere. What it stores may be new, or a part of the state, or a part that once was."""
    parts = mutable_parts(world)
    node = dice.choice(parts)
    value = dice.choice(
        [dice.choice(SCALARS), dice.choice(MAKERS)(), dice.choice(dice.choice([parts, parts + removed]))]
    )
    edit = dice.choice(["put", "put", "put", "replace", "replace", "remove", "reorder"])
    removed.append(node)
    if isinstance(node, OBJECTS):
        name = dice.choice(["a", "b", "api_key"])
        if edit == "remove" and hasattr(node, name):
            delattr(node, name)
        elif edit == "reorder" and type(node) in (Thing, Other):
            node.__class__ = Other if type(node) is Thing else Thing
        else:
            setattr(node, name, value)
    elif isinstance(node, bytearray):
        node.append(1)
    elif isinstance(node, set):
        member = dice.choice(KEYS)
        node.discard(member)
        node.update([] if edit == "remove" else [member])
    elif isinstance(node, dict):
        key = dice.choice(list(node) if node and edit != "put" else KEYS)
        if edit == "remove":
            node.pop(key, None)
        else:
            node[key] = node.pop(key, value) if edit == "reorder" else value
    elif edit == "put" or not node:
        node.insert(dice.randint(0, len(node)), value)
    elif edit == "replace":
        node[dice.randrange(len(node))] = value
    elif edit == "remove":
        del node[dice.randrange(len(node))]
    else:
        node.reverse()


def canonical(value):
    """The order of an object's attributes is the one thing that changes do not carry."""
    if isinstance(value, dict):
        return {key: canonical(value[key]) for key in (sorted(value) if "$type" in value else value)}
    return [canonical(item) for item in value] if isinstance(value, list) else value


def stored(value):
    return json.loads(dumps(value))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("instance")
    (folder / "work").mkdir()
    (folder / "tmp").mkdir()
    return lambda world: StateReader(Holder(world), Loader({}), Workdir(str(folder)))


def new_world(dice):
    world = Thing()
    world.a, world.b = dice.choice(MAKERS)(), dice.choice(MAKERS)()
    return world


# Each step is a seed and a number of edits, so that a failure shrinks to a few steps.
steps = st.lists(st.tuples(st.integers(0, 2**16), st.integers(0, 3)), min_size=4, max_size=16)


@pytest.mark.slow
@seeded(120)
@given(steps)
def test_the_changes_so_far_always_add_up_to_a_fresh_capture(reader, steps):
    world, removed = new_world(random.Random(steps[0][0])), []
    watching = reader(world)
    state = stored(watching.whole())
    for position, (seed, edits) in enumerate(steps):
        dice = random.Random(seed * 16 + position)
        for _ in range(edits):
            mutate(world, dice, removed)
        changes = [Change.from_json(stored(change.to_json())) for change in watching.changes()]
        before, state = state, patch(state, changes)
        assert dumps(canonical(state)) == dumps(canonical(reader(world).whole()))
        assert bool(changes) == (dumps(canonical(before)) != dumps(canonical(state)))


@seeded(30)
@given(steps)
def test_capture_changes_neither_the_world_nor_what_it_returned_before(reader, steps):
    world, removed = new_world(random.Random(steps[0][0])), []
    watching = reader(world)
    first = watching.whole()
    first_text = dumps(first)
    for position, (seed, _) in enumerate(steps):
        mutate(world, random.Random(seed * 16 + position), removed)
        image, parts, generator = pickle.dumps(world), mutable_parts(world), random.getstate()
        watching.changes()
        assert watching.changes() == ()
        assert pickle.dumps(world) == image
        assert list(map(id, mutable_parts(world))) == list(map(id, parts))
        assert random.getstate() == generator
    assert dumps(first) == first_text


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [[x]], lambda x: {"k": (x,)}, lambda x: {x}, lambda x: {x: 0}])
def test_each_lookalike_is_told_from_each_other(reader, wrap):
    world = Thing()
    watching = reader(world)
    watching.whole()
    for before in LOOKALIKES:
        for after in LOOKALIKES:
            world.a = wrap(before)
            watching.changes()
            world.a = wrap(after)
            assert bool(watching.changes()) == (before is not after), (before, after)


def test_an_object_in_a_long_list_that_was_not_read_again_is_still_known_elsewhere(reader):
    world = thing([thing(number) for number in range(200)])
    watching = reader(world)
    for _ in range(3):
        watching.whole()
    world.b = world.a[100]
    assert watching.changes() == (Change("add", "/b", None, {"$same": "/a/100"}),)
    world.b.a = "new"
    assert watching.changes() == (Change("replace", "/a/100/a", 100, "new"),)


def test_a_generator_changes_exactly_when_it_is_drawn_from_or_seeded_otherwise(reader):
    world = thing(random.Random(1))
    watching = reader(world)
    first = watching.whole()
    for _ in range(700):
        world.a.getrandbits(8)
        assert len(watching.changes()) == 1
    assert watching.changes() == ()
    world.a.seed(1)
    assert watching.whole() == first


@pytest.mark.parametrize("rows", [[[n] for n in range(300)], {f"k{n}": [n] for n in range(300)}])
def test_a_long_container_is_cut_at_the_same_place_each_time(rows):
    encoder = Encoder(as_state=True, most_nodes=400)
    readings = []
    for _ in range(3):
        encoder.begin()
        readings.append(encoder.encode(rows))
    assert is_cut(readings[0]) and len(readings[0]) < 300
    assert readings == [readings[0]] * 3
