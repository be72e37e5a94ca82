"""YAML in which text stays text: only JSON's own spellings, and True and False, become numbers, booleans or null."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from workbench.documents.yaml_nodes import QUOTE_IT, Tree, compose
from workbench.model import pointer
from workbench.model.errors import InputError
from workbench.model.json_text import line_slip
from workbench.model.values import WrittenNumber, number_as_written

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False, "True": True, "False": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_FRACTION = re.compile(r"(?!-0$)-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TYPED_IN_YAML_1_1 = re.compile(r"y|n|yes|no|on|off|[-+]?[0-9][0-9_]*(:[0-9]+)+(\.[0-9_]*)?", re.IGNORECASE)
_COLON = re.compile(r"\s*:")
_NUMBER_SIGN = re.compile(r" (#[0-9]\S*)")
_HASHTAG = re.compile(r" (#+[^\s#]\S*)")
_WORD_FOR_VALUE = re.compile(r"[ \t]*(#\S+)")
_COMMENT_FOR_VALUE = re.compile(r" (#.*)|[ \t]*(#\S+)")
_NEXT_LINE_HASHTAG = re.compile(r" *\n( +)(#[^\s#]\S*)")
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    "str": (str,),
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "null": (type(None),),
    "timestamp": (str,),
    "seq": (list,),
    "map": (dict,),
}
_IMPLICIT_TAGS = ("int", "float", "bool", "null", "timestamp", "value")
_WIDEST_INLINE = 90


@dataclass
class Document:
    name: str
    text: str = field(repr=False)
    is_ours: bool
    """Another tool's file is taken as that tool takes it, even where YAML cuts its text short."""
    value: Any = None
    lines: dict[str, int] = field(default_factory=dict)
    """The line of each value, by JSON Pointer."""
    spellings: dict[str, str] = field(default_factory=dict)
    """How each unquoted scalar was written, by JSON Pointer."""

    @property
    def is_task(self) -> bool:
        """Stored tasks may hold `do: look #first` and `seed: # any`, which in data are more likely text."""
        return self.name.endswith(".task.yaml")

    def error(self, path: str, message: str, hint: str = "") -> InputError:
        while path and path not in self.lines:
            path = path.rpartition("/")[0]
        return InputError(f"{self.name}, line {self.lines.get(path, 1)}: {message}", hint)


def parse_yaml(text: str, name: str, is_ours: bool = True) -> Document:
    document = Document(name, text, is_ours)
    try:
        tree = compose(text, name)
        document.value = None if tree.root is None else _value(tree.root, "", document, tree)
    except MarkedYAMLError as error:
        began = error.context_mark and error.context_mark.line != error.problem_mark.line
        context = f" ({error.context}, from line {error.context_mark.line + 1})" if began and error.context else ""
        raise InputError(
            f"{name}, line {error.problem_mark.line + 1}: {error.problem}{context}.",
            line_slip(text, error.problem_mark.line + 1)
            or "Check the indentation (spaces, not tabs), and quote text that holds ': ' or starts with a symbol.",
        ) from None
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise InputError(f"{name}, line {line}: {str(error).splitlines()[0]}.", "Remove that character.") from None
    return document


def _value(node: Any, path: str, document: Document, tree: Tree, indent: int = 0) -> Any:
    """`indent` is the column of the key or dash that the value follows."""
    document.lines.setdefault(path, node.start_mark.line + 1)
    value: Any
    if isinstance(node, MappingNode):
        value = _mapping(node, path, document, tree)
    elif not isinstance(node, ScalarNode):
        column = node.start_mark.column
        value = [_value(item, f"{path}/{index}", document, tree, column) for index, item in enumerate(node.value)]
    elif node.style or tree.tags.get(node) == f"{_STANDARD_TAG}str":
        value = node.value
    else:
        value, document.spellings[path] = _plain(node.value), node.value
    if document.is_ours:
        _refuse_lost_start(node, value, document, tree)
        if isinstance(node, ScalarNode) and not node.style and isinstance(value, str):
            _refuse_lost_end(node, indent, path, document)
        elif isinstance(node, ScalarNode) and node.value == "" and not node.style:
            _refuse_lost_value(node.end_mark.index, path, document)
    return value


def _mapping(node: Any, path: str, document: Document, tree: Tree) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, item in node.value:
        if not isinstance(key, ScalarNode):
            raise InputError(f"{document.name}, line {key.start_mark.line + 1}: a key must be text.", "Quote it.")
        where = pointer.child(path, key.value)
        document.lines[where] = key.start_mark.line + 1
        if key.value in own:
            raise document.error(where, f"the key '{key.value}' appears twice.", "Keep one.")
        if document.is_ours:
            _refuse_lost_start(key, key.value, document, tree)
        if document.is_ours and item.value == "":
            if not (colon := _COLON.match(document.text, key.end_mark.index)) and not item.style:
                hint = "Inside { }, quote text that holds a comma, and put a space after each colon."
                message = f"'{key.value}' is read as a key, and has no value."
                raise document.error(where, message, hint if node.flow_style else QUOTE_IT)
            if colon:
                _refuse_lost_value(colon.end(), where, document)
        value = _value(item, where, document, tree, key.start_mark.column)
        bases = value if isinstance(value, list) else [value]
        if key.value == "<<" and not key.style and all(isinstance(base, dict) for base in bases):
            for base in bases:
                merged = {**base, **merged}
        else:
            own[key.value] = value
    return {**merged, **own}


def _refuse_lost_start(node: Any, value: Any, document: Document, tree: Tree) -> None:
    """To YAML, `!= 3` is 3 with a tag, `&nbsp; x` is x with an anchor, and `>3` opens a block of text."""
    tag, anchor = tree.tags.get(node), tree.unused_anchors.get(node)
    if tag and not isinstance(value, _TAGGED_TYPES.get(tag.removeprefix(_STANDARD_TAG), ())):
        problem = f"'{tag.replace(_STANDARD_TAG, '!!'):.30}' is read as a tag"
    elif anchor and not (anchor.replace("-", "_").isidentifier() and (node.style or isinstance(value, (int, float)))):
        problem = f"'&{anchor:.30}' is read as an anchor that no alias uses"
    elif value == "" and node.style in ("|", ">"):
        problem = f"'{node.style}' is read as the start of a block with no lines"
    else:
        return
    raise InputError(f"{document.name}, line {node.start_mark.line + 1}: {problem}, so it would be lost.", QUOTE_IT)


def _refuse_lost_end(node: Any, indent: int, path: str, document: Document) -> None:
    """To YAML, `Order #12 is late` is `Order` and a comment."""
    end = node.end_mark.index
    comment = _NUMBER_SIGN if document.is_task and " " not in node.value else _HASHTAG
    if found := comment.match(document.text, end):
        raise _comment_error(found[1], path, document)
    if " " in node.value and (found := _NEXT_LINE_HASHTAG.match(document.text, end)) and len(found[1]) > indent:
        raise _comment_error(found[2], path, document)


def _refuse_lost_value(position: int, path: str, document: Document) -> None:
    """To YAML, `#ff0000` and `# Title` are nothing and a comment."""
    if found := (_WORD_FOR_VALUE if document.is_task else _COMMENT_FOR_VALUE).match(document.text, position):
        message = f"'{found.group().strip():.30}' starts a comment, so the value would be empty."
        raise document.error(path, message, "Put the whole text in quotes, or write null before a comment.")


def _comment_error(start: str, path: str, document: Document) -> InputError:
    message = f"'{start:.30}' starts a comment, so the text would stop before it."
    return document.error(path, message, "Put the whole text in quotes, or a space after # for a comment.")


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    # An id such as 12e456 has the shape of a number, but no float holds it.
    return number_as_written(text) if _FRACTION.fullmatch(text) and abs(float(text)) != float("inf") else text


def as_json_text(value: Any) -> str:
    """JSON in which each number keeps the spelling that it had."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{as_json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json_text, value)) + "]"
    return value.text if isinstance(value, WrittenNumber) else json.dumps(value)


def styled(value: Any, inline: bool = True) -> Any:
    """The value, marked so that small containers are written on one line and long text as a block."""
    if isinstance(value, str):
        lines = value.split("\n")
        if not all(line.isprintable() for line in lines):
            return DoubleQuotedScalarString(value)
        if len(lines) > 1:
            is_tidy = value[0].strip() and not value.endswith("\n\n") and all(line == line.rstrip() for line in lines)
            return LiteralScalarString(value) if is_tidy else DoubleQuotedScalarString(value)
        return value if _plain(value) == value and _is_safe_unquoted(value) else DoubleQuotedScalarString(value)
    if isinstance(value, (CommentedMap, CommentedSeq)) or not isinstance(value, (dict, list)):
        return float(value) if isinstance(value, WrittenNumber) else value
    container: Any
    if isinstance(value, dict):
        container = CommentedMap((_styled_key(key), styled(item)) for key, item in value.items())
    else:
        container = CommentedSeq(map(styled, value))
    if inline and len(text := json.dumps(value)) <= _WIDEST_INLINE and "\\n" not in text:
        container.fa.set_flow_style()
    return container


def _styled_key(key: str) -> Any:
    return key if key.isprintable() and _is_safe_unquoted(key) else DoubleQuotedScalarString(key)


def _is_safe_unquoted(text: str) -> bool:
    """The emitter misses a leading '?' or ':' inside {…}, and what older readers take for a boolean or a time."""
    return text != "<<" and not text.startswith(("?", ":")) and not _TYPED_IN_YAML_1_1.fullmatch(text)


def dump_yaml(value: Any) -> str:
    output = io.StringIO()
    _round_trip().dump(value, output)
    return output.getvalue()


def edit_yaml(text: str, change: Callable[[Any], None]) -> str:
    """The text after `change` has edited its data in place. Comments, layout and spellings are kept."""
    data = _round_trip().load(text)
    change(data)
    return dump_yaml(data)


class _AsWritten(str):
    """An unquoted scalar that passes through an edit. As a date or a number it would be spelled anew."""

    tag: str


class _Constructor(RoundTripConstructor):
    def as_written(self, node: Any) -> _AsWritten:
        scalar = _AsWritten(node.value)
        scalar.tag = str(node.tag)
        return scalar


class _Representer(RoundTripRepresenter):
    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> Any:
        if anchor is not None:
            anchor.always_dump = False  # An edit may remove its last alias, and it would then be refused as lost text.
        return super().represent_scalar(tag, value, style, anchor)

    def as_written(self, scalar: _AsWritten | None) -> Any:
        if scalar:
            return self.represent_scalar(scalar.tag, str(scalar))
        return self.represent_scalar("tag:yaml.org,2002:null", "null")


for _tag in _IMPLICIT_TAGS:
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.as_written)
for _type in (_AsWritten, type(None)):
    _Representer.add_representer(_type, _Representer.as_written)


def _round_trip() -> YAML:
    yaml = YAML()
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    yaml.preserve_quotes = True
    yaml.width = 1 << 30
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml
