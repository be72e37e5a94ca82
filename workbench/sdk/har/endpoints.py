"""Requests grouped by path template, as tools with typed arguments."""

from __future__ import annotations

import json
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote

from workbench.sdk.har.recording import READING_METHODS
from workbench.sdk.har.request import Request

_IDENTIFIER = re.compile(
    r"\d+|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|(?=.*\d)[0-9a-fA-F]{7,}|\d{4}-\d\d-\d\d.*"
    r"|[A-Z]+-?\d+|.+@.+|(?=(.*\d){3})\w{12,}|\+?\(?\d([\d()+-]|%20){6,}|(?=(.*\d){4})(?=.*[A-Z])\w{4,}(-\w{4,})+"
)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_UNINFORMATIVE = re.compile(r"api|rest|v\d+|")
_METHODS = ("get", "head", "post", "put", "patch", "delete")
_TYPES = {bool: "bool", int: "int", float: "float", str: "str", list: "list", dict: "dict"}
_SIBLINGS_IN_A_COLLECTION, _SIBLINGS_ANYWHERE = 4, 50
_MOST_FIELDS = 30
_LONGEST_NAME = 60

Template = tuple[str | None, ...]
"""A request's path, with None for each variable segment."""


@dataclass(frozen=True)
class Declared:
    """A tool as a manifest gives it. Its path and query values are text, and its body is one argument."""

    name: str
    variables: tuple[tuple[int, str], ...]
    """Each one's place in a request's path, and its name."""


@dataclass
class Argument:
    name: str
    place: Literal["path", "query", "fields", "body"]
    key: str
    hint: str
    required: bool
    values: list[Any]


@dataclass
class Endpoint:
    method: str
    template: Template
    requests: list[Request]
    name: str = ""
    arguments: list[Argument] = field(default_factory=list)
    sends_fields: bool = False

    @property
    def path(self) -> str:
        names = (argument.name for argument in self.arguments)
        return "/".join(f"{{{next(names)}}}" if segment is None else segment for segment in self.template)


def group(requests: Iterable[Request], declared: Mapping[Request, Declared]) -> list[Endpoint]:
    distinct = list(dict.fromkeys(requests))
    templates = _templates({request.path for request in distinct})
    groups: dict[tuple[str, Template, Declared | None], list[Request]] = defaultdict(list)
    for request in distinct:
        template, given = templates[request.path], declared.get(request)
        if given:
            template = tuple(None if at in dict(given.variables) else each for at, each in enumerate(request.path))
        groups[request.method, template, given].append(request)
    endpoints = []
    for (method, template, given), members in groups.items():
        endpoints.append(Endpoint(method, template, members, given.name if given else ""))
        _add_arguments(endpoints[-1], given)
    _name(endpoints)
    return endpoints


def _templates(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], Template]:
    """A segment varies if it looks like an id, or has many siblings."""
    templates: dict[tuple[str, ...], Template] = {path: path[:1] for path in paths}
    for depth in range(1, max(map(len, paths), default=0)):
        deep = [path for path in paths if len(path) > depth]
        siblings: dict[Template, set[str]] = defaultdict(set)
        for path in deep:
            if not _IDENTIFIER.fullmatch(path[depth]):
                siblings[templates[path]].add(path[depth])
        for path in deep:
            parent, segment = templates[path], path[depth]
            in_collection = depth > 1 and _singular(parent[-1] or "") != (parent[-1] or "")
            many = len(siblings[parent]) >= (_SIBLINGS_IN_A_COLLECTION if in_collection else _SIBLINGS_ANYWHERE)
            templates[path] = (*parent, None if segment and (many or segment not in siblings[parent]) else segment)
    return templates


def _add_arguments(endpoint: Endpoint, given: Declared | None) -> None:
    requests = endpoint.requests
    taken = {"self"}

    def add(wanted: str, place: Any, key: str, hint: str, values: list[Any]) -> None:
        name = _unused(_identifier(wanted), taken)
        taken.add(name)
        endpoint.arguments.append(Argument(name, place, key, hint, len(values) == len(requests), values))

    for at, segment in enumerate(endpoint.template):
        if segment is None:
            owner = _singular(_words(endpoint.template[at - 1] or "")) if at > 1 else ""
            wanted = dict(given.variables)[at] if given else "id" if _UNINFORMATIVE.fullmatch(owner) else f"{owner}_id"
            add(wanted, "path", "", *_typed([unquote(request.path[at]) for request in requests], bool(given)))
    queries: dict[str, list[list[str]]] = defaultdict(list)
    for request in requests:
        for key in dict(request.query):
            queries[key].append([value for name, value in request.query if name == key])
    for key, lists in queries.items():
        if any(len(each) > 1 for each in lists):
            add(key, "query", key, "list[str]", lists)
        else:
            add(key, "query", key, *_typed([each[0] for each in lists], bool(given)))
    bodies = [json.loads(request.body) for request in requests if request.body]
    # An argument left out is None, so a recorded null could not be sent as a field.
    flat = len(bodies) == len(requests) and all(isinstance(each, dict) and None not in each.values() for each in bodies)
    keys = list(dict.fromkeys(key for body in bodies for key in body)) if flat else []
    endpoint.sends_fields = flat and len(keys) <= _MOST_FIELDS and not given
    if endpoint.sends_fields:
        for key in keys:
            values = [body[key] for body in bodies if key in body]
            add(key, "fields", key, _hint(values), values)
    elif bodies or (given and endpoint.method not in READING_METHODS):
        add("body", "body", "", _hint(bodies), bodies)


def _typed(texts: list[str], stay_text: bool) -> tuple[str, list[Any]]:
    if not stay_text and all(map(_INTEGER.fullmatch, texts)):
        return "int", [int(text) for text in texts]
    if not stay_text and set(texts) <= {"true", "false"}:
        return "bool", [text == "true" for text in texts]
    return "str", texts


def _hint(values: list[Any]) -> str:
    kinds = {_TYPES[type(value)] for value in values}
    return kinds.pop() if len(kinds) == 1 else "float" if kinds == {"int", "float"} else "Any"


def _name(endpoints: list[Endpoint]) -> None:
    """The shortest name that tells each endpoint from the others."""
    choices = [[each.name] if each.name else _names_for(each) for each in endpoints]
    while True:
        counts = Counter(names[0] for names in choices)
        clashing = [names for names in choices if counts[names[0]] > 1 and len(names) > 1]
        if not clashing:
            break
        for names in clashing:
            del names[0]
    taken = {"reset", "respond", "close", "api", "scenarios", "scenario", "episode", "seed", "rng", "workdir", "tool"}
    taken |= {"roles", "artifact", "max_steps", "failed_reward", "clock_start", "clock_per_turn", "check"}
    taken |= {"response_contains", "Any", *_TYPES.values()}
    for endpoint, names in zip(endpoints, choices, strict=True):
        endpoint.name = _unused(_identifier(names[0])[:_LONGEST_NAME], taken)
        taken.add(endpoint.name)


def _names_for(endpoint: Endpoint) -> list[str]:
    origin, *segments = endpoint.template
    words: list[str] = []
    owner = None
    for segment, following in zip(segments, [*segments[1:], ""], strict=True):
        word = _words(segment or "")
        if _UNINFORMATIVE.fullmatch(word):
            continue
        if following is None:
            word, owner = _singular(word) if _singular(word) != word else f"{word}_item", len(words)
        words.append(word)
    words = words or ["item" if None in segments else "root"]
    verb = _words(endpoint.method)
    verb = verb if verb in _METHODS else f"call_{verb}"
    # /issues/7/comments is issue_comments, where /repos/ada/labels is just labels.
    first = len(words) - 1 if owner is None else owner
    names = ["_".join((verb, *words[start:])) for start in range(first, -1, -1)]
    return [*names, f"{names[0]}_at_{_words(origin.partition('://')[2])}"] if origin else names


def _words(text: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unquote(text)).lower()))


def _singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$|(?<![sui])s$", "", re.sub(r"ies$", "y", word))


def _identifier(text: str) -> str:
    # Two leading underscores would be mangled inside a class.
    name = re.sub(r"^__+", "_", re.sub(r"[^A-Za-z0-9_]+", "_", text)).rstrip("_") or "value"
    return f"{name}_" if keyword.iskeyword(name) else f"n{name}" if name[0].isdigit() else name


def _unused(name: str, taken: Container[str]) -> str:
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name}_{count}"
    return candidate
