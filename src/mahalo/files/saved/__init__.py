"""Saved models: one `.npz` of plain arrays and a JSON header. Nothing in it is ever executed."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np

from mahalo.errors import DataError, quietly
from mahalo.files.atomic import replacing
from mahalo.files.saved import format1, parts
from mahalo.model.coordinates import check_reduction
from mahalo.model.gaussian import Gaussian
from mahalo.model.gaussian_stack import GaussianStack
from mahalo.model.mixture import Mixture
from mahalo.rows import Table
from mahalo.tasks.outliers import OutlierModel

Model: TypeAlias = Gaussian | GaussianStack | Mixture | OutlierModel

FORMAT_VERSION = 2
_MOST_BYTES = 16 << 30


@runtime_checkable
class Saveable(Protocol):
    """An estimator whose whole work one model can repeat."""

    def _to_save(self) -> Model: ...


def save(model: Model | Saveable, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, replacing any that is there in one step.

    Parameters
    ----------
    model : Gaussian, GaussianStack, Mixture, OutlierModel or fitted Rescaler
        A `Rescaler` is saved as its `gaussian_`, which transforms rows alike.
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
    Gaussian, GaussianStack, Mixture or OutlierModel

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
        hint = " Save its .model." if hasattr(model, "model") else ""
        raise DataError(
            f"Only a Gaussian, a stack, a Mixture, an outlier model or a Rescaler can be saved, "
            f"not a {type(model).__name__}.{hint}"
        )
    records, arrays = parts.take_apart(model)
    header = {"format": "mahalo", "version": FORMAT_VERSION, "parts": records, "reading": reading}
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
                    records, arrays = (
                        format1.migrate(header, archive)
                        if header["version"] == 1
                        else (header["parts"], archive)
                    )
                    return _tried(parts.put_together(records, arrays)), dict(header["reading"])
        # Damage can surface as nearly any error of zipfile, zlib, NumPy or json.
        except Exception as error:
            raise DataError(
                f"{str(path)!r} is not a mahalo model, or is damaged. Fit and save it again."
            ) from error
    raise DataError(
        f"{str(path)!r} was saved by a newer mahalo, in format {header['version']}; this one "
        f"reads up to format {FORMAT_VERSION}. Upgrade mahalo to open it."
    )


def _tried(model: object) -> Model:
    """Apply the model to one row, which fails if its parts do not fit each other."""
    with quietly(), np.errstate(all="ignore"):
        if isinstance(model, Gaussian):
            model.logpdf(_row(model.columns, len(model.mean)))
            if model._coordinates.vectors is None:
                own = model._coordinates
                check_reduction(own.rotation, own.leading, own.power, len(model.mean))
        elif isinstance(model, GaussianStack):
            model.logpdf(model.means)
        elif isinstance(model, Mixture):
            model.predict(_row(model.columns, len(model._first.mean)))
        elif isinstance(model, OutlierModel) and 0 < model.alpha < 1 and model._tests:
            for test in model._tests.values():
                test.verdicts(_row(model.columns, model._width), False, "ignore", explain=False)
        else:
            raise ValueError("not a model")
    return model


def _row(columns: tuple[str, ...] | None, width: int) -> Table:
    if columns is not None and len(set(columns)) != width:
        raise ValueError("the names do not fit the columns")
    return Table(np.zeros((1, width)), columns)
