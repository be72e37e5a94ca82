"""One small environment written twice, for us and for OpenEnv, so that both sides run the same logic."""

import contextlib
import os
import socket
import subprocess

from tests.interop.interpreters import python_for
from workbench.frameworks.registry import NO_TELEMETRY

OURS = """
from workbench import Environment, check, tool

class Counter(Environment):
    max_steps = None

    def reset(self):
        self.total = 0
        return {"total": 0}

    @tool
    def step(self, n: int):
        self.total += n
        return {"total": self.total}

    @check(every_step=True)
    def even(self):
        return self.total % 2 == 0
"""
THEIR_CLASS = """
import sys
sys.modules["gradio"] = None
from openenv.core.env_server import Action, Environment, Observation, State

class Add(Action):
    n: int

class Total(Observation):
    total: int

class Counter(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    state = property(lambda self: State())

    def reset(self, seed=None):
        self.total = 0
        return Total(total=0)

    def step(self, action):
        self.total += action.n
        return Total(total=self.total, reward=float(self.total % 2 == 0))
"""
THEIRS = f"""{THEIR_CLASS}
import uvicorn
from openenv.core.env_server import create_app

app = create_app(Counter, Add, Total, max_concurrent_envs=64)
uvicorn.run(app, fd=int(sys.argv[1]), log_level="critical")
"""
CLIENT = """
import sys, time
sys.modules["gradio"] = None
from openenv.core import GenericEnvClient

for line in sys.stdin:
    episodes, steps = map(int, line.split())
    started, stepping = time.perf_counter(), 0
    for _ in range(episodes):
        with GenericEnvClient(base_url=sys.argv[1]).sync() as client:
            client.reset()
            stepping -= time.perf_counter()
            for _ in range(steps):
                result = client.step({"n": 1})
            stepping += time.perf_counter()
            assert result.observation["total"] == steps
    print(time.perf_counter() - started, stepping, flush=True)
"""


def doing(work, source):
    """Either counter, running that expression in each step."""
    assert source.count("self.total += ") == 1
    return source.replace("self.total += ", f"{work}; self.total += ")


@contextlib.contextmanager
def _running(program, *arguments, **options):
    command = [python_for("openenv"), "-c", program, *arguments]
    with subprocess.Popen(command, env=os.environ | NO_TELEMETRY, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def their_server(source=THEIRS):
    """Gives its address."""
    with socket.create_server(("127.0.0.1", 0), backlog=64) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with _running(source, str(listener.fileno()), pass_fds=[listener.fileno()]):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def their_client():
    """Gives a function that plays episodes, and returns the seconds of all of it and of the steps alone."""

    def play(episodes, steps):
        print(episodes, steps, file=client.stdin, flush=True)
        return tuple(map(float, client.stdout.readline().split()))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with their_server() as url, _running(CLIENT, url, **pipes) as client:
        yield play
