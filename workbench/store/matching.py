"""Finding the newest sessions that hold some words, at a cost that follows the page and not the library.

FTS5 answers a prefix query by gathering every match before it gives the first, but streams whole terms. So a word is
looked up as the few terms that it starts. One that starts many, such as a single letter, is likely to be in the newest
entries, so those are read first.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import sqlite3
from collections.abc import Generator, Iterator

from workbench.model.text import encodable
from workbench.store.search import STEP_BITS, separated

_MOST_TERMS = 8
_MOST_SKIPPED = 64
_MOST_CHARACTERS_READ = 1_000_000
_MOST_MISSES_IN_A_ROW = 200
_SEPARATORS = r"\x00-/:-@\[-`{-\x7f"
_TOKEN = re.compile(f"[^{_SEPARATORS}]+")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


def matching(connection: sqlite3.Connection, query: str, below: int) -> Generator[int, None, None]:
    """The numbers of the sessions that hold every word, or a word that it starts, in any step. Newest first."""
    connection.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.search_terms USING fts5vocab (main, search, instance)")
    written = encodable(query).split()
    # A database that cannot be written is read without being migrated.
    if not query.isascii() and connection.execute("PRAGMA user_version").fetchone()[0] > 1:
        written = list(map(separated, written))
    phrases = (_TOKEN.findall(_folded(word)) for word in written)
    words = [_Word(connection, tokens) for tokens in phrases if tokens]
    try:
        wanted, agreed = below - 1, 0
        for word in itertools.cycle(words):
            if (found := word.newest(wanted)) is None:
                return
            wanted, agreed = found, agreed + 1 if found == wanted else 1
            if agreed == len(words):
                yield wanted
                wanted, agreed = wanted - 1, 0
    finally:
        for word in words:
            word.close()


def phrase_of(text: str) -> str:
    """For a MATCH of the words in a row, of which the last may be cut short."""
    tokens = " ".join(_TOKEN.findall(_folded(separated(encodable(text)))))
    return tokens and f'"{tokens}"*'


class _Word:
    """Goes down the sessions that hold one word of a query."""

    def __init__(self, connection: sqlite3.Connection, tokens: list[str]) -> None:
        self._connection = connection
        self._cursor: sqlite3.Cursor | None = None
        self._last = 0
        *first, last = tokens
        terms = list(itertools.islice(_terms_starting(connection, last), _MOST_TERMS + 1))
        self._streams = len(terms) <= _MOST_TERMS
        phrases = ['"' + " ".join((*first, term)) + '"' for term in (terms if terms and self._streams else [last])]
        self._expression = " OR ".join(phrases) + ("" if self._streams else "*")
        self._tokens = tokens
        self._characters_left = 0 if self._streams else _MOST_CHARACTERS_READ

    def newest(self, at_most: int) -> int | None:
        """Each call must ask for less than the one before was answered, or for that answer again."""
        below = (at_most + 1) << STEP_BITS
        if self._characters_left > 0 and (found := self._read(below)) is not None:
            return found
        if self._cursor is not None and self._last <= at_most:
            return self._last
        while True:
            if self._cursor is None:
                sql = "SELECT rowid FROM search WHERE search MATCH ? AND rowid < ? ORDER BY rowid DESC"
                self._cursor = self._connection.execute(sql, (self._expression, below))
            for skipped, (rowid,) in enumerate(self._cursor):
                if rowid < below:
                    self._last = int(rowid >> STEP_BITS)
                    return self._last
                if self._streams and skipped == _MOST_SKIPPED:
                    self.close()  # Asking again leaps the gap.
                    break
            else:
                return None

    def _read(self, below: int) -> int | None:
        """Look in the entries' own text. None leaves this and every later answer to the index."""
        sql = "SELECT rowid, text FROM search WHERE rowid < ? ORDER BY rowid DESC LIMIT ?"
        with contextlib.closing(self._connection.execute(sql, (below, _MOST_MISSES_IN_A_ROW))) as entries:
            for rowid, text in entries:
                if (left := self._characters_left - len(text)) <= 0:
                    break
                self._characters_left = left
                if self._pattern.search(" " + _folded(text)):
                    return int(rowid >> STEP_BITS)
        self._characters_left = 0
        return None

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(f"[{_SEPARATORS}]" + f"[{_SEPARATORS}]+".join(self._tokens))

    def close(self) -> None:
        if self._cursor is not None:
            self._cursor.close()
            self._cursor = None


def _terms_starting(connection: sqlite3.Connection, start: str) -> Iterator[str]:
    sql, least = "SELECT term FROM temp.search_terms WHERE term >= ? LIMIT 1", start
    while (rows := connection.execute(sql, [least]).fetchall()) and rows[0][0].startswith(start):
        yield rows[0][0]
        least = rows[0][0] + "\x01"


def _folded(text: str) -> str:
    """The text as the index sees it: in lower case, without accents, and with only ASCII between its terms."""
    return _NOT_ASCII.sub(lambda found: _fold(found[0]), text).encode().lower().decode()


@functools.cache
def _fold(character: str) -> str:
    """SQLite is asked, because its tables of letters and accents are not Python's."""
    with contextlib.closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute("CREATE VIRTUAL TABLE sample USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2')")
        scratch.execute("CREATE VIRTUAL TABLE terms USING fts5vocab (sample, instance)")
        scratch.execute("INSERT INTO sample VALUES (?)", [f"a{character}a"])
        terms = scratch.execute("SELECT term FROM terms").fetchall()
    return terms[0][0][1:-1] if len(terms) == 1 else " "
