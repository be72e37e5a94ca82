"""OpenEnv's server package, imported without the Gradio page that is most of its import time."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

_PACKAGE = "openenv.core.env_server"
_WEB_NAMES = ("create_web_interface_app", "WebInterfaceManager")


def _web_name(name: str) -> Any:
    if name not in _WEB_NAMES:
        raise AttributeError(f"module {_PACKAGE!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{_PACKAGE}.web_interface"), name)


def _import_server() -> Any:
    """Gradio is hidden only meanwhile, so an environment that asks for it still gets it."""
    os.environ["ENABLE_WEB_INTERFACE"] = "false"
    if _PACKAGE in sys.modules or "gradio" in sys.modules:
        return importlib.import_module(_PACKAGE)
    modules: dict[str, Any] = sys.modules
    modules["gradio"] = None
    try:
        package = importlib.import_module(_PACKAGE)
    except ModuleNotFoundError as error:
        if error.name != "gradio":
            raise
    else:
        for name in _WEB_NAMES:
            vars(package).pop(name, None)
            vars(modules["openenv.core"]).pop(name, None)
        vars(package)["__getattr__"] = _web_name
    finally:
        del modules["gradio"]
    return importlib.import_module(_PACKAGE)


core = _import_server()


def is_stock(thing: Any) -> bool:
    """Whether a class or function is OpenEnv's own."""
    return str(getattr(thing, "__module__", "")).startswith("openenv.core.")
