"""What a saved learner holds, and how it is put together again."""

import dataclasses
import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks, _storage, models
from fastmocu._goals.choosing import goal_of
from fastmocu._labels.record import Asked, Drawn, Event, Record, Skipped, Staked, Told, Withdrawn
from fastmocu._labels.tags import from_json
from fastmocu._labels.training import Training
from fastmocu._labels.votes import settled
from fastmocu._saving.migrations import events_before_version_4, with_todays_keys
from fastmocu.criteria import _BY_NAME, Certify, Criterion, Find
from fastmocu.models._base import Model
from fastmocu.models._keeper import Keeper
from fastmocu.models._picker import Options
from fastmocu.models._tag_process import TagProcess

# By the names that saved files use.
_MODELS: dict[str, type[Model[Any]]] = {
    "TagProcess": TagProcess,  # before the class that it is a kind of
    "Particles": models.Particles,
    "Logistic": models.Logistic,
    "DirichletBins": models.DirichletBins,
    "GaussianProcess": models.GaussianProcess,
    "GaussianRegression": models.GaussianRegression,
    "Parametric": models.Parametric,
}
_CRITERIA: dict[str, Any] = {**_BY_NAME, "find": Find, "certify": Certify}
_EVENTS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (Asked, Drawn, Staked, Told, Skipped, Withdrawn)
}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class Saved(NamedTuple):
    model: Model[Any]
    criterion: Any
    options: Options
    rng: np.random.Generator
    warned: bool = False
    column: str | None = None  # that has the labels, if the model is a table's
    guess_columns: dict[str, Any] | None = None  # and the names of those that have its guesses
    tag_form: Any = None  # and how that table writes its tags


def write(path: str | os.PathLike[str], saved: Saved, source: Path | None = None) -> None:
    """`source` is the table of a finished model, whose file needs nothing else to be opened."""
    rng = dict(saved.rng.bit_generator.state)
    if rng["bit_generator"] not in _BIT_GENERATORS:
        raise TypeError(f"seed: only NumPy's own generators can be saved, not {saved.rng}")
    kind = next(name for name, kind in _MODELS.items() if isinstance(saved.model, kind))
    log = saved.model._knowledge.labels
    told = log.values if saved.model._outline.is_numeric else log.outcomes
    state: _storage.State = {
        "criterion": {"name": saved.criterion._name, **dataclasses.asdict(saved.criterion)},
        **saved.options._asdict(),
        "rng": rng,
        "warned": saved.warned,
        "history": {"indices": log.rows, "labels": told, "batches": log.batches},
        "record": list(map(_saved_event, saved.model._record.events)),
        "model": {"kind": kind, **saved.model._state()},
        "column": saved.column,
        "guess_columns": saved.guess_columns,
        "tag_form": saved.tag_form,
    }
    if source is not None and (array := saved.model._fit.pool.stored.array) is not None:
        state["model"]["pool"]["array"]["values"] = array.source
    _storage.write(path, state, source)


def read(path: str | os.PathLike[str], given: dict[str, Any]) -> Saved:
    """`given` has the pools and functions that a file cannot hold."""
    state = _storage.read(path)
    with _storage.damage_reported(path):
        state = with_todays_keys(state)
        kind = _MODELS[state["model"]["kind"]]
        reopen = kind._reopening(state["model"])
    state["model"].update(reopen(given))  # a fault here is the caller's, not the file's
    with _storage.damage_reported(path):
        model = kind._from_state(
            state["model"], _training(state, kind is models.GaussianRegression)
        )
        settings = dict(state["criterion"])
        criterion = _CRITERIA[settings.pop("name")](**settings)
        Keeper(model, False).follow(_record(state, model, criterion))
        options = Options._make(state[name] for name in Options._fields)
        rng, column = _generator(state["rng"]), state.get("column")
        of_table = column and str(column), state.get("guess_columns"), state.get("tag_form")
        return Saved(model, criterion, options, rng, bool(state["warned"]), *of_table)


def _training(state: _storage.State, is_numeric: bool) -> Training:
    history = state["history"]
    rows, told = _checks.positions(history["indices"], "indices", 1 << 53), history["labels"]
    outcomes = (
        _storage.saved_array(history, "labels", len(told))
        if is_numeric
        else _checks.positions(told, "labels", 1 << 53)
    )
    if not rows.shape == outcomes.shape == history["batches"].shape:
        raise ValueError("the history's arrays differ in length")
    return Training.of(rows, outcomes, history["batches"])


def _saved_event(event: Event) -> dict[str, Any]:
    fields = {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in event._asdict().items()
        if isinstance(value, np.ndarray) or (value is not None and value == value)  # not NaN
    }
    return {"event": type(event).__name__.lower(), **fields}


def _record(state: _storage.State, model: Model[Any], criterion: Criterion) -> Record:
    """Read the record, if its rows and labels are those of the model."""
    labels, _, outline = model._knowledge
    own = model._as_told(labels).tolist()
    if state["version"] < 4:
        goal = goal_of(criterion, outline.is_numeric, outline.threshold, outline.bounds)
        events = events_before_version_4(
            state, labels.rows, own, lambda label: goal.class_of(label) == goal.sought
        )
    else:
        events = [_EVENTS[saved.pop("event")](**saved) for saved in state["record"]]
    record = Record().extended(*(_checked(event, model) for event in events))
    wanted = Counter(zip(labels.rows.tolist(), own, strict=True))
    is_same = Counter((label.row, label.value) for label in settled(record.training)) == wanted
    if model._vote_priors() is not None:
        is_same = sorted({label.row for label in record.training}) == sorted(labels.rows.tolist())
    if not is_same:
        raise ValueError("the record's labels are not the model's")
    return record


def _checked(event: Event, model: Model[Any]) -> Event:
    n = model._outline.n_candidates
    if isinstance(event, Drawn):
        n = int(_checks.positions(event.n_pool, "n_pool", n + 1)[0])
        rows = _checks.positions(np.add(event.rows, 1), "drawn rows", n + 1) - 1  # some are GONE
        closed = _checks.positions(event.closed, "closed", n)
        return Drawn(rows, n, closed, _checks.count(event.n_gone, "n_gone", 0))
    if isinstance(event, Staked):
        return _checked_stakes(event._replace(classes=list(map(from_json, event.classes))), n)
    _checks.positions(event.rows, "indices", n)
    if isinstance(event, Asked):
        forecasts = event.forecasts and [(from_json(y), doubt) for y, doubt in event.forecasts]
        return event._replace(held=_checks.positions(event.held, "held", n), forecasts=forecasts)
    if isinstance(event, Told) and (model._outline.has_tags or not model._outline.is_open):
        return event._replace(labels=model._checked_labels(list(event.labels)))
    return event


def _checked_stakes(event: Staked, n: int) -> Staked:
    rows = _checks.positions(np.add(event.rows, 1), "drawn rows", n + 1) - 1  # some are GONE
    stakes, times = (
        _checks.finite(own, "stakes and times", rows.shape, "one for each draw")
        for own in (event.stakes, event.times)
    )
    changed = _checks.positions(event.changed, "changed", n)
    changes = _checks.positions(np.add(event.changes, 1), "changes", len(event.classes) + 1) - 1
    if not 0 < stakes.min() <= stakes.max() < 1 or len(changed) != len(changes):
        raise ValueError("a round of draws does not add up")
    return event._replace(rows=rows, stakes=stakes, times=times, changed=changed, changes=changes)


def _generator(state: _storage.State) -> np.random.Generator:
    kinds = {name: getattr(np.random, name) for name in _BIT_GENERATORS}
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)
