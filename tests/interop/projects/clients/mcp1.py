"""Plays a URL with the mcp 1.x client, beside one that does nothing. Arguments: the URL, and the calls as JSON."""

import asyncio
import contextlib
import json
import sys

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


@contextlib.asynccontextmanager
async def connected(url):
    async with streamable_http_client(url) as (reading, writing, _), ClientSession(reading, writing) as session:
        await session.initialize()
        yield session


async def main(url, calls):
    async with connected(url) as session, connected(url) as idle:
        prompt = (await session.get_prompt("task")).messages[0].content.text
        tools = [tool.name for tool in (await session.list_tools()).tools]
        for call in calls[:-1]:
            await session.call_tool(*call)
        unearned = (await idle.call_tool("finish", {})).meta["workbench"]["return"]
        last = (await session.call_tool(*calls[-1])).meta["workbench"]
    print(json.dumps({"prompt": prompt, "tools": tools, "last": last, "idle": unearned}))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
