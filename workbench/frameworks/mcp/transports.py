"""The two ways to reach a server, each as a transport for the SDK's client."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from workbench.frameworks.mcp.command import Command
from workbench.model.addresses import needs_no_proxy
from workbench.model.errors import RunError

_LONGEST_LINE = 1 << 30
_EXIT_SECONDS = 0.7
_CONNECT_SECONDS = 15


class Stdio:
    """A server process. The SDK's own transport hides the exit status, and leaves it running if we are killed."""

    def __init__(self, command: Command, folder: Path) -> None:
        # The guard leads the server's process group, and kills it once our end of the pipe closes, for any reason.
        guard = ["/bin/sh", "-c", "trap '' TERM; read _; kill -9 0"]
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0)
        try:
            self._process = subprocess.Popen(
                command.words,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=folder,
                env=command.variables,
                process_group=self._guard.pid,
            )
        except OSError as error:
            self._guard.communicate()
            hint = "Check its first line, or name its interpreter before it."
            raise RunError(f"Cannot start {command.words[0]}: {error.strerror}.", hint) from None

    @property
    def gone(self) -> bool:
        return self._process.poll() is not None

    def trouble(self, lost: bool) -> str | None:
        """What is known of a failure beyond what the client saw."""
        if not lost:
            return None
        if not self._exited():
            return "The server closed its standard input or output."
        if (code := self._process.returncode) >= 0:
            return f"The server exited with status {code}."
        return f"The server was killed by {signal.Signals(-code).name if -code in list(signal.Signals) else -code}."

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(_LONGEST_LINE)
        output, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), self._process.stdout)
        requests, _ = await loop.connect_write_pipe(asyncio.Protocol, self._process.stdin)
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with deliver:
                async for line in lines:
                    if message := _parse(line.decode("utf-8", "replace")):
                        await deliver.send(message)

        async def write() -> None:
            async for each in to_send:
                requests.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        pumps = [loop.create_task(read()), loop.create_task(write())]
        try:
            yield incoming, outgoing
        finally:
            if not requests.is_closing():
                requests.abort()
            output.close()
            for pump in pumps:
                pump.cancel()
            await asyncio.gather(*pumps, return_exceptions=True)

    def close(self) -> None:
        """With its input closed, the server gets a moment to exit. Then its whole group goes."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            self._exited()
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, number)
        self._process.kill()
        self._process.wait()
        self._guard.communicate()

    def _exited(self) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        return self.gone


def _parse(line: str) -> SessionMessage | None:
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_python(json.loads(line), by_name=False))
    except ValueError:
        if line.strip():
            print(f"[not MCP, on standard output] {line.rstrip()}", file=sys.stderr)
        return None


class Http:
    gone = False

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url, self._headers = url, headers
        self._status: str | None = None

    def trouble(self, lost: bool) -> str | None:
        """The status of a failed request, which the client's error leaves out."""
        status, self._status = self._status, None
        return status and f"The server answered HTTP {status}."

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = f"{response.status_code} {response.reason_phrase}" if response.is_error else None

        # The step's own timeout is the only limit on a reply, in time or in size.
        client = httpx2.AsyncClient(
            headers=self._headers,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            trust_env=not needs_no_proxy(urlsplit(self._url).hostname or ""),
            event_hooks={"response": [note]},
        )
        async with client, streamable_http_client(self._url, http_client=client, max_sse_event_size=None) as streams:
            yield streams

    def close(self) -> None:
        """The client has ended the session."""
