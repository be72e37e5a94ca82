"""ART's trajectories and groups, as JSON, in its compact envelope, or as the rows of its Parquet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from workbench.formats.rollouts import rows
from workbench.formats.rollouts.labels import model_of, place_of, short_digest, terms_in
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import Rollout, ended, failure_in, number_of, part, start_of, steps_of, tools_of
from workbench.model.errors import InputError
from workbench.model.step import Step, StepError

_KEYS = {"trajectories", "exceptions", "messages_and_choices", "exchanges", "trajectory_json", "group_index"}
_COMPACT = "art.trajectories"


def is_art(row: dict[str, Any]) -> bool:
    return not _KEYS.isdisjoint(row) or row.get("format") == _COMPACT


def rollouts_in(row: dict[str, Any]) -> Iterator[Callable[[], Rollout]]:
    """A reader for each, so that a bad trajectory does not cost its group."""
    if row.get("format") == _COMPACT:
        if row.get("version") != 1:
            raise InputError(f"Its compact format is version {row.get('version')}, and this release reads version 1.")
        rows.ROW_LIMIT.check(_text_size(row["data"], part(row, "strings", dict)), "It")
        data = _expanded(row["data"], part(row, "strings", dict))
        for each in data if isinstance(data, list) else [data]:
            yield from rollouts_in(each)
    elif "trajectory_json" in row:
        if row.get("format_version") != 2:
            raise InputError(f"Its format is version {row.get('format_version')}, and this release reads 1 and 2.")
        group = {"group_index": row.get("group_index"), **part(row, "group_json", dict)}
        if row["trajectory_json"] is not None:
            yield partial(_trajectory, part(row, "trajectory_json", dict), group)
        if not row.get("trajectory_index"):  # Each of a group's rows repeats its exceptions.
            yield from rollouts_in({"trajectories": [], **group})
    elif "group_index" in row and "messages" in row:
        messages = [{"message": each} if each.get("trainable") else each for each in part(row, "messages", list)]
        yield partial(_trajectory, {**row, "messages_and_choices": messages}, {"metadata": row.get("group_metadata")})
    elif "trajectories" in row or "exceptions" in row:
        if place_of(row).group is None:
            row = {**row, "group": short_digest(row)}
        yield from (partial(_trajectory, each, row) for each in part(row, "trajectories", list))
        yield from (partial(_exception, each, row) for each in part(row, "exceptions", list))
    else:
        yield partial(_trajectory, row, {})


def _text_size(value: Any, strings: dict[str, str]) -> int:
    """How much text there is once each reference to a shared string is replaced."""
    if isinstance(value, (dict, list)):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return sum(_text_size(item, strings) for item in items)
    return len(strings.get(value, value)) if isinstance(value, str) else 0


def _expanded(value: Any, strings: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {strings.get(key, key): _expanded(item, strings) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, strings) for item in value]
    return strings.get(value, value) if isinstance(value, str) else value


def _trajectory(trajectory: Any, group: dict[str, Any]) -> Rollout:
    if not isinstance(trajectory, dict):
        raise InputError(f"A trajectory must be an object, not {type(trajectory).__name__}.")
    metadata, shared = part(trajectory, "metadata", dict), part(group, "metadata", dict)
    exchanges = part(trajectory, "exchanges", dict)
    if others := [kind for kind, made in exchanges.items() if made and kind != "chat_completions"]:
        raise InputError(f"It has exchanges of the kind '{others[0]}', and only chat completions are read.")
    chats = part(exchanges, "chat_completions", list)
    items = _exchanged(chats) if chats else part(trajectory, "messages_and_choices", list)
    choices = [at for at, item in enumerate(items) if isinstance(item, dict) and "message" in item]
    messages = [{"role": "assistant", **item["message"]} if at in choices else item for at, item in enumerate(items)]
    context = choices[0] if choices else 0
    prompt = chat_messages(messages[:context])
    request = chats[-1]["request"] if chats else {}
    # ART leaves a reward of 0 out of its dumps, and trains on 0. Our own exports mark a missing reward.
    reward = number_of(trajectory.get("reward", 0.0))
    if metadata.get("scored") is False and not reward and "independent_reward" not in part(trajectory, "metrics", dict):
        reward = None
    histories = part(trajectory, "additional_histories", list)
    info = {"metrics": part(trajectory, "metrics", dict), "metadata": metadata, "logs": trajectory.get("logs")}
    return Rollout(
        "art",
        [trajectory, shared],
        ended(
            steps_of(prompt + chat_messages(messages[context:]), len(prompt)),
            reward,
            terms=terms_in(reward, trajectory),
            error=failure_in(metadata),
            truncated=metadata.get("truncated") is True,
            info={**info, "additional_histories": histories},
        ),
        metadata.get("environment") or shared.get("environment"),
        *start_of(metadata, shared),
        model=request.get("model") or model_of(trajectory, group),
        place=place_of(trajectory, group),
        tools=tools_of(part(trajectory, "tools", list) or part(request, "tools", list)),
        notes=("Its additional histories are in the last step's info, and are not steps.",) if histories else (),
    )


def _exchanged(exchanges: list[Any]) -> list[Any]:
    """Each request repeats the conversation, so only what follows its last assistant message is new."""
    items: list[Any] = []
    for exchange in exchanges:
        sent = part(exchange["request"], "messages", list)
        own = [at for at, message in enumerate(sent) if message.get("role") == "assistant"]
        items += [*(sent[own[-1] + 1 :] if own and items else sent), exchange["response"]["choices"][0]]
    return items


def _exception(exception: dict[str, Any], group: dict[str, Any]) -> Rollout:
    """ART keeps no messages of a rollout that raised, but it was an attempt all the same."""
    shared, kind = part(group, "metadata", dict), part(exception, "type", str)
    message = f"{kind}: {part(exception, 'message', str)}"
    ours = failure_in({"outcome": kind, "error": message})
    unscored = kind in ("ungraded", "interrupted", "running")
    error = None if unscored else ours or StepError("crash", message, part(exception, "traceback", str))
    steps = ended([Step()], None, error=error)
    return Rollout(
        "art", [exception, shared], steps, shared.get("environment"), *start_of(shared), place=place_of(group)
    )
