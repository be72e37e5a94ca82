"""Hand-written servers in the forms that authors use, each under its own path. Prints its port."""

import asyncio
import contextlib
import socket
import uuid
from typing import Literal

import flask
import uvicorn
from fastapi import Body, FastAPI, HTTPException, Request
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel
from uvicorn.middleware.wsgi import WSGIMiddleware

root = FastAPI(openapi_url=None)
requests = []
game = {"total": 0, "task": None}


def mounted(name, **options):
    root.mount(f"/{name}", app := FastAPI(title=name, **options))
    return app


class Note(BaseModel):
    text: str
    replies: list["Note"] = []


class Add(BaseModel):
    amount: int
    note: Note | None = None


def begin(task=None):
    game.update(total=0, task=task)
    return dict(game)


def add(amount):
    game["total"] += amount
    return {"observation": dict(game), "reward": amount / 4, "done": game["total"] >= 3, "info": {}}


bare = mounted("bare")


@bare.post("/reset")
def reset_by_query(task_id: str = "easy"):
    return begin(task_id)


@bare.post("/step")
def step_bare(action: Add):
    if action.amount < 0:
        raise HTTPException(400, "No taking back.")
    if action.amount == 13:
        raise KeyError("unlucky")
    return PlainTextResponse("fine") if action.amount == 14 else add(action.amount)


@bare.get("/tasks")
def tasks():
    return {"tasks": [{"task_id": "hard", "description": "Uphill."}, {"task_id": "easy"}]}


@bare.get("/state")
def state():
    return game


class Start(BaseModel):
    task: Literal[1, 2] = 1
    seed: int | None = None


class Envelope(BaseModel):
    action: Add


wrapped = mounted("wrapped")


@wrapped.post("/reset")
def reset_by_body(start: Start | None = None):
    return {"observation": {**begin(start.task), "seed": start.seed}, "reward": None, "done": False}


@wrapped.post("/step")
def step_wrapped(envelope: Envelope):
    result = add(envelope.action.amount)
    return {**result, "reward": {"value": result["reward"], "parts": {"gain": result["reward"] + 1, "cost": -1}}}


class InSession(BaseModel):
    session_id: str
    action: Add


sessions, totals = mounted("sessions"), {}


@sessions.post("/reset")
def reset_session():
    totals[key := uuid.uuid4().hex] = 0
    return {"session_id": key, "observation": {"total": 0}}


@sessions.post("/step")
def step_session(body: InSession):
    game["total"] = totals[body.session_id]
    totals[body.session_id] += body.action.amount
    return add(body.action.amount)


@sessions.get("/state")
def state_of_session(session_id: str):
    return {"session_id": session_id, "total": totals[session_id]}


per_task = mounted("per_task")


@per_task.post("/reset")
def reset_task(task_id: str):
    return [begin(task_id), {}]


@per_task.post("/step")
def step_task(amount: int, task_id: str = "other"):
    assert task_id == game["task"]
    return list(add(amount).values())


look_alike = mounted("look_alike")
look_alike.post("/reset")(lambda: begin())
look_alike.post("/mcp")(lambda: {"jsonrpc": "2.0", "result": None})
look_alike.get("/schema")(lambda: {"action": Add.model_json_schema(), "observation": {}})


@look_alike.post("/step")
def step_dict(action: dict):
    return add(Add(**action).amount)


listed = mounted("listed")
listed.post("/reset")(lambda: begin())


@listed.post("/step")
def step_list(amounts: list[int]):
    return add(sum(amounts))


undocumented = mounted("undocumented", openapi_url=None)


@undocumented.post("/reset")
async def reset_by_hand(request: Request):
    return begin((await request.json()).get("task"))


@undocumented.post("/step")
async def step_by_hand(request: Request):
    return add((await request.json())["amount"])


echo = mounted("echo")
echo.post("/reset")(lambda: begin())


@echo.post("/step")
def step_echo(reply: dict = Body()):  # noqa: B008
    return reply


other = mounted("other")
other.post("/reset")(lambda: begin())

with_flask = flask.Flask(__name__)
with_flask.secret_key = "only for this test"
root.mount("/flask", WSGIMiddleware(with_flask))


@with_flask.route("/reset", methods=["GET", "POST"])
def reset_flask():
    flask.session["began"] = True
    return begin()


@with_flask.post("/step")
def step_flask():
    assert flask.session["began"]
    return add(flask.request.json["amount"])


@root.get("/requests")
def take_requests():
    taken, requests[:] = requests[:-1], []
    return taken


@contextlib.asynccontextmanager
async def filling(app):
    app.state.jar = 10
    yield


started = FastAPI(lifespan=filling)
started.post("/reset")(lambda: {"jar": started.state.jar})


@started.post("/step")
def step_started(action: Add):
    started.state.jar -= asyncio.run(asyncio.sleep(0, action.amount))
    return {"jar": started.state.jar, "reward": 1, "done": False}


async def logged(scope, receive, send):
    requests.append(f"{scope.get('method', 'GET')} {scope['path']}")
    await root(scope, receive, send)


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(logged, lifespan="off", log_level="critical")).run([listener])
