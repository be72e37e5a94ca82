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
from workbench.drivers.workspace import Workspace
from workbench.model.target import Options
from workbench.play.bench import Bench


def pytest_collection_modifyitems(config, items):
    if not EVERY_WAY:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("every_way")])
        items[:] = [item for item in items if not item.get_closest_marker("every_way")]
    # As the command does. Otherwise each collection of garbage goes through every module and test.
    gc.freeze()
    gc.set_threshold(50_000)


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
def open_bench(workspace):
    """Opens a target with those options, until the test ends."""
    benches = []

    def open_bench(target, **options):
        benches.append(Bench(workspace, str(target), Options(**options)))
        return benches[-1]

    yield open_bench
    for bench in benches:
        bench.close()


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
