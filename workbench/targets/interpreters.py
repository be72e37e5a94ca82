"""Choosing the Python that an environment runs in."""

from __future__ import annotations

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from workbench.frameworks.registry import FRAMEWORKS, framework_of
from workbench.model import landlock
from workbench.model.errors import InputError, MissingRequirement
from workbench.model.target import Options
from workbench.targets import consent
from workbench.targets.building import Progress, Recipe
from workbench.targets.downloads import allowed_options, download_of
from workbench.targets.limited_build import Limits
from workbench.targets.projects import Project, find_project
from workbench.targets.readable import holds_home
from workbench.targets.resolving import ResolvedTarget
from workbench.targets.workspace import bundled_folder

UNNAMED = "asks for packages that you did not name"


@dataclass(frozen=True)
class Interpreters:
    worker: str
    server: str | None = None
    """For a target that is a server's command: the interpreter whose programs come first on its PATH."""


def choose(resolved: ResolvedTarget, progress: Progress) -> Interpreters:
    """In order: --python and --with, the project's .venv, one built earlier for this target, and our own."""
    python, requirements = resolved.options.python, resolved.options.requirements
    if python is not None and not (os.path.isfile(python) and os.access(python, os.X_OK)):
        hint = "Give --python, or `python` in environment.toml, the path of a python program."
        raise InputError(f"There is no interpreter at {python}.", hint)
    if requirements:
        ask_about_declared(resolved)
        python = _recipe(resolved, requirements).build(progress, _limits(resolved))
    elif python is None:
        python = _own_virtual_environment(resolved)
        if python is None and (offered := _offered(resolved)) and offered.is_built:
            python = offered.build(progress)
    return Interpreters(sys.executable, python) if _is_client(resolved) else Interpreters(python or sys.executable)


def ask_about_declared(resolved: ResolvedTarget) -> None:
    """Asks before building with requirements that come from a file, such as environment.toml or a task."""
    requirements = resolved.options.requirements
    if not all(map(consent.was_typed, requirements)) and not (recipe := _recipe(resolved, requirements)).is_built:
        _ask_to_build(resolved, recipe, f"{resolved.target} {UNNAMED}")


def mend(resolved: ResolvedTarget, missing: MissingRequirement, progress: Progress) -> None:
    """Offer to build what the target lacks. Returns once `choose` has it; else raises with the command to run."""
    options, offered = resolved.options, _offered(resolved)
    missing.requirements = _pinned(resolved, missing.requirements)
    if options.launch:
        hint = f"Install it where the command leads: pip install {shlex.join(missing.requirements)}"
        raise MissingRequirement(f"{missing.message} (behind --launch)", missing.requirements, hint, missing.detail)
    own = not options.requirements and (options.python or _own_virtual_environment(resolved))
    if own:
        install = shlex.join(["uv", "pip", "install", "--python", own, *missing.requirements])
        hint = (
            f"Install it there: {install}\nOr build an interpreter instead: {_command(resolved, missing.requirements)}"
        )
        raise MissingRequirement(f"{missing.message} (in {own})", missing.requirements, hint, missing.detail)
    is_extra = any("[" in each for each in missing.requirements)  # What the target declares would not bring it.
    if options.requirements or offered is None or offered.is_built or is_extra or _is_client(resolved):
        base = options.requirements or (offered.requirements if offered and (offered.is_built or is_extra) else ())
        command = _command(resolved, _replacing(base, missing.requirements))
        raise MissingRequirement(missing.message, missing.requirements, f"Run: {command}", missing.detail)
    try:
        _ask_to_build(resolved, offered, missing.message.rstrip("."))
    except consent.NeedsConsent as question:
        question.exit_code = missing.exit_code
        raise
    offered.build(progress, _limits(resolved))


def _ask_to_build(resolved: ResolvedTarget, recipe: Recipe, reason: str) -> None:
    limits = _limits(resolved)
    is_enforced = limits is not None and (limits.sandbox or landlock.available())
    reach = "the network, but not your keys or your files" if is_enforced else "your keys, your files and the network"
    consent.require(
        f"build {recipe.key} {reach}",
        f"{reason}. An interpreter can be built with: {', '.join(recipe.requirements)}. "
        f"That may run their build scripts, which can reach {reach}.",
        f"Add --yes to build it, or --python PATH to use your own, or run: {_command(resolved, recipe.requirements)}",
        lasting=False,
    )


def _limits(resolved: ResolvedTarget) -> Limits | None:
    launch, in_sandbox = resolved.launch, resolved.options.sandbox is not None
    download = download_of(launch.root)
    if not (in_sandbox or download):
        return None
    root = download or Path(launch.root)

    def may_read(requirement: str) -> bool:
        is_own = Path(os.path.expanduser(requirement)).resolve().is_relative_to(root) and not holds_home(root)
        return is_own or consent.was_typed(requirement)

    return Limits(in_sandbox, Path(launch.workspace or root), may_read)


def _command(resolved: ResolvedTarget, requirements: tuple[str, ...]) -> str:
    flags = (part for requirement in requirements for part in ("--with", requirement))
    base = ("--python", options.python) if (options := resolved.options).python and options.requirements else ()
    sandbox = ("--sandbox", options.sandbox) if options.sandbox else ()
    rows = options.args.get(framework_of(resolved.launch.scheme).rows_argument or "")
    data = ("--data", os.path.relpath(Path(resolved.launch.location).parent / rows)) if isinstance(rows, str) else ()
    return shlex.join(["workbench", "play", resolved.target, *data, *filter(None, base), *sandbox, *flags])


def _replacing(requirements: tuple[str, ...], newer: tuple[str, ...]) -> tuple[str, ...]:
    replaced = set(map(Recipe.package_of, newer))
    return (*(each for each in requirements if Recipe.package_of(each) not in replaced), *newer)


def _is_client(resolved: ResolvedTarget) -> bool:
    return framework_of(resolved.launch.scheme).uses_app_python


def _project(resolved: ResolvedTarget) -> Project | None:
    launch = resolved.launch
    if (Path(launch.root).is_relative_to(bundled_folder()) and launch.owns_root) or launch.scheme == "url":
        return None
    if framework_of(launch.scheme).in_container:  # Its packages belong in the container.
        return None
    script = Path(launch.file) if launch.file else None
    code = Path(launch.location, launch.entries[0]) if launch.entries else script
    return find_project(Path(launch.root), script, code.parent if code else None)


def _own_virtual_environment(resolved: ResolvedTarget) -> str | None:
    project = _project(resolved)
    if project is None or project.virtual_environment is None:
        return None
    module = None if os.path.isabs(resolved.launch.location) else framework_of(resolved.launch.scheme).module
    # For an id in a framework's registry, the workspace's .venv is of use only if it has that framework.
    if module and not any(project.virtual_environment.glob(f"lib/*/site-packages/{module}")):
        return None
    return str(project.virtual_environment / "bin" / "python")


def _offered(resolved: ResolvedTarget) -> Recipe | None:
    """What the target declares that it needs."""
    launch, framework = resolved.launch, framework_of(resolved.launch.scheme)
    is_local = os.path.isabs(launch.location) or launch.scheme == "module"
    project = _project(resolved) if is_local else None
    if project is not None and project.requirements:
        declared = Options(requirements=project.requirements)
        if download_of(project.folder):
            declared = allowed_options(declared, project.folder)
        return _recipe(resolved, _pinned(resolved, declared.requirements), project.python)
    return _recipe(resolved, ()) if framework.requirement and not framework.ids_are_packages else None


def _pinned(resolved: ResolvedTarget, requirements: tuple[str, ...]) -> tuple[str, ...]:
    """An open-ended requirement would give a framework's newest release, which the code may never have met."""
    pins = {each.requirement: each.pinned for each in FRAMEWORKS}
    place = Path(resolved.launch.file or resolved.launch.root)
    return tuple(pin(each, place) if (pin := pins.get(Recipe.package_of(each))) else each for each in requirements)


def _recipe(resolved: ResolvedTarget, requirements: tuple[str, ...], versions: str = "") -> Recipe:
    framework = framework_of(resolved.launch.scheme)
    if framework.scheme is None:  # A Python file may use the SDK.
        framework = FRAMEWORKS[0]
    named = set(map(Recipe.package_of, requirements))
    # openenv-core installs the same module as openenv.
    if framework.requirement and not any(name.startswith(Recipe.package_of(framework.requirement)) for name in named):
        requirements = (*requirements, framework.requirement)
    named = set(map(Recipe.package_of, requirements))
    limits = [versions, *(each.python for each in FRAMEWORKS if each.requirement in named)]
    return Recipe(requirements, resolved.options.python, ",".join(filter(None, limits)))
