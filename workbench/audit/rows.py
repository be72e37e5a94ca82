"""The order of an audit's scenarios: odd-looking rows first, so that a short budget finds them among thousands."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from workbench.audit.answering.reading import NUMBER, final_answer
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.json_text import json_or
from workbench.model.values import dumps
from workbench.play.coverage import every_scenario
from workbench.play.open_target import OpenTarget

MOST_ROWS = 10_000
"""Later rows are audited in their own order."""
_FEWEST_ROWS = 8
_FEW_VALUES = 30
_SHORT = 40
_MOST_RELATED = 6
_RELATION_WEIGHT = 4
_GOLDEN_RATIO = 0.6180339887
_NAME = re.compile(r'"(\w+)": ')
_COMMAND = re.compile(r"\\[a-zA-Z]+")
_PLAIN = frozenset(string.ascii_letters + string.digits + " ")
_KEY = re.compile(r"answer|label|target|gold|truth|solution", re.IGNORECASE)
_QUESTION = re.compile(r"prompt|question|problem|messages|input|context|instruction", re.IGNORECASE)
_RUN = re.compile(r"(\d+)|([a-z]+(?: [a-z]+)*)|([A-Z]+)|([^\W\d_]+)")

Fields = Mapping[str, str]


def odd_first(opened: OpenTarget) -> Iterator[str | None]:
    """Every scenario, once."""
    ranked = rank(_rows(opened))
    yield from ranked
    seen = set(ranked)
    if len(ranked) != opened.description.scenario_count or not ranked:
        yield from (each for each in every_scenario(opened) if each not in seen)


def starts_differ(opened: OpenTarget, starts: Sequence[tuple[str | None, int]]) -> bool:
    """Whether these episodes begin with more than one problem. If they do not, many more seeds would add nothing."""
    seen = set()
    for start in starts:
        with opened.turn(), opened.begin(*start) as episode:
            first = episode.recording
        seen.add(re.sub(r'"\$rng": ?"\w*"|"_?seed": ?\d+', "", dumps([first.steps[0].observation, first.state_at(0)])))
        if len(seen) > 1:
            return True
    return False


def _rows(opened: OpenTarget) -> dict[str, Fields]:
    """Empty where scenarios have no rows of data, or make them on demand."""
    if len(opened.description.scenarios) < _FEWEST_ROWS:
        return {}
    driver, _ = opened.instance(capture=False)
    try:
        has_rows = any(row["fields"] for row in driver.search_rows("", 0, 1))
        return {row["id"]: row["fields"] for row in driver.search_rows("", 0, MOST_ROWS)} if has_rows else {}
    except WorkbenchError:  # Playing the row reports what is wrong with it.
        raise_if_cancelled()
        return {}
    finally:
        driver.close()


def rank(rows: Mapping[str, Fields]) -> list[str]:
    """The first row, then one row with each trait, the rarest trait first, then a second with each, and so on."""
    rows = {row: _with_parts(fields) for row, fields in rows.items()}
    names = dict.fromkeys(name for fields in rows.values() for name in fields)
    having: dict[tuple[str, str], list[str]] = defaultdict(list)
    weights: dict[str, int] = {}
    for name in names:
        texts = {row: fields.get(name, "") for row, fields in rows.items()}
        is_category = len(set(texts.values())) <= min(_FEW_VALUES, len(rows) // 3)
        may_be_key = not _QUESTION.search(name)
        traits = {text: {*_traits(text, may_be_key), *[f"is {text}"] * is_category} for text in set(texts.values())}
        counts = Counter(trait for text in texts.values() for trait in traits[text])
        usual = {trait for trait, count in counts.items() if count > len(rows) / 2}
        weights[name] = len(counts)
        for row, text in texts.items():
            for trait in traits[text] ^ usual:  # To lack what most rows have is a trait too.
                having[name, trait].append(row)
    for one, other in itertools.permutations(list(names)[:_MOST_RELATED], 2):
        if not _QUESTION.search(one):
            inside = {row: bool(each.get(one)) and each[one] in each.get(other, "") for row, each in rows.items()}
            is_usual = sum(inside.values()) > len(rows) / 2
            having["", f"{one} in {other}"] = [row for row in rows if inside[row] != is_usual]
    for name in filter(_QUESTION.search, names):
        having["", f"{name} again"] = _asked_twice(rows, name)
    weights[""] = _RELATION_WEIGHT
    # In a field of free text nearly every row is rare in some way, which says less.
    groups = [having[key] for key in sorted(having, key=lambda key: ((len(having[key]) + 2) * weights[key[0]], key))]
    ranked = dict.fromkeys(itertools.islice(rows, 1))
    for turn in range(3):
        ranked |= dict.fromkeys(group[turn] for group in groups if turn < len(group))
    # Rows of one sort often stand together, so the others are taken from all over the file.
    spread = sorted(enumerate(rows), key=lambda each: each[0] * _GOLDEN_RATIO % 1)
    return list(ranked | dict.fromkeys(row for _, row in spread))


def _asked_twice(rows: Mapping[str, Fields], question: str) -> list[str]:
    """The first two rows that have the same question and another key."""
    first: dict[str, str] = {}
    for row, fields in rows.items():
        other = first.setdefault(fields.get(question, row), row)
        if any(text != rows[other].get(name) for name, text in fields.items() if _KEY.search(name)):
            return [other, row]
    return []


def _with_parts(fields: Fields) -> Fields:
    """Also the names in each object that a field holds, and whether a list repeats an item."""
    parts = {}
    for name, text in fields.items():
        if text[:1] in ("{", "["):
            parts[f"{name} names"] = " ".join(sorted(set(_NAME.findall(text))))
            if isinstance(items := json_or(text), list):
                parts[f"{name} repeats"] = str(len(set(map(str, items))) < len(items))
    return {**fields, **parts}


def _traits(text: str, may_be_key: bool) -> Iterator[str]:
    yield f"length {len(text).bit_length() // (1 if len(text) < 4 else 2)}"
    yield from (sign if sign.isascii() else f"script {ord(sign) >> 8}" for sign in set(text) - _PLAIN)
    yield from _COMMAND.findall(text)
    if len(text) > _SHORT and not (text := (may_be_key and final_answer(text)) or ""):
        return
    yield "shape " + _RUN.sub(lambda run: "9aAé"[(run.lastindex or 1) - 1], text)[:12]
    for number in NUMBER.findall(text)[:2]:
        size = abs(float(number.replace(",", "")))
        yield f"size {math.floor(math.log10(size)) if 0 < size < math.inf else size}"
        yield f"places {min(len(number.partition('.')[2]), 8)}"
