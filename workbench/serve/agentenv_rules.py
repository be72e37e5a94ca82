"""The gateway's clock, triggers and roles, answered from the environment's own. Each change is a recorded operation."""

from __future__ import annotations

from typing import Any

from starlette.requests import Request

from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.own_tools import FAILED
from workbench.model.rules import Rules
from workbench.model.times import parse_time
from workbench.model.values import tag_numbers
from workbench.serve import agent_view
from workbench.serve.client_session import ClientSession
from workbench.serve.web import Refused

Body = dict[str, Any]


def _rules(session: ClientSession) -> Rules:
    return session.recording.rules_at(len(session.recording.steps) - 1) or Rules()


def _offers(session: ClientSession, operation: str) -> bool:
    return any(each.name == operation for each in session.recording.description.operations)


def operate(session: ClientSession, action: Action) -> None:
    """A grader's error does not fail the operation. Error messages are withheld: they may quote hidden state."""
    if (error := session.send(action).error) and error.kind != "grader":
        raise Refused(500, FAILED) if error.fatal else Refused(400, error.message)


def seat(session: ClientSession, request: Request) -> str:
    """Switches to the request's role if the environment knows it. Otherwise the environment's own role applies."""
    role, rules = request.headers.get("agentenv-role") or "default", _rules(session)
    own = session.displaced_role or rules.role
    wanted = role if role in rules.roles else own
    if wanted != rules.role and not (session.is_over or session.recording.ended):
        operate(session, Action(op="role", args={"name": wanted}))
        session.displaced_role = None if wanted == own else own
    return role


def roles(session: ClientSession) -> Body:
    return {
        role: {"disabled": sorted(session.client.disabled.get(role, ()))}
        for role in (*_rules(session).roles, *session.client.disabled)
    }


def change_access(session: ClientSession, request: Request, body: Body) -> Body:
    role, tools = body.get("role"), body.get("tools")
    every = {tool.name for tool in (*session.recording.description.tools, *agent_view.current_tools(session.recording))}
    if not isinstance(role, str) or not (tools == "*" or isinstance(tools, list)):
        raise InputError("Give a 'role', and 'tools' as a list or \"*\".")
    chosen = every if tools == "*" else set(map(str, tools or ()))
    if unknown := chosen - every:
        raise Refused(404, f"There is no tool '{min(unknown)}'.")
    for name in {*session.client.disabled, role} if role == "*" else {role}:
        before = session.client.disabled.get(name, session.client.disabled.get("*", set()))
        session.client.disabled[name] = before | chosen if request.url.path.endswith("disable") else before - chosen
    return {
        "role": role,
        "disabled": sorted(session.client.disabled[role]),
        "allowed": sorted(every - session.client.disabled[role]),
    }


def time(session: ClientSession, request: Request, body: Body) -> Body:
    if (now := _rules(session).time) is None:
        raise Refused(404, "This environment has no clock.")
    return {"virtual_time": now}


def clock_state(session: ClientSession, request: Request, body: Body) -> Body:
    now, address = _rules(session).time, str(request.url.replace(path="/clock/time"))
    return {
        "armed": now is not None,
        "virtual_time": now,
        "virtual_seconds_per_real_second": 0,
        "env_get_time_url": address,
    }


def set_time(session: ClientSession, request: Request, body: Body) -> Body:
    """Setting a later time advances the clock, so that the triggers in between fire."""
    wanted, now = parse_time(body.get("virtual_time")), _rules(session).time
    if now is None and _offers(session, "clock_set"):
        operate(session, Action(op="clock_set", args={"time": wanted.isoformat()}))
    elif now is None or wanted < parse_time(now):
        raise InputError(f"The clock is at {now}, and cannot go back." if now else "This environment has no clock.")
    elif seconds := (wanted - parse_time(now)).total_seconds():
        operate(session, Action(op="clock", args={"advance": f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"}))
    return clock_state(session, request, body)


def triggers(session: ClientSession, request: Request, body: Body) -> Body:
    listed = [
        {
            "id": each.name,
            "status": "armed" if each.status == "pending" else each.status,
            "fire_count": each.count,
            "next_mark": each.due,
            "description": each.when,
        }
        for each in _rules(session).triggers
    ]
    return {"triggers": listed, "events": []}


def register(session: ClientSession, request: Request, body: Body) -> Body:
    if not _offers(session, "trigger"):
        raise Refused(501, "This environment's triggers are in its code. Only an AgentEnv target takes more.")
    specs = body.get("triggers")
    if not isinstance(specs, list) or not all(isinstance(spec, dict) for spec in specs):
        raise InputError("'triggers' must be a list of objects.")
    for spec in specs:
        operate(session, Action(op="trigger", args=tag_numbers(spec)))
    return {"registered": [spec.get("id") for spec in specs]}


def nothing(session: ClientSession, request: Request, body: Body) -> Body:
    """Harnesses clear the clock and triggers before a task. Here `data/reset` restores them."""
    return {"cleared": False, "detail": "data/reset restores the environment's own clock and triggers."}
