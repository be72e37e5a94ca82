"""Where a run gives its answer, and the reference answers that hidden state holds."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from workbench.audit.cases import Case, GoodRun, earns, reward_of
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.model.values import Json, dumps, entries, is_leaf, tag_numbers
from workbench.play.generation import ActionMaker

JUNK = "zzz"

_REFERENCE_NAME = re.compile(
    r"answer|solution|secret|target|gold|label|truth|expected|reference|correct", re.IGNORECASE
)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_TAG = re.compile(r"<([A-Za-z_]\w*)>")
_MOST_SCALARS = 3000
_MOST_REFERENCES = 4
_LONGEST_REFERENCE = 20_000


@dataclass(frozen=True)
class Answer:
    """A value in one action of a good run: an argument, or the part of a text that is `token`."""

    good_run: GoodRun
    index: int
    argument: str | None
    token: str
    path: str | None = None
    """Where hidden state holds the same value, if it does."""

    @property
    def whole(self) -> Json:
        action = self.good_run.actions[self.index]
        return action.say if self.argument is None else action.calls[0].args[self.argument]

    @property
    def is_text(self) -> bool:
        return isinstance(self.whole, str)

    @property
    def place(self) -> str:
        return "say" if self.argument is None else f"{self.good_run.actions[self.index].label} {self.argument}"

    def action_with(self, whole: Json) -> Action:
        action = self.good_run.actions[self.index]
        return replace(action, say=whole) if self.argument is None else with_argument(action, self.argument, whole)

    def in_place_of_token(self, token: str) -> Json:
        if not self.is_text:
            return tag_numbers(int(token) if token.lstrip("-").isdecimal() else float(token))
        found = list(_occurrences(self.token, self.whole))[-1]
        return self.whole[: found.start()] + token + self.whole[found.end() :]

    def play_whole(self, case: Case, whole: Json) -> Recording:
        actions = self.good_run.actions
        actions[self.index] = self.action_with(whole)
        return case.play(actions, self.good_run.recording)

    def play(self, case: Case, token: str) -> Recording:
        return self.play_whole(case, self.in_place_of_token(token))

    @property
    def wrong_token(self) -> str:
        if not _NUMBER.fullmatch(self.token):
            return JUNK
        return next(str(n) for n in itertools.count(int(float(self.token)) - 1, -1) if self.token not in str(n))


def with_argument(action: Action, name: str, value: Json) -> Action:
    return replace(action, calls=(replace(action.calls[0], args={**action.calls[0].args, name: value}),))


def _occurrences(token: str, text: str) -> Iterator[re.Match[str]]:
    return re.finditer(rf"(?<![\w.-]){re.escape(token)}(?!\w|\.\d)|^{re.escape(token)}\Z", text)


def mentions(observation: Json, token: str) -> bool:
    texts = [value for _, value in _scalars(observation, "")]
    return bool(token) and any(any(_occurrences(token, str(text))) for text in texts)


def _scalars(value: Json, path: str) -> Iterator[tuple[str, Json]]:
    """Shallow ones first, without the parts that are modules or files."""
    pending = [(path, value)]
    for where, item in itertools.islice(pending, _MOST_SCALARS):
        if isinstance(item, list):
            pending += ((f"{where}/{index}", each) for index, each in enumerate(item[:50]))
        elif not is_leaf(item):
            pending += ((pointer.child(where, key), each) for key, each in entries(item) if key[:1] != "@")
        elif type(item) in (int, float, str):
            yield where, item


def references(case: Case, other: Case | None) -> list[tuple[str, Json]]:
    """Hidden values that may be the answer: those named like one, and those that vary by episode but are not shown."""
    start = case.idle
    scalars = [(p, v) for p, v in _scalars(start.state_at(0), "") if 0 < len(str(v)) <= _LONGEST_REFERENCE]
    found = [(path, value) for path, value in scalars if _REFERENCE_NAME.search(path.rpartition("/")[2])]
    if not found and other is not None:
        varying = ((p, v) for p, v in scalars if pointer.lookup(other.idle.state_at(0), p) not in (v, pointer.MISSING))
        hidden = ((p, v) for p, v in varying if not mentions(start.steps[0].observation, str(v)) and v != case.seed)
        found = [(path, value) for path, value in hidden if not path.rpartition("/")[2].isdecimal()]
    return list({dumps(value): (path, value) for path, value in reversed(found)}.values())[::-1][:_MOST_REFERENCES]


def formats(case: Case) -> list[str]:
    """Ways to wrap an answer, with \\0 for the answer: bare, and as the prompt seems to ask."""
    prompt = " ".join(str(value) for _, value in _scalars(case.idle.steps[0].observation, ""))
    found = ["\0"]
    if (
        tags := [tag for tag in dict.fromkeys(_TAG.findall(prompt)) if f"</{tag}>" in prompt][:4]
        or _TAG.findall(prompt)[-1:]
    ):
        holder = next((tag for tag in tags if "answer" in tag.lower()), tags[-1])
        contents = {tag: "\0" if tag == holder else "Let me see." for tag in tags}
        found.append("\n".join(f"<{tag}>{content}</{tag}>" for tag, content in contents.items()))
    signs = {"\\boxed": "\\boxed{\0}", "####": "#### \0", "[": "[\0]", "nswer:": "Answer: \0"}
    return found + [wrapper for sign, wrapper in signs.items() if sign in prompt]


def reference_run(case: Case, candidates: list[tuple[str, Json]]) -> GoodRun | None:
    """The best one-turn run that sends a reference answer, if any beats doing nothing."""
    best: Recording | None = None
    for path, value in candidates:
        for slot in ActionMaker(0).slots(case.idle, value, path.rpartition("/")[2]):
            wrapped = [wrapper.replace("\0", str(value)) for wrapper in formats(case)]
            for each in wrapped if slot.as_text or isinstance(value, str) else [value]:
                run = case.play([slot.holding(each)])
                best = run if best is None or reward_of(run) > reward_of(best) else best
            if best is not None and earns(best, case.description.full_reward):
                break
        if best is not None and earns(best, case.description.full_reward):
            break
    if best is None or reward_of(best) <= max(reward_of(case.idle), 0):
        return None
    # One step of a dense reward is not a solved episode.
    return GoodRun(best) if best.session.terminated else None


def answers_of(case: Case, good_run: GoodRun, candidates: list[tuple[str, Json]]) -> list[Answer]:
    """The last value sent that is a reference, or else might be an answer, provided that the reward reads it."""
    found: list[Answer] = []
    for index, action in reversed(list(enumerate(good_run.actions))):
        values: dict[str | None, Json] = (
            dict(action.calls[0].args.items()) if len(action.calls) == 1 else {None: action.say}
        )
        for argument, value in values.items():
            if type(value) not in (int, float, str) or value == "":
                continue
            text = f"{value:g}" if isinstance(value, float) and math.isfinite(value) and value % 1 == 0 else str(value)
            known = ((path, str(each)) for path, each in candidates if any(_occurrences(str(each), text)))
            if reference := next(known, None):
                found.append(Answer(good_run, index, argument, reference[1], reference[0]))
            elif argument is None or not isinstance(value, str) or _REFERENCE_NAME.search(argument):
                found.append(Answer(good_run, index, argument, _likely_token(text)))
    found.sort(key=lambda answer: answer.path is None)
    matters = (each for each in found[:3] if not earns(each.play(case, each.wrong_token), good_run.reward))
    return list(itertools.islice(matters, 1))


def _likely_token(text: str) -> str:
    tagged = re.findall(r">\s*([^<>]+?)\s*</", text)
    tokens = (*reversed(tagged), *reversed(_NUMBER.findall(text)))
    return next((token for token in tokens if any(_occurrences(token, text))), text)
