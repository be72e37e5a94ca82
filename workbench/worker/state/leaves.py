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

from workbench.model import secrets
from workbench.model.per_type import per_type
from workbench.model.values import Json, tag_bytes, tag_number
from workbench.worker.state.tables import pandas_dtype

Encode = Callable[[Any], Json]
LeafReader = Callable[[Any, Encode], Json]

MOST_LISTED_ELEMENTS = 10_000
LARGEST_BINARY = 16 << 20
LARGEST_HASHED = 1 << 30

_PRINTABLE = {
    "pandas": ("Period", "Interval"),
    "pandas.api.typing": ("NAType",),
    "numpy": ("dtype",),
    "torch": ("dtype", "device"),
    "pydantic_core": ("Url", "MultiHostUrl", "TzInfo"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "uuid": ("UUID",),
    "re": ("Pattern",),
    "zoneinfo": ("ZoneInfo",),
}
_BUILT_IN_PRINTABLE = (
    datetime.timezone,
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


def redacted(text: str) -> Json:
    return {"$redacted": secrets.digest(text)}


def standard_generator(generator: random.Random) -> Json:
    return {"$rng": f"{hash(random.Random.getstate(generator)[1]) & 0xFFFFFFFFFFFF:012x}"}


def numpy_generator(state: dict[str, Any]) -> Json:
    return {"$rng": hashlib.sha256(_state_bytes(state)).hexdigest()[:12]}


def _state_bytes(state: Any) -> bytes:
    if isinstance(state, dict):
        return b",".join(map(_state_bytes, state.values()))
    return bytes(state.tobytes()) if hasattr(state, "tobytes") else repr(state).encode()


@per_type
def leaf_reader(kind: type) -> LeafReader | None:
    """How to read a value of this type, or None if it has parts to walk."""
    if issubclass(kind, enum.Enum):
        return lambda value, _: _labelled(f"{kind.__name__}.{vars(value)['_name_'] or vars(value)['_value_']}", kind)
    if reader := _numpy_reader(kind) or _pandas_reader(kind) or _image_reader(kind):
        return reader
    if issubclass(kind, str):
        return lambda value, encode: encode(str.__str__(value))
    if issubclass(kind, (int, float)):
        return lambda value, _: tag_number(float.__float__(value) if issubclass(kind, float) else int.__int__(value))
    if issubclass(kind, (bytes, bytearray, memoryview)):
        return lambda value, _: binary(memoryview(value).tobytes())
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return lambda value, _: standard_generator(value)
    if issubclass(kind, (io.StringIO, io.BytesIO)):
        stream: Any = io.StringIO if issubclass(kind, io.StringIO) else io.BytesIO
        return lambda value, encode: encode(stream.getvalue(value))
    if issubclass(kind, array.array):
        return lambda value, encode: {"$dtype": value.typecode, "$array": encode(array.array.tolist(value))}
    if issubclass(kind, BaseException):
        return lambda value, encode: {"$type": kind.__name__, "args": encode(BaseException.args.__get__(value))}  # type: ignore[attr-defined]
    imported = [getattr(sys.modules.get(module), name, ()) for module, names in _PRINTABLE.items() for name in names]
    base: Any = next((base for base in (*imported, *_BUILT_IN_PRINTABLE) if issubclass(kind, base)), None)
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
        return lambda value, encode: _tensor(torch.Tensor.detach(value).cpu(), encode)
    if kind.__module__.startswith("jaxlib.") and kind.__name__ == "ArrayImpl":
        return lambda value, encode: _array(numpy.asarray(value), encode)
    generators = sys.modules.get("numpy.random")
    if generators and issubclass(kind, generators.Generator):
        return lambda value, _: numpy_generator(value.bit_generator.state)
    if generators and issubclass(kind, generators.RandomState):
        return lambda value, _: numpy_generator(value.get_state(legacy=False))
    return None


def _pandas_reader(kind: type) -> LeafReader | None:
    pandas = sys.modules.get("pandas")
    if pandas is not None and issubclass(kind, pandas.Timedelta):
        return lambda value, _: _labelled(_with_nanoseconds(value), datetime.timedelta)
    if pandas is None or not issubclass(kind, (pandas.Index, pandas.api.extensions.ExtensionArray)):
        return None
    return lambda value, encode: {"$dtype": pandas_dtype(value.dtype), "$array": encode(value.tolist())}


def _with_nanoseconds(span: Any) -> str:
    return datetime.timedelta.__str__(span) + (f" and {span.nanoseconds} ns" if span.nanoseconds else "")


def _image_reader(kind: type) -> LeafReader | None:
    images = sys.modules.get("PIL.Image")
    if images is None or not issubclass(kind, images.Image):
        return None

    def read(image: Any, encode: Encode) -> Json:
        if vars(image).get("tile"):  # Reading the pixels would load its file, and close it.
            return {"$opaque": "image that is not loaded"}
        palette = bytes(images.Image.getpalette(image) or ())
        pixels = digest(images.Image.tobytes(image) + palette)
        return {"$type": "Image", "mode": image.mode, "size": list(image.size), "pixels": pixels}

    return read


def _tensor(tensor: Any, encode: Encode) -> Json:
    tensor = tensor.to_dense().resolve_conj()
    try:
        return _array(tensor.numpy(), encode)
    except TypeError:  # numpy has no bfloat16.
        return {**_array(tensor.float().numpy(), encode), "$dtype": str(tensor.dtype).removeprefix("torch.")}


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
