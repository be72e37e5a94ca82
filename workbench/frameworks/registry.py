"""The frameworks that the workbench opens. Code outside this package reads their fields, and never their names.

To add a framework:

1. Make the folder `frameworks/NAME/`. In its `__init__.py`, set `FRAMEWORK` to a `Framework` (see `framework.py`).
   Every command imports that file, so it may use only the standard library and `model/`.
2. In `NAME/host.py`, subclass `Host` (see `worker/host.py`). This runs in the environment's interpreter, and may
   import the framework.
3. Say how targets are recognised, in one or more ways:
   - in a Python file: set `module`, and write `Host.recognises`. With `module="builtins"`, every file is offered;
   - as `SCHEME:ID`, `SCHEME:COMMAND` or `SCHEME:FILE.py:FUNCTION`: set `scheme` and `form`;
   - as a folder or a data file: set `scheme`, `form`, and `is_folder` or `default_file`;
   - at a URL: set `server_host`, and write `Host.probe`.
4. Add the folder's name to `_FOLDERS` below.
5. Subclass tests/drivers/contract.py in tests/interop/, and pin the `tested` releases in its interpreters.py.

tests/drivers/test_registry.py adds a small framework in this way.
"""

from __future__ import annotations

import importlib
from typing import Any

from workbench.frameworks.framework import Framework
from workbench.model.target import Form

# The first framework that recognises a target wins, so one that wraps another comes before it.
_FOLDERS = (
    "sdk",
    "harbor",
    "rest",
    "openenv",
    "verifiers",
    "hud",
    "rea",
    "agentenv",
    "agentenv.bundle",
    "art",
    "textarena",
    "reasoning_gym",
    "pettingzoo",
    "gymnasium",
    "plain",
    "rest.app",
    "rft",
    "reward",
    "mcp",
    "url",
    "policy",
)
FRAMEWORKS: tuple[Framework, ...] = tuple(
    importlib.import_module(f"workbench.frameworks.{folder}").FRAMEWORK for folder in _FOLDERS
)
POLICY_SCHEME = str(FRAMEWORKS[_FOLDERS.index("policy")].scheme)
"""For the launch of a generator that plays as the agent."""
_UNKNOWN = Framework("", "", "")

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    **{name: value for framework in FRAMEWORKS for name, value in framework.no_telemetry.items()},
}
"""Set in every worker, whatever the user's own variables say: an environment may import any framework."""


def framework_of(scheme: str) -> Framework:
    """All defaults where the scheme does not tell, as for a Python file that has yet to be imported."""
    return next((framework for framework in FRAMEWORKS if framework.scheme == scheme), _UNKNOWN)


def framework_named(name: str) -> Framework:
    """By a description's `framework`. All defaults for a name that this release does not know."""
    return next((framework for framework in FRAMEWORKS if framework.name == name), _UNKNOWN)


def schemes(*forms: Form) -> list[str]:
    return [framework.scheme for framework in FRAMEWORKS if framework.scheme and framework.form in forms]


def load_host(dotted_name: str) -> Any:
    """Only for the worker."""
    module, _, name = dotted_name.partition(":")
    return getattr(importlib.import_module(f"workbench.frameworks.{module}"), name)


def requirement_for(module: str) -> str:
    """What to install in order to import a module, which is usually its own name."""
    package = module.partition(".")[0]
    known = {"yaml": "pyyaml", "sklearn": "scikit-learn", "PIL": "pillow", "cv2": "opencv-python-headless"}
    known["rouge_score"] = "rouge-score"
    known |= {each.module: each.requirement for each in FRAMEWORKS if each.module and each.requirement}
    return known.get(package, package)
