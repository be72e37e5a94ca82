"""A server for mcp 1.x and 2.x alike, on stdio or, given `http` or `json`, on a loopback port that it prints."""

import os
import socket
import subprocess
import sys
import time

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

PAGE = 3
items = []
tools = {
    "put": {"item": {"type": "string"}},
    "look": {},
    "big": {"size": {"type": "integer"}},
    "picture": {},
    "refuse": {},
    "unlock": {},
    "variable": {"name": {"type": "string"}},
    "pids": {},
    "hang": {},
    "die": {},
    "busy": {},
    "clear": {},
}
door = {"status": None, "key": None}


def page(cursor):
    start = 0 if cursor is None else int(cursor or PAGE)  # The second page's cursor is the empty text.
    listed = [
        types.Tool(name=name, inputSchema={"type": "object", "properties": fields, "required": list(fields)})
        for name, fields in list(tools.items())[start : start + PAGE]
    ]
    following = str(start + PAGE) if start else ""
    return types.ListToolsResult(tools=listed, nextCursor=following if start + PAGE < len(tools) else None)


def text(value, **more):
    return types.CallToolResult(content=[types.TextContent(type="text", text=str(value))], **more)


def call(name, arguments):
    print("called", name, file=sys.stderr)
    match name:
        case "put" if "item" not in arguments:
            return text("What item?", isError=True)
        case "put":
            items.append(arguments["item"])
        case "clear":
            items.clear()
        case "look":
            return text(f"{len(items)} on the shelf", structuredContent={"items": items})
        case "big":
            return text("é" * arguments["size"])
        case "picture":
            image = types.ImageContent(type="image", data="aGk=", mimeType="image/png")
            return types.CallToolResult(content=[*text("A picture").content, image])
        case "refuse":
            return text("Not today.", isError=True)
        case "unlock":
            tools["secret"] = {}
        case "variable":
            return text(door["key"] if arguments["name"] == "x-key" else os.environ.get(arguments["name"]))
        case "pids":
            return text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}")
        case "hang":
            time.sleep(600)
        case "die":
            os._exit(7)
        case "busy":
            door["status"] = 503
    return text("ok")


if hasattr(Server, "list_tools"):
    server = Server("shelf", instructions="Keep the shelf.")

    @server.list_tools()
    async def list_tools(request: types.ListToolsRequest):
        return page(request and request.params and request.params.cursor)

    @server.call_tool()
    async def call_tool(name, arguments):
        return call(name, arguments)

else:

    async def on_list_tools(context, params):
        return page(params and params.cursor)

    async def on_call_tool(context, params):
        return call(params.name, params.arguments or {})

    server = Server("shelf", instructions="Keep the shelf.", on_list_tools=on_list_tools, on_call_tool=on_call_tool)


async def on_stdio():
    print("A banner where only MCP belongs", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


async def on_http():
    manager = StreamableHTTPSessionManager(server, json_response=sys.argv[1] == "json")

    async def app(scope, receive, send):
        door["key"] = dict(scope["headers"]).get(b"x-key", b"").decode()
        if door["status"] and scope["method"] == "POST":
            status, door["status"] = door["status"], None
            await send({"type": "http.response.start", "status": status, "headers": []})
            await send({"type": "http.response.body", "body": b""})
        else:
            await manager.handle_request(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    async with manager.run():
        config = uvicorn.Config(app, lifespan="off", log_level="error", interface="asgi3")
        await uvicorn.Server(config).serve([listener])


anyio.run(on_http if sys.argv[1:] else on_stdio)
