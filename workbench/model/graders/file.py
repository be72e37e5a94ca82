"""Reading a grader file. Nothing in it is run."""

from __future__ import annotations

import ast
import json
import warnings
from pathlib import Path
from typing import Any

from workbench.model.errors import suggest
from workbench.model.graders.fields import Fields, is_number
from workbench.model.graders.formula import Formula
from workbench.model.graders.kinds import (
    FORMULA_TERM,
    Grader,
    ModelGrader,
    Part,
    PythonCode,
    StringCheck,
    TextSimilarity,
)
from workbench.model.json_text import parse_json
from workbench.model.judging import request_digest
from workbench.model.text import read_text

_LARGEST_SOURCE = 256 << 10
_METRICS = ("fuzzy_match", "bleu", "gleu", "meteor", "cosine", *(f"rouge_{size}" for size in "12345l"))
_COMMON_KEYS = ("type", "name", "pass_threshold", "id", "description")
_KEYS = {
    "string_check": ("input", "reference", "operation"),
    "text_similarity": ("input", "reference", "evaluation_metric"),
    "python": ("source", "image_tag"),
    "score_model": ("model", "input", "sampling_params", "range"),
    "label_model": ("model", "input", "sampling_params", "labels", "passing_labels"),
    "multi": ("graders", "calculate_output"),
}
_SAMPLING = ("temperature", "top_p", "seed", "reasoning_effort", "max_tokens", "max_completion_tokens")
_TOKEN_LIMIT = "max_completions_tokens"  # Spelled so in a grader, and without the first s in a chat request.


def read_grader(path: Path) -> Grader:
    fields = Fields(parse_json(read_text(path), path), str(path))
    reply_schema = None
    # The body of a request to run a grader, or to create a fine-tuning job, holds one.
    for key in ("method", "reinforcement", "grader"):
        if key in fields.data and fields.data.get("type") in (None, "reinforcement"):
            reply_schema = _strict_schema(fields) or reply_schema
            fields = fields.apart(key, fields.data[key])
    kind = _kind(fields)
    name, digest = fields.get("name", str, default="").strip() or path.stem, request_digest(fields.data)[:16]
    if kind != "multi":
        return Grader(name, digest, (_part(name, fields),), None, reply_schema)
    members = fields.filled("graders", dict)
    if reserved := members.keys() & {"", FORMULA_TERM}:
        raise fields.error("graders", f"'{min(reserved)}' cannot be a grader's key.", "Rename it.")
    parts = tuple(_part(key, fields.apart(f"graders.{key}", member)) for key, member in members.items())
    text = fields.get("calculate_output", str)
    with fields.at("calculate_output"):
        return Grader(name, digest, parts, Formula(text, members), reply_schema)


def _strict_schema(fields: Fields) -> dict[str, Any] | None:
    """A schema that is not strict binds no model."""
    form = fields.inner("response_format", fields.get("response_format", dict, default={}))
    spec = form.inner("json_schema", form.data["json_schema"]) if "json_schema" in form.data else form
    return spec.get("schema", dict) if spec.data.get("strict") is True else None


def _kind(fields: Fields) -> str:
    if "type" not in fields.data:
        for key in (key for key in fields.data if suggest(key, ["type"]).startswith("Did")):
            raise fields.error("", f"There is no key '{key}' here.", suggest(key, ["type"]))
    kind = fields.choice("type", _KEYS)
    fields.allow((*_KEYS[kind], *_COMMON_KEYS))
    return kind


def _part(name: str, fields: Fields) -> Part:
    kind, threshold = _kind(fields), fields.number("pass_threshold")
    if kind == "multi":
        raise fields.error("type", "A multi grader cannot hold another.", "Move its graders up, and join the formulas.")
    if kind == "python":
        source = fields.filled("source", str)
        if (size := len(source.encode("utf-8", "replace"))) > _LARGEST_SOURCE:
            raise fields.error("source", f"It is {size:,} bytes, over the limit of 256 kB.", "Move data into the rows.")
        return PythonCode(name, threshold, _reads_item(source), source)
    if kind.endswith("_model"):
        return _model_grader(name, threshold, fields, kind)
    texts = fields.template("input"), fields.template("reference")
    if kind == "string_check":
        operation = fields.choice("operation", ("eq", "ne", "neq", "like", "ilike"))
        return StringCheck(name, threshold, "item" in fields.namespaces, *texts, operation.replace("neq", "ne"))
    metric = fields.choice("evaluation_metric", _METRICS)
    return TextSimilarity(name, threshold, "item" in fields.namespaces, *texts, metric)


def _reads_item(source: str) -> bool:
    """False only where `grade` plainly ignores its second parameter, or the worker is about to refuse the source."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "item" in source
    for node in reversed(body):
        if isinstance(node, ast.FunctionDef) and node.name == "grade" and len(node.args.args) == 2:
            used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
            return node.args.args[1].arg in used or bool(node.decorator_list)
    return True


def _model_grader(name: str, threshold: float | None, fields: Fields, kind: str) -> ModelGrader:
    messages = [_message(fields.inner(f"input[{n}]", each)) for n, each in enumerate(fields.filled("input", list))]
    given = fields.inner("sampling_params", fields.get("sampling_params", dict, default={}))
    given.allow((_TOKEN_LIMIT, *_SAMPLING))
    sampling = {key.replace(_TOKEN_LIMIT, "max_completion_tokens"): value for key, value in given.data.items()}
    shared = (name, threshold, "item" in fields.namespaces, fields.filled("model", str), messages, sampling)
    if kind == "label_model":
        labels, passing = fields.texts("labels"), fields.texts("passing_labels")
        for label in (label for label in passing if label not in labels):
            raise fields.error("passing_labels", f"'{label}' is not one of the labels.", suggest(label, labels))
        return ModelGrader(*shared, labels=labels, passing_labels=passing)
    ends = fields.get("range", list, default=[0, 1])
    if len(ends) != 2 or not all(map(is_number, ends)) or ends[0] >= ends[1]:
        raise fields.error("range", f"{json.dumps(ends):.40} is not a range.", "Write [LOWEST, HIGHEST].")
    return ModelGrader(*shared, range=(float(ends[0]), float(ends[1])))


def _message(fields: Fields) -> dict[str, Any]:
    fields.allow(("role", "content", "type"))
    # Few servers but OpenAI's know the developer role.
    role = fields.choice("role", ("system", "developer", "user", "assistant")).replace("developer", "system")
    content = fields.get("content", str, list, dict)
    if isinstance(content, str):
        return {"role": role, "content": fields.template("content")}
    listed = content if isinstance(content, list) else [content]
    spelled = ({"type": "text", "text": each} if isinstance(each, str) else each for each in listed)
    return {"role": role, "content": [_content(fields.inner(f"content[{n}]", each)) for n, each in enumerate(spelled)]}


def _content(fields: Fields) -> dict[str, Any]:
    kind = fields.choice("type", ("input_text", "output_text", "text", "input_image", "input_audio"))
    if kind == "input_image":
        image = {"url": fields.template("image_url"), "detail": fields.get("detail", str, default="auto")}
        return {"type": "image_url", "image_url": image}
    if kind == "input_audio":
        audio = fields.inner(kind, fields.get(kind, dict))
        return {"type": kind, kind: {"data": audio.template("data"), "format": audio.template("format")}}
    return {"type": "text", "text": fields.template("text")}
