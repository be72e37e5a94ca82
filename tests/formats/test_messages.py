"""One conversation, as each model API writes it, is one session."""

import json

import pytest

from workbench.model.action import Action, Call

ARGS = {"amount": 40}
ASK, DONE = {"role": "user", "content": "Refund 40"}, {"role": "assistant", "content": "Done"}
CALL = {"id": "t", "type": "function", "function": {"name": "refund", "arguments": json.dumps(ARGS)}}
RESULT = {"role": "tool", "tool_call_id": "t", "content": "ok"}
TOOL_USE = {"type": "tool_use", "id": "t", "name": "refund", "input": ARGS}
TEXT = {"type": "text", "text": "On it."}
ANTHROPIC = [
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, TEXT, TOOL_USE]},
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "ok"}]}],
    },
]
LANGCHAIN = [
    {"type": "ai", "content": [TEXT, TOOL_USE], "tool_calls": [{"name": "refund", "args": ARGS, "id": "t"}]},
    {"type": "tool", "content": "ok", "tool_call_id": "t", "status": "success"},
]
PADDING = dict.fromkeys(("text", "id", "name", "input", "tool_use_id", "content"))
SPELLINGS = {
    "chat": [{"role": "assistant", "content": "On it.", "tool_calls": [CALL]}, RESULT],
    "calls as text": [{"role": "assistant", "content": "On it.", "tool_calls": [json.dumps(CALL)]}, RESULT],
    "list as text": [{"role": "assistant", "content": "On it.", "tool_calls": json.dumps([CALL])}, RESULT],
    "function_call": [
        {"role": "assistant", "content": "On it.", "function_call": CALL["function"]},
        {"role": "function", "name": "refund", "content": "ok"},
    ],
    "anthropic": ANTHROPIC,
    "messages as text": list(map(json.dumps, ANTHROPIC)),
    "blocks as text": [{**each, "content": json.dumps(each["content"])} for each in ANTHROPIC],
    "null padding": [{**each, "content": [PADDING | block for block in each["content"]]} for each in ANTHROPIC],
    "responses": [
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On it."}]},
        {"type": "function_call", "id": "fc", "call_id": "t", **CALL["function"]},
        {"type": "function_call_output", "call_id": "t", "output": "ok"},
    ],
    "gemini": [
        {
            "role": "model",
            "parts": [
                {"text": "Hm.", "thought": True},
                {"text": "On it."},
                {"functionCall": {"name": "refund", "args": ARGS}, "thoughtSignature": "c2ln"},
            ],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "refund", "response": {"output": "ok"}}}]},
    ],
    "bedrock": [
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Hm."}}},
                {"text": "On it."},
                {"toolUse": {"toolUseId": "t", "name": "refund", "input": ARGS}},
            ],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t", "content": [{"text": "ok"}]}}]},
    ],
    "langchain": LANGCHAIN,
    "langchain data": [{"type": each["type"], "data": each} for each in LANGCHAIN],
    "langchain kwargs": [{"lc": 1, "type": "constructor", "kwargs": each} for each in LANGCHAIN],
    "additional_kwargs": [{"type": "ai", "content": "On it.", "additional_kwargs": {"tool_calls": [CALL]}}, RESULT],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_is_the_same_session(take, name):
    turns = [*SPELLINGS[name], DONE]
    loaded, problems = take(
        {"messages": [ASK, *turns]},
        {"prompt": [ASK], "completion": turns},
        {"messages_and_choices": [ASK, *turns]},
    )
    assert (len(loaded), problems) == (3, [])
    for recording in loaded:
        assert recording.actions == [Action(say="On it.", calls=(Call("refund", ARGS),)), Action(say="Done")]
        seen = {"output": "ok"} if name == "gemini" else "ok"
        assert [step.observation for step in recording.steps] == ["Refund 40", seen, None]
        assert (recording.steps[1].info or {}).get("reasoning") == ("Hm." if "Hm." in str(turns) else None)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "assistant", "content": [{**TOOL_USE, "type": "server_tool_use"}]}, "server_tool_use"),
        ({"role": "assistant", "content": [{"type": "new_kind", "text": "x"}]}, "new_kind"),
        ({"role": "assistant", "content": {"action": "refund"}}, "action"),
        ({"role": "model", "parts": [{"executableCode": {"code": "1"}}]}, "executableCode"),
        ({"type": "web_search_call", "id": "w"}, "web_search_call"),
        ({"role": "assistant", "content": "", "toolInvocations": [CALL]}, "toolInvocations"),
        ({"role": "assistant", "tool_calls": [{"name": "refund", "params": ARGS}]}, "params"),
        ({"role": "assistant", "tool_calls": ["Call(name='refund')"]}, "must be an object"),
        ({"role": "assistant", "text": "Hello"}, "content"),
        ({"role": "user", "content": [TOOL_USE]}, "not assistant"),
        ({"role": "user", "content": [{"type": "mcp_tool_result", "content": "ok"}]}, "mcp_tool_result"),
    ],
)
def test_what_cannot_be_played_makes_a_bad_row(take, message, cause):
    [_], [(line, said)] = take({"messages": [ASK, message, DONE]}, {"messages": [ASK, DONE]})
    assert (line, said.startswith("Message 2: "), cause in said) == (1, True, True)


def test_json_that_was_said_or_returned_stays_as_it_is(take):
    text, records = json.dumps([{"type": "tool_call", "name": "refund"}]), [{"text": "hi", "function": "sales"}]
    messages = [ASK, {"role": "assistant", "content": text, "tool_calls": [CALL]}, {**RESULT, "content": records}]
    [recording], _ = take({"messages": messages})
    assert (recording.actions[0].say, recording.steps[1].observation) == (text, records)


def test_results_find_their_calls_and_keep_their_errors(take):
    calls = [{**TOOL_USE, "id": name} for name in "abc"]
    results = [{"type": "tool_result", "tool_use_id": name, "content": name, "is_error": name == "c"} for name in "ca"]
    answer = {"role": "user", "content": [*results, TEXT]}
    [recording], _ = take({"messages": [ASK, {"role": "assistant", "content": calls}, answer]})
    step = recording.steps[1]
    assert [each["content"] for each in step.observation] == ["a", None, "c", "On it."]
    assert (step.error.kind, step.error.message) == ("refusal", "c")


SCHEMA = {"type": "object", "required": ["amount"]}
PARTS = [{"role": "user", "parts": [{"text": "Refund 40"}]}, {"role": "model", "parts": [{"text": "Done"}]}]


@pytest.mark.parametrize(
    "row",
    [
        {"system": "Be kind", "messages": [ASK, DONE], "tools": [{"name": "refund", "input_schema": SCHEMA}]},
        {
            "systemInstruction": {"parts": [{"text": "Be kind"}]},
            "contents": PARTS,
            "tools": [{"functionDeclarations": [{"name": "refund", "parameters": SCHEMA}]}],
        },
        {
            "system": [{"text": "Be kind"}],
            "messages": [ASK],
            "output": {"message": DONE},
            "toolConfig": {"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": SCHEMA}}}]},
        },
        {
            "instructions": "Be kind",
            "input": "Refund 40",
            "output": [DONE],
            "tools": [{"type": "function", "name": "refund", "parameters": SCHEMA}],
        },
    ],
    ids=["anthropic", "gemini", "bedrock", "responses"],
)
def test_the_system_prompt_tools_and_reply_beside_the_messages_are_read(take, row):
    [recording], _ = take(row)
    assert recording.steps[0].observation == [{"role": "system", "content": "Be kind"}, ASK]
    assert recording.actions == [Action(say="Done")]
    assert [(tool.name, tool.input_schema) for tool in recording.description.tools] == [("refund", SCHEMA)]
