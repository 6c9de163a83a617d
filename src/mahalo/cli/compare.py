"""`mahalo compare`."""

from collections.abc import Sequence
from pathlib import Path

from click import option

import mahalo
from mahalo.cli import flags
from mahalo.cli.data import read
from mahalo.cli.terminal import note, say, say_table
from mahalo.files.options import ReadOptions
from mahalo.rows import as_rows
from mahalo.tasks.classify.validation import NEIGHBOURS, neighbour_accuracies


@flags.command(weighted=True)
@option(
    "--origin",
    multiple=True,
    default=("mean", "0"),
    help="'mean', a number, or one for each column. May be repeated.",
)
@flags.label(help="Also test how well near rows predict this column.")
@flags.missing
@flags.json
def compare(
    files: Sequence[Path],
    reading: ReadOptions,
    origin: Sequence[str],
    label: str | None,
    missing: str | None,
    json: bool,
) -> None:
    """Print what each rescaling costs, which is best, and which columns need a logarithm."""
    if len(files) > 1:
        note("Note: These files are pooled. To compare two with each other: mahalo difference.")
    data = read(files, reading.labelled_by(label), full=True)
    origins = [flags.parse_origin(text, data.width) for text in origin]
    comparison = mahalo.compare(data, origins, missing=missing, warp=True)
    accuracies = neighbour_accuracies(as_rows(data)) if label else None
    if json:
        data.say_json(
            columns=comparison.columns,
            rows_fitted=int(comparison.count),
            matches=[match._asdict() for match in comparison.matches],
            recommended=comparison.recommended,
            recommended_origin=comparison.recommended_origin,
            low_rank={"axes": comparison.axes, "match": comparison.match("low-rank")},
            warps=comparison.warps,
            warp_saving=comparison.warp_saving,
            **({"accuracies": accuracies} if accuracies else {}),
        )
        return
    say(str(comparison))
    if comparison.warps:
        say("`mahalo rescale --warp` applies these warps.")
    if accuracies:
        say(
            f"\nDescribing the data is not predicting {data.label}. This is the cross-validated "
            f"accuracy of a vote among the {NEIGHBOURS} nearest rows, after each rescaling:\n"
        )
        say_table(["rescaling", "accuracy"], ((name, f"{v:.3f}") for name, v in accuracies.items()))
