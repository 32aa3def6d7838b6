"""Machines' guesses of tags. `Guesses.logs` holds them all, as standardised latent means."""

from functools import partial
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._labels.classes import is_gap
from fastmocu._labels.guesses import (
    NONE,
    Given,
    Guesses,
    Machines,
    each_machine,
    no_class_message,
    read_confidence,
)
from fastmocu._labels.tags import columns_of, given_sets, marks_of, met_tags
from fastmocu._limits import check_memory
from fastmocu._tables import cells

_YES, _NO = 1.3, -2.0  # for a machine that only lists tags
_LEAST_CHANCE = 0.003


class TagMachines(Machines):
    """Their `classes` are tags. `Guesses.labels` only says which rows have a guess."""

    @property
    def n_logs(self) -> int:
        return len(self.each)

    @classmethod
    def _given(cls, guesses: Any, n: int, classes: list[Any] | None) -> dict[str, Given]:
        return each_machine(guesses, partial(_one, n, classes))

    @classmethod
    def _classes_of(cls, given: dict[str, Given]) -> list[Any]:
        sets = (own for each in given.values() for own in each.labels or () if own is not None)
        named = (tag for each in given.values() for tag in each.columns or ())
        if not (tags := met_tags(named, sets).tolist()):
            raise ValueError("guesses has no tag. Give the model its tags, or no guesses")
        return tags

    def _numbered(self, given: dict[str, Given], n: int) -> Guesses:
        from scipy.special import ndtri

        shape, known, strays = (n, len(self.each)), set(self.classes), list[Any]()
        check_memory(16 * n * shape[1] * len(known), "Holding the guesses", "Use fewer machines.")
        labels, ranks = np.full(shape, NONE, np.int16), np.zeros(shape, np.float32)
        logs = np.zeros((*shape, len(self.classes)), np.float32)
        for i, machine in enumerate(self.each):
            if (own := given.get(machine.name)) is None:
                continue
            if own.labels is None:
                probs = self._in_order(own, machine.name)
                has_guess: Any = ~np.isnan(probs).any(axis=1)
                means = ndtri(np.clip(probs, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
            else:
                sets = [tags or () for tags in own.labels]
                odd = [tag for tags in sets for tag in tags if tag not in known]
                marks, strays = marks_of(sets, self.classes), strays + odd
                if len(set(odd)) > 1 and not marks.any():
                    self.refuse_strays(machine.name, odd[0])
                is_given = np.array([tags is not None for tags in own.labels], bool)
                has_guess = is_given & (
                    marks.any(axis=1) | np.array([not tags for tags in sets], bool)
                )
                means = np.where(marks, _YES, _NO)
            labels[has_guess, i], logs[has_guess, i] = 0, means[has_guess]
            ranks[:, i] = machine.ranks(own.confidence, has_guess)
        if strays:
            cells.warn(no_class_message(strays))
        return Guesses(labels, ranks, logs)


def _one(n: int, tags: list[Any] | None, given: Any, name: str) -> Given:
    confidence = None
    if isinstance(given, tuple) and len(given) == 2 and (n != 2 or _are_fractions(given[1])):
        given, confidence = given[0], read_confidence(given[1], name, n)
    if hasattr(given, "__len__") and (size := getattr(given, "shape", [0])[0] or len(given)) != n:
        raise ValueError(f"{name} has {size:,} rows, but X has {n:,}")
    if (probs := _chances(given)) is None:
        # Tags that the model lacks are counted later, so any may come here.
        sets, columns = given_sets(given, name, tags or [], not tags, loosely=True)
        return Given(sets, confidence, None, columns)
    _checks.refuse((probs < 0) | (probs > 1), probs, name, "probabilities lie in [0, 1]")
    columns = columns_of(given, probs.shape[1], name, tags or [], not tags)
    return Given(None, confidence, probs, columns)


def _are_fractions(given: Any) -> bool:
    return np.iterable(given) and any(isinstance(cell, float | np.floating) for cell in given)


def _chances(given: Any) -> Any:
    """Return a matrix of probabilities, or None if it is anything else, such as one of marks."""
    if (
        isinstance(given, list)
        and (row := next((r for r in given if not is_gap(r)), None)) is not None
    ):
        if not _are_fractions(row):
            return None
        given = [np.full(len(row), np.nan) if is_gap(own) else own for own in given]
    elif hasattr(given, "convert_dtypes") and given.ndim == 2:  # pandas may have its own gaps
        given = given.astype("Float64").to_numpy(np.float64, na_value=np.nan)
    try:
        values = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
    except ValueError:  # the rows list different numbers of tags
        return None
    is_matrix = values.ndim == 2 and values.dtype.kind == "f"
    return values.astype(np.float64) if is_matrix and not np.isin(values, (0, 1)).all() else None
