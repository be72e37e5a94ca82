import copy
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import LOOKALIKES, seeded
from workbench.model import pointer
from workbench.model.diff import Change, diff, patch
from workbench.model.values import dumps, tag_numbers

keys = st.sampled_from(["a", "b", "c", "", "0", "a/b", "~"])
scalars = st.sampled_from([None, True, False, 0, 1, 1.0, 0.0, -0.0, "", "x", {"$float": "nan"}, {"$int": "9" * 20}])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner), max_leaves=15)


@pytest.mark.slow
@seeded(200)
@given(values, values)
def test_patching_with_a_diff_gives_the_exact_value_and_leaves_the_original_alone(before, after):
    original = copy.deepcopy(before)
    changes = [Change.from_json(json.loads(dumps(change.to_json()))) for change in diff(before, after)]
    assert dumps(patch(before, changes)) == dumps(after)
    assert dumps(before) == dumps(original)
    assert bool(changes) == (dumps(before) != dumps(after))


def edited(value, dice):
    """A value that is nearly the same. Its other parts are shared with the original, or equal copies."""
    if not isinstance(value, (list, dict)) or not value or "$float" in value or "$int" in value:
        return tag_numbers(dice.choice(LOOKALIKES))
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    at, edit = dice.randrange(len(items)), dice.randrange(7)
    if edit == 0:
        del items[at]
    elif edit == 1:
        items.insert(at, (dice.choice("abcd"), dice.choice(items)[1]))
    elif edit == 2:
        items.append(items.pop(at))
    else:
        items[at] = (items[at][0], edited(items[at][1], dice))
    result = dict(items) if isinstance(value, dict) else [item for _, item in items]
    return copy.deepcopy(result) if dice.random() < 0.3 else result


@seeded(150)
@given(values, st.sampled_from([1, 3, 70]), st.integers(0, 2**16))
def test_small_edits_among_lookalikes_are_found_and_each_change_holds_what_it_replaces(part, width, seed):
    dice = random.Random(seed)
    rows = [part, *({"a": dice.choice([1, 1.0, True]), "b": [dice.choice([0.0, -0.0])]} for _ in range(width))]
    before = {"list": rows, "dict": {str(index): row for index, row in enumerate(rows)}}
    for _ in range(5):
        after = edited(edited(before, dice), dice)
        state = before
        for change in (changes := list(diff(before, after))):
            if change.op in ("remove", "replace"):
                assert dumps(pointer.lookup(state, change.path)) == dumps(change.before)
            state = patch(state, [change])
        assert dumps(state) == dumps(patch(before, changes)) == dumps(after)
        assert bool(changes) == (dumps(before) != dumps(after))
        before = after


@pytest.mark.parametrize(("before", "after"), [(1, True), (1, 1.0), (0.0, -0.0), (None, False)])
def test_values_that_python_calls_equal_or_falsy_are_told_apart(before, after):
    assert [change.path for change in diff({"a": [before]}, {"a": [after]})] == ["/a/0"]


def test_reordered_keys_are_a_change_but_reordered_attributes_are_not():
    assert list(diff({"a": 1, "b": 2}, {"b": 2, "a": 1})) == [Change("reorder", "", ["a", "b"], ["b", "a"])]
    assert list(diff({"$type": "T", "a": 1, "b": 2}, {"$type": "T", "b": 2, "a": 1})) == []


def test_taking_the_first_item_of_a_long_list_is_one_change():
    assert list(diff(list(range(1000)), list(range(1, 1000)))) == [Change("remove", "/0", 0)]
