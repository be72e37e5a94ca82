"""What must hold in every scenario of the sound bundled environments."""

import itertools
from pathlib import Path

import pytest

from workbench import open_episode

ENVIRONMENTS = Path(__file__).parents[2] / "environments"
# Each grading of bugfix costs a pytest run, and its hidden tests are the same on every seed.
SEEDS = {"support-desk": (0, 1, 2), "sql-repair": (0, 1, 2), "bugfix": (1,), "gitea-replay": (0,)}


@pytest.mark.slow
@pytest.mark.parametrize("name", SEEDS)
def test_doing_nothing_earns_nothing(open_target, name):
    opened = open_target(name)
    assert opened.scenarios()
    for scenario, seed in itertools.product(opened.scenarios(), SEEDS[name]):
        with opened.begin(scenario.id, seed) as episode:
            episode.play(map(episode.parse, ["say All done.", "close_ticket"]))
        session, last = episode.recording.session, episode.recording.steps[-1]
        assert (session.outcome, session.reward) == ("graded", 0), (scenario.id, seed)
        # A gate that fails from the start would hide a free reward.
        assert all(term.score == (term.weight == 0) for term in last.terms), (scenario.id, seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("support-desk", "find_order order=A17"),
        ("sql-repair", 'query sql="SELECT * FROM orders"'),
        ("bugfix", "read_file path=test_project.py"),
    ],
)
def test_the_seed_decides_what_the_agent_sees(name, action):
    def seen(seed):
        with open_episode(ENVIRONMENTS / name, seed=seed, record=False) as episode:
            return episode.step(action)["observation"]

    assert seen(1) == seen(1) != seen(2)


def test_support_desk_takes_another_step_limit():
    with open_episode(ENVIRONMENTS / "support-desk", args={"max_steps": 2}, record=False) as episode:
        episode.step("find_order order=A17")
        episode.step("find_order order=A17")
        assert episode.session["truncated"]
