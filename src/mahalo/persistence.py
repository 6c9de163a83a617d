"""The stated format of a saved model: its kinds of record, and the fields of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T", bound=Callable[..., object])


@dataclass(frozen=True)
class Statement:
    """What a record holds, and the class or function that it `builds`. See `saved_as`.

    `types` and `attributes` are both keyed by the names that the fields have in the file.
    """

    kind: str
    types: dict[str, str]
    attributes: dict[str, str]
    builds: Callable[..., object]


STATEMENTS: dict[str, Statement] = {}


def stated_in(statements: dict[str, Statement], title: str, /, **fields: str) -> Callable[[T], T]:
    name, _, kind = title.partition(": ")
    parts = {field: text.partition(" as ") for field, text in fields.items()}
    types = {field: part[0] for field, part in parts.items()}
    attributes = {field: part[2] or field for field, part in parts.items()}

    def register(builds: T) -> T:
        statements[name] = Statement(kind or name.replace(" ", "_"), types, attributes, builds)
        return builds

    return register


def saved_as(title: str, /, **fields: str) -> Callable[[T], T]:
    """State how a class is saved. Every record is checked against this, on saving and loading.

    The title is "name: kind[d, ...]": the record's name in the file, what other records call it
    and its like, and the dimensions that they see. A name alone is its own kind, with underscores.
    A field's type is one of these, or several with `|` between them:

        float, int, bool, str, None, 'text'
        label                   text, a number, a date or None
        size[d], index[d]       a whole number that is d; one from 0 to d - 1
        float[k, d]             an array without NaN; likewise of int, bool, label and index[d],
                                and of float_or_nan
        tuple[T, k]             k items of type T
        dict[K, T, k]           k pairs
        kind[d]                 another record

    A dimension is a number, or a name that has one value throughout the record, or `_` for any.
    Last dimensions of a tuple, a dict or another record can be left out.

    A field is read from the attribute of its name, which may have a leading underscore. It is
    passed back by that name to the class's `_restore` or, without one, to its constructor. After
    an attribute is renamed, "float[d] as new_name" leaves the format as it was.
    """
    return stated_in(STATEMENTS, title, **fields)
