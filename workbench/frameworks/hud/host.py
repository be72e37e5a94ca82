"""Recognises any version of HUD. Only `templates.py` imports what is new in 0.6."""

from __future__ import annotations

from typing import Any

from hud import Environment

from workbench.model.errors import InputError
from workbench.model.target import Launch
from workbench.worker.host import Context, Host

_OLDER_API = ("tool", "scenario", "add_tool", "connect_mcp", "connect_hub")
_HAS_TEMPLATES = hasattr(Environment, "template")


class HudHost(Host):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        if _HAS_TEMPLATES:
            from workbench.frameworks.hud.warmth import warm

            warm()

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        return issubclass(type(candidate), Environment)

    @classmethod
    def requirements_after(cls, failure: BaseException) -> tuple[str, ...]:
        if not (isinstance(failure, AttributeError) and isinstance(failure.obj, Environment)):
            return ()
        if _HAS_TEMPLATES:
            return ("hud-python==0.5.41",) if failure.name in _OLDER_API else ()
        return ("hud>=0.6",) if failure.name == "template" else ()

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        if not _HAS_TEMPLATES:
            hint = f"Open it as one: 'mcp:python {context.launch.location}'."
            raise InputError("Before 0.6, a HUD environment is an MCP server.", hint)
        from workbench.frameworks.hud.templates import TemplateHost

        return TemplateHost(candidate, context)
