"""Values that are stored whole: dates, paths, enums, bytes, arrays, random generators and the like."""

from __future__ import annotations

import array
import base64
import datetime
import enum
import hashlib
import io
import itertools
import pathlib
import random
import sys
import zlib
from collections.abc import Callable
from typing import Any

from workbench.model.per_type import per_type
from workbench.model.values import Json, tag_bytes, tag_number
from workbench.worker.capture.generators import numpy_generator, standard_generator

Encode = Callable[[Any], Json]
LeafReader = Callable[[Any, Encode], Json]

MOST_LISTED_ELEMENTS = 10_000
LARGEST_BINARY = 16 << 20
LARGEST_HASHED = 1 << 30

_PRINTABLE = {
    "decimal": "Decimal",
    "fractions": "Fraction",
    "uuid": "UUID",
    "re": "Pattern",
}
_BUILT_IN_PRINTABLE = (
    datetime.datetime,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    pathlib.PurePath,
    complex,
    range,
    itertools.count,
)


def digest(data: bytes) -> Json:
    return {"$digest": hashlib.sha256(data).hexdigest()[:16], "bytes": len(data)}


def binary(data: bytes) -> Json:
    return tag_bytes(data) if len(data) <= LARGEST_BINARY else digest(data)


@per_type
def leaf_reader(kind: type) -> LeafReader | None:
    """How to read a value of this type, or None if it has parts to walk."""
    if issubclass(kind, enum.Enum):
        return lambda value, _: _labelled(f"{kind.__name__}.{vars(value)['_name_']}", kind)
    if reader := _numpy_reader(kind):
        return reader
    if issubclass(kind, str):
        return lambda value, encode: encode(str.__str__(value))
    if issubclass(kind, (int, float)):
        return lambda value, _: tag_number(float.__float__(value) if issubclass(kind, float) else int.__int__(value))
    if issubclass(kind, (bytes, bytearray, memoryview)):
        return lambda value, _: binary(memoryview(value).tobytes())
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return lambda value, _: standard_generator(value)
    if kind in (io.StringIO, io.BytesIO):
        return lambda value, encode: encode(value.getvalue())
    if kind is array.array:
        return lambda value, encode: {"$dtype": value.typecode, "$array": encode(value.tolist())}
    if issubclass(kind, BaseException):
        return lambda value, encode: {"$type": kind.__name__, "args": encode(BaseException.args.__get__(value))}  # type: ignore[attr-defined]
    imported = [getattr(sys.modules[module], name) for module, name in _PRINTABLE.items() if module in sys.modules]
    base: Any = next((base for base in (*_BUILT_IN_PRINTABLE, *imported) if issubclass(kind, base)), None)
    return None if base is None else lambda value, _: _labelled(base.__str__(value), base)


def _labelled(text: str, kind: type) -> Json:
    return {"$value": text, "$type": kind.__name__}


def _numpy_reader(kind: type) -> LeafReader | None:
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return None
    if issubclass(kind, numpy.ndarray):
        return lambda value, encode: _array(numpy.ndarray.view(value, numpy.ndarray), encode)
    if issubclass(kind, numpy.generic):
        return lambda value, encode: _scalar(value, encode, numpy)
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return lambda value, encode: _array(torch.Tensor.detach(value).cpu().numpy(), encode)
    generators = sys.modules.get("numpy.random")
    if generators and issubclass(kind, generators.Generator):
        return lambda value, _: numpy_generator(value.bit_generator.state)
    if generators and issubclass(kind, generators.RandomState):
        return lambda value, _: numpy_generator(value.get_state(legacy=False))
    return None


def _scalar(value: Any, encode: Encode, numpy: Any) -> Json:
    item = value.item()
    return _labelled(str(value), type(value)) if isinstance(item, numpy.generic) else encode(item)


def _array(values: Any, encode: Encode) -> Json:
    if values.nbytes > LARGEST_HASHED:  # A broadcast or mapped array may be far larger than memory.
        return {"$cut": f"array of {values.nbytes:,} bytes"}
    if values.size <= MOST_LISTED_ELEMENTS or values.dtype.hasobject:
        return {"$dtype": str(values.dtype), "$array": encode(values.tolist())}
    data = values.tobytes()
    if len(data) > LARGEST_BINARY:
        return {**digest(data), "$dtype": str(values.dtype), "shape": list(values.shape)}
    packed = base64.b64encode(zlib.compress(data, 1)).decode("ascii")
    return {"$packed": packed, "$dtype": str(values.dtype), "shape": list(values.shape)}
