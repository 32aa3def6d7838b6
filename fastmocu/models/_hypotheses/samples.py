"""Weighted samples of parameters that are not all on a grid, renewed by sequential Monte Carlo."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastmocu._labels.training import Counts
from fastmocu._progress import Progress
from fastmocu._storage import State
from fastmocu._types import Floats
from fastmocu.models._hypotheses.prior import Hypotheses, JointPrior, LogLikelihood
from fastmocu.models._inference import metropolis, plateaus, smc
from fastmocu.models._inference.smc import Impossible, checked_logs, normalised

_SEARCHES = 20
_SCOUTS = 16  # samples from which to look for a way off a plateau


@dataclass(frozen=True, eq=False)
class SampledPosterior:
    prior: JointPrior
    population: smc.Population  # of standard normal values z [P, S]
    values: Hypotheses  # what those stand for
    log_weights: Floats  # [S]
    unabsorbed: Counts  # the labels that only the weights hold

    @property
    def mixed(self) -> bool:
        return self.population.mixed

    @classmethod
    def of(cls, prior: JointPrior, n_samples: int, entropy: list[int]) -> Self:
        """Draw the first samples, which cover each parameter's prior evenly."""
        from scipy.special import ndtri

        def draw(rng: np.random.Generator) -> Floats:
            shape = (len(prior.parameters), n_samples)
            strata = rng.permuted(np.broadcast_to(np.arange(n_samples), shape), axis=1)
            return ndtri((strata + rng.uniform(1e-9, 1 - 1e-9, shape)) / n_samples)

        return cls._equally_weighted(prior, smc.Population.first(entropy, draw))

    @classmethod
    def _equally_weighted(cls, prior: JointPrior, population: smc.Population) -> Self:
        z = population.points
        return cls(prior, population, prior.at(z), np.zeros(z.shape[1]), Counter())

    def afresh(self) -> Self:
        return self.of(self.prior, len(self.log_weights), self.population.entropy)

    def told(self, log_lik: LogLikelihood, new: Counts, progress: Progress) -> Self:
        after = self._reweighted(log_lik, new, progress)
        counts = after.population.absorbed + after.unabsorbed
        # A search reads every label, so it is made only when they have grown by about a tenth.
        before, now = np.floor(10 * np.log1p([counts.total() - new.total(), counts.total()]))
        return after if before == now else after._off_plateaus(log_lik, counts, progress)

    def _off_plateaus(self, log_lik: LogLikelihood, counts: Counts, progress: Progress) -> Self:
        """Move the samples to any narrow region that fits the labels better than they do."""

        def of_all_labels(z: Floats) -> Floats:
            return log_lik(counts, self.prior.at(z))

        rng, weights = self.population.next_stream(), normalised(self.log_weights)
        scouts = self.population.points[:, smc.resample(weights, _SCOUTS, rng)]
        if not (edges := plateaus.better_edges(scouts, of_all_labels)):
            return self
        z = self.population.points[:, smc.resample(weights, len(weights), rng)]
        for edge in edges:
            z = plateaus.jump(z, edge, of_all_labels, rng, progress)
        moved = metropolis.move(z, of_all_labels, 0.05, rng, progress)
        return self._equally_weighted(self.prior, self.population.moved(*moved, counts))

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
        rng, absorbed = self.population.next_stream(), self.population.absorbed

        def of_new_labels(z: Floats) -> Floats:
            return log_lik(unabsorbed, self.prior.at(z))

        def move(z: Floats, power: float, memory: float) -> tuple[Floats, bool]:
            def tempered(z: Floats) -> Floats:
                values = self.prior.at(z)
                return log_lik(absorbed, values) + power * log_lik(unabsorbed, values)

            return metropolis.move(z, tempered, memory, rng, progress)

        moved = smc.absorb(self.population.points, of_new_labels, move, rng, progress)
        return self._equally_weighted(
            self.prior, self.population.moved(*moved, absorbed + unabsorbed)
        )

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

    def beyond_prior(self, name: str) -> int:
        """Return -1 or 1 if the labels push this parameter past its prior's last known quantile
        at the low or the high end, and otherwise 0.
        """
        z = self.population.points[list(self.values).index(name)]
        if not (beyond := self.prior.parameters[name].is_beyond(z)).any():
            return 0
        share = normalised(self.log_weights) @ (beyond * np.sign(z))
        return int(np.sign(share)) if abs(share) > 0.02 else 0

    def state(self) -> State:
        return {**self.population.state("z"), "log_weights": self.log_weights}

    def as_saved(self, state: State, counts: Counts) -> Self:
        shape, logs = (
            self.population.points.shape,
            checked_logs(state["log_weights"], self.log_weights),
        )
        population = smc.Population.from_state(state, "z", shape, 1 << 53, 1 << 53)
        if population.absorbed - counts:
            raise ValueError("the samples do not fit the labels")
        saved = self._equally_weighted(self.prior, population)
        return replace(saved, log_weights=logs, unabsorbed=counts - population.absorbed)
