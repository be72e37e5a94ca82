"""verifiers' saved runs: v0's results.jsonl and v1's traces.jsonl, which prime-rl writes too."""

from __future__ import annotations

import json
import math
import re
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.formats.rollouts.labels import GROUP_KEYS, STEP_KEYS, model_of, place_of, terms_in
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import (
    Rollout,
    ended,
    listed_messages,
    number_of,
    part,
    row_error,
    start_of,
    steps_of,
    tools_of,
)
from workbench.model.errors import InputError
from workbench.model.messages import Message
from workbench.model.step import StepError, Term
from workbench.model.text import read_text

RUN_FILE = "metadata.json"
_READ_COLUMNS = ("prompt", "completion", "reward", "metrics", "error", "tool_defs", "oai_tools")
_NOT_SCORES = ("id", "example_id", "seed", "answer", "task", "advantage", "generation_ms", "scoring_ms", "total_ms")
_RUN_SETTINGS = ("env_args", "sampling_args", "max_tokens", "temperature", "date", "time")
_V0_LIMITS = ("timeout_reached", "prompt_too_long", "max_total_completion_tokens_reached")
_V1_LIMITS = ("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens", "compaction_failed")
_EVALS = "Episodes of evaluation are in the run too, with the tag `eval`. For training alone, import the train folders."
_HIDDEN_CRASHES = "verifiers v0 saves a reward function that raised as a score of 0. Only a replay tells them apart."


def run_of(results: Path) -> dict[str, Any]:
    """What v0 saves beside its results. It only gives names, so the rows are read without it too."""
    try:
        run = json.loads(read_text(results.with_name(RUN_FILE)))
    except (InputError, ValueError, RecursionError):
        return {}
    return run if isinstance(run, dict) else {}


def is_result(row: dict[str, Any]) -> bool:
    return "prompt" in row and "completion" in row


def read_result(row: dict[str, Any], run: dict[str, Any]) -> Rollout:
    prompt, completion = _messages(row, "prompt", "user"), _messages(row, "completion", "assistant")
    steps, reward = steps_of(prompt + completion, len(prompt)), number_of(row.get("reward"))
    metrics = part(row, "metrics", dict) or _score_columns(row, run)
    stop = str(row.get("stop_condition") or "")
    ran_out = stop == "max_turns_reached" and len(steps) > 2  # Every single-turn episode ends that way.
    info = {key: value for key, value in row.items() if key not in _READ_COLUMNS and key not in metrics}
    settings = {key: run[key] for key in _RUN_SETTINGS if run.get(key) not in (None, {})}
    return Rollout(
        "verifiers-v0",
        row,
        ended(
            steps,
            reward,
            terms=terms_in(reward, {**row, "metrics": metrics, "info": None}),
            error=row_error(row.get("error"), scored=reward is not None and len(steps) > 1),
            truncated=bool(row.get("is_truncated")) or ran_out or stop in _V0_LIMITS,
            info={**info, "metrics": metrics, "run_settings": settings},
        ),
        run.get("env_id") or run.get("env"),
        *start_of(row, {"example_id": row.get("id")}),
        model=run.get("model") or model_of({**row, "info": None}),
        place=place_of(row),
        tools=tools_of(part(row, "tool_defs", list) or part(row, "oai_tools", list)),
        notes=(_HIDDEN_CRASHES,),
    )


def _score_columns(row: dict[str, Any], run: dict[str, Any]) -> dict[str, Any]:
    """Older releases have no `metrics`, and give each reward function a column."""
    others = (*_READ_COLUMNS, *_NOT_SCORES, *STEP_KEYS, *GROUP_KEYS, *part(run, "state_columns", list))
    return {key: value for key, value in row.items() if type(value) in (int, float) and key not in others}


def _messages(row: dict[str, Any], key: str, role: str) -> list[Message]:
    listed = listed_messages(row, key)
    return chat_messages([{"role": role, "content": row[key]}] if isinstance(row[key], str) and not listed else listed)


def is_episode(row: dict[str, Any]) -> bool:
    return "traces" in row or ("nodes" in row and "rewards" in row)


def part_of_run(traces: Path) -> dict[str, Any]:
    """prime-rl saves each episode in KIND/all, and those that it trained on again in KIND/effective."""
    folder = traces.absolute().parent
    return {"kind": folder.parent.name} if folder.name in ("all", "effective") else {}


def read_episode(row: dict[str, Any], saved: dict[str, Any]) -> Rollout:
    """An episode, or a bare trace. Each of several roles is a seat, and their turns go in order of time."""
    traces = part(row, "traces", list) if "traces" in row else [row]
    if newer := [trace["version"] for trace in traces if trace.get("version", 1) != 1]:
        raise InputError(f"Its trace has version {newer[0]}, and this release reads version 1.")
    roles: dict[str, list[dict[str, Any]]] = {}
    for trace in traces:
        roles.setdefault(str(part(trace, "agent", dict).get("name") or "agent"), []).append(trace)
    seats = tuple(roles) if len(roles) > 1 else ()
    turns = [(*turn, role) for role, own in roles.items() for trace in own for turn in _turns(trace)]
    if len(traces) > 1:
        turns.sort(key=lambda turn: turn[0])
    messages = [message for _, exchange, _ in turns for message in exchange]
    if len(traces) == 1:
        messages += _unanswered(traces[0])
    context = len(turns[0][1]) - 1 if turns else len(messages)
    prompt = chat_messages(messages[:context])
    steps = steps_of(prompt + chat_messages(messages[context:]), len(prompt), [t[2] for t in turns if seats])

    error = _v1_error(row, traces)
    terms = [term for role, own in roles.items() for term in _terms(own, role if seats else None, error)]
    paid = {role: statistics.fmean(map(_reward, own)) for role, own in roles.items()}
    if not all(map(math.isfinite, paid.values())):
        paid, error = {}, error or StepError("grader", "A reward is not a finite number.")
    if error is None and any(term.score is None for term in terms):
        paid = {}  # A sum that leaves out an unknown score is not the reward.
    first = traces[0] if traces else {}
    data = part(part(row, "task", dict), "data", dict)
    steps = ended(
        steps,
        next(iter(paid.values()), None) if terms or error else None,
        terms=terms,
        error=error,
        truncated=any(map(_is_truncated, traces)),
        info={key: first.get(key) for key in ("stop_condition", "info")}
        | {"metrics": part(first, "metrics", dict), "task": data},
    )
    if seats and steps[-1].reward is not None:
        steps[-1] = replace(steps[-1], rewards=paid)
    run, group = (row[key] if isinstance(row.get(key), dict) else {"id": row.get(key)} for key in ("run", "group"))
    work = part(run, "work", dict)
    place = place_of({"group": group.get("id")}, work, run, row, first)
    is_eval = (work.get("type") or saved.get("kind")) == "eval"
    return Rollout(
        "verifiers-v1",
        row,
        steps,
        part(row, "env", dict).get("id"),
        None if data.get("idx") is None else str(data["idx"]),
        model=part(part(first, "agent", dict), "config", dict).get("model"),
        tools=tools_of(part(first, "tools", list)),
        seats=seats,
        notes=(_EVALS,) if is_eval else (),
        place=place,
        tags=("eval",) if is_eval else (),
        key=f"{row['id']} {place.train_step}" if row.get("id") and (work or saved) else None,
    )


def _turns(trace: dict[str, Any]) -> Iterator[tuple[float, list[Message]]]:
    """Each sampled message with its time, after the messages that were new to the model."""
    nodes, shown, is_first = part(trace, "nodes", list), set[int](), True
    for position, node in enumerate(nodes):
        if not node.get("sampled"):
            continue
        new, at = [], node.get("parent")
        while at is not None and at not in shown:
            shown.add(at)
            if nodes[at]["message"]["role"] == "assistant" and not is_first:
                break  # A rewritten history repeats the model's earlier turns, which it did not take twice.
            new.append(nodes[at]["message"])
            at = nodes[at].get("parent")
        shown.add(position)
        is_first = False
        yield float(node.get("timestamp") or 0), [*reversed(new), node["message"]]


def _unanswered(trace: dict[str, Any]) -> list[Message]:
    nodes = part(trace, "nodes", list)
    last = max((at for at, node in enumerate(nodes) if node.get("sampled")), default=-1)
    return [node["message"] for node in nodes[last + 1 :] if last < 0 or node["message"]["role"] != "assistant"]


def _scores(trace: dict[str, Any]) -> Iterator[tuple[str, float | None, float]]:
    for name, reward in part(trace, "rewards", dict).items():
        if isinstance(reward, dict):
            score = number_of(reward.get("score"), name)  # verifiers writes NaN as null.
            yield name, math.nan if score is None else score, float(reward.get("weight", 1.0))
        else:
            yield name, number_of(reward, name), 1.0


def _reward(trace: dict[str, Any]) -> float:
    return sum((score * weight for _, score, weight in _scores(trace) if score is not None), 0.0)


def _terms(traces: list[dict[str, Any]], seat: str | None, error: StepError | None) -> Iterator[Term]:
    """If one reward function raises, none has a score, and the file does not say which one raised."""
    for number, trace in enumerate(traces, 1):
        for name, score, weight in _scores(trace):
            label = name if len(traces) == 1 else f"{name}#{number}"
            if score is None:
                reason = "Scoring failed, so the file has no score or weight." if error else "The file has no score."
                yield Term(label, None, weight, "not_evaluated", reason=reason, seat=seat)
            elif math.isfinite(score * weight):
                yield Term(label, score, weight, contribution=score * weight / len(traces), seat=seat)
            else:
                yield Term(label, None, status="error", reason="It is not a finite number.", seat=seat)


def _v1_error(row: dict[str, Any], traces: list[dict[str, Any]]) -> StepError | None:
    for holder in (*traces, row):
        for error in part(holder, "errors", list)[-1:] if not holder.get("ok") else ():
            message = f"{error.get('type', 'Error')}: {error.get('message', '')}"
            began = part(part(holder, "timing", dict), "scoring", dict).get("start")
            in_scoring = began or re.search(r" scoring: |\.finalize\(\)", message)
            kind = "grader" if in_scoring else "timeout" if holder.get("is_timeout") else "crash"
            return StepError.from_json({"kind": kind, "message": message, "traceback": error.get("traceback") or ""})
    if any(trace.get("stop_condition") == "scoring_timeout" for trace in traces):
        return StepError("grader", "Scoring ran past the task's own time limit.")
    return StepError("crash", "The file says that it failed, and not why.") if row.get("ok") is False else None


def _is_truncated(trace: dict[str, Any]) -> bool:
    cut_off = any(call.get("finish_reason") == "length" for call in part(trace, "calls", list)[-1:])
    return cut_off or bool(trace.get("is_timeout")) or trace.get("stop_condition") in _V1_LIMITS
