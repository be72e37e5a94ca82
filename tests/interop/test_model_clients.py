"""The guard against real client libraries. The address is made up, and a loopback proxy answers for it."""

import pytest

from tests.interop.interpreters import python_for
from workbench.model.model_calls import VARIABLE
from workbench.play.replay import replay

SOURCE = """
import asyncio, contextlib, json, os
from workbench import Environment, check

os.environ.update(http_proxy="PROXY", HTTP_PROXY="PROXY", no_proxy="", NO_PROXY="", LITELLM_LOCAL_MODEL_COST_MAP="True")
URL, BODY = "http://judge.invalid/v1", {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}

async def with_aiohttp():
    import aiohttp
    async with aiohttp.ClientSession("http://judge.invalid", trust_env=True) as session:
        await session.post("/v1/messages", json=BODY)

class Judged(Environment):
    @check
    def good(self):
        with contextlib.suppress(Exception):
            CALL
        return 1
"""
CALLS = {
    "openai": "import openai; openai.OpenAI(api_key='x', base_url=URL).chat.completions.create(**BODY)",
    "anthropic": "import anthropic as a; asyncio.run(a.AsyncAnthropic(api_key='x', base_url=URL).messages.create("
    "max_tokens=1, **BODY))",
    "google": "from google import genai; client = genai.Client(api_key='x', http_options={'base_url': URL}); "
    "client.models.generate_content(model='m', contents='Hi')",
    "litellm": "import litellm; litellm.completion('anthropic/m', BODY['messages'], api_key='x', api_base=URL)",
    "httpx": "import httpx; httpx.post(URL + '/messages', json=BODY)",
    "requests": "import requests; requests.post(URL + '/messages', json=BODY)",
    "urllib3": "import urllib3; urllib3.ProxyManager('PROXY').request('POST', URL + '/messages', json=BODY)",
    "aiohttp": "asyncio.run(with_aiohttp())",
}


@pytest.mark.parametrize("client", CALLS)
def test_a_replay_sends_nothing(client, model, write, open_target, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    source = SOURCE.replace("CALL", CALLS[client]).replace('"PROXY"', "'PROXY'")
    path = write("judged.py", source.replace("'PROXY'", repr(model.url.removesuffix("/v1"))))
    opened = open_target(path, python=str(python_for("hud" if client == "google" else "art")), timeout=120)
    with opened.begin(live=True) as episode:
        episode.keep(opened.store, "run").finish()
    assert (episode.recording.session.reward, len(model.requests)) == (1, 1)
    result = replay(opened, episode.recording)
    assert (result.verdict, result.reward, len(model.requests)) == ("skipped", None, 1)


SERVER = """
from mcp.server.fastmcp import FastMCP

server = FastMCP("judged")

@server.tool()
def ask() -> str:
    return "Asked."

server.run()
"""


@pytest.mark.parametrize(
    ("variables", "verdict"),
    [
        ('OPENAI_API_KEY = "${OPENAI_API_KEY}"', "skipped"),
        ('JUDGE_KEY = "${OPENAI_API_KEY}"', "skipped"),
        ('OPENAI_API_KEY = "${OPENAI_API_KEY}", OPENAI_BASE_URL = "http://127.0.0.1:1/v1"', "same"),
        ('COLOUR = "red"', "same"),
    ],
)
def test_an_mcp_server_with_a_models_key_is_not_called_unasked(variables, verdict, write, open_target, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-fakeAAAA1111222233334444")
    write("environments/judged/server.py", SERVER)
    write("environments/judged/environment.toml", f'target = "mcp:python server.py"\n[mcp]\nenv = {{ {variables} }}')
    opened = open_target("judged", python=python_for("mcp-1"))
    with opened.begin(live=True) as episode:
        assert episode.keep(opened.store, "run").send(episode.parse("ask")).observation == "Asked."
    assert replay(opened, episode.recording).verdict == verdict
    if verdict == "skipped":
        assert replay(opened, episode.recording, ask_judges=True).verdict == "same"
