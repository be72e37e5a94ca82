"""What a tester may do to a world: its data plane, its rules and its extensions, each as a recorded operation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from workbench.frameworks.agentenv.card import Method, slug, urn
from workbench.frameworks.agentenv.world import World
from workbench.model import limits
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.rules import CLOCK, role_operation
from workbench.model.target import Launch
from workbench.model.times import parse_duration
from workbench.model.values import tag_numbers

Act = Callable[[World, dict[str, Any]], Any]

_TEXT = {"type": "string"}
_OBJECT = {"type": "object"}
_NAMES = {"anyOf": [{"type": "array", "items": _TEXT}, _TEXT]}
_TYPES = {"string": str, "object": dict, "array": list}
_OFFERED_OTHERWISE = tuple(map(urn, ("clock", "disable-tool", "enable-tool")))
# Reserved whether or not they are offered, so that an extension's name does not depend on how the world is opened.
_RESERVED = ("set", "unset", "neighbour", "score", "load", "data_add", "data_reset")
_RESERVED_FOR_RULES = ("clock", "clock_set", "trigger", "role", "disable", "enable")


def operations_of(world: World, launch: Launch) -> dict[str, tuple[Tool, Act]]:
    found: dict[str, tuple[Tool, Act]]
    found = {tool.name: (tool, partial(_checked, tool, act)) for tool, act in (*_data(world, launch), *_rules(world))}
    for server, card in world.servers.items():
        for method in card.methods:
            if method.uri not in _OFFERED_OTHERWISE:
                name = _free_name(method, server, {*_RESERVED, *_RESERVED_FOR_RULES, *found})
                schema = tag_numbers({"type": "object", **method.schema})
                found[name] = Tool(name, method.description or method.uri, schema), partial(_invoke, server, method)
    return found


def find_artifact(name: str, launch: Launch) -> Path:
    places = [Path(folder, name) for folder in (launch.root, launch.workspace) if folder]
    try:
        if found := next((place for place in places if place.is_file()), None):
            limits.DATA.check(found.stat().st_size, found)  # It may be sent whole, in one request.
            return found
        nearby = [each.name for each in places[0].parent.glob("*") if each.is_file()]
    except (OSError, ValueError):
        nearby = []
    advice = suggest(Path(name).name, nearby) if nearby else ""
    raise InputError(f"There is no file {name}.", f"A relative path starts at {launch.root}. {advice}".strip())


def _tool(name: str, description: str, required: dict[str, Any], optional: dict[str, Any]) -> Tool:
    return Tool(name, description, {"type": "object", "properties": required | optional, "required": list(required)})


def _data(world: World, launch: Launch) -> Iterator[tuple[Tool, Act]]:
    served = {name for card in world.servers.values() for name in card.data_methods}
    which = {"server": {**_TEXT, "enum": list(world.servers)}} if len(world.servers) > 1 else {}
    if "data/add" in served:
        yield (
            _tool("load", "Reset the data, then add this file.", {"artifact": _TEXT}, which),
            lambda world, given: world.load(find_artifact(given["artifact"], launch), given.get("server")),
        )
        yield (
            _tool("data_add", "Send this object to data/add.", {"data": _OBJECT}, which),
            lambda world, given: world.add_data([{"kind": "data", "data": given["data"]}], given.get("server")),
        )
    if "data/reset" in served:
        yield (
            _tool("data_reset", "Call data/reset. The clock, triggers and roles stay.", {}, which),
            lambda world, given: world.reset_data(given.get("server")),
        )


def _rules(world: World) -> Iterator[tuple[Tool, Act]]:
    yield role_operation(), lambda world, given: world.switch_role(given["name"])
    for action in ("disable", "enable") if world.has_access_rules else ():
        description = f"{action.title()} tools for a role. Either may be *."
        yield _tool(action, description, {"role": _TEXT, "tools": _NAMES}, {}), partial(_set_access, action)
    if world.card.is_gateway:
        yield CLOCK, lambda world, given: world.advance(parse_duration(given["advance"]))
        yield _tool("clock_set", "Set the virtual clock, which then stands still.", {"time": _TEXT}, {}), _set_clock
        parts = {"id": _TEXT, "when": _OBJECT, "actions": {"type": "array"}}
        yield (
            _tool("trigger", "Register a trigger with the gateway.", parts, {"barrier": _OBJECT}),
            lambda world, given: world.register_triggers([given]),
        )


def _checked(tool: Tool, act: Act, world: World, given: dict[str, Any]) -> Any:
    fits = {*tool.input_schema["required"]} <= given.keys() <= tool.parameters.keys()
    if fits and tool is not CLOCK:  # A duration may be a number.
        kinds = {name: _TYPES.get(str(part.get("type")), object) for name, part in tool.parameters.items()}
        fits = all(isinstance(value, kinds[name]) for name, value in given.items())
    if not fits:
        raise InputError(f"Write it as :{tool.signature}.")
    return act(world, given)


def _set_access(action: str, world: World, given: dict[str, Any]) -> None:
    tools = given["tools"]
    world.set_access(action, given["role"], [tools] if isinstance(tools, str) and tools != "*" else tools)


def _set_clock(world: World, given: dict[str, Any]) -> None:
    following = world.set_clock(given["time"])
    if others := [name for name in world.servers if name not in following]:
        print(f"Without the clock extension, these still read real time: {', '.join(others)}.")


def _invoke(server: str, method: Method, world: World, given: dict[str, Any]) -> Any:
    return world.extension(method.uri, given, server, method.name)


def _free_name(method: Method, server: str, taken: set[str]) -> str:
    longer = f"{slug(method.uri)}_{method.name}"
    names = [re.sub(r"\W+", "_", name) for name in (method.name, longer, f"{server}_{longer}")]
    names += [f"{names[-1]}_{number}" for number in range(2, len(taken) + 3)]
    return next(name for name in names if name and name not in taken)
