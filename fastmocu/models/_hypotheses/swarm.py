"""Weighted samples of parameters that are not all on a grid, renewed by sequential Monte Carlo."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._labels import Counts, checked_counts, count_table
from fastmocu._progress import Progress
from fastmocu._storage import State
from fastmocu._types import Floats
from fastmocu.models._hypotheses.belief import Evidence, Impossible, normalised
from fastmocu.models._hypotheses.function import Values
from fastmocu.models._hypotheses.prior import Prior
from fastmocu.models._inference import metropolis, smc

_SEARCHES = 20


@dataclass(frozen=True, eq=False)
class Swarm:
    prior: Prior
    entropy: list[int]
    z: Floats  # [P, S]
    values: Values
    log_weights: Floats  # [S]
    absorbed: Counts  # the labels that z was drawn given
    pending: Counts  # those that only the weights hold
    moves: int = 0
    mixed: bool = True

    @classmethod
    def of(cls, prior: Prior, n_samples: int, entropy: list[int]) -> "Swarm":
        """The first samples cover each parameter's prior evenly."""
        from scipy.special import ndtri

        rng, shape = smc.stream(entropy, 0), (len(prior.parameters), n_samples)
        strata = rng.permuted(np.broadcast_to(np.arange(n_samples), shape), axis=1)
        z = ndtri((strata + rng.uniform(1e-9, 1 - 1e-9, shape)) / n_samples)
        return cls(prior, entropy, z, prior.at(z), np.zeros(n_samples), Counter(), Counter())

    def afresh(self) -> "Swarm":
        return Swarm.of(self.prior, len(self.log_weights), self.entropy)

    def told(self, evidence: Evidence, new: Counts, progress: Progress) -> "Swarm":
        logs, pending = self.log_weights + evidence(new, self.values), self.pending + new
        if logs.max() > -np.inf and smc.healthy(logs):
            return replace(self, log_weights=logs, pending=pending)
        if logs.max() > -np.inf:
            return self._renewed(evidence, pending, progress)
        if new.total() > 1:  # each half may leave some samples, where all together leave none
            labels = list(new.elements())
            first, second = Counter(labels[::2]), Counter(labels[1::2])
            return self.told(evidence, first, progress).told(evidence, second, progress)
        swarm = self
        for _ in range(_SEARCHES):  # what the label allows may lie between the samples
            swarm = swarm._renewed(evidence, swarm.pending, progress)
            if evidence(new, swarm.values).max() > -np.inf:
                return swarm.told(evidence, new, progress)
        raise Impossible

    def _renewed(self, evidence: Evidence, pending: Counts, progress: Progress) -> "Swarm":
        """With equal weights, and these labels absorbed."""
        rng = smc.stream(self.entropy, self.moves + 1)

        def log_likelihood(z: Floats) -> Floats:
            return evidence(pending, self.prior.at(z))

        def move(z: Floats, power: float, memory: float) -> tuple[Floats, bool]:
            def tempered(z: Floats) -> Floats:
                values = self.prior.at(z)
                return evidence(self.absorbed, values) + power * evidence(pending, values)

            return metropolis.move(z, tempered, memory, rng, progress)

        z, mixed = smc.absorb(self.z, log_likelihood, move, rng, progress)
        fresh = z, self.prior.at(z), np.zeros(z.shape[1]), self.absorbed + pending, Counter[Any]()
        return Swarm(self.prior, self.entropy, *fresh, self.moves + 1, mixed)

    def scored(self) -> tuple[Values, Floats]:
        return self.values, normalised(self.log_weights)

    def draws(self, size: int, rng: np.random.Generator) -> Values:
        chosen = smc.stratified(normalised(self.log_weights), size, rng)
        return {name: values[chosen] for name, values in self.values.items()}

    def marginal(self, name: str) -> tuple[NDArray[Any], Floats]:
        parameter, found = self.prior.parameters[name], self.values[name]
        values = np.unique(found if parameter.weights is None else parameter.values)
        weights = normalised(self.log_weights)
        return values, np.bincount(values.searchsorted(found), weights, len(values)).astype(float)

    def state(self) -> State:
        return {
            "z": self.z,
            "log_weights": self.log_weights,
            "absorbed": count_table(self.absorbed),
            "moves": self.moves,
            "mixed": self.mixed,
        }

    def as_saved(self, state: State, counts: Counts) -> "Swarm":
        z = _checks.finite(state["z"], "z", self.z.shape, "[P, S]")
        logs, absorbed = state["log_weights"], checked_counts(state["absorbed"], 1 << 53, 1 << 53)
        if logs.shape != self.log_weights.shape or not np.isfinite(logs.max()) or absorbed - counts:
            raise ValueError("the samples do not fit the labels")
        known = z, self.prior.at(z), logs, absorbed, counts - absorbed
        return Swarm(
            self.prior,
            self.entropy,
            *known,
            _checks.count(state["moves"], "moves", 0),
            bool(state["mixed"]),
        )
