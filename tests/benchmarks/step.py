"""One recorded step: sent, played, captured, compared and committed."""

import json
import time

from tests.benchmarks.counter import OURS, their_client
from tests.benchmarks.timing import medians
from workbench.model.action import Action
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

STEPS, LARGE_STEPS, ROUNDS = 500, 50, 5
LARGE = """
from dataclasses import dataclass
from workbench import Environment, tool

@dataclass
class Order:
    id: str
    customer: str
    total: float
    status: str
    lines: list

class Shop(Environment):
    max_steps = None

    def reset(self):
        rows = [
            dict(id=f"A{n}", customer=f"Customer {n}", total=n / 4, status="open", lines=[{"sku": n, "count": 2}])
            for n in range(8000)
        ]
        self.orders = {
            "a list of dicts": rows,
            "a dict of dicts": {f"A{n}": row for n, row in enumerate(rows)},
            "a list of objects": [Order(**row) for row in rows],
        }[SHAPE]
        return "ready"

    @tool
    def step(self, n: int):
        order = self.orders[f"A{n}" if isinstance(self.orders, dict) else n]
        (order if isinstance(order, dict) else vars(order))["status"] += "!"
"""


def seconds_each(count, work):
    started = time.perf_counter()
    for number in range(count):
        work(number)
    return (time.perf_counter() - started) / count


def stored_bytes(store):
    """Without free pages, which a step can fill while the file stays the same size."""
    sql = "SELECT (page_count - freelist_count) * page_size"
    return store.open().execute(f"{sql} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone()[0]


def small_state(folder):
    (folder / "counter.py").write_text(OURS)
    add_one = Action.call("step", {"n": 1})
    with OpenTarget(Workspace(folder), "counter.py", base=folder) as opened, their_client() as play:

        def our_step():
            with opened.begin().keep(opened.store, "run") as episode:
                seconds = seconds_each(STEPS, lambda _: episode.send(add_one))
            assert opened.store.load(episode.recording.session.id).state_at(STEPS)["total"] == STEPS
            return seconds

        ours, theirs = medians(ROUNDS, our_step, lambda: play(1, STEPS)[1] / STEPS)
    print(f"  OpenEnv's client and server {theirs * 1000:6.2f} ms, recording nothing")
    print(f"  ours, small state           {ours * 1000:6.2f} ms  {ours / theirs:.2f}x (target: 1x or less)")


def large_state(folder, shape):
    folder.mkdir()
    (folder / "shop.py").write_text(LARGE.replace("SHAPE", repr(shape)))
    with (
        OpenTarget(Workspace(folder), "shop.py", base=folder) as opened,
        opened.begin().keep(opened.store, "run") as episode,
    ):
        state, before = episode.recording.state_at(0), stored_bytes(opened.store)

        def change_one_field(number):
            assert len(episode.send(Action.call("step", {"n": number * 157})).changes) == 1

        ours, dumping = medians(
            ROUNDS,
            lambda: seconds_each(LARGE_STEPS, change_one_field),
            lambda: seconds_each(LARGE_STEPS, lambda _: json.dumps(state)),
        )
        growth = (stored_bytes(opened.store) - before) / (len(episode.recording.steps) - 1)
    megabytes = len(json.dumps(state)) / 1e6
    print(
        f"  {megabytes:.1f} MB, {shape:<19} {ours * 1000:6.2f} ms  {ours / dumping:.2f}x one json.dumps"
        f" (target: 2x or less); {growth:,.0f} bytes stored a step"
    )


def main(folder):
    small_state(folder)
    for shape in ("a list of dicts", "a dict of dicts", "a list of objects"):
        large_state(folder / shape, shape)  # Apart, or merging another's search index would offset the growth.
