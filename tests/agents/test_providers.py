"""A model plays and judges under each provider's rules, and a server's failure is never the model's result."""

import contextlib
import json

import pytest

from tests.agents.providers import PROVIDERS, DeepSeek, Gemini, Mistral, error
from tests.model_server import Raw, calls, events, model_server, says
from workbench.agents.judges import Judge, Transcript
from workbench.agents.rollouts import roll_out, scenario_starts
from workbench.agents.seat import ModelSeat, SeatPlan
from workbench.agents.standings import standings_of
from workbench.jobs.options import JobOptions
from workbench.llm import endpoint
from workbench.llm.endpoint import Chat, Endpoint
from workbench.llm.failures import ModelError
from workbench.model.action import Action
from workbench.play.stored_sessions import sessions_of

SUMS = """
    from workbench import Environment, check, tool

    PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"

    class Sums(Environment):
        def reset(self):
            self.total = 0
            return [{"role": "system", "content": "Reach 7."}, {"role": "system", "content": "Use the tools."}]

        @tool
        def sum_add(self, n: int):
            self.total += n
            return {"total": self.total, "chart": f"data:image/png;base64,{PICTURE}", "plot": {"data": PICTURE}}

        @tool(name="sum.add")
        def add_pair(self, pair: tuple[int, int]):
            self.total += sum(pair)
            return b"\\x89PNG\\r\\n\\x1a\\n and so on"

        @check
        def reached(self):
            return self.total == 7
"""
QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.fixture
def opened(write, open_target):
    write("sums.py", SUMS)
    return open_target("sums.py")


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(endpoint, "pause", (asked := []).append)
    return asked


def take_turns(episode, server, count, **settings):
    plan = SeatPlan(Endpoint("m", server.url, **settings), system="Be brief.")
    with contextlib.closing(ModelSeat(plan)) as seat:
        for _ in range(count):
            move = seat.choose(episode.recording, len(episode.recording.steps) - 1)
            episode.send(move.action, move.note)


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_person_hands_over_and_the_model_plays_and_judges(opened, model, provider):
    model.policy = provider()
    with opened.begin() as episode:
        episode.keep(opened.store, "play").send(Action.call("sum.add", {"pair": [0, 1]}))
        take_turns(episode, model, 4, sampling={"seed": 1})
    recording = opened.store.load(episode.recording.session.id)
    assert (recording.session.outcome, recording.session.reward) == ("graded", 1), model.policy.refusals
    # A refusal teaches the seat once, and is not met again on later turns.
    assert len(model.policy.refusals) == {Gemini: 1, DeepSeek: 1, Mistral: 2}.get(provider, 0)
    assert model.requests[-1]["messages"][0]["content"] == "Be brief.\n\nReach 7.\n\nUse the tools."
    assert "PNG" not in json.dumps(model.requests[-1])
    assert provider not in (DeepSeek, Mistral) or recording.steps[2].agent["reasoning"] == "Turn 0"
    with Chat(Endpoint("m", model.url)) as chat:
        assert Judge(chat, opened.store, "It adds.").score(Transcript.of(recording)).reward == 1


@pytest.mark.parametrize(("first", "second"), [(DeepSeek, Mistral), (Gemini, Mistral), (Mistral, Gemini)])
def test_a_message_goes_back_to_its_own_server_only(opened, model, first, second):
    with model_server() as other, opened.begin() as episode:
        model.policy, other.policy = first(), second()
        take_turns(episode, model, 2)
        take_turns(episode, other, 2)
    assert len(other.policy.sent) == 2
    assert not any(word in json.dumps(other.requests[0]) for word in ("Turn 0", "signed 0", "Mistral00", "of_turn"))


def test_tools_whose_names_become_alike_are_told_apart(opened, model):
    model.policy = lambda request: calls((request["tools"][1]["function"]["name"], {"pair": [3, 4]}))
    with opened.begin() as episode:
        take_turns(episode, model, 1)
    assert [call.tool for call in episode.recording.actions[0].calls] == ["sum.add"]


def rollouts(opened, model, *script, count=1, resume=False, timeout=60, **settings):
    model.script += script
    plan = SeatPlan(Endpoint("m", model.url, timeout=timeout, retries=1), **settings)
    with contextlib.closing(ModelSeat(plan)) as seat:
        return list(roll_out(seat, scenario_starts(opened, (), 0), count, JobOptions(1), resume))


def in_stream(**fields):
    return Raw(events({"content": "Hal"}).split(b"\n\n")[0] + f"\n\ndata: {json.dumps(fields)}\n\n".encode())


WIN = calls(("sum_add", {"n": 7}))
TOO_LONG = {"error": {"code": 400, "message": "This model's maximum context length is 4096 tokens."}}
FLAGGED = {"error": {"code": 403, "message": "Your input was flagged", "metadata": {"reasons": ["violence"]}}}


@pytest.mark.parametrize(
    ("trouble", "stop", "words"),
    [
        *(
            ([says("Half a thou", finish=reason)] * 2, "model_error", f"broke off its reply ({reason})")
            for reason in ("error", "aborted", "insufficient_system_resource")
        ),
        ([in_stream(error={"code": 502, "message": "Provider went away"})] * 2, "model_error", "Provider went away."),
        ([Raw(b"<html><title>Bad Gateway</title><p>x", 502, {})] * 2, "model_error", "HTTP 502: Bad Gateway."),
        ([error(403, FLAGGED)], "moderated", "Your input was flagged."),
        ([in_stream(**FLAGGED)], "moderated", "Your input was flagged."),
        ([says("Half", finish="content_filter")], "moderated", "filtered"),
        ([error(400, TOO_LONG)], "chat_too_long", "too long for the model"),
        pytest.param([Raw(b": keep-alive\n\n", hangs=True)], "queue_timeout", "queue", marks=pytest.mark.slow),
    ],
)
def test_a_servers_failure_is_named_and_kept_out_of_the_rates(opened, model, waits, trouble, stop, words):
    timeout = 4 if stop == "queue_timeout" else 60
    failed, won = rollouts(opened, model, WIN, *trouble, WIN, "Done.", count=2, timeout=timeout)
    session = failed.recording.session
    assert (session.agent["stop"], session.reward, len(failed.recording.steps)) == (stop, None, 2)
    assert words in session.agent["error"]
    (row,) = standings_of(opened.store, sessions_of(opened)).agents
    assert (won.error, row.success_rate, row.reward, row.unscored, row.timeouts) == (None, 1, 1, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "refusal",
    [
        error(402, {"error": {"message": "Insufficient Balance"}}),
        error(429, {"error": {"message": QUOTA, "type": "insufficient_quota", "code": "credit_balance_exhausted"}}),
        error(429, {"error": {"message": "Limit reached.", "code": "project_spend_limit_exceeded"}}),
        error(429, {"error": {"message": "Slow down."}}, **{"Retry-After": "9000"}),
        in_stream(error={"code": 402, "message": "Insufficient credits"}),
    ],
)
def test_no_credit_stops_the_run_at_once_and_it_can_be_resumed(opened, model, waits, refusal):
    _, stopped, unplayed = rollouts(opened, model, WIN, "Done.", WIN, refusal, count=3)
    assert (stopped.recording.session.agent["stop"], unplayed.recording) == ("no_credit", None)
    assert (len(model.requests), waits, "--resume" in unplayed.error.hint) == (4, [], True)
    resumed = rollouts(opened, model, WIN, "Done.", WIN, "Done.", count=3, resume=True)
    assert [each.recording.session.reward for each in resumed] == [1, 1, 1]
    (row,) = standings_of(opened.store, sessions_of(opened)).agents
    assert (row.episodes, row.success_rate, row.unscored) == (3, 1, 0)


def complete(model, *script, **settings):
    model.script += script
    with Chat(Endpoint("m", model.url, **settings)) as chat:
        return chat.complete([{"role": "user", "content": "hi"}])


def test_a_passing_limit_is_waited_out_for_as_long_as_the_server_asks(model, waits):
    per_minute = error(429, [{"error": {"code": 429, "message": QUOTA, "details": [{"retryDelay": "34s"}]}}])
    limits = [per_minute, error(429, {}, **{"retry-after-ms": "1500"}), error(429, {}, **{"Retry-After": "400"})]
    assert (complete(model, *limits, "ok", retries=1).text, waits) == ("ok", [34, 1.5, 400])


def test_the_server_may_say_whether_to_retry(model, waits):
    assert complete(model, error(400, {}, **{"x-should-retry": "true"}), "ok").retries == 1
    with pytest.raises(ModelError, match=r"refused the request\. HTTP 500: Never\."):
        complete(model, error(500, [{"error": {"message": "Never."}}], **{"x-should-retry": "false"}), "ok")


@pytest.mark.slow
def test_time_in_the_queue_is_not_the_models(model):
    queued = Raw(events({"content": "ok"}), queues=4.5)
    reply = complete(model, queued, timeout=4)
    assert (reply.text, reply.waited > 0) == ("ok", True)


def test_limits_count_hidden_reasoning_and_replies_that_broke_off(opened, model, waits):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 51_100}
    first, second = rollouts(opened, model, says("Done.", usage=usage), count=2, max_tokens=50_000, prices=(1, 10))
    assert (first.recording.session.agent["output_tokens"], first.recording.session.agent["cost"]) == (50_100, 0.502)
    assert "51,100 tokens are spent" in second.error.message
    _, third = rollouts(opened, model, says("Do", finish="error", usage=usage), "Done.", count=2, max_tokens=50_000)
    assert "51,210 tokens are spent" in third.error.message
