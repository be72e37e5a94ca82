"""Recognising an app. Every Python file is offered, so this imports the host only once it is needed."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from workbench.frameworks.plain.opening import is_environment
from workbench.frameworks.rest.openapi import Document
from workbench.model.failure import is_user_code
from workbench.worker.host import Context, Host


class AppOpener(Host):
    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        is_app = issubclass(type(candidate), getattr(sys.modules.get("fastapi"), "FastAPI", ()))
        if not is_app or not (named or _stands_alone(candidate)):
            return False
        document = Document(candidate.openapi())
        return document.has_reset_and_step and not document.is_openenv

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        from workbench.frameworks.rest.app.host import AppHost

        return AppHost(candidate, context)


def _stands_alone(app: Any) -> bool:
    """Where its file also has a class with reset and step, that class is the environment."""
    modules = [vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType]
    own = (each for each in modules if is_user_code(each.get("__file__") or "<none>"))
    beside = (value for each in own if any(value is app for value in each.values()) for value in each.values())
    return not any(isinstance(each, type) and is_environment(each) for each in beside)
