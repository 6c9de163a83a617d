import re

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from mahalo.cli.app import COMMANDS, app

FLAGS = {
    name: {"--help", *(flag for p in command.params for flag in [*p.opts, *p.secondary_opts])}
    for name in COMMANDS
    for command in [app.get_command(None, name)]
}


def assert_flags_exist(command, messages):
    """No note or error of any test may advise a flag that its command lacks, or an argument."""
    for line in re.findall(r"^(?:Note|Error): (?!No such option).*", messages, re.MULTILINE):
        assert set(re.findall(r"(?<![\w'-])--[a-z][a-z-]+", line)) <= FLAGS.get(command, set()), (
            line
        )
        assert not re.search(r"\b[a-z_]+=(\"|True|False|\d)", line), line


@pytest.fixture
def flags():
    return FLAGS


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a scratch folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, stdin=None):
        result = CliRunner().invoke(app, line.split(), input=stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert_flags_exist(line.split()[0], result.stderr)
        return result

    return run


@pytest.fixture
def values(tmp_path):
    """Correlated rows, also saved as t.csv between an identifier and a text column."""
    mixing = np.array([[2, 1, 0.5], [0, 1, 2], [0, 0, 0.3]])
    values = np.random.default_rng(0).normal(size=(200, 3)) @ mixing + [10, 20, 30]
    ids = [f"{row:03}" for row in range(200)]
    columns = {"id": ids, **dict(zip("abc", values.T, strict=True)), "kind": ["x", "NA"] * 100}
    pl.DataFrame(columns).write_csv(tmp_path / "t.csv")
    return values
