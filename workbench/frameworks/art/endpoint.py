"""A chat-completions endpoint on loopback, served on the seat's own loop, whose replies come from the player."""

from __future__ import annotations

import asyncio
import contextlib
import json
from typing import Any

from workbench.frameworks.shared.seat import Seat
from workbench.model.messages import assistant_message

Request = dict[str, Any]


class Endpoint:
    def __init__(self, seat: Seat[Request]) -> None:
        self._seat = seat
        self.turn = 0
        self._server = seat.run(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"

    def close(self) -> None:
        self._server.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The rollout may hang up, or be abandoned, while the player thinks.
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            try:
                status, (kind, body) = "200 OK", await self._reply(await _read(reader))
            except ValueError as error:
                status, kind = "400 Bad Request", "application/json"
                body = json.dumps({"error": {"message": str(error)}})
            head = f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\nConnection: close"
            writer.write(f"{head}\r\n\r\n{body}".encode())
            await writer.drain()

    async def _reply(self, request: Request) -> tuple[str, str]:
        action = await self._seat.ask(request)
        self.turn += 1
        message = assistant_message(action, self.turn)
        ending = "tool_calls" if action.calls else "stop"
        # Nothing here may differ between runs: the rollout keeps it in its variables.
        common = {"id": f"turn-{self.turn}", "created": 0, "model": request.get("model", "")}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

        def reply(kind: str, **choice: Any) -> str:
            choices = [{"index": index, **choice} for index in range(request.get("n") or 1)]
            return json.dumps({**common, "object": kind, "choices": choices, "usage": usage})

        if not request.get("stream"):
            return "application/json", reply("chat.completion", message=message, finish_reason=ending)
        for index, call in enumerate(message.get("tool_calls", ())):
            call["index"] = index
        events = (
            reply("chat.completion.chunk", delta=message, finish_reason=None),
            reply("chat.completion.chunk", delta={}, finish_reason=ending),
            "[DONE]",
        )
        return "text/event-stream", "".join(f"data: {event}\n\n" for event in events)


async def _read(reader: asyncio.StreamReader) -> Request:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(":") for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    if "/chat/completions" not in first:
        raise ValueError(f"The workbench answers chat completions only, not {first.rpartition(' ')[0]}.")
    request = json.loads(body)
    if not isinstance(request, dict) or not isinstance(request.get("messages"), list):
        raise ValueError("The request has no messages.")
    return request
