"""Agents on the real A2A SDK's server, on loopback."""

import asyncio
import contextlib
import json
import re
import socket
import threading

import pytest
import uvicorn
from a2a import types
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

from tests.waiting import until


def clerk(text):
    """Settles a claim for damage from what it is told, in each of the ways to write an action."""
    assert '"name": "find_order"' in text
    order = re.search(r"[A-Z]\d\d", text)[0]
    found = json.loads((yield f"find_order {order}"))
    yield '```json\n{"tool": "read_policy", "args": {"topic": "damaged"}}\n```'
    yield ":set /ledger []"
    if found["days_since_delivery"] > 30:
        yield {"tool": "decline", "args": {"order": order, "reason": "outside_window"}}
    else:
        yield {"tool": "refund", "args": {"order": order, "amount": found["price"] + found["shipping"]}}
    yield "close_ticket"


class Clerk(AgentExecutor):
    def __init__(self, manner):
        self.manner, self.conversations = manner, {}

    async def execute(self, context, queue):
        text = context.get_user_input()
        if "lamp" in text:
            raise RuntimeError("I cannot do returns.")
        if "rug" in text:
            await asyncio.sleep(4)
        if context.context_id in self.conversations:
            reply = self.conversations[context.context_id].send(text)
        else:
            reply = next(self.conversations.setdefault(context.context_id, clerk(text)))
        if self.manner == "messages":
            await queue.enqueue_event(new_text_message(reply if isinstance(reply, str) else json.dumps(reply)))
            return
        if context.current_task is None:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        parts = [new_text_part(reply) if isinstance(reply, str) else new_data_part(reply)]
        if self.manner == "one task":
            await task.requires_input(task.new_agent_message(parts))
        else:
            await task.add_artifact(parts)
            await task.complete(task.new_agent_message([new_text_part("Done.")]))

    async def cancel(self, context, queue):
        raise NotImplementedError


@contextlib.contextmanager
def serving(executor):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        interface = types.AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
        card = types.AgentCard(name="Clerk", version="1", supported_interfaces=[interface])
        handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
        app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])
        server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started, "the agent to start")
            yield url
        finally:
            server.should_exit = True
            thread.join()


def run(cli, url, *scenarios):
    chosen = [f"--scenario={each}" for each in scenarios]
    return cli("run", "support-desk", "--policy", f"a2a:{url}", *chosen, "--timeout", 3, "--json")


@pytest.mark.parametrize("manner", ["messages", "one task", "a task for each turn"])
def test_an_agent_settles_tickets_side_by_side_and_cannot_edit_the_state(cli, manner):
    with serving(Clerk(manner)) as url:
        ran = run(cli, url + "/.well-known/agent-card.json" * (manner == "one task"), "damaged-item", "too-late")
    assert (ran.code, [each["reward"] for each in ran.json["sessions"]]) == (0, [1, 1]), ran.err
    steps = cli("sessions", "show", ran.json["sessions"][0]["session"], "--json").json["steps"]
    assert steps[3]["action"] == {"say": ":set /ledger []"}
    assert repr(steps[4]["action"]["args"]["amount"]) == "40"


def test_an_agent_that_fails_or_hangs_loses_only_that_episode_and_one_that_is_gone_plays_none(cli):
    with serving(Clerk("messages")) as url:
        ran = run(cli, url, "changed-mind", "gold-customer", "damaged-item")
    ends = [(each["agent"]["stop"], each["reward"]) for each in ran.json["sessions"]]
    assert (ran.code, ends) == (3, [("policy_error", None), ("policy_error", None), ("ended", 1)])
    assert "did not reply within 3 s" in ran.err
    gone = run(cli, url, "damaged-item")
    assert gone.code == 3 and url in gone.json["hint"]
