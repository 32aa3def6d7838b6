"""Nothing that a release made public may go or change. Adding is free.

Run as a script, this prints the record of whichever fastmocu is on the path. Each one in `data/`
came from its release (0.1.0 is commit 0cf38f8), and is never to be made again from a later one:

    python tests/test_released_api.py > tests/data/api-VERSION.json
"""

import argparse
import ast
import contextlib
import dataclasses
import importlib
import importlib.util
import inspect
import io
import json
import pkgutil
import re
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import fastmocu as fm
from fastmocu.__main__ import main

ROOT = Path(fm.__file__).parents[1]
PROBS = np.random.default_rng(0).uniform(0.1, 0.9, (12, 8))
BEHIND_AN_EXTRA = {
    "fastmocu.interop.sklearn": "sklearn",
    "fastmocu.interop.skactiveml": "skactiveml",
    "fastmocu.interop.modal": "modAL",
}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")

# Attributes that `__init__` sets show only on an instance.
EXAMPLES = {
    "ActionCosts": lambda cls: cls([[0, 1], [1, 0]]),
    "Comparison": lambda cls: fm.experiments.compare(
        fm.experiments.SimulatedProblem(PROBS), ["random"], steps=1, runs=1
    ),
    "DirichletBins": lambda cls: cls([0, 1], np.ones((2, 2))),
    "GaussianProcess": lambda cls: cls([[-1.0], [1.0]]),
    "GaussianRegression": lambda cls: cls([[-1.0], [1.0]]),
    "LabelledProblem": lambda cls: cls(fm.models.Particles(PROBS), np.arange(12) % 2),
    "LazyProbs": lambda cls: cls(lambda rows: rows, PROBS),
    "Learner": lambda cls: cls(PROBS),
    "Logistic": lambda cls: cls([[-1.0], [1.0]], n_samples=50, seed=0),
    "MOCUClassifier": lambda cls: cls(),
    "MOCURegressor": lambda cls: cls(),
    "MOCUSampling": lambda cls: cls(),
    "Parametric": lambda cls: cls(lambda x, a: x * a, [[0.5], [1.0]], {"a": [0.2, 0.8]}),
    "Particles": lambda cls: cls(PROBS),
    "SimulatedProblem": lambda cls: cls(PROBS),
}


# Describing what there is


def parameters(function):
    """Each as "name KIND" or "name KIND default", in order."""
    return [
        " ".join([p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])])
        for p in inspect.signature(function).parameters.values()
    ]


def describe(thing):
    if inspect.ismodule(thing):
        return {"kind": "module", "exports": sorted(getattr(thing, "__all__", []))}
    if inspect.isclass(thing):
        return {
            "kind": "class",
            "parameters": parameters(thing),
            "tuple": list(getattr(thing, "_fields", [])),
            "bases": [base.__name__ for base in thing.__mro__[1:]],
        }
    if callable(thing):
        return {"kind": "function", "parameters": parameters(thing)}
    return {"kind": "attribute"}


def fields(cls):
    return (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )


def look_up(path):
    """The description of what a dotted path leads to, or None."""
    try:
        return describe(pkgutil.resolve_name(path))
    except (ImportError, AttributeError):
        owner, _, name = path.rpartition(".")
    if not owner or (look_up(owner) or {}).get("kind") != "class":
        return None
    cls = pkgutil.resolve_name(owner)
    example = EXAMPLES.get(owner.rpartition(".")[2])
    found = name in fields(cls) or (example is not None and hasattr(example(cls), name))
    return {"kind": "attribute"} if found else None


def command_line(run):
    """The options of the program that `run` starts, under "" and under each command's name."""
    with (
        mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        ) as parse,
        pytest.raises(SystemExit),
    ):
        run([])
    parsers, options = {"": parse.call_args.args[0]}, {}
    for action in parsers[""]._actions:
        if action.nargs == argparse.PARSER:
            parsers |= action.choices
    for command, parser in parsers.items():
        options[command] = {}
        positionals = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            for flag in action.option_strings or [f"argument {positionals.index(action) + 1}"]:
                options[command][flag] = {
                    "default": str(action.default),
                    "nargs": action.nargs,
                    "required": action.required,
                }
    return options


def experiment_names():
    with contextlib.redirect_stdout(io.StringIO()) as listing:
        main(["reproduce"])
    return [line.split()[0] for line in listing.getvalue().splitlines()]


def extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return sorted(project["optional-dependencies"])


# Making the record


def public_modules(module):
    yield module
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_") or child.name == "__main__":
            yield from public_modules(importlib.import_module(f"{module.__name__}.{child.name}"))


def own_names(module):
    """What a module exports or defines, but not what it merely imports."""
    names = set(getattr(module, "__all__", []))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names.update(map(ast.unparse, getattr(node, "targets", None) or [node.target]))
    return {name for name in names if not name.startswith("_") or name == "__version__"}


def own_members(cls):
    """Its methods and attributes, without those that another library's base class brings."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("fastmocu")]
    names = {name for base in ours for name in vars(base)} | set(fields(cls))
    if cls.__name__ in EXAMPLES:
        names |= set(vars(EXAMPLES[cls.__name__](cls)))
    generated = re.compile("set_.*_request")  # by scikit-learn, on every subclass
    return {
        name
        for name in names
        if (not name.startswith("_") or name in ("__len__", "__getitem__", "__iter__"))
        and not generated.fullmatch(name)
    }


def record():
    paths = set()
    for module in public_modules(fm):
        paths.add(module.__name__)
        for name in own_names(module):
            paths.add(path := f"{module.__name__}.{name}")
            if inspect.isclass(cls := getattr(module, name)):
                paths.update(f"{path}.{member}" for member in own_members(cls))
    names = {path: look_up(path) for path in sorted(paths)}
    classes = {path.rpartition(".")[2] for path in names if "bases" in names[path]}
    for found in names.values():
        if "bases" in found:
            found["bases"] = [base for base in found["bases"] if base in classes]

    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    criteria = {}
    for cell, object_name in re.findall(r'^\| (`"[^|]*)\| (?:`(\w+))?', manual, re.MULTILINE):
        criteria |= dict.fromkeys(re.findall(r'"(\w+)"', cell), object_name or None)
    batch_rules = re.findall(r'"(\w+)"', re.search(r"^\| `batch_rule`.*", manual, re.MULTILINE)[0])
    return {
        "names": names,
        "criteria": criteria,
        "batch rules": batch_rules,
        "extras": extras(),
        "commands": command_line(main),
        "experiments": experiment_names(),
    }


# Comparing


def parameter_breaks(old, new):
    """How a call that suited the `old` parameters could now fail or mean something else."""
    # A parameter that was required may gain a default.
    new = [bare if (bare := " ".join(p.split()[:2])) in old else p for p in new]
    breaks = [f"lost or changed ({p})" for p in old if p not in new]
    added = [p for p in new if p not in old]
    breaks += [f"now requires ({p})" for p in added if len(p.split()) == 2 and "VAR_" not in p]
    by_position = [p for p in old if p.split()[1] in POSITIONAL]
    if new[: len(by_position)] != by_position or [p for p in new if p in old] != old:
        breaks.append("its parameters are not the same, in the same order")
    return breaks


def name_breaks(old, new):
    if new is None:
        return ["is gone"]
    if new["kind"] != old["kind"]:
        return [f"was a {old['kind']} and is a {new['kind']}"]
    breaks = parameter_breaks(old.get("parameters", []), new.get("parameters", []))
    for key in ("exports", "bases"):
        breaks += [f"its {key} lack {name}" for name in old.get(key, []) if name not in new[key]]
    if old.get("tuple") and new["tuple"] != old["tuple"]:  # one more field breaks unpacking
        breaks.append(f"its fields are {new['tuple']}")
    return breaks


def option_breaks(old, new):
    breaks = [f"lost or changed {flag}" for flag in old if new.get(flag) != old[flag]]
    return breaks + [f"now requires {f}" for f in new if f not in old and new[f]["required"]]


if __name__ == "__main__":
    print(json.dumps(record(), indent=1))
    raise SystemExit

RECORDS = {
    path.stem: json.loads(path.read_bytes())
    for path in sorted(Path(__file__).with_name("data").glob("api-*.json"))
}
FIRST = RECORDS["api-0.1.0"]


def released(part):
    """Every entry of that part in any release, each once."""
    entries = []
    for found in (record[part] for record in RECORDS.values()):
        items = found.items() if isinstance(found, dict) else found
        entries += [entry for entry in items if entry not in entries]
    return entries


def test_this_version_has_a_record():
    assert f"api-{fm.__version__}" in RECORDS


@pytest.mark.parametrize(("path", "description"), released("names"))
def test_name(path, description):
    for module, needed in BEHIND_AN_EXTRA.items():
        if path.startswith(module) and importlib.util.find_spec(needed) is None:
            pytest.skip(f"{needed} is not installed")
    assert name_breaks(description, look_up(path)) == []


@pytest.mark.parametrize(("name", "object_name"), released("criteria"))
def test_criterion_name(name, object_name):
    scores = fm.score(PROBS, name, seed=0)
    assert scores.shape == (len(PROBS),)
    if kind := getattr(fm.criteria, object_name or name.title(), None):  # "margin" is only a name
        np.testing.assert_array_equal(scores, fm.score(PROBS, kind(), seed=0))


@pytest.mark.parametrize("rule", released("batch rules"))
def test_batch_rule(rule):
    assert len(set(fm.select(PROBS, batch_size=2, batch_rule=rule, seed=0).indices)) == 2


def test_extras():
    if not (ROOT / "pyproject.toml").is_file():
        pytest.skip("fastmocu is not run from a clone")
    assert set(released("extras")) <= set(extras())


@pytest.mark.parametrize(("command", "options"), released("commands"))
def test_command(command, options):
    assert option_breaks(options, command_line(main)[command]) == []


def test_experiment_names():
    assert set(released("experiments")) <= set(experiment_names())


@pytest.mark.parametrize(
    ("now", "is_compatible"),
    [
        (lambda a, b=1, *, c=None, d=2: 0, True),
        (lambda a, b=1, e=0, *, c=None, f=0, d=2, **more: 0, True),
        (lambda a=0, b=1, *, c=None, d=2: 0, True),
        (lambda a, b=1, *, c=None: 0, False),
        (lambda a, b=2, *, c=None, d=2: 0, False),
        (lambda a, b, *, c=None, d=2: 0, False),
        (lambda x, b=1, *, c=None, d=2: 0, False),
        (lambda a, *, b=1, c=None, d=2: 0, False),
        (lambda a, e=0, b=1, *, c=None, d=2: 0, False),
        (lambda a, b=1, *, d=2, c=None: 0, False),
        (lambda a, b=1, *, c=None, d=2, e: 0, False),
        (property(), False),
    ],
)
def test_only_additions_to_a_signature_pass(now, is_compatible):
    before = describe(lambda a, b=1, *, c=None, d=2: 0)
    assert (name_breaks(before, describe(now)) == []) is is_compatible


@pytest.mark.parametrize(
    ("owner", "name", "path"),
    [
        (fm, "select", "fastmocu.select"),
        (fm.Learner, "forget", "fastmocu.Learner.forget"),
        (fm.criteria, "Bald", "fastmocu.criteria.Bald"),
    ],
)
def test_a_removed_name_fails(owner, name, path, monkeypatch):
    monkeypatch.delattr(owner, name)
    assert name_breaks(FIRST["names"][path], look_up(path)) == ["is gone"]


def test_a_longer_tuple_and_a_lost_export_fail():
    history, package = (FIRST["names"][path] for path in ("fastmocu.learner.History", "fastmocu"))
    assert name_breaks(history, history | {"tuple": [*history["tuple"], "more"]}) != []
    assert name_breaks(package, package | {"exports": package["exports"][1:]}) != []


def test_only_optional_additions_to_a_command_pass():
    def options(**flags):
        parser = argparse.ArgumentParser()
        for flag, settings in flags.items():
            parser.add_argument(f"--{flag}", **settings)
        return command_line(lambda argv: parser.parse_args(argv))[""]

    before = options(out={"default": "results"})
    assert option_breaks(before, options(out={"default": "results"}, more={})) == []
    assert option_breaks(before, options(out={"default": "out"})) == ["lost or changed --out"]
    assert option_breaks(before, options()) == ["lost or changed --out"]
    required = options(out={"default": "results"}, more={"required": True})
    assert option_breaks(before, required) == ["now requires --more"]
