"""Stand-ins for chat providers. Each refuses what its maker documents, or its users report, that it refuses."""

import json
import re

from tests.model_server import Raw, events

JSON = {"Content-Type": "application/json"}


def error(status, body, **headers):
    return Raw(json.dumps(body).encode(), status, JSON | headers)


def assistants(request):
    return [each for each in request["messages"] if each["role"] == "assistant"]


def nodes(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from nodes(each)


class Provider:
    """Adds 2 three times, says that it is done, and gives full marks as a judge."""

    def __init__(self):
        self.sent, self.refusals = [], []

    def __call__(self, request):
        if refusal := self.objection(request) or self.common_objection(request):
            self.refusals.append(refusal)
            return refusal if isinstance(refusal, Raw) else error(400, {"error": {"message": refusal}})
        if "tools" not in request:
            is_bound = request.get("response_format", {}).get("json_schema", {}).get("strict")
            return '{"reason": "Fine.", "score": 1}' if is_bound else "I would say that it is fine."
        turn = len(self.sent)
        call = {"id": self.call_id(turn), "type": "function", "function": {"name": "sum_add", "arguments": '{"n": 2}'}}
        pieces, whole = self.thoughts(turn)
        if turn < 3:
            call |= self.call_fields(turn)
            pieces += [{"tool_calls": [{"index": 0, **call}]}]
            self.sent.append({"role": "assistant", "content": None, **whole, "tool_calls": [call]})
        return Raw(events(*pieces, *[{"content": "Done."}] * (turn == 3)))

    def common_objection(self, request):
        returned = [each for each in assistants(request) if each in self.sent]
        if "tools" in request and returned != self.sent:
            return "A message did not come back as it was sent."
        called = [call["id"] for each in assistants(request) for call in each.get("tool_calls", ())]
        if called != [each["tool_call_id"] for each in request["messages"] if each["role"] == "tool"]:
            return "Each call needs its result."
        return None

    def objection(self, request):
        return None

    def call_id(self, turn):
        return f"call_of_turn_{turn}"

    def call_fields(self, turn):
        return {}

    def thoughts(self, turn):
        """The pieces of the stream, and the fields that they add up to."""
        return [], {}


class OpenAi(Provider):
    def objection(self, request):
        names = [tool["function"]["name"] for tool in request.get("tools", ())]
        if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,64}", name) for name in names):
            return "Invalid or repeated tool name."
        if any(each.get("type") == "array" and "items" not in each for each in nodes(request.get("tools"))):
            return "Invalid schema for function: array schema missing items."
        return "The picture is text." if "iVBORw0KGgo" in json.dumps(request["messages"]) else None


class Gemini(Provider):
    def objection(self, request):
        messages = request["messages"]
        since = max(at for at, each in enumerate(messages) if each["role"] == "user")
        known = {f"signed {turn}" for turn in range(len(self.sent))} | {"skip_thought_signature_validator"}
        for at, each in enumerate(messages):
            if calls := each.get("tool_calls"):
                if at == 0 or messages[at - 1]["role"] not in ("user", "tool"):
                    return "Please ensure that function call turn comes immediately after a user turn."
                signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
                if at > since and signature not in known:
                    return error(400, [{"error": {"message": "Function call is missing a thought_signature."}}])
        return None

    def call_fields(self, turn):
        return {"extra_content": {"google": {"thought_signature": f"signed {turn}"}}}


class DeepSeek(Provider):
    def objection(self, request):
        if "tools" in request and not all("reasoning_content" in each for each in assistants(request)):
            return "The `reasoning_content` in the thinking mode must be passed back to the API."
        return None

    def thoughts(self, turn):
        pieces = [{"reasoning_content": "Turn ", "content": None}, {"reasoning_content": str(turn)}]
        return pieces, {"reasoning_content": f"Turn {turn}"}


class Mistral(Provider):
    def objection(self, request):
        fields = {name for each in nodes(request["messages"]) for name in each} | set(request)
        if unknown := fields & {"reasoning_content", "extra_content", "reasoning_details", "stream_options", "seed"}:
            detail = [{"loc": ["body", name], "msg": "Extra inputs are not permitted"} for name in unknown]
            return error(422, {"object": "error", "message": {"detail": detail}})
        ids = [call["id"] for each in assistants(request) for call in each.get("tool_calls", ())]
        return None if all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids) else "Tool call id must be 9 long."

    def call_id(self, turn):
        return f"Mistral0{turn}"

    def thoughts(self, turn):
        def thinking(text):
            return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}

        return [{"content": ""}, thinking("Turn "), thinking(str(turn))], thinking(f"Turn {turn}")


class Qwen(Provider):
    def objection(self, request):
        roles = [each["role"] for each in request["messages"]]
        if "system" in roles[1:]:
            return "System message must be at the beginning."
        return None if "user" in roles else "No user query found in messages."


class OpenRouter(Provider):
    def thoughts(self, turn):
        text = {"type": "reasoning.text", "index": 0, "format": "v1"}
        sealed = {"type": "reasoning.encrypted", "index": 0, "data": f"sealed {turn}"}
        parts = [text | {"text": "Turn "}, text | {"text": str(turn), "signature": "s"}, sealed]
        whole = [text | {"text": f"Turn {turn}", "signature": "s"}, sealed]
        return [{"reasoning_details": [part]} for part in parts], {"reasoning_details": whole}


PROVIDERS = (OpenAi, Gemini, DeepSeek, Mistral, Qwen, OpenRouter)
