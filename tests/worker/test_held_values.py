"""A change inside any value that people hold is seen, or the value is marked as one that cannot be compared."""

import logging
import threading

import pandas as pd
import pytest

from workbench.model.diff import diff
from workbench.model.masks import Masks
from workbench.model.step import Step
from workbench.model.values import cuts, is_cut, untag
from workbench.play.comparison import state_cuts, step_divergence, uncompared
from workbench.worker.state.encoder import Encoder

PRELUDE = """
import array, asyncio, collections, ctypes, datetime, hashlib, io, itertools, queue, re, sqlite3, types
import xml.etree.ElementTree as xml
import numpy as np, pandas as pd

class Items(list): pass
class Entries(dict): pass
class Slotted(list): __slots__ = ("owner",)

def owned(value, owner):
    value.owner = owner
    return value

def row(n):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    return db.execute("select ? as id, 0 as id", (n,)).fetchone()

def queued(line, n):
    line.put_nowait(n)
    return line
"""
READ = [
    "pd.DataFrame({'a': [n, None]})",
    "pd.DataFrame({'a': [0]}, index=[f'k{n}'])",
    "pd.DataFrame({'a': [0]}, dtype=f'int{8 * n}')",
    "pd.DataFrame([[n, 0]], columns=['a', 'a'])",
    "pd.DataFrame({'a': [0] * 30_000 + [n]})",
    "pd.DataFrame({'a': ['x'] * 30_000 + [str(n)]})",
    "pd.Series(pd.Categorical(['a'], categories=['a', str(n)]))",
    "pd.Series(pd.to_timedelta([n]))",
    "pd.Index([n])",
    "row(n)",
    "{n: 0}.keys()",
    "collections.OrderedDict(a=n).values()",
    "types.MappingProxyType({'a': n})",
    "owned(Items([0]), n)",
    "owned(Entries(a=0), n)",
    "owned(Slotted(), n)",
    "np.ma.array([1, 2], mask=[n == 1, False])",
    "array.array('i', [n])",
    "xml.fromstring(f'<a><b c=\"{n}\"/></a>')",
    "queued(asyncio.Queue(), n)._queue",
    "ctypes.c_int(n)",
    "iter([n])",
    "datetime.timezone(datetime.timedelta(hours=n))",
]
OPAQUE = ["(each for each in [n])", "hashlib.sha256(bytes(n))", "queued(queue.SimpleQueue(), n)", "re.match('a', 'a')"]


def captured(code, n, as_state):
    names = {"n": n, "__name__": __name__}
    exec(PRELUDE, names)
    return Encoder(as_state).encode(eval(code, names))


@pytest.mark.parametrize("as_state", [True, False])
@pytest.mark.parametrize("code", READ)
def test_a_change_inside_is_seen(code, as_state):
    first, again, other = (captured(code, n, as_state) for n in (1, 1, 2))
    assert not is_cut(first) and not any(diff(first, again))
    assert any(diff(first, other))


@pytest.mark.parametrize("as_state", [True, False])
@pytest.mark.parametrize("code", OPAQUE)
def test_what_cannot_be_read_cannot_be_compared(code, as_state):
    assert [path for path, _ in cuts(captured(f"[{code}]", 1, as_state))] == ["/0"]


def test_a_frame_is_a_table_and_no_method_of_its_subclass_runs():
    class Ledger(pd.DataFrame):
        def items(self):
            raise AssertionError

    assert Encoder(True).encode(Ledger({"n": [1.5, None]}, index=[7, 9])) == {
        "$type": "DataFrame",
        "$table": ["(index)", "n"],
        "$dtype": ["int64", "float64"],
        "0": {"(index)": 7, "n": 1.5},
        "1": {"(index)": 9, "n": {"$float": "nan"}},
    }


def test_machinery_is_passed_over_in_state_alone():
    held, count = {"lock": threading.Lock(), "log": logging.getLogger(), "size": len}, [0]
    assert not list(state_cuts(Encoder(True).encode(held), Masks()))
    assert len(list(cuts(Encoder(False).encode(held)))) == 3
    assert is_cut(Encoder(True).encode({"next": lambda: count.pop()}))


def test_an_agent_is_sent_a_containers_items_alone():
    assert untag(captured("[owned(Items([0]), n), owned(Entries(a=0), n)]", 1, False)) == [[0], {"a": 0}]


@pytest.mark.parametrize(
    ("stored", "code"),
    [
        ([{"$opaque": "Row"}], "[row(n)]"),
        ({"_mgr": {"$opaque": "BlockManager"}, "_attrs": {}}, "pd.DataFrame({'a': [n]})"),
        ([0], "owned(Items([0]), n)"),
        ({"$opaque": "generator"}, OPAQUE[0]),
    ],
)
def test_a_record_that_holds_less_is_neither_same_nor_diverged(stored, code):
    old, new = Step(observation=stored), Step(observation=captured(code, 1, False))
    assert step_divergence(old, new, Masks(), stored=True) is None
    assert uncompared(old, new, Masks())


@pytest.mark.slow
def test_set_changes_a_cell_or_an_attribute_and_refuses_the_rest(write, cli):
    write(
        "shop.py",
        """
        import pandas as pd
        from workbench import Environment, tool

        class Cart(list):
            pass

        class Shop(Environment):
            def reset(self, scenario):
                self.stock, self.cart = pd.DataFrame({"n": [5], "m": [6]}, index=["fig"]), Cart("a")
                self.cart.owner, self.names = "ann", {"a": 1}.keys()

            @tool
            def look(self):
                return f"{self.stock.loc['fig'].tolist()} for {self.cart.owner}"
        """,
    )
    edits = ["/stock/0/n 9", "/cart/1/$attributes/owner bob", "/stock/0/(index) x", "/stock 1", "/names/0 b"]
    out = cli("run", "shop.py", "--script", "-", stdin="".join(f":set {each}\n" for each in edits) + "look\n").out
    for text in ("[9, 6] for bob", "the frame's index", "cannot be replaced whole", "read but not changed"):
        assert text in out
