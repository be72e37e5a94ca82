"""The public interface of env-workbench. Everything in its subpackages is internal.

Names load on first use, because the worker imports this package in interpreters that lack the app's dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.api import open_episode, read_session
    from workbench.model.errors import WorkbenchError
    from workbench.sdk import Environment, Refusal, check, gate, tool, trigger
    from workbench.sdk.har.replayer import Replay

__all__ = [
    "Environment",
    "Refusal",
    "Replay",
    "WorkbenchError",
    "check",
    "gate",
    "open_episode",
    "read_session",
    "tool",
    "trigger",
]

_ELSEWHERE = {
    "open_episode": "api",
    "read_session": "api",
    "Replay": "sdk.har.replayer",
    "WorkbenchError": "model.errors",
}


def __getattr__(name: str) -> Any:
    if name not in (*__all__, *_ELSEWHERE):
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.{_ELSEWHERE.get(name, 'sdk')}"), name)
