"""The one place where text from an environment becomes something a widget may show.

Textual parses a plain `str` as markup and passes control characters on to the terminal. Everything here returns
`Content`, which is never parsed, with those characters written as escapes. Styles are theme variables.
"""

from __future__ import annotations

from textual.content import Content

from workbench.model.text import clip, visible
from workbench.model.values import Json, brief, show_number

GOOD, BAD, WARN = "$text-success", "$text-error", "$text-warning"
ACCENT, PRIMARY, MUTED = "$text-accent", "$text-primary", "$foreground-muted"

_LONGEST_LINE = 1000
_LONGEST_TEXT = 20_000

# Outcomes, statuses, verdicts, levels and kinds of error. The symbol and the word carry the meaning without colour.
_BADGES = {
    "graded": ("●", "graded", PRIMARY),
    "running": ("▶", "running", ACCENT),
    "ungraded": ("○", "ungraded", MUTED),
    "interrupted": ("■", "interrupted", WARN),
    "grader_error": ("!", "grader error", BAD),
    "env_error": ("✗", "env error", BAD),
    "timeout": ("◷", "timed out", BAD),
    "ok": ("✓", "ok", GOOD),
    "error": ("!", "error", BAD),
    "not_evaluated": ("○", "not scored", MUTED),
    "passed": ("✓", "passed", GOOD),
    "partial": ("◐", "partial", WARN),
    "failed": ("✗", "failed", BAD),
    "skipped": ("○", "skipped", MUTED),
    "same": ("✓", "same", GOOD),
    "reward_changed": ("Δ", "reward changed", WARN),
    "tools_changed": ("Δ", "tools changed", WARN),
    "diverged": ("≠", "diverged", BAD),
    "proven": ("✗", "proven", BAD),
    "lead": ("?", "lead", WARN),
    "strong": ("✗", "strong", BAD),
    "weak": ("?", "weak", WARN),
    "refusal": ("⊘", "refused", WARN),
    "invalid": ("?", "invalid", WARN),
    "grader": ("!", "grader error", BAD),
    "crash": ("✗", "crashed", BAD),
    "cancelled": ("■", "cancelled", WARN),
    "pending": ("○", "pending", MUTED),
    "fired": ("●", "fired", PRIMARY),
    "waiting": ("▶", "waiting", ACCENT),
    "done": ("✓", "done", GOOD),
    "unsupported": ("?", "unsupported", WARN),
    "met": ("✓", "met", GOOD),
    "not_met": ("✗", "not met", BAD),
}


def printable(text: str) -> str:
    """The text with no tabs and nothing that a terminal would act on. Still not safe to parse as markup."""
    return visible(text).expandtabs(4)


def plain(text: str, style: str = "", limit: int = _LONGEST_TEXT) -> Content:
    """Text of any number of lines."""
    return _styled(printable(clip(text, limit)), style)


def line(text: str, style: str = "", limit: int = _LONGEST_LINE) -> Content:
    """Text on one line."""
    return _styled(clip(visible(text[: limit + 1]).replace("\n", "\\n").replace("\t", "\\t"), limit), style)


def value(tagged: Json, limit: int = 200, style: str = "") -> Content:
    """A tagged value on one line. A float that is too long is rounded, since cutting it could hide its exponent."""
    if isinstance(tagged, float) and len(repr(tagged)) > limit:
        rounded = [f"≈{tagged:.{digits}g}" for digits in range(15, 0, -1)]
        return _styled(next((text for text in rounded if len(text) <= limit), "…"), style)
    return line(brief(tagged, limit), style, limit)


def number(amount: float | None, signed: bool = False) -> Content:
    """A reward or score, coloured by its sign. Unknown is a dash."""
    return _styled(show_number(amount, signed), MUTED if not amount else GOOD if amount > 0 else BAD)


def badge(name: str) -> Content:
    """An outcome, status, verdict, level or kind of error, as a symbol and a word."""
    mark, word, style = _badge(name)
    return line(f"{mark} {word}", style)


def symbol(name: str) -> Content:
    """A badge's symbol alone, for where its word is close by."""
    mark, _, style = _badge(name)
    return _styled(mark, style)


def badge_style(name: str) -> str:
    return _badge(name)[2]


def hint(text: str) -> Content:
    """Quiet advice. Whatever is between backticks is a key or a command, and stands out."""
    parts = text.split("`")
    return Content("").join(plain(part, f"bold {ACCENT}" if odd % 2 else MUTED) for odd, part in enumerate(parts))


def joined(*parts: Content | None, separator: str = " · ") -> Content:
    """The parts that are not empty, with a quiet separator."""
    return _styled(separator, MUTED).join(part for part in parts if part)


def _badge(name: str) -> tuple[str, str, str]:
    return _BADGES.get(name, ("·", name.replace("_", " "), ""))


def _styled(text: str, style: str) -> Content:
    return Content.styled(text, style) if style and text else Content(text)
