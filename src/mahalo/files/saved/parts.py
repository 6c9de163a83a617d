"""A model as a list of JSON records and some named arrays, and back.

Each record is one object of a class that is `saved_as` a name: {"class": name, "fields": {...}}.
It refers to earlier records by their place, so an object that several share is stored once. The
last record is the model.
"""

import datetime
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from mahalo.errors import DataError
from mahalo.persistence import SAVED_CLASSES
from mahalo.rows.arrays import AnyArray

# Whatever `json.loads` gives.
Json: TypeAlias = Any

_TIMES = (datetime.datetime, datetime.date, datetime.time)


def take_apart(model: object) -> tuple[list[Json], dict[str, AnyArray]]:
    names = {cls: name for name, cls in SAVED_CLASSES.items()}
    records: list[Json] = []
    arrays: dict[str, AnyArray] = {}
    known: dict[int, Json] = {}

    def encode(value: object) -> Json:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, tuple | list):
            return list(map(encode, value))
        if isinstance(value, dict):
            return {"pairs": encode(list(value.items()))}
        if isinstance(value, _TIMES):
            kind = next(kind for kind in _TIMES if isinstance(value, kind))
            return {kind.__name__: value.isoformat()}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": encode(value.tolist())}
        if id(value) not in known:
            known[id(value)] = store(value)
        return known[id(value)]

    def store(value: object) -> Json:
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = value
            return {"array": key}
        if type(value) not in names:
            raise DataError("Only labels that are text, numbers or dates can be saved.")
        fields = {
            name: encode(getattr(value, f"_{name}" if hasattr(value, f"_{name}") else name))
            for name in _signature(names[type(value)])[1]
        }
        records.append({"class": names[type(value)], "fields": fields})
        return {"part": len(records) - 1}

    encode(model)
    return records, arrays


def put_together(records: list[Json], arrays: Mapping[str, AnyArray]) -> object:
    """The model. Any error means that the records or arrays are damaged."""
    built: list[object] = []

    def decode(value: Json) -> object:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        return readers[kind](content)

    def array(key: str) -> AnyArray:
        values = arrays[key]
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise ValueError("a number is missing")
        return values

    readers: dict[str, Callable[[Json], object]] = {
        "part": built.__getitem__,
        "array": functools.cache(array),
        "pairs": lambda pairs: {decode(key): decode(value) for key, value in pairs},
        "objects": lambda items: np.fromiter(map(decode, items), object, len(items)),
        **{kind.__name__: kind.fromisoformat for kind in _TIMES},
    }
    for record in records:
        build, hints = _signature(record["class"])
        fields = {name: decode(value) for name, value in record["fields"].items()}
        if not all(_is_a(value, hints[name]) for name, value in fields.items()):
            raise TypeError("a field has the wrong type")
        built.append(build(**fields))
    return built[-1]


@functools.cache
def _signature(name: str) -> tuple[Callable[..., object], dict[str, object]]:
    """What makes an object of the named class, and the type of each argument that is saved."""
    build = getattr(SAVED_CLASSES[name], "_restore", SAVED_CLASSES[name])
    parameters = inspect.signature(build, eval_str=True).parameters.values()
    return build, {p.name: p.annotation for p in parameters if p.kind != p.KEYWORD_ONLY}


def _is_a(value: Json, hint: Json) -> bool:
    origin: object = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_is_a(value, each) for each in arguments)
    if origin is tuple and isinstance(value, tuple):
        return all(_is_a(item, arguments[0]) for item in value)
    if origin is dict and isinstance(value, dict):
        return all(_is_a(k, arguments[0]) and _is_a(v, arguments[1]) for k, v in value.items())
    # A hint that is no class, such as that of a label, allows anything.
    expected = int | float if hint is float else origin or hint
    return (
        hint is Any
        or not isinstance(expected, type | types.UnionType)
        or isinstance(value, expected)
    )
