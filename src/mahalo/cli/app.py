"""The list of commands."""

import importlib

import click

COMMANDS = (
    *("report", "describe", "compare", "rescale", "outliers", "check", "impute"),
    *("neighbors", "difference", "match", "classify", "cluster", "apply"),
)


class _LazyGroup(click.Group):
    """Imports only the command that is run, as importing is most of a small job."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # After a misspelling, click suggests one of those that are loaded.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            self.add_command(getattr(importlib.import_module(f"mahalo.cli.{name}"), name))
        return self.commands.get(cmd_name)


@click.group(
    "mahalo",
    _LazyGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
    },
)
@click.version_option(package_name="mahalo", message="mahalo %(version)s")
def app() -> None:
    """Fit Gaussians to tables and use them as coordinate systems."""
