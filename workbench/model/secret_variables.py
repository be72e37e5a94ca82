"""Which names hold secrets: variables of the process and of `.env` files, and fields of HTTP traffic."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from workbench.model.secret_shapes import find_shapes, is_credential_name

SHORTEST_SECRET = 8
_LONGEST_WORD = 15
_LARGEST_FILE = 1 << 20

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?\d*(_|$)"
    r"|(^|_)(PASS|PW|PAT|AUTH|AUTHORIZATION|BEARER|JWT|CREDS?|COOKIE|SALT)\d*$|_PWD$"
)
_SETTING_NAME = re.compile(
    r"(^|_)(SORT|PRIMARY|FOREIGN|PARTITION|CACHE|PUBLIC|PUBLISHABLE|ANSWER|IDEMPOTENCY|EOS|BOS|PAD|STOP)_(KEY|TOKEN)"
    r"|(^|_)(FILE|PATH|DIR|NAME|HEADER|TYPE|PREFIX|FIELD|MODEL|REGION|ALGORITHM|HOST|SUBJECT|TITLE|MESSAGE|WORD)$"
    r"|(MON|TUR|HOT|HOC)KEY"
)
_SECRET_FIELD = re.compile(
    r"(token|secret|passw(or)?d(confirm(ation)?|hash|\d)?|passphrase|passcode|credential|cookie|jwt|bearer|csrf|xsrf"
    r"|authorization|sessid|sessionid|(api|access|private|secret|signing|subscription|license)key(id)?"
    r"|samlresponse|securityanswer|codeverifier|cardnumber)s?$|^(pwd|pass|otp|totp|cvv|cvc)$"
)
_PAGING_FIELD = re.compile(r"page|next|prev|cursor|continuation|sync|^(max|total|input|output|prompt|completion)tokens")
# These often name ordinary things, so the value must look random too.
_DOUBTFUL_FIELD = re.compile(r"(key|signature|session|auth|nonce)$|^(code|sig|sid|ticket|hmac)$")
RANDOM_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.~+/=%:-]{16,}")
_IDENTIFIER_NAME = re.compile(
    r"(^|_)(U?U?IDS?|SHA\d*|HASH|DIGEST|CHECKSUM|COMMIT|REV(ISION)?|VERSION|SEED|PUBLIC|DATASET|MODEL|REPO|PROJECT)(_|$)"
)
# A line that is commented out still holds its key, and people also paste lines that were meant for a shell or YAML.
_ASSIGNMENT = re.compile(
    r"""(?im)^[ \t]*(#[ \t#]*)?(?:(?:export|setx?)[ \t]+|\$env:)?"""
    r"""["']?([A-Za-z_][\w.-]*)["']?[^\S\n]*(?:=|:(?=[ \t]))[^\S\n]*"""
    r"""(?:"((?:[^"\\]|\\.)*)"(?![^\s#;,])|'([^']*)'(?![^\s#;,])|(.*))"""
)
_SETTING = re.compile(
    r"""(?<![\w.-])([A-Za-z_][\w.-]{0,60})["']?[ \t]*[:=][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s{\[]\S*))"""
)
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(words := _as_words(name))) and not _SETTING_NAME.search(words)


def secret_form_in_field(name: str) -> re.Pattern[str] | None:
    """What the value of a header, cookie or field of that name must look like to be a secret."""
    plain = re.sub(r"[^a-z0-9]", "", name.lower())
    if _PAGING_FIELD.search(plain) and not re.search("auth|secret|passw|session", plain):
        return None
    if _SECRET_FIELD.search(plain) or is_credential_name(name):
        return re.compile(r"(?!(true|false|null|include|omit|same-origin)\Z).+", re.DOTALL)
    return RANDOM_VALUE if _DOUBTFUL_FIELD.search(plain) or is_secret_name(name) else None


def _as_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()


@functools.lru_cache(maxsize=4096)
def secrets_of(name: str, value: str, is_listed: bool = False, is_named: bool = False) -> dict[str, str]:
    """The secrets in a variable, by label: its name for the whole value, and `NAME.1` and so on for parts of it.

    `is_listed` says that it is from a `.env` file, and `is_named` that the user gave it as `${NAME}`.
    """
    value = value.strip()
    if len(value) < SHORTEST_SECRET:
        return {}
    parts = [value[found.start : found.end] for found in sorted(find_shapes(value))]
    if is_named or is_secret_name(name):
        whole = not is_ordinary(value) and (is_named or "://" not in value)
        if whole and "://" not in value and not value.startswith(("{", "-----")):
            parts += (part for part in re.split(r"""[\s,;\[\]"']+""", value) if _looks_generated(part, 12))
    else:
        words = _as_words(name)
        whole = is_listed and not _IDENTIFIER_NAME.search(words) and not is_guessable(value)
        whole = whole and _looks_generated(value, 20 if _SETTING_NAME.search(words) else 12)
        whole = whole and not is_ordinary(value) and not re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]+){4}", value)
    parts += [unquote(part) for part in parts]
    kept = [part for part in dict.fromkeys(parts) if part != value and not is_ordinary(part)]
    labelled = {f"{name}.{number}": part for number, part in enumerate(kept, 1)}
    return {name: value, **labelled} if whole or value in parts else labelled


def is_ordinary(value: str) -> bool:
    """Whether it may well appear in text that has nothing to do with the variable: a word, a number or a path."""
    if len(value) < SHORTEST_SECRET or re.fullmatch(r"[\d.:-]{1,15}|<[^<>]*>|\$\{\w+\}|(.)\1*", value):
        return True
    if re.fullmatch(r"(?i)(sk-)?(your[ _-][a-z _-]+|[a-z _-]+[ _-](here|required))", value):
        return True  # What a template has in a key's place.
    if os.path.exists(path := os.path.expanduser(value)):
        return True
    if value.startswith(("/", "~/", "./", "../")):
        folder = os.path.dirname(path)
        if (len(folder) > 1 and os.path.isdir(folder)) or re.fullmatch(r"[a-z_./~-]+|.*\.[a-z]{2,5}", value):
            return True
    words = re.split(r"[ _.-]", value)
    return len(words) < 3 and sum(map(len, words)) <= _LONGEST_WORD and all(map(_is_word, words))


def is_guessable(value: str) -> bool:
    """Whether someone else may have thought of it too, such as `password123` or `answer_is_right`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", value)
    is_phrase = len(value) < 100 and re.fullmatch(r"[A-Za-z][A-Za-z _.-]*\d{0,4}!?", value) is not None
    return is_phrase and all(map(_is_word, words)) and sum(map(len, words)) >= 3 * len(words)


def _is_word(text: str) -> bool:
    cased = text.islower() or text.isupper() or text.istitle()
    return text.isalpha() and cased and not re.search(r"(?i)[b-df-hj-np-tv-xz]{6}", text)


def _looks_generated(value: str, shortest: int) -> bool:
    if not re.fullmatch(r"[\w+/=.~!#$%&*^?-]+", value):
        return False
    pieces = re.findall(rf"[A-Za-z0-9+]{{{shortest - 4},}}", value) if len(value) >= shortest else ()
    return any(not piece.isalpha() and not piece.isdigit() for piece in pieces)


def secrets_in_settings(stem: str, text: str) -> dict[str, str]:
    """By label, in JSON, YAML, TOML or INI, or in a file such as token.txt that holds nothing else."""
    found: dict[str, str] = {}
    for name, value in [(stem, text.strip()), *((each[0], "".join(each[1:])) for each in _SETTING.findall(text))]:
        is_password = name != stem and re.search(r"(?i)(pass(word|wd|phrase)?|pwd)$", name)
        if is_secret_name(name) and name.lower() != "key" and (is_password or _looks_generated(value, 12)):
            for label, secret in secrets_of(name, value).items():
                found[label if found.get(label, secret) == secret else f"{label}.{len(found)}"] = secret
    return found


def listed_variables(folders: Iterable[str | Path]) -> list[tuple[str, str]]:
    """What the `.env` files in the folders set, and those above them, where `load_dotenv` also looks. Nearest first."""
    files: list[Path] = []
    for folder in (Path(folder).absolute() for folder in folders):
        with contextlib.suppress(OSError):
            files += (folder / name for name in sorted(os.listdir(folder)) if _is_variables_file(name))
        files += (parent / ".env" for parent in folder.parents)
    return [variable for file in dict.fromkeys(files) for variable in _read(file)]


def _is_variables_file(name: str) -> bool:
    is_example = re.search("example|sample|template|dist", name)
    return (name.startswith(".env") or name.endswith(".env")) and not is_example


def _read(file: Path) -> list[tuple[str, str]]:
    try:
        if not file.is_file() or file.stat().st_size > _LARGEST_FILE:
            return []
        data = file.read_bytes()
    except OSError:
        return []
    text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
    lines = sorted(_ASSIGNMENT.finditer(re.sub(r"\r\n?", "\n", text)), key=lambda line: bool(line[1]))
    return [(line[2], _unquoted(line)) for line in lines if not (line[1] and is_guessable(_unquoted(line)))]


def _unquoted(assignment: re.Match[str]) -> str:
    _, _, double, single, bare = assignment.groups()
    if double is not None:
        return re.sub(r'\\([n"\\])', lambda escape: "\n" if escape[1] == "n" else escape[1], double)
    return single if single is not None else re.split(r"\s#", bare)[0].strip().rstrip(";").strip(_QUOTES)
