"""The list of commands."""

from typing import Annotated

import typer

from mahalo.cli.apply import apply
from mahalo.cli.classify import classify
from mahalo.cli.cluster import cluster
from mahalo.cli.compare import compare
from mahalo.cli.describe import describe
from mahalo.cli.flags import with_reading_flags
from mahalo.cli.match import match
from mahalo.cli.neighbors import neighbors
from mahalo.cli.outliers import outliers
from mahalo.cli.report import report
from mahalo.cli.rescale import rescale
from mahalo.cli.terminal import reporting

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_MODELLING = (report, describe, compare, rescale, outliers, neighbors, match, classify, cluster)
for command in (*_MODELLING, apply):
    weighted = command in (describe, compare, rescale, outliers, classify, cluster)
    app.command()(reporting(with_reading_flags(command, weighted)))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mahalo {version('mahalo')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Fit Gaussians to tables and use them as coordinate systems."""
