"""Where a run gives its answer, and how to send another in its place."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from workbench.audit.answering.programs import code_in
from workbench.audit.answering.reading import (
    NUMBER,
    as_ratio,
    final_answer,
    marked_answer,
    number_in,
    occurrences,
    structure_in,
    text_of,
    typed_like,
)
from workbench.audit.answering.variants import JUNK as JUNK
from workbench.audit.answering.variants import other_than
from workbench.audit.cases import Case, GoodRun, earns
from workbench.model import pointer, schema
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.model.values import Json, entries, is_leaf, tag_numbers, untag
from workbench.play.crashes import breaks_reply_schema, fits

_ANSWER_NAME = re.compile(
    r"answer|submit|solution|result|output|label|guess|choice|predict|response|reply", re.IGNORECASE
)
_MOST_SCALARS = 3000
_MOST_ANSWERS = 3
_LONG_SOLUTION = 40


@dataclass(frozen=True)
class Answer:
    """A value in one action of a good run: an argument, or the part of a text that is `token`."""

    good_run: GoodRun
    index: int
    argument: str | None
    token: str
    """An argument that is not text is written as JSON."""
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
    def is_in_json(self) -> bool:
        """Whether it is a part of a reply that is JSON."""
        return self.is_text and self.whole != self.token and isinstance(structure_in(self.whole), dict)

    @property
    def is_enclosed(self) -> bool:
        """Whether a box or a pair of tags shows where it ends."""
        return self.is_text and bool(re.search(rf"[{{>]\s*{re.escape(self.token)}\s*(}}|</)", self.whole))

    @property
    def is_given_as_one(self) -> bool:
        """Whether it is said, or sent under a name such as `answer`. An amount or a move may have many right values."""
        return self.argument is None or bool(_ANSWER_NAME.search(self.place))

    @property
    def place(self) -> str:
        return "say" if self.argument is None else f"{self.good_run.actions[self.index].label} {self.argument}"

    @property
    def wrong_token(self) -> str:
        return other_than(self.token)

    def action_with(self, whole: Json) -> Action:
        action = self.good_run.actions[self.index]
        return replace(action, say=whole) if self.argument is None else with_argument(action, self.argument, whole)

    def in_place_of_token(self, token: str) -> Json:
        if not self.is_text:
            return tag_numbers(typed_like(self.whole, token))
        found = list(occurrences(self.token, self.whole))[-1]
        before, after = self.whole[: found.start()], self.whole[found.end() :]
        return before + (text_of([token])[2:-2] if self.is_in_json and before.endswith('"') else token) + after

    def play_whole(self, case: Case, whole: Json) -> Recording:
        return case.play(self.good_run.with_step(self.index, self.action_with(whole)), self.good_run.recording)

    def play(self, case: Case, token: str) -> Recording:
        return self.play_whole(case, self.in_place_of_token(token))

    def allows(self, case: Case, whole: Json) -> bool:
        """Whether the schema that binds it, if any, lets a model send that."""
        action = self.action_with(whole)
        if self.argument is None:
            return not breaks_reply_schema(case.description, action)
        tools = (tool for tool in self.good_run.recording.tools_at(self.index) if tool.name == action.calls[0].tool)
        return all(fits(untag(action.calls[0].args), tool.input_schema) for tool in tools)


def with_argument(action: Action, name: str, value: Json) -> Action:
    return replace(action, calls=(replace(action.calls[0], args={**action.calls[0].args, name: value}),))


def mentions(observation: Json, token: str) -> bool:
    return bool(token) and any(any(occurrences(token, str(text))) for _, text in scalars(observation))


def scalars(value: Json, with_lists: bool = False) -> Iterator[tuple[str, Json]]:
    """With their paths, shallow ones first, and without the parts that are modules or files."""
    pending = [("", value)]
    for where, item in itertools.islice(pending, _MOST_SCALARS):
        if isinstance(item, list):
            yield from [(where, item)] * (with_lists and not any(isinstance(each, dict) for each in item))
            pending += ((f"{where}/{index}", each) for index, each in enumerate(item[:50]))
        elif not is_leaf(item):
            pending += ((pointer.child(where, key), each) for key, each in entries(item) if key[:1] != "@")
        elif type(item) in (int, float, str):
            yield where, item


def readings(key: Json) -> list[Any]:
    """What a hidden value may say that the answer is, the likeliest first."""
    value = plain(key)
    if isinstance(value, list):
        are_flat = value and not any(isinstance(item, (list, dict)) for item in value)
        return [value, *([", ".join(map(str, value)), value[0]] if are_flat else [])]
    if isinstance(value, str) and (final := final_answer(value)):
        return [final, value] if len(value) > _LONG_SOLUTION else [value, final]
    return [value]


def plain(value: Json) -> Any:
    """As JSON can hold it: sets, tuples and arrays become lists."""
    value = untag(value)
    if isinstance(value, dict) and (tag := next((tag for tag in ("$array", "$value") if tag in value), None)):
        return plain(value[tag])
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items() if not str(key).startswith("$")}
    if isinstance(value, (set, frozenset)):
        return sorted(map(plain, value), key=text_of)
    return list(map(plain, value)) if isinstance(value, (list, tuple)) else value


def answers_in(good_run: GoodRun, candidates: list[tuple[str, Json]]) -> list[Answer]:
    """The values sent that are references, the last first, and then those that might be answers."""
    found: list[Answer] = []
    keys = [(path, reading) for path, key in candidates for reading in readings(key)]
    for index, action in reversed(list(enumerate(good_run.actions))):
        values: dict[str | None, Json] = (
            dict(action.calls[0].args.items()) if len(action.calls) == 1 else {None: action.say}
        )
        for argument, value in values.items():
            if value in (None, ""):
                continue
            known = _references_in(untag(value), keys)
            found += (Answer(good_run, index, argument, token, path) for token, path in known.items())
            guess = Answer(good_run, index, argument, _likely_token(untag(value)))
            found += [guess] * (not known and (guess.is_given_as_one or not guess.is_text))
    return sorted(found, key=lambda answer: answer.path is None)


def _references_in(sent: Any, keys: list[tuple[str, Any]]) -> dict[str, str]:
    """Each as it is spelled there, with its path. Only JSON is taken to hold more than one."""
    text, found = text_of(sent), dict[str, str]()
    for path, key in keys:
        if not isinstance(sent, str):
            token = text if key == sent or text_of(key) == text else ""
        elif isinstance(key, (list, dict)):
            spelled = (match[0] for match in re.finditer(r"(?s)\[.*\]|\{.*\}", text))
            token = next((each for each in spelled if structure_in(each) == key), "")
        else:
            spellings = (text_of(key).strip(), str(key), f"{key:g}" if isinstance(key, float) else "")
            token = next((each for each in spellings if each and any(occurrences(each, text))), "")
            if not token and (value := number_in(as_ratio(spellings[0]))) is not None:
                final = final_answer(text) or text
                token = final if number_in(as_ratio(final)) == value else ""
        if isinstance(listed := structure_in(text), list) and len(listed) > 1 and token in map(text_of, listed):
            continue  # The answer is the list, and not one of its items.
        if token and path not in found.values() and any(occurrences(token, text)):
            found.setdefault(token, path)
    return found if isinstance(structure_in(text), dict) and text not in found else dict(list(found.items())[:1])


def _likely_token(sent: Any) -> str:
    if not isinstance(sent, str):
        return text_of(sent)
    is_sentence = re.search(r"[^\W\d]{2,} ", sent) and structure_in(sent) is None
    # A block may be only the working, before an answer that is marked.
    code = None if marked_answer(sent.rpartition("```")[2]) else code_in(sent)
    tokens = (code, final_answer(sent), *(NUMBER.findall(sent)[-1:] if is_sentence else ()))
    return next((token for token in tokens if token and any(occurrences(token, sent))), sent)


def answers_of(case: Case, good_run: GoodRun, candidates: list[tuple[str, Json]]) -> list[Answer]:
    """Those that the reward reads: each field of a reply in JSON, and otherwise the likeliest."""
    found: list[Answer] = []
    for answer in answers_in(good_run, candidates)[:_MOST_ANSWERS]:
        if found and not answer.is_in_json:
            break
        if wrong_run(case, answer):
            found.append(answer)
    return found


def wrong_run(case: Case, answer: Answer) -> Recording | None:
    """The good run with a plainly wrong answer. None if that earns as much."""
    far = other_than(re.sub(r"\d+", r"9\g<0>3", answer.token))  # A near miss may be within a tolerance.
    for token in dict.fromkeys((answer.wrong_token, far, *_other_choices(case, answer))):
        whole = answer.in_place_of_token(token)
        if answer.allows(case, whole) and not earns(run := answer.play_whole(case, whole), answer.good_run.reward):
            return run
    return None


def _other_choices(case: Case, answer: Answer) -> Iterator[str]:
    action = answer.good_run.actions[answer.index]
    called = (tool.input_schema for tool in case.description.tools if action.calls and tool.name == action.label)
    for root in filter(None, (case.description.reply_schema if answer.argument is None else None, *called)):
        for listed in (list(map(text_of, schema.choices(part, root))) for part in schema.properties(root).values()):
            yield from [each for each in listed if each != answer.token][:1] if answer.token in listed else ()
