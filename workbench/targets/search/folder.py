"""From a folder to the launch of its environment, or to an error that says what was found there."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from workbench.documents.config import CONFIG_NAME
from workbench.documents.yaml import as_json_text, parse_yaml
from workbench.frameworks.registry import FRAMEWORKS
from workbench.frameworks.shared.manifest import Manifest, read_manifest
from workbench.model.errors import InputError
from workbench.model.project import MANIFEST, MOST_FILES, MOST_FOLDERS, manifest_folder
from workbench.model.target import Launch
from workbench.model.text import counted
from workbench.targets.choosing import SeveralEnvironments
from workbench.targets.folders import scheme_of
from workbench.targets.search.candidates import SERVED_MODULES, Candidate, candidates_in, is_conventional
from workbench.targets.search.choice import CALLS_OPENENV, STEP_ROUTE, Choice, Chooser, serves_as_it_is
from workbench.targets.search.outline import Outline
from workbench.targets.search.sources import Sources

_MOST_LISTED = 6
_MAKES_APP = r"^(\w+)\s*(?::.*)?=\s*(?:fastapi\.)?FastAPI\("


def search(folder: Path) -> Launch:
    sources = Sources(folder)
    found = candidates_in(sources)
    candidates = [each for each in found if not each.look_alike]
    manifests = [read_manifest(home, _parse) for home in _projects(sources, candidates)]
    choices: dict[Candidate, Choice] = {}
    for manifest in manifests:
        inside = [each for each in candidates if len(manifests) == 1 or each.file.is_relative_to(manifest.folder)]
        choices |= {each.candidate: each for each in Chooser(sources, manifest).choose(inside)}
    if len(choices) > 1:
        raise SeveralEnvironments(folder, [_target(each, folder) for each in choices.values()])
    if not choices:
        return _without_candidates(sources, manifests[0], found)
    [choice] = choices.values()
    chosen, others = choice.candidate, [each for each in found if each != choice.candidate]
    notes = [_account(choice, found, folder), _cut(sources), *(manifest.problem for manifest in manifests)]
    is_obvious = not others and chosen.file.parent == folder and not any(notes[1:])
    launch = Launch("file", str(chosen.file), str(folder), chosen="" if is_obvious else " ".join(filter(None, notes)))
    home = next((each.folder for each in manifests if chosen.file.is_relative_to(each.folder)), folder)
    if choice.app and choice.app.file.is_relative_to(home) and (scheme := scheme_of(home)):
        app, file = (os.path.relpath(each, home) for each in (choice.app.file, chosen.file))
        entries = (app, f"{file}:{chosen.name}")[: 1 + serves_as_it_is(choice.app, chosen.name)]
        return replace(launch, scheme=scheme, form="folder", location=str(home), entries=entries)
    if choice.app:
        return replace(launch, location=str(choice.app.file))
    is_alone = chosen.has_framework and not chosen.is_registered and all(each.file != chosen.file for each in others)
    return replace(launch, attribute=None if is_alone else chosen.name or None)


def narrowed(launch: Launch) -> Launch:
    """For a file that was named without a class, and may hold clients or helpers too."""
    folder, file = Path(launch.root), Path(launch.location)
    sources = Sources(folder)
    found = [each for each in candidates_in(sources) if each.file == file]
    manifest = read_manifest(manifest_folder(file.parent, folder) or folder, _parse)
    choices = Chooser(sources, manifest).choose([each for each in found if not each.look_alike])
    if len(found) < 2 or len(choices) != 1 or choices[0].candidate.has_framework:
        return launch
    return replace(launch, attribute=choices[0].candidate.name, chosen=_account(choices[0], found, folder))


def _account(choice: Choice, found: list[Candidate], folder: Path) -> str:
    others = _passed_over([each for each in found if each != choice.candidate], folder)
    return f"Opened {_label(choice.candidate, folder)}, because {choice.reason}. {others}".strip()


def _parse(question: str, text: str, name: str, is_ours: bool) -> str:
    return as_json_text(parse_yaml(text, name, is_ours).value)


def _projects(sources: Sources, candidates: list[Candidate]) -> list[Path]:
    """The folders of the top-most manifests. An environment at the very top goes before a project further down."""
    homes, root = sources.manifest_folders, sources.root
    if not homes or any(each.file.parent == root and each.has_framework for each in candidates):
        return [root]
    return [home for home in homes if len(home.parts) == len(homes[0].parts)]


def _target(choice: Choice, folder: Path) -> str:
    return os.path.relpath(choice.app.file, folder) if choice.app else _label(choice.candidate, folder)


def _label(candidate: Candidate, folder: Path) -> str:
    return ":".join(filter(None, (os.path.relpath(candidate.file, folder), candidate.name)))


def _passed_over(others: list[Candidate], folder: Path) -> str:
    labels = [_label(each, folder) + f" ({each.look_alike})" * bool(each.look_alike) for each in others]
    more = f" and {len(labels) - _MOST_LISTED} more" * (len(labels) > _MOST_LISTED)
    return f"Passed over: {', '.join(labels[:_MOST_LISTED])}{more}." if labels else ""


def _cut(sources: Sources) -> str:
    return f"The search stopped at its limit of {MOST_FILES:,} files or {MOST_FOLDERS:,} folders." * sources.is_cut


def _without_candidates(sources: Sources, manifest: Manifest, look_alikes: list[Candidate]) -> Launch:
    """The environment may be made at run time, or come from an installed package, which only importing can show."""
    folder, home = sources.root, manifest.folder
    apps = [each for each in sources.matching(CALLS_OPENENV) if re.search("|".join(SERVED_MODULES), each.text)]
    servers = sources.matching(STEP_ROUTE)
    if (scheme := scheme_of(home)) and (apps or not (servers or look_alikes)):
        named = [each for level in sources.levels_from(Chooser(sources, manifest).entry_files()) for each in level]
        entries = [os.path.relpath(each.file, home) for each in (*named, *apps) if each in apps]
        if entries or any(each.name for each in manifest.entry_points):
            return Launch(scheme, str(home), str(folder), form="folder", entries=tuple(entries[:1]))
    if len(served := _apps(sources, servers)) > 1:
        raise SeveralEnvironments(folder, [f"{os.path.relpath(file, folder)}:{name}" for file, name in served])
    for app, name in served:
        chosen = (
            f"Opened {os.path.relpath(app, folder)}:{name}, because it serves /step and no class has reset and step."
        )
        return Launch("file", str(app), str(folder), name, chosen=chosen)
    usual = None if servers or scheme else _usual_file(sources)
    functions = [] if servers or scheme else _function_files(sources)
    has_own_name = usual is not None and usual.stem in ("env", "environment")
    if functions and (not has_own_name or any(each.location == str(usual) for each in functions)):
        if len(functions) > 1:
            raise SeveralEnvironments(folder, [os.path.relpath(each.location, folder) for each in functions])
        return functions[0]
    if usual:
        return Launch("file", str(usual), str(folder))

    read = f"Of {counted(len(sources.files), 'Python file')}, none has a usable class with reset and step."
    message = [f"{folder} holds no environment.", read * bool(sources.files), _passed_over(look_alikes, folder)]
    hint = f"Name its file as FILE.py:Name, or as the target in {CONFIG_NAME}."
    if sources.is_cut:
        hint = "Name the subfolder that holds it."
    elif servers:
        message.append(f"{os.path.relpath(servers[0].file, folder)} serves /step by itself.")
        hint = "Start that server, and open its address: workbench play http://127.0.0.1:PORT"
    elif any(each.look_alike == "a client" for each in look_alikes):
        hint = "Start the server that the client calls, and give its URL as the target."
    elif not sources.files:
        message.append(f"It has an {MANIFEST}, but no Python files." * bool(sources.manifest_folders))
        hint = f"Add environment.py, or a target in {CONFIG_NAME}."
    raise InputError(" ".join(filter(None, (*message, _cut(sources), manifest.problem))), hint)


def _function_files(sources: Sources) -> list[Launch]:
    """Those that a framework knows from their source, such as a training script, which must not be imported whole."""
    return [
        Launch(str(each.scheme), str(file), str(file.parent), form=each.form)
        for each in FRAMEWORKS
        for file in sources.files
        if each.is_file and each.is_file(file, None)
    ]


def _usual_file(sources: Sources) -> Path | None:
    folder = sources.root
    files = [file for file in sources.files if file.parent == folder]
    packages = [file for file in sources.files if file.stem == "__init__"]
    packages = [file for file in packages if file.parent.parent in (folder, folder / "src")]
    named = [file for file in files if file.stem == "environment"]
    choices = (named, list(filter(is_conventional, files)), packages, files)
    return next((each[0] for each in choices if len(each) == 1), None)


def _apps(sources: Sources, servers: list[Outline]) -> list[tuple[Path, str]]:
    """The FastAPI apps that have those routes, in their own file or through a router that they import."""
    return [
        (outline.file, name)
        for outline in sources.matching(_MAKES_APP)
        if any(set(level) & set(servers) for level in sources.levels_from([outline]))
        for name in dict.fromkeys(re.findall(_MAKES_APP, outline.text, re.MULTILINE))
    ]
