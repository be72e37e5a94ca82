"""What the rest of the workbench may know about a framework. `registry.py` says how to add one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from workbench.model.target import Form, Launch


@dataclass(frozen=True)
class Framework:
    """Only the first three fields are required. No function here may run the user's code or import the framework."""

    name: str
    """The `framework` of its hosts' descriptions. Sessions store it, so it must never change."""
    title: str
    """For messages."""
    host: str
    """`FOLDER.MODULE:CLASS`, under workbench.frameworks."""

    # How a target is recognised.
    module: str | None = None
    """Once a Python file has imported this, the host's `recognises` is asked about the file's members."""
    entry_function: str | None = None
    """A file that has a function of this name and nothing else to open is its own, even before it imports `module`."""
    source_pattern: str | None = None
    """Matches the source of an environment that is not a class with `reset` and `step`, in the search of a folder."""
    scheme: str | None = None
    """For the targets that are not recognised from a Python file."""
    form: Form | None = None
    """What the location of those targets is."""
    default_attribute: str = ""
    """For the form `function`: the one to take if the target names none."""
    default_file: str | None = None
    """For the form `data`: the file that a folder opens. Any file with the same suffix is also a target."""
    is_folder: Callable[[Path], bool] | None = None
    """For the form `folder`."""
    is_searched: bool = False
    """Whether such a folder may hold another kind of environment, so that its files are searched first."""
    is_file: Callable[[Path, str | None], bool] | None = None
    """For the form `function`: whether `FILE.py[:NAME]` is one of its targets, even without the scheme."""
    hub_pattern: str | None = None
    """Matches a path that shows a Hub repository to be an environment, even without Python files."""
    server_host: str | None = None
    """The host whose `probe` is asked about a URL."""

    # Its interpreter.
    requirement: str | None = None
    """What installs it."""
    python: str = ""
    """The Python versions that it installs on, if not all."""
    pinned: Callable[[str, Path], str] | None = None
    """Narrows a requirement for it to the release that the code in a file or folder was written for."""
    tested: tuple[str, ...] = ()
    """The releases that tests/interop runs."""
    requirement_files: str | None = None
    """A glob for further requirements.txt files in its projects."""
    ids_are_packages: bool = False
    """If so, no interpreter is offered for an id: guessing the package could install a stranger's."""
    uses_app_python: bool = False
    """Whether the host runs in the app's own interpreter, as a client does."""
    no_telemetry: dict[str, str] = field(default_factory=dict)
    """The variables that stop it from phoning home."""

    # How it is played.
    table: str | None = None
    """Its table in environment.toml, which the host finds in `Launch.settings`."""
    timeout: float | None = None
    """The default for a step of a `data` file, in seconds."""
    rows_argument: str | None = None
    """The argument that names a file of rows, which is kept relative to the target's own file."""
    row_key: str | None = None
    """Where the first state holds the scenario's row."""
    host_has_rows: bool = False
    """Whether the host gives that row through `scenario_row` instead."""
    reads_relative_paths: bool = True
    """Whether its environments may open the project's files by relative paths."""
    owns_folder: bool = False
    """Whether everything in a recognised folder belongs to the environment."""
    exportable: bool = False

    # Safety.
    acts_on_host: bool = False
    """Whether its tools can do harm that confining their writes does not stop."""
    servers: Callable[[Launch], str] | None = None
    """The addresses of the running servers that playing the target acts on."""
    in_container: bool = False
    """Whether all of a target's code runs in a container that the host starts. See `drivers/containers.py`."""
    clean_up: Callable[..., list[str]] | None = None
    """Given the details of its host's `clean_up` question: the command to run once that instance has ended."""
    isolated: bool = False
    """Whether targets of its scheme run code that the user did not write, and so get no variables or files."""
    isolated_imports: str | None = None
    """Matches the names of modules that evaluate an agent's reply. Whatever imports one is isolated too."""
