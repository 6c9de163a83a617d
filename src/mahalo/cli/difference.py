"""`mahalo difference`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from click import option

import mahalo
from mahalo.cli import flags
from mahalo.cli.data import Data, check_figure, read
from mahalo.cli.terminal import note, say, say_json
from mahalo.errors import DataError
from mahalo.files.atomic import replacing
from mahalo.files.layout.columns import DATES, EMPTY, IDENTIFIER, NO_VALUES
from mahalo.files.options import ReadOptions
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import EPSILON
from mahalo.rows.sources.view import View, selected
from mahalo.tasks.difference import Difference

# Bad input has the status 1, and a bad flag 2.
CHANGED_STATUS = 3


@flags.command(categories="all")
@flags.labels("--by", help="Compare the groups that this column names. Several columns combine.")
@option("--alpha", type=float, default=0.05, help="The chance of any false alarm.")
@flags.switch("--fail", help=f"Exit with status {CHANGED_STATUS} if they differ.")
@option("--plot", type=flags.PATH, help="Draw the changed columns, as .png, .svg or .pdf.")
@flags.json
def difference(
    files: Sequence[Path],
    reading: ReadOptions,
    by: str | None,
    alpha: float,
    fail: bool,
    plot: Path | None,
    json: bool,
) -> None:
    """Say whether two files, OLD and NEW, or the groups of --by differ, and in which columns."""
    if plot:
        check_figure(plot, files)
    if by:
        data = read(files, reading.labelled_by(by), full=True)
        found = mahalo.difference(data.rows(), by=by, categories=data.categories, alpha=alpha)
    elif len(files) == 2:
        found = difference_of([read([path], reading, full=True) for path in files], alpha)
    else:
        raise DataError("Name two files, OLD and NEW, or a column of groups with --by.")
    if json:
        say_json(_as_json(found))
    else:
        say(str(found))
    if plot:
        _draw(found, plot)
    if fail and found.differs:
        sys.stdout.flush()
        sys.exit(CHANGED_STATUS)


def difference_of(sides: Sequence[Data], alpha: float = 0.05) -> Difference:
    """From the first of two tables to the second."""
    old, new = _with_categories(sides[0], sides[1]), _with_categories(sides[1], sides[0])
    tables = _beside(old, new), _beside(new, old)
    both = set(tables[0].columns or ()) & set(tables[1].columns or ())
    categories = [name for name in {*old.categories, *new.categories} if name in both]
    return mahalo.difference(*tables, categories=categories, alpha=alpha)


def _with_categories(own: Data, other: Data) -> Data:
    """A category of one file is one in the other too, though in few rows it may look like text."""
    paths, reading = own.table.paths, own.table.options
    missed = [name for name in other.categories if own.table.left_out.get(name, EMPTY) != EMPTY]
    if not missed or any(map(flags.is_standard_output, paths)):
        return own
    return read(paths, replace(reading, categories=(*reading.categories, *missed)), full=True)


def _beside(own: Data, other: Data) -> Rows:
    """A file's rows, with the columns that are empty in it alone, and without those that the
    other file shows to be identifiers or dates.
    """
    left_out, rows = own.table.left_out, own.rows()
    empty = [name for name in other.table.columns if left_out.get(name) in (EMPTY, NO_VALUES)]
    reasons = [other.table.left_out.get(name) for name in own.table.columns]
    kept = np.flatnonzero([reason not in (IDENTIFIER, DATES) for reason in reasons])
    rows = selected(rows, kept) if len(kept) else rows
    if not empty:
        return rows
    names = (*(rows.columns or ()), *empty)

    def widened(table: Table) -> Table:
        cells = np.column_stack([table.to_host(), np.full((table.count, len(empty)), np.nan)])
        precision = np.append(table.precision, np.full(len(empty), EPSILON))
        return Table(cells, names, start=table.start, precision=precision, schema=table.schema)

    return View(rows, widened, len(names), names, rows.schema)


def _as_json(found: Difference) -> dict[str, object]:
    result: dict[str, object] = {
        "rows": sum(found.counts),
        "columns": found._samples.names if found._samples else (),
        **{name: getattr(found, name) for name in ("groups", "counts", "differs", "p_value")},
        **{name: getattr(found, name) for name in ("alpha", "changed", "ranking", "distances")},
        "findings": [finding._json() for finding in found.findings],
        "box_m": found.box_m._asdict(),
    }
    if len(found.groups) == 2:
        result |= {n: getattr(found, n) for n in ("distance", "kl", "bhattacharyya", "frechet")}
        result |= {"interval": found.interval(), "hotelling": found.hotelling._asdict()}
    return result


def _draw(found: Difference, path: Path) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = mahalo.plots.changes(found).flat[0].figure
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=150)
    pyplot.close(figure)
    note(f"Drew the columns in {path}.")
