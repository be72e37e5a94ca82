"""The tools of a v0 environment, and the failures that verifiers turns into messages."""

from __future__ import annotations

import json
import os
import traceback
from typing import Any

import verifiers as vf
from verifiers.utils import tool_utils

from workbench.model.errors import suggest
from workbench.model.failure import describe_failure
from workbench.model.step import StepError


def warm() -> None:
    def sample(text: str) -> None:
        """A tool.

        Args:
            text: Its argument.
        """

    (getattr(tool_utils, "convert_func_to_tool_def", None) or tool_utils.convert_func_to_oai_tool)(sample)


def definitions_of(env: Any) -> list[Any]:
    return getattr(env, "tool_defs" if hasattr(vf, "Client") else "oai_tools", None) or []


def watch(env: Any, errors: list[StepError]) -> None:
    """The agent gets only an exception's message. Its traceback is kept on the way there."""
    call_tool, format_error = env.call_tool, env.error_formatter

    async def watched_call(tool_name: str, *args: Any, **kwargs: Any) -> Any:
        before = len(errors)
        try:
            return await call_tool(tool_name, *args, **kwargs)
        except Exception as failure:
            errors.append(_error(failure))
            raise
        finally:
            if len(errors) > before and tool_name not in env.tool_map:
                errors[before] = StepError(
                    "invalid", f"There is no tool '{tool_name}'. {suggest(tool_name, env.tool_map)}"
                )

    def watched_format(failure: Exception) -> Any:
        errors.append(_error(failure))
        return format_error(failure)

    env.call_tool, env.error_formatter = watched_call, watched_format


def _error(failure: Exception) -> StepError:
    """A failure that never reached the tool's own code is the action's fault."""
    error = describe_failure(failure, "refusal")
    parser = os.path.dirname(json.__file__)
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if not frame.filename.startswith(parser)]
    in_framework = bool(frames) and frames[-1].filename.startswith(os.path.dirname(vf.__file__) + os.sep)
    is_dispatch = in_framework and frames[-1].name in ("call_tool", "env_response", "maybe_await")
    return StepError("invalid", error.message) if is_dispatch else error
