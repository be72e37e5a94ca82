"""One episode as another tool saved it, and the steps that its chat messages stand for."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.formats.chat import as_text, call_of
from workbench.formats.rollouts.blocks import decoded, filled
from workbench.formats.rollouts.labels import Place, label
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.errors import InputError
from workbench.model.messages import Message
from workbench.model.step import ErrorKind, Step, StepError, Term
from workbench.model.text import clip
from workbench.model.values import Json, brief, tag_numbers

_SCENARIO_KEYS = ("scenario", "scenario_id", "example_id", "task_id")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_FAILURES: dict[str, ErrorKind] = {"grader_error": "grader", "env_error": "crash", "timeout": "timeout"}
_OUTAGE = re.compile("Model|Infra|Sandbox|Tunnel|API|Connection|Timeout|RateLimit")
"""Failures of a service. The score of such an episode says nothing of the agent."""
_ABOUT_GRADING = re.compile(r"rubric|reward|judge|scor(e|ing)|grad(er|ing)", re.IGNORECASE)


@dataclass(frozen=True)
class Rollout:
    format: str
    source: Any
    """The file's data for it. Its id is made from this, so that a second import finds it."""
    steps: list[Step]
    environment: str | None = None
    scenario: str | None = None
    seed: int = 0
    model: str | None = None
    tools: tuple[Tool, ...] = ()
    seats: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    place: Place = field(default_factory=Place)
    tags: tuple[str, ...] = ()
    key: str | None = None
    """Its own id, where the writer saves one rollout in several forms."""


def part(holder: dict[str, Any], key: str, kind: type) -> Any:
    """The value under that key, or an empty one of its kind. Datasets often hold a nested value as JSON text."""
    value = holder.get(key)
    if isinstance(value, str) and kind is not str and value[:1] in ("[", "{"):
        value = json.loads(value)
    if value is not None and not isinstance(value, kind):
        expected = {"list": "a list", "dict": "an object", "str": "text"}[kind.__name__]
        raise InputError(f"'{key}' must be {expected}, not {type(value).__name__}.")
    return kind() if value is None else value


def listed_messages(row: dict[str, Any], key: str) -> list[Any]:
    """Empty where it is plain text, as for a base model. Datasets may hold messages as JSON text."""
    listed = decoded(row[key])
    if isinstance(listed, list) and any(isinstance(each, dict) and "role" in each for each in listed):
        return listed
    return [] if isinstance(row[key], str) else list(part(row, key, list))


def start_of(*holders: dict[str, Any]) -> tuple[str | None, int]:
    """The scenario and seed that the first of these names."""
    names = (label(holder.get(key)) for holder in holders for key in _SCENARIO_KEYS)
    seeds = (label(holder.get("seed")).strip() for holder in holders)
    return next(filter(None, names), None), next((int(seed) for seed in seeds if seed.isdecimal()), 0)


def tools_of(definitions: Sequence[Any]) -> tuple[Tool, ...]:
    tools = []
    for definition in map(decoded, definitions):
        if not isinstance(definition, dict):
            raise InputError(f"A tool must be an object, not {type(definition).__name__}.")
        several = definition.get("functionDeclarations") or definition.get("function_declarations")
        for each in map(filled, several or [definition.get("function") or definition.get("toolSpec") or definition]):
            schema = part(each, next((key for key in _SCHEMA_KEYS if key in each), ""), dict)
            if each.get("name"):
                schema = schema["json"] if schema.keys() == {"json"} else schema
                tools.append(Tool(str(each["name"]), str(each.get("description") or ""), tag_numbers(schema)))
    return tuple(tools)


def steps_of(messages: Sequence[Message], context: int = 0, seats: Sequence[str] = ()) -> list[Step]:
    """Of what `chat_messages` gives, each assistant message after the first `context` messages is a turn.

    `seats` says whose, in order.
    """
    turns: list[Message] = [{}]
    seen: list[list[Message]] = [[]]
    for position, message in enumerate(messages):
        if message["role"] == "assistant" and position >= context:
            turns.append(message)
            seen.append([])
        else:
            seen[-1].append(message)
    steps = []
    for index, (turn, answers) in enumerate(zip(turns, seen, strict=True)):
        answers = _in_order(answers, [call["id"] for call in turn.get("tool_calls", ())])
        failed = [tag_numbers(each["content"]) for each in answers if index and each.get("is_error")]
        steps.append(
            Step(
                index,
                _action(turn, seats[index - 1] if seats else None) if turn else None,
                _observation(answers),
                error=StepError("refusal", clip(as_text(failed[0]), 2000)) if failed else None,
                seat=seats[index] if index < len(seats) else None,
                info={key: tag_numbers(turn[key]) for key in ("reasoning", "extra") if turn.get(key)} or None,
            )
        )
    return steps


def _action(turn: Message, seat: str | None) -> Action:
    calls = tuple(call_of(each["function"]["name"], each["function"]["arguments"]) for each in turn["tool_calls"])
    return Action(say=text_of(turn["content"]) or (None if calls else ""), calls=calls, seat=seat)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(text_of(each["text"] if isinstance(each, dict) and "text" in each else each) for each in content)
    return content or "" if content is None or isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def _in_order(messages: list[Message], call_ids: list[Any]) -> list[Message]:
    """Puts results in the order of their calls. An empty result fills in for a missing one that others follow."""
    results: list[Message | None] = [None] * len(call_ids)
    for message in (each for each in messages if each["role"] == "tool"):
        free = (at for at, name in enumerate(call_ids) if name == message["tool_call_id"] and results[at] is None)
        if (at := next(free, None)) is None:
            return messages
        results[at] = message
    while results and results[-1] is None:
        results.pop()
    others = [each for each in messages if each["role"] != "tool"]
    return [*(each or {"role": "tool", "content": None} for each in results), *others]


def _observation(messages: list[Message]) -> Json:
    """As the hosts of chat frameworks give it: a lone message is its content."""
    plain = [
        {"role": each["role"], "content": each["content"]}
        | ({"tool_calls": each["tool_calls"]} if each.get("tool_calls") else {})
        for each in messages
    ]
    if len(plain) == 1 and plain[0]["role"] in ("user", "tool"):
        return tag_numbers(plain[0]["content"])
    return tag_numbers(plain) or None


def number_of(value: Any, name: str = "reward") -> float | None:
    """None only for null. It may be NaN or infinite."""
    try:
        return None if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"'{name}' must be a number, not {brief(tag_numbers(value), 40)}.") from None


def failure_in(metadata: dict[str, Any]) -> StepError | None:
    """What our own exports say of an episode that failed, which neither chat nor ART has a place for."""
    kind = _FAILURES.get(str(metadata.get("outcome")))
    return kind and StepError(kind, str(metadata.get("error") or f"The file says {metadata['outcome']}."))


def row_error(error: Any, scored: bool = False) -> StepError | None:
    """A row's `error` column. `scored` says that the framework graded what was played up to the error."""
    error = decoded(error)
    if not error or (isinstance(error, dict) and not filled(error)):
        return None
    if isinstance(error, dict):
        text = str(error.get("error_chain_repr") or error.get("message") or error)
        name = str(error.get("error") or error.get("type") or text)
    else:
        text = str(error)
        name = re.split(r"[:(]", text)[0]
    if _ABOUT_GRADING.search(name):
        return StepError("grader", text)
    return StepError("refusal" if scored and not _OUTAGE.search(name) else "crash", text)


def ended(
    steps: list[Step],
    reward: float | None,
    *,
    terms: Sequence[Term] = (),
    error: StepError | None = None,
    truncated: bool = False,
    info: dict[str, Any] | None = None,
) -> list[Step]:
    """The steps, with the ending on the last. Without `terms`, the reward is its own one term."""
    last = steps[-1]
    kept = tag_numbers({key: value for key, value in (info or {}).items() if value not in (None, "", {}, [])})
    if reward is not None and not math.isfinite(reward):
        reward, error = None, error or StepError("grader", f"The reward is {reward}, not a finite number.")
    if error is not None and error.fatal:
        kept |= {} if reward is None else {"reward_in_file": reward}
        reward, terms = None, ()
    if error is not None and error.kind == "grader" and all(term.status == "ok" for term in terms):
        terms = [Term("reward", None, status="error", reason=error.message, error=error), *terms]
    elif not terms and reward is not None:
        terms = [Term("reward", reward, contribution=reward)]
    ending = replace(
        last,
        reward=reward,
        terms=tuple(terms),
        error=error or last.error,
        terminated=not truncated and not (error and error.fatal),
        truncated=truncated,
        info={**(last.info or {}), **kept} or None,
    )
    return [*steps[:-1], ending]
