"""What in a folder could be an environment, and what only looks like one."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.frameworks.registry import FRAMEWORKS
from workbench.targets.folders import FRAMEWORK_MODULES
from workbench.targets.search.outline import Function, Outline, argument, dotted, names_in, texts_in
from workbench.targets.search.sources import Class, Sources

SERVED_MODULES = tuple(str(each.module) for each in FRAMEWORKS if each.is_searched)
_FRAMEWORK_BASE = re.compile(rf"(?:{'|'.join(FRAMEWORK_MODULES)})(?:_core)?\..*(?:Env|Environment|Dataset)")
_STEP_ROUTE = re.compile(r"\S*/step(?:/\S*)?")
_MAY_HOLD_ONE = r"def (?:step|step_async|reset)\b|^\s*class \w+\([^)]*(?:Env|Base|Dataset)(?!Model)"
_NOT_MODELS = (ast.Tuple, ast.Dict)
_CONVENTIONAL = ("env", "environment", "__init__")


@dataclass(frozen=True)
class Candidate:
    file: Path
    """The file to open."""
    name: str = ""
    """A class or a registered id. Empty where the framework takes the whole file."""
    definition: Class | None = None
    bases: tuple[Class, ...] = ()
    has_framework: bool = True
    suits_openenv: bool = False
    """Whether OpenEnv's server can run it. Some take its base class, but return what Gymnasium's step does."""
    is_registered: bool = False
    look_alike: str = ""
    """What it is, if it is not an environment."""


def candidates_in(sources: Sources) -> list[Candidate]:
    classes = [found for each in _classes(sources) if (found := _as_candidate(each, sources))]
    whole = _whole_files(sources)
    registered = list(_registered(sources, classes))
    taken = {each.definition for each in registered}
    # A function such as load_environment gives the classes beside it their arguments.
    built = {each.file for level in sources.levels_from(sources.files[each.file] for each in whole) for each in level}
    packages = [each.file.parent for each in whole if each.file.stem == "__init__"]
    built |= {each.file for each in classes if any(map(each.file.is_relative_to, packages))}
    return [*whole, *registered, *(each for each in classes if each.definition not in taken and each.file not in built)]


def is_conventional(file: Path) -> bool:
    return file.stem in (*_CONVENTIONAL, file.parent.name.replace("-", "_"))


def _classes(sources: Sources) -> Iterator[Class]:
    for outline in sources.matching(_MAY_HOLD_ONE):
        yield from (Class(outline, node) for node in outline.classes.values())


def _as_candidate(definition: Class, sources: Sources) -> Candidate | None:
    own, foreign = sources.lineage(definition)
    methods = {node.name: node for each in reversed(own) for node in each.node.body if isinstance(node, Function)}
    has_framework = any(map(_FRAMEWORK_BASE.fullmatch, foreign))
    # SkyRL-gym's first observation comes from init().
    moves = "step" in methods and ("reset" in methods or "init" in methods)
    inherits = any(re.search(r"Env(ironment)?$|Wrapper|Client", name) for name in foreign)
    if not (has_framework or moves or inherits):
        return None
    look_alike = _look_alike(definition.node, methods, foreign, has_framework)
    name, bases = definition.node.name, tuple(own[1:])
    returned = (each.value for each in ast.walk(methods.get("step", ast.Pass())) if isinstance(each, ast.Return))
    has_base = any(each.startswith(SERVED_MODULES) for each in foreign)
    suits = has_base and not any(isinstance(each, _NOT_MODELS) for each in returned)
    return Candidate(definition.outline.file, name, definition, bases, has_framework, suits, look_alike=look_alike)


def _look_alike(node: ast.ClassDef, methods: dict[str, Function], foreign: set[str], has_framework: bool) -> str:
    step, bases = methods.get("step"), " ".join(name.rpartition(".")[2] for name in foreign)
    statements = (statement for method in methods.values() for statement in _body(method))
    is_remote = any(_STEP_ROUTE.fullmatch(text) for statement in statements for text in texts_in(statement))
    if "Client" in bases or (not has_framework and (node.name.endswith("Client") or (is_remote and _sends(node)))):
        return "a client"
    if "Wrapper" in bases or "VecEnv" in bases or (step and _wraps(methods.get("__init__"), step)):
        return "a wrapper"
    is_abstract = any("abstractmethod" in dotted(mark) for each in methods.values() for mark in each.decorator_list)
    if "Protocol" in bases or is_abstract or (step and _is_empty(step)):
        return "an abstract base"
    if step and not has_framework and len(step.args.posonlyargs + step.args.args + step.args.kwonlyargs) < 2:
        return "" if step.args.vararg or step.args.kwarg else "its step takes no action"
    return ""


def _body(function: Function) -> list[ast.stmt]:
    return function.body[ast.get_docstring(function) is not None :]


def _sends(node: ast.ClassDef) -> bool:
    """Rather than serving the route."""
    names = names_in(node)
    return not any(re.search(r"FastAPI|Flask|APIRouter|add_api_route", name) for name in names)


def _is_empty(function: Function) -> bool:
    return all(re.match(r"pass|\.\.\.|raise NotImplemented", ast.unparse(statement)) for statement in _body(function))


def _wraps(constructor: Function | None, step: Function) -> bool:
    """Whether it must be given the environment that it steps."""
    given = constructor.args.args[1 : -len(constructor.args.defaults) or None] if constructor else []
    needs_one = any(re.fullmatch(r"(\w+_)?env(ironment)?", each.arg) for each in given)
    return needs_one and any(name.endswith(".step") for name in names_in(step))


def _whole_files(sources: Sources) -> list[Candidate]:
    found: list[Outline] = []
    for framework in (each for each in FRAMEWORKS if each.source_pattern):
        uses = set(sources.matching(rf"^\s*(?:from|import)\s+{framework.module}\b"))
        marked = [
            outline
            for outline in (sources.matching(str(framework.source_pattern)) if uses else ())
            if any(uses.intersection(level) for level in sources.levels_from([outline]))
        ]
        # The file that imports the parts, such as env.py or a package's __init__.py, is the one to open.
        beside = (each for each in sources.files.values() if marked and is_conventional(each.file))
        marked += [each for each in beside if each not in marked and set(sources.imported_by(each)) & set(marked)]
        parts = {part for outline in marked for part in sources.imported_by(outline)}
        found += [outline for outline in marked if outline not in parts] or marked
    return [Candidate(outline.file) for outline in dict.fromkeys(found)]


def _registered(sources: Sources, classes: list[Candidate]) -> Iterator[Candidate]:
    """Gymnasium's ids. A script may register an id again, so the package's own file goes first."""
    by_definition = {each.definition: each for each in classes}
    outlines = [each for each in sources.matching(r"\bregister\s*\(") if re.search(r"\bgymnasium\b", each.text)]
    seen = set()
    for outline in sorted(outlines, key=lambda each: each.file.stem != "__init__"):
        lazy = {node for each in outline.nodes if _runs_later(each) for node in ast.walk(each)}
        for call in outline.calls("register"):
            name, entry = argument(call, 0, "id"), argument(call, 1, "entry_point")
            if call in lazy or entry is None or not isinstance(name, ast.Constant) or name.value in seen:
                continue
            seen.add(name.value)
            module, _, member = str(getattr(entry, "value", "")).partition(":")
            home = sources.module(module, outline.file.parent) if isinstance(entry, ast.Constant) else outline
            definition = sources.class_named(dotted(entry) or member, home) if home else None
            known = by_definition.get(definition) or Candidate(outline.file)
            # A script that goes on to make the environment would start its training when it is imported.
            is_script = known.file != outline.file and any(each not in lazy for each in outline.calls(r"make\w*"))
            if home is not None and not is_script:
                yield replace(known, file=outline.file, name=str(name.value), is_registered=True, look_alike="")


def _runs_later(node: ast.AST) -> bool:
    return isinstance(node, Function) or (isinstance(node, ast.If) and "__name__" in names_in(node.test))
