"""The row under the action line: candidates, or the signature of the tool being typed."""

from __future__ import annotations

from collections.abc import Sequence

from textual.content import Content

from workbench.model import schema
from workbench.model.description import Tool
from workbench.model.values import brief, tag_numbers
from workbench.ui import display
from workbench.ui.widgets.completion import Candidate
from workbench.ui.widgets.offer import FINISH, SAY

_LONGEST_LABEL = 32


def candidate_row(candidates: Sequence[Candidate], chosen: int | None, width: int) -> Content:
    """The page of candidates that holds the chosen one."""
    lead, room = display.hint("`tab` "), width - len("tab  +999")
    page: list[Content] = []
    used = 0
    for position, candidate in enumerate(candidates):
        style = f"reverse bold {display.ACCENT}" if position == chosen else display.MUTED
        label = display.line(f" {candidate.label} ", style, _LONGEST_LABEL)
        if page and used + label.cell_length > room:
            if position > (chosen or 0):
                return Content.assemble(lead, *page, (f" +{len(candidates) - position}", display.MUTED))
            page, used = [], 0
        page.append(label)
        used += label.cell_length
    return Content.assemble(lead, *page)


def signature_row(tool: Tool, argument: str | None, width: int, candidates: Sequence[Candidate] = ()) -> Content:
    """The signature with the current argument marked, then values for it, or else what it or the tool is for."""
    about = (argument in tool.parameters and describe(tool.parameters[argument or ""])) or tool.description
    summary = display.line(" ".join(about[:400].split()), display.MUTED)
    if tool is SAY or tool is FINISH:
        return Content.assemble(("say TEXT" if tool is SAY else "finish", display.PRIMARY), "  ", summary)
    required = tool.input_schema.get("required", ())
    parts = [
        display.line(
            f"{name}{'' if name in required else '?'}: {schema.type_label(part, tool.input_schema)}",
            f"bold {display.ACCENT}" if name == argument else "",
        )
        for name, part in tool.parameters.items()
    ]
    position = list(tool.parameters).index(argument) if argument in tool.parameters else 0
    current = parts[position] if parts else Content()
    if position and len(tool.name) + sum(part.cell_length + 2 for part in parts[: position + 1]) > width:
        parts[:position] = [Content("…")]
    signature = Content.assemble(display.line(tool.name, display.PRIMARY), "(", Content(", ").join(parts), ")  ")
    if not candidates:
        return signature + summary
    lead = signature if signature.cell_length < width * 2 // 3 else current + "  "
    return lead + candidate_row(candidates, None, width - lead.cell_length)


def describe(part: schema.Schema) -> str:
    """What a schema says of its value beyond the type: the description, the range and the default."""
    notes = [str(part.get("description", "")).strip()]
    low, high = (part.get(f"m{end}", part.get(f"exclusiveM{end}")) for end in ("inimum", "aximum"))
    if "minimum" in part and "maximum" in part:
        notes.append(f"{low} to {high}")
    else:
        notes.append("" if low is None else f"{'at least' if 'minimum' in part else 'above'} {low}")
        notes.append("" if high is None else f"{'at most' if 'maximum' in part else 'below'} {high}")
    if part.get("default") is not None:
        notes.append(f"default {brief(tag_numbers(part['default']), 30)}")
    return " · ".join(filter(None, notes))
