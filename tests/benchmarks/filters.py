"""Among 100,000 sessions: a filtered page and a grouping, against plain SQL that gives the same answer."""

import functools

from tests.benchmarks.library import HOME_PAGE, fill, seconds
from tests.benchmarks.timing import medians
from workbench.store.queries import Selection, groups, page

SIZE = 100_000
VARIED = """
    UPDATE sessions SET run = 'r', train_step = number / 500, reward = number * 7919 % 1500 / 1000.0, calls = '{}',
    path = '', terms = json_object('correct', number % 2, 'diligence', number * 31 % 5, 'format', 1)"""
FITS = "reward > 1 AND json_extract(terms, '$.diligence') >= 3"
WHERE = Selection("reward > 1 and terms.diligence >= 3")
BY_STEP = """
    SELECT train_step, count(*), avg(reward), avg(json_extract(terms, '$.correct')),
    avg(json_extract(terms, '$.diligence')), avg(json_extract(terms, '$.format')) FROM sessions GROUP BY 1"""


def main(folder):
    store = fill(folder, SIZE)
    store.open().execute(VARIED)

    def ids(sql):
        return [row["id"] for row in store.query(f"SELECT * FROM sessions WHERE {sql} LIMIT {HOME_PAGE}")]

    def listed(selection, sort=""):
        return [each.session.id for each in page(store, selection, sort, HOME_PAGE)]

    def by_step():
        return [(g.key, g.count, g.reward, *g.terms.values()) for g in groups(store, Selection(), "train_step")]

    cases = {
        "a filtered page, highest reward first": (
            lambda: listed(WHERE, "-reward"),
            lambda: ids(f"{FITS} ORDER BY reward DESC, number DESC"),
        ),
        "a filtered page, newest first": (lambda: listed(WHERE), lambda: ids(f"{FITS} ORDER BY number DESC")),
        "a filter that few sessions fit": (
            lambda: listed(Selection("reward > 1.498")),
            lambda: ids("reward > 1.498 ORDER BY number DESC"),
        ),
        "grouping by training step": (by_step, lambda: list(map(tuple, store.query(BY_STEP)))),
    }
    print(f"  {'target: under 3x':42}{'ours, ms':>9}{'SQL, ms':>9}")
    for name, sides in cases.items():
        assert sides[0]() == sides[1]() != []
        ours, plain = medians(7, *(functools.partial(seconds, side) for side in sides))
        print(f"  {name:42}{ours * 1000:9.1f}{plain * 1000:9.1f}  {ours / plain:.2f}x")
