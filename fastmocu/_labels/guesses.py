"""Machines' guesses of the labels: from the forms that users give, to numbered classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._labels.classes import is_gap, met_classes
from fastmocu._limits import check_memory
from fastmocu._storage import State, saved_array
from fastmocu._tables import cells
from fastmocu._types import Floats, Mask

NONE = -1  # in place of a guess
_LEVELS = 256  # of a machine's confidence, by which later ones are ranked
_LEAST_CHANCE = 0.003  # of an even share. No machine can rule a class out


@dataclass(frozen=True, eq=False)
class Guesses:
    """What M machines say of n rows. P of them give probabilities."""

    labels: NDArray[np.int16]  # [n, M]: the number of each one's best class, or NONE
    ranks: NDArray[np.float32]  # [n, M]: of its confidence, from -1 to 1; 0 if it gives none
    logs: NDArray[np.float32]  # [n, P, C]: of the probabilities, less their mean; 0 for NONE

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> "Guesses":
        return Guesses(self.labels[rows], self.ranks[rows], self.logs[rows])

    def followed_by(self, other: "Guesses") -> "Guesses":
        return Guesses(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


class Given(NamedTuple):
    """One machine's guesses in the user's terms. It has `labels` or `probs`."""

    labels: list[Any] | None = None  # with None for a gap
    confidence: Floats | None = None
    probs: Floats | None = None
    columns: list[Any] | None = None  # the classes of those, if they are named


class Machine(NamedTuple):
    name: str
    gives_probs: bool
    levels: Floats  # increasing: a sample of its confidence in the first pool, if it gave any

    def ranks(self, confidence: Floats | None, has_guess: Mask) -> Floats | float:
        if confidence is None or not len(self.levels):
            return 0.0
        places = sum(self.levels.searchsorted(confidence, side) for side in ("left", "right"))
        return np.where(~np.isnan(confidence) & has_guess, places / len(self.levels) - 1, 0)


class Machines(NamedTuple):
    """The machines that guessed the first pool, and the classes that their guesses are among."""

    each: tuple[Machine, ...]
    classes: list[Any]

    @classmethod
    def of(cls, guesses: Any, n: int, classes: list[Any] | None) -> tuple["Machines", Guesses]:
        """Read the pool's guesses. With no `classes`, they are all that any machine guesses."""
        given = cls._given(guesses, n, classes)
        named = classes or cls._classes_of(given)
        each = []
        for name, own in given.items():
            levels = np.empty(0) if own.confidence is None else own.confidence
            levels = np.sort(levels[~np.isnan(levels)])
            step = max(1, len(levels) // _LEVELS)
            each.append(Machine(name, own.probs is not None, levels[step // 2 :: step].copy()))
        machines = cls(tuple(each), named)
        return machines, machines._numbered(given, n)

    def read(self, guesses: Any, n: int) -> Guesses:
        """Read the guesses for later rows. A machine may be missing, and so may all."""
        given = self._given({} if guesses is None else guesses, n, self.classes)
        names = [machine.name for machine in self.each]
        if strangers := [name for name in given if name not in names]:
            raise ValueError(f"guesses has {strangers[0]!r}, but the model's machines are {names}")
        return self._numbered(given, n)

    @property
    def n_logs(self) -> int:
        return sum(machine.gives_probs for machine in self.each)

    @classmethod
    def _given(cls, guesses: Any, n: int, classes: list[Any] | None) -> dict[str, Given]:
        return each_machine(guesses, partial(_one, n))

    @classmethod
    def _classes_of(cls, given: dict[str, Given]) -> list[Any]:
        found: dict[Any, None] = {}
        for name, own in given.items():
            labels = dict.fromkeys(own.labels or own.columns or ())
            try:
                found |= dict.fromkeys(
                    met_classes([], [y for y in labels if y is not None]).tolist()
                )
            except ValueError as error:
                raise ValueError(f"guesses[{name!r}] must be classes: {error}") from None
        if not found:
            raise ValueError(
                "guesses has nothing but gaps. Give the model its classes, or no guesses"
            )
        return met_classes([], list(found)).tolist()

    def _numbered(self, given: dict[str, Given], n: int) -> Guesses:
        shape, with_probs = (n, len(self.each)), [m.name for m in self.each if m.gives_probs]
        size = len(with_probs), len(self.classes)
        check_memory(16 * n * size[0] * size[1], "Holding the guesses", "Pass labels instead.")
        labels, ranks = np.full(shape, NONE, np.int16), np.zeros(shape, np.float32)
        logs, strays = np.zeros((n, *size), np.float32), []
        codes = {label: code for code, label in enumerate(self.classes)}
        for i, machine in enumerate(self.each):
            name, gives_probs, _ = machine
            if (own := given.get(name)) is None:
                continue
            if gives_probs != (own.probs is not None):
                kind = "probabilities" if gives_probs else "labels"
                raise ValueError(f"guesses[{name!r}] must be {kind}, as they were for the pool")
            if own.labels is None:
                probs = self._in_order(own, name)
                labels[:, i], logs[:, with_probs.index(name)] = best_and_logs(probs)
                continue
            labels[:, i] = [codes.get(label, NONE) for label in own.labels]
            odd = [y for y in own.labels if y is not None and y not in codes]
            if len(set(odd)) > 1 and (labels[:, i] == NONE).all():
                self.refuse_strays(name, odd[0])
            strays += odd
            ranks[:, i] = machine.ranks(own.confidence, labels[:, i] != NONE)
        if strays:
            cells.warn(no_class_message(strays))
        return Guesses(labels, ranks, logs)

    def refuse_strays(self, name: str, example: Any) -> NoReturn:
        raise ValueError(
            f"none of guesses[{name!r}], such as {example!r}, is one of the classes: "
            f"{cells.listed(list(map(repr, self.classes)))}"
        )

    def _in_order(self, given: Given, name: str) -> Floats:
        assert given.probs is not None
        if given.columns is not None and set(given.columns) <= set(self.classes):
            probs = np.zeros((len(given.probs), len(self.classes)))
            probs[:, [self.classes.index(column) for column in given.columns]] = given.probs
            return probs
        if given.probs.shape[1] != len(self.classes):
            raise ValueError(
                f"guesses[{name!r}] has {given.probs.shape[1]} columns of probabilities, but there "
                f"are {len(self.classes)} classes"
            )
        return given.probs

    def state(self) -> State:
        each = {str(i): machine._asdict() for i, machine in enumerate(self.each)}
        return {"machines": each, "classes": self.classes}

    @classmethod
    def from_state(cls, state: State) -> "Machines":
        saved = (state["machines"][str(i)] for i in range(len(state["machines"])))
        each = (
            Machine(
                str(m["name"]), bool(m["gives_probs"]), saved_array(m, "levels", len(m["levels"]))
            )
            for m in saved
        )
        return cls(tuple(each), list(state["classes"]))

    def saved_guesses(self, saved: State, n: int) -> Guesses:
        shape = n, len(self.each)
        logs = saved_array(saved, "logs", n, self.n_logs, len(self.classes))
        _checks.positions(saved["labels"].ravel() - NONE, "guesses", len(self.classes) + 1)
        labels, ranks = saved["labels"].reshape(shape), saved_array(saved, "ranks", *shape)
        return Guesses(labels.astype(np.int16), ranks.astype(np.float32), logs.astype(np.float32))


def best_and_logs(probs: Floats) -> tuple[Any, Floats]:
    """Return what `Guesses` holds of probabilities. A row with a NaN, or all alike, is no guess."""
    probs = np.nan_to_num(probs * ~np.isnan(probs).any(axis=1, keepdims=True))
    shares = probs / np.maximum(probs.sum(axis=1, keepdims=True), 1e-300)
    logs = np.log(shares + _LEAST_CHANCE / probs.shape[1])
    best = np.where(np.ptp(probs, axis=1) > 0, probs.argmax(axis=1), NONE)
    return best, logs - logs.mean(axis=1, keepdims=True)


def refuse_guesses(guesses: Any) -> None:
    if guesses is not None:
        raise ValueError(
            "guesses were given, but this is no GaussianProcess that was made with any"
        )


class WithGuesses(NamedTuple):
    """New rows and the user's guesses for them, which pass through a learner as one `X`."""

    rows: Any
    guesses: Any


def no_class_message(strays: list[Any]) -> str:
    examples = cells.listed([repr(label)[:40] for label in dict.fromkeys(strays)], 3)
    are = "guess is no class, and counts" if len(strays) == 1 else "guesses are no class, and count"
    return f"{len(strays):,} {are} as no guess: {examples}"


def n_unnamed_classes(guesses: Any) -> int | None:
    """Return the width of any machine's probabilities whose columns have no names."""
    values = guesses.values() if isinstance(guesses, Mapping) else ()
    plain = (own for own in values if not isinstance(own, tuple) and not hasattr(own, "columns"))
    shapes = (getattr(own, "shape", None) or np.shape(np.array(own[:1], object)) for own in plain)
    return next((shape[1] for shape in shapes if len(shape) == 2 and shape[1] > 1), None)


def each_machine(guesses: Any, read: Callable[[Any, str], Given]) -> dict[str, Given]:
    if hasattr(guesses, "columns"):
        guesses = {name: guesses[name] for name in guesses.columns}
    if not isinstance(guesses, Mapping):
        raise TypeError(
            "guesses must map each machine's name to its guesses, as in {'llm': labels}"
        )
    found = {}
    for name, own in guesses.items():
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"a machine's name in guesses must be text, not {name!r}")
        found[name] = read(own, f"guesses[{name!r}]")
    return found


def read_confidence(given: Any, name: str, n: int) -> Floats:
    levels = [np.nan if is_gap(x) else x for x in _cells(given, name, n)]
    return _checks.real_array(levels, f"the confidence of {name}").astype(np.float64)


def _one(n: int, given: Any, name: str) -> Given:
    confidence = None
    if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) == 1:
        given, confidence = given[0], read_confidence(given[1], name, n)
    if np.ndim(given) == 2 and np.shape(given)[1] > 1:
        probs = _checks.real_array(given, name).astype(np.float64)
        if len(probs) != n:
            raise ValueError(f"{name} has {len(probs):,} rows, but X has {n:,}")
        _checks.refuse((probs < 0) | (probs > 1), probs, name, "probabilities lie in [0, 1]")
        return Given(
            probs=probs, columns=list(given.columns) if hasattr(given, "columns") else None
        )
    return Given([None if is_gap(y) else y for y in _cells(given, name, n)], confidence)


def _cells(given: Any, name: str, n: int) -> list[Any]:
    # As objects, or NumPy would make text of a NaN among words.
    values = np.array(given if isinstance(given, list | tuple) else np.asarray(given), object)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{name} must have one for each of the {n:,} rows, not shape {values.shape}"
        )
    return [x.item() if isinstance(x, np.generic) else x for x in values.ravel().tolist()]
