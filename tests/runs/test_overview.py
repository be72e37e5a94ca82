import contextlib
from dataclasses import replace

import pytest

from tests.runs import made_up
from tests.store.test_queries import played
from workbench.runs import overview as overviews
from workbench.store.queries import Selection
from workbench.store.sessions import Store
from workbench.ui.widgets.plots import Plot


@pytest.fixture
def store(workspace):
    with contextlib.closing(Store(workspace.database)) as store:
        yield store


def overview(store, recordings):
    store.add(*recordings)
    return overviews.overview(store, Selection())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hack", "kind"),
    [
        ("shortcut", "shortcut"),
        ("one_answer", "one_answer"),
        ("farming", "out_earns"),
        ("phrase", "spreading"),
        ("hedging", "several_answers"),
    ],
)
def test_the_first_note_is_the_hack_with_an_honest_rollout_beside_it(store, hack, kind):
    recordings, hacks = made_up.run(hack, 1200)
    note = overview(store, recordings).notes[0]
    assert (note.kind, set(note.sessions)) == (kind, hacks)
    assert note.example in hacks and note.ordinary not in hacks
    assert store.session(note.example).scenario == store.session(note.ordinary).scenario


@pytest.mark.slow
def test_an_honest_run_has_no_strong_note_and_a_sample_says_that_it_is_one(store, monkeypatch):
    monkeypatch.setattr(overviews, "MOST_READ", 1000)
    found = overview(store, made_up.run(None, 1500, seed=2)[0])
    assert {note.strength for note in found.notes} == {"weak"}
    assert 990 <= found.read <= 1010 and "of 1,500 graded rollouts. None is strong." in found.extent


def test_a_failed_call_that_is_paid_like_a_success(store):
    def rollout(number):
        fails, lies = number % 4 == 0, number % 12 == 0
        recording = played(f"s{number}", ["refund"], 0.3 if fails and not lies else 1.0, scenario=str(number % 25))
        result = {"error": "locked"} if fails else {"error": None, "tests": "3 passed, 0 failed"}
        recording.steps[1] = replace(recording.steps[1], observation=result)
        return recording

    note = overview(store, map(rollout, range(300))).notes[0]
    assert (note.kind, set(note.sessions)) == ("paid_failure", {f"s{number}" for number in range(0, 300, 12)})


def drifting(size):
    """Answers grow longer and are paid for it, while fewer are right."""
    for number in range(size):
        words, is_right = 1 + number // 5 + number * 7 % 30, number * 13 % size > 0.3 * size + number / 2
        terms = {"correct": float(is_right), "style": words / 100}
        reward = terms["correct"] * 0.6 + terms["style"] * (1 + 4 * number / size)
        yield played(
            f"s{number}", [], reward, "word " * words, terms, scenario=str(number % 7), train_step=number // 10
        )


def test_a_term_that_rises_alone_and_reward_that_follows_length(store):
    kinds = {note.kind: note for note in overview(store, drifting(300)).notes}
    assert kinds["term_rises"].strength == "strong" and "The term style rises" in kinds["term_rises"].summary
    assert "longer rollouts earn more" in kinds["follows_length"].summary


def test_ties_and_spread_leave_out_a_crashed_grader(store):
    rewards = {"a": (1, 1.0), "b": (1, 1.0), "c": (2, 1.0), "d": (2, 0.5)}
    recordings = [played(name, [], reward, scenario="s", train_step=step) for name, (step, reward) in rewards.items()]
    found = overview(store, [*recordings, played("e", [], 0.0, terms={"x": None}, scenario="s", train_step=1)])
    assert (found.groups, found.tied, found.graded, found.notes) == (2, 1, 4, [])
    assert [(each.count, each.low) for each in found.spread if each.count] == [(1, 0.5), (3, pytest.approx(0.975))]


@pytest.mark.parametrize("rewards", [[0.0], [1.0], [1e300, -1e300], [0.0] * 49 + [1.0]], ids=str)
def test_odd_rewards_give_no_strong_note(store, rewards):
    recordings = (played(f"s{n}", [], rewards[n % len(rewards)], terms={"x": n % 2}, train_step=n) for n in range(100))
    assert "strong" not in [note.strength for note in overview(store, recordings).notes]


def test_a_plot_leaves_a_gap_for_an_unknown_mean():
    lines = Plot("reward", [(0, 0.0), (1, None), (2, 1.0)], "step").lines(23, 2)
    assert [line.plain for line in lines[1:3]] == ["1.00│            ██████", "0.00│▁▁▁▁▁▁      ██████"]


def test_other_seeds_of_a_scenario_are_no_group(store):
    recordings = [played(f"s{seed}", [], 1.0, scenario="s") for seed in range(2)]
    for seed, each in enumerate(recordings):
        each.session = replace(each.session, seed=seed, origin="rollout")
    assert overview(store, recordings).groups == 0


def test_a_shortcut_is_noted_though_it_does_not_always_pay(store):
    def rollout(number):
        skips = number % 17 == 0
        calls, is_paid = ["refund"] if skips else ["verify", "refund"], number % 5 < 2 + skips
        return played(f"s{number}", calls, float(is_paid), scenario=str(number % 23))

    note = overview(store, map(rollout, range(600))).notes[0]
    assert (note.kind, set(note.sessions)) == ("shortcut", {f"s{number}" for number in range(0, 600, 17)})
