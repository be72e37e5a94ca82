"""The framework's own gateway in this process, with a clock that moves only when it is told to."""

from __future__ import annotations

import asyncio
import functools
import http.server
import importlib
import importlib.util
import json
import os
import sys
import threading
from datetime import datetime, timedelta
from types import ModuleType
from typing import Any

from workbench.frameworks.agentenv.schedule import Schedule, next_mark
from workbench.frameworks.agentenv.serving import Listener
from workbench.frameworks.agentenv.wire import Wire
from workbench.model.times import format_time

PACKAGE = "agentenv_gateway"
_MICROSECOND = 1e-6


@functools.cache
def gateway_module() -> Any:
    """None without the framework. Imported as in its container, apart from `agent_env`, which takes seconds."""
    found = importlib.util.find_spec("agent_env")
    folder = os.path.join(os.path.dirname(found.origin), "env", "gateway") if found and found.origin else None
    if folder is None or not os.path.isdir(folder):
        return None
    spec: Any = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PACKAGE])
    # It imports the Postgres driver, which the framework does not install, and uses it only when given a database.
    lacks_driver = importlib.util.find_spec("psycopg2") is None
    if lacks_driver:
        sys.modules["psycopg2"] = ModuleType("psycopg2")
    try:
        return importlib.import_module(f"{PACKAGE}.gateway")
    finally:
        if lacks_driver:
            del sys.modules["psycopg2"]


class LocalGateway(Schedule):
    def __init__(self, wire: Wire, name: str, servers: dict[str, tuple[str, str]], folder: str) -> None:
        """`servers` has each one's base URL and MCP path."""
        module = gateway_module()
        self.listener = Listener(wire)
        super().__init__(wire, self.listener.address)
        module.GATEWAY_TRAJECTORY_FILE = os.path.join(folder, "trajectory.jsonl")
        behind = [sys.modules[PACKAGE].InternalMCPServer(key, url + path) for key, (url, path) in servers.items()]
        proxied = {f"mcp-{key}": url for key, (url, _) in servers.items()}
        gateway = self._gateway = module.Gateway("127.0.0.1", self.listener.port, name, behind, rest_proxy_urls=proxied)
        gateway._env_get_time_url_cache = self._address.url("/clock/time")  # Else it looks up a cloud's host name.
        self._seconds = 0.0
        self._sleepers: dict[Any, tuple[float, asyncio.Future[None]]] = {}
        self._teller: http.server.HTTPServer | None = None
        self._clock = gateway._clock = module.Clock(lambda: self._seconds)
        self._engine = engine = gateway._trigger_engine
        engine.start_driver = lambda: None
        engine._sleep_virtual = self._sleep
        engine._internal_call = _one_at_a_time(engine._internal_call)
        self.listener.serve(gateway._asgi_app())

    def time_url(self) -> str:
        """Served from a thread, since a tool that asks with a blocking client holds up the gateway's loop."""
        clock = self._clock

        class Teller(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200 if clock.armed else 404)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(clock.read() if clock.armed else {}).encode())

            def log_message(self, format: str, *args: Any) -> None: ...

        if self._teller is None:
            self._teller = http.server.HTTPServer(("127.0.0.1", 0), Teller)
            threading.Thread(target=self._teller.serve_forever, args=(0.1,), name="clock", daemon=True).start()
        return f"http://127.0.0.1:{self._teller.server_port}/clock/time"

    def settle(self) -> None:
        if self._specs:
            self._wire.run(self._settled())

    async def _settled(self) -> None:
        while True:
            for until, waking in self._sleepers.values():
                if until - self._clock.elapsed() < _MICROSECOND and not waking.done():
                    waking.set_result(None)
            self._engine._eval_time_triggers()
            asleep = {task for task, (_, waking) in self._sleepers.items() if not waking.done()}
            if not (busy := self._engine._tasks - asleep):
                return
            await asyncio.wait(busy, timeout=0.005)  # One may fall asleep rather than end.

    async def _sleep(self, seconds: float, generation: int | None = None) -> None:
        if seconds >= _MICROSECOND:
            task, waking = asyncio.current_task(), self._wire.loop.create_future()
            self._sleepers[task] = self._clock.elapsed() + seconds, waking
            try:
                await waking
            finally:
                del self._sleepers[task]

    def _arm(self, moment: datetime) -> None:
        self._ask("PUT", "/clock/set-time", {"virtual_time": format_time(moment)})

    def _move(self, moment: datetime) -> None:
        self._seconds += (moment - self._clock.now()).total_seconds()

    def _due(self, trigger: dict[str, Any], events: list[dict[str, Any]]) -> datetime | None:
        sleeper = self._sleepers.get(self._engine._triggers[trigger["id"]]["task"])
        if sleeper is None:
            return next_mark(trigger)
        return self.now and self.now + timedelta(seconds=sleeper[0] - self._clock.elapsed())

    def close(self) -> None:
        self._gateway._close_trajectory_file()
        if self._teller is not None:
            self._teller.shutdown()
            self._teller.server_close()


def _one_at_a_time(call: Any) -> Any:
    """Triggers that fire together would race to the server, and a replay could see another winner."""
    turn = asyncio.Lock()

    async def in_turn(*args: Any, **kwargs: Any) -> Any:
        async with turn:
            return await call(*args, **kwargs)

    return in_turn
