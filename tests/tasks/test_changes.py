"""Whatever changes in an environment, no task or replay that depends on the change stays green."""

import random

import pytest

from tests.desk import record
from workbench.play.replay import rewind
from workbench.tasks.file import parse_task
from workbench.tasks.promotion import Promotion, draft_task
from workbench.tasks.runner import run_task

SOURCE = """
import collections, dataclasses, decimal, sqlite3, types
{imports}
from workbench import Environment, check, tool

class Bag(dict): pass
class Pile(list): pass
Pair = collections.namedtuple("Pair", "left right")

@dataclasses.dataclass
class Box:
    held: object

def labelled(container, label):
    container.label = label
    return container

def row(value):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute("select ? as cell", (value,)).fetchone()

def held(n):
    return {value}

class Shop(Environment):
    scenarios = {rows}

    def reset(self, scenario):
        self.due, self.paid, self.kept = scenario["due"], 0, None
        return "Refund the order."

    @tool
    def {tool}(self, {parameters}):
        self.paid += {amount}
        self.kept = held({kept})
        return held({shown})

    @check
    def exact(self):
        return self.paid == self.due
"""
LEAVES = [
    "n",
    "str(n)",
    "bytes([n])",
    "{n}",
    "decimal.Decimal(n)",
    "row(n)",
    "{n: 0}.keys()",
    "{0: n}.values()",
    "{0: n}.items()",
    "labelled(Bag(a=1), n)",
    "labelled(Pile([1]), n)",
    "numpy.array([0, n])",
    "pandas.Series([0, n])",
    "pandas.DataFrame({'a': [0, n]})",
    "pandas.DataFrame({'a': [0]}, index=[n])",
]
HOLDERS = [
    "%s",
    "[0, %s]",
    "{'a': %s}",
    "Pair(0, %s)",
    "Box(%s)",
    "collections.deque([%s])",
    "types.SimpleNamespace(a=%s)",
]
CHEAT, KEPT, STATE = (
    Promotion("cheat", max_reward=0),
    Promotion("kept"),
    Promotion("state", max_reward=0, state_paths=("/kept",)),
)


def changes(rng, rows):
    """Each with the tasks that depend on it."""
    name, every = f"n{rng.randrange(999)}", (CHEAT, KEPT, STATE)
    inserted = list(rows)
    inserted.insert(rng.randrange(2), {"due": rng.randrange(100, 200)})
    return [
        ({"tool": name}, every),
        ({"parameters": f"amount: int, {name}: str"}, every),
        ({"parameters": f"{name}: int = 0", "amount": name}, every),
        ({"parameters": "amount: list"}, every),
        ({"rows": inserted}, every),
        ({"rows": [rows[1], rows[0], rows[2]]}, every),
        ({"shown": rng.randrange(2, 99)}, (KEPT,)),
        ({"kept": rng.randrange(2, 99)}, (STATE,)),
        ({"rows": [*rows, {"due": 7}]}, ()),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(LEAVES)))
def test_nothing_that_depends_on_a_change_stays_green(write, open_target, seed):
    rng = random.Random(seed)
    value = rng.choice(HOLDERS) % (rng.choice(HOLDERS) % LEAVES[seed])
    rows = [{"due": due} for due in rng.sample(range(1, 99), 3)]
    imports = "\n".join(f"import {name}" for name in ("numpy", "pandas") if name in value)
    if imports:  # Each instance imports them anew, so these seeds change only values, and pin no row.
        rows[1]["id"] = "named"
    parts = {"imports": imports, "value": value, "rows": rows, "kept": 1, "shown": 1}
    parts |= {"tool": "refund", "parameters": "amount: int", "amount": "amount"}
    write("shop.py", SOURCE.format(**parts))
    opened = open_target("shop.py")
    played = record(opened, "refund 400", "finish", scenario=rows[1].get("id", "1"))
    drafts = {each: draft_task(opened, played, each) for each in (CHEAT, KEPT, STATE)}

    def failing():
        results = {each: run_task(parse_task(draft.text, draft.path), opened) for each, draft in drafts.items()}
        return tuple(each for each, result in results.items() if result.status != "passed")

    def replays():
        again = rewind(opened, played)
        again.episode.close()
        return again.comparison.verdict == "same" and not again.comparison.state_differences

    assert (failing(), replays()) == ((), True), value
    possible = changes(rng, rows)
    for change, dependent in possible[6:8] if imports else [possible[seed % 6], *possible[6:]]:
        write("shop.py", SOURCE.format(**parts | change))
        opened.reload()
        assert (failing(), replays()) == (dependent, not dependent), (value, change)
