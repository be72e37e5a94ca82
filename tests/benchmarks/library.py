"""The library: milliseconds for a first page, or to open one, among 1,000 and 100,000 sessions (median of 15)."""

import functools
import hashlib
import os
import subprocess
import time

from tests.benchmarks.timing import WORKBENCH, drain, medians, running
from workbench.play.open_target import OpenTarget
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

SIZES = (1_000, 100_000)
HOME_PAGE = 201
SEARCHES = {
    "a rare word": "zeppelin",
    "a word in every session": "cracked",
    "a short prefix": "cr",
    "one letter": "a",
    "two common words": "cracked late",
    "a rare and a common word": "cracked zeppelin",
    "a rare word and one letter": "a zeppelin",
}
HOME_KEYS = (("", "2", "find_order"), ("/", "cracked zeppelin", "5 sessions found"), ("\r", "\r", "step 2 of 2"))


def session_id(number):
    return hashlib.sha256(str(number).encode()).hexdigest()[:12]


def fill(folder, count):
    """One real session, copied in SQL. Each copy has its own id; the oldest have another target and a rare word."""
    with OpenTarget(Workspace(folder), "support-desk") as opened:
        episode = opened.begin(None, 0).keep(opened.store, "run")
        for line in ("find_order A17", "finish"):
            episode.send(episode.parse(line))
        episode.close()
        first = episode.recording.session.id
    store = Store(folder / "sessions/sessions.db")
    store.sessions("cracked")  # Whatever waits to be indexed.
    store.open().create_function("session_id", 1, session_id)
    with store.writing() as database:
        database.execute("CREATE TEMP TABLE entries AS SELECT rowid - (1 << 24) AS place, text FROM search")

        def copy(table, start, stop, **changed):
            columns = [row["name"] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(column, f'"{column}"') for column in columns)
            where = f"{'id' if table == 'sessions' else 'session'} = '{first}'"
            database.execute(
                f"{numbers(start, stop)} INSERT INTO {table} SELECT {values} FROM n, {table} WHERE {where}"
            )

        target = "iif(i <= 300, 'older', target)"
        copy("sessions", 2, count, number="i", id="session_id(i)", target=target)
        copy("steps", 2, count, session="session_id(i)")
    for start in range(2, count + 1, 100):  # Many commits leave the index in many segments, as use does.
        with store.writing() as database:
            database.execute(
                f"{numbers(start, min(count, start + 99))} INSERT INTO search (rowid, text)"
                " SELECT (i << 24) + place, replace(text, ?, session_id(i)) FROM n CROSS JOIN entries",
                [first],
            )
    for number in range(10, 15):
        store.annotate(session_id(number), "zeppelin")
    assert len(store.sessions("cracked late", HOME_PAGE)) == HOME_PAGE and len(store.sessions("a zeppelin")) == 5
    return store


def numbers(start, stop):
    return f"WITH RECURSIVE n (i) AS (SELECT {start} UNION ALL SELECT i + 1 FROM n WHERE i < {stop})"


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def open_one(store):
    fresh = Store(store.path)
    session = fresh.load(session_id(500)[:8]).session.id
    fresh.grades(session), fresh.family(session)
    fresh.close()


def command(*arguments):
    def run(store):
        variables = {**os.environ, "WORKBENCH_DIR": str(store.path.parents[1])}
        subprocess.run([*WORKBENCH, "sessions", *arguments], env=variables, check=True, capture_output=True)

    return run


def on_home_screen(store):
    """Seconds to list, to search and to open the session found."""
    os.environ["WORKBENCH_DIR"] = str(store.path.parents[1])
    with running(*WORKBENCH) as process:
        process.expect_exact("support-desk")
        for focus, keys, answer in HOME_KEYS:
            process.send(focus)
            drain(process)
            started = time.perf_counter()
            process.send(keys)
            process.expect_exact(answer)
            yield time.perf_counter() - started


def report(name, small, large):
    print(f"  {name:42}{small * 1000:8.2f} {large * 1000:8.2f}  {large / small:.2f}x")


def main(folder):
    stores = [fill(folder / str(size), size) for size in SIZES]
    print(f"  {'target: 2x or less':42}{SIZES[0]:8,} {SIZES[1]:8,}")

    def compare(name, work, rounds=15):
        report(name, *medians(rounds, *(functools.partial(seconds, work, store) for store in stores)))

    compare("store: list", lambda store: store.sessions(limit=HOME_PAGE))
    compare("store: list one target", lambda store: store.sessions(limit=HOME_PAGE, targets=["older"]))
    compare("store: list every target", lambda store: store.sessions(limit=HOME_PAGE, targets=store.targets()))
    for name, query in SEARCHES.items():
        compare(f"store: search {name}", functools.partial(Store.sessions, query=query, limit=HOME_PAGE))
    compare("store: connect and open one", open_one)
    compare("sessions list (median of 3)", command("list"), 3)
    compare("sessions search", command("search", "cracked", "a"), 3)
    compare("sessions show", command("show", session_id(500)), 3)
    rounds = [[list(on_home_screen(store)) for store in stores] for _ in range(3)]
    for at, name in enumerate(("list", "type a search", "open one")):
        report(f"home screen: {name}", *(sorted(each[side][at] for each in rounds)[1] for side in (0, 1)))
