"""The part shared by models that are a weighted set of posterior samples."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmocu import _checks
from fastmocu._dask_blocks import is_dask
from fastmocu._loss import Loss
from fastmocu._progress import SILENT
from fastmocu._samples.kernels.reweight import reweight
from fastmocu._samples.pool import Pool, all_classes, chances_of_being_best, mean_probs
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring.scoring import sampled_scoring
from fastmocu._select.scorer import Scoring
from fastmocu._storage import State
from fastmocu._tuning import Tuning
from fastmocu._types import Floats
from fastmocu.criteria import Criterion
from fastmocu.models._base import Fit, Model
from fastmocu.models._inference.smc import checked_logs


class Samples(NamedTuple):
    """A posterior, with its weights in the form that labels update."""

    posterior: Posterior
    log_weights: Floats  # [S], up to a constant
    ess: float  # 0 if no sample is possible, and the rest is then meaningless

    @classmethod
    def of(cls, posterior: Posterior) -> "Samples":
        with np.errstate(divide="ignore"):
            log_weights = np.log(posterior.weights)
        return cls(posterior, log_weights, 1 / float(np.square(posterior.weights).sum()))

    def weighted(self, log_weights: Floats) -> "Samples":
        """The same samples with other weights, which need not be normalised."""
        out, old = np.empty(2 * len(log_weights) + 1), self.posterior
        logs, weights = out[: len(log_weights)], out[len(log_weights) : -1]
        reweight(1, 1, 1, log_weights, logs, weights, out[-1:])
        posterior = Posterior(old.candidates, old.targets, old.share, weights)
        return Samples(posterior, logs, float(out[-1]))

    def of_pools(self, candidates: Pool, targets: Pool, share: Floats) -> "Samples":
        """The same samples and weights, on other rows."""
        posterior = Posterior(candidates, targets, share, self.posterior.weights)
        return self._replace(posterior=posterior)

    @property
    def collapsed(self) -> bool:
        """Whether the weight rests on only a few samples."""
        size = len(self.log_weights)
        return size > 1 and self.ess < min(1 + size / 20, 10)

    def state(self) -> State:
        return {"weights": self.posterior.weights, "log_weights": self.log_weights}

    def as_saved(self, state: State) -> "Samples":
        """Restore both forms of the weights, as deriving one from the other would round."""
        _checks.weights(state["weights"], "weights", len(self.log_weights), "posterior sample")
        posterior = self.posterior._replace(weights=np.array(state["weights"], np.float64))
        return Samples.of(posterior)._replace(
            log_weights=checked_logs(state["log_weights"], self.log_weights)
        )


class ScoredOnSamples(Model[Fit]):
    """A model whose fits are scored on weighted samples."""

    def _scoring(
        self, fit: Fit, criterion: Criterion, loss: Loss, rng: np.random.Generator, tuning: Tuning
    ) -> Scoring[Posterior]:
        for pool in (fit.posterior.candidates, fit.posterior.targets):
            criterion._check_pool(pool.name, pool.source.shape)
        return sampled_scoring(criterion, loss, rng, tuning.learner_cache_bytes, tuning)

    def _own_loss(self, fit: Fit) -> Loss | None:
        return fit.posterior.targets.loss

    def _target_pool(self, X: Any) -> tuple[Pool, Floats]:
        """What is to be predicted for new inputs, or for the targets, and the samples' weights."""
        raise NotImplementedError

    def _predict_proba(self, X: Any) -> Floats:
        pool, weights = self._target_pool(X)
        return _over_rows(mean_probs if pool.loss is None else chances_of_being_best, pool, weights)

    def _predict(self, X: Any, loss: Loss) -> NDArray[Any]:
        if self._own_loss(self._fit) is None:
            return super()._predict(X, loss)
        return self._outline.classes[_over_rows(mean_probs, *self._target_pool(X)).argmax(axis=1)]

    def _pool_predictions(self) -> Floats:
        return _over_rows(mean_probs, self._fit.posterior.candidates, self._fit.posterior.weights)

    def _left_out_chances(self) -> Floats:
        """Dividing the weights by a label's likelihood takes that label out."""
        log, posterior = self._knowledge.labels, self._fit.posterior
        rows, places = np.unique(log.rows, return_inverse=True)
        pool, parts = posterior.candidates.subset(rows), []
        for _, probs in pool.chunks():
            parts.append(1 / ((1 / np.maximum(all_classes(probs), 1e-300)) @ posterior.weights))
        return np.concatenate(parts)[places, log.outcomes]


def _over_rows(function: Callable[[Pool, Floats], Floats], pool: Pool, weights: Floats) -> Floats:
    if not is_dask(pool.source):
        return function(pool, weights)
    from fastmocu._samples.scoring.cluster.passes import over_rows

    return over_rows(lambda part, _: function(part, weights).T, pool, SILENT).T


class SampledModel(ScoredOnSamples[Fit]):
    """A model whose whole posterior is weighted samples, and which shows their weights."""

    @property
    @abstractmethod
    def _samples(self) -> Samples: ...

    @property
    def weights(self) -> Floats:
        """A copy of the posterior samples' weights, which sum to 1."""
        return self._samples.posterior.weights.copy()

    @property
    def ess(self) -> float:
        """The effective sample size: 1 / sum of squared weights."""
        return self._samples.ess
