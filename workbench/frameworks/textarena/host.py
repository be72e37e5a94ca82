"""Plays a game as TextArena's own loop does: observe, step, and close for the rewards."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import textarena

from workbench.frameworks.shared.tables import tables_in, tables_note
from workbench.frameworks.shared.text_turns import crashed_term, scored_term, text_of
from workbench.frameworks.textarena import corpora, making
from workbench.frameworks.textarena.players import count_players
from workbench.model.action import Action
from workbench.model.description import Description, TermSpec
from workbench.model.errors import InputError
from workbench.model.failure import describe_failure, source_of
from workbench.model.step import Step, StepError, Term
from workbench.model.target import Launch
from workbench.worker.host import Context, Host, observed
from workbench.worker.state.objects import attributes

_WRAPPERS = "@wrappers"


class TextArenaHost(Host):
    hidden_attributes = frozenset({"env_id", "entry_point"})
    reward_is_inline = True

    @classmethod
    def guard(cls) -> None:
        corpora.forbid_downloads()

    @classmethod
    def warm(cls, launch: Launch) -> None:
        cls.guard()
        if launch.scheme == "textarena":
            making.class_of(making.spec_of(launch.location))

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        if isinstance(candidate, type):
            is_game = issubclass(candidate, textarena.Env) and not issubclass(candidate, textarena.Wrapper)
            return is_game and candidate is not textarena.Env
        # Where Gymnasium is imported too, a function most likely wraps a game for it.
        is_factory = inspect.isfunction(candidate) and "gymnasium" not in sys.modules
        return named and (is_factory or isinstance(candidate, textarena.Env))

    def __init__(self, candidate: Any, context: Context) -> None:
        self.guard()
        with corpora.explained():
            self._env = making.make(candidate, context.arguments)
        *wrappers, self.subject = making.layers(self._env)
        self._wrappers = {type(wrapper).__name__: wrapper for wrapper in wrappers}
        self._models = making.models_of(self.subject, context.arguments)
        self._tables = tables_in(super().attributes()) if isinstance(candidate, str) else ()
        self._players = count_players(self._env, self.subject, context.arguments.get(making.PLAYERS))
        self._source = source_of(type(self.subject).step)
        self._to_move = "0"

    def attributes(self) -> dict[str, Any]:
        left_out = (*self._models, *self._tables)
        own = {name: value for name, value in super().attributes().items() if name not in left_out}
        held = {
            name: {key: value for key, value in attributes(wrapper).items() if key != "env"}
            for name, wrapper in self._wrappers.items()
        }
        wrappers = {name: values for name, values in held.items() if values}
        return own | ({_WRAPPERS: wrappers} if wrappers else {})

    def holder_of(self, name: str) -> Any:
        return {_WRAPPERS: self._wrappers} if name == _WRAPPERS else self.subject

    def describe(self) -> Description:
        notes = ["The move that ends a game has no observation, since TextArena's loop asks for none."]
        if self._wrappers:
            notes.append(f"Wrapped in {', '.join(self._wrappers)}. Reset keeps the game and its wrappers.")
        else:
            notes.append("The game has no wrappers, so an observation is a list of [sender, message, type].")
        if self._players > 1:
            notes.append(f"{self._players} players. If the game allows another number: --arg {making.PLAYERS}=N")
        if self._models:
            notes.append(f"{', '.join(self._models)}: calls a model, on replays too. Left out of the state.")
        if self._tables:
            notes.append(tables_note(self._tables))
        return Description(
            name=vars(self.subject).get("env_id") or type(self.subject).__name__,
            framework="textarena",
            framework_version=textarena.__version__,
            summary=inspect.cleandoc(type(self.subject).__doc__ or ""),
            accepts_text=True,
            terms=(TermSpec("reward", description="What close() returns for the player.", source=self._source),),
            end_conditions=(
                "step() returns done: a result, the turn limit or repeated invalid moves.",
                "finish stops the game, marked truncated: TextArena has no way to finish.",
            ),
            seats=tuple(map(str, range(self._players))) if self._players > 1 else (),
            notes=tuple(notes),
        )

    def reset(self, scenario: str | None, seed: int) -> Step:
        if scenario is not None:
            raise InputError("A TextArena game has no scenarios.", "Vary it with --seed or --arg.")
        with corpora.explained():
            self._env.reset(num_players=self._players, seed=seed)
        return self._observe()

    def step(self, action: Action) -> Step:
        try:
            if action.seat not in (None, self._to_move):
                raise InputError(f"Seat {self._to_move} is to move, not seat {action.seat}.")
            text = text_of(action)
        except InputError as mistake:
            return Step(error=StepError("invalid", mistake.message), seat=self._seat(self._to_move))
        if text is None:
            return replace(self._settle(is_over=False), truncated=True)
        done, info = self._env.step(action=text)
        if not done:
            return replace(self._observe(), info=observed(info) or None)
        # Observing here would add to what the wrappers remember, and so change the next episode on this instance.
        return replace(self._settle(is_over=True, info=info), terminated=True)

    def close(self) -> None:
        """TextArena's close() only reports the rewards, and each episode's end has called it."""

    def _seat(self, player: object) -> str | None:
        return str(player) if self._players > 1 else None

    def _observe(self) -> Step:
        player, observation = self._env.get_observation()
        self._to_move = str(player)
        return Step(observation=observed(observation), seat=self._seat(player))

    def _settle(self, is_over: bool, info: Any = None) -> Step:
        players, details = range(self._players), None
        try:
            rewards, details = self._env.close()
        except Exception as failure:
            error = describe_failure(failure, "grader")
            terms = [replace(crashed_term("reward", error, self._source), seat=self._seat(each)) for each in players]
        else:
            terms = [self._term(each, rewards, details) for each in players] if is_over or rewards else []
        scores = {term.seat: term.score for term in terms if term.seat is not None and term.score is not None}
        return Step(
            reward=terms[0].score if terms else None,
            rewards=scores or None,
            terms=tuple(terms),
            error=next((term.error for term in terms if term.error), None),
            info=observed({"step": info, "players": details} if info else {"players": details}),
        )

    def _term(self, player: int, rewards: Any, details: Any) -> Term:
        reward = reason = None
        with contextlib.suppress(LookupError, TypeError):
            reward = rewards[player]
        if isinstance(details, Mapping) and isinstance(details.get(player), Mapping):
            reason = details[player].get("reason")
        term = scored_term("reward", reward, self._source, f"For player {player}, close()")
        return replace(term, seat=self._seat(player), reason=term.reason or str(reason or ""))
