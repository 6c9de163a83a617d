import shlex

import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from mahalo.cli.app import app


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a line as a shell would split it, in a scratch folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        program, *arguments = shlex.split(line)
        assert program == "mahalo"
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
