"""What a saved learner holds, and how it is put together again. See docs/file-format.md."""

import dataclasses
import os
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks, _storage, models
from fastmocu._goals.audit import Audit
from fastmocu._labels.training import Training
from fastmocu._types import Floats, Ints
from fastmocu.criteria import _BY_NAME, Find
from fastmocu.models._base import Model

# By the names that saved files use.
_MODELS: dict[str, type[Model[Any]]] = {
    "Particles": models.Particles,
    "Logistic": models.Logistic,
    "DirichletBins": models.DirichletBins,
    "GaussianProcess": models.GaussianProcess,
    "GaussianRegression": models.GaussianRegression,
    "Parametric": models.Parametric,
}
_CRITERIA: dict[str, Any] = {**_BY_NAME, "find": Find}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class Options(NamedTuple):
    """The keywords of `Learner` that are stored as they are."""

    repeats: bool
    rtol: float
    loss: Floats | None
    query_costs: Floats | None
    progress: bool | None


class Saved(NamedTuple):
    model: Model[Any]
    criterion: Any
    options: Options
    rng: np.random.Generator
    warned: bool
    asked: Ints


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    rng = dict(saved.rng.bit_generator.state)
    if rng["bit_generator"] not in _BIT_GENERATORS:
        raise TypeError(f"seed: only NumPy's own generators can be saved, not {saved.rng}")
    kind = next(name for name, kind in _MODELS.items() if isinstance(saved.model, kind))
    log = saved.model._knowledge.labels
    told = log.values if saved.model._outline.is_numeric else log.outcomes
    state = {
        "criterion": {"name": saved.criterion._name, **dataclasses.asdict(saved.criterion)},
        **saved.options._asdict(),
        "rng": rng,
        "warned": saved.warned,
        "history": {"indices": log.rows, "labels": told, "mocu": log.mocu},
        "asked": saved.asked,
        "skipped": log.skipped,
        "audit": saved.model._audit.state(),
        "model": {"kind": kind, **saved.model._state()},
    }
    _storage.write(path, state)


def read(path: str | os.PathLike[str], given: dict[str, Any]) -> Saved:
    """`given` has the pools and functions that a file cannot hold."""
    state = _storage.read(path)
    with _storage.damage_reported(path):
        for migration in (_from_version_1, _from_version_2)[state["version"] - 1 :]:
            state = migration(state)
        kind = _MODELS[state["model"]["kind"]]
        reopen = kind._reopening(state["model"])
    state["model"].update(reopen(given))  # a fault here is the caller's, not the file's
    with _storage.damage_reported(path):
        labels = _labels(state, kind is models.GaussianRegression)
        model = kind._from_state(state["model"], labels)
        _checks.positions(labels.skipped, "skipped", model._outline.n_candidates)
        if state["audit"] is not None:
            audit = Audit.from_state(state["audit"], model._outline.n_candidates, len(labels))
            model._audit = audit._replace(labels=tuple(model._checked_labels(list(audit.labels))))
        criterion = _CRITERIA[state["criterion"].pop("name")](**state["criterion"])
        options = Options._make(state[name] for name in Options._fields)
        asked = _checks.positions(state["asked"], "asked", model._outline.n_candidates)
        return Saved(
            model, criterion, options, _generator(state["rng"]), bool(state["warned"]), asked
        )


def _from_version_1(state: _storage.State) -> _storage.State:
    """With the keys that version 2 added, each saying that its feature is not used."""
    unused = {"added": None, "table": None, "open": False, "targets": None, "target_weights": None}
    unused |= {"targets_grow": True, "level": None}
    return {**state, "skipped": np.empty(0, np.int64), "model": {**unused, **state["model"]}}


def _from_version_2(state: _storage.State) -> _storage.State:
    """With the keys that version 3 added, and a sparse warp that lists every column."""
    model: _storage.State = {**state["model"], "fences": None}
    if model["kind"] == "GaussianProcess":
        shift, scale = model["warp"]["shift"], model["warp"]["scale"]
        model |= {"width": len(scale), "graph": None, "vocabulary": {}, "strengths": {}}
        model |= {"noise": None, "wrong": 0, "boldness": 1, "basis": [], "base_rates": np.empty(0)}
        if isinstance(model["features"], dict):
            columns = np.arange(len(scale))
            model["warp"] = {"columns": columns, "shift": shift, "scale": scale, "other_scale": 1}
        rows = {"array": None, "words": {}, "sample": None, "weights": model["target_weights"]}
        model["pool"] = {**rows, "features": model["features"]}
        if model["targets"] is not None:
            model["targets"], model["pool"]["weights"] = (
                {**rows, "features": model["targets"]},
                None,
            )
    return {**state, "model": model, "audit": None, "asked": []}


def _labels(state: _storage.State, is_numeric: bool) -> Training:
    history = state["history"]
    rows, told = _checks.positions(history["indices"], "indices", 1 << 53), history["labels"]
    outcomes = (
        _storage.saved_array(history, "labels", len(told))
        if is_numeric
        else _checks.positions(told, "labels", 1 << 53)
    )
    if not rows.shape == outcomes.shape == history["mocu"].shape:
        raise ValueError("the history's arrays differ in length")
    skipped = np.unique(_checks.positions(state["skipped"], "skipped", 1 << 53))
    return Training.of(rows, outcomes, history["mocu"], skipped)


def _generator(state: _storage.State) -> np.random.Generator:
    kinds = {name: getattr(np.random, name) for name in _BIT_GENERATORS}
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)
