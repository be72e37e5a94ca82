"""Gymnasium environments, from the registry or from a class in a file."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import inspect
import math
import sys
from dataclasses import replace
from typing import Any

import gymnasium
import numpy
from gymnasium.envs.registration import load_env_creator

from workbench.model.action import Action
from workbench.model.description import Description, TermSpec, Tool
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.failure import is_user_code, source_of
from workbench.model.step import Step, StepError, Term
from workbench.model.target import Launch
from workbench.model.values import Json
from workbench.worker.capture.objects import attributes
from workbench.worker.hosts.arguments import check_arguments, only_call
from workbench.worker.hosts.base import Context, Host, observed
from workbench.worker.hosts.gym_names import action_names
from workbench.worker.hosts.gym_plugins import plugins_for
from workbench.worker.hosts.gym_render import Painter
from workbench.worker.hosts.gym_spaces import Misfit, cast, schema_of

_MAKE_ARGUMENTS = ("max_episode_steps", "disable_env_checker")
_WRAPPERS = "@wrappers"
_WRAPPER_PLUMBING = {"env", "_action_space", "_observation_space", "_metadata", "_cached_spec", "_saved_kwargs"}
_CHECKING_WRAPPERS = ("PassiveEnvChecker", "OrderEnforcing")


class GymHost(Host):
    hidden_attributes = frozenset({"spec", "action_space", "observation_space", "metadata"})
    reward_is_inline = True

    @classmethod
    def warm(cls, launch: Launch) -> None:
        entry_point = getattr(gymnasium.registry.get(launch.location), "entry_point", None)
        if isinstance(entry_point, str):
            importlib.import_module(entry_point.partition(":")[0])
        elif launch.scheme == "gym" and ":" in launch.location:
            plugin = importlib.util.find_spec(launch.location.partition(":")[0].partition(".")[0])
            if plugin and plugin.origin and not is_user_code(plugin.origin):
                importlib.import_module(plugin.name)
        elif launch.scheme == "gym":
            _import_plugins(launch.location)

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        if isinstance(candidate, type):
            is_wrapper = issubclass(candidate, gymnasium.Wrapper)
            return issubclass(candidate, gymnasium.Env) and candidate is not gymnasium.Env and (named or not is_wrapper)
        return named and (isinstance(candidate, gymnasium.Env) or inspect.isfunction(candidate))

    def __init__(self, candidate: Any, context: Context) -> None:
        try:
            self._env = _construct(candidate, context.arguments)
        except gymnasium.error.DependencyNotInstalled as error:
            raise RunError(str(error), "Add that requirement with --with, or use --python PATH.") from None
        if not isinstance(self._env, gymnasium.Env):
            raise InputError(f"'{context.launch.attribute}' returned {type(self._env).__name__}, not an environment.")
        self.subject = self._env.unwrapped
        self._names = action_names(self._env)
        self._source = source_of(type(self.subject).step)
        self._painter = Painter(self.subject)

    def _wrappers(self) -> dict[str, Any]:
        wrappers, layer = {}, self._env
        while isinstance(layer, gymnasium.Wrapper):
            name = type(layer).__name__
            while name in wrappers:
                name += "'"
            if name not in _CHECKING_WRAPPERS:
                wrappers[name] = layer
            layer = layer.env
        return wrappers

    def attributes(self) -> dict[str, Any]:
        wrappers = {
            name: {key: value for key, value in attributes(layer).items() if key not in _WRAPPER_PLUMBING}
            for name, layer in self._wrappers().items()
        }
        return super().attributes() | ({_WRAPPERS: wrappers} if wrappers else {})

    def holder_of(self, name: str) -> Any:
        return {_WRAPPERS: self._wrappers()} if name == _WRAPPERS else self.subject

    def describe(self) -> Description:
        limits = [vars(layer).get("_max_episode_steps") for layer in self._wrappers().values()]
        limit = min(filter(None, limits), default=None)
        space = self._env.action_space
        listed = "".join(f"\n{number}: {name}" for name, number in self._names.items())
        schema = {"type": "object", "properties": {"action": schema_of(space, self._names)}, "required": ["action"]}
        return Description(
            name=self._env.spec.id if self._env.spec else type(self.subject).__name__,
            framework="gymnasium",
            framework_version=gymnasium.__version__ + self._provider_version(),
            summary=f"{_first_paragraph(type(self.subject).__doc__)}Observations: {self._env.observation_space}",
            tools=(Tool("step", f"Take one action from {space}.{listed}", schema),),
            terms=(TermSpec("reward", every_step=True, description="What step() returns.", source=self._source),),
            end_conditions=(
                "step() returns terminated or truncated.",
                *([f"Truncated after {limit} steps."] if limit else []),
                "finish stops the episode, marked truncated: Gymnasium has no way to finish.",
            ),
            max_steps=limit,
        )

    def _provider_version(self) -> str:
        package = type(self.subject).__module__.partition(".")[0]
        if package == "gymnasium" or self._source is None or is_user_code(self._source.file):
            return ""
        distributions = importlib.metadata.packages_distributions().get(package, [])
        return "".join(f", {name} {importlib.metadata.version(name)}" for name in sorted(set(distributions)))

    def reset(self, scenario: str | None, seed: int) -> Step:
        if scenario is not None:
            raise InputError("A Gymnasium environment has no scenarios.", "Vary it with --seed or --arg.")
        observation, info = self._env.reset(seed=seed)
        return Step(observation=_plain(observation), info=_plain(info))

    def step(self, action: Action) -> Step:
        if action.finish:
            return Step(reward=0.0, truncated=True)
        space = self._env.action_space
        try:
            value = cast(space, only_call(action, "step", ("action",))["action"], self._names)
        except (Misfit, InputError) as misfit:
            return Step(error=StepError("invalid", " ".join(str(misfit).split("\n"))))
        if not space.contains(value):
            print(f"The action is outside {space}. It was sent as it is, as a policy's would be.", file=sys.stderr)
        observation, reward, terminated, truncated, info = self._env.step(value)
        term = self._term(reward)
        return Step(
            observation=_plain(observation),
            reward=term.score,
            terminated=bool(terminated),
            truncated=bool(truncated),
            terms=(term,),
            error=term.error,
            info=_plain(info),
        )

    def _term(self, reward: Any) -> Term:
        values = numpy.asarray(reward)
        if values.size == 1 and values.dtype.kind in "biuf" and math.isfinite(score := float(values.item())):
            return Term("reward", score, contribution=score, source=self._source)
        message = f"step() returned the reward {reward!r:.60}, which is not a finite number."
        error = StepError("grader", message, source=self._source)
        return Term("reward", None, status="error", reason=message, source=self._source, error=error)

    def with_rendering(self, step: Step) -> Step:
        drawing, picture = self._painter.paint()
        return replace(step, drawing=drawing, picture=picture)

    def close(self) -> None:
        self._env.close()


def _construct(candidate: Any, arguments: dict[str, Any]) -> Any:
    if isinstance(candidate, gymnasium.Env):
        return candidate
    if isinstance(candidate, str):
        return _make(candidate, arguments)
    # A file that registers its class is trained through make(), with the time limit and arguments it registered.
    specs = [spec for spec in gymnasium.registry.values() if _is_entry_point(spec.entry_point, candidate)]
    if len(specs) == 1:
        return _make(specs[0].id, arguments)
    check_arguments(candidate, arguments)
    return candidate(**arguments)


def _is_entry_point(entry_point: Any, candidate: Any) -> bool:
    return entry_point is candidate or entry_point == f"{candidate.__module__}:{candidate.__name__}"


def _versions(name: str) -> list[str]:
    return [known for known, spec in gymnasium.registry.items() if spec.name == name]


def _import_plugins(name: str) -> None:
    if name not in gymnasium.registry and not _versions(name):
        for package in plugins_for(name):
            found = importlib.util.find_spec(package)
            if found and found.origin and not is_user_code(found.origin):  # Not a local file of the same name.
                importlib.import_module(package)


def _make(name: str, arguments: dict[str, Any]) -> Any:
    plugin, _, registered = name.rpartition(":")
    if plugin:
        importlib.import_module(plugin)
    else:
        _import_plugins(registered)
    if registered not in gymnasium.registry:
        if not (versions := _versions(registered)):
            hint = f"{suggest(registered, gymnasium.registry)} For a plug-in: gym:MODULE:ID, and --with PACKAGE"
            raise InputError(f"Gymnasium has no environment '{registered}'.", hint)
        registered = max(versions, key=lambda known: gymnasium.registry[known].version or 0)
    spec = gymnasium.registry[registered]
    creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    if creator is not None:
        check_arguments(creator, {**spec.kwargs, **arguments}, _MAKE_ARGUMENTS)
    return gymnasium.make(registered, **arguments)


def _plain(value: Any) -> Json:
    return _without_array_tags(observed(value))


def _without_array_tags(value: Json) -> Json:
    """The space already says an array's type, so an observation is shown as the plain lists it holds."""
    if isinstance(value, list):
        return [_without_array_tags(item) for item in value]
    if not isinstance(value, dict):
        return value
    return value["$array"] if "$array" in value else {key: _without_array_tags(item) for key, item in value.items()}


def _first_paragraph(docstring: str | None) -> str:
    paragraphs = (" ".join(part.split()) for part in inspect.cleandoc(docstring or "").split("\n\n"))
    return next((f"{paragraph}\n\n" for paragraph in paragraphs if paragraph and not paragraph.startswith("#")), "")
