"""Plays a PettingZoo game one seat at a time."""

from __future__ import annotations

import contextlib
import inspect
import sys
import traceback
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import pettingzoo

from workbench.frameworks.gymnasium.host import GymHost
from workbench.frameworks.pettingzoo import making
from workbench.frameworks.pettingzoo.loops import ByTurns, InParallel, Turn, View
from workbench.frameworks.shared.action_names import action_names
from workbench.frameworks.shared.arguments import only_call
from workbench.frameworks.shared.inner_rewards import number_in
from workbench.frameworks.shared.render import Painter
from workbench.frameworks.shared.returned import check_observation, numbers_of
from workbench.frameworks.shared.spaces import Misfit, cast, plain, step_tool
from workbench.frameworks.shared.text_turns import crashed_term
from workbench.model.action import Action
from workbench.model.description import Description, TermSpec, Tool
from workbench.model.errors import InputError
from workbench.model.failure import source_of
from workbench.model.step import Step, StepError, Term
from workbench.model.target import Launch
from workbench.worker.host import Context, Host
from workbench.worker.state.objects import attributes

_WRAPPERS, _PENDING = "@wrappers", "@pending"
_CHECKING_WRAPPERS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper")
_WRAPPER_PLUMBING = {"env", "aec_env", "_prev_obs", "_prev_info"}


class PettingZooHost(Host):
    hidden_attributes = frozenset(
        {"metadata", "action_spaces", "observation_spaces", "state_space", "_ezpickle_args", "_ezpickle_kwargs"}
        | {"_skip_agent_selection"}  # PettingZoo sets it only once an agent has left.
    )
    reward_is_inline = True

    @classmethod
    def warm(cls, launch: Launch) -> None:
        if launch.location.partition(":")[0] in making.stock_modules():
            with contextlib.suppress(ImportError, InputError):  # The instance meets it again, and reports it.
                making.factory_named(launch.location)

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        if not isinstance(candidate, type):
            return named and (isinstance(candidate, making.GAMES) or inspect.isfunction(candidate))
        if not issubclass(candidate, making.GAMES) or candidate in making.GAMES:
            return False
        is_wrapper = any(base.__module__.startswith("pettingzoo.utils.") for base in _own_bases(candidate))
        return named or not (is_wrapper or _is_wrapped_for_gymnasium(candidate))

    @classmethod
    def requirements_after(cls, failure: BaseException) -> tuple[str, ...]:
        """Each family of PettingZoo's own games has an extra of the same name."""
        if not isinstance(failure, ModuleNotFoundError):
            return ()
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(failure.__traceback__)]
        families = {name.partition(".")[0] for name in making.stock_modules()}
        needed = (each for each in families if any(name.startswith(f"pettingzoo.{each}.") for name in modules))
        return tuple(f"pettingzoo[{family}]" for family in needed)

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        if isinstance(candidate, str):
            candidate = making.factory_named(candidate)
        elif isinstance(candidate, type) and context.launch.attribute is None:
            candidate = making.usual_factory(candidate)
        env = making.make(candidate, context.arguments)
        if isinstance(env, gymnasium.Env):  # A function does not say which it makes.
            return GymHost(env, context)
        if not isinstance(env, making.GAMES):
            raise InputError(f"'{candidate.__name__}' returned {type(env).__name__}, not an environment.")
        return cls(env, context)

    def __init__(self, candidate: Any, context: Context) -> None:
        self._env = candidate
        *wrappers, self.subject = making.layers(candidate)
        self._wrappers = {type(each).__name__: each for each in wrappers}
        loop = ByTurns if isinstance(candidate, pettingzoo.AECEnv) else InParallel
        self._loop = loop(candidate, self.subject, self.contract)
        # A game may make up its agents as it goes, and then lists none.
        self._agents = list(getattr(candidate, "possible_agents", ()))
        self._first = next(iter(self._agents), None)
        self._source = source_of(type(self.subject).step)
        self._painter = Painter(self.subject)
        self._to_move: View | None = None
        self._space: Any = candidate.action_space(self._first) if self._agents else gymnasium.Space()
        self._described = self._tool = self._tool_for_space()

    def _tool_for_space(self) -> Tool:
        # A wrapper may renumber the actions, and only PettingZoo's checking ones are known not to.
        renumbers = self._wrappers.keys() - {*_CHECKING_WRAPPERS, "TerminateIllegalWrapper"}
        self._names = {} if renumbers else action_names(self.subject, self._space)
        self.contract.actions = numbers_of(self._space)
        return step_tool(self._space, self._names)

    def attributes(self) -> dict[str, Any]:
        left_out = self.hidden_attributes | _WRAPPER_PLUMBING
        wrappers = {
            name: {key: value for key, value in attributes(wrapper).items() if key not in left_out}
            for name, wrapper in self._wrappers.items()
            if name not in _CHECKING_WRAPPERS
        }
        found = super().attributes() | ({_WRAPPERS: wrappers} if wrappers else {})
        return found | ({_PENDING: self._loop.pending} if isinstance(self._loop, InParallel) else {})

    def holder_of(self, name: str) -> Any:
        extra = {_WRAPPERS: self._wrappers, _PENDING: self._loop.pending}
        return extra if name in extra else self.subject

    def describe(self) -> Description:
        if isinstance(self._loop, ByTurns):
            paid = "What last() gives the agent, shown at the move that earned it."
            notes = ["The agents move by turns. One that is done is stepped with None, as PettingZoo requires."]
        else:
            paid = "What step() returns for the agent."
            notes = ["The agents move in parallel. Each seat chooses in turn, and the game steps after the last."]
        if self._wrappers:
            notes.append(f"Wrapped in {', '.join(self._wrappers)}.")
        return Description(
            name=str(getattr(self.subject, "metadata", {}).get("name") or type(self.subject).__name__),
            framework="pettingzoo",
            framework_version=pettingzoo.__version__,
            summary=inspect.cleandoc(type(self.subject).__doc__ or ""),
            tools=(self._described,),
            terms=(TermSpec("reward", every_step=True, description=paid, source=self._source),),
            end_conditions=(
                "Every agent is terminated or truncated.",
                "finish stops the game, marked truncated: PettingZoo has no way to finish.",
            ),
            seats=tuple(map(str, self._agents)) if len(self._agents) > 1 else (),
            notes=tuple(notes),
        )

    def reset(self, scenario: str | None, seed: int) -> Step:
        if scenario is not None:
            raise InputError("A PettingZoo game has no scenarios.", "Vary it with --seed or --arg.")
        turn = self._loop.reset(seed)
        if not self._agents:
            self._first = next(iter(self._env.agents), None)
        step = self._step_of(turn, is_reset=True)
        return replace(step, tools=None if self._tool == self._described else (self._tool,))

    def step(self, action: Action) -> Step:
        if action.finish or self._to_move is None:
            return Step(truncated=True)
        agent = self._to_move.agent
        try:
            if action.seat not in (None, str(agent)):
                raise InputError(f"Seat {agent} is to move, not seat {action.seat}.")
            value = cast(self._space, only_call(action, "step", ("action",))["action"], self._names)
        except (Misfit, InputError) as misfit:
            return Step(error=StepError("invalid", " ".join(str(misfit).split("\n"))), seat=self._seat(agent))
        if not self._space.contains(value) or self._is_masked(self._to_move, value):
            print(f"{agent} may not take this action. It was sent as it is, as a policy's would be.", file=sys.stderr)
        return self._step_of(self._loop.move(agent, value))

    def _is_masked(self, view: View, value: Any) -> bool:
        masks = [each.get("action_mask") for each in (view.observation, view.info) if isinstance(each, Mapping)]
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
            return any(not mask[value - self._space.start] for mask in masks if mask is not None)
        return False

    def _seat(self, agent: Any) -> str | None:
        return None if len(self._agents) == 1 else str(agent)

    def _step_of(self, turn: Turn, is_reset: bool = False) -> Step:
        self._to_move = turn.to_move
        self._check(turn, is_reset)
        if turn.to_move is not None:
            step = self._shown_to(turn.to_move)
        else:
            step = self._shown_to(turn.left[0]) if len(self._agents) == 1 and turn.left else Step()
            truncated = any(view.truncated for view in turn.left)
            terminated = any(view.terminated for view in turn.left) or not truncated
            step = replace(step, terminated=terminated, truncated=truncated)
        if turn.left and len(self._agents) != 1:
            left = {str(view.agent): _farewell(view) for view in turn.left}
            step = replace(step, info={**(step.info if isinstance(step.info, dict) else {}), "@left": left})
        if not turn.rewards:
            return step
        terms = {agent: self._term(agent, turn) for agent in turn.rewards}
        scores = {term.seat: term.score for term in terms.values() if term.seat is not None and term.score is not None}
        return replace(
            step,
            reward=terms[self._first].score if self._first in terms else 0.0,
            rewards=scores or None,
            terms=tuple(terms.values()),
            error=next((term.error for term in terms.values() if term.error), None),
        )

    def _check(self, turn: Turn, is_reset: bool) -> None:
        views = [*turn.left, *filter(None, [turn.to_move])]
        for view in views:
            if self._agents and view.agent not in self._agents:
                self.contract.report("agent_unknown", f"{view.agent} plays, but is not in `possible_agents`.")
            elif view.observation is not None:
                with contextlib.suppress(AttributeError, NotImplementedError, KeyError):  # It declares no space.
                    space = self._env.observation_space(view.agent)
                    check_observation(self.contract, space, view.observation, f"{view.agent}'s observation")
        self.contract.handed_out("observation", [view.observation for view in views], is_reset)

    def _shown_to(self, view: View) -> Step:
        before = self._tool
        if (space := self._env.action_space(view.agent)) is not self._space:
            self._space = space
            self._tool = self._tool_for_space()
        return Step(
            observation=plain(view.observation),
            info=plain(view.info) or None,
            seat=self._seat(view.agent),
            tools=None if self._tool == before else (self._tool,),
        )

    def _term(self, agent: Any, turn: Turn) -> Term:
        seat, reason = self._seat(agent), turn.reasons.get(agent, "")
        if (score := number_in(turn.rewards[agent])) is not None:
            return Term("reward", score, contribution=score, reason=reason, seat=seat, source=self._source)
        message = f"The reward of {agent} is {turn.rewards[agent]!r:.60}, which is not a finite number."
        error = StepError("grader", message, source=self._source)
        return replace(crashed_term("reward", error, self._source), seat=seat)

    def with_rendering(self, step: Step) -> Step:
        drawing, picture = self._painter.paint()
        return replace(step, drawing=drawing, picture=picture)

    def close(self) -> None:
        self._env.close()


def _own_bases(game: type) -> list[type]:
    return [base for base in game.__mro__ if base not in making.GAMES]


def _is_wrapped_for_gymnasium(game: type) -> bool:
    """A Gymnasium class in the same file is most likely the one that is trained on."""
    beside = vars(sys.modules[game.__module__]).values()
    own = (each for each in beside if isinstance(each, type) and each.__module__ == game.__module__)
    return any(GymHost.recognises(each, False) for each in own if each is not game)


def _farewell(view: View) -> Any:
    return plain({name: value for name, value in vars(view).items() if name != "agent"})
