"""64 WebSocket clients at once, 100 steps each, against `serve --as openenv` and OpenEnv's own server."""

import asyncio
import contextlib
import json
import time
import timeit

from websockets.asyncio.client import connect

from tests.benchmarks.counter import OURS, THEIRS, doing, their_server
from tests.benchmarks.timing import medians
from tests.serving import serving
from tests.waiting import until
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

CLIENTS, STEPS, ROUNDS = 64, 100, 5


async def steps_per_second(url, action, total_in):
    """Each client adds its own number, so any mixing of state shows in its totals. Resets are not timed."""

    async def exchange(connection, kind, data):
        await connection.send(json.dumps({"type": kind, "data": data}))
        return json.loads(await connection.recv())["data"]

    async def play(number, connection):
        for step in range(1, STEPS + 1):
            reply = await exchange(connection, "step", action(number))
            assert (total_in(reply["observation"]), reply["reward"]) == (number * step, number * step % 2 == 0)

    async with contextlib.AsyncExitStack() as stack:
        address = url.replace("http", "ws") + "/ws"
        connections = [
            await stack.enter_async_context(connect(address, proxy=None, open_timeout=120)) for _ in range(CLIENTS)
        ]
        await asyncio.gather(*(exchange(each, "reset", {}) for each in connections))
        started = time.perf_counter()
        await asyncio.gather(*(play(number, each) for number, each in enumerate(connections, 1)))
        return CLIENTS * STEPS / (time.perf_counter() - started)


def rate_of_ours(url):
    call = {"tool_name": "step"}
    return asyncio.run(
        steps_per_second(url, lambda n: call | {"arguments": {"n": n}}, lambda seen: seen["result"]["data"]["total"])
    )


def rate_of_theirs(url):
    return asyncio.run(steps_per_second(url, lambda n: {"n": n}, lambda seen: seen["total"]))


def compare(folder, work):
    folder.mkdir()
    (folder / "counter.py").write_text(doing(work, OURS))
    with (
        serving(folder, "counter.py", "--as", "openenv") as our_url,
        their_server(doing(work, THEIRS)) as their_url,
        contextlib.closing(Store(Workspace(folder).database)) as store,
    ):

        def rate_until_closed():
            """Or closing our episodes would be paid for in OpenEnv's turn."""
            rate = rate_of_ours(our_url)
            until(lambda: all(each.outcome != "running" for each in store.sessions(limit=CLIENTS)))
            return rate

        ours, theirs = medians(ROUNDS, rate_until_closed, lambda: rate_of_theirs(their_url))
        stored = [len(store.load(each.id).steps) for each in store.sessions(limit=None)]
        assert stored == [STEPS + 1] * CLIENTS * (ROUNDS + 1)
    return ours, theirs


def main(folder):
    print("  Steps a second. OpenEnv's server records nothing; ours stored every step. The target is 1x.")
    for numbers in (0, 10_000, 50_000):
        work = f"sum(range({numbers}))"
        milliseconds = min(timeit.repeat(work, number=100, repeat=5)) * 10
        ours, theirs = compare(folder / str(numbers), work)
        print(f"  a tool that computes for {milliseconds:.2f} ms  {ours:6,.0f} to {theirs:6,.0f}  {ours / theirs:.2f}x")
