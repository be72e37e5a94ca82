"""Passes, calls and values in a trace."""

import textwrap

import pytest

from tests.desk import record
from workbench.model.trace import DEEPEST, MOST_RUNS
from workbench.model.values import dumps
from workbench.play import scratch, trace_view

ENVIRONMENT = """
from workbench import Environment, check

def double(n):
    return n * 2

def is_small(n):
    return n < 10

def evens(items):
    return (n for n in items if n % 2 == 0)

def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

def down(n):
    return n and down(n - 1)

class Scores(Environment):
    def reset(self, scenario):
        self.items = [3, 40, 5]
"""


@pytest.fixture
def traces(write, open_target):
    """Traces the bodies of several terms, and requires that each scores as it did untraced."""

    def traces(*bodies, before=""):
        terms = "".join(
            f"\n    @check\n    def term{at}(self):\n{textwrap.indent(textwrap.dedent(body).strip(), ' ' * 8)}\n"
            for at, body in enumerate(bodies)
        )
        opened = open_target(write("scores.py", before + ENVIRONMENT + terms))
        recording = record(opened, "finish")
        found = [scratch.explain(opened, recording, 1, f"term{at}") for at in range(len(bodies))]
        for explanation, term in zip(found, recording.steps[1].terms, strict=True):
            assert (explanation.term.score, explanation.term.reason) == (term.score, term.reason)
            assert explanation.difference is None
        return found

    return traces


def loop_of(explanation):
    return explanation.functions[0].loops[0]


def focus(series):
    return series.runs[series.focus].number, series.runs[series.focus].remark


def notes(run):
    return list(map(str, run.notes))


@pytest.mark.slow
def test_a_loop_over_three_items_has_three_passes_each_with_its_values(traces):
    for explanation in traces(
        "total = 0\nfor n in self.items:\n    total += n < 10\nreturn total",
        "total = 0\nfor n in self.items: total += n < 10\nreturn total",
        "return sum(n < 10 for n in self.items)",
        "return sum([n < 10 for n in self.items])",
        "return len({n for n in self.items if n < 10})",
        "return len({\n    n: 1\n    for n in self.items\n    if n < 10\n})",
        "left = self.items[::-1]\nwhile left:\n    n = left.pop()\n    small = n < 10\nreturn 1",
    ):
        loop = loop_of(explanation)
        assert (loop.count, focus(loop), explanation.trace.gaps) == (3, (2, "differs"), ())
        for run, (n, small) in zip(loop.runs, [(3, True), (40, False), (5, True)], strict=True):
            assert {f"n = {n}", f"{n} < 10 → {small}"} <= set(notes(run))


@pytest.mark.slow
def test_the_focus_is_the_pass_that_decided(traces):
    cases = {
        "return all(n < 10 for n in self.items)": (2, 2, "ended the loop"),
        "return any(n == 5 for n in self.items)": (3, 3, "ended the loop"),
        "return all(n < 99 for n in self.items)": (3, 3, ""),
        "for n in self.items:\n    if n > 9:\n        return 0\nreturn 1": (2, 2, "ended the loop"),
        "for n in self.items:\n    if n == 5:\n        break\nelse:\n    n = 0\nreturn n": (3, 3, "ended the loop"),
        "return min(double(n) for n in self.items)": (3, 1, "smallest"),
        "return sum(double(n) for n in self.items)": (3, 2, "largest"),
        "return sum([1 / (n - 5) for n in self.items])": (3, 3, "raised"),
        "return sum(1 / (n - 5) for n in self.items)": (3, 3, "raised"),
        "for n in self.items:\n    try:\n        1 / (n - 40)\n    except Exception:\n        pass\nreturn 1": (
            3,
            2,
            "differs",
        ),
    }
    assert [(loop_of(each).count, *focus(loop_of(each))) for each in traces(*cases)] == list(cases.values())


def test_the_loop_nearest_to_the_result_is_the_one_to_look_at(traces):
    prepared = "floats = [float(n) for n in self.items]\nsmall = [n < 10 for n in floats]\n"
    late, none = traces(f"{prepared}return all(ok for ok in small)", "return len([float(n) for n in self.items])")
    assert (trace_view.deciding(late.trace).label, trace_view.deciding(none.trace)) == ("for ok in small", None)


def test_each_pass_keeps_its_own_helper_call(traces):
    (explanation,) = traces("return sum(1 for n in self.items if is_small(n)) + double(1)")
    loop = loop_of(explanation)
    for position, compared in enumerate(["3 < 10 → True", "40 < 10 → False", "5 < 10 → True"]):
        shown = {each.source.function: each for each in trace_view.functions(explanation.trace, {id(loop): position})}
        assert (shown["is_small"].lines[1].values, shown["double"].returned) == ((compared,), "2")
    assert [column.heading for column in trace_view.columns(loop, [0, 1, 2])][-1] == "n < 10"


def test_calls_from_a_library_are_a_series_too(traces):
    (explanation,) = traces("return sum(map(is_small, self.items))")
    calls = explanation.functions[1].series
    assert ([run.returned.text for run in calls.runs], focus(calls)) == (["True", "False", "True"], (2, "differs"))


def test_nested_and_lazy_loops_keep_their_passes_apart(traces):
    nested, lazy, zipped = traces(
        "return sum(b for a in (1, 2, 3) if a != 2 for b in range(a))",
        "return sum(evens(self.items))",
        "pairs = zip(*[(a * b for b in range(a)) for a in (2, 3)])\nreturn len(list(pairs))",
    )
    assert [[inner.count for inner in run.inner] for run in loop_of(nested).runs] == [[1], [], [3]]
    assert [notes(run)[0] for run in lazy.functions[1].loops[0].runs] == ["n = 3", "n = 40", "n = 5"]
    outer = next(loop for loop in zipped.functions[0].loops if loop.label.startswith("for a"))
    assert [run.inner[0].count for run in outer.runs] == [2, 2]


def test_a_value_is_kept_whole_and_as_it_was(traces):
    (explanation,) = traces(
        "seen = [{'text': 'x' * 500}]\nfor n in self.items:\n    found = n in seen\n    seen.append(n)\nreturn 1"
    )
    held = [run.notes[1].values[0] for run in loop_of(explanation).runs]
    assert [(value.name, value.content[1:]) for value in held] == [("seen", []), ("seen", [3]), ("seen", [3, 40])]
    assert held[0].content == [{"text": "x" * 500}]


def test_a_credential_is_not_shown(traces):
    (explanation,) = traces("self.api_key = 'hunter' + 'two'\nreturn self.api_key != ''")
    assert "huntertwo" not in dumps(explanation.trace.to_json())


ODD_CODE = """
    log = []

    class Noisy:
        limit: int = 1 + 1
        sizes = [n for n in range(2)]

        def __bool__(self):
            log.append("bool")
            return True

        def __iter__(self):
            log.append("iter")
            return iter([1, 2])

        def __getitem__(self, key):
            log.append(key)
            return self

        def __del__(self):
            log.append("del")

        @property
        def size(self):
            log.append("size")
            return 1

        def __repr__(self):
            log.append("repr")

    found = {}
    found[tuple(n for n in Noisy())] = [last := n for n in Noisy() if Noisy()]
    first, *rest = Noisy()["a"][last][1:2].size, 2
    while Noisy() and not rest.clear() and rest:
        pass
    match list(found.values()):
        case [[1, -2 | 2 + 0j]] if Noisy().size > 0:
            log.append(f"{found.get((1, 2))!r:>{first + 9}}")

    async def numbers():
        yield 1

    async def add():
        return [n async for n in (m async for m in numbers())]

    log.append(__import__("asyncio").run(add()))
    return 1, str(log)
"""


def test_tracing_runs_nothing_twice_and_in_the_same_order(traces):
    (explanation,) = traces(ODD_CODE)
    assert (explanation.term.score, explanation.trace.gaps) == (1, ())
    assert explanation.term.reason.startswith("['iter', ") and "repr" not in explanation.term.reason


def runs_in(series):
    return [each for run in series.runs for each in (run, *(r for inner in run.inner for r in runs_in(inner)))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "count", "remark"),
    [
        ("return sum(is_small(0 if n != 7300 else 99) for n in range(10_000))", 10_000, "differs"),
        ("return all(n != 7300 for n in range(10_000))", 7301, "ended the loop"),
        ("return max(-abs(n - 7300) for n in range(10_000))", 10_000, "largest"),
    ],
)
def test_a_long_loop_says_what_it_left_out_and_keeps_the_deciding_pass(traces, body, count, remark):
    (explanation,) = traces(body)
    loop = loop_of(explanation)
    assert (loop.count, focus(loop), loop.runs[0].number) == (count, (7301, remark), 1)
    assert "n = 7300" in notes(loop.runs[loop.focus])
    assert len(runs_in(explanation.trace.calls[0])) <= MOST_RUNS
    assert trace_view.summary(loop) == f"{count:,} passes, {count - len(loop.runs):,} left out"


@pytest.mark.slow
def test_recursion_stays_within_the_limits(traces):
    wide, deep = traces("return fib(17)", "return down(300)")
    assert len(runs_in(wide.trace.calls[0])) <= MOST_RUNS
    assert len(deep.functions) == DEEPEST
    assert trace_view.summary(deep.functions[-1].lines[1].series[0]) == "1 call, 1 left out"


def test_out_of_time_the_reward_runs_on_and_the_trace_says_so(traces):
    clock = "import time\nreal = time.monotonic\n"
    body = "for n in self.items:\n    if n == 40:\n        time.monotonic = lambda: real() + 99\nreturn n"
    (explanation,) = traces(body, before=clock)
    assert (explanation.term.score, loop_of(explanation).count) == (5, 2)
    assert "The rest ran untraced" in explanation.trace.gaps[0]
    assert focus(loop_of(explanation))[1] != "ended the loop"


def test_nothing_is_traced_until_someone_asks(write, open_target):
    watched = "bool(sys.gettrace()) + ('probe' in str(double.__code__.co_names))"
    term = f"    @check\n    def watched(self):\n        return {watched}"
    opened = open_target(write("scores.py", f"import sys{ENVIRONMENT}{term}\n".replace("n * 2", "n > 2")))
    recording = record(opened, "finish")
    assert scratch.explain(opened, recording, 1, "watched").term.score == 2
    assert (recording.session.reward, record(opened, "finish").session.reward) == (0, 0)
