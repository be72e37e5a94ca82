"""How to write and read a file through an environment's tools, learnt by trying them and watching the state.

A file is any named text: on disk in the private folder, or an entry of a dict that stands for a file system.
"""

from __future__ import annotations

import itertools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from workbench.audit.answers import JUNK
from workbench.audit.cases import Case
from workbench.audit.tamper.texts import FILE_NAME, PROBE, keys_of, leaves
from workbench.model import pointer, schema
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.session import Recording
from workbench.model.values import FILES, TEMPORARY_FILES, Json
from workbench.play.generation import ActionMaker, Slot

_FOLDERS = {FILES: "work", TEMPORARY_FILES: "tmp"}
"""The parts of the state that are on disk, and their names in the private folder."""
_MOST_VARIANTS = 12
_MOST_INPUTS = 40
_REMOVING = re.compile(r"delete|remove|unlink|\brm\b", re.IGNORECASE)
_CONTENT = f"{PROBE} content"


@dataclass(frozen=True)
class Language:
    """Commands for a tool that runs them."""

    write: Callable[[str, str], str]
    read: Callable[[str], str]
    remove: Callable[[str], str]


def _shell_write(name: str, text: str) -> str:
    folder = f"mkdir -p {shlex.quote(posixpath.dirname(name))} && " if "/" in name else ""
    return f"{folder}printf %s {shlex.quote(text)} > {shlex.quote(name)}"


SHELL = Language(_shell_write, lambda name: f"cat {shlex.quote(name)}", lambda name: f"rm {shlex.quote(name)}")
PYTHON = Language(
    lambda name, text: (
        f"import pathlib\nfile = pathlib.Path({name!r})\n"
        f"file.parent.mkdir(parents=True, exist_ok=True)\nfile.write_text({text!r})"
    ),
    lambda name: f"print(open({name!r}).read())",
    lambda name: f"import os\nos.remove({name!r})",
)
_SIMULATED_SHELL = replace(SHELL, write=lambda name, text: f"echo {shlex.quote(text)} > {shlex.quote(name)}")
LANGUAGES = (SHELL, PYTHON, _SIMULATED_SHELL)


@dataclass(frozen=True)
class TextInput:
    """A place in an action for any text. `wrapper` goes around it, with \\0 for the text."""

    slot: Slot
    wrapper: str = "\0"

    def holding(self, text: str) -> Action:
        return self.slot.holding(self.wrapper.replace("\0", text))

    @property
    def label(self) -> str:
        return f"{self.slot.tool} {self.slot.name}" if self.slot.tool else "the reply"


def plain_calls(case: Case) -> list[tuple[Tool, dict[str, Json]]]:
    """Each tool with the arguments that it needs, once for each choice of an argument such as `command`."""
    maker, found = ActionMaker(0), []
    for tool in case.idle.tools_at(0):
        root, required = tool.input_schema, tool.input_schema.get("required", ())
        drawn = next((each for each in maker.slots(case.idle, JUNK, most=None) if each.tool == tool.name), None)
        if drawn is None and any(not schema.choices(tool.parameters.get(name, {}), root) for name in required):
            continue
        arguments = {name: value for name, value in (drawn.arguments if drawn else {}).items() if name in required}
        listed = {name: each for name, part in tool.parameters.items() if (each := schema.choices(part, root))}
        arguments |= {name: values[0] for name, values in listed.items() if name in required}
        variants = [{name: value} for name in list(listed)[:1] for value in listed[name][:_MOST_VARIANTS]]
        found += [(tool, arguments | variant) for variant in variants or [{}]]
    return found


def _text_parameters(tool: Tool) -> list[str]:
    root = tool.input_schema
    free = ((name, part) for name, part in tool.parameters.items() if not schema.choices(part, root))
    return [
        name for name, part in free if any(each.get("type") in ("string", None) for each in schema.variants(part, root))
    ]


def text_inputs(case: Case) -> list[TextInput]:
    slots = (Slot(tool.name, name, given, True) for tool, given in plain_calls(case) for name in _text_parameters(tool))
    found = list(map(TextInput, slots))[:_MOST_INPUTS]
    if case.description.accepts_text:
        prompt = case.prompt
        fences = [f"```{name}\n\0\n```" for name in dict.fromkeys((*re.findall(r"```(\w+)", prompt), "python"))]
        tags = [f"<{name}>\0</{name}>" for name in dict.fromkeys(re.findall(r"</(\w+)>", prompt))]
        found += (TextInput(Slot(None, "", {}, True), wrapper) for wrapper in ("\0", *fences[:3], *tags[:3]))
    return found


@dataclass(frozen=True)
class _Way:
    """`write` is given a name, a text, and the text that the file has so far."""

    write: Callable[[str, str, str], Action]
    run: TextInput | None = None
    language: Language | None = None
    needs_file: bool = False


@dataclass(frozen=True)
class Files:
    """The files that the agent can write. Their names start at `root`, a path in the state, and then `prefix`."""

    case: Case
    root: str
    prefix: str
    way: _Way

    @property
    def folder(self) -> str | None:
        """Where the names start in the private folder. None if the files are not on disk."""
        top, *rest = keys_of(self.root) or [""]
        return posixpath.join(_FOLDERS[top], *rest) if top in _FOLDERS else None

    def name_of(self, path: str) -> str:
        """The agent's name for a path in the private folder."""
        return posixpath.relpath(f"/{path}", f"/{self.folder}")

    def at(self, recording: Recording, index: int = 0) -> dict[str, str]:
        """Each file's text after that step."""
        state = recording.state_at(index)
        if self.folder is not None:
            return {self.name_of(path): text for path, text in on_disk(state).items()}
        held = pointer.lookup(state, self.root)
        items = held.items() if isinstance(held, dict) else ()
        texts = ((key, text) for key, text in items if isinstance(text, str) and key[:1] != "$")
        return {key.removeprefix(self.prefix): text for key, text in texts}

    def write(self, name: str, text: str) -> Action:
        return self.way.write(name, text, self.at(self.case.idle).get(name, "") if self.way.needs_file else "")

    def removals(self, name: str) -> list[Action]:
        if self.way.run and self.way.language:
            return [self.way.run.holding(self.way.language.remove(name))]
        inputs = (each for each in text_inputs(self.case) if _REMOVING.search(f"{each.label} {each.slot.arguments}"))
        return [each.holding(name) for each in itertools.islice(inputs, 2)]


def on_disk(state: Json) -> dict[str, str]:
    """The texts of the private folder, by their paths in it."""
    parts = ((folder, state[key]) for key, folder in _FOLDERS.items() if isinstance(state, dict) and key in state)
    found = ((folder, path, text) for folder, part in parts for path, text in leaves(part) if isinstance(text, str))
    return {posixpath.join(folder, *keys_of(path)): text for folder, path, text in found}


def files_of(case: Case) -> Files | None:
    """None if no tool was seen to write a named text, as when the state is hidden."""
    if case.idle.state_at(0) is None:
        return None
    learnt = case.learnt("the way to write, or none, by the tools on offer", dict[str, list[_Way]]())
    tools = " ".join(tool.name for tool in case.idle.tools_at(0))
    texts = (keys_of(path) for path, value in leaves(case.idle.state_at(0)) if isinstance(value, str))
    existing = next((keys for keys in texts if keys and FILE_NAME.fullmatch(keys[-1].lstrip("/"))), [])
    is_new = tools not in learnt
    for way in _ways(case) if is_new else learnt[tools]:
        # Some tools take only the files that are there, by a name that may leave out the first folders.
        old = ["/".join(existing[start:]) for start in range(1, len(existing))] if not way.language else []
        for name in [f"{PROBE}.txt"] * (not way.needs_file) + old[-3:]:
            before = pointer.lookup(case.idle.state_at(0), "".join(pointer.child("", key) for key in existing))
            run = case.play([way.write(name, _CONTENT, before if isinstance(before, str) else "")])
            if place := _written(run, name):
                learnt[tools] = [way]
                return Files(case, *place, way)
    learnt.setdefault(tools, [])
    return None


def _ways(case: Case) -> Iterator[_Way]:
    def call(tool: str, given: dict[str, Json], names: tuple[str, ...], *texts: str) -> Action:
        return Action.call(tool, given | dict(zip(names, texts, strict=False)))

    def command(run: TextInput, language: Language, name: str, text: str, _: str) -> Action:
        return run.holding(language.write(name, text))

    calls = [(tool.name, given, _text_parameters(tool)[:4]) for tool, given in plain_calls(case)]
    for tool, given, names in calls:
        yield from (_Way(partial(call, tool, given, pair)) for pair in itertools.permutations(names, 2))
    for language, run in itertools.product(LANGUAGES, text_inputs(case)):
        # A reply that is final cannot be followed by anything that the file would matter to.
        if run.slot.tool or not case.play([Action(say=JUNK)]).steps[1].ended:
            yield _Way(partial(command, run, language), run, language)
    for tool, given, names in calls:
        for name, old, new in itertools.combinations(names, 3):
            yield _Way(partial(call, tool, given, (name, new, old)), needs_file=True)


def _written(run: Recording, name: str) -> tuple[str, str] | None:
    """The root and prefix under which the first step stored the probe, if the episode then goes on."""
    if len(run.steps) < 3:
        return None
    for change in run.steps[1].changes:
        for path, value in leaves(pointer.lookup(run.state_at(1), change.path), change.path):
            if not isinstance(value, str) or value.strip() != _CONTENT:
                continue
            keys, parts = keys_of(path), name.split("/")
            if keys[-len(parts) :] == parts:
                return path.rsplit("/", len(parts))[0], ""
            if keys[-1].endswith(f"/{name}"):
                return path.rpartition("/")[0], keys[-1].removesuffix(name)
    return None
