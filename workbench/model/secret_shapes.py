"""Secrets that can be told by their form: providers' keys, private keys, and passwords in addresses.

Every pattern starts only where a word starts, or is bounded, so a search takes time in proportion to the text.
"""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Iterator
from typing import NamedTuple


class Found(NamedTuple):
    """`text[start:end]` is the secret."""

    start: int
    end: int
    kind: str
    """Such as "key", "private key" or "password". For a variable's value, the variable's name."""


_KEYS = (
    # Model providers and the tools around them.
    r"sk-[\w-]{16,}",
    r"(?:hf|api_org|gsk|r8|fw|tgp_v1|lsv2_(?:pt|sk)|pcsk|wandb_v1|e2b|jina|rpa|pit|dtn)_[\w-]{16,}",
    r"(?:xai|pplx|nvapi|tvly|csk|llx)-[\w-]{20,}",
    r"(?:fc|key|pa)-(?:[0-9a-f]{32}|(?=[\w-]{0,42}[A-Z])[\w-]{43})(?![\w-])",
    r"a[ks]-(?=[a-z0-9]{0,21}[A-Z])[A-Za-z0-9]{22}(?![\w-])",
    # Clouds.
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{60,}=*",
    r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{40,}|AQ\.Ab[\w-]{40,}",
    r"[\w~.-]{3}\dQ~[\w~.-]{31,34}|[A-Za-z0-9]{52}JQQJ9[A-Za-z0-9]{27}",
    r"LTAI[A-Za-z0-9]{16,20}(?![A-Za-z0-9])|dapi[0-9a-f]{32}(?:-\d)?",
    r"(?:do[opr]_v1|sbp|sb_secret|pscale_(?:tkn|pw|oauth)|nfp|fo1|vc[pkiar]|napi|rnd|dckr_[po]at)_[\w-]{24,}",
    r"(?:hv[sbr]|dp\.(?:pt|st|sa|ct)(?:\.[a-z]{1,20})?|[A-Za-z0-9]{14}\.atlasv1)\.[\w-]{24,}",
    r"(?:HRKU|tskey|pul)-[\w-]{24,}|AGE-SECRET-KEY-1[A-Z0-9]{50,}|ops_eyJ[\w+/-]{40,}=*",
    # Code and packages.
    r"(?:gh[pousr]|github_pat)_\w{16,}|gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|agent|imt)-[\w-]{16,}(?:\.\w\w\.\w{9})?",
    r"(?:npm|rubygems|bkua|CCIPAT|sq[apu]|sgp)_\w{30,}|pypi-Ag[\w-]{30,}|AKCp[A-Za-z0-9]{60,}",
    r"AT(?:ATT|CTT|BB)[\w=-]{28,}|(?:PMAK|NRAK)-[\w-]{27,}|(?:glsa|glc|sntry[su])_[\w+/]{30,}=*",
    # Payments and shops.
    r"[sr]k_(?:live|test|prod)_\w{16,}|sk_[A-Za-z0-9]{32,}|whsec_[A-Za-z0-9+/]{20,}=*",
    r"shp(?:at|ca|pa|ss)_[A-Za-z0-9]{32}|sq0(?:atp|csp)-[\w-]{22,}",
    # Messages and documents.
    r"(?:xox[abcdeoprs]|xapp|xkeysib)-[\w-]{16,}|SG\.[\w-]{16,32}\.[\w-]{16,}|SK[0-9a-f]{32}(?![A-Za-z0-9])",
    r"[0-9a-f]{32}-us\d\d?(?![\w-])|re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}(?!\w)",
    r"(?:bot)?\d{8,10}:AA[\w-]{33}|[MNO][\w-]{23,27}\.[\w-]{6}\.(?=[\w-]{0,37}\d)[\w-]{27,38}(?![\w-])",
    r"(?:ntn|secret|lin_api|lin_oauth)_[A-Za-z0-9]{40,}|figd_[\w-]{40,}|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",
    r"pat-(?:na|eu)\d-[0-9a-f-]{36}",
    # JSON web tokens, signed or encrypted.
    r"eyJ[\w-]{8,}\.[\w-]*\.[\w-]*(?:\.[\w-]+\.[\w-]+)?",
)
# In a repr or a URL, the character before a word may be the end of an escape.
_WORD_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\\x[0-9a-f]{2})|(?<=\[\dm)|(?<=\d\dm))"
_WEBHOOK = r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([\w/-]{24,})"
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?P<body>(?:[^-\"']|-(?!----))*-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----|[\w+/=\s\\]*)"
)
_URL_PASSWORD = r"://([^/@\s:\"<>]{0,256}):([^/\s\"<>\\]{1,256})@(?=[\w\[/$%{-])"
_URL_TOKEN = r"://([\w-]{20,256})(?::|:x-oauth-basic)?@(?=\w)"
_CONNECTION_PASSWORD = r"(?i)(?<=[;\s?&\"'])(?:password|pwd|accountkey|sharedaccesskey)=([^;&\s\"'<>\\]{1,256})"
_CONNECTION = r"(?i)\b(?:host|server|data source|dbname|database|uid|user id|accountname|endpoint)=[^\n,()]*\Z|://\S*\Z"
_QUERY = r"(?i)[?&](?:api[_-]?key|access_token|client_secret|sig|x-amz-(?:signature|security-token))=([\w%.~+/-]{16,})"
_ASSIGNMENT = r"""(?<![\w-])([\w-]{6,60})\\{0,8}["']?\s?[:=]\s?\\{0,8}["']?(?:Basic |Bearer )?([\w.~+/=-]{8,})"""
_STAND_IN = r"(?i)[$%{<\[(*.…]|x+\Z|redacted|(?:your|my|the|db)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token)(?:_here)?\Z"

# A bare `secret`, `token` or `password` is left alone: in an environment it is usually the puzzle.
_CREDENTIAL_NAME = (
    r"(?i)(api|access|auth|bearer|refresh|session|client|private|secret|hf|github)[_-]?(key|token|secret)$"
    r"|^_?(proxy-)?authorization$"
)

_SHORTEST_KEY = 19
_LONGEST_UNBROKEN_KEY = 4096
_KEY_CHARACTERS = (string.ascii_letters + string.digits + "_-.+/=~:").encode()
_RUNS = bytes(ord("x") if code in _KEY_CHARACTERS else ord(" ") for code in range(256))
_LONG_RUN = b"x" * _SHORTEST_KEY


@functools.cache
def _pattern(source: str) -> re.Pattern[str]:
    """Compiled when first needed, since most commands need none."""
    return re.compile(source, re.ASCII)


@functools.lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    return _pattern(_CREDENTIAL_NAME).search(name) is not None


def find_shapes(text: str) -> list[Found]:
    """In no particular order, and they may overlap."""
    found: list[Found] = []
    # Marking the long words takes a hundredth of the time that trying the patterns everywhere would.
    runs = text.encode("ascii", "replace").translate(_RUNS)
    start = runs.find(_LONG_RUN)
    while start >= 0:
        end = runs.find(b" ", start) % (len(runs) + 1)
        if end - start < _LONGEST_UNBROKEN_KEY or any(text.find(mark, start, end) >= 0 for mark in "_-.:"):
            found += _keys(text, start, end)
        start = runs.find(_LONG_RUN, end)
    if "-" in text and "PRIVATE KEY" in text:
        blocks = _pattern(_PRIVATE_KEY).finditer(text)
        found += (Found(*block.span(), "private key") for block in blocks if _is_random(block["body"]))
    if "@" in text and "://" in text:
        for match in _pattern(_URL_PASSWORD).finditer(text):
            if match[2] not in (match[1], "x-oauth-basic") and not _is_stand_in(match[2]):
                found.append(Found(*match.span(2), "password"))
        found += (Found(*user.span(1), "key") for user in _pattern(_URL_TOKEN).finditer(text) if _is_random(user[1]))
    if "=" in text:
        found += _parameters(text)
    return found


def find_named(text: str) -> Iterator[Found]:
    """Values that follow a name such as `api_key`. They need a digit, or `api_key = settings.key` would be one."""
    folded = text.lower()
    if any(word in folded for word in ("key", "token", "secret", "authorization")):
        for match in _pattern(_ASSIGNMENT).finditer(text):
            if is_credential_name(match[1]) and _pattern(r"\d").search(match[2]):
                yield Found(*match.span(2), "key")


def _keys(text: str, start: int, end: int) -> list[Found]:
    before = text[max(0, start - 7) : start].lower()
    if before == " basic " or (before == "bearer " and _pattern(r"\d").search(text, start, end)):
        token = text[start:end].rstrip(".:")
        if _is_random(token) and (before == "bearer " or "authorization" in text[max(0, start - 30) : start].lower()):
            return [Found(start, start + len(token), "key")]
    lead = 1 if before.endswith(("\\", "%", "[")) else 0
    look = _keys_in_short_word if end - start < 200 else _keys_in_word
    return [Found(start - lead + a, start - lead + b, "key") for a, b in look(text[start - lead : end])]


def _keys_in_word(word: str) -> list[tuple[int, int]]:
    keys = _pattern(f"{_WORD_START}(?:{'|'.join(_KEYS)})").finditer(word)
    spans = [key.span() for key in keys if _is_random(key[0]) and not _is_bare_header(key[0])]
    return spans + [hook.span(1) for hook in _pattern(_WEBHOOK).finditer(word) if _is_random(hook[1])]


# The same names of files and functions come with every step.
_keys_in_short_word = functools.lru_cache(maxsize=4096)(_keys_in_word)


def _is_bare_header(key: str) -> bool:
    return key.startswith("eyJ") and key.endswith("..")


def _parameters(text: str) -> Iterator[Found]:
    folded = text.lower()
    if "password=" in folded or "pwd=" in folded or "key=" in folded:
        for match in _pattern(_CONNECTION_PASSWORD).finditer(text):
            connects = _pattern(_CONNECTION).search(text, max(0, match.start() - 300), match.start())
            if connects and not _is_stand_in(match[1]):
                yield Found(*match.span(1), "password")
    if "?" in text:
        yield from (Found(*match.span(1), "key") for match in _pattern(_QUERY).finditer(text) if _is_random(match[1]))


def _is_random(text: str) -> bool:
    """Whether it has a stretch that no word has, unlike `sk-learn-compatible-models` or `hf_xxxxxxxxxxxxxxxx`."""
    pieces = _pattern(r"[A-Za-z0-9]{10,}").findall(text)
    return any(
        (len(piece) >= 16 or not (piece.isalpha() or piece.isdigit())) and piece.lower().strip("x") for piece in pieces
    )


def _is_stand_in(password: str) -> bool:
    """Whether it is what documentation and templates write in a password's place."""
    return _pattern(_STAND_IN).match(password) is not None and not _pattern(r"[$%(*.][\w%]*\d.{5}").match(password)
