"""The envs that a task has deployed, seen as one by the agent."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.frameworks.agentenv.bundle import launching
from workbench.frameworks.agentenv.bundle.folder import Folder, NeedsDocker, Server
from workbench.frameworks.agentenv.bundle.task import Node
from workbench.frameworks.agentenv.turns import play_calls
from workbench.frameworks.agentenv.wire import Refused
from workbench.frameworks.agentenv.world import DEFAULT_ROLE, World
from workbench.frameworks.shared import frames
from workbench.frameworks.shared.remote_address import Address
from workbench.model.action import Call
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.rules import CLOCK, Rules
from workbench.model.step import Step, StepError
from workbench.model.times import parse_duration
from workbench.worker.host import Context


class Deployment:
    def __init__(self, folder: Folder, urls: dict[str, Any], context: Context) -> None:
        self.folder, self._context = folder, context
        self._addresses = {name: Address(str(url), context.launch.headers) for name, url in urls.items()}
        self.worlds: dict[str, World] = {}
        self._unused: dict[str, World] = {}
        self._is_untouched = True
        self._facing: list[str] | None = None
        self._routes: dict[str, tuple[World, str]] = {}
        self._readings: dict[str, Any] = {}

    def prepare(self, nodes: dict[str, Node]) -> None:
        """Start a task's envs ahead of its reset, so that their tools, and what they fail to import, are known."""
        frames.seed_generators(0)
        with contextlib.suppress(InputError):  # The reset says so. Another task may not need this env.
            for name, servers in self._planned(nodes).items():
                self.worlds[name] = launching.start(servers, self._context.folder)

    def begin(self, nodes: dict[str, Node], seed: int) -> None:
        self._plan = self._planned(nodes)
        if self._is_untouched and seed == 0 and list(self._plan) == list(self.worlds):
            self._unused, self.worlds = self.worlds, {}
        else:
            self.close()
            launching.forget(Path(self._context.launch.location), self._context.folder)
            frames.seed_generators(seed)
        self._is_untouched, self._facing, self._readings = False, None, {}

    def _planned(self, nodes: dict[str, Node]) -> dict[str, list[Server]]:
        plan = {}
        for node in (each for each in nodes.values() if each.type == "deploy_env"):
            with node.blamed():
                name = self.folder.env(node.step.env_id).name
                try:
                    if name not in self._addresses:
                        plan[name] = self.folder.servers(name)
                except NeedsDocker as reason:
                    hint = f"Start it yourself, and give its address: --arg {name}=http://127.0.0.1:PORT"
                    raise InputError(f"The env '{name}' cannot start without Docker: {reason}.", hint) from None
        return plan

    def deploy(self, reference: str) -> World:
        name, work = self.folder.env(reference).name, self._context.folder
        if name in self.worlds:
            raise InputError(f"The env '{name}' is already deployed.")
        if name in self._addresses:
            self.worlds[name] = launching.connect(self._addresses[name], work)
        elif name in self._unused:
            self.worlds[name] = self._unused.pop(name)
        else:
            self.worlds[name] = launching.start(self._plan[name], work)
        return self.worlds[name]

    def world(self, reference: str) -> World:
        name = self.folder.env(reference).name
        if name not in self.worlds:
            raise InputError(f"The env '{name}' is not deployed.", "This step must depend on its deploy_env step.")
        return self.worlds[name]

    def face(self, envs: list[str] | None, role: str | None) -> None:
        """Give the person those envs, or all of them, in that role."""
        self._facing = envs
        for world in self.worlds.values():
            world.switch_role(role or DEFAULT_ROLE)

    def tools(self) -> tuple[Tool, ...]:
        faced = {
            name: world
            for name, world in self.worlds.items()
            if self._facing is None or name in self._facing or self.folder.env(name).id in self._facing
        }
        offered = [(name, world, tool) for name, world in faced.items() for tool in world.tools()]
        counts, tools = Counter(tool.name for _, _, tool in offered), []
        self._routes = {}
        for env, world, tool in offered:
            tools.append(replace(tool, name=f"{env}__{tool.name}") if counts[tool.name] > 1 else tool)
            self._routes[tools[-1].name] = world, tool.name
        # With one env, its own answer to a tool that is disabled or unknown is the one to show.
        self._only = next(iter(faced.values())) if len(faced) == 1 else None
        return tuple(tools)

    def call(self, calls: Sequence[Call]) -> Step:
        steps = [self._call(call) for call in calls]
        error = next((step.error for step in steps if step.error), None)
        return steps[0] if len(steps) == 1 else Step(observation=[step.observation for step in steps], error=error)

    def _call(self, call: Call) -> Step:
        world, name = self._routes.get(call.tool, (self._only, call.tool))
        if world is None:
            message = f"There is no tool '{call.tool}'."
            return Step(observation=message, error=StepError("invalid", f"{message} {suggest(name, self._routes)}"))
        return play_calls(world, [replace(call, tool=name)])

    def operate(self, name: str, arguments: dict[str, Any]) -> Step:
        key, example = ("advance", "2h") if name == CLOCK.name else ("name", "NAME")
        if arguments.keys() != {key}:
            raise InputError(f"Write it as :{name} {example}.")
        worlds = [each for each in self.worlds.values() if name != CLOCK.name or each.rules().time]
        if not worlds:
            raise InputError(f"This task has no {name}.", "A sync_env_clock step sets one." * (name == CLOCK.name))
        try:
            for world in worlds:
                if name == CLOCK.name:
                    world.advance(parse_duration(arguments[key]))
                else:
                    world.switch_role(str(arguments[key]))
        except Refused as refused:
            return Step(error=StepError(refused.kind, str(refused)))
        return Step()

    def rules(self) -> Rules:
        every = {name: world.rules() for name, world in self.worlds.items()}
        prefixes = {name: f"{name}/" * (len(every) > 1) for name in every}
        return Rules(
            time=next((rules.time for rules in every.values() if rules.time), None),
            role=next((rules.role for rules in every.values()), None),
            roles=tuple(dict.fromkeys(role for rules in every.values() for role in rules.roles)),
            triggers=tuple(
                replace(trigger, name=prefixes[name] + trigger.name)
                for name, rules in every.items()
                for trigger in rules.triggers
            ),
        )

    def times(self) -> dict[str, str]:
        return {name: time for name, world in self.worlds.items() if (time := world.rules().time)}

    def trigger_events(self) -> dict[str, list[Any]]:
        gateways = {name: world for name, world in self.worlds.items() if world.card.is_gateway}
        return {
            name: world._wire.ask(world.card.address, "GET", "/triggers/state")["events"]
            for name, world in gateways.items()
        }

    def while_serving(self, function: Callable[[], Any], *envs: str) -> Any:
        """Its result, awaited if need be. It gets a thread, so that those envs answer even a client that blocks."""
        trace = sys.gettrace()

        def within(worlds: list[World]) -> Any:
            if worlds:
                return worlds[0].run(asyncio.to_thread(within, worlds[1:]))
            own = sys.gettrace()
            sys.settrace(trace)
            try:
                result = function()
                with contextlib.closing(asyncio.new_event_loop()) as loop:
                    return loop.run_until_complete(_awaited(result)) if inspect.isawaitable(result) else result
            finally:
                sys.settrace(own)

        return within([self.world(name) for name in envs])

    def look(self) -> None:
        """All that a server in another process shows of its state."""
        for world in (each for each in self.worlds.values() if not each.apps):
            for name in (name for name, card in world.servers.items() if "data/get" in card.data_methods):
                with contextlib.suppress(Refused):
                    self._readings[name] = world.get_data(name)

    def holder(self) -> Any:
        """The only server's object, or else each one's by name."""
        handlers = {name: app.handler for world in self.worlds.values() for name, app in world.apps.items()}
        every = handlers | self._readings
        return next(iter(handlers.values())) if len(handlers) == len(every) == 1 else every

    def attributes(self) -> dict[str, Any]:
        if isinstance(holder := self.holder(), dict):
            return holder
        return next(world for world in self.worlds.values() if world.apps).attributes()

    def close(self) -> None:
        worlds, self.worlds, self._unused = [*self.worlds.values(), *self._unused.values()], {}, {}
        for world in worlds:
            world.close()


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work
