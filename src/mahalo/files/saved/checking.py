"""Check records against their statements, whose notation `saved_as` describes."""

import ast
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from mahalo.persistence import Statement
from mahalo.rows.arrays import AnyArray

# Whatever `json.loads` gives.
Json: TypeAlias = Any
# The least and the most that a dimension can be. An index tells only the least.
Bounds: TypeAlias = tuple[float, float]

_UNKNOWN = (0, math.inf)
_SCALARS = {"float": (int, float), "int": (int,), "bool": (bool,), "str": (str,)}
_DTYPE_KINDS = {"float": "f", "float_or_nan": "f", "int": "iu", "bool": "b", "label": "biufSUMm"}


class Mismatch(ValueError):
    """A record is not as its statement says."""


def check(
    records: list[Json], arrays: Mapping[str, AnyArray], statements: Mapping[str, Statement]
) -> None:
    """Raise an error unless every field has its stated type, and all dimensions agree."""
    earlier: list[tuple[set[str], list[Bounds]]] = []
    for record in records:
        name, checker = record["class"], _Checker(arrays, earlier)
        statement = statements[name]
        if set(record["fields"]) != set(statement.types):
            raise Mismatch(f"{name!r} must have the fields {list(statement.types)}.")
        for key, stated in statement.types.items():
            if not checker.fits(record["fields"][key], _parsed(stated)):
                raise Mismatch(f"{key!r} of {name!r} is not {stated}, with {checker.sizes}.")
        kind, dimensions = _split(_parsed(statement.kind))
        shown = [checker.sizes.get(ast.unparse(each), _UNKNOWN) for each in dimensions]
        earlier.append(({ast.unparse(kind), name.replace(" ", "_")}, shown))


@dataclass
class _Checker:
    """Checks the fields of one record, and learns the `sizes` of its dimensions from them."""

    arrays: Mapping[str, AnyArray]
    earlier: list[tuple[set[str], list[Bounds]]]
    sizes: dict[str, Bounds] = field(default_factory=dict)

    def fits(self, value: Json, stated: ast.expr) -> bool:
        if isinstance(stated, ast.Constant):
            return bool(value == stated.value)
        if isinstance(stated, ast.BinOp):
            return self._tried(value, stated.left) or self._tried(value, stated.right)
        head, arguments = _split(stated)
        if not isinstance(head, ast.Name) or (arguments and head.id in _DTYPE_KINDS):
            return self._is_array(value, head, arguments)
        match head.id, value:
            case "size", int():
                return self._has_shape([value], arguments)
            case "index", int():
                return value >= 0 and self._agree([(value + 1, math.inf)], arguments)
            case "tuple", list():
                items_fit = all(self.fits(item, arguments[0]) for item in value)
                return items_fit and self._has_shape([len(value)], arguments[1:])
            case "dict", {"pairs": list(pairs)}:
                keys, items, *length = arguments
                pairs_fit = all(self.fits(k, keys) and self.fits(v, items) for k, v in pairs)
                return pairs_fit and self._has_shape([len(pairs)], length)
            case kind, {"part": int(place)}:
                kinds, shown = self.earlier[place]
                return place >= 0 and kind in kinds and self._agree(shown, arguments)
            case "label", _:
                return not isinstance(value, dict) or not {"array", "pairs"} & set(value)
        return type(value) in _SCALARS.get(head.id, ())

    def _tried(self, value: Json, stated: ast.expr) -> bool:
        """An alternative that fails must leave nothing learnt."""
        trial = replace(self, sizes=dict(self.sizes))
        if fits := trial.fits(value, stated):
            self.sizes = trial.sizes
        return fits

    def _is_array(self, value: Json, cell: ast.expr, dimensions: list[ast.expr]) -> bool:
        head, limit = _split(cell)
        name = "int" if limit else ast.unparse(head)
        match value:
            case {"objects": list(items)} if name == "label":
                return self._has_shape([len(items)], dimensions)
            case {"array": str(key)}:
                array = self.arrays[key]
            case _:
                return False
        if array.dtype.kind not in _DTYPE_KINDS[name] or array.ndim != len(dimensions):
            return False
        if name == "float" and np.isnan(array).any():
            return False
        ends = [int(array.min()), int(array.max())] if limit and array.size else []
        within = all(self.fits(end, cell) for end in ends)
        return within and self._has_shape(array.shape, dimensions)

    def _has_shape(self, shape: Sequence[int], dimensions: list[ast.expr]) -> bool:
        return self._agree([(size, size) for size in shape], dimensions)

    def _agree(self, found: Sequence[Bounds], dimensions: list[ast.expr]) -> bool:
        for (least, most), dimension in zip(found, dimensions, strict=False):
            if isinstance(dimension, ast.Name):
                low, high = self.sizes.get(dimension.id, _UNKNOWN)
            else:
                low = high = ast.literal_eval(dimension)
            low, high = max(low, least), min(high, most)
            if low > high:
                return False
            if isinstance(dimension, ast.Name) and dimension.id != "_":
                self.sizes[dimension.id] = low, high
        return True


@functools.cache
def _parsed(stated: str) -> ast.expr:
    return ast.parse(stated, mode="eval").body


def _split(stated: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """What stands before the last brackets, and what stands in them."""
    if not isinstance(stated, ast.Subscript):
        return stated, []
    return stated.value, getattr(stated.slice, "elts", [stated.slice])
