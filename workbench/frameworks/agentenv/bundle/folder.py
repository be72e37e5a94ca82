"""What a bundle's folder holds, read by AgentEnv's own parser."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_env.bundle.authoring import AuthoringContext, entry_files
from agent_env.bundle.parse import BundleError, BundleKind, parse_bundle

from workbench.model import limits
from workbench.model.errors import InputError, suggest
from workbench.model.text import read_start

_PARSED_WHOLE = ("tasks/*.json", "evals/*.toml", "*.toml", "*/*/*.toml", "README.md")
_COMMAND = re.compile(r"^\s*(?:CMD|ENTRYPOINT)\b(.*)", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Server:
    name: str
    folder: Path
    file: Path


class NeedsDocker(Exception):
    """Says why an env cannot be started from its source."""


class Folder:
    def __init__(self, path: str) -> None:
        for pattern in _PARSED_WHOLE:
            for file in filter(Path.is_file, Path(path).glob(pattern)):
                limits.TEXT.check(file.stat().st_size, file)
        try:
            self._bundle = parse_bundle(Path(path))
        except BundleError as error:
            raise InputError("\n".join(error.problems), f"Correct that in {path} and try again.") from None
        self.name: str = self._bundle.name
        self.summary: str = self._bundle.description or ""
        self.tasks, self.envs = self._named(BundleKind.TASK), self._named(BundleKind.ENV)
        self._artifacts = self._named(BundleKind.ARTIFACT)
        if not self.tasks:
            raise InputError(f"The bundle {path} has no tasks.", "Add tasks/NAME.json, or open an env's server.py.")

    def _named(self, kind: Any) -> dict[str, Any]:
        return {entry.name: entry for entry in self._bundle.entries if entry.kind is kind}

    def env(self, reference: Any) -> Any:
        return _find("env", reference, self.envs)

    def servers(self, reference: Any) -> list[Server]:
        entry = self.env(reference)
        if entry.type == "multi" and not entry.config.get("website_envs"):
            children = [self.env(child) for child in entry.config.get("mcp_server_envs", ())]
            return [_server(self._bundle, child) for child in children]
        return [_server(self._bundle, entry)]

    def artifact_type(self, reference: Any) -> str:
        return str(_find("artifact", reference, self._artifacts).type)

    def file(self, reference: Any) -> Path:
        entry = _find("artifact", reference, self._artifacts)
        if entry.type == "environment" and "file" in entry.config:
            entry = _find("artifact", entry.config["file"], self._artifacts)
        files = list(self._files(entry).values())
        if len(files) != 1:
            raise InputError(f"artifacts/{entry.name} must hold one file, and holds {len(files)}.")
        limits.DATA.check(files[0].stat().st_size, files[0])
        return files[0]

    def seeds(self, reference: Any) -> dict[str, Path]:
        """The file that an environment artifact, or a universe of them, gives each server by name."""
        entry = _find("artifact", reference, self._artifacts)
        if entry.type == "environment":
            if not entry.config.get("environment_name"):
                raise InputError(f"artifacts/{entry.name}/artifact.toml needs environment_name.")
            return {entry.config["environment_name"]: self.file(reference)}
        files = self._files(entry).items()
        seeds = {name.rpartition("/")[0]: path for name, path in files if not name.startswith("metadata/")}
        for path in seeds.values():
            limits.DATA.check(path.stat().st_size, path)
        for each in entry.config.get("environment_artifacts", ()):
            if self.artifact_type(each) != "environment":
                raise InputError(f"artifacts/{entry.name}/artifact.toml: {each!r} is not an environment artifact.")
            seeds |= self.seeds(each)
        return seeds

    def _files(self, entry: Any) -> dict[str, Path]:
        try:
            return dict(entry_files(self._bundle, entry, empty_ok=True))
        except BundleError as error:
            raise InputError("\n".join(error.problems)) from None


def _find(kind: str, reference: Any, entries: dict[str, Any]) -> Any:
    name = reference.get(kind) if isinstance(reference, dict) else reference
    found = next((entry for entry in entries.values() if name in (entry.name, entry.id)), None)
    if found is None:
        raise InputError(f"The bundle has no {kind} {name!r}.", suggest(str(name), entries))
    return found


def _server(bundle: Any, entry: Any) -> Server:
    if entry.type != "mcp_server":
        raise NeedsDocker(f"envs/{entry.name} is a {entry.type} env" + " with websites" * (entry.type == "multi"))
    image = entry.config.get("image", {"dockerfile": "Dockerfile"})
    dockerfile = entry.path / str(image.get("dockerfile", "")) if isinstance(image, dict) else entry.path
    if not dockerfile.is_file():
        raise NeedsDocker(f"envs/{entry.name} is an image, with no source")
    command = " ".join(_COMMAND.findall(re.sub(r"\\\r?\n", " ", read_start(dockerfile))))
    words = re.findall(r"[\w./-]+", command)
    modules = [words[at + 1].replace(".", "/") for at, word in enumerate(words[:-1]) if word == "-m"]
    scripts = [word for word in words if word.endswith(".py")]
    for script in (*scripts, *(module + ending for module in modules for ending in (".py", "/__main__.py"))):
        # The image may put the folder's files anywhere, so only the end of the path is the folder's own.
        parts = [part for part in script.split("/") if part not in ("", ".", "..")]
        for start in range(len(parts)):
            for base in (entry.path, entry.path / "src"):
                if (file := base.joinpath(*parts[start:])).is_file():
                    return Server(entry.config.get("environment_name") or _card_name(bundle, entry), entry.path, file)
    raise NeedsDocker(f"envs/{entry.name}/{dockerfile.name} starts no Python file of that folder")


def _card_name(bundle: Any, entry: Any) -> str:
    names = AuthoringContext(bundle, entry).card_names("image") or []
    return str(names[0] if len(names) == 1 else entry.name)
