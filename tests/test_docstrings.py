"""What is public is in the reference, and has a full docstring whose examples run."""

import doctest
import functools
import inspect
import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import mahalo

matplotlib.use("Agg")

DOCS = Path(__file__).parent.parent / "docs"
PUBLIC = {name: getattr(mahalo, name) for name in mahalo.__all__ if name != "plots"}
PUBLIC |= {f"plots.{name}": getattr(mahalo.plots, name) for name in mahalo.plots.__all__}


def members(cls):
    """Those that mahalo defines, and not scikit-learn or Python."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("mahalo")]
    names = (name for base in ours for name in vars(base))
    return {name: getattr(cls, name) for name in names if not re.match(r"_|set_.*_request", name)}


MEMBERS = {
    f"{name}.{member}": value
    for name, cls in PUBLIC.items()
    if inspect.isclass(cls)
    for member, value in members(cls).items()
}
ROUTINES = {name: value for name, value in (PUBLIC | MEMBERS).items() if inspect.isroutine(value)}
ROUTINES = {k: v for k, v in ROUTINES.items() if not isinstance(v, functools.cached_property)}


def section(thing, title):
    found = re.search(
        rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", inspect.getdoc(thing) or "", re.M | re.S
    )
    return found[1] if found else ""


@pytest.mark.parametrize("name", ROUTINES)
def test_parameters_and_results_are_described(name):
    routine = ROUTINES[name]
    signature = inspect.signature(routine)
    described = re.findall(
        r"\w+", " ".join(re.findall(r"^\S[^:\n]*", section(routine, "Parameters"), re.M))
    )
    assert set(signature.parameters) - {"self"} == set(described)
    assert signature.return_annotation is None or section(routine, "Returns")
    assert not re.search(r"(: |-> )(typing\.)?Any\b", inspect.getsource(routine).split('"""')[0])


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize(
    "name", [name for name in PUBLIC if name in ROUTINES or section(PUBLIC[name], "Parameters")]
)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = inspect.getdoc(PUBLIC[name]), {"mahalo": mahalo, "np": np}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    matplotlib.pyplot.close("all") if name.startswith("plots") else None
    assert (failed, attempted > 0) == (0, True)


def test_every_public_name_is_in_the_manual():
    pages = ("reference.md", "scikit-learn.md", "report.md")
    code = re.findall(
        r"(?<!`)`([^`\n]+)`", "".join((DOCS / page).read_text("utf-8") for page in pages)
    )
    words = set(re.findall(r"\w+", " ".join(code)))
    assert [name for name in PUBLIC | MEMBERS if name.split(".")[-1] not in words] == []
