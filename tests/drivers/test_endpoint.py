import email.utils
import json
import threading
import time

import pytest

from tests.model_server import Raw, calls, events, fails, says
from workbench.llm import endpoint
from workbench.llm.endpoint import Chat, Endpoint
from workbench.llm.failures import ModelError, Refusal
from workbench.llm.replies import ReplyBuilder
from workbench.model.cancellation import Cancelled, cancellable
from workbench.model.errors import InputError

KEY = "sk-0123456789abcdefghij"
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(endpoint, "pause", asked.append)
    return asked


def complete(model, *script, watch=lambda news: None, **settings):
    model.script += script
    with Chat(Endpoint.named("m", model.url, **settings)) as chat:
        return chat.complete([{"role": "user", "content": "hi"}], watch)


def test_a_stream_is_put_together_however_it_is_split():
    body = calls(("a", {"x": "é\u2028"}), ("b", "{oops"), text="Héllo\u2028").body.replace(b"\n", b"\r\n")
    reply = ReplyBuilder().read((b": comment\n\n", *(bytes([byte]) for byte in body)), streamed=True)
    assert (reply.text, reply.calls) == ("Héllo\u2028", (("a", json.dumps({"x": "é\u2028"})), ("b", "{oops")))
    assert (reply.finish_reason, reply.input_tokens, reply.output_tokens) == ("tool_calls", 100, 10)


@pytest.mark.parametrize("numbering", [{}, {"index": 0}])
def test_calls_that_only_their_ids_tell_apart_stay_apart(numbering):
    pieces = [{"id": "x", "function": {"name": "a", "arguments": "{"}}, {"function": {"arguments": "}"}}]
    pieces.append({"id": "y", "function": {"name": "b", "arguments": "{}"}})
    body = events(*({"tool_calls": [piece | numbering]} for piece in pieces))
    assert ReplyBuilder().read([body], streamed=True).calls == (("a", "{}"), ("b", "{}"))


def test_a_key_among_the_request_fields_must_be_named_by_its_variable(model, monkeypatch):
    monkeypatch.setenv("OTHER", KEY)
    with pytest.raises(InputError):
        complete(model, sampling={"api_key": KEY})
    assert KEY not in complete(model, KEY, sampling={"api_key": "${OTHER}"}).text
    assert model.requests[0]["api_key"] == KEY


def test_a_server_may_answer_in_one_body_and_count_nothing(model):
    message = {"content": None, "tool_calls": [{"function": {"name": "a", "arguments": {"n": 1}}}]}
    reply = complete(model, Raw(json.dumps({"choices": [{"message": message}]}).encode(), headers=JSON))
    assert (reply.calls, reply.input_tokens) == ((("a", '{"n": 1}'),), None)


@pytest.mark.parametrize(
    "trouble",
    [
        fails(429),
        fails(500),
        Raw(events({"content": "half of a rep"}).split(b"\n\n")[0] + b"\n\n"),
        Raw(events({"content": "half of a rep"})[:30]),
        Raw(events({"content": "x"})[:30], headers={"Content-Length": "9999"}),
        Raw(b'data: {"error": {"message": "overloaded"}}\n\n'),
        Raw(b"<html>\xff</html>", headers={"Content-Type": "text/html"}),
        Raw(b'{"choices": []}', headers=JSON),
        Raw(b'{"choices": [{"message": {"content": 7}}]}', headers=JSON),
        Raw(b"[1]", headers=JSON),
    ],
)
def test_passing_trouble_is_retried_and_none_of_it_is_kept(model, waits, trouble):
    reply = complete(model, trouble, "whole")
    assert (reply.text, reply.retries) == ("whole", 1)
    with pytest.raises(ModelError, match="in 2 attempt"):
        complete(model, trouble, trouble, retries=1)


def test_retry_after_is_honoured_unless_it_is_too_long(model, waits):
    complete(model, fails(429, **{"Retry-After": "7"}), Raw(status=503), "ok")
    assert waits[0] == 7 and 0.375 <= waits[1] <= 0.5
    with pytest.raises(ModelError, match="a wait of 9000 s"):
        complete(model, fails(429, **{"Retry-After": "9000"}))
    date = email.utils.formatdate(time.time() + 3600, usegmt=True)
    assert Refusal(429, "", {"retry-after": date}).wait == pytest.approx(3600, abs=600)


def test_the_key_is_sent_and_never_shown(model, monkeypatch):
    monkeypatch.setenv("OTHER", KEY)
    with pytest.raises(ModelError, match="<redacted OTHER>") as raised:
        complete(model, fails(401, f"Bad key {KEY}"), key_variable="OTHER")
    assert (model.headers[0]["Authorization"], len(model.requests)) == (f"Bearer {KEY}", 1)
    assert KEY not in str(raised.value) + complete(model, says(f"It is {KEY}"), key_variable="OTHER").text
    with pytest.raises(InputError) as raised:
        Endpoint.named("m", model.url, key_variable=KEY)
    assert KEY not in str(raised.value)


def test_a_silent_model_times_out_and_can_be_cancelled(model):
    with pytest.raises(ModelError, match="had not begun"):
        complete(model, Raw(hangs=True), timeout=0.1)
    stop = threading.Event()
    with cancellable(stop), pytest.raises(Cancelled):
        started = events({"content": "Thinking"}).split(b"\n\n")[0] + b"\n\n"
        complete(model, Raw(started, hangs=True), watch=lambda news: news == "Thinking" and stop.set())


@pytest.mark.parametrize("url", [None, "localhost:8080", "http://user:password@127.0.0.1/v1", "http://127.0.0.1:x"])
def test_an_address_that_will_not_do_is_refused(model, url):
    with pytest.raises(InputError):
        Endpoint.named("m", url)
