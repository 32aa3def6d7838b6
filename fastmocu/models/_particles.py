"""A fixed set of posterior samples."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu._data.pool import is_dask, mean_probs, open_pool
from fastmocu._data.posterior import Posterior
from fastmocu._progress import SILENT
from fastmocu._storage import State
from fastmocu._types import Floats, Ints
from fastmocu.models._sampled import Counts, SampledModel, count_labels, label_table
from fastmocu.models._saved_pool import SavedPool


class Particles(SampledModel):
    """Posterior samples that stay fixed, and are reweighted by each label.

    This is exact for a finite set of hypotheses. Samples drawn from a continuous posterior run out
    after a few dozen labels: watch `ess`.

    Parameters
    ----------
    probs, weights, targets, target_weights
        As for `fastmocu.score`. The probabilities are neither copied nor written to, so do not
        change them while the model is in use. To predict new points, pass their probabilities
        under the same samples as `X`.

    Examples
    --------
    >>> import fastmocu as fm
    >>> model = fm.models.Particles([[0.4, 0.7], [0.3, 0.6]], weights=[0.4, 0.6])
    >>> fm.Learner(model).tell(0, 0)
    >>> model.weights.round(3)
    array([0.571, 0.429])
    """

    def __init__(
        self,
        probs: Any,
        *,
        weights: ArrayLike | None = None,
        targets: Any = None,
        target_weights: ArrayLike | None = None,
    ) -> None:
        super().__init__(Posterior.checked(probs, weights, targets, target_weights))
        self._log_prior = self._log_weights.copy()
        self._counts: Counts = Counter()
        self._saved_pools: State | None = None  # a fingerprint is read once, at the first save

    def _observe(self, indices: Ints, outcomes: Ints) -> None:
        if not self._reweight(self._log_likelihood(indices, outcomes)):
            log_weights = self._log_weights.copy()
            for i in range(len(indices)):
                log_weights += self._log_likelihood(indices[i : i + 1], outcomes[i : i + 1])
                if log_weights.max() == -np.inf:
                    raise ValueError(
                        f"labels[{i}] is impossible: every remaining sample gives label "
                        f"{outcomes[i]} of candidate {indices[i]} a probability of 0. Check the "
                        "label, or allow for label noise in probs"
                    )
        for pair in zip(indices.tolist(), outcomes.tolist(), strict=True):
            self._counts[pair] = self._counts.get(pair, 0) + 1

    def _retract(self, indices: Ints, outcomes: Ints) -> None:
        # A likelihood of 0 cannot be divided out, so start again from the prior.
        self._counts = self._counts - count_labels(indices, outcomes)
        self._set_log_weights(self._log_prior + self._log_likelihood(*label_table(self._counts).T))

    def _checkpoint(self, indices: Ints, outcomes: Ints) -> Callable[[], None]:
        counts, restore_samples = self._counts, super()._checkpoint(indices, outcomes)
        pairs = zip(indices.tolist(), outcomes.tolist(), strict=True)
        before = {pair: counts.get(pair, 0) for pair in pairs}

        def restore() -> None:
            dict.update(counts, before)
            self._counts = counts
            restore_samples()

        return restore

    def _log_likelihood(self, indices: Ints, outcomes: Ints, times: Ints | None = None) -> Floats:
        pool = self._posterior.candidates
        if len(indices) == 1 and times is None:
            with np.errstate(divide="ignore"):
                return np.log(pool.likelihood(indices, outcomes)[0])
        total = np.zeros(pool.n_samples)
        for start in range(0, len(indices), pool.chunk_rows):
            part = slice(start, start + pool.chunk_rows)
            likelihood = pool.likelihood(indices[part], outcomes[part])
            with np.errstate(divide="ignore"):
                logs = np.log(likelihood)
            total += (logs if times is None else logs * times[part, None]).sum(axis=0)
        return total

    def _predict_proba(self, X: Any) -> Floats:
        targets = self._posterior.targets
        pool = targets if X is None else open_pool(X, "X")
        if (pool.n_samples, pool.n_classes) != (targets.n_samples, targets.n_classes):
            raise ValueError(
                f"X must hold the new points' probabilities of {targets.n_classes} classes under "
                f"the same {targets.n_samples} samples, but has shape {pool.source.shape}"
            )
        weights = self._posterior.weights
        if is_dask(pool.source):
            from fastmocu._scorers.sampled.cluster import over_rows

            return over_rows(lambda part, _: mean_probs(part, weights).T, pool, SILENT).T
        return mean_probs(pool, weights)

    def _state(self) -> State:
        posterior = self._posterior
        if self._saved_pools is None:
            pools = {"probs": posterior.candidates}
            if posterior.targets is not posterior.candidates:
                pools["targets"] = posterior.targets
            self._saved_pools = {name: SavedPool.of(pool)._asdict() for name, pool in pools.items()}
        return {
            **super()._state(),
            "pools": self._saved_pools,
            "target_weights": posterior.share,
            "log_prior": self._log_prior,
            "counts": label_table(self._counts),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = cls(**state["pools"], target_weights=state["target_weights"])
        model._posterior.share[:] = state["target_weights"]  # normalising them again would round
        model._log_prior = model._logs_from(state["log_prior"])
        model._counts = model._counts_from(state["counts"])
        model._weights_from(state)
        return model
