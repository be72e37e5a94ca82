"""The steps that build a task's world."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from workbench.frameworks.agentenv.bundle.deployment import Deployment
from workbench.frameworks.agentenv.bundle.task import Node
from workbench.frameworks.agentenv.world import World
from workbench.model.errors import InputError, suggest
from workbench.model.rules import StageStatus
from workbench.model.times import parse_time

Standing = tuple[StageStatus, str]


class Unsupported(Exception):
    """Says why a step cannot run here."""


def set_up(node: Node, deployment: Deployment) -> Standing:
    if node.type == "reset_env":
        return "skipped", "AgentEnv's built-in envs have no reset either."
    return "done", _STEPS[node.type](node.step, deployment) or ""


def _deploy(step: Any, deployment: Deployment) -> None:
    deployment.deploy(step.env_id)


def _load(step: Any, deployment: Deployment) -> None:
    elsewhere = step.agent_name or step.sandbox_name or step.container_name
    if elsewhere or not step.env_id or step.urls or not step.artifacts:
        raise Unsupported("It puts files in a sandbox, and there is none here.")
    world = deployment.world(step.env_id)
    for name in (each["id"] for each in step.artifacts):
        kind = deployment.folder.artifact_type(name)
        if kind not in ("environment", "environment_universe"):
            raise Unsupported(f"'{name}' is a {kind} artifact, which goes on a sandbox's disk, and there is none here.")
        seeds = deployment.folder.seeds(name)
        if seeds.keys().isdisjoint(world.servers):
            problem = f"'{name}' is data for {', '.join(seeds) or 'nothing'}, not for {', '.join(world.servers)}."
            raise InputError(problem, "Check its environment_name.")
        for server in (each for each in seeds if each in world.servers):
            world.load(seeds[server], server)


def _configure(step: Any, deployment: Deployment) -> str:
    world, passed_over = deployment.world(step.env_id), []
    for directive in step.directives:
        for server in world.servers if directive.service == "*" else [directive.service]:
            if step.tolerate_unadvertised and not (
                server in world.servers and world.servers[server].method(directive.uri)
            ):
                passed_over.append(f"{server} has no {directive.uri}.")
            else:
                world.extension(directive.uri, directive.args, server)
    return " ".join(passed_over)


def _set_clock(step: Any, deployment: Deployment) -> str:
    world = _with_gateway(deployment.world(step.env_id))
    following = world.set_clock(step.virtual_time)
    others = ", ".join(name for name in world.servers if name not in following)
    if others and not step.tolerate_missing_sync_time:
        raise InputError(f"{others} lacks the clock extension, and tolerate_missing_sync_time is false.")
    notes = ["It stands still here, until :clock advances it."] * bool(step.virtual_seconds_per_real_second)
    return " ".join(notes + [f"Still on real time, with no clock extension: {others}."] * bool(others))


def _register(step: Any, deployment: Deployment) -> None:
    world = _with_gateway(deployment.world(step.env_id))
    actions = (action for trigger in step.triggers for action in trigger.get("actions") or ())
    if any(isinstance(action, dict) and action.get("type") == "nl" for action in actions):
        raise Unsupported("A trigger has an nl action, which takes a model, so none of these was registered.")
    world.register_triggers(step.triggers, **({} if step.watch_roles is None else {"watch_roles": step.watch_roles}))
    for name in step.await_fired or ():
        _await_firing(world, name)


def _await_firing(world: World, name: str) -> None:
    """AgentEnv waits for its running clock to get there."""
    for may_advance in (True, False):
        rules = world.rules()
        triggers = {each.name: each for each in rules.triggers}
        if name not in triggers:
            raise InputError(f"await_fired names '{name}', which is no trigger.", suggest(name, triggers))
        if triggers[name].status == "fired" and triggers[name].count:
            return
        if may_advance and triggers[name].due and rules.time:
            world.advance(max(parse_time(triggers[name].due) - parse_time(rules.time), timedelta()))
    raise InputError(f"The awaited trigger '{name}' did not fire. {triggers[name].detail}".strip())


def _set_access(step: Any, deployment: Deployment) -> None:
    deployment.world(step.env_id).set_access(step.action, step.role, step.tools)


def _with_gateway(world: World) -> World:
    if not world.card.is_gateway:
        raise Unsupported("This needs a gateway, and the env's URL is a bare server's.")
    return world


_STEPS: dict[str, Callable[[Any, Deployment], str | None]] = {
    "deploy_env": _deploy,
    "load_artifact": _load,
    "apply_server_config": _configure,
    "sync_env_clock": _set_clock,
    "register_env_triggers": _register,
    "modify_env_tool_access": _set_access,
}
