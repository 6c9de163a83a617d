"""`mahalo describe`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mahalo import Gaussian, fit
from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.rescale import rows_to_fit
from mahalo.cli.terminal import say, say_table
from mahalo.display import counted
from mahalo.files.options import ReadOptions
from mahalo.rows import Table
from mahalo.rows.arrays import Floats

_MOST_ROWS_SHOWN, _MOST_COLUMNS_SHOWN = 20, 6
_WIDEST_DIAGONAL_MATRIX = 1000


@dataclass(frozen=True)
class _Ranged(Data):
    """Notes the ranges of the first columns as the fit reads them, which saves a pass."""

    _ends: dict[int, Floats] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Table]:
        for chunk in super().__iter__():
            if chunk.start not in self._ends:
                cells = np.ascontiguousarray(chunk.values[:, :_MOST_ROWS_SHOWN].T)
                cells = cells if chunk.weights is None else cells[:, chunk.weights > 0]
                ends = [pick.reduce(cells, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax)]
                self._ends[chunk.start] = np.array(ends)
            yield chunk

    def ranges(self) -> tuple[Floats, Floats]:
        for _ in () if self._ends else self:
            pass
        lows, highs = np.stack(list(self._ends.values()), axis=1)
        return np.fmin.reduce(lows), np.fmax.reduce(highs)


@flags.command(weighted=True)
@flags.family
@flags.rank
@flags.origin
@flags.ddof
@flags.shrinkage
@flags.ridge
@flags.missing
@flags.save
@flags.json
def describe(
    files: Sequence[Path],
    reading: ReadOptions,
    family: str,
    rank: int | None,
    origin: str,
    ddof: int,
    shrinkage: float | None,
    ridge: float,
    missing: str | None,
    save: Path | None,
    json: bool,
) -> None:
    """Print the columns' ranges, centres and correlations, and the Gaussian's axes and rank."""
    check_targets(files, model=save)
    data = read(files, reading, full=family in ("full", "auto"))
    data = data if json else _Ranged(data.table)
    centre = flags.parse_origin(origin, data.width)
    gaussian = fit(
        rows_to_fit(data, family),
        family,
        centre,
        ddof=ddof,
        shrinkage=shrinkage,
        missing=missing,
        rank=rank,
        ridge=ridge,
    )
    data.save(gaussian, save)
    if isinstance(data, _Ranged):
        _say_text(gaussian, data)
    else:
        _say_json(gaussian, data)


def _say_json(gaussian: Gaussian, data: Data) -> None:
    full, loadings = gaussian.family == "full", gaussian.loadings
    small = full or data.width <= _WIDEST_DIAGONAL_MATRIX
    data.say_json(
        rows_fitted=int(gaussian.count or 0),
        family=gaussian.family,
        mean=gaussian.mean,
        variances=gaussian._covariance.variances,
        covariance=gaussian.covariance if small else None,
        eigenvalues=gaussian.eigenvalues if small or loadings is None else None,
        axes=gaussian.eigenvectors.T if full else None,
        **({} if loadings is None else {"loadings": loadings.T}),
        rank=gaussian.rank,
        mass_within_one_deviation=gaussian.mass(1.0),
        shrinkage=gaussian.shrinkage,
    )


def _say_text(gaussian: Gaussian, data: _Ranged) -> None:
    names = data.table.columns[:_MOST_ROWS_SHOWN]
    say(
        f"A {gaussian.family} Gaussian of rank {gaussian.rank:,}, fitted to {gaussian.count:,.0f} "
        f"rows of {counted(data.width, 'column')}."
    )
    say(f"{100 * gaussian.mass(1.0):.3g}% of its mass is within one deviation of the centre.\n")
    deviations = gaussian._covariance.variances**0.5
    lines = zip(names, *data.ranges(), gaussian.mean, deviations, strict=False)
    say_table(["column", "lowest", "highest", "centre", "deviation"], lines)
    shown = min(data.width, _MOST_COLUMNS_SHOWN)
    if gaussian.family == "full":
        say()
        with np.errstate(all="ignore"):
            correlations = gaussian.covariance[:, :shown] / np.outer(deviations, deviations[:shown])
        say_table(
            ["correlation", *names[:shown]],
            (
                [name, *(f"{part:.3f}" if np.isfinite(part) else "-" for part in row)]
                for name, row in zip(names, correlations, strict=False)
            ),
        )
        say()
        covariances = zip(names, gaussian.covariance[:, :shown], strict=False)
        say_table(["covariance", *names[:shown]], ([name, *row] for name, row in covariances))
        say()
        axes = zip(names, gaussian.eigenvectors[:, :shown], strict=False)
        say_table(
            ["axis", *(str(number + 1) for number in range(shown))],
            [
                ["(deviation)", *gaussian.eigenvalues[:shown] ** 0.5],
                *([name, *(f"{part:.3f}" for part in row)] for name, row in axes),
            ],
        )
    if (loadings := gaussian.loadings) is not None:
        _say_axes(names, loadings / gaussian._covariance.deviations[:, None], gaussian.rank)
    if data.width > (shown if gaussian.family == "full" else len(names)):
        say(f"\nThe tables are cut short; --json gives all {data.width:,} columns.")


def _say_axes(names: Sequence[str], correlations: Floats, rank: int) -> None:
    """`correlations` has a row for each column, and a column for each axis."""
    shares = (correlations**2).sum(axis=0) / max(rank, 1)
    say(
        f"\nAxes: {len(shares):,}, which hold {shares.sum():.2%} of the scaled columns' variance."
        + " The table gives each column's correlation with them.\n" * bool(len(shares))
    )
    if shown := min(len(shares), _MOST_COLUMNS_SHOWN):
        rows = zip(names, correlations[:, :shown], strict=False)
        say_table(
            ["axis", *(str(number + 1) for number in range(shown))],
            [
                ["(share)", *(f"{share:.2%}" for share in shares[:shown])],
                *([name, *(f"{part:.3f}" for part in row)] for name, row in rows),
            ],
        )
