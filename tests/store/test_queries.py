import contextlib
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded
from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError
from workbench.model.session import Grade, Recording, Session
from workbench.model.step import Step, Term
from workbench.store.connection import StoreError
from workbench.store.queries import Selection, groups, page
from workbench.store.sessions import Store

ODD = "o'd\"d); DROP TABLE sessions; --"


def played(name, tools, reward, said="", terms=None, **heading):
    recording = Recording(Session(name, "desk", **heading), Description("d", "f", tools=(Tool("unused", "", {}),)), {})
    recording.append(Step())
    for index, tool in enumerate(tools, 1):
        recording.append(Step(index, Action.call(tool, {})))
    scored = tuple(
        Term(term, score, status="error" if score is None else "ok") for term, score in (terms or {}).items()
    )
    recording.append(Step(len(tools) + 1, Action(say=said), reward=reward, terms=scored, terminated=True))
    return recording


@pytest.fixture
def store(workspace):
    with contextlib.closing(Store(workspace.database)) as store:
        for recording in (
            played("a", ["find", "refund"], 1.5, "paid order=A17", {"care": 3, "größe": 1}, run="r1", train_step=1),
            played("b", ["refund"], 0.1 + 0.2, "not found", {"care": 0, ODD: 2}, run="r1", train_step=1, scenario="7"),
            played("c", ["find", "find", "refund_all"], 0.0, "found", {"care": None}, run="r1", train_step=2),
            played("d", [], None, "paid", agent={"name": "gpt:4"}, scenario=ODD),
        ):
            store.add(recording)
        store.add_grades([Grade("a", "environment", reward=9), Grade("a", "environment", reward=1.0)])
        store.add_grades([Grade("a", "label", reward=0.0), Grade("b", "environment", reward=0.3)])
        yield store


def found(store, where="", search="", sort=""):
    return "".join(each.session.id for each in page(store, Selection(where, search), sort))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("reward > 1 and terms.care >= 3", "a"),
        ("Reward>1 OR steps==1", "da"),
        ("reward = 0.3", "b"),
        ("reward > 0.3", "a"),
        ("reward <= 0.3", "cb"),
        ("reward != 0.3", "ca"),
        ("not reward > 1", "cb"),
        ("reward is null", "d"),
        ("reward ≥ -1e3 && !(calls.find)", "b"),
        ("reward in (0.3, 1.5)", "ba"),
        ("run != r1", "d"),
        ("run not in [r1, 'r2']", "d"),
        ("scenario = 7", "b"),
        ("agent = gpt:4", "d"),
        ("agent ~ GPT", "d"),
        ("outcome = GRADER_ERROR", "c"),
        ("calls.find = 0", "db"),
        ("calls.find = 2", "c"),
        ("calls.unused > 0", ""),
        ("path = 'find refund'", "a"),
        ('path = "find > refund"', "a"),
        ("path = find,refund", "a"),
        ("path = ''", "d"),
        ("path ~ refund", "ba"),
        ("path !~ 'find refund'", "dcb"),
        ("terms.care = null", "dc"),
        ("terms.größe = 1", "a"),
        ("regraded < reward", "a"),
        ("regraded = reward", "b"),
        ("train_step = 2 or train_step = 1 and reward > 1", "ca"),
        ("(train_step = 2 or train_step = 1) and reward > 1", "a"),
        ('"paid" and reward > 0', "a"),
    ],
)
def test_filters(store, where, expected):
    assert found(store, where) == expected


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("paid", "da"),
        ("order=A17", "a"),
        ("reward > 1", "a"),
        ("reward:0", "c"),
        ("paid steps>1", "a"),
        ("paid -order", "d"),
        ("NOT paid", "cb"),
        ("!paid", "cb"),
        ("order OR found", "cba"),
        ("paid and order", "a"),
        ('"not found"', "b"),
        ("not-found", "b"),
        ("found and not calls.find > 0", "b"),
    ],
)
def test_a_search_is_a_filter_where_it_looks_like_one(store, search, expected):
    assert found(store, search=search) == found(store, search=search, sort="-seed") == expected


@pytest.mark.parametrize(
    ("where", "search", "said"),
    [
        ("rewrd > 1", "", "Did you mean 'reward'"),
        ("", "rewrd=1", "Did you mean 'reward'"),
        ("", "care >= 3", "Did you mean 'terms.care'"),
        ("terms.cair > 1", "", "Did you mean 'care'"),
        ("calls.refnd = 0", "", "Did you mean 'refund'"),
        ("outcome = gradd", "", "Did you mean 'graded'"),
        ("", "not found", "may be words to find, or a word to leave out"),
        ("", "order or found", "may be words to find, or a choice"),
        ("", "model=tiny", "Did you mean 'agent'"),
        ("step > 20", "", "Did you mean 'train_step'"),
        ("", "reward >", "needs a value for reward at its end"),
        ("reward > 0,5", "", "'0,5' is not"),
        ("reward > nan", "", "'nan' is not"),
        ("run > 1", "", "run is text"),
        ("reward", "", "after 'reward'"),
        ("(reward > 1", "", "needs '\\)'"),
        ("run = 'r1", "", "closing quote"),
        ("reward > 1; DROP TABLE sessions", "", "'1;' is not"),
        ("(" * 500, "", "more than"),
        ("reward > 1 or " * 1000, "", "characters long"),
    ],
)
def test_a_mistake_is_named(store, where, search, said):
    with pytest.raises(InputError, match=said):
        found(store, where, search)


@seeded(150)
@given(
    st.lists(
        st.sampled_from([*"()'\"-!~=<>,.:{}?\\ \0\ud800", "reward", "terms.", "path", " in ", " or ", "not ", "1"])
    )
)
def test_no_text_reaches_sql(store, pieces):
    for selection in (Selection("".join(pieces)), Selection(search="".join(pieces))):
        try:
            assert len(page(store, selection, "reward")) <= 4
        except InputError as error:
            assert not isinstance(error, StoreError)


def test_the_deepest_filter_that_is_allowed_runs(store):
    assert found(store, "reward > 9 or steps > 0 and (" * 8 + "regraded < regraded or reward > 1" + ")" * 8) == "a"


def test_sorting_puts_the_unknown_last_and_pages(store):
    assert [found(store, sort=key) for key in ("reward", "-reward", "-calls.find")] == ["cbad", "abcd", "cadb"]
    (second,) = page(store, Selection(), "-terms.care", limit=1, skip=1)
    assert (second.session.id, second.sorted_by, second.terms) == ("b", 0, {"care": 0, ODD: 2})


def test_a_crashed_grader_is_left_out_of_the_mean(store):
    first, second, none = groups(store, Selection(), "train_step")
    assert (first.key, first.count, first.reward, first.terms["care"]) == (1, 2, pytest.approx(0.9), 1.5)
    assert (second.key, second.count, second.graded, second.reward, second.terms) == (2, 1, 0, None, {"care": None})
    assert (none.key, none.count) == (None, 1)


@pytest.mark.parametrize("key", ["scenario", "reward", "path", "agent", "group", f"terms.{ODD}", "calls.find"])
def test_each_group_has_the_filter_that_finds_it(store, key):
    each_group = groups(store, Selection(), key)
    assert sum(group.count for group in each_group) == 4
    assert all(
        len(found(store, group.where)) == len(found(store, search=group.where)) == group.count for group in each_group
    )


def test_a_live_session_is_summed_up_once_it_ends_and_a_deleted_one_never(store):
    whole = played("live", ["find"], 1.0, terms={"care": 7})
    live = Recording(Session("live", "desk"), whole.description, {}, whole.steps[:1])
    store.add(live)
    for step in whole.steps[1:]:
        assert found(store, "terms.care = 7") == ""
        store.add_steps([(session := live.prepare(step), step)])
        live.publish(session, step)
    assert page(store, Selection(), limit=1)[0].terms == {"care": 7}
    assert found(store, "terms.care = 7 and path = find") == "live"
    store.delete("live")
    assert found(store, "terms.care = 7") == ""


def test_a_damaged_session_does_not_stop_a_filter(store):
    with contextlib.closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("UPDATE sessions SET terms = NULL")
        other.execute("UPDATE steps SET action = '{' WHERE session = 'b'")
    assert found(store, "calls.find = 0") == "d"


def test_the_commands(store, cli):
    rows = cli("sessions", "list", "--where", "run = r1", "--where", "reward > 0", "--sort", "-reward", "--json").json
    assert [(each["session"], each["run"], each["train_step"], each["terms"]["care"]) for each in rows["sessions"]] == [
        ("a", "r1", 1, 3),
        ("b", "r1", 1, 0),
    ]
    assert [each["session"] for each in cli("sessions", "search", "paid", "-order", "--json").json["sessions"]] == ["d"]
    by_path = cli("sessions", "stats", "--by", "path", "--where", "reward > 1", "--json").json["groups"]
    assert [(each["key"], each["count"], each["reward"]) for each in by_path] == [("find > refund", 1, 1.5)]
    assert "terms.care" in cli("sessions", "stats").out
    assert "terms.care" in cli("sessions", "list", "--sort", "terms.care").out
