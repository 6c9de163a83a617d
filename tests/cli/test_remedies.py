"""Advice names only flags that the command has. `run` checks that of every other test, too."""

import ast
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import mahalo
from mahalo.cli.app import app
from mahalo.cli.spelling import spelling_of
from mahalo.errors import DataError, Remedy, worded

PACKAGE = Path(mahalo.__file__).parent
COMMANDS = {name: app.get_command(None, name) for name in app.list_commands(None)}


def calls(name, *folders):
    for path in (path for folder in folders for path in (PACKAGE / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name:
                yield node


def words(call):
    """The fixed words of a message's cause."""
    nodes = ast.walk(call.args[0])
    return " ".join(n.value for n in nodes if isinstance(getattr(n, "value", None), str))


def test_every_remedy_is_spelled_with_the_commands_own_flags(flags):
    options = [keyword for call in calls("Remedy", ".") for keyword in call.keywords]
    assert len(options) > 15
    for name, command in COMMANDS.items():
        for option in options:
            value = option.value.value if isinstance(option.value, ast.Constant) else ...
            spelled = spelling_of(command)(option.arg, value)
            assert spelled is None or spelled.split()[0] in flags[name]


def test_the_library_names_options_only_in_remedies():
    folders = ("rows", "moments", "covariance", "model", "methods")
    causes = [words(call) for name in ("DataError", "warn") for call in calls(name, *folders)]
    assert len(causes) > 50
    assert [cause for cause in causes if re.search(r"--[a-z]|[a-z]=", cause)] == []


def test_the_reader_names_only_flags_that_every_command_has(flags):
    causes = [words(call) for call in calls("DataError", "files/read", "files/layout")]
    named = {flag for cause in causes for flag in re.findall(r"--[a-z][a-z-]+", cause)}
    assert "--skip" in named
    assert named - set.intersection(*flags.values()) <= {"--save"}


def test_a_remedy_that_a_command_cannot_offer_is_passed_over():
    error = DataError(
        "Too few.", Remedy("pass {}", missing="em"), Remedy("pass {}", robust=False), Remedy("wait")
    )
    assert str(pickle.loads(pickle.dumps(error))) == (
        'Too few. Pass missing="em", or pass robust=False, or wait.'
    )
    assert worded(error, spelling_of(COMMANDS["outliers"])) == (
        "Too few. Pass --missing em, or pass --classical, or wait."
    )
    assert worded(error, spelling_of(COMMANDS["cluster"])) == "Too few. Wait."


@pytest.mark.parametrize(("command", "advised"), [("apply m.npz", True), ("neighbors", False)])
def test_off_support_is_advised_only_where_it_exists(run, rng, command, advised):
    frame = pl.DataFrame(rng.normal(size=(50, 2)), ["a", "b"]).with_columns(c=pl.lit(1.5))
    frame.write_csv("fit.csv")
    frame.with_columns(c=np.linspace(1, 2, 50)).write_csv("new.csv")
    run("outliers fit.csv --classical --save m.npz")
    assert ("--off-support ignore" in run(f"{command} new.csv -o out.csv").stderr) == advised
