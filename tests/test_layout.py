"""The experiments are built from what any user has."""

import ast
from pathlib import Path

import pytest

import fastmocu.experiments

MODULES = sorted(Path(fastmocu.experiments.__file__).parent.glob("*.py"))
TREES = {path.name: ast.parse(path.read_text(encoding="utf-8")) for path in MODULES}
ALLOWED = tuple(
    f"fastmocu.{name}" for name in ("experiments.", "_checks", "_extras", "_files", "_types")
)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


@pytest.mark.parametrize("module", TREES)
def test_experiments_import_nothing_private_from_the_core(module):
    tree = TREES[module]
    names = [alias.name for node in nodes(tree, ast.Import) for alias in node.names]
    names += [f"{n.module}.{alias.name}" for n in nodes(tree, ast.ImportFrom) for alias in n.names]
    private = [name for name in names if any(map(is_private, name.split(".")))]
    assert [name for name in private if not name.startswith(ALLOWED)] == []


@pytest.mark.parametrize("module", TREES)
def test_experiments_touch_no_private_attribute_but_their_own(module):
    own = {node.name for tree in TREES.values() for node in nodes(tree, ast.FunctionDef)}
    used = {
        node.attr
        for node in nodes(TREES[module], ast.Attribute)
        if is_private(node.attr) and ast.unparse(node.value) != "self"
    }
    assert used <= own | {"_asdict", "_replace"}
