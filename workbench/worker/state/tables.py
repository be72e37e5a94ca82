"""Data frames and series of pandas, polars and Arrow, as columns."""

from __future__ import annotations

import hashlib
import marshal
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from workbench.model.per_type import per_type
from workbench.model.values import Json, cuts, dumps

MOST_LISTED_CELLS = 20_000
MOST_CELLS = 20_000_000
ROWS_OF_A_LARGE_TABLE = 20
LARGEST_ARROW_TABLE = 64 << 20
INDEX = "(index)"


@dataclass
class Column:
    name: str
    dtype: str
    cells: Callable[[int], list[Any]]
    """Given a count, returns that many cells from the top."""
    array: Any = None
    """The cells as a numpy array of numbers or times, which is far quicker to hash."""


@dataclass
class Table:
    kind: str
    length: int
    columns: list[Column]
    attributes: dict[str, Any] = field(default_factory=dict)
    is_too_large: bool = False
    is_immutable: bool = False

    def digest(self, encode: Callable[[Any], Json]) -> Json:
        """Of every cell, or the mark of one that cannot be read."""
        if self.is_too_large or self.length * len(self.columns) > MOST_CELLS:
            return {"$cut": f"table of {self.length:,} rows"}
        digest = hashlib.sha256()
        for column in self.columns:
            if column.array is not None:
                digest.update(column.array.tobytes())
                continue
            cells = column.cells(self.length)
            try:
                digest.update(marshal.dumps(cells, 2))  # Later versions also write which objects are shared.
            except ValueError:
                for _, mark in cuts(encoded := encode(cells)):
                    return mark
                digest.update(dumps(encoded).encode("ascii"))
        return {"$digest": digest.hexdigest()[:16], "rows": self.length}


def distinct(names: Iterable[str]) -> list[str]:
    """A frame, or a query with a join, may have two columns of one name."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)


@per_type
def table_reader(kind: type) -> Callable[[Any], Table] | None:
    for library, names, reader in (
        ("pandas", ("DataFrame", "Series"), _pandas),
        ("polars", ("DataFrame", "Series"), _polars),
        ("pyarrow", ("Table", "RecordBatch", "Array", "ChunkedArray"), _arrow),
    ):
        if issubclass(kind, tuple(getattr(sys.modules.get(library), name, ()) for name in names)):
            return reader
    return None


def pandas_dtype(dtype: Any) -> str:
    if dtype.name != "category":
        return str(dtype)
    return f"{'ordered ' if dtype.ordered else ''}category {dtype.categories.tolist()}"


def _pandas(value: Any) -> Table:
    pandas = sys.modules["pandas"]
    # A view of the library's own class, so that no method of a subclass runs and no cache of the original fills.
    base = pandas.Series if issubclass(type(value), pandas.Series) else pandas.DataFrame
    plain = base(value, copy=False)
    index = plain.index
    parts = [("value" if plain.name is None else plain.name, plain)] if base is pandas.Series else plain.items()
    columns = [_pandas_column(name if type(name) is str else f"[{name}]", part) for name, part in parts]
    is_numbered = index.dtype.kind == "i" and index.name is None and index.equals(pandas.RangeIndex(len(index)))
    levels = [
        _pandas_column(INDEX if name is None else f"({name})", index.get_level_values(level))
        for level, name in enumerate(() if is_numbered else index.names)
    ]
    # pandas keeps its caches among the attributes, and a subclass its own data.
    held = object.__getattribute__(value, "__dict__")
    own = {name: item for name, item in held.items() if not name.startswith("_")}
    if held.get("_attrs"):
        own["attrs"] = held["_attrs"]
    return Table(base.__name__, len(index), levels + columns, own)


def _pandas_column(name: str, part: Any) -> Column:
    values = part.values
    is_flat = type(values) is sys.modules["numpy"].ndarray and values.dtype.kind in "biufcmM"
    return Column(name, pandas_dtype(part.dtype), lambda rows: part.array[:rows].tolist(), values if is_flat else None)


def _polars(value: Any) -> Table:
    polars = sys.modules["polars"]
    is_series = issubclass(type(value), polars.Series)
    frame = polars.Series.to_frame(value) if is_series else value
    parts = polars.DataFrame.get_columns(frame)

    def column(part: Any) -> Column:
        return Column(part.name, str(part.dtype), lambda rows: part.head(rows).to_list())

    return Table("Series" if is_series else "DataFrame", len(parts[0]) if parts else 0, list(map(column, parts)))


def _arrow(value: Any) -> Table:
    def column(name: str, part: Any) -> Column:
        return Column(name, str(part.type), lambda rows: part.slice(0, rows).to_pylist())

    has_columns = hasattr(value, "columns")
    columns = list(map(column, value.schema.names, value.columns)) if has_columns else [column("value", value)]
    is_too_large = value.nbytes > LARGEST_ARROW_TABLE
    return Table(type(value).__name__, len(value), columns, is_too_large=is_too_large, is_immutable=True)
