"""Gymnasium environments, from the registry or from a class in a file."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import inspect
import re
import sys
from dataclasses import replace
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from workbench.frameworks.gymnasium.plugins import plugins_for
from workbench.frameworks.shared.action_names import action_names
from workbench.frameworks.shared.arguments import check_arguments, only_call
from workbench.frameworks.shared.inner_rewards import inner_rewards, number_in, reason_for
from workbench.frameworks.shared.render import Painter
from workbench.frameworks.shared.returned import check_result, numbers_of
from workbench.frameworks.shared.spaces import Misfit, cast, plain, step_tool
from workbench.model.action import Action
from workbench.model.description import Description, TermSpec
from workbench.model.errors import InputError, MissingRequirement, RunError, suggest
from workbench.model.failure import is_user_code, source_of
from workbench.model.step import Step, StepError, Term
from workbench.model.target import Launch
from workbench.worker.contract import contents_of
from workbench.worker.host import Context, Host
from workbench.worker.state.objects import attributes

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
            if not issubclass(candidate, gymnasium.Env) or candidate is gymnasium.Env:
                return False
            # A class that only borrows the base, and takes no seed, is read by its signatures as a plain one.
            parameters = inspect.signature(candidate.reset).parameters.values()
            takes_seed = any(each.name == "seed" or each.kind is each.VAR_KEYWORD for each in parameters)
            return takes_seed and (named or not issubclass(candidate, gymnasium.Wrapper))
        return named and (isinstance(candidate, gymnasium.Env) or inspect.isfunction(candidate))

    @classmethod
    def registered_by(cls, module: ModuleType) -> list[str]:
        """Gymnasium does not keep who registered an id, so these are the ids of the user's own code."""
        package = module.__name__.partition(".")[0]
        homes = {name: _module_of(spec.entry_point).partition(".")[0] for name, spec in gymnasium.registry.items()}
        own = {home for home in set(homes.values()) if home == package or _is_users(home)}
        return [name for name, home in homes.items() if home in own]

    def __init__(self, candidate: Any, context: Context) -> None:
        try:
            self._env = _construct(candidate, context.arguments)
        except gymnasium.error.DependencyNotInstalled as error:
            if extra := re.search(r"gymnasium\[[\w-]+]", str(error)):
                raise MissingRequirement(f"{str(error).partition(', ')[0]}.", [extra[0]]) from None
            raise RunError(str(error), "Add that requirement with --with, or use --python PATH.") from None
        if not isinstance(self._env, gymnasium.Env):
            raise InputError(f"'{context.launch.attribute}' returned {type(self._env).__name__}, not an environment.")
        self.subject = self._env.unwrapped
        renumbers = self._env.action_space != getattr(self.subject, "action_space", None) or _remaps_actions(self._env)
        self._names = {} if renumbers else action_names(self.subject, self._env.action_space)
        self._source = source_of(type(self.subject).step)
        self._painter = Painter(self.subject)
        self._candidate, self._arguments = candidate, context.arguments
        self._may_change_reward = bool(self._wrappers().keys() - {"TimeLimit"})
        self.contract.actions = numbers_of(self._env.action_space)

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
        return Description(
            name=self._env.spec.id if self._env.spec else type(self.subject).__name__,
            framework="gymnasium",
            framework_version=gymnasium.__version__ + self._provider_version(),
            summary=f"{_first_paragraph(type(self.subject).__doc__)}Observations: {self._env.observation_space}",
            tools=(step_tool(self._env.action_space, self._names),),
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
        result = self._env.reset(seed=seed)
        check_result(self.contract, self._env.observation_space, result, is_reset=True)
        observation, info = result
        return Step(observation=plain(observation), info=plain(info))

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
        sent = contents_of(value)
        with inner_rewards(self.subject, self._may_change_reward) as paid:
            result = self._env.step(value)
        check_result(self.contract, self._env.observation_space, result, is_reset=False)
        if contents_of(value) != sent:
            message = "step() changed its action in place, so a trainer stores an action that the policy never chose."
            self.contract.report("action_changed", message, certain=False)
        observation, reward, terminated, truncated, info = result
        term = self._term(reward, paid)
        return Step(
            observation=plain(observation),
            reward=term.score,
            terminated=bool(terminated),
            truncated=bool(truncated),
            terms=(term,),
            error=term.error,
            info=plain(info),
        )

    def _term(self, reward: Any, paid: list[Any]) -> Term:
        if (score := number_in(reward)) is not None:
            reason = reason_for(self.subject, paid, score)
            return Term("reward", score, contribution=score, reason=reason, source=self._source)
        message = f"step() returned the reward {reward!r:.60}, which is not a finite number."
        error = StepError("grader", message, source=self._source)
        return Term("reward", None, status="error", reason=message, source=self._source, error=error)

    def check_contract(self, seed: int) -> list[list[Action]]:
        from workbench.frameworks.gymnasium.probing import Prober
        from workbench.frameworks.gymnasium.walking import walk

        def make(**more: Any) -> Any:
            if isinstance(self._candidate, gymnasium.Env):
                raise InputError("A ready-made environment cannot be made again.")
            return _construct(self._candidate, self._arguments | more)

        walks = list(walk(self.contract, self._env, seed))
        Prober(self.contract, self._env, make, seed).run()
        return [[Action.call("step", {"action": plain(move)}) for move in moves] for moves in walks]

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
    """It may name a package that only imports the class."""
    module, _, name = entry_point.partition(":") if isinstance(entry_point, str) else ("", "", "")
    return entry_point is candidate or (bool(name) and getattr(sys.modules.get(module), name, None) is candidate)


def _module_of(entry_point: Any) -> str:
    return entry_point.partition(":")[0] if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")


def _is_users(package: str) -> bool:
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # It has no name, or was made by hand.
        return False
    return spec is not None and any(map(is_user_code, spec.submodule_search_locations or [spec.origin or "<none>"]))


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


def _remaps_actions(env: Any) -> bool:
    return env is not env.unwrapped and (isinstance(env, gymnasium.ActionWrapper) or _remaps_actions(env.env))


def _first_paragraph(docstring: str | None) -> str:
    paragraphs = (" ".join(part.split()) for part in inspect.cleandoc(docstring or "").split("\n\n"))
    return next((f"{paragraph}\n\n" for paragraph in paragraphs if paragraph and not paragraph.startswith("#")), "")
