"""Telling personal data from ordinary data, by its form or by the words before it."""

from __future__ import annotations

import functools
import re

EMAIL = "an e-mail address"
DIGEST = "the digest of an e-mail address"
PHONE = "a phone number"
CARD = "a card number"
CARD_END = "the end of a card number"
ID = "an id or account number"
CODE = "a PIN or code"

# `git@host:path` and `ssh://git@host` are addresses of repositories, and `logo@2x.png` is a file.
EMAIL_SHAPE = re.compile(
    r"(?<![\w.+-])(?<!://)(?!git@|REDACTED-)\w[\w.+'-]{0,63}@(?:[\w-]{1,63}\.){1,8}"
    r"(?!(?:png|jpe?g|gif|svg|webp|avif|js|css|json|service)\b)[^\W\d_]{2,24}(?![\w@])"
)
CANDIDATE = re.compile(
    r"(?<![^\W_])(?:[A-Z]{2}\d\d(?: [A-Z0-9]{4}){2,7}(?: [A-Z0-9]{1,3})?|[A-Z]{2}(?: \d\d){3} [A-D]"
    r"|\+?\(?\d{1,19}(?:(?:\)[ +]?|[ +]?\(|[ .+-])\d{1,19}){0,7}(?!-[A-Za-z0-9])"
    r"|[A-Za-z0-9]{1,64}(?:-[A-Za-z0-9]{1,40}){0,7})(?![^\W_])"
)
"""A number in groups, or a word with its hyphens."""

_PURPOSE = (
    r"verif[a-z]*|security|recover[a-z]*|backup|scratch|sms|[m2]fa|two_factor|t?otp|auth[a-z]*|reset|one_time|access"
    r"|log_?in|sign_?in|confirm[a-z]*|activat[a-z]*|invit[a-z]*|unlock|door|pin|pass|secret|challenge"
)
_LABELS = {
    CARD_END: r"last_?(4|four)|ending(_in|_with)?",
    PHONE: r"(tele|cell|mobile)?phones?|mobile|tel|cell|fax|msisdn|whats_?app|e164|caller_id|(contact|from|to)_number",
    CARD: r"(credit|debit)?cards?|cc|pan",
    ID: r"ssn|sin|nino|i?tin|ein|social_(security|insurance)|national_(id[a-z]*|insurance)|tax(_?payer)?_?(id|number)"
    r"|passport(_id)?|driv[a-z]*(_s)?_licen[cs]e|(licen[cs]e|dl)_number|vat_(id|number)|(id|identity|personal|document)_(card|number)|iban"
    r"|(account|acct|routing|nhs|ni)_?(number|num|no)|bank_account|(gov[a-z]*|personal|citizen)_id|sort_code"
    r"|aadhaa?r|cpf|dni|bsn|pesel|personnummer|nric|mrn",
    CODE: rf"m?pin|[th]?otp|cv[vcn]2?|csc|pass_?(word|code)|secret|({_PURPOSE})_?codes?|your_code"
    r"|(recovery|backup)_?keys?",
}
_FILLERS = r"(_?(numbers?|num|no|nr|digits|codes?|value|content|is|was|confirm[a-z]*|home|work|[12]))*"
_LABEL = {kind: re.compile(rf"(^|_)({words}){_FILLERS}$") for kind, words in _LABELS.items()}
# These name much else, so they announce only six digits, the usual form of a one-time code.
_DOUBTFUL = re.compile(r"(?i)(^|[\s\"'?&/<])(codes?|[m2]fa|two.?factor|sms|verif[a-z]*)( is)?[\s\"':=/>]*$")
_OTHER_CODE = re.compile(r"(?i)err|status|zip|postal|address|product|item|account|promo|coupon|colou?r|exit")
CODE_FOLLOWS = re.compile(r"(?i) is (your|the) ([\w-]+ ){0,4}(code|pin|otp|pass(word|code))\b")
"""What a text message says after its code."""
_IDENTIFIER = re.compile(
    r"(^|_)(u?u?ids?|sku|ean|gtin|isbn|imei|ref[a-z]*|(order|tracking|invoice|serial)(_n[a-z]*)?)$"
)
_DATE_OR_DECIMAL = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[.-]\d\d?[.-]\d{4}|\+?\d+\.\d+|\d{1,3}(\.\d{1,3}){3}")
_PHONE = re.compile(
    r"\+[1-9][\d ().+-]+|(1[ .-])?(\([2-9]\d\d\)[ +]?\d{3}[ +-]|[2-9]\d\d([.-])\d{3}\3)\d{4}"
    r"|0[1-9]\d{1,3} \d{3,4} ?\d{3,4}|0[1-9]( \d\d){4}|07\d{9}"
)
_ID = re.compile(r"\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d|[A-Z]{2}( \d\d){3} [A-D]")
_IBAN = re.compile(r"[A-Z]{2}\d\d[A-Z0-9]{11,30}")
_CARD = re.compile(r"4\d{15}|(5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
_CARD_GROUPS = re.compile(r"\d{4}([ +-]\d{3,6}){2,3}")


def characters(value: str) -> str:
    """Its letters and digits."""
    return re.sub(r"[^A-Za-z0-9]", "", value)


@functools.lru_cache(maxsize=1 << 14)
def labelled(label: str) -> str | None:
    """The kind of value that a field's name, or the text before a value, announces. "" announces an ordinary id."""
    words = "_".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label).lower()))
    if label.endswith("s/"):  # A collection, as in /cards/17.
        return ""
    kind = next((kind for kind in (ID, *_LABEL) if _LABEL[kind].search(words)), None)
    return kind or ("" if _IDENTIFIER.search(words) else None)


def kind_by_label(label: str, value: str, is_field: bool) -> str | None:
    """`is_field` says that the value is the whole of a field, and not just the word that follows the label."""
    kind = labelled(label)
    if not kind and len(value) == 6 and value.isdigit() and _DOUBTFUL.search(label) and not _OTHER_CODE.search(label):
        return CODE
    if not kind or len(value) > 64 or _DATE_OR_DECIMAL.fullmatch(value):
        return None
    digits, plain = sum(map(str.isdigit, value)), characters(value)
    if kind == PHONE:
        fits = 7 <= digits <= 20 and re.fullmatch(r"[\d ()./+-]+((x|ext\.?) ?\d+)?", value) is not None
    elif kind == CARD:
        fits = 12 <= digits == len(plain) <= 19
    elif kind == CARD_END:
        fits = digits == len(value) == 4
    elif kind == ID:
        fits = digits >= 4 and re.fullmatch(r"[\w ./-]+", value) is not None
    elif is_field and re.search("(?i)code|key", label) and not digits:
        # A single word, such as `required`, is more likely a setting, unless it is one of a list.
        words = r"[A-Za-z]{4,}(-[A-Za-z]{4,})" + ("*" if label.lower().endswith(("codes", "keys")) else "+")
        fits = re.fullmatch(words, value) is not None and len(plain) >= 6
    else:
        shortest = 3 if re.search("(?i)cv[vcn]|csc|security", label) else 4
        is_password = re.search(r"(?i)(password|secret)\W*(\w+\W*)?$", label) and (not is_field or digits < len(value))
        fits = digits > 0 and len(plain) >= shortest and re.fullmatch(r"[\w -]+", value) is not None and not is_password
    return kind if fits else None


def kind_by_shape(value: str, may_be_id: bool) -> str | None:
    """One id in ten passes a card's checksum, so where ids are usual, a card number counts only in groups."""
    plain = characters(value)
    if _PHONE.fullmatch(value) and 8 <= len(plain) <= 15 and not _DATE_OR_DECIMAL.fullmatch(value):
        return PHONE
    if _ID.fullmatch(value) or is_iban(plain):
        return ID
    is_written_so = _CARD_GROUPS.fullmatch(value) or (value == plain and not may_be_id)
    return CARD if is_written_so and _CARD.fullmatch(plain) and passes_luhn(plain) else None


def is_iban(plain: str) -> bool:
    return bool(_IBAN.fullmatch(plain)) and int("".join(str(int(each, 36)) for each in plain[4:] + plain[:4])) % 97 == 1


def passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits))) % 10 == 0
