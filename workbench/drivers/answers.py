"""The app's answers to those questions of an instance that do not depend on its conversation."""

from __future__ import annotations

import functools
from typing import Any

from workbench.llm.asking import Asker
from workbench.model.cancellation import Cancelled, raise_if_cancelled
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.target import Launch
from workbench.targets import consent, permissions

NEED_CONSENT = ("consent", "may_wipe", "may_go_unconfined")


def require_consent(question: str, details: dict[str, Any], launch: Launch) -> None:
    if question == "consent":
        consent.require(f"{details['message']} {launch.location}", str(details["message"]))
    elif question == "may_wipe":
        message = f"A reset clears the data, clock, triggers and tool access of {launch.servers}, for all its users."
        consent.require_for_servers(launch.servers, message)
    else:
        permissions.require_unconfined(launch)


def ask_model(asker: Asker, details: dict[str, Any]) -> dict[str, Any]:
    try:
        raise_if_cancelled()
        if details.get("own"):
            model, term = str(details.get("model")), str(details.get("term") or "") or None
            text = details["text"] if isinstance(details.get("text"), str) else None
            return {"ok": asker.own_call(model, details.get("request"), term, text)}
        return {"ok": asker.answer(details.get("model"), details.get("request"), details.get("term"))}
    except Cancelled:
        return {"interrupt": "cancelled"}
    except WorkbenchError as error:
        return {"error": [error.message, error.hint], "input": False}


def parse_yaml(details: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"ok": _yaml_as_json(**details)}
    except WorkbenchError as error:
        return {"error": [error.message, error.hint], "input": isinstance(error, InputError)}


@functools.lru_cache(maxsize=16)
def _yaml_as_json(text: str, name: str, is_ours: bool = True) -> str:
    from workbench.documents import yaml

    return yaml.as_json_text(yaml.parse_yaml(text, name, is_ours).value)
