"""Telling code, tracebacks and test output from prose, and colouring them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from textual.content import Content

from workbench.ui import display

TEXT = "text"
"""The language of what is laid out in lines and has no colours."""

_CHARACTERS_READ = 4000
_MOST_COLOURED = 20_000
_BY_SUFFIX = {
    **{name: name for name in ("py", "js", "ts", "sql", "sh", "json", "yaml", "toml", "c", "cpp", "go", "rs", "java")},
    "yml": "yaml",
    "h": "c",
    "html": "html",
    "css": "css",
    "rb": "rb",
    "diff": "diff",
    "csv": TEXT,
    "tsv": TEXT,
}
# Prose that is taken for code would run out of sight, so each of these must be unlikely in a sentence.
_SIGNS = [
    ("pytest", r"^(?:={3,} .+ ={3,}|_{3,} .+ _{3,}|[.FEsx]+ +\[ *\d+%\])$"),
    ("pytb", r"^Traceback \(most recent call last\):$"),
    ("diff", r"\A(?:diff --git |--- .+\n\+\+\+ )"),
    ("sql", r"\A(?:CREATE (?:TABLE|INDEX|UNIQUE|VIEW)|SELECT|INSERT INTO) "),
    ("py", r'\A(?:def \w+\(|class \w+[(:]|import [\w.]+$|from [\w.]+ import |""".*\n(?s:.*)^(?:def|class) )'),
    (TEXT, r"\A(?:[|+│┌].*[|+│┐┤┘]\n){2}"),
]
_FENCE = re.compile(r"^```(\w*)\n(.*?)\n(?=```$)", re.MULTILINE | re.DOTALL)
_TEST_STYLES = [
    (r"^(?:={3,}|_{3,}) .*$", "bold"),
    (r"^(?:E .*|FAILED|ERROR)|\b\d+ (?:failed|errors?)\b", display.BAD),
    (r"^PASSED|\b\d+ passed\b", display.GOOD),
    (r"^[\w./-]+\.py:\d+", display.PRIMARY),
]


def language_of(text: str, paths: Iterable[object] = ()) -> str | None:
    """None for prose. `paths` are values that may name the file which the text is from."""
    if "\n" not in text.rstrip("\n"):
        return None
    start = text[:_CHARACTERS_READ]
    signed = next((name for name, sign in _SIGNS if re.search(sign, start, re.MULTILINE)), None)
    suffixes = (path.rpartition(".")[2] for path in paths if isinstance(path, str) and "." in path[-6:])
    named = next((_BY_SUFFIX[suffix] for suffix in suffixes if suffix in _BY_SUFFIX), None)
    return signed if signed in ("pytest", "pytb", "diff") else named or signed


def parts(text: str, paths: Iterable[object] = ()) -> Iterator[tuple[str, str | None]]:
    """The text in runs of lines, each with its language: all of it, or the fenced blocks within prose."""
    language, position = language_of(text, paths), 0
    for fence in () if language or len(text) > _MOST_COLOURED else _FENCE.finditer(text):
        yield text[position : fence.start(2) - 1], None
        yield fence[2], _BY_SUFFIX.get({"python": "py", "bash": "sh"}.get(fence[1], fence[1]), TEXT)
        position = fence.end()
    yield text[position:], language


def coloured(text: str, language: str) -> list[Content]:
    """One for each line of printable text."""
    content = Content(text)
    if len(text) > _MOST_COLOURED or language == TEXT:
        pass
    elif language == "pytest":
        for pattern, style in _TEST_STYLES:
            content = content.highlight_regex(re.compile(pattern, re.MULTILINE), style=style)
    else:
        from textual.highlight import highlight

        # The highlighter changes some line ends, and then its colours would not fit the text.
        found = highlight(text, language=language)
        content = Content(text, list(found.spans)) if text.startswith(found.plain) else content
    return content.split("\n", allow_blank=True)
