"""When an environment's own code may call a model, and how such a call is recognised."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal

from workbench.model.json_text import json_or

Permission = Literal["none", "playing", "asked"]
"""`playing` while a person, a script, a client or a model plays for real; `asked` where the user allowed calls."""

VARIABLE = "WORKBENCH_REMOTE_CALLS"

KEYS = {
    "OPENAI_API_KEY": ("OPENAI_BASE_URL", "https://api.openai.com"),
    "ANTHROPIC_API_KEY": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "GEMINI_API_KEY": ("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    "OPENROUTER_API_KEY": ("OPENROUTER_API_BASE", "https://openrouter.ai"),
    "DEEPSEEK_API_KEY": ("DEEPSEEK_API_BASE", "https://api.deepseek.com"),
    "GROQ_API_KEY": ("GROQ_API_BASE", "https://api.groq.com"),
    "MISTRAL_API_KEY": ("MISTRAL_API_BASE", "https://api.mistral.ai"),
    "XAI_API_KEY": ("XAI_API_BASE", "https://api.x.ai"),
}
"""Models' keys that many shells hold, each with the variable that gives its address, and that variable's default."""

_MODEL_PATH = re.compile(
    r"/(chat|v\d+)/completions$|/v\d+/(embeddings|rerank|moderations)$"
    r"|:(\w*[gG]enerateContent|\w*[eE]mbedContents?|\w*[rR]awPredict)$"
    r"|/model/.+/(invoke|converse)[\w-]*$"
)
_MODEL_HOST = re.compile(
    r"(api\.(openai|anthropic|replicate|cohere)\.(com|ai)|.+\.openai\.azure\.com"
    r"|(generativelanguage|([\w-]+-)?aiplatform)\.googleapis\.com"
    r"|(router|api-inference)\.huggingface\.co|.+\.endpoints\.huggingface\.cloud)"
)
_RENTING_HOST = re.compile(r"(.+\.)?(primeintellect|pinference)\.(ai|io)")
_PROMPT_FIELDS = frozenset({"messages", "prompt", "input", "inputs", "contents"})


def is_model_call(method: str, host: str, path: str, body: Any) -> bool:
    """A path such as /messages is not enough, since mail and chat services have it too."""
    if _RENTING_HOST.fullmatch(host):
        return True
    if method.upper() != "POST":
        return False
    if _MODEL_HOST.fullmatch(host) or _MODEL_PATH.search(path):
        return True
    if isinstance(body, (str, bytes, bytearray)):
        body = json_or(body)
    return isinstance(body, dict) and "model" in body and not _PROMPT_FIELDS.isdisjoint(body)


def address_of(key: str, variables: Mapping[str, str]) -> str:
    setting, default = KEYS[key]
    return variables.get(setting) or default


def reachable_with(given: Mapping[str, str], own: Mapping[str, str]) -> list[str]:
    """The addresses of the models whose keys a program is given, by their usual names or as copies of our own."""
    held = (key for key in KEYS if given.get(key) or (own.get(key) and own[key] in given.values()))
    return [address_of(key, given) for key in held]


def not_sent(host: str) -> str:
    return f"A call to a model at {host} was not sent. Set {VARIABLE}=1 to allow it, on every replay too."
