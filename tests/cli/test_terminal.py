"""Errors, notes, progress and pipes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mahalo.cli import terminal

MAIN = "from mahalo.cli import main; main()"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("describe absent.csv", "absent.csv cannot be read"),
        ("describe .", "cannot be read"),
        ("describe t.csv --origin 1,2", "--origin"),
        ("describe t.csv --origin nan", "--origin"),
        ("describe t.csv --patch 8", "for images"),
        ("describe t.csv --separator ab", "--separator"),
        ("describe t.csv --decimal x", "--decimal"),
        ("describe t.csv --encoding none", "--encoding"),
        ("describe t.csv --save t.csv", "both the model and a table"),
        ("describe t.csv --save absent/m.npz", "folder"),
        ("rescale t.csv -o z.doc", "extension"),
        ("rescale t.csv -o - --json", "standard output"),
        ("rescale t.csv -o z.csv --save z.csv", "both the model and a table"),
        ("apply absent.npz t.csv -o z.csv", "absent.npz"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, values, line, message):
    before = Path("t.csv").read_bytes()
    result = run(line, 1)
    assert result.stderr.count("Error: ") == 1
    assert message in result.stderr.splitlines()[-1]
    assert not result.stdout
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
    assert Path("t.csv").read_bytes() == before


@pytest.mark.parametrize("command", ["describe", "compare"])
def test_names_stay_text(run, values, command):
    header = "id,\x1b[31mred,[bold]b[/],c\x9b,\x1b]0;title\x07"
    Path("t.csv").write_text(header + "\n" + Path("t.csv").read_text().partition("\n")[2], "utf-8")
    output = run(f"{command} t.csv").output
    assert "[bold]b[/]" in output
    assert "\\x1b[31mred" in output
    assert not set(output) & {"\x1b", "\x07", "\x9b"}


def test_json_is_strict(capsys):
    terminal.say_json({"a": np.array([1.5, np.inf, np.nan]), "b": (np.int64(2),)})
    assert capsys.readouterr().out == '{"a": [1.5, null, null], "b": [2]}\n'


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, on_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    monkeypatch.setenv("TERM", "xterm")
    bar = terminal.ProgressBar()
    bar(0.25)
    bar(1.0)
    assert ("25%" in capsys.readouterr().err) == on_terminal


def test_closed_pipe_ends_quietly(tmp_path):
    np.save(path := tmp_path / "t.npy", np.random.default_rng(0).normal(size=(20_000, 2)))
    line = [sys.executable, "-c", MAIN, "rescale", path, "-o", "-"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().count(b",") == 1
        process.stdout.close()
        assert process.stderr.read().decode().splitlines() == [
            "Read 20,000 rows. Using columns 'x1', 'x2'."
        ]
    assert process.returncode == 0


def test_small_job_loads_no_heavy_library(values, tmp_path):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    line = [sys.executable, "-c", report + MAIN, "rescale", "t.csv", "-o", "z.csv"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "polars" in loaded
    assert not loaded & {"sklearn", "matplotlib", "pandas", "numba", "PIL", "pyarrow"}
