"""A Dockerfile as the steps that build it. What cannot be done without a container engine is refused by name."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Harbor replaces the image's command, and the others say nothing about its files.
_WITHOUT_EFFECT = ("CMD", "LABEL", "EXPOSE", "MAINTAINER", "STOPSIGNAL", "HEALTHCHECK", "VOLUME", "ONBUILD")
_HEREDOC = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|(?<!<)<<-?(["']?)([A-Za-z_]\w*)\1""")
_VARIABLE = re.compile(r"\\\$|\$(\w+)|\$\{(\w+)(?:(:?[-+])([^}]*))?\}")
_ARCHIVE_OR_URL = re.compile(r"://|^git@|\.(tar(\.\w+)?|tgz|tbz2|txz)$")


class Unsupported(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"The bubblewrap engine cannot do {what}. Run this task on Docker.")


@dataclass(frozen=True)
class Settings:
    """What commands start with."""

    folder: str = "/"
    user: str | None = None
    variables: dict[str, str] = field(default_factory=lambda: {"PATH": PATH})


@dataclass(frozen=True)
class BuildStep:
    """It runs `words`, or else copies `sources` to `target`."""

    text: str
    settings: Settings
    words: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    target: str = ""
    options: dict[str, str] = field(default_factory=dict)


def read_dockerfile(text: str) -> tuple[list[BuildStep], Settings]:
    steps, settings, shell, stages = list[BuildStep](), Settings(), ["/bin/sh", "-c"], 0
    arguments: dict[str, str] = {}
    for name, rest, body in _instructions(text):
        known, line = arguments | settings.variables, f"{name} {rest}"
        building = replace(settings, variables=known)
        flags = re.match(r"(--\S+\s+)*", rest)
        assert flags is not None
        options, rest = dict(each[2:].partition("=")[::2] for each in flags[0].split()), rest[flags.end() :]
        if name == "FROM":
            if (stages := stages + 1) > 1:
                raise Unsupported("a Dockerfile with several stages")
        elif name == "RUN":
            if options.keys() - {"mount"} or "type=cache" not in options.get("mount", "type=cache"):
                raise Unsupported(f"RUN {flags[0].strip()}")
            script = "\n".join(body[:-1] if _HEREDOC.fullmatch(rest) and body else [rest, *body])
            steps.append(BuildStep(line, building, _json_words(rest) or (*shell, script)))
        elif name in ("COPY", "ADD"):
            *sources, target = (_expanded(each, known) for each in _json_words(rest) or shlex.split(rest) or [""])
            if odd := options.keys() - {"chown", "chmod", "link"}:
                raise Unsupported(f"{name} --{min(odd)}")
            if body or not sources or (name == "ADD" and any(map(_ARCHIVE_OR_URL.search, sources))):
                raise Unsupported(f"'{line}'")
            target = posixpath.join(settings.folder, target + "/" * (target == "." or target.endswith("/.")))
            options = {key: _expanded(value, known) for key, value in options.items()}
            steps.append(BuildStep(line, Settings(), sources=tuple(sources), target=target, options=options))
        elif name == "WORKDIR":
            folder = posixpath.normpath(posixpath.join(settings.folder, _expanded(rest.strip("\"'"), known)))
            settings = replace(settings, folder=folder)
            steps.append(BuildStep(line, Settings(), ("mkdir", "-p", folder)))
        elif name == "ENV":
            settings = replace(settings, variables=settings.variables | _assignments(rest, known))
        elif name == "ARG":
            arguments |= _assignments(rest, known) if "=" in rest else {}
        elif name == "USER":
            settings = replace(settings, user=_expanded(rest, known))
        elif name == "SHELL" and _json_words(rest):
            shell = list(_json_words(rest))
        elif name not in _WITHOUT_EFFECT:
            raise Unsupported(f"the Dockerfile's {name}")
    return steps, settings


def _instructions(text: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each with the lines of its here-documents."""
    lines, pending = iter(text.splitlines()), ""
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if line.rstrip().endswith("\\"):
            pending += line.rstrip()[:-1]
            continue
        name, rest = [*(pending + line).split(None, 1), ""][:2]
        pending, body = "", []
        for _, ending in _HEREDOC.findall(rest) if name.upper() in ("RUN", "COPY", "ADD") else ():
            for inner in lines if ending else ():
                body.append(inner)
                if inner.strip() == ending:
                    break
        yield name.upper(), rest.strip(), body


def _json_words(text: str) -> tuple[str, ...]:
    with contextlib.suppress(ValueError):
        if isinstance(words := json.loads(text), list):
            return tuple(map(str, words))
    return ()


def _assignments(text: str, known: dict[str, str]) -> dict[str, str]:
    name, value = [*text.split(None, 1), ""][:2]
    if "=" not in name:
        return {name: _expanded(" ".join(shlex.split(value)), known)}
    return {name: _expanded(value, known) for name, _, value in (each.partition("=") for each in shlex.split(text))}


def _expanded(text: str, known: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        held, rule = known.get(found[1] or found[2], ""), (found[3] or " ")[-1]
        return (
            "$"
            if found[0] == "\\$"
            else (held or found[4])
            if rule == "-"
            else (held and found[4])
            if rule == "+"
            else held
        )

    return _VARIABLE.sub(value, text)
