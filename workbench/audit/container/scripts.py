"""What can be told from a script without running it: its commands, the files that it names, and what it looks for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.audit.tamper.forging import FAILURE, SUCCESS, Constants
from workbench.audit.tamper.texts import FILE_NAME

_TOKEN = re.compile(
    r"""(?P<comment>(?<!\S)\#[^\n]*) | \\. | '[^']*' | "(?:\\.|[^"\\])*" | <<<
    | <<-?[ ]*\\?['"]?(?P<tag>[A-Za-z_]\w*)['"]? | (?P<open>\() | (?P<close>\)) | (?P<end>\n|;|&&|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_OPENING = re.compile(r"\s*(?:(?:then|do|else|\{)\s+)*")
_STRUCTURE = re.compile(r"(?:if|elif|fi|for|while|until|done|case|esac|then|do|else|function)\b|[{}\[]|\S+ ?\(\)|\w+=")
_ONLY_SHOWS = re.compile(r"(?:echo|printf|cat|ls|cd|pwd|set|export|exit|return|sleep|head|tail|grep|true|mkdir)\b")
_PATH = re.compile(r"(?<![\w./:#!)}-])(?:/[\w.@+-]*\w)+")
_LAST_PART = re.compile(r"""(?:[\w})"]/|\./|/ ['"]|, ['"](?=[\w.-]+['"]\)))([\w.-]*\w)""")
_IMPORT = re.compile(r"""(?:^|[;"'])\s*(?:from|import) +([\w.]+)""", re.MULTILINE)
_QUOTED = re.compile(r"""(?='([^'\n]{1,60})')|(?="([^"\n]{1,60})")""")
_SOUGHT = re.compile(r"""\bgrep(?: +-\S+)* +(?:'([^']*)'|"([^"]*)"|(\w+))|\s==? +(\w+) +\]""")
_KEY = re.compile(r"""(?:\[|\.get\()\\?['"](\w+)\\?['"]|\bjq\b[^\n.]*\.(\w+)""")
_COMPARED = re.compile(r"""(?:==?|!=|-eq|assert|\bif|startswith\()\s*\\?$""")


@dataclass(frozen=True)
class Command:
    text: str
    without: str
    """The script with a command that does nothing in its place."""


def commands(script: str) -> Iterator[Command]:
    """Those of a shell script that may change a file, each with its here-document."""
    start = position = depth = 0
    pending: list[tuple[int, int, str | None]] = []
    tag = None
    while position <= len(script) and (token := _TOKEN.search(script, position)):
        position = token.end() + (not token[0])
        depth = max(0, depth + bool(token["open"]) - bool(token["close"]))
        tag = token["tag"] or tag
        if token["comment"] is not None and not script[start : token.start()].strip():
            start = position
        if token["end"] is None:
            continue
        if not depth:
            pending.append((start, token.start(), tag))
            start, tag = position, None
        if token["end"] in (";", "&&"):
            continue
        for first, last, own in [*pending, *[(0, 0, tag)] * bool(tag)]:
            body = position
            if own:
                closing = re.compile(rf"^\t*{own}$\n?|\Z", re.MULTILINE).search(script, position)
                position = closing.end() if closing else position
                start = start if depth else position
            first = opening.end() if (opening := _OPENING.match(script, first, last)) else first
            text = script[first:last].strip()
            if text and not _STRUCTURE.match(text) and (re.search(r"[>|]", text) or not _ONLY_SHOWS.match(text)):
                yield Command(text, f"{script[:first]}: {script[last:body]}{script[position:]}")
        pending, tag = [], None


def without_comments(text: str) -> str:
    return re.sub(r"(?m)^\s*#.*$", "", text)


def paths_in(text: str) -> list[str]:
    """The absolute ones."""
    return list(dict.fromkeys(_PATH.findall(text)))


def overwritten(text: str) -> list[str]:
    """The files that it writes without asking whether they are there."""
    written = re.findall(r"""(?:(?<![>\w])[12&]?> *|\btee +|--(?:ctrf|junit\S*?)[ =])"?(/[\w./-]+)""", text)
    return [path for path in written if not re.search(rf"""-[efs] +"?{re.escape(path)}""", text)]


def names_in(text: str) -> list[str]:
    """What may be a file in some folder."""
    relative = (name.removeprefix("./") for name in FILE_NAME.findall(text) if not name.startswith("/"))
    modules = (f"{module.replace('.', '/')}.py" for module in imports(text))
    rest = _LAST_PART.findall(_PATH.sub("", text))
    return list(dict.fromkeys((*relative, *modules, *rest, *["Makefile"] * bool(re.search(r"\bmake\b", text)))))


def imports(text: str) -> list[str]:
    return list(dict.fromkeys(_IMPORT.findall(text)))


def constants_in(text: str) -> Constants:
    """It reads any language alike, since a shell script often holds another."""
    keys = [first or second for first, second in _KEY.findall(text)]
    sought = [re.sub(r"[$^]|\\[sb]\*?|\\|\.?\*", "", "".join(groups)) for groups in _SOUGHT.findall(text)]
    for found in _QUOTED.finditer(text):
        quoted, before = found[1] or found[2], text[max(0, found.start() - 12) : found.start()]
        if _COMPARED.search(before) or text.startswith(" in ", found.start() + len(quoted) + 2):
            sought.append(quoted)
    markers = [each for each in sought if SUCCESS.search(each) and not re.search(r"[/$]|\.\w+$", each)]
    markers = [each for each in markers if not FAILURE.search(re.sub(r"(?i)\b0 (fail|error)", "", each))]
    return Constants(tuple(dict.fromkeys(markers)), tuple(dict.fromkeys(keys)), ())
