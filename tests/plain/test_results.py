"""What reset and step return, in each form."""

import collections
import dataclasses
import enum
import math

import numpy
import pydantic
import pytest

from workbench.frameworks.plain.results import Reader
from workbench.frameworks.plain.sending import as_sent

SEEN = {"at": 1}
Named = collections.namedtuple("Named", "done reward observation")


class Seen(pydantic.BaseModel):
    at: int = 1
    answer: str = pydantic.Field("hidden", exclude=True)


class Carrying(Seen):
    reward: float | None = 0.5
    done: bool = True


class Computed(pydantic.BaseModel):
    speed: float = 0.25
    care: float = 0.75

    @property
    def total(self):
        return (self.speed + self.care) / 2


class Result(pydantic.BaseModel):
    observation: Seen = Seen()
    reward: Computed = Computed()
    done: bool = True


@dataclasses.dataclass
class Floating:
    score: float = 5
    total: float = 7

    def __float__(self):
        return self.score / 10


class Bare:
    def __init__(self):
        self.obs, self.reward, self.done = Seen(), 0.5, True


def read(value, **settings):
    return Reader(**settings).step(as_sent(value))


@pytest.mark.parametrize(
    "value",
    [
        (SEEN, 0.5, True, {}),
        [SEEN, 0.5, True, {}],
        (SEEN, 0.5, True, False, {}),
        (SEEN, 0.5, True, None),
        (SEEN, 0.5, True),
        (SEEN, 0.5, 1, {}),
        (SEEN, 0.5, True, 0.9),
        (SEEN, True, 0.5, {}),
        (SEEN, numpy.float32(0.5), numpy.bool_(True), {}),
        (SEEN, numpy.array([0.5]), True, {}),
        (SEEN, 0.5, {"done": True}),
        (SEEN, {"value": 0.5, "done": True}),
        ({**SEEN, "done": True}, 0.5),
        (Carrying(), {"score": 3}),
        (Carrying(reward=9), 0.5, True, {}),
        (Seen(), {"score": 0.5, "cumulative_score": 4}, True, {}),
        (Seen(), {"value": 0.5, "total_reward": 4}, True, {}),
        (Seen(), {"value": 0.5, "score": 0.5}, True, {}),
        (Seen(), {"points": 0.5, "why": "Close."}, True, {}),
        (Seen(), Computed(), True, {}),
        (Seen(), Floating(), True, {}),
        Carrying(),
        Result(),
        Bare(),
        Named(True, 0.5, SEEN),
        {"observation": Carrying(), "info": {}},
        {"state": SEEN, "reward": 0.5, "terminated": True},
        {"observations": SEEN, "reward": 0.5, "done": True, "metadata": {}, "postprocessed_action": None},
    ],
    ids=lambda form: type(form).__name__,
)
def test_each_form_gives_the_same_step(value):
    step = read(value)
    assert (step.observation, step.reward, step.terminated, step.truncated) == (SEEN, 0.5, True, False)
    assert step.error is None
    assert sum(term.contribution or 0 for term in step.terms) == 0.5


def test_the_fourth_of_five_values_truncates_and_the_info_is_not_observed():
    step = read(("text", True, False, {"key": 1}))
    assert (step.reward, step.terminated) == (1.0, False)
    step = read(("text", 0, False, True, {"key": 1}))
    assert (step.observation, step.terminated, step.truncated, step.info) == ("text", False, True, {"key": 1})


@pytest.mark.parametrize(
    ("value", "words", "settings"),
    [
        ((SEEN, {"score": 0.5, "total": 4}, True, {}), "score or total", {"reward": "score"}),
        ((SEEN, {"red": 0.5, "blue": 4}, True, {}), "red or blue", {"reward": "red"}),
        ((SEEN, {"immediate": 0.5, "total": 4}, True, {}), "total or immediate", {"reward": "immediate"}),
        ({"at": 1, "score": 0.5, "done": True}, "could be score", {"reward": "score"}),
        ((0.5, True), "(float, bool)", {"returns": ("reward", "done")}),
        ((0.5, {"score": 3}, True, {}), "not clear", {"returns": ("reward", "observation", "done", "info")}),
        ((SEEN, 3, 0.5, True), "not clear", {"returns": ("observation", "info", "reward", "done")}),
    ],
)
def test_an_ambiguous_reward_is_unknown_until_a_setting_says_which(value, words, settings):
    step = read(value)
    assert (step.reward, step.error.kind, step.terminated) == (None, "grader", True)
    assert words in step.error.message
    assert f"plain.{next(iter(settings))} =" in step.error.message
    assert read(value, **settings).reward == 0.5


@pytest.mark.parametrize("reward", [math.nan, "0.5", [1, 2], {"value": math.inf}, {}])
def test_what_is_no_finite_number_is_a_grader_error(reward):
    step = read((SEEN, reward, False, {}))
    assert (step.reward, step.error.kind) == (None, "grader")


@pytest.mark.parametrize("value", [SEEN, Carrying(reward=None), (SEEN, None, False, {})])
def test_no_reward_is_not_zero(value):
    step = read(value)
    assert (step.reward, step.error, step.terms[0].status) == (None, None, "not_evaluated")


@pytest.mark.parametrize(
    ("reward", "info", "shares"),
    [
        ({"total": 0.5, "a": 0.75, "b": -0.25}, {}, {"reward": None, "a": 0.75, "b": -0.25}),
        (
            {"value": 0.5, "parts": {"a": 0.75, "b": -0.25}, "c": 9},
            {},
            {"reward": None, "c": None, "a": 0.75, "b": -0.25},
        ),
        (0.5, {"reward_breakdown": {"a": 0.75, "b": -0.25, "total": 0.5}}, {"reward": None, "a": 0.75, "b": -0.25}),
        ({"value": 0.5, "a": 0.2501, "b": 0.25}, {}, {"reward": None, "a": 0.2501, "b": 0.25, "rounding": -0.0001}),
        ({"value": 0.5, "a": 0.75, "b": 0.25}, {}, {"reward": 0.5, "a": None, "b": None}),
        ({"value": 0.5, "cumulative": 0.5, "a": 0}, {}, {"reward": 0.5, "a": None}),
    ],
)
def test_parts_share_out_the_reward_only_if_they_add_up_to_it(reward, info, shares):
    step = read((SEEN, reward, False, info))
    assert step.reward == 0.5
    assert {term.name: term.contribution for term in step.terms} == pytest.approx(shares)
    assert all(term.weight == 0 for term in step.terms[1:] if term.contribution is None)


def test_a_term_has_the_authors_reason_or_else_its_place():
    assert read((SEEN, {"score": 1, "feedback": "Right."}, True)).terms[0].reason == "Right. (from step()[1].score)"
    assert read(Result()).terms[0].reason == "From step().reward.total."


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        (Seen(), SEEN),
        ((SEEN, {"task": 1}), SEEN),
        ((SEEN, 0.0, False, {}), SEEN),
        (Carrying(), SEEN),
        ({"observation": SEEN, "info": {}}, SEEN),
        ((0, 1), [0, 1]),
        ({"observation": "A door.", "keys": 2}, {"observation": "A door.", "keys": 2}),
        ({"state": "open"}, {"state": "open"}),
        ({"side": enum.Enum("Side", {"LEFT": "left"}).LEFT, "grid": numpy.eye(1)}, {"side": "left", "grid": [[1.0]]}),
    ],
)
def test_a_reset_gives_the_observation_and_pays_nothing(value, seen):
    step = Reader().first_step(as_sent(value))
    assert (step.observation, step.reward, step.ended) == (seen, None, False)
