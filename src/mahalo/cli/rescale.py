"""`mahalo rescale`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from click import Choice, option

from mahalo import Gaussian, fit
from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note
from mahalo.covariance import ROTATIONS
from mahalo.display import listed
from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.table import Result, is_among, write_rows
from mahalo.model.coordinates import check_reduction, usual_rotation
from mahalo.rows import Rows, threads
from mahalo.tasks.fit import family_named


@flags.command(weighted=True)
@flags.output(required=True)
@flags.family
@flags.rank
@flags.origin
@option(
    "--rotation",
    type=Choice(ROTATIONS),
    help="Which of the equally white coordinate systems. Default: zca, or pca to reduce.",
)
@option(
    "--components",
    type=float,
    metavar="N",
    help="Keep so many leading axes or, if under 1, that share of the variance.",
)
@option(
    "--power",
    type=flags.SHARE,
    default=1.0,
    help="Whiten partly: 0 only centres and turns, and 1 whitens.",
)
@flags.label(help="Whiten by the spread within these classes.")
@flags.switch("--robust", help="Fit so that outliers do not pull.")
@flags.switch("--warp", help="First bend skewed columns toward a logarithm, where that pays.")
@flags.ddof
@flags.shrinkage
@flags.ridge
@flags.missing
@flags.save
@flags.json
def rescale(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path,
    family: str,
    rank: int | None,
    origin: str,
    rotation: str | None,
    components: float | None,
    power: float,
    label: str | None,
    robust: bool,
    warp: bool,
    ddof: int,
    shrinkage: float | None,
    ridge: float,
    missing: str | None,
    save: Path | None,
    json: bool,
) -> None:
    """Fit a Gaussian, and write the rows in its coordinates."""
    check_targets(files, output, save, json)
    data = read(files, reading.labelled_by(label), full=robust or family in ("full", "auto"))
    centre = flags.parse_origin(origin, data.width)
    turn = rotation or usual_rotation(components)
    if components is not None and components.is_integer():
        components = int(components)
    check_reduction(turn, components, power, data.width)
    gaussian = fit(
        rows_to_fit(data, family),
        family,
        centre,
        groups=data.label,
        ddof=ddof,
        shrinkage=shrinkage,
        missing=missing,
        robust=robust,
        warp=warp,
        rank=rank,
        ridge=ridge,
    ).with_rotation(turn, n_components=components, power=power)
    _refuse_loss(gaussian, data, output)
    if warp:
        note(
            "\n  ".join(["Warped:", *listed(gaussian.warps)]) if gaussian.warps else "No warp pays."
        )
    # First, since the output may replace the input, and only the model can bring that back.
    data.save(gaussian, save)
    write_coordinates(gaussian, data, output, json=json)


def rows_to_fit(data: Data, family: str) -> Data | Rows:
    """A family that takes several passes is spared reading a small file again for each."""
    return data.rows() if family_named(family, None).rereads else data


def _refuse_loss(gaussian: Gaussian, data: Data, output: Path) -> None:
    if gaussian.n_components < data.width and is_among(output, data.table.paths):
        raise DataError(
            f"A reduction cannot be undone, so writing over {output} would lose measurements. "
            "Give the output another name."
        )


def write_coordinates(
    gaussian: Gaussian, data: Data, output: Path, *, inverse: bool = False, json: bool = False
) -> None:
    """Write the rows in a Gaussian's coordinates, or back in their own, and say what was done."""
    _refuse_loss(gaussian, data, output)
    convert = gaussian.inverse_transform if inverse else gaussian.transform
    emptied = 0

    def job(batch: Batch) -> Result:
        nonlocal emptied
        values = convert(data.chunk(batch, named=False))
        if (gaps := np.isnan(values)).any():
            # A missing cell either stays alone or takes all of its row with it.
            emptied += int((gaps.all(axis=1) & ~np.isnan(batch.values).all(axis=1)).sum())
        if emptied and is_among(output, data.table.paths):
            raise DataError(
                f"Rows with a missing cell have no coordinates, so writing over {output} would "
                "lose their other measurements. Give the output another name."
            )
        return Result(values)

    names = None
    if gaussian._coordinates.names != gaussian.columns:
        names = gaussian.columns if inverse else gaussian._coordinates.names
    # After each batch's product, BLAS's threads would spin on the cores that spell its numbers.
    with threads.single_threaded_blas():
        write_rows(output, data.table, job, names)
    if emptied:
        note(
            f"Note: rows with a missing cell ({emptied:,}) have no coordinates, so their "
            "measurements are empty in the output. A diagonal family keeps each observed cell."
        )
    how = "back from" if inverse else "in"
    count, power = gaussian.n_components, gaussian._coordinates.power
    which = f"{count:,} of {len(gaussian.mean):,} " * (count < len(gaussian.mean))
    partly = f", power {power:g}" * (power != 1)
    note(
        f"Wrote {output}, {how} {which}{gaussian.family} coordinates ({gaussian.rotation}{partly})."
    )
    if json:
        data.say_json(
            output=str(output),
            family=gaussian.family,
            rotation=gaussian.rotation,
            components=count,
            power=power,
            warps=gaussian.warps,
        )
