"""Saved models: one `.npz` of plain arrays and a JSON header. Nothing in it is ever executed."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from mahalo.errors import DataError, quietly
from mahalo.files.atomic import replacing
from mahalo.files.saved import format1, format2, parts
from mahalo.files.saved.checking import Json, Mismatch
from mahalo.model.coordinates import check_reduction
from mahalo.model.gaussian import Gaussian
from mahalo.model.gaussian_stack import GaussianStack
from mahalo.model.mixture import Mixture
from mahalo.moments.moments import Moments
from mahalo.persistence import STATEMENTS
from mahalo.rows import Table
from mahalo.rows.arrays import AnyArray
from mahalo.tasks.cells.filling import Filler
from mahalo.tasks.cells.judge import Judge
from mahalo.tasks.cells.model import CellModel
from mahalo.tasks.outliers import OutlierModel

Model: TypeAlias = Gaussian | GaussianStack | Mixture | OutlierModel | CellModel | Moments

FORMAT_VERSION = 3
_MOST_BYTES = 16 << 30


@runtime_checkable
class Saveable(Protocol):
    """An estimator whose whole work one model can repeat."""

    def _to_save(self) -> Model: ...


def save(model: Model | Saveable, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, replacing any that is there in one step.

    Parameters
    ----------
    model : Gaussian, GaussianStack, Mixture, OutlierModel, CellModel, Moments or a fitted estimator
        An estimator is saved as the model that does its work, which needs no scikit-learn to
        load: its `model_` or `mixture_` or, for a `Rescaler`, its `gaussian_`.
    path : str or path

    Examples
    --------
    >>> mahalo.save(mahalo.Gaussian([1, 2], [4, 9]), "model.npz")
    """
    write(model._to_save() if isinstance(model, Saveable) else model, path, {})


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `save` or a command's `--save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Gaussian, GaussianStack, Mixture, OutlierModel, CellModel or Moments

    Examples
    --------
    >>> mahalo.save(mahalo.Gaussian([1, 2], [4, 9]), "model.npz")
    >>> mahalo.load("model.npz").mean
    array([1., 2.])
    """
    return read(path)[0]


def write(model: Model, path: str | os.PathLike[str], reading: Mapping[str, object]) -> None:
    """`reading` records how a command read its file, so that `mahalo apply` can do the same."""
    if not isinstance(model, Model):
        kind, hint = type(model).__name__, " Save its .model." * hasattr(model, "model")
        raise DataError(f"Only a model, Moments or an estimator can be saved, not a {kind}.{hint}")
    records, arrays = parts.take_apart(model)
    header = {"format": "mahalo", "version": FORMAT_VERSION, "parts": records}
    header |= {"shapes": _shapes(arrays), "reading": reading}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())


def read(path: str | os.PathLike[str]) -> tuple[Model, dict[str, object]]:
    """A saved model, and how its data was read."""
    with Path(path).open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes())
                size = sum(entry.file_size for entry in archive.zip.infolist())
                if header["format"] != "mahalo" or size > _MOST_BYTES:
                    raise ValueError("not a model")
                if header["version"] <= FORMAT_VERSION:
                    arrays = {key: archive[key] for key in archive if key != "header"}
                    return _tried(_model(header, arrays)), dict(header["reading"])
        # Damage can surface as nearly any error of zipfile, zlib, NumPy or json.
        except Exception as error:
            raise DataError(
                f"{str(path)!r} is not a mahalo model, or is damaged. Fit and save it again."
            ) from error
    raise DataError(
        f"{str(path)!r} was saved by a newer mahalo, in format {header['version']}; this one "
        f"reads up to format {FORMAT_VERSION}. Upgrade mahalo to open it."
    )


def _shapes(arrays: Mapping[str, AnyArray]) -> dict[str, list[int]]:
    """The header lists these, as some arrays have a length that no other array shares."""
    return {key: list(array.shape) for key, array in arrays.items()}


def _model(header: Json, arrays: Mapping[str, AnyArray]) -> object:
    if header["version"] == FORMAT_VERSION:
        if header["shapes"] != _shapes(arrays):
            raise Mismatch("The arrays are not those that were saved.")
        return parts.put_together(header["parts"], arrays, STATEMENTS)
    is_first = header["version"] == 1
    records, arrays = format1.migrate(header, arrays) if is_first else (header["parts"], arrays)
    records, statements = format2.migrate(records)
    return parts.put_together(records, arrays, statements)


def _tried(model: object) -> Model:
    """Apply the model to one row, which finds values that make no sense though their types do."""
    if not isinstance(model, Model):
        raise ValueError("not a model")
    with quietly(), np.errstate(all="ignore"):
        if isinstance(model, Gaussian):
            model.logpdf(_row(model.columns, len(model.mean)))
            if model._coordinates.vectors is None:
                own = model._coordinates
                check_reduction(own.rotation, own.leading, own.power, len(model.mean))
        elif isinstance(model, GaussianStack):
            model.logpdf(model.means)
        elif isinstance(model, Mixture):
            model.predict(_row(model.columns, model._width))
        elif isinstance(model, CellModel):
            row = _row(model.columns, model._width).with_schema(model._schema)
            Judge(model)(row), Filler(model).expected(row.with_values(row.values * np.nan))
        elif isinstance(model, OutlierModel):
            if not (0 < model.alpha < 1 and model._tests):
                raise ValueError("no test at a level")
            for test in model._tests.values():
                test.verdicts(_row(model.columns, model._width), False, "ignore", explain=False)
    return model


def _row(columns: tuple[str, ...] | None, width: int) -> Table:
    if columns is not None and len(set(columns)) != width:
        raise ValueError("the names do not fit the columns")
    return Table(np.zeros((1, width)), columns)
