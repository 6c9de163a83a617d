"""`mahalo match`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from click import Choice, Context, IntRange, Parameter, option

import mahalo
from mahalo.cli import flags
from mahalo.cli.data import Data, check_figure, check_targets
from mahalo.cli.terminal import note, progress, say
from mahalo.display import counted
from mahalo.errors import DataError
from mahalo.files.atomic import replacing
from mahalo.files.layout.columns import CATEGORIES, TEXT, find_columns, split_names
from mahalo.files.options import ReadOptions
from mahalo.files.read.opening import open_source
from mahalo.files.read.table import InputTable, open_table
from mahalo.files.write.table import Result, write_rows
from mahalo.rows.arrays import Indices

_MOST_PLACES = 3
_JSON_KEYS = ("treated", "control", "distance", "unmatched", "tied", "incomplete", "optimal")


def _parse_calipers(
    context: Context, flag: Parameter, texts: Sequence[str]
) -> list[tuple[str, float]]:
    """Each one's column, which is empty for the distance, and its width."""
    parts = (text.rpartition("=") for text in texts)
    return [(name, flags.NOT_NEGATIVE(width, flag, context)) for name, _, width in parts]


@flags.command()
@flags.column("--treated", help="The column with 1, true or yes for a treated row.")
@option(
    "--controls",
    type=flags.PATH,
    metavar="OTHER",
    help="A file of controls, if every row of FILE is treated.",
)
@flags.column("--outcome", help="Keep this column out of the match, and estimate the effect on it.")
@flags.output()
@option("-k", type=IntRange(1), default=1, help="How many controls each treated row gets.")
@flags.switch("--replace", help="Let a control serve several treated rows.")
@option(
    "--caliper",
    multiple=True,
    metavar="[COLUMN=]WIDTH",
    callback=_parse_calipers,
    help="The greatest distance in a pair, or the greatest difference in a column: age=5.",
)
@option("--exact", multiple=True, metavar="A,B", help="Pair only rows that are equal in these.")
@option("--treated-value", metavar="VALUE", help="What marks a treated row, if not 1, true or yes.")
@option(
    "--missing",
    type=Choice(["drop", "indicator"]),
    help="Drop incomplete rows however many they are, or match on what is missing too.",
)
@option(
    "--plot",
    type=flags.PATH,
    metavar="FIGURE",
    help="Draw the balance as a .png, .svg or .pdf file.",
)
@flags.json
def match(
    files: Sequence[Path],
    reading: ReadOptions,
    treated: str | None,
    controls: Path | None,
    outcome: str | None,
    output: Path | None,
    k: int,
    replace: bool,
    caliper: list[tuple[str, float]],
    exact: Sequence[str],
    treated_value: str | None,
    missing: str | None,
    plot: Path | None,
    json: bool,
) -> None:
    """Pair treated rows with controls that are like them, and estimate the effect on --outcome."""
    if (treated is None) == (controls is None):
        raise DataError("Say which rows are treated, with either --treated or --controls.")
    files = [*files, controls] if controls else files
    check_targets(files, output, json=json)
    if plot:
        check_figure(plot, files)
    gated = [name for name, _ in caliper if name]
    table = _open(files, reading, [*filter(None, [treated, outcome]), *exact, *gated])
    source = table.sources[0]
    named, strata = (
        find_columns([treated] if treated else [], source),
        split_names(exact, source),
    )
    measured = find_columns([outcome] if outcome else [], source)
    widths = {find_columns([name], source)[0] if name else None: width for name, width in caliper}
    if len(widths) < len(caliper):
        raise DataError("--caliper is given twice for the distance, or for one column.")
    gated = [name for name in widths if name]
    chosen = split_names(reading.columns, source) or [
        name for name in table.names if name in table.measured or name in text_columns(table)
    ]
    chosen = [name for name in chosen if name not in split_names(reading.exclude, source)]
    frame = _frame(table, [*chosen, *named, *strata, *measured, *gated])
    marks = np.concatenate(
        [np.full(len(b.values), b.source is not table.sources[-1]) for b in table]
    )
    pairs = mahalo.match_pairs(
        frame,
        named[0] if named else marks,
        outcome=measured[0] if measured else None,
        k=k,
        replace=replace,
        caliper=dict(widths.items()),
        exclude=[name for name in gated if name not in chosen],
        exact=strata,
        columns=frame.columns if reading.columns else None,
        treated_value=treated_value,
        missing=missing,
    )
    unused = [
        name for name in table.names if name not in (*pairs.columns, *named, *strata, *measured)
    ]
    note(
        f"Read {counted(table.rows, 'row')}. Matched on {_listed(pairs.columns)}"
        + f", and exactly on {_listed(strata)}" * bool(strata)
        + f". Left out: {_listed(unused)}" * bool(unused)
        + "."
    )
    if not (reading.columns or reading.exclude or outcome):
        note(
            "Note: If one of those is an outcome, or was measured after the treatment, matching on "
            "it hides the effect. Name it with --outcome, or leave it out with --exclude."
        )
    for finding in pairs.findings:
        places = "; ".join(_places(table, finding.rows[:_MOST_PLACES]))
        more = " and more" * (finding.count > _MOST_PLACES)
        note(f"Note: Column {finding.columns[0]!r} is wild in {places}{more}.")
    if output:
        added = _added(pairs, replace)
        added = added if named else added.insert_column(0, pl.Series("treated", marks * 1))
        write_rows(
            output, table, lambda b: Result(added=added.slice(b.start, len(b.values)).to_dict())
        )
        note(f"Wrote {output}. Rows that are in no pair have weight 0.")
    if plot:
        _draw(pairs, plot)
    if json:
        effect = {name: getattr(pairs, name) for name in ("effect", "standard_error") if outcome}
        Data(table).say_json(
            columns=pairs.columns,
            exact=strata,
            output=output and str(output),
            **{name: getattr(pairs, name) for name in _JSON_KEYS},
            total_distance=pairs.distance.sum(),
            balance=[row._asdict() for row in pairs.balance],
            effective_controls=pairs.effective_controls,
            findings=[{**finding._json(), "rows": finding.rows} for finding in pairs.findings],
            **(
                {**effect, "outcome": pairs.outcome, "interval": pairs.interval()} if effect else {}
            ),
        )
    else:
        (note if flags.is_standard_output(output) else say)(str(pairs))


def text_columns(table: InputTable) -> list[str]:
    """The columns that are no measurements, but can be covariates."""
    kinds = (TEXT, CATEGORIES, "of type Boolean")
    return [name for name, reason in table.left_out.items() if reason.startswith(kinds)]


def _places(table: InputTable, rows: Indices) -> list[str]:
    return [
        b.where(row) for b in table for row in (rows - b.start).tolist() if 0 <= row < len(b.values)
    ]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


def _open(files: Sequence[Path], reading: ReadOptions, needed: list[str]) -> InputTable:
    """The reader takes --columns to be numbers, so exclude the others in its place."""
    exclude = reading.exclude
    if reading.columns and files[0].is_file():
        source = open_source(files[0], reading)
        wanted = split_names([*reading.columns, *needed], source)
        exclude += tuple(name for name in source.names if name not in wanted)
    reading = dataclasses.replace(reading, columns=(), exclude=exclude, text_suffices=True)
    table = open_table(files, reading, progress=progress)
    for remark in table.notes:
        note(f"Note: {remark}")
    return table


@dataclasses.dataclass(frozen=True)
class _TextColumn(Data):
    """Any column, read by the rules for labels."""

    name: str = ""

    @property
    def label(self) -> str:
        return self.name

    def cells(self) -> pl.Series:
        parts = (np.asarray(self.chunk(batch).labels).tolist() for batch in self.table)
        return pl.concat([pl.Series(self.name, part, pl.String) for part in parts])


def _frame(table: InputTable, names: list[str]) -> pl.DataFrame:
    values = dict(zip(table.columns, table.in_memory()[0].T, strict=True))
    return pl.DataFrame(
        {
            entry: values[entry] if entry in values else _TextColumn(table, name=entry).cells()
            for name in dict.fromkeys(names)
            for entry in (table.sources[0].entries(name) if name in table.measured else [name])
        }
    )


def _added(pairs: "mahalo.Pairs", reuse: bool) -> pl.DataFrame:
    """Each row's pair (or pairs, as in 3|17), its weight, and its mean distance to its matches."""
    numbers = np.unique(pairs.treated, return_inverse=True)[1] + 1
    links = pl.DataFrame(
        {
            "row": np.concatenate([pairs.treated, pairs.control]),
            "pair": np.tile(numbers, 2),
            "distance": np.tile(pairs.distance, 2),
        }
    )
    pair = pl.col("pair").unique().sort()
    by_row = links.group_by("row").agg(
        pair.cast(pl.String).str.join("|") if reuse else pair.first(), pl.col("distance").mean()
    )
    rows = pl.DataFrame({"row": np.arange(len(pairs.weights)), "weight": pairs.weights})
    joined = rows.join(by_row, "row", "left", maintain_order="left")
    return joined.select("pair", "weight", "distance")


def _draw(pairs: "mahalo.Pairs", path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, min(1.6 + 0.25 * len(pairs.balance), 9)), layout="constrained")
    mahalo.plots.balance(pairs, ax=figure.subplots())
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=170)
    note(f"Drew the balance in {path}.")
