"""Calling reward functions as TRL's GRPOTrainer and verl's reward managers do, for a batch of one completion."""

from __future__ import annotations

import asyncio
import functools
import importlib
import inspect
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NoReturn

from workbench.frameworks.reward.rows import SAVE_ROWS, Row
from workbench.frameworks.reward.script import TRL_PARAMETERS, VERL_PARAMETERS
from workbench.frameworks.reward.trainer_setup import Reward
from workbench.frameworks.shared.text_turns import crashed_term, parameters_of, scored_term
from workbench.model.errors import InputError
from workbench.model.failure import describe_failure, locating_interruptions
from workbench.model.step import StepError, Term

_TRL_KEYWORDS = ("prompts", "completions", "completion_ids", "trainer_state", "log_extra", "log_metric")
_NOT_COLUMNS = ("prompt", "completion", "completion_ids")
_VERL_KEYWORDS = ("data_source", "solution_str", "ground_truth", "extra_info")
_GROUND_TRUTH_COLUMNS = ("reward_model", "reward_model.ground_truth", "ground_truth")
_NO_IDS = "It reads completion_ids, which need the model's tokenizer. Add --arg tokenizer=NAME_OR_FOLDER."
_NO_TOOL_IDS = "It reads completion_ids, which are unknown for a completion with tool calls."


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the whole process, as the trainers have, since a client may be bound to it."""
    return asyncio.new_event_loop()


def finished(result: Any) -> Any:
    if not inspect.isawaitable(result):
        return result
    task = asyncio.ensure_future(result, loop=_loop())
    with locating_interruptions(task):
        return _loop().run_until_complete(task)


def is_for_verl(reward: Reward, columns: Collection[str]) -> bool:
    names = parameters_of(reward.function).keys()
    return bool(names & VERL_PARAMETERS) or (not names & TRL_PARAMETERS and "reward_model" in columns)


def _takes_any_keyword(reward: Reward) -> bool:
    return any(each.kind is each.VAR_KEYWORD for each in parameters_of(reward.function).values())


def _check_call(reward: Reward, trainer: str, given: Collection[str], hint: str) -> None:
    """Refuse now a function that the trainer could not call."""
    parameters = parameters_of(reward.function)
    named = [each for each in parameters.values() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    place = f"{reward.source}: " if reward.source else ""
    if lacking := [each.name for each in named if each.default is each.empty and each.name not in given]:
        message = f"{place}{reward.name} needs {', '.join(lacking)}, but {trainer} would give it {', '.join(given)}."
        raise InputError(message, hint)
    if parameters and not _takes_any_keyword(reward) and (extra := [name for name in given if name not in parameters]):
        message = f"{place}{trainer} would also give {reward.name} {', '.join(extra)}, which it does not take."
        raise InputError(message, "Add **kwargs to its parameters.")


def _term(reward: Reward, call: Callable[[], Term]) -> Term:
    try:
        term = call()
    except Exception as failure:
        term = crashed_term(reward.name, describe_failure(failure, "grader"), reward.source)
    contribution = None if term.score is None else term.score * reward.weight
    return replace(term, weight=reward.weight, contribution=contribution)


def _failed(reward: Reward, message: str) -> Term:
    return crashed_term(reward.name, StepError("grader", message, source=reward.source), reward.source)


def _only_item(result: Any) -> list[Any] | None:
    items = [] if isinstance(result, (str, dict)) or not hasattr(result, "__iter__") else list(result)
    return items if len(items) == 1 else None


class _UnknownIds:
    """Stands for token ids that we do not have. A function that reads them has no score, even if it catches this."""

    def __init__(self) -> None:
        self.were_read = False

    def _read(self, *arguments: object) -> NoReturn:
        self.were_read = True
        raise LookupError("The token ids are unknown.")

    __len__ = __iter__ = __getitem__ = __contains__ = __eq__ = _read
    __hash__ = None  # type: ignore[assignment]


class Trl:
    title = "TRL"

    def __init__(self, rewards: list[Reward], columns: list[str], has_environment: bool, tokenizer: Any) -> None:
        given = [*_TRL_KEYWORDS, *(each for each in columns if each not in _NOT_COLUMNS)]
        for reward in rewards:
            needs_environment = "environments" in parameters_of(reward.function) and not has_environment
            hint = "Name the environment's class too, after a comma." if needs_environment else SAVE_ROWS
            _check_call(reward, "TRL", given + ["environments"] * has_environment, hint)
        self._tokenizer = None
        if tokenizer is not None:
            self._tokenizer = importlib.import_module("transformers").AutoTokenizer.from_pretrained(tokenizer)

    def score(
        self, rewards: list[Reward], row: Row, prompt: Any, completion: Any, state: Any, environment: Any
    ) -> tuple[list[Term], Row]:
        """The terms, and what the functions logged."""
        logged: Row = {}
        unknown, is_plain = _UnknownIds(), isinstance(completion, str) or "tool_calls" not in completion[0]
        ids: Any = unknown
        if self._tokenizer is not None and is_plain:
            text = completion if isinstance(completion, str) else completion[0]["content"]
            ids = [*self._tokenizer.encode(text, add_special_tokens=False), self._tokenizer.eos_token_id]
        keywords = {key: [value] for key, value in row.items() if key not in _NOT_COLUMNS} | {
            "prompts": [prompt],
            "completions": [completion],
            "completion_ids": [ids],
            "trainer_state": state,
            "log_extra": lambda column, values: logged.update({column: next(iter(values), None)}),
            "log_metric": lambda name, value: logged.update({name: value}),
            **({} if environment is None else {"environments": [environment]}),
        }
        terms = {}
        for reward in sorted(rewards, key=lambda each: inspect.iscoroutinefunction(each.function)):
            unknown.were_read = False
            term = _term(reward, functools.partial(self._call, reward, keywords))
            if unknown.were_read:
                term = replace(_failed(reward, _NO_IDS if is_plain else _NO_TOOL_IDS), weight=reward.weight)
            elif isinstance(prompt, str) and "string indices must be" in term.reason:
                term = replace(
                    term, reason=f"{term.reason}. This row's prompt is text, so TRL passes text, not messages."
                )
            terms[reward.name] = term
        return [terms[reward.name] for reward in rewards], logged

    @staticmethod
    def _call(reward: Reward, keywords: Row) -> Term:
        result = finished(reward.function(**keywords))
        if (items := _only_item(result)) is None:
            return _failed(reward, f"{reward.name} returned {result!r:.60}, not a list with one reward per completion.")
        if items[0] is None or (hasattr(items[0], "__float__") and math.isnan(items[0])):
            reason = f"It returned {items[0]}, which TRL leaves out of the sum."
            return Term(reward.name, None, status="not_evaluated", reason=reason, source=reward.source)
        return scored_term(reward.name, items[0], reward.source, reward.name)


class Verl:
    title = "verl"

    def __init__(self, rewards: list[Reward], columns: list[str], keywords: Any) -> None:
        if not isinstance(keywords, dict):
            raise InputError("reward_kwargs must be a JSON object.", """Write --arg 'reward_kwargs={"name": 1}'""")
        self._keywords = keywords
        if not any(column in columns for column in _GROUND_TRUTH_COLUMNS):
            message = f"The rows have no reward_model.ground_truth, which verl reads. They have {', '.join(columns)}."
            raise InputError(message, "Give --data the file that verl trains on.")
        for reward in rewards:
            if not self.is_built_in_style(reward):
                given = [name + "s" * self._is_batched(reward) for name in _VERL_KEYWORDS] + list(keywords)
                _check_call(reward, "verl", given, """Give the others as --arg 'reward_kwargs={"name": 1}'""")

    @staticmethod
    def is_built_in_style(reward: Reward) -> bool:
        """verl's own scorers take no data source: its `default_compute_score` passes two values by position."""
        takes_source = parameters_of(reward.function).keys() & {"data_source", "data_sources"}
        return not takes_source and not _takes_any_keyword(reward)

    @staticmethod
    def _is_batched(reward: Reward) -> bool:
        return "solution_strs" in parameters_of(reward.function)

    def score(self, rewards: list[Reward], row: Row, response: str) -> tuple[list[Term], Row]:
        """The terms, and the other values of the dicts that they returned."""
        if isinstance(model := row.get("reward_model"), dict) and "ground_truth" in model:
            truth = model["ground_truth"]
        elif flat := [column for column in _GROUND_TRUTH_COLUMNS[1:] if column in row]:
            truth = row[flat[0]]
        else:
            return [_failed(reward, "The row has no reward_model.ground_truth.") for reward in rewards], {}
        extra = row.get("extra_info") or {}
        if not isinstance(extra, dict):
            return [_failed(reward, "The row's extra_info is not an object.") for reward in rewards], {}
        values = (row.get("data_source"), response, truth, extra | {"num_turns": 2, "rollout_reward_scores": {}})
        extras: Row = {}

        def call(reward: Reward) -> Term:
            if self.is_built_in_style(reward):
                result = finished(reward.function(response, truth, **self._keywords))
            elif "data_source" not in row:
                return _failed(reward, "The rows have no data_source, which verl passes to every reward function.")
            elif self._is_batched(reward):
                batch = {f"{name}s": [value] for name, value in zip(_VERL_KEYWORDS, values, strict=True)}
                if (items := _only_item(reward.function(**batch | self._keywords))) is None:
                    return _failed(reward, f"{reward.name} did not return a list with one score per response.")
                result = items[0]
            else:
                result = finished(reward.function(**dict(zip(_VERL_KEYWORDS, values, strict=True)) | self._keywords))
            if isinstance(result, dict):
                if "score" not in result:
                    return _failed(reward, f"{reward.name} returned a dict without `score`, which verl reads.")
                prefix = f"{reward.name}." * (len(rewards) > 1)
                extras.update({f"{prefix}{key}": value for key, value in result.items() if key != "score"})
                result = result["score"]
            return scored_term(reward.name, result, reward.source, reward.name)

        return [_term(reward, functools.partial(call, reward)) for reward in rewards], extras
