"""The hidden state of a v0 environment: its attributes, the row, and the rollout's own keys."""

from __future__ import annotations

import contextlib
from types import FunctionType
from typing import Any

import verifiers as vf

from workbench.frameworks.verifiers.rollout import is_client, own_attributes
from workbench.frameworks.verifiers.v0_rubrics import rubrics_in, weighted

_ENVIRONMENT = frozenset(
    """_cleanup_handlers _stop_conditions _teardown_handlers call_tool dataset dataset_source death_pipe_writer
    env_args env_client env_id env_map env_server_process envs error_formatter eval_dataset eval_dataset_source
    init_state map_kwargs max_seq_len max_total_completion_tokens max_workers message_type oai_tools parser
    pass_threshold rollout rollouts_per_example rubric sampling_args score_rollouts setup_state skipped_args
    stop_errors tool_defs tool_map tool_monitor_rubric tools""".split()  # noqa: SIM905
)
_RUBRIC = frozenset(
    """_cleanup_handlers _teardown_handlers class_objects executor executor_name funcs group_score_object_providers
    parser reward_funcs reward_weights score_object_providers weights""".split()  # noqa: SIM905
)
# The conversation and the reward have panes of their own.
_ROLLOUT = frozenset(
    """advantage client completion error final_env_response input metrics model oai_tools prompt responses reward
    sampling_args task timing tool_defs trajectory trajectory_id usage usage_tracker""".split()  # noqa: SIM905
)


def members_of(env: Any, route: str = "") -> dict[str, Any]:
    """The environments that run rollouts: itself, or those of its group."""
    if not isinstance(env, vf.EnvGroup):
        return {route: env}
    return {
        path: member
        for name, child in env.env_map.items()
        for path, member in members_of(child, f"{route}/{name}".lstrip("/")).items()
    }


def view(env: Any, state: Any, row: Any) -> dict[str, Any]:
    live = _live(env, state, row)
    shown = {
        "state": {key: value for key, value in live["state"].items() if key not in _ROLLOUT and not is_client(value)},
        "@envs": {name: own_attributes(member, _ENVIRONMENT) for name, member in live["@envs"].items()},
        "@rubrics": {name: own_attributes(rubric, _RUBRIC) for name, rubric in live["@rubrics"].items()},
    }
    own = {f"self.{name}" if name in live else name: value for name, value in own_attributes(env, _ENVIRONMENT).items()}
    return {name: value for name, value in (live | shown).items() if value or name[0] != "@"} | own


def holder_of(env: Any, state: Any, row: Any, name: str) -> Any:
    live = _live(env, state, row)
    if name.startswith("self."):
        return {name: vars(env).get(name.removeprefix("self."))}
    return live if name in live else env


def _live(env: Any, state: Any, row: Any) -> dict[str, Any]:
    rubrics = {route + type(rubric).__name__: rubric for route, rubric in rubrics_in(env.rubric)}
    members = members_of(env)
    tools = [tool for member in members.values() for tool in vars(member).get("tools") or ()]
    rewards = [function for _, rubric in rubrics_in(env.rubric) for function, _ in weighted(rubric)]
    return {
        "state": {} if state is None else state,
        "row": dict.get(state or {}, "input", row),
        "@envs": {name: member for name, member in members.items() if member is not env},
        "@rubrics": {name: each for name, each in rubrics.items() if not _is_frameworks(type(each))},
        "@closures": _closures([*tools, *rewards]),
    }


def _closures(functions: list[Any]) -> dict[str, Any]:
    """Tools and rewards written inside `load_environment` often keep their world in its variables."""
    held = {}
    for function in functions:
        if type(function) is FunctionType and not _is_frameworks(function):
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # An empty cell.
                    value = cell.cell_contents
                    if not (callable(value) or is_client(value) or _is_frameworks(type(value))):
                        held[name] = value
    return held


def _is_frameworks(definition: Any) -> bool:
    return str(definition.__module__).startswith("verifiers.")
