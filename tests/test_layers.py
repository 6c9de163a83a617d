"""The source keeps its shape: layers, no import circles, and one name for each class."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import mahalo

LAYERS = (
    {"errors", "display", "persistence"},
    {"rows"},
    {"checks", "linalg"},
    {"moments"},
    {"covariance"},
    {"sketch"},
    {"model"},
    {"fitting"},
    {"tasks"},
    {"estimators", "plots", "files"},
    {""},  # The package's own __init__.
    {"report"},
    {"cli"},
)
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(mahalo.__file__).parent


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_name(path): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")}


def imported(tree):
    """Every module of the package that is imported, also inside a function or only for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in MODULES else node.module


IMPORTS = {name: set(imported(tree)) for name, tree in MODULES.items()}


def layer(module):
    return [*module.split("."), ""][1]


def test_a_layer_imports_only_from_below():
    assert len(IMPORTS["mahalo.model.gaussian"]) > 5
    upward = [
        (module, other)
        for module, others in IMPORTS.items()
        for other in others
        if layer(other) != layer(module) and HEIGHT[layer(other)] >= HEIGHT[layer(module)]
    ]
    assert upward == []


def test_no_files_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


def test_no_two_classes_share_a_name():
    nodes = (node for tree in MODULES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
