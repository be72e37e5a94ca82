import contextlib

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from workbench.model.action import Action
from workbench.model.target import Options

SERVER = f"""
from pathlib import Path
from types import SimpleNamespace
from mcp.server.fastmcp import FastMCP
{worlds.BEHAVIOUR}

server = FastMCP("world", log_level="ERROR")

@server.tool()
def step(action: int) -> int:
    behave(action)
    total = int(Path("total").read_text()) + action
    Path("total").write_text(str(total))
    return total

# MCP keeps standard output to itself, and all else goes to standard error.
protocol = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.stdout = SimpleNamespace(buffer=protocol, write=sys.stderr.write, flush=sys.stderr.flush)
server.run()
"""
CHECKS = """
from workbench import Environment, check

class World(Environment):
    def reset(self, scenario):
        (self.workdir / "total").write_text(str(self.rng.randint(0, 10**6)))

    @check(every_step=True)
    def paid(self):
        last = sum(call.args["action"] for call in self.episode.turn_calls if call.refusal is None)
        return last if last > 0 else 0
"""
SETTINGS = """
target = "mcp:python world.py"
[mcp]
checks = "checks.py"
state.total = { tool = "step", args = { action = 0 } }
"""


class McpWorld(worlds.World):
    @contextlib.contextmanager
    def installed(self, folder):
        (folder / "world").mkdir()
        for name, text in (("world.py", self.source), ("checks.py", CHECKS), ("environment.toml", SETTINGS)):
            (folder / "world" / name).write_text(text)
        yield "./world", Options(python=python_for("mcp-1"))

    def winning(self):
        return [*super().winning(), Action(say="Done.")]


class TestMcp(DriverContract):
    """The server is another program: it has no line of the user's to point at, and its memory cannot be edited."""

    world = McpWorld(SERVER, patience=8)

    def test_an_exception_points_at_the_users_line(self, episode):
        step = episode.send(self.world.act(worlds.RAISE))
        assert (step.error.kind, step.ended, "boom" in step.observation) == ("refusal", False, True)

    @pytest.mark.parametrize(("number", "words"), [(worlds.SEGFAULT, "SIGSEGV"), (worlds.EXIT, "status 7")])
    def test_a_dead_process_is_a_step_with_its_log(self, episode, number, words):
        super().test_a_dead_process_is_a_step_with_its_log(episode, number, words, None)

    def test_a_hang_times_out_at_the_users_line(self, opener):
        with opener(timeout=self.world.patience) as opened, opened.begin() as episode:
            step = episode.send(self.world.act(worlds.IGNORE_SIGNALS))
        assert (step.error.kind, step.error.source, episode.recording.session.outcome) == ("timeout", None, "timeout")

    def test_state_can_be_edited_and_evaluated(self, episode):
        assert episode.send(Action(op="set", args={"path": "/total", "value": 700})).error.kind == "invalid"
        assert episode.send(Action(op="set", args={"path": "/@files/total", "value": "700"})).error is None
        assert episode.send(self.world.act(worlds.MOVE)).observation == "701"
        assert episode.driver.evaluate("total").value == "701"
