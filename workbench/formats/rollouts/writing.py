"""Sessions as ART's trajectory groups or as chat JSONL, with a list of what those cannot hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from workbench.formats.chat import messages_of, tool_definitions
from workbench.model.messages import Message
from workbench.model.secrets import Secrets
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.model.values import dumps

_SHARED = ("environment", "scenario", "seed", "seat")


@dataclass(frozen=True)
class Written:
    text: str
    losses: list[str]


def write_chat(recordings: Iterable[Recording]) -> Written:
    losses: Counter[str] = Counter()
    rows: list[dict[str, Any]] = []
    for recording in recordings:
        losses.update(_losses(recording))
        for messages, reward, metadata in _views(recording):
            scored = {} if reward is None else {"reward": reward}
            rows.append({"messages": messages, **_tools(recording), **scored, "metadata": metadata})
    return _written(rows, losses)


def write_art(recordings: Iterable[Recording]) -> Written:
    """A group to a line. Its trajectories share an environment, a scenario, a seed and a seat."""
    losses: Counter[str] = Counter()
    groups: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {}
    for recording in recordings:
        losses.update([*_losses(recording), "Log-probabilities, so training needs allow_training_without_logprobs"])
        for messages, reward, metadata in _views(recording):
            shared = {key: value for key, value in metadata.items() if key in _SHARED}
            # Assistant messages in the prompt are context, and ART trains on every Choice.
            opening = len(messages_of(recording, 0, metadata.get("seat")))
            trajectory = {
                "messages_and_choices": messages[:opening] + list(map(_choice, messages[opening:])),
                **_tools(recording),
                **({} if reward is None else {"reward": reward}),
                "metrics": {name: score for name, score in recording.term_scores().items() if score is not None},
                "metadata": metadata,
            }
            key = dumps([shared, recording.session.options.args, "scenario" in shared or messages[:opening]])
            groups.setdefault(key, (shared, []))[1].append(trajectory)
    return _written([_group(shared, trajectories, losses) for shared, trajectories in groups.values()], losses)


def _group(shared: dict[str, Any], trajectories: list[dict[str, Any]], losses: Counter[str]) -> dict[str, Any]:
    """ART reads a missing reward as 0, so a session without one becomes an exception."""
    scored = [each for each in trajectories if "reward" in each]
    unscored = [each["metadata"] for each in trajectories if "reward" not in each]
    losses["The turns of a session with no reward, which is among its group's exceptions"] += len(unscored)
    exceptions = [
        {"type": each["outcome"], "message": f"{each['session']}: {each.get('error', 'No reward.')}", "traceback": ""}
        for each in unscored
    ]
    return {"trajectories": scored, "exceptions": exceptions, "metadata": shared}


def _choice(message: Message) -> Message:
    if message["role"] != "assistant":
        return message
    return {"finish_reason": "tool_calls" if "tool_calls" in message else "stop", "index": 0, "message": message}


def _tools(recording: Recording) -> dict[str, Any]:
    offered = {tool.name: tool for step in recording.steps for tool in recording.tools_at(step.index)}
    return {"tools": tool_definitions(offered.values())} if offered else {}


def _views(recording: Recording) -> Iterator[tuple[list[Message], float | None, dict[str, Any]]]:
    """The messages, reward and metadata of each seat that moved."""
    session, last = recording.session, recording.steps[-1]
    movers: list[str | None] = [step.seat for step in recording.steps[:-1] if step.seat is not None]
    errors = (error for step in recording.steps for error in (step.error, *(t.error for t in step.terms)) if error)
    failed = None
    if session.outcome == "grader_error":
        failed = next((error for error in errors if error.kind == "grader"), None)
    elif session.outcome in ("env_error", "timeout"):
        failed = last.error
    for seat in dict.fromkeys(movers or [None]):
        metadata = {
            "session": session.id,
            "environment": session.target,
            "scenario": session.scenario,
            "seed": session.seed,
            "seat": seat,
            "model": (session.agent or {}).get("name"),
            "outcome": session.outcome,
            "truncated": session.truncated or None,
            "error": failed and failed.message,
        }
        reward = session.rewards.get(seat) if seat is not None and session.rewards else session.reward
        if session.outcome != "graded":
            reward = None  # Some frameworks pay 0 where a grader crashed, which is no verdict on the turns.
        yield messages_of(recording, seat=seat), reward, {k: v for k, v in metadata.items() if v is not None}


def _losses(recording: Recording) -> Iterator[str]:
    steps, session = recording.steps, recording.session
    lost = {
        "Hidden state": recording.state_at(0) is not None,
        "Reward terms' weights and reasons, and which step paid": any(step.terms for step in steps),
        "Operations, such as edits and the clock, so it may not replay": any(each.op for each in recording.actions),
        "The episodes played before it on its instance": session.previous is not None,
        "The environment's arguments": bool(session.options.args),
        "When each tool was on offer": any(step.tools is not None for step in steps[1:]),
        "Logs and renderings": any(step.log or step.drawing or step.picture for step in steps),
        "Notes and tags": bool(session.note or session.tags),
        "That the grader crashed, but for metadata.outcome": session.outcome == "grader_error",
    }
    return (what for what, applies in lost.items() if applies)


def _written(rows: list[dict[str, Any]], losses: Counter[str]) -> Written:
    clean = Secrets(["."], named=True).redact_json
    return Written(
        "".join(dumps(clean(row)) + "\n" for row in rows),
        [f"{what} ({counted(count, 'session')})" for what, count in losses.items() if count],
    )
