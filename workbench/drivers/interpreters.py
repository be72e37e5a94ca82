"""Choosing the Python that an environment runs in."""

from __future__ import annotations

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from workbench.drivers import consent
from workbench.drivers.building import Progress, Recipe
from workbench.drivers.projects import Project, find_project
from workbench.drivers.targets import ResolvedTarget
from workbench.drivers.workspace import bundled_folder
from workbench.model.errors import InputError, MissingRequirement
from workbench.model.frameworks import FRAMEWORKS, framework_of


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
        python = _recipe(resolved, requirements).build(progress)
    elif python is None:
        python = _own_virtual_environment(resolved)
        if python is None and (offered := _offered(resolved)) and offered.is_built:
            python = offered.build(progress)
    return Interpreters(sys.executable, python) if _is_client(resolved) else Interpreters(python or sys.executable)


def mend(resolved: ResolvedTarget, missing: MissingRequirement, progress: Progress) -> None:
    """Offer to build what the target lacks. Returns once `choose` has it; else raises with the command to run."""
    options, offered = resolved.options, _offered(resolved)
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
    if options.requirements or offered is None or offered.is_built or _is_client(resolved):
        base = options.requirements or (offered.requirements if offered and offered.is_built else ())
        command = _command(resolved, _replacing(base, missing.requirements))
        raise MissingRequirement(missing.message, missing.requirements, f"Run: {command}", missing.detail)
    command = _command(resolved, offered.requirements)
    try:
        consent.require(
            f"build {offered.key}",
            f"{missing.message.rstrip('.')}. An interpreter can be built with: {', '.join(offered.requirements)}.",
            f"Add --yes to build it, or --python PATH to use your own, or run: {command}",
            lasting=False,
        )
    except consent.NeedsConsent as question:
        question.exit_code = missing.exit_code
        raise
    offered.build(progress)


def _command(resolved: ResolvedTarget, requirements: tuple[str, ...]) -> str:
    flags = (part for requirement in requirements for part in ("--with", requirement))
    base = ("--python", options.python) if (options := resolved.options).python and options.requirements else ()
    return shlex.join(["workbench", "play", resolved.target, *filter(None, base), *flags])


def _replacing(requirements: tuple[str, ...], newer: tuple[str, ...]) -> tuple[str, ...]:
    replaced = set(map(Recipe.package_of, newer))
    return (*(each for each in requirements if Recipe.package_of(each) not in replaced), *newer)


def _is_client(resolved: ResolvedTarget) -> bool:
    framework = framework_of(resolved.launch.scheme)
    return framework is not None and framework.requirement is None


def _project(resolved: ResolvedTarget) -> Project | None:
    launch = resolved.launch
    if (Path(launch.root).is_relative_to(bundled_folder()) and launch.owns_root) or launch.scheme == "url":
        return None
    return find_project(Path(launch.root), Path(launch.file) if launch.file else None)


def _own_virtual_environment(resolved: ResolvedTarget) -> str | None:
    project = _project(resolved)
    if project is None or project.virtual_environment is None:
        return None
    framework = framework_of(resolved.launch.scheme)
    is_registry = framework is not None and framework.module and not os.path.isabs(resolved.launch.location)
    # The workspace's .venv is no more a registry's home than ours is, unless it has the framework.
    if (
        is_registry
        and framework
        and not any(project.virtual_environment.glob(f"lib/*/site-packages/{framework.module}"))
    ):
        return None
    return str(project.virtual_environment / "bin" / "python")


def _offered(resolved: ResolvedTarget) -> Recipe | None:
    """What the target declares that it needs."""
    launch, framework = resolved.launch, framework_of(resolved.launch.scheme)
    is_local = os.path.isabs(launch.location) or launch.scheme == "module"
    project = _project(resolved) if is_local else None
    if project is not None and project.requirements:
        return _recipe(resolved, project.requirements, project.python)
    # A verifiers id names a package of its own, and guessing that package could install a stranger's.
    if framework is not None and framework.requirement and launch.scheme != "verifiers":
        return _recipe(resolved, ())
    return None


def _recipe(resolved: ResolvedTarget, requirements: tuple[str, ...], versions: str = "") -> Recipe:
    framework = framework_of(resolved.launch.scheme) or FRAMEWORKS[0]
    named = set(map(Recipe.package_of, requirements))
    # openenv-core installs the same module as openenv.
    if framework.requirement and not any(name.startswith(Recipe.package_of(framework.requirement)) for name in named):
        requirements = (*requirements, framework.requirement)
    named = set(map(Recipe.package_of, requirements))
    limits = [versions, *(each.python for each in FRAMEWORKS if each.requirement in named)]
    return Recipe(requirements, resolved.options.python, ",".join(filter(None, limits)))
