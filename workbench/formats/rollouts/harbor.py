"""Harbor's trials. The reward is in `result.json`, and the turns are in an ATIF trajectory beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.formats.rollouts.labels import Place, scores_as_terms
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import Rollout, ended, number_of, part, steps_of, tools_of
from workbench.formats.rollouts.rows import opening_text, read_rows
from workbench.model.errors import InputError
from workbench.model.step import StepError, Term

Fields = dict[str, Any]

RESULT_FILES = ("result.json", "results.json")
_AGENTS_OWN = re.compile("AgentTimeout|NonZeroAgentExit|(Context|Output)(Window|Length|Token)|Refusal|ContentPolicy")
"""Harbor runs the tests after these, and counts the reward."""
_IN_GRADING = re.compile("Verifier|RewardFile|AddTests")
_OF_A_TRIAL = re.compile(r'\A(?!.*"(?:n_total_trials|trial_results)").*"(?:trial_name|verifier_result)"', re.DOTALL)
_TEST_SCORES = {"passed": 1.0, "failed": 0.0}
_NO_TOTAL = "Harbor has no total of several rewards. A trial with none named `reward` has terms and no reward."


def is_trial_folder(folder: Path) -> bool:
    """Its other files are logs and the agent's own, and a trial that still runs has no result yet."""
    named = (folder / name for name in (*RESULT_FILES, "config.json"))
    return any(file.is_file() and _OF_A_TRIAL.search(opening_text(file, 2000)) for file in named)


def is_trial(row: Fields) -> bool:
    return "task_name" in row and ("verifier_result" in row or "exception_info" in row or "agent_info" in row)


def is_trajectory(row: Fields) -> bool:
    return str(row.get("schema_version")).startswith("ATIF")


def read_trajectory(row: Fields) -> Rollout:
    """One that is outside its trial's folder. ATIF has no place for a reward."""
    agent = part(row, "agent", dict)
    return Rollout(
        "atif",
        row,
        ended(steps_of(chat_messages(list(_messages(row)))), None),
        "harbor",
        model=_agent_name(agent.get("name"), agent.get("model_name")),
        tools=tools_of(part(agent, "tool_definitions", list)),
    )


def read_trial(row: Fields, beside: Fields) -> Rollout:
    parts = {Path(each["step_name"]).name: each for each in part(row, "step_results", list)}
    folders = {f"{name}.": beside["folder"] / "steps" / name for name in parts} or {"": beside["folder"]}
    trajectories = [each for folder in folders.values() for each in _trajectories(folder / "agent")]
    rewards = _rewards(row)
    main = "reward" if len(rewards) != 1 else next(iter(rewards))
    scores = {name: value for name, value in rewards.items() if name != "reward"}
    scores |= {f"{name}.{key}": value for name, each in parts.items() for key, value in _rewards(each).items()}
    tests = [term for prefix, folder in folders.items() for term in _tests(folder / "verifier/ctrf.json", prefix)]
    failures = list(filter(None, (part(each, "exception_info", dict) for each in (row, *parts.values()))))
    is_valid = row.get("reward_valid", rewards and all(_AGENTS_OWN.search(each["exception_type"]) for each in failures))
    failures.sort(key=lambda each: bool(_AGENTS_OWN.search(each["exception_type"])))
    error = _error(failures[0], is_valid) if failures else None
    agent, own = part(row, "agent_info", dict), part(trajectories[0], "agent", dict) if trajectories else {}
    name = _agent_name(agent.get("name"), part(agent, "model_info", dict).get("name") or own.get("model_name"))
    return Rollout(
        "harbor",
        [row.get(key) for key in ("id", "trial_name", "task_name", "started_at", "verifier_result")],
        ended(
            steps_of(chat_messages(list(_joined(trajectories)))),
            number_of(rewards.get(main)) if is_valid else None,
            terms=[*scores_as_terms(scores), *tests],
            error=error,
            truncated=bool(failures and is_valid and re.search("Timeout|Exceeded", failures[0]["exception_type"])),
            info={"trial_name": row.get("trial_name"), "usage": row.get("agent_result")}
            | ({} if is_valid else {"reward_in_file": rewards.get(main)}),
        ),
        row.get("source") or "harbor",
        str(row["task_name"]),
        model=name,
        tools=tools_of(part(own, "tool_definitions", list)),
        notes=(_NO_TOTAL,) if rewards and main not in rewards else (),
        place=Place(group=" by ".join(filter(None, (str(row["task_name"]), name)))),
    )


def _agent_name(harness: Any, model: Any) -> str | None:
    """A score belongs to the two together."""
    return f"{model} ({harness})" if model and harness else model or harness


def _rewards(result: Fields) -> Fields:
    return dict(part(part(result, "verifier_result", dict), "rewards", dict))


def _error(failure: Fields, is_valid: Any) -> StepError:
    name = failure["exception_type"]
    message, traceback = f"{name}: {failure.get('exception_message') or ''}", part(failure, "exception_traceback", str)
    if is_valid or _IN_GRADING.search(name):
        return StepError("refusal" if is_valid else "grader", message, traceback)
    return StepError("timeout" if "Timeout" in name else "crash", message, traceback)


def _document(file: Path) -> Fields:
    """Empty if there is no such file."""
    for row in read_rows(file) if file.exists() else ():
        if not isinstance(row.value, dict):
            raise InputError(f"{file}, line {row.line}: {row.problem or 'It is not a JSON object.'}")
        return row.value
    return {}


def _tests(report: Path, prefix: str) -> Iterator[Term]:
    for test in part(part(_document(report), "results", dict), "tests", list):
        name, status = prefix + str(test["name"]).split("::", 1)[-1], test.get("status")
        if status in _TEST_SCORES:
            yield Term(name, _TEST_SCORES[status], reason=str(test.get("message") or ""))
        else:
            yield Term(name, None, status="not_evaluated", reason=f"The test's status is {status}.")


def _trajectories(folder: Path) -> Iterator[Fields]:
    """An agent that summarises its context goes on in another file."""
    name, read = "trajectory.json", set()
    while name and name not in read and (trajectory := _document(folder / name)):
        yield trajectory
        read.add(name)
        name = Path(trajectory.get("continued_trajectory_ref") or "").name


def _joined(trajectories: list[Fields]) -> Iterator[Fields]:
    """An agent that resumes its session in the next step of a task writes the earlier turns again."""
    earlier: list[Fields] = []
    for messages in (list(_messages(each)) for each in trajectories):
        yield from messages[len(earlier) :] if messages[: len(earlier)] == earlier else messages
        earlier = messages


def _messages(trajectory: Fields) -> Iterator[Fields]:
    for step in part(trajectory, "steps", list):
        if step.get("is_copied_context"):
            continue
        calls = [
            {"id": each.get("tool_call_id"), "name": each["function_name"], "arguments": each.get("arguments")}
            for each in part(step, "tool_calls", list)
        ]
        role = "assistant" if step["source"] == "agent" else step["source"]
        yield {
            "role": role,
            "content": step.get("message"),
            "tool_calls": calls,
            "reasoning": step.get("reasoning_content"),
        }
        results = part(part(step, "observation", dict), "results", list)
        for at, result in enumerate(results):
            # Terminus shows one screen after all of a turn's calls, and names none of them.
            call = result.get("source_call_id") or (
                calls[at - len(results)]["id"] if len(calls) >= len(results) else None
            )
            if call or result.get("content"):
                yield {"role": "tool" if call else "user", "content": result.get("content"), "tool_call_id": call}
