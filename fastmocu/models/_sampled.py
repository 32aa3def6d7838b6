"""The part shared by models that are a weighted set of posterior samples."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastmocu import _checks
from fastmocu._data.loss import Loss
from fastmocu._data.pool import Pool
from fastmocu._data.posterior import Posterior
from fastmocu._kernels.reweight import reweight
from fastmocu._scorers.sampled.passes import LEARNER_BUDGET
from fastmocu._scorers.sampled.scoring import SweepEngine
from fastmocu._storage import State
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion
from fastmocu.models._base import Model

Counts: TypeAlias = Counter[tuple[int, int]]  # how often each (candidate, outcome) was told


def count_labels(indices: Ints, outcomes: Ints) -> Counts:
    return Counter(zip(indices.tolist(), outcomes.tolist(), strict=True))


def label_table(counts: Counts) -> Ints:
    """[n, 3]: candidate, outcome and count, in an order that does not depend on the telling."""
    rows = sorted((*pair, times) for pair, times in counts.items() if times)
    return np.array(rows, np.int64).reshape(-1, 3)


class SampledModel(Model):
    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._n_candidates = len(posterior.candidates)
        self._outcomes = np.arange(posterior.candidates.n_classes)
        self._classes = np.arange(posterior.targets.n_classes)
        with np.errstate(divide="ignore"):
            self._log_weights: Floats = np.log(posterior.weights)
        self._ess = 1 / float(np.square(posterior.weights).sum())

    @property
    def weights(self) -> Floats:
        """A copy of the posterior samples' weights, which sum to 1."""
        return self._posterior.weights.copy()

    @property
    def ess(self) -> float:
        """The effective sample size: 1 / sum of squared weights."""
        return self._ess

    def _engine(self, criterion: Criterion, loss: Loss) -> SweepEngine:
        return SweepEngine(self._posterior, criterion._rule(loss), loss, LEARNER_BUDGET)

    def _reweight(self, change: Floats) -> bool:
        """Add `change` to the log-weights in place, unless that would leave no sample."""
        ess = np.empty(1)
        self._posterior.version += 1
        reweight(1, 1, 1, change, self._log_weights, self._posterior.weights, ess)
        self._ess = float(ess[0]) or self._ess
        return bool(ess[0])

    def _set_log_weights(self, log_weights: Floats) -> None:
        """At least one must be finite. They need not be normalised."""
        self._log_weights = np.array(log_weights, np.float64)
        self._reweight(np.zeros(len(log_weights)))

    def _set_samples(self, candidates: Pool, targets: Pool, log_weights: Floats) -> None:
        """Replace the samples by as many new ones."""
        self._posterior.version += 1
        self._posterior.candidates, self._posterior.targets = candidates, targets
        self._set_log_weights(log_weights)

    def _checkpoint(self, indices: Ints, outcomes: Ints) -> Callable[[], None]:
        posterior = self._posterior
        pools, ess = (posterior.candidates, posterior.targets), self._ess
        log_weights, weights = self._log_weights.copy(), posterior.weights.copy()

        def restore() -> None:
            posterior.version += 1
            posterior.candidates, posterior.targets = pools
            self._log_weights, posterior.weights[:], self._ess = log_weights, weights, ess

        return restore

    def _state(self) -> State:
        return {"weights": self._posterior.weights, "log_weights": self._log_weights}

    def _weights_from(self, state: State) -> None:
        """Both forms are taken as saved: working one out from the other would round."""
        size = len(self._log_weights)
        _checks.weights(state["weights"], "weights", size, "posterior sample")
        self._posterior.version += 1
        self._posterior.weights[:] = state["weights"]
        self._log_weights = self._logs_from(state["log_weights"])
        self._ess = 1 / float(np.square(self._posterior.weights).sum())

    def _logs_from(self, saved: Any) -> Floats:
        logs = np.array(saved, np.float64)
        if logs.shape != self._log_weights.shape or not np.isfinite(logs.max()):
            raise ValueError("the log-weights do not fit the samples")
        return logs

    def _counts_from(self, table: Ints) -> Counts:
        """The inverse of `label_table`."""
        indices, outcomes, times = table.T
        indices = _checks.positions(indices, "indices", self._n_candidates)
        outcomes = _checks.positions(outcomes, "labels", len(self._outcomes))
        pairs = zip(indices.tolist(), outcomes.tolist(), strict=True)
        return Counter(dict(zip(pairs, times.tolist(), strict=True)))

    def _warning(self) -> str | None:
        size = len(self._log_weights)
        if self._ess >= min(1 + size / 20, 10):
            return None
        return (
            f"the effective sample size has fallen to {self._ess:.1f} of {size}. If the samples "
            "are every hypothesis there is, that is convergence. If they were drawn from a "
            "posterior, they no longer represent it: refit, or use models.Logistic"
        )
