"""The arguments and flags that commands share."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, Literal

import click
from click import Choice, FloatRange, IntRange, Option, option

from mahalo.cli.terminal import reporting
from mahalo.covariance import EVERY_FAMILY
from mahalo.errors import DataError
from mahalo.files.formats import STANDARD_STREAM
from mahalo.files.options import ReadOptions

PATH = click.Path(path_type=Path, readable=False)
SHARE, NOT_NEGATIVE = FloatRange(0, 1), FloatRange(0)

switch = partial(option, is_flag=True)
column = partial(option, metavar="COLUMN")
output = partial(
    option,
    "--output",
    "-o",
    type=PATH,
    help="Where to write; the extension picks the format. - for standard output.",
)
# The command gets "a,b" for a flag that is given twice, as it does for --by a,b.
labels = partial(column, multiple=True, callback=lambda _, __, names: ",".join(names) or None)
label = partial(labels, "--label", help="The column, or columns, that name each row's class.")
by = labels("--by", help="Judge each row within its group. Several columns combine.")
top = option("--top", type=IntRange(0), default=10, help="How many of the worst rows to list.")
json = switch("--json", help="Print the result as JSON.")
save = option("--save", type=PATH, metavar="MODEL", help="Save the model for `mahalo apply`.")
ordered = switch("--ordered", help="The rows are in time order: allow for that, and list episodes.")
contributions = switch(
    "--contributions", help="With -o: add each column's part of the squared distance."
)
family = option(
    "--family",
    type=Choice([*EVERY_FAMILY, "auto"]),
    default="full",
    help="Shape of the covariance; auto chooses among the first three by BIC.",
)
rank = option(
    "--rank",
    type=IntRange(0),
    help="How many axes the low-rank family has. Default: from the data.",
)
ridge = option(
    "--ridge",
    type=NOT_NEGATIVE,
    default=0.0,
    help="Add this to each variance, in the data's units.",
)
origin = option(
    "--origin", default="mean", help="'mean', a number, or a number for each column: 1,2,3."
)
ddof = option(
    "--ddof", type=IntRange(0), default=0, help="The covariance's divisor is the rows less this."
)
shrinkage = option(
    "--shrinkage", type=SHARE, help="Shrink correlations by this share. Default: only for few rows."
)
missing = option(
    "--missing",
    type=Choice(["drop", "em"]),
    help="Drop incomplete rows however many they are, or estimate with them by EM.",
)
drop_missing = option(
    "--missing", type=Choice(["drop"]), help="Drop incomplete rows however many they are."
)

_FILES = click.Argument(["files"], metavar="FILE...", nargs=-1, required=True, type=PATH)
_ABOUT_FILES = (
    "FILE is a table (CSV, Excel, Parquet, Arrow, SPSS, Stata, SAS, ARFF, MATLAB, .npy), an image, "
    "a folder of Parquet parts, or - for standard input. Several must have the same columns."
)
_READING_FLAGS = (
    Option(["--columns"], multiple=True, metavar="A,B", help="Use these columns and no others."),
    Option(["--exclude"], multiple=True, metavar="A,B", help="Leave these columns out of the fit."),
    Option(
        ["--categories"],
        multiple=True,
        metavar="A,B",
        help="Take these columns as categories, even if their cells are numbers.",
    ),
    Option(
        ["--weights"], metavar="COLUMN", help="How many rows each row stands for, or its share."
    ),
    Option(["--patch"], type=int, metavar="N", help="Cut images into patches of N by N pixels."),
    Option(
        ["--na"],
        multiple=True,
        metavar="CODE",
        help="A code for missing, such as -9 or age=99, or 'none'. May be repeated.",
    ),
    Option(["--separator"], help="One character, 'tab' or 'space'."),
    Option(["--decimal"], help="The decimal mark: . or ,"),
    Option(["--encoding"], help="The text encoding, such as utf-8 or windows-1252."),
    Option(["--skip"], type=int, metavar="N", help="The number of lines above the header."),
    Option(["--header/--no-header"], default=None, help="Whether the first row is names."),
    Option(
        ["--ignore-line", "ignore_lines"],
        type=int,
        multiple=True,
        metavar="N",
        help="Leave out this line, such as units or totals. May be repeated.",
    ),
    Option(["--keep-totals"], is_flag=True, help="Take rows that look like totals as data."),
    Option(["--sheet"], help="A workbook's sheet, or a .mat file's variable."),
)


class _Command(click.Command):
    """Refuses a flag that takes one value and is given twice, where click would keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag, count in Counter(given).items():
            if count > 1 and isinstance(flag, Option) and not (flag.multiple or flag.is_flag):
                ctx.fail(f"{flag.opts[0]} takes one value, but is given {count} times.")
        return super().parse_args(ctx, args)


def command(
    *, weighted: bool = False, categories: Literal["all", "named"] | None = None
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command, which also gets its `files` and the flags for `reading` them.

    Its `categories` are all that the files have, or those that --columns and --categories name.
    """
    takes = {"weights": weighted, "categories": categories}
    offered = [flag for flag in _READING_FLAGS if takes.get(str(flag.name), True)]

    def make(job: Callable[..., None]) -> click.Command:
        @wraps(job)
        def run(**arguments: Any) -> None:
            with reporting():
                given = {str(flag.name): arguments.pop(str(flag.name)) for flag in offered}
                job(reading=ReadOptions(**given, takes_categories=categories), **arguments)

        made = click.command(cls=_Command, epilog=_ABOUT_FILES)(run)
        made.params += [_FILES, *offered]
        return made

    return make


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
