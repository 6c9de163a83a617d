"""A model as a list of JSON records and some named arrays, and back.

Each record is one object of a class that is `saved_as` a name: {"class": name, "fields": {...}}.
It refers to earlier records by their place, so an object that several share is stored once. The
last record is the model.
"""

import datetime
from collections.abc import Callable, Mapping

import numpy as np

from mahalo.errors import DataError
from mahalo.files.saved.checking import Json, check
from mahalo.persistence import STATEMENTS, Statement
from mahalo.rows.arrays import AnyArray

_TIMES = (datetime.datetime, datetime.date, datetime.time)


def take_apart(model: object) -> tuple[list[Json], dict[str, AnyArray]]:
    names: dict[object, str] = {statement.builds: name for name, statement in STATEMENTS.items()}
    records: list[Json] = []
    arrays: dict[str, AnyArray] = {}
    # Each object is held beside its reference, so that no other can come to have its id.
    known: dict[int, tuple[Json, object]] = {}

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
            known[id(value)] = store(value), value
        return known[id(value)][0]

    def store(value: object) -> Json:
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = value
            return {"array": key}
        if type(value) not in names:
            raise DataError("Only labels that are text, numbers or dates can be saved.")
        fields = {
            key: encode(getattr(value, f"_{name}" if hasattr(value, f"_{name}") else name))
            for key, name in STATEMENTS[names[type(value)]].attributes.items()
        }
        records.append({"class": names[type(value)], "fields": fields})
        return {"part": len(records) - 1}

    encode(model)
    check(records, arrays, STATEMENTS)
    return records, arrays


def put_together(
    records: list[Json], arrays: Mapping[str, AnyArray], statements: Mapping[str, Statement]
) -> object:
    """The model. Any error means that the records or arrays are damaged."""
    check(records, arrays, statements)
    built: list[object] = []

    def decode(value: Json) -> object:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        return readers[kind](content)

    readers: dict[str, Callable[[Json], object]] = {
        "part": built.__getitem__,
        "array": arrays.__getitem__,
        "pairs": lambda pairs: {decode(key): decode(value) for key, value in pairs},
        "objects": lambda items: np.fromiter(map(decode, items), object, len(items)),
        **{kind.__name__: kind.fromisoformat for kind in _TIMES},
    }
    for record in records:
        statement = statements[record["class"]]
        fields = {statement.attributes[key]: decode(each) for key, each in record["fields"].items()}
        built.append(getattr(statement.builds, "_restore", statement.builds)(**fields))
    return built[-1]
