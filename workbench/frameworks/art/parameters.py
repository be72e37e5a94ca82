"""A rollout function's arguments: the model in the player's seat, and the rest built from `--arg`."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
import typing
from typing import Any

import art
import pydantic

from workbench.model.errors import InputError, suggest

_NAME = "workbench"


class Parameters:
    def __init__(self, function: Any, given: dict[str, Any]) -> None:
        self._function, self._given = function.__name__, given
        everything = inspect.signature(function).parameters.values()
        self._all = [each for each in everything if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._types = {each.name: _annotation(function, each) for each in self._all}
        self._models = [name for name, kind in self._types.items() if _is_model(kind)]
        self._models = self._models or [name for name in self._types if name == "model"] or list(self._types)[:1]
        if not self._models:
            raise InputError(f"{self._function} takes no model.", "A rollout is `async def rollout(model, …)`.")
        fields = (field for name in self._types if name not in self._models for field in _fields(self._types[name]))
        known = [*self._types, *fields]
        self._extra = {key: value for key, value in given.items() if key not in known}
        if self._extra and not any(each.kind is each.VAR_KEYWORD for each in everything):
            key = next(iter(self._extra))
            raise InputError(f"{self._function} takes no argument '{key}'.", suggest(key, known))

    def build(self, url: str) -> tuple[list[Any], dict[str, Any]]:
        """Made anew for each episode, since a rollout may change them."""
        positional, named = [], copy.deepcopy(self._extra)
        for each in self._all:
            value = self._model(each.name, url) if each.name in self._models else self._value(each)
            # Decorators often look for the model by position.
            if each.kind is each.KEYWORD_ONLY:
                named[each.name] = value
            else:
                positional.append(value)
        return positional, named

    def _value(self, parameter: inspect.Parameter) -> Any:
        name, kind = parameter.name, self._types[parameter.name]
        fields = {key: self._given[key] for key in _fields(kind) if key in self._given and key != name}
        if name in self._given:
            value = self._given[name]
            return _validated(name, kind, {**value, **fields} if isinstance(value, dict) else value)
        if parameter.default is not parameter.empty and not fields:
            return parameter.default
        if not _fields(kind):
            raise InputError(f"{self._function} needs the argument '{name}'.", f"Add --arg {name}=VALUE.")
        return _validated(name, kind, fields)

    def _model(self, name: str, url: str) -> Any:
        kind = self._types[name] if _is_model(self._types[name]) else art.Model
        generic = kind.__pydantic_generic_metadata__
        config_type = next((each for each in generic["args"][:1] if _fields(each)), None)
        config = self._given.get(name)
        if config_type is not None:
            config = _validated(name, config_type, config or {})
        if issubclass(kind, art.TrainableModel):
            model = art.TrainableModel(name=_NAME, run_name=_NAME, project=_NAME, base_model=_NAME, config=config)
        else:
            model = art.Model(name=_NAME, project=_NAME, config=config)
        model.inference_base_url, model.inference_api_key = url, _NAME
        # LiteLLM wants a provider before the name of a model that is not trainable.
        model.inference_model_name = _NAME if model.trainable else f"openai/{_NAME}"
        return model


def _annotation(function: Any, parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.annotation, str):
        with contextlib.suppress(Exception):  # It may name something that only a type checker imports.
            return eval(parameter.annotation, inspect.unwrap(function).__globals__)
        return Any
    return Any if parameter.annotation is parameter.empty else parameter.annotation


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, art.Model)


def _fields(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if typing.is_typeddict(kind):
        return list(kind.__annotations__)
    return list(kind.model_fields) if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel) else []


def _validated(name: str, kind: Any, value: Any) -> Any:
    value = copy.deepcopy(value)
    try:
        return pydantic.TypeAdapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        problems = (f"{'.'.join(map(str, (name, *each['loc'])))}: {each['msg']}" for each in error.errors())
        hint = f"Write --arg '{name}={{…}}' with: {', '.join(_fields(kind))}." if _fields(kind) else ""
        raise InputError(f"Cannot build the argument {'; '.join(problems)}.", hint) from None
    except pydantic.PydanticUserError:  # A plain class, which pydantic has no schema for.
        return kind(**value) if isinstance(value, dict) and isinstance(kind, type) else value
