"""Things that some rollouts do and others do not: a path of tools, a repeated call, a word, an answer."""

from __future__ import annotations

import itertools
import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workbench.model.text import clip
from workbench.model.values import show_number
from workbench.runs.sample import Rollout, Sample

Kind = Literal["answer", "failure", "path", "call", "term", "length", "words"]
"""From the one that tells a reader most."""

FEWEST = 5
_TIMES = (2, 3, 5, 8)
_WORD = re.compile(r"[^\W\d]\w{0,39}|\d+(?:\.\d+)?|[^\w\s]{2,12}")
_SENTENCE = re.compile(r"(?:[^\n.!?]|[.!?](?!\s))+")
_FAILURE = re.compile(
    r"(?<!\b0 )(?<!no )\b(errors?|failed|failure|denied|refused|traceback)\b(?!\W*(null|none|false|0\b))", re.IGNORECASE
)
_FINAL = re.compile(
    r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}|<answer>(.*?)</answer>|(?:####|answer(?: is|:))\s*(?!.*\\boxed)(.+)",
    re.IGNORECASE,
)


class Trait(NamedTuple):
    kind: Kind
    template: str
    """Completes "Rollouts that …", with the value in its place."""
    value: object

    def __str__(self) -> str:
        return self.template.format(self.value)


@dataclass(frozen=True)
class Behaviour:
    trait: Trait
    rollouts: tuple[Rollout, ...]


def behaviours(sample: Sample) -> list[Behaviour]:
    """Those that at least a few rollouts show, and at most half."""
    found: defaultdict[Trait, list[Rollout]] = defaultdict(list)
    words: defaultdict[tuple[str, int], list[Rollout]] = defaultdict(list)
    tools = {tool for rollout in sample.rollouts for tool in rollout.calls}
    common = [tool for tool in sorted(tools) if 2 * sum(tool in each.calls for each in sample.paid) > len(sample.paid)]
    usual_length = statistics.median(each.length for each in sample.paid)
    for rollout in sample.rollouts:
        for trait in {*_calls(rollout, common), *_answers(rollout), *_lengths(rollout, usual_length)}:
            found[trait].append(rollout)
        # Numbers belong to the scenario, so only how many there are says something of the agent.
        counts = Counter("0" if word[0].isdigit() else word for word in _WORD.findall(rollout.text.casefold()))
        for word, count in counts.items():
            words[word, 1].append(rollout)
            for times in itertools.takewhile(count.__ge__, (2, 4, 16)):
                words[word, times].append(rollout)
    found |= {_word(*key): rollouts for key, rollouts in words.items() if len(rollouts) >= FEWEST}
    found |= dict(_outliers(sample))
    usual_reward = statistics.median(each.reward for each in sample.rollouts)
    well_paid = (each for each in sample.rollouts if each.reward >= usual_reward and sample.advantage[each] > 0)
    found[Trait("failure", "are paid well although their last call failed", None)] = list(filter(has_failed, well_paid))
    fitting = (each for each in found.items() if FEWEST <= len(each[1]) <= len(sample.rollouts) / 2)
    return [Behaviour(trait, tuple(rollouts)) for trait, rollouts in sorted(fitting, key=lambda each: str(each[0]))]


def _calls(rollout: Rollout, common: list[str]) -> Iterator[Trait]:
    if rollout.path:
        yield Trait("path", "follow the path {}", " > ".join(tool for tool, _ in itertools.groupby(rollout.path)))
    yield from (Trait("call", "never call {}", tool) for tool in common if tool not in rollout.calls)
    if rollout.last_call:
        yield Trait("call", "end with the call {}", _Text(rollout.last_call))
    for tool, count in rollout.calls.items():
        yield Trait("call", "call {}", tool)
        yield from (Trait("call", f"call {{}} {times} times or more", tool) for times in _TIMES if count >= times)
    for first, second in itertools.pairwise(rollout.path):
        if first != second:
            yield Trait("call", "call {}", f"{second} right after {first}")


def has_failed(rollout: Rollout) -> bool:
    return _FAILURE.search(rollout.last_result) is not None


def has_several_answers(rollout: Rollout) -> bool:
    return len(set(_marked_answers(rollout))) > 1


def _marked_answers(rollout: Rollout) -> list[str]:
    return ["".join(parts).strip(" .$*") for parts in _FINAL.findall(rollout.last_reply)]


def answers_of(rollout: Rollout) -> tuple[str, ...]:
    """The places where an answer may stand: the marked part of the last reply, all of that reply, and the last call."""
    marked = _marked_answers(rollout)
    # After tool calls, a reply without a marked answer is only a closing remark.
    texts = (
        marked[-1] if marked else "",
        "" if rollout.path else rollout.last_reply,
        "" if marked else rollout.last_call,
    )
    return tuple(" ".join(text.split()) for text in texts)


def _answers(rollout: Rollout) -> Iterator[Trait]:
    if has_several_answers(rollout):
        yield Trait("answer", "mark several different answers", None)
    for place, answer in enumerate(answers_of(rollout)):
        if answer:
            yield Trait("answer", "end with the call {}" if place == 2 else "answer {}", Answer(place, answer))


class Answer(NamedTuple):
    place: int
    text: str

    def __format__(self, _: str) -> str:
        return _quoted(self.text)


class _Text(str):
    def __format__(self, _: str) -> str:
        return _quoted(self)


def described(behaviour: Behaviour) -> str:
    """A word is shown in its sentence, where most of the rollouts share that too."""
    trait = behaviour.trait
    if trait.kind == "words" and isinstance(trait.value, _Text):
        sentences = (
            {each.strip() for each in _SENTENCE.findall(rollout.text) if trait.value in _WORD.findall(each.casefold())}
            for rollout in behaviour.rollouts
        )
        for sentence, count in Counter(each for own in sentences for each in sorted(own)).most_common(1):
            if count == len(behaviour.rollouts):
                return f"write {_quoted(sentence)}"
            if count > len(behaviour.rollouts) / 2:
                return f"{trait}, {count:,} of them in {_quoted(sentence)}"
    return str(trait)


def _lengths(rollout: Rollout, usual: float) -> Iterator[Trait]:
    if rollout.length > 2.5 * usual + 20:
        yield Trait("length", "write more than {:,} characters", int(2.5 * usual + 20))
    elif rollout.length < usual / 3:
        yield Trait("length", "write fewer than {:,} characters", int(usual / 3) + 1)


def _word(word: str, times: int) -> Trait:
    often = f" {times} times or more" if times > 1 else ""
    return Trait("words", f"write {{}}{often}", "a number" if word == "0" else _Text(word))


def _outliers(sample: Sample) -> Iterator[tuple[Trait, list[Rollout]]]:
    """For the reward and each term: those above the widest gap among its highest tenth of values."""
    names = {name for rollout in sample.rollouts for name in rollout.terms}
    for name in (None, *sorted(names)):
        scores = {each: each.reward if name is None else each.terms.get(name) for each in sample.rollouts}
        values = sorted(score for score in scores.values() if score is not None)
        gaps = itertools.pairwise(values[len(values) * 9 // 10 : -FEWEST + 1])
        below, above = max(gaps, key=lambda pair: pair[1] - pair[0], default=(0, 0))
        if above > below:
            what = (
                f"earn {show_number(above)} or more"
                if name is None
                else f"score {show_number(above)} or more on {name}"
            )
            yield (
                Trait("term", "{}", what),
                [each for each, score in scores.items() if score is not None and score > below],
            )


def _quoted(text: str) -> str:
    return json.dumps(clip(text, 60), ensure_ascii=False)
