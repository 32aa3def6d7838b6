"""The contents of a file of an earlier format, brought up to date."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from fastmocu import _storage
from fastmocu._labels.record import Asked, Drawn, Event, Skipped, Told
from fastmocu._types import Ints


def with_todays_keys(state: _storage.State) -> _storage.State:
    """Add all that the file's version lacks, but for the record."""
    for migration in (_from_version_1, _from_version_2, _from_version_3)[state["version"] - 1 :]:
        state = migration(state)
    return state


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


def _from_version_3(state: _storage.State) -> _storage.State:
    """With the history's batches. The labels of one `tell` have the same MOCU."""
    mocu = np.nan_to_num(state["history"]["mocu"], nan=-1)
    batches = np.cumsum(np.diff(mocu, prepend=mocu[:1]) != 0)
    return {**state, "history": {**state["history"], "batches": batches}}


def events_before_version_4(
    state: _storage.State, rows: Ints, labels: list[Any], is_find: Callable[[Any], bool]
) -> list[Event]:
    """Work out the record from the history, the audit and the set of asked rows.

    `rows` and `labels` are the model's. In format 1 they may start with some that the history
    lacks. `is_find` says whether a label is one that was sought. A draw came before the first
    label of a row that it could have drawn.
    """
    audit = state["audit"] or dict.fromkeys(["draws", "answered", "labels", "places", "mocu"], ())
    mocu = np.r_[
        np.full(len(rows) - len(state["history"]["mocu"]), np.nan), state["history"]["mocu"]
    ]
    told = list(zip(rows.tolist(), labels, mocu.tolist(), strict=True))
    audited = zip(audit["places"], audit["answered"], audit["labels"], audit["mocu"], strict=True)
    for place, row, label, after in reversed(list(audited)):
        told.insert(place, (int(row), label, float(after)))
    draws = [Drawn(**audit["draws"][str(i)]) for i in range(len(audit["draws"]))]
    closed = [set(draw.closed.tolist()) for draw in draws]
    asked, rng = set(np.asarray(state["asked"]).tolist()), np.random.default_rng(0)
    events: list[Event] = []
    sought = None  # until one is found, the picks explore
    for _, group in groupby(told, lambda label: repr(label[2])):
        batch, values, after = map(list, zip(*group, strict=True))
        while draws and any(row < draws[0].n_pool and row not in closed[0] for row in batch):
            events.append(draws.pop(0))
            closed.pop(0)
        if picks := [row for row in rng.permutation(batch).tolist() if row in asked]:
            events.append(Asked(picks, state["criterion"]["name"], sought))
        events.append(Told(batch, values, mocu=after[0]))
        sought = state["criterion"]["label"] if any(map(is_find, values)) else sought
    return [*events, *draws, Skipped(state["skipped"].tolist())]
