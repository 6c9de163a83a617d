"""The arguments and flags that commands share."""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from mahalo.errors import DataError
from mahalo.files.formats import STANDARD_STREAM
from mahalo.files.options import ReadOptions

Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        readable=False,
        help="Tables (CSV, Excel, Parquet, Arrow, SPSS, Stata, SAS, ARFF, MATLAB, .npy) or images "
        "with the same columns; a folder of Parquet parts; - for standard input.",
    ),
]
OUTPUT = Option(
    "--output", "-o", help="Where to write; the extension picks the format. - for standard output."
)
Output = Annotated[Path, OUTPUT]
OptionalOutput = Annotated[Path | None, OUTPUT]
LABEL = Option(metavar="COLUMN", help="The column that names each row's class.")
Label = Annotated[str | None, LABEL]
By = Annotated[str | None, Option(metavar="COLUMN", help="Judge each row within its group.")]
Top = Annotated[int, Option(min=0, help="How many of the worst rows to list.")]
DropMissing = Annotated[
    Literal["drop"] | None, Option(help="Drop incomplete rows however many they are.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Save = Annotated[Path | None, Option(metavar="MODEL", help="Save the model for `mahalo apply`.")]
Family = Annotated[
    Literal["full", "diagonal", "spherical", "low-rank", "auto"],
    Option(help="Shape of the covariance; auto chooses among the first three by BIC."),
]
Rank = Annotated[
    int | None, Option(min=0, help="How many axes the low-rank family has. Default: from the data.")
]
Ridge = Annotated[float, Option(min=0, help="Add this to each variance, in the data's units.")]
Origin = Annotated[str, Option(help="'mean', a number, or a number for each column: 1,2,3.")]
Rotation = Annotated[
    Literal["zca", "zca-cor", "pca", "pca-cor", "cholesky"] | None,
    Option(help="Which of the equally white coordinate systems. Default: zca, or pca to reduce."),
]
Ddof = Annotated[int, Option(min=0, help="The covariance's divisor is the rows less this.")]
Shrinkage = Annotated[
    float | None,
    Option(min=0, max=1, help="Shrink correlations by this share. Default: only for few rows."),
]
Missing = Annotated[
    Literal["drop", "em"] | None,
    Option(help="Drop incomplete rows however many they are, or estimate with them by EM."),
]


def _flag(kind: Any, *names: str, **settings: Any) -> Any:
    return Annotated[kind, Option(*names, show_default=False, **settings)]


_READING_FLAGS = {
    "columns": _flag(list[str] | None, metavar="A,B", help="Use these columns and no others."),
    "exclude": _flag(list[str] | None, metavar="A,B", help="Leave these columns out of the fit."),
    "weights": _flag(
        str | None, metavar="COLUMN", help="How many rows each row stands for, or its share."
    ),
    "patch": _flag(int | None, metavar="N", help="Cut images into patches of N by N pixels."),
    "na": _flag(
        list[str] | None,
        metavar="CODE",
        help="A code for missing, such as -9 or age=99, or 'none'. May be repeated.",
    ),
    "separator": _flag(str | None, help="One character, 'tab' or 'space'."),
    "decimal": _flag(str | None, help="The decimal mark: . or ,"),
    "encoding": _flag(str | None, help="The text encoding, such as utf-8 or windows-1252."),
    "skip": _flag(int | None, metavar="N", help="The number of lines above the header."),
    "header": _flag(bool | None, "--header/--no-header", help="Whether the first row is names."),
    "ignore_lines": _flag(
        list[int] | None,
        "--ignore-line",
        metavar="N",
        help="Leave out this line, such as units or totals. May be repeated.",
    ),
    "keep_totals": _flag(
        bool | None, "--keep-totals", help="Take rows that look like totals as data."
    ),
    "sheet": _flag(str | None, help="A workbook's sheet, or a .mat file's variable."),
}


def with_reading_flags(command: Callable[..., None], weighted: bool) -> Callable[..., None]:
    """Replace a command's `reading: ReadOptions` parameter with the flags that make one."""
    offered = {name: flag for name, flag in _READING_FLAGS.items() if weighted or name != "weights"}

    @wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in offered}
        given: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in flags.items()
            if value is not None
        }
        command(reading=ReadOptions(**given), **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in offered.items()
    ]
    run.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return run


def is_standard_output(output: Path | None) -> bool:
    """Whether the rows go where the printed result otherwise would."""
    return str(output) == STANDARD_STREAM


def parse_origin(text: str, width: int) -> Literal["mean"] | float | list[float]:
    """Read an --origin for `width` columns."""
    if text.strip().lower() == "mean":
        return "mean"
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, width) or not all(map(math.isfinite, numbers)):
        raise DataError(
            f"--origin takes 'mean', one number such as 0.5, or {width:,} numbers with commas "
            f"between them, not {text!r}."
        )
    return numbers[0] if len(numbers) == 1 else numbers
