"""What score_model and label_model ask, and the strict reading of the reply."""

from __future__ import annotations

import json
import re
from typing import Any

from workbench.model.graders.fields import is_number
from workbench.model.graders.kinds import ModelGrader
from workbench.model.graders.scoring import failed, scored
from workbench.model.graders.templates import Scope, fill
from workbench.model.judging import Misread, Request, read_object, strict_object
from workbench.model.step import Term
from workbench.model.text import clip
from workbench.model.values import map_text

_FORMAT = (
    'Answer with one JSON object and nothing else: {{"steps": [{{"description": "what you checked", '
    '"conclusion": "what you found"}}], "result": RESULT}}. RESULT is {result}.'
)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]+)?")


def request_of(part: ModelGrader, scope: Scope) -> Request:
    """The file's messages, with the form of the answer added to the system prompt. Raises Unfilled."""
    if part.labels:
        wanted = f"one of {json.dumps(part.labels, ensure_ascii=False)}"
        result: dict[str, Any] = {"type": "string", "enum": list(part.labels)}
    else:
        wanted, result = f"a number from {part.range[0]:g} to {part.range[1]:g}", {"type": "number"}
    messages, form = map_text(part.messages, lambda text: fill(text, scope)), _FORMAT.format(result=wanted)
    if messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": form})
    elif isinstance(messages[0]["content"], str):
        messages[0]["content"] += f"\n\n{form}"
    else:
        messages[0]["content"].append({"type": "text", "text": form})
    step = strict_object({"description": {"type": "string"}, "conclusion": {"type": "string"}})
    schema = {"name": "grade", "schema": strict_object({"steps": {"type": "array", "items": step}, "result": result})}
    return {"messages": messages, "response_format": {"type": "json_schema", "json_schema": schema}, **part.sampling}


def read_reply(part: ModelGrader, raw: str) -> Term:
    """A reply that is the result and nothing else is read too: a file's prompt often asks for just that."""
    bare = raw.strip()
    try:
        if bare in part.labels:
            reply: dict[str, Any] = {"result": bare}
        else:
            reply = {"result": float(bare)} if _NUMBER.fullmatch(bare) else read_object(raw)
    except (Misread, ValueError) as misread:
        return failed(part.name, str(misread), None if part.labels else 0)
    steps = reply["steps"] if isinstance(reply.get("steps"), list) else []
    reason = clip(" ".join(str(step.get("conclusion", "")) for step in steps if isinstance(step, dict)).strip(), 500)
    if part.labels:
        label = reply.get("result", reply.get("label"))
        if label not in part.labels:
            return failed(
                part.name, f"The judge's label is {json.dumps(label):.40}, not one of {', '.join(part.labels)}."
            )
        return scored(part, float(label in part.passing_labels), f"Labelled {label}. {reason}".strip())
    result: Any = reply.get("result")
    if not is_number(result):
        return failed(part.name, f"The judge's result is {json.dumps(result):.40}, which is not a number.", 0)
    low, high = part.range
    if not low <= result <= high:
        cause = f"The judge's result is {result!r:.40}, which is outside {low:g} to {high:g}."
        return failed(part.name, cause, min(max(result, low), high))
    return scored(part, float(result), reason)
