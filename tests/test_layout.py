"""Imports point down, criteria are only definitions, and experiments use what any user has."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import fastmocu

ROOT = Path(fastmocu.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in sorted(ROOT.rglob("*.py"))
}
EXPERIMENTS = [module for module in TREES if module.startswith("experiments.")]

UTILITIES = [
    "_checks",
    "_extras",
    "_files",
    "_progress",
    "_storage",
    "_tables",
    "_tuning",
    "_types",
]
# From the top. A part may import itself and what is below it, but not the others of its line.
LAYERS = [
    ["__main__"],
    ["_app.cli"],
    ["_app.page"],
    ["_app.project", "experiments"],
    ["_app"],
    ["__init__"],
    ["interop"],
    ["learner", "acquisition"],
    ["_saving"],
    ["models"],
    ["_samples.scoring", "_bins", "_gaussian.scoring"],
    ["_samples", "_gaussian"],
    ["_samples.kernels", "_gaussian.kernels", "_goals"],
    ["_select", "criteria"],
    ["_features", "_labels"],
    ["_features.kernels", "_epilogues"],
    ["_jit", "_tables"],
    ["_dask_blocks", "_limits", "_loss", "_progress", "_storage"],
    ["_sampling"],
    ["_checks", "_files", "_tuning"],
    ["_extras", "_types"],
]
KERNELS = ("_jit", "_epilogues", "_samples.kernels", "_gaussian.kernels", "_features.kernels")
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def imports(tree):
    assert not any(node.level for node in nodes(tree, ast.ImportFrom)), "a relative import"
    names = [alias.name for node in nodes(tree, ast.Import) for alias in node.names]
    return names + [f"{n.module}.{a.name}" for n in nodes(tree, ast.ImportFrom) for a in n.names]


def part_of(name):
    """The innermost part that holds this name. The rest are the package's own exports."""
    holders = [part for part in DEPTH if f"{name}.".startswith(f"{part}.")]
    return max(holders, key=len, default="__init__")


def parts_used(tree):
    own = [name for name in imports(tree) if name.partition(".")[0] == "fastmocu"]
    return {part_of(name.partition(".")[2]) for name in own}


def upward(module, tree):
    own = part_of(module)
    return {part for part in parts_used(tree) - {own} if DEPTH[part] <= DEPTH[own]}


def import_circle(trees):
    """Modules that import each other, even if only for types or inside a function."""
    files = {f"fastmocu.{name}".removesuffix(".__init__"): tree for name, tree in trees.items()}
    graph = {
        file: {name if name in files else name.rpartition(".")[0] for name in imports(tree)}
        for file, tree in files.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return set()


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.mark.parametrize("module", TREES)
def test_imports_point_down(module):
    assert part_of(module) != "__init__" or module == "__init__", "place it in LAYERS"
    assert not upward(module, TREES[module])


def test_an_import_upward_or_sideways_is_seen():
    tree = ast.parse("def f():\n from fastmocu import _bins\n from fastmocu import Learner")
    assert upward("_samples.scoring.rules", tree) == {"_bins", "__init__"}


def test_no_modules_import_each_other():
    assert not import_circle(TREES)


def test_an_import_circle_is_seen():
    sources = {"a": "from fastmocu import b", "b.__init__": "def f():\n from fastmocu.a import x"}
    trees = {name: ast.parse(source) for name, source in sources.items()}
    assert import_circle(trees) == {"fastmocu.a", "fastmocu.b"}


def patched_modules(source):
    """The package's modules in which this test code replaces a name."""
    tree = ast.parse(source)
    names = {a.asname or a.name: a.name for n in nodes(tree, ast.Import) for a in n.names}
    for node in nodes(tree, ast.ImportFrom):
        names |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    owners = re.findall(
        r"(?:setattr\(|patch\.object\(|spy\(\s*monkeypatch,)\s*(\w+)([\w.]*),", source
    )
    modules = {f"fastmocu.{name}".removesuffix(".__init__") for name in TREES}
    return {names.get(first, first) + rest for first, rest in owners} & modules


def test_no_test_patches_a_module_of_the_package():
    found = {
        p.name: patched_modules(p.read_text("utf-8")) for p in Path(__file__).parent.glob("*.py")
    }
    assert not {name: modules for name, modules in found.items() if modules}
    assert patched_modules("import fastmocu as f\nsetattr(f.models, 'a', 1)") == {"fastmocu.models"}


@pytest.mark.parametrize("module", TREES)
def test_only_kernels_know_numba(module):
    libraries = {name.partition(".")[0] for name in imports(TREES[module])}
    if not module.startswith((*KERNELS, "experiments.")):  # the runner sets its thread count
        assert not libraries & {"numba", "llvmlite"}
    if part_of(module) in ("criteria", "_select"):
        assert not parts_used(TREES[module]) & set(KERNELS)


@pytest.mark.parametrize("module", EXPERIMENTS)
def test_experiments_import_nothing_private_from_the_core(module):
    allowed = tuple(f"fastmocu.{name}" for name in ("experiments.", *UTILITIES))
    private = [name for name in imports(TREES[module]) if any(map(is_private, name.split(".")))]
    assert [name for name in private if not name.startswith(allowed)] == []


@pytest.mark.parametrize("module", EXPERIMENTS)
def test_experiments_touch_no_private_attribute_but_their_own(module):
    own = {node.name for name in EXPERIMENTS for node in nodes(TREES[name], ast.FunctionDef)}
    used = {
        node.attr
        for node in nodes(TREES[module], ast.Attribute)
        if is_private(node.attr) and ast.unparse(node.value) != "self"
    }
    assert used <= own | {"_asdict", "_replace"}
