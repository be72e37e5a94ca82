import gc
import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from tests.desk import write_desk
from tests.model_server import model_server
from tests.ways import EVERY_WAY
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

_AS_A_USER = {"confinement", "interop", "test_guides.py", "test_docs.py", "test_isolation.py", "test_limited_build.py"}


def pytest_collection_modifyitems(config, items):
    if not EVERY_WAY:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("every_way")])
        items[:] = [item for item in items if not item.get_closest_marker("every_way")]
    # As the command does. Otherwise each collection of garbage goes through every module and test.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _allow_writes(request, tmp_path_factory, monkeypatch):
    """Many test environments signal, count or leak through a file. These tests show what a user gets by default."""
    if not _AS_A_USER & set(request.path.parts[-2:]):
        monkeypatch.setenv("WORKBENCH_ALLOW_WRITES", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty workspace, which is also the current folder."""
    root = tmp_path.resolve() / "work space"
    root.mkdir()
    monkeypatch.setenv("WORKBENCH_DIR", str(root))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(root)
    return Workspace(root)


@pytest.fixture
def write(workspace):
    """Writes dedented text to a path in the workspace, and returns the path."""

    def write(name, text):
        path = workspace.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def open_target(workspace):
    """Opens a target with those options, until the test ends."""
    target_cache = []

    def open_target(target, **options):
        target_cache.append(OpenTarget(workspace, str(target), Options(**options)))
        return target_cache[-1]

    yield open_target
    for opened in target_cache:
        opened.close()


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))


@pytest.fixture
def cli(workspace):
    """Runs the real command in the workspace."""

    def cli(*arguments, stdin=""):
        command = [sys.executable, "-m", "workbench", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=240)
        return Ran(done.returncode, done.stdout, done.stderr)

    return cli


@pytest.fixture
def desk(write):
    """The folder of the workspace's environment `desk`."""
    return write_desk(write)


@pytest.fixture
def model(monkeypatch):
    """A scripted model server. No variable of the user's can lead a test to a real one."""
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    with model_server() as server:
        yield server
