"""Weighted samples of parameters that are not all on a grid, renewed by sequential Monte Carlo."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._labels.training import Counts, checked_counts, count_table
from fastmocu._progress import Progress
from fastmocu._storage import State
from fastmocu._types import Floats
from fastmocu.models._hypotheses.posterior import Impossible, LogLikelihood, normalised
from fastmocu.models._hypotheses.prior import Hypotheses, JointPrior
from fastmocu.models._inference import metropolis, plateaus, smc

_SEARCHES = 20
_SCOUTS = 16  # samples from which to look for a way off a plateau


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    prior: JointPrior
    entropy: list[int]
    z: Floats  # [P, S]
    values: Hypotheses
    log_weights: Floats  # [S]
    absorbed: Counts  # the labels that z was drawn given
    unabsorbed: Counts  # those that only the weights hold
    moves: int = 0
    mixed: bool = True

    @classmethod
    def of(cls, prior: JointPrior, n_samples: int, entropy: list[int]) -> Self:
        """Draw the first samples, which cover each parameter's prior evenly."""
        from scipy.special import ndtri

        rng, shape = smc.stream(entropy, 0), (len(prior.parameters), n_samples)
        strata = rng.permuted(np.broadcast_to(np.arange(n_samples), shape), axis=1)
        z = ndtri((strata + rng.uniform(1e-9, 1 - 1e-9, shape)) / n_samples)
        return cls(prior, entropy, z, prior.at(z), np.zeros(n_samples), Counter(), Counter())

    def afresh(self) -> Self:
        return self.of(self.prior, len(self.log_weights), self.entropy)

    def told(self, log_lik: LogLikelihood, new: Counts, progress: Progress) -> Self:
        after = self._reweighted(log_lik, new, progress)
        counts = after.absorbed + after.unabsorbed
        # A search reads every label, so it is made only when they have grown by about a tenth.
        before, now = np.floor(10 * np.log1p([counts.total() - new.total(), counts.total()]))
        return after if before == now else after._off_plateaus(log_lik, counts, progress)

    def _off_plateaus(self, log_lik: LogLikelihood, counts: Counts, progress: Progress) -> Self:
        """Move the samples to any narrow region that fits the labels better than they do."""

        def of_all_labels(z: Floats) -> Floats:
            return log_lik(counts, self.prior.at(z))

        rng, weights = smc.stream(self.entropy, self.moves + 1), normalised(self.log_weights)
        scouts = self.z[:, smc.resample(weights, _SCOUTS, rng)]
        if not (edges := plateaus.better_edges(scouts, of_all_labels)):
            return self
        z = self.z[:, smc.resample(weights, len(weights), rng)]
        for edge in edges:
            z = plateaus.jump(z, edge, of_all_labels, rng, progress)
        z, mixed = metropolis.move(z, of_all_labels, 0.05, rng, progress)
        moved = self._at(z, np.zeros(len(weights)), counts, Counter())
        return replace(moved, moves=self.moves + 1, mixed=mixed)

    def _reweighted(self, log_lik: LogLikelihood, new: Counts, progress: Progress) -> Self:
        """Weigh in the new labels, and renew the samples if too few of them still count."""
        logs, unabsorbed = self.log_weights + log_lik(new, self.values), self.unabsorbed + new
        if logs.max() > -np.inf and smc.healthy(logs):
            return replace(self, log_weights=logs, unabsorbed=unabsorbed)
        if logs.max() > -np.inf:
            return self._renewed(log_lik, unabsorbed, progress)
        if new.total() > 1:  # each half may leave some samples, where all together leave none
            labels = list(new.elements())
            first, second = Counter(labels[::2]), Counter(labels[1::2])
            half = self._reweighted(log_lik, first, progress)
            return half._reweighted(log_lik, second, progress)
        moved = self
        for _ in range(_SEARCHES):  # what the label allows may lie between the samples
            moved = moved._renewed(log_lik, moved.unabsorbed, progress)
            if log_lik(new, moved.values).max() > -np.inf:
                return moved._reweighted(log_lik, new, progress)
        raise Impossible

    def _renewed(self, log_lik: LogLikelihood, unabsorbed: Counts, progress: Progress) -> Self:
        """Resample and move, so that the samples are equally weighted and absorb these labels."""
        rng = smc.stream(self.entropy, self.moves + 1)

        def of_new_labels(z: Floats) -> Floats:
            return log_lik(unabsorbed, self.prior.at(z))

        def move(z: Floats, power: float, memory: float) -> tuple[Floats, bool]:
            def tempered(z: Floats) -> Floats:
                values = self.prior.at(z)
                return log_lik(self.absorbed, values) + power * log_lik(unabsorbed, values)

            return metropolis.move(z, tempered, memory, rng, progress)

        z, mixed = smc.absorb(self.z, of_new_labels, move, rng, progress)
        moved = self._at(z, np.zeros(z.shape[1]), self.absorbed + unabsorbed, Counter())
        return replace(moved, moves=self.moves + 1, mixed=mixed)

    def _at(self, z: Floats, logs: Floats, absorbed: Counts, unabsorbed: Counts) -> Self:
        return type(self)(self.prior, self.entropy, z, self.prior.at(z), logs, absorbed, unabsorbed)

    def scored(self) -> tuple[Hypotheses, Floats]:
        return self.values, normalised(self.log_weights)

    def draws(self, size: int, rng: np.random.Generator) -> Hypotheses:
        chosen = smc.resample(normalised(self.log_weights), size, rng)
        return {name: values[chosen] for name, values in self.values.items()}

    def marginal(self, name: str) -> tuple[NDArray[Any], Floats]:
        parameter, found = self.prior.parameters[name], self.values[name]
        values = np.unique(found if parameter.weights is None else parameter.values)
        weights = normalised(self.log_weights)
        return values, np.bincount(values.searchsorted(found), weights, len(values)).astype(float)

    def beyond_prior(self) -> list[str]:
        weights, rows = normalised(self.log_weights), zip(self.values, self.z, strict=True)
        return [
            name for name, z in rows if weights @ self.prior.parameters[name].is_beyond(z) > 0.02
        ]

    def state(self) -> State:
        return {
            "z": self.z,
            "log_weights": self.log_weights,
            "absorbed": count_table(self.absorbed),
            "moves": self.moves,
            "mixed": self.mixed,
        }

    def as_saved(self, state: State, counts: Counts) -> Self:
        z = _checks.finite(state["z"], "z", self.z.shape, "[P, S]")
        logs, absorbed = state["log_weights"], checked_counts(state["absorbed"], 1 << 53, 1 << 53)
        if logs.shape != self.log_weights.shape or not np.isfinite(logs.max()) or absorbed - counts:
            raise ValueError("the samples do not fit the labels")
        saved, moves = self._at(z, logs, absorbed, counts - absorbed), state["moves"]
        return replace(saved, moves=_checks.count(moves, "moves", 0), mixed=bool(state["mixed"]))
