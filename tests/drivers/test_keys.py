"""A key goes only to the address that it belongs to."""

import dataclasses

import pytest

from tests.model_server import fails, model_server, says
from workbench.llm.endpoint import Chat, Endpoint, ModelError
from workbench.model.errors import InputError
from workbench.model.session import Session
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets import keys

KEY = "made-up-" + "0123456789"


@pytest.fixture(autouse=True)
def key(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def sent_to(server, reply=None, **settings):
    server.script.append(reply or says("Hello."))
    with Chat(Endpoint.named("m", server.url, **settings)) as chat:
        chat.complete([{"role": "user", "content": "hi"}])
    return server.headers[-1].get("Authorization")


def test_the_default_key_goes_only_to_the_default_address(model, monkeypatch):
    assert sent_to(model) is None
    monkeypatch.setenv("OPENAI_BASE_URL", model.url + "/")
    assert sent_to(model) == f"Bearer {KEY}"
    with model_server() as other:
        assert sent_to(other) is None
        assert sent_to(other, key_variable="OPENAI_API_KEY") == f"Bearer {KEY}"
        with pytest.raises(ModelError) as raised:
            sent_to(other, fails(401))
        assert "No key was sent" in raised.value.hint


@pytest.mark.parametrize(
    ("url", "belongs"),
    [
        ("https://API.openai.com:443/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.invalid/v1", False),
        ("https://api.openai.com@example.invalid/v1", False),
    ],
)
def test_without_a_default_address_it_is_openais(url, belongs):
    assert keys.belongs_to("OPENAI_API_KEY", url) == belongs


def test_a_redirect_is_not_followed(model):
    with model_server() as other, pytest.raises(ModelError) as raised:
        sent_to(model, fails(307, Location=f"{other.url}/chat/completions"), key_variable="OPENAI_API_KEY")
    assert (other.requests, "Redirects are not followed" in raised.value.hint) == ([], True)


def test_a_workspaces_file_cannot_send_a_models_key_elsewhere(model, write, open_target):
    config = 'format = 1\ntarget = "%s"\n[headers]\nAuthorization = "Bearer ${%s}"\n'
    write("environments/theirs/environment.toml", config % (model.url, "OPENAI_API_KEY"))
    with pytest.raises(InputError, match="would send OPENAI_API_KEY"):
        open_target("theirs")
    write("environments/ours/environment.toml", config % (model.url, "SERVER_TOKEN"))
    assert open_target("ours").resolved.launch.headers == {"Authorization": "Bearer ${SERVER_TOKEN}"}


def test_an_imported_session_cannot_choose_variables_to_send(model, workspace, monkeypatch):
    monkeypatch.setenv("WORKBENCH_YES", "1")
    options = Options(headers={"X-Trace": "${SERVER_TOKEN}"})
    session = Session("a", model.url, options=options, imported=True)
    with pytest.raises(InputError, match="would send your SERVER_TOKEN"):
        OpenTarget.for_session(workspace, session)
    with OpenTarget.for_session(workspace, session, options) as opened:
        assert opened.resolved.launch.headers == options.headers
    with pytest.raises(InputError, match="would send your SERVER_TOKEN"):
        OpenTarget.for_session(workspace, dataclasses.replace(session, target=model.url + "/${SERVER_TOKEN}"), options)
