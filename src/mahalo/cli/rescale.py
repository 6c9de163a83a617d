"""`mahalo rescale`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from mahalo import Gaussian, fit
from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note
from mahalo.display import listed
from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.table import Result, is_among, write_rows


def rescale(
    files: flags.Files,
    output: flags.Output,
    reading: ReadOptions,
    family: flags.Family = "full",
    origin: flags.Origin = "mean",
    rotation: flags.Rotation = "zca",
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Whiten by the spread within these classes.")
    ] = None,
    robust: Annotated[bool, Option("--robust", help="Fit so that outliers do not pull.")] = False,
    warp: Annotated[
        bool,
        Option("--warp", help="First bend skewed columns toward a logarithm, where that pays."),
    ] = False,
    ddof: flags.Ddof = 0,
    shrinkage: flags.Shrinkage = None,
    missing: flags.Missing = None,
    save: flags.Save = None,
    json: flags.Json = False,
) -> None:
    """Fit a Gaussian, and write the rows in its coordinates."""
    check_targets(files, output, save, json)
    data = read(files, reading.labelled_by(label), full=robust or family in ("full", "auto"))
    centre = flags.parse_origin(origin, data.width)
    gaussian = fit(
        data,
        family,
        centre,
        rotation,
        groups=data.label,
        ddof=ddof,
        shrinkage=shrinkage,
        missing=missing,
        robust=robust,
        warp=warp,
    )
    if warp:
        note(
            "\n  ".join(["Warped:", *listed(gaussian.warps)]) if gaussian.warps else "No warp pays."
        )
    # First, since the output may replace the input, and only the model can bring that back.
    data.save(gaussian, save)
    write_coordinates(gaussian, data, output, json=json)


def write_coordinates(
    gaussian: Gaussian, data: Data, output: Path, *, inverse: bool = False, json: bool = False
) -> None:
    """Write the rows in a Gaussian's coordinates, or back in their own, and say what was done."""
    convert = gaussian.inverse_transform if inverse else gaussian.transform
    emptied = 0

    def job(batch: Batch) -> Result:
        nonlocal emptied
        values = convert(data.chunk(batch, named=False))
        if (gaps := np.isnan(values)).any():
            emptied += int((gaps > np.isnan(batch.values)).any(axis=1).sum())
        if emptied and is_among(output, data.table.paths):
            raise DataError(
                f"Rows with a missing cell have no coordinates, so writing over {output} would "
                "lose their other measurements. Give the output another name."
            )
        return Result(values)

    names = None
    if gaussian._coordinates.names != gaussian.columns:
        names = gaussian.columns if inverse else gaussian._coordinates.names
    write_rows(output, data.table, job, names)
    if emptied:
        note(
            f"Note: rows with a missing cell ({emptied:,}) have no coordinates, so their "
            "measurements are empty in the output. A diagonal family keeps each observed cell."
        )
    how = "back from" if inverse else "in"
    note(f"Wrote {output}, {how} {gaussian.family} coordinates ({gaussian.rotation}).")
    if json:
        data.say_json(
            output=str(output),
            family=gaussian.family,
            rotation=gaussian.rotation,
            warps=gaussian.warps,
        )
