"""Inspect's logs. A `.json` log is one row, and `rows.py` gives a row like it for each sample of an `.eval` log."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from workbench.formats.rollouts.labels import Place, is_finite, label
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import Rollout, ended, part, steps_of, tools_of
from workbench.model.errors import InputError
from workbench.model.step import StepError, Term
from workbench.model.text import clip

Fields = dict[str, Any]

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_ATTACHMENT = "attachment://"


def is_log(row: Fields) -> bool:
    return isinstance(row.get("eval"), dict) and "task" in row["eval"]


def samples_in(log: Fields) -> Iterator[Callable[[], Rollout]]:
    if not log.get("samples"):
        raise InputError("It is an Inspect log with no samples. Run the task without --no-log-samples.")
    return (partial(_sample, each, log) for each in part(log, "samples", list))


def _sample(sample: Fields, log: Fields) -> Rollout:
    run, events, attachments = log["eval"], part(sample, "events", list), part(sample, "attachments", dict)
    written = _attached(sample.get("messages") or sample["input"], attachments)
    written = [{"role": "user", "content": written}] if isinstance(written, str) else written
    context = max((at for at, each in enumerate(written, 1) if each.get("source") == "input"), default=0)
    scores, name = part(sample, "scores", dict), label(sample["id"])
    terms = {key: term for scorer, score in scores.items() for key, term in _terms(scorer, score)}
    main = _headline(log, list(terms))
    offered: list[Any] = next(
        (each["tools"] for each in events if each.get("event") == "model" and each.get("tools")), []
    )
    return Rollout(
        "inspect",
        [sample.get("uuid") or run.get("run_id"), run["task"], name, sample.get("epoch"), [*map(repr, terms.values())]],
        ended(
            steps_of(chat_messages(list(map(_message, written))), context),
            terms[main].score if main in terms else None,
            terms=list(terms.values()),
            error=_error(sample, events),
            truncated=bool(sample.get("limit")),
            info={key: sample.get(key) for key in ("target", "epoch", "limit", "metadata", "store")},
        ),
        run["task"],
        name,
        model=run.get("model"),
        tools=tools_of(_attached(offered, attachments)),
        notes=(f"Inspect has no total of several scores. The reward shown is {terms[main].name}.",)
        if len(terms) > 1 and main in terms
        else (),
        place=Place(group=f"{name} in {run.get('task_id') or run['task']}"),
    )


def _attached(value: Any, attachments: Fields) -> Any:
    """A log keeps each long text once, and refers to it."""
    if isinstance(value, dict):
        return {key: _attached(each, attachments) for key, each in value.items()}
    if isinstance(value, list):
        return [_attached(each, attachments) for each in value]
    is_reference = isinstance(value, str) and value.startswith(_ATTACHMENT)
    return attachments.get(value.removeprefix(_ATTACHMENT), value) if is_reference else value


def _message(message: Fields) -> Fields:
    role, content = message["role"], message.get("content")
    if role == "tool":
        error = part(message, "error", dict)
        result = error.get("message") if error else content
        return {"role": role, "content": result, "tool_call_id": message.get("tool_call_id"), "is_error": bool(error)}
    calls = [
        {"id": call.get("id"), "name": call["function"], "arguments": call.get("arguments")}
        for call in part(message, "tool_calls", list)
    ]
    others = []  # Such as a search that the provider ran, which is kept in the step's info.
    if role == "assistant" and isinstance(content, list):
        others = [each for each in content if each.get("type") not in ("text", "reasoning")]
        content = [each for each in content if each not in others]
    return {"role": role, "content": content, "tool_calls": calls, "other_content": others}


def _terms(scorer: str, score: Fields) -> Iterator[tuple[tuple[str, str], Term]]:
    """Each under its scorer and its score's name, as Inspect's results have them."""
    value, reason = score.get("value"), clip(str(score.get("explanation") or ""), 2000)
    for key, each in value.items() if isinstance(value, dict) else [(scorer, value)]:
        name, number = f"{scorer}.{key}" if isinstance(value, dict) else scorer, _number(each)
        unknown = Term(name, None, status="not_evaluated", reason=f"Its value is {clip(repr(each), 80)}. {reason}")
        yield (scorer, key), unknown if number is None else Term(name, number, reason=reason)


def _number(value: Any) -> float | None:
    """As Inspect's `value_to_float`, except that it would give 0 for what is no number."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = _GRADES[value] if value in _GRADES else float(_WORDS.get(value.lower(), value))
    return float(value) if is_finite(value) else None


def _headline(log: Fields, keys: list[tuple[str, str]]) -> tuple[str, str] | None:
    """The score that the log leads with. No other stands in where a sample lacks it."""
    named = part(part(log, "results", dict), "headline", dict)
    scorers = (each["name"] for each in part(log["eval"], "scorers", list))
    # The samples' keys leave out the package's name.
    scorer = str(named.get("scorer") or next(scorers, keys[0][0] if keys else "")).rpartition("/")[2]
    own = [key for key in keys if key[0].rpartition("/")[2] == scorer]
    return next((key for key in own if key[1] == named.get("score")), next(iter(own), None))


def _error(sample: Fields, events: list[Fields]) -> StepError | None:
    if not (error := part(sample, "error", dict)):
        return None
    in_scoring = not sample.get("scores") and any(each.get("type") in ("scorers", "scorer") for each in events)
    return StepError("grader" if in_scoring else "crash", str(error.get("message")), part(error, "traceback", str))
