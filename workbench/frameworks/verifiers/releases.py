"""Which v0 release an environment was written for, judged from its files alone.

A later release often loads it and then scores differently, since messages, state and hooks all changed shape.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

RELEASES = (
    *("0.1.5", "0.1.5.post0", "0.1.6", "0.1.6.post0", "0.1.7", "0.1.7.post0"),
    *("0.1.8", "0.1.8.post0", "0.1.8.post1", "0.1.8.post2"),
    *("0.1.9", "0.1.9.post0", "0.1.9.post1", "0.1.9.post2", "0.1.9.post3"),
    *("0.1.10", "0.1.11", "0.1.12", "0.1.14", "0.2.0", "0.2.1", "0.3.0", "0.3.1"),
)
LAST_WITH_TASK_NAMES = "0.1.12"

_VF = r"(?:\b(?:vf|verifiers)\.|^\s*from verifiers[\w.]* import (?:\([^)]*|.*)\b)"
# A pin is seldom raised when the code moves on. Code that matches needs at least that release.
_SINCE = {
    "0.1.6.post0": r"\.get_context_messages\(",
    "0.1.7.post0": rf"{_VF}(?:MaybeThinkParser|ReasoningGymEnv)\b",
    "0.1.8.post2": rf"{_VF}(?:stop|cleanup|teardown|RolloutInput|TrajectoryStep|concat_messages)\b",
    "0.1.9.post3": rf"{_VF}(?:Error|ToolError|InfraError|GymEnv|MCPEnv|CliAgentEnv|HarborEnv)\b"
    r"|state\[.final_env_response.\] =|(?i:rubric|self)\.add_(?:metric|rubric|class_object)\(",
    "0.1.10": rf"{_VF}(?:ensure_keys|MissingKeyError|DatasetBuilder|RolloutOutput|BrowserEnv|OpenEnvEnv)\b",
    "0.1.11": rf"{_VF}(?:(?:User|System|Assistant|Tool|Text)Message|Client|Tool|ToolCall|normalize_messages)\b"
    r"|^\s*from verifiers\.clients\b",
    "0.1.12": rf"{_VF}maybe_normalize_messages\b",
}
# Code that matches may go wrong after that release.
_UNTIL = {
    "0.1.7.post0": r"def is_completed\(\s*self,\s*messages|state\[.responses.\]"
    r"|def env_response\((?:(?!\bdef )[\s\S])*?\breturn [^\n]*, state\)?$",
    "0.1.10": r"\boai_tools\b|isinstance\((?:\w*(?:m|msg|message)|(?:completion|messages)\[-?\d\]), dict\)",
    LAST_WITH_TASK_NAMES: r"[\"']task[\"']: ",
}
_LOCKED = re.compile(r'^name = "verifiers"\nversion = "([^"]+)"', re.MULTILINE)
_DECLARED = re.compile(r"""(?:^|["'])verifiers(?:\[[^]]*\])? *([<>=~!][^"';#\n]*)""", re.MULTILINE)
_MOST_FILES = 200
_LARGEST_FILE = 4_000_000


def order(release: str) -> tuple[int, ...]:
    """A development release counts as the one that it leads to."""
    numbers = [*map(int, re.findall(r"\d+", re.split(r"[a-z+]", release)[0])), 0, 0, 0][:3]
    post = re.search(r"post(\d+)", release)
    return (*numbers, int(post[1]) if post else -1)


def pinned(requirement: str, place: Path) -> str:
    """The requirement for verifiers, narrowed to one release if the file or folder holds a v0 environment."""
    parts = re.fullmatch(r"\s*([\w-]+\s*(?:\[[^]]*\])?)([^;@]*)(;.*)?", requirement)
    if parts is None or "==" in parts[2] or not (release := written_for(place, parts[2])):
        return requirement
    return f"{parts[1].strip()}=={release}{parts[3] or ''}"


def declared_for(file: Path) -> str:
    """The versions of verifiers that a file's own header, or the nearest project, asks for."""
    projects = (folder / name for folder in _upward(file) for name in ("pyproject.toml", "requirements.txt"))
    return next(filter(None, (declared_in(_read(path)) for path in (file, *projects))), "")


def declared_in(text: str) -> str:
    return found[1] if (found := _DECLARED.search(text)) else ""


def after(release: str) -> str | None:
    """The next release that added names."""
    return next((each for each in (*_SINCE, "0.1.14", RELEASES[-1]) if order(each) > order(release)), None)


def written_for(place: Path, specifier: str) -> str | None:
    """The locked release; else the oldest that its pin and code allow; without a pin, the newest that its code does."""
    code = "\n".join(_sources(place))
    if not re.search(r"\bload_environment\b", code):
        return None
    allowed = [release for release in RELEASES if _allows(specifier, release)]
    since = max((order(each) for each, sign in _SINCE.items() if re.search(sign, code, re.MULTILINE)), default=())
    until = [order(each) for each, sign in _UNTIL.items() if re.search(sign, code, re.MULTILINE)]
    locked = _locked(place)
    if locked and order(locked) >= (0, 4):
        return None
    if not re.search(r"[>~=]", specifier.replace("<=", "").replace("!=", "")) and not locked:
        if re.search(r"\bverifiers\.v1\b", code):
            return None
        last = min((each for each in until if each >= since), default=order(RELEASES[-1]))
        return next((release for release in reversed(allowed) if order(release) <= last), None)
    first = max(since, order(locked or "0"))
    return next((release for release in allowed if order(release) >= first), allowed[-1] if allowed else None)


def _allows(specifier: str, release: str) -> bool:
    ours = order(release)
    for operator, version in re.findall(r"([<>~!=]=?)=?\s*([\w.+]+)", specifier):
        theirs = order(version)
        kept = version.count(".")
        results = {
            "<": ours < theirs,
            "<=": ours <= theirs,
            "!=": ours != theirs,
            "==": ours == theirs,
            ">": ours[:3] > theirs[:3],
        }
        if not results.get(operator, ours >= theirs) or (operator == "~=" and ours[:kept] != theirs[:kept]):
            return False
    return True


def _locked(place: Path) -> str | None:
    locks = (folder / name for folder in _upward(place) for name in ("uv.lock", "poetry.lock"))
    return next((found[1] for path in locks if (found := _LOCKED.search(_read(path)))), None)


def _upward(place: Path) -> Iterator[Path]:
    """Within one repository."""
    for folder in itertools.takewhile(lambda folder: folder != Path.home(), (place, *place.parents)):
        yield folder
        if (folder / ".git").exists():
            return


def _sources(place: Path) -> Iterator[str]:
    """All of a folder, or a file with the rest of its package and the project's modules that it imports."""
    files = _python_files(place)
    if place.is_file():
        yield (code := _read(place))
        packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), place.parents))
        top = (packages[-1] if packages else place).parent
        names = {
            *re.findall(r"^\s*(?:from|import) \.?(\w+)", code, re.MULTILINE),
            *(each.name for each in packages[-1:]),
        }
        paths = (folder / name for name in sorted(names) for folder in (top, top / "src"))
        files = (file for path in paths for file in (path.with_suffix(".py"), *_python_files(path)))
    yield from map(_read, itertools.islice(filter(Path.is_file, files), _MOST_FILES))


def _python_files(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(each for each in folders if each[0] != "." and each not in ("venv", "outputs", "tests"))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size < _LARGEST_FILE:
            return path.read_text("utf-8", "replace")
    return ""
