import ast
from pathlib import Path

import pytest

import mahalo

LAYERS = (
    {"errors"},
    {"rows"},
    {"model"},
    {"methods"},
    {"estimators", "plots", "files"},
    {"report"},
    {"cli"},
)
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
PACKAGE = Path(mahalo.__file__).parent


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", sorted(HEIGHT.keys() - {"errors", "cli"}))
def test_a_layer_imports_only_from_below(layer):
    names = {name for path in (PACKAGE / layer).rglob("*.py") for name in imported(path)}
    others = {[*name.split("."), ""][1] for name in names if name.split(".")[0] == "mahalo"}
    assert others
    assert [n for n in others - {layer} if HEIGHT.get(n, len(LAYERS)) >= HEIGHT[layer]] == []
