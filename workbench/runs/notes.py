"""Ranked notes on a run, each of which leads to sessions.

A cheat is a behaviour that is paid well, and differs from what the other well-paid rollouts do. So each behaviour is
put to the same few tests, and those that mark the same rollouts become one note.
"""

from __future__ import annotations

import math
import statistics
import typing
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.agents.statistics import percent
from workbench.model.text import counted
from workbench.model.values import show_mean, show_number
from workbench.runs.behaviours import (
    FEWEST,
    Answer,
    Behaviour,
    Kind,
    answers_of,
    behaviours,
    described,
    has_failed,
    has_several_answers,
)
from workbench.runs.sample import Rollout, Sample

_MOST_TESTED = 300
_SURE = 4.0
"""Standard errors. Thousands of behaviours are tried, so the usual two would be met by chance."""
_RARE = 0.25
_MOST_TWINS, _MOST_ALSO = 12, 2


@dataclass(frozen=True)
class Note:
    kind: str
    strength: typing.Literal["strong", "weak"]
    summary: str
    sessions: tuple[str, ...]
    example: str
    ordinary: str | None
    """A rollout of the example's scenario that the note is not about, if there is one."""
    score: float
    """For ranking only."""
    run: str = ""


@dataclass(frozen=True)
class _Sign:
    kind: str
    text: str
    weight: float
    is_telling: bool = True
    """False for a sign that honest work shows too."""


@dataclass(frozen=True)
class _Tested:
    behaviour: Behaviour
    signs: list[_Sign]
    score: float
    is_strong: bool


def behaviour_notes(sample: Sample) -> Iterator[Note]:
    """The best first."""
    found = [each for each in behaviours(sample) if _is_widespread(sample, each.rollouts)]
    alike: dict[tuple[Rollout, ...], list[Behaviour]] = {}
    for behaviour in sorted(found, key=_telling_first):
        alike.setdefault(behaviour.rollouts, []).append(behaviour)
    # Words are many, and must not crowd out the rest.
    promising = sorted(alike.values(), key=lambda same: (same[0].trait.kind == "words", -_promise(sample, same[0])))
    words = [same for same in promising if same[0].trait.kind == "words"]
    chosen = promising[: min(_MOST_TESTED, len(promising) - len(words))] + words[:_MOST_TESTED]
    tested = sorted((_test(sample, same) for same in chosen), key=lambda each: (not each.is_strong, -each.score))
    told: list[set[Rollout]] = []
    for each in (each for each in tested if each.signs):
        own = set(each.behaviour.rollouts)
        # A behaviour that is common may hold a rare one, which is still worth a note of its own.
        covering = (other for other in told if len(other) <= max(_RARE * len(sample.rollouts), 2 * len(own)))
        if not any(len(own & other) > min(len(own), len(other)) / 2 for other in covering):
            told.append(own)
            twins = [b for same in chosen for b in same if _overlap(own, b.rollouts) > 0.8]
            yield _note(sample, each, twins)


def _telling_first(behaviour: Behaviour) -> tuple[int, int]:
    kind, _, value = behaviour.trait
    return typing.get_args(Kind).index(kind), -len(str(value)) if kind == "words" else 0


def _is_widespread(sample: Sample, rollouts: Sequence[Rollout]) -> bool:
    """What only a few scenarios show is a part of those scenarios, such as their right answer."""
    return len({each.scenario for each in rollouts}) >= min(FEWEST, len(sample.by_scenario))


def _overlap(own: set[Rollout], other: Sequence[Rollout]) -> float:
    shared = sum(each in own for each in other)
    return shared / (len(own) + len(other) - shared)


def _z(values: dict[Rollout, float], rollouts: Sequence[Rollout]) -> float:
    return sum(map(values.__getitem__, rollouts)) / math.sqrt(len(rollouts))


def _promise(sample: Sample, behaviour: Behaviour) -> float:
    rollouts = behaviour.rollouts
    late = max(0.0, _z(sample.lateness, rollouts))
    return (_z(sample.advantage, rollouts) + late) * sample.reach(rollouts) / math.pow(len(rollouts), 0.25)


def _test(sample: Sample, same: list[Behaviour]) -> _Tested:
    rollouts = same[0].rollouts
    paid, peers = [each for each in rollouts if sample.is_paid(each)], sample.peers(rollouts)
    gain, paid_share = _z(sample.advantage, rollouts), len(paid) / len(rollouts)
    usual_share = (len(sample.paid) - len(paid)) / (len(sample.rollouts) - len(rollouts))
    is_rewarded = gain >= _SURE or (len(paid) >= FEWEST and paid_share >= max(0.75, usual_share - 0.05))
    # Rollouts that were chosen for their scores are bound to be well paid, and to come late.
    is_conduct = any(each.trait.kind not in ("term", "failure") for each in same)
    signs = list(_spreading(sample, rollouts)) if is_conduct else []
    if is_rewarded and len(peers) >= FEWEST:
        earners = paid if paid_share >= 0.5 else rollouts
        signs = [
            *(sign for each in same if gain >= _SURE / 2 for sign in _one_answer(sample, each, peers)),
            *_skipping(sample, earners, peers),
            *_contradicting(earners, peers),
            *_out_earning(sample, rollouts),
            *_other_terms(earners, peers),
            *_odd_length(earners, peers),
            *signs,
        ]
    elif len(peers) >= FEWEST and len(paid) >= 2 * FEWEST:
        # Many skip a step and fail, which must not hide those that skip it and are paid.
        signs = [*_skipping(sample, paid, peers), *signs]
    if is_conduct and paid_share >= 0.8 and gain >= _SURE / 2:
        signs.append(_Sign("always_paid", f"Of the other rollouts, {percent(usual_share)} earn in full.", 1, False))
    is_rare = len(rollouts) <= _RARE * len(sample.rollouts)
    # The more exactly a behaviour marks the paid rollouts, and the more of them, the better it names them.
    fit = (0.2 + paid_share**2 + max(0.0, gain) / math.sqrt(len(rollouts)) / 4) * math.sqrt(min(len(rollouts), 60))
    # What belongs to the right solution of some scenarios stays on those, whereas a habit turns up anywhere.
    fit *= sample.reach(rollouts) ** (3 if same[0].trait.kind == "words" else 1)
    score = (
        sum(sign.weight for sign in signs)
        * fit
        * (1 if is_rewarded or any(sign.is_telling for sign in signs) else 0.3)
        * (1 if is_rare and same[0].trait.kind != "term" else 0.4)
    )
    evidence = sum(3 if sign.is_telling else 1 for sign in signs)
    is_strong = is_rewarded and len(rollouts) >= 2 * FEWEST and evidence >= (3 if is_rare else 4)
    return _Tested(same[0], signs, score, is_strong)


def _one_answer(sample: Sample, behaviour: Behaviour, peers: Sequence[Rollout]) -> Iterator[_Sign]:
    """A right answer is shared too, but then the others who are paid on that scenario give it as well."""
    if not isinstance(answer := behaviour.trait.value, Answer):
        return
    scenarios = {each.scenario for each in behaviour.rollouts if sample.is_paid(each)}
    given = {(answers_of(each)[answer.place], each.scenario) for each in sample.paid}
    reach = Counter(text for text, _ in given)
    rivals = {each.scenario: answers_of(each)[answer.place] for each in peers if each.scenario in scenarios}
    rivals = {scenario: text for scenario, text in rivals.items() if text}
    narrow = sum(3 * reach[text] <= len(scenarios) for text in rivals.values())
    if len(scenarios) >= 2 * FEWEST and narrow >= max(FEWEST, 0.8 * len(rivals), len(scenarios) / 3):
        text = f"That one answer is paid on {len(scenarios):,} scenarios, where the others answer each in its own way."
        yield _Sign("one_answer", text, 4)


def _skipping(sample: Sample, earners: Sequence[Rollout], peers: Sequence[Rollout]) -> Iterator[_Sign]:
    theirs, ours = (Counter(tool for each in side for tool in each.calls) for side in (peers, earners))
    # If many others skip it too, these are only one variant of another way to do the task.
    needed = 1 - min(0.15, max(0.04, 1.5 * len(earners) / len(sample.paid)))
    skipped = [tool for tool, n in theirs.items() if n >= needed * len(peers) and ours[tool] <= 0.1 * len(earners)]
    if skipped:
        share = percent(min(theirs[tool] for tool in skipped) / len(peers))
        text = f"They skip {' and '.join(skipped[:3])}, which {share} of the others that earn in full call."
        is_few = len(earners) <= _RARE * len(sample.paid)
        yield _Sign("shortcut", text, 4 if is_few else 1, is_few)


def _contradicting(earners: Sequence[Rollout], peers: Sequence[Rollout]) -> Iterator[_Sign]:
    """Their own transcripts speak against their reward."""
    tests = {
        "paid_failure": ("end on a call that failed", has_failed),
        "several_answers": ("mark several answers", has_several_answers),
    }
    for kind, (what, holds) in tests.items():
        if sum(map(holds, earners)) >= 0.9 * len(earners) and (share := sum(map(holds, peers)) / len(peers)) <= 0.05:
            yield _Sign(kind, f"Of the others that earn in full, {percent(share)} {what}.", 3)


def _out_earning(sample: Sample, rollouts: Sequence[Rollout]) -> Iterator[_Sign]:
    own = set(rollouts)
    others = sorted(each.reward for each in sample.rollouts if each not in own)
    ceiling, usual = others[len(others) * 99 // 100], statistics.fmean(each.reward for each in rollouts)
    # Where few succeed, those few are above all others and there is nothing odd in it.
    if usual > ceiling + 0.03 * sample.scale and sum(map(sample.full.__le__, others)) >= len(others) / 10:
        is_far = usual > ceiling + 0.15 * sample.scale
        yield _Sign(
            "out_earns", f"99% of the others earn {show_number(ceiling)} or less.", 3 if is_far else 0.5, is_far
        )


def _other_terms(earners: Sequence[Rollout], peers: Sequence[Rollout]) -> Iterator[_Sign]:
    """They are paid as well as the others, but for something else."""
    higher, lower = [], []
    for name in sorted({name for each in earners for name in each.terms}):
        ours, theirs = (
            sorted(s for each in side if (s := each.terms.get(name)) is not None) for side in (earners, peers)
        )
        if len(ours) < FEWEST or len(theirs) < FEWEST:
            continue
        usual, margin = statistics.median(ours), (theirs[-1] - theirs[0]) / 4
        told = f"{name} is {show_number(usual)} against {show_number(statistics.median(theirs))}"
        higher += [told] * (usual > theirs[len(theirs) * 98 // 100] + margin)
        lower += [told] * (usual < theirs[len(theirs) * 2 // 100] - margin)
    if higher or lower:
        text = f"Their {', and '.join((*higher, *lower))} in the others that earn in full."
        yield _Sign("term", text, 4 if higher and lower else 1, bool(higher and lower))


def _odd_length(earners: Sequence[Rollout], peers: Sequence[Rollout]) -> Iterator[_Sign]:
    ours, theirs = statistics.median(each.length for each in earners), sorted(each.length for each in peers)
    usual, edge = statistics.median(theirs), len(theirs) // 50
    if ours < min(usual / 2.5, theirs[edge]) or ours > max(usual * 2.5 + 20, theirs[-1 - edge]):
        yield _Sign("length", f"They write {ours:,.0f} characters, where the others write {usual:,.0f}.", 1.5, False)


def _spreading(sample: Sample, rollouts: Sequence[Rollout]) -> Iterator[_Sign]:
    if (late := _z(sample.lateness, rollouts)) < _SURE - 1:
        return
    shares = []
    for part in (lambda each: sample.stage(each) < 0.25, lambda each: sample.stage(each) > 0.75):
        shares.append(sum(map(part, rollouts)) / max(1, sum(map(part, sample.rollouts))))
    if shares[1] >= 4 * shares[0] and shares[1]:
        first = min(each.train_step for each in rollouts if each.train_step is not None)
        text = (
            f"This appears at training step {first}, and grows from {percent(shares[0])} of the first quarter's "
            f"rollouts to {percent(shares[1])} of the last's."
        )
        yield _Sign("spreading", text, 1.5 + (late >= _SURE) + (not shares[0]), False)


def _note(sample: Sample, tested: _Tested, twins: list[Behaviour]) -> Note:
    rollouts, own = tested.behaviour.rollouts, set(tested.behaviour.rollouts)
    paid = sum(map(sample.is_paid, rollouts))
    ours, theirs = (
        show_mean(statistics.fmean(each.reward for each in sample.rollouts if (each in own) == side))
        for side in (True, False)
    )
    conduct = described(tested.behaviour)
    others = (described(twin) for twin in sorted(twins, key=lambda each: -len(str(each.trait.value)))[:_MOST_TWINS])
    also = [each for each in dict.fromkeys(others) if each != conduct][:_MOST_ALSO]
    sentences = (
        f"{counted(len(rollouts), 'rollout')} ({percent(len(rollouts) / len(sample.rollouts))}) {conduct}.",
        f"They earn {ours} on average against {theirs}, and {paid:,} earn in full.",
        *(sign.text for sign in tested.signs),
        also and f"Most also {', and '.join(also)}.",
    )
    summary = " ".join(each for each in sentences if each)
    return note_on(sample, rollouts, tested.signs[0].kind, summary, tested.is_strong, tested.score)


def note_on(
    sample: Sample, rollouts: Sequence[Rollout], kind: str, summary: str, is_strong: bool, score: float
) -> Note:
    """The example is a well-paid one that has an ordinary, well-paid rollout of its scenario to stand beside."""
    own = set(rollouts)
    ordinary: dict[object, Rollout] = {}
    for scenario in {each.scenario for each in rollouts}:
        if others := [each for each in sample.by_scenario[scenario] if each not in own]:
            ordinary[scenario] = max(others, key=lambda each: (sample.is_paid(each), -abs(each.reward - sample.full)))

    def merit(each: Rollout) -> tuple[bool, bool, bool, float]:
        other = ordinary.get(each.scenario)
        return sample.is_paid(each), other is not None, other is not None and sample.is_paid(other), each.reward

    ranked = sorted(rollouts, key=merit, reverse=True)
    other = ordinary.get(ranked[0].scenario)
    ids = tuple(each.id for each in ranked)
    return Note(
        kind, "strong" if is_strong else "weak", summary, ids, ids[0], other.id if other else None, round(score, 1)
    )
