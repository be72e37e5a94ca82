"""What TRL's trainers write with `log_completions`. It has each function's score, and no weights or total."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.formats.rollouts.flat_text import prompt_messages, reply_messages, tools_in
from workbench.formats.rollouts.labels import is_finite, place_of, scores_as_terms, short_digest
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import Rollout, ended, listed_messages, steps_of, tools_of
from workbench.formats.rollouts.rows import read_rows
from workbench.model.errors import InputError

Fields = dict[str, Any]

_OWN_COLUMNS = ("step", "prompt", "completion", "advantage")
_MOST_CHECKED = 4000
_NO_TOTAL = "TRL saves no total and no weights."
_NO_REWARD = (
    f"{_NO_TOTAL} The sum of the scores does not fit its advantages, so these rollouts have terms and no reward."
)


def is_completion(row: Fields) -> bool:
    """A row of verifiers may have these columns too, with `reward` as its total."""
    columns = list(row)
    return all(key in row for key in _OWN_COLUMNS) and (
        "reward" not in row or (*columns[:3], columns[-1]) == _OWN_COLUMNS
    )


def read_completion(row: Fields, run: Fields) -> Rollout:
    prompt = chat_messages(listed_messages(row, "prompt") or prompt_messages(row["prompt"] or ""))
    completion = chat_messages(listed_messages(row, "completion") or reply_messages(row["completion"] or ""))
    summed, scenario = run["summed"], short_digest(row["prompt"])
    terms = scores_as_terms({key: value for key, value in row.items() if key not in _OWN_COLUMNS})
    info = {key: row[key] for key in row.keys() - {"prompt", "completion", "step", *(term.name for term in terms)}}
    terms = [replace(term, contribution=term.score) if term.name in summed else term for term in terms]
    assumed = f"{_NO_TOTAL} The reward shown is {' + '.join(summed)}, by its default weights of 1."
    return Rollout(
        "trl",
        row,
        ended(
            steps_of(prompt + completion, len(prompt)),
            _total(row, summed),
            terms=terms,
            info=dict(sorted(info.items())),
        ),
        "trl",
        scenario,
        tools=tools_of(tools_in(row["prompt"]) if isinstance(row["prompt"], str) else ()),
        notes=(assumed if summed else _NO_REWARD,),
        place=replace(place_of(row), group=scenario),
    )


def run_of(file: Path) -> Fields:
    """All the files of a run are judged together, so that its rewards mean the same at every step."""
    files = sorted(file.parent.glob("completions_*.parquet"))
    return {"summed": _summed(tuple((each, each.stat().st_mtime_ns) for each in (files if file in files else [file])))}


@functools.lru_cache(1)
def _summed(files: tuple[tuple[Path, int], ...]) -> list[str]:
    """The columns whose plain sum gives the advantages. Those of `log_extra` follow those of the reward functions."""
    rows = list(itertools.islice(_rows_of(path for path, _ in files), _MOST_CHECKED))
    columns = [key for key in (rows[0] if rows else ()) if key not in _OWN_COLUMNS]
    # TRL writes every score as a float, so a column of whole numbers beside those is not one.
    scores = [key for key in columns if any(type(row.get(key)) is float for row in rows)]
    scores = scores or [key for key in columns if any(is_finite(row.get(key)) for row in rows)]
    if len(columns) < 2 or not any(row["advantage"] for row in rows):
        return scores
    groups = list(_groups(rows))
    choices = (scores[:count] for count in range(len(scores), 0, -1))
    return next((names for names in choices if all(_fits(group, names) for group in groups)), [])


def _rows_of(files: Iterable[Path]) -> Iterator[Fields]:
    for file in files:
        with contextlib.suppress(InputError):  # The import reports it.
            for row in read_rows(file):
                if isinstance(row.value, dict) and is_completion(row.value) and is_finite(row.value["advantage"]):
                    yield {**row.value, "prompt": short_digest(row.value["prompt"]), "completion": None}


def _groups(rows: list[Fields]) -> Iterator[list[Fields]]:
    """All groups have one size, and neighbours may share a prompt."""
    runs = [list(alike) for _, alike in itertools.groupby(rows, lambda row: (row["step"], row["prompt"]))]
    size = statistics.mode(map(len, runs))
    return (run[at : at + size] for run in runs for at in range(0, len(run), size))


def _fits(group: list[Fields], names: list[str]) -> bool:
    """However TRL scales a group's advantages, they lie on a rising line against its rewards."""
    pairs = [(total, row["advantage"]) for row in group if is_finite(total := _total(row, names))]
    totals, advantages = [total for total, _ in pairs], [advantage for _, advantage in pairs]
    if len(pairs) < 2:
        return True
    if (spread := max(advantages) - min(advantages)) < 1e-2:  # Rounding would hide the line.
        return max(totals) - min(totals) < 1e-4 or spread > 1e-6
    return max(totals) > min(totals) and statistics.correlation(totals, advantages) > 1 - 1e-5


def _total(row: Fields, names: list[str]) -> float | None:
    """TRL leaves out a function that returned None. If all did, the completion has no reward."""
    scores = [row[name] for name in names if isinstance(row.get(name), (int, float)) and not math.isnan(row[name])]
    return float(sum(scores)) if scores else None
