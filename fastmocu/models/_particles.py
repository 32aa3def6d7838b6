"""A fixed set of posterior samples."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastmocu import _checks
from fastmocu._labels.classes import class_labels
from fastmocu._labels.training import Training, checked_counts, count_table
from fastmocu._loss import Loss
from fastmocu._progress import Progress
from fastmocu._samples.action_costs import ActionCosts
from fastmocu._samples.pool import (
    Pool,
    all_classes,
    in_layout_of,
    open_pool,
    open_targets,
    read_rows,
    stacked_pool,
)
from fastmocu._samples.posterior import Posterior
from fastmocu._sampling import evenly, with_new_share
from fastmocu._storage import State
from fastmocu._types import Floats, Ints
from fastmocu.models._base import Knowledge, Outline, refuse_given
from fastmocu.models._inference.smc import checked_logs
from fastmocu.models._sampled import SampledModel, Samples
from fastmocu.models._saved_pool import SavedPool, in_memory

# Samples are dense around one of them if the nearest is this much closer to it than the average.
_DENSE = 1 / 6
_PROBED_VALUES = 1 << 20  # probabilities that are read to judge convergence


class Particles(SampledModel[Samples]):
    """Posterior samples that stay fixed, and are reweighted by each label.

    This is exact for a finite set of hypotheses. Samples drawn from a continuous posterior run out
    after a few dozen labels: watch `ess`.

    Parameters
    ----------
    probs, weights, targets, target_weights
        As for `fastmocu.score`. The probabilities are neither copied nor written to, so do not
        change them while the model is in use. To predict new points, pass their probabilities
        under the same samples as `X`, or their `ActionCosts`.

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
        posterior = Posterior.checked(probs, weights, targets, target_weights)
        posterior.warn_of_unlinked_rows()
        self._given = posterior.candidates, posterior.targets  # the pools before any row was added
        outcomes, classes = (np.arange(pool.n_classes) for pool in self._given)
        if isinstance(targets, ActionCosts):
            classes = targets.actions
        outline = Outline(len(posterior.candidates), outcomes, classes)
        self._knowledge = Knowledge(Training(), Samples.of(posterior), outline)
        self._targets_grow = targets is None
        self._log_prior = self._fit.log_weights
        self._saved_pools: State | None = None  # a fingerprint is read once, at the first save
        # The last sample found to be the answer, and after how many labels.
        self._converged = (-1, 0)

    @property
    def _samples(self) -> Samples:
        return self._knowledge.fit

    def _fit_with(
        self, rows: Ints, outcomes: Ints, labels: Training, progress: Progress
    ) -> Samples:
        log_weights = self._samples.log_weights
        fit = self._samples.weighted(log_weights + self._log_likelihood(rows, outcomes))
        if fit.ess:
            return fit
        for i in range(len(rows)):
            log_weights = log_weights + self._log_likelihood(rows[i : i + 1], outcomes[i : i + 1])
            if log_weights.max() == -np.inf:
                break
        raise ValueError(
            f"labels[{i}] is impossible: every remaining sample gives label {outcomes[i]} of "
            f"candidate {rows[i]} a probability of 0. Check the label, or allow for label noise "
            "in probs"
        )

    def _fit_without(self, gone: Training, labels: Training, progress: Progress) -> Samples:
        # A likelihood of 0 cannot be divided out, so start again from the prior.
        log_lik = self._log_likelihood(*count_table(labels.counts()).T)
        return self._samples.weighted(self._log_prior + log_lik)

    def _log_likelihood(self, indices: Ints, outcomes: Ints, times: Ints | None = None) -> Floats:
        pool = self._samples.posterior.candidates
        if len(indices) == 1 and times is None:
            likelihood = pool.likelihood(indices, outcomes)[0]
            if np.count_nonzero(likelihood) == len(likelihood):
                return np.log(likelihood)  # the usual step, without the cost of `errstate`
        total = np.zeros(pool.n_samples)
        for start in range(0, len(indices), pool.chunk_rows):
            part = slice(start, start + pool.chunk_rows)
            likelihood = pool.likelihood(indices[part], outcomes[part])
            with np.errstate(divide="ignore"):
                logs = np.log(likelihood)
            total += (logs if times is None else logs * times[part, None]).sum(axis=0)
        return total

    def _added(self, X: Any, progress: Progress) -> Knowledge[Samples]:
        given = self._given[0]
        return self._with_rows(in_layout_of(given, _like(given, X)))

    def _added_rows(self) -> Floats:
        given, pool = self._given[0], self._samples.posterior.candidates
        if pool is given:
            return np.empty((0, *given.source.shape[1:]))
        return np.asarray(pool.source[len(given) : len(pool)])

    def _with_rows(self, rows: Floats) -> Knowledge[Samples]:
        samples, given = self._samples, self._given[0]
        targets, share = samples.posterior.targets, samples.posterior.share
        pool = stacked_pool(given, np.r_[self._added_rows(), rows], in_memory(given.source))
        if self._targets_grow:
            targets, share = pool, with_new_share(share, len(rows))
        outline = replace(self._outline, n_candidates=len(pool))
        return self._knowledge._replace(fit=samples.of_pools(pool, targets, share), outline=outline)

    def _predicts_own_labels(self) -> bool:
        return self._given[0] is self._given[1]

    def _target_pool(self, X: Any) -> tuple[Pool, Floats]:
        posterior = self._samples.posterior
        return posterior.targets if X is None else _like(posterior.targets, X), posterior.weights

    def _warning(self) -> str | None:
        samples = self._samples
        if not samples.collapsed or self._has_converged():
            return None
        return (
            f"the effective sample size has fallen to {samples.ess:.1f} of "
            f"{len(samples.log_weights)}. If the samples are every hypothesis there is, that is "
            "convergence. If they were drawn from a posterior, they no longer represent it: "
            "refit, or use models.Logistic"
        )

    def _has_converged(self) -> bool:
        """Whether the heaviest sample is the answer, and not just the least bad of too few."""
        sample, n = int(self._samples.posterior.weights.argmax()), len(self._knowledge.labels)
        if sample != self._converged[0] or n > 1.5 * self._converged[1]:
            if not (self._has_close_neighbour(sample) and self._explains_labels(sample)):
                return False
            self._converged = (sample, n)
        return True

    def _has_close_neighbour(self, sample: int) -> bool:
        """Whether another sample predicts almost as this one does, as on a fine grid."""
        targets = self._samples.posterior.targets
        probs = read_rows(targets, evenly(len(targets), _probed_rows(targets, 256)))
        distance = np.abs(probs - probs[..., sample, None]).sum(axis=(0, 1))
        distance = distance[distance > 0]  # exact copies are no neighbours
        return bool(len(distance) and distance.min() <= _DENSE * distance.mean())

    def _explains_labels(self, sample: int) -> bool:
        """Whether the labels do not pull this sample towards or away from any other.

        This is a score test. Draws from a slow chain have close neighbours too, but the best of
        them lies at the edge of the rest, and the labels point beyond it.
        """
        labels, pool = self._knowledge.labels, self._samples.posterior.candidates
        if not len(labels):
            return True
        some = evenly(len(labels), _probed_rows(pool, 1024))
        probs = all_classes(read_rows(pool, labels.rows[some]))
        own = probs[..., sample, None]
        pull = probs - own
        pull -= (own * pull).sum(axis=1, keepdims=True)
        told = pull[np.arange(len(some)), labels.outcomes[some]].sum(axis=0)
        variance = (own * pull**2).sum(axis=(0, 1))
        # The 1 covers the long tail that a few rare outcomes give the sum.
        return bool((np.abs(told) <= 1 + 4 * np.sqrt(variance)).all())

    def _state(self) -> State:
        posterior = self._samples.posterior
        if self._saved_pools is None:
            pools = {"probs": self._given[0]}
            if self._given[1] is not self._given[0]:
                pools["targets"] = self._given[1]
            self._saved_pools = {name: SavedPool.of(pool)._asdict() for name, pool in pools.items()}
        costs = None
        if (loss := posterior.targets.loss) is not None:
            costs = {"scale": loss.scale, "max_regret": loss.max_regret}
            costs |= {"actions": self._outline.classes.tolist()}
        return {
            **self._samples.state(),
            "costs": costs,
            "pools": self._saved_pools,
            "added": self._added_rows(),
            "targets_grow": self._targets_grow,
            "target_weights": posterior.share,
            "log_prior": self._log_prior,
            "counts": count_table(self._knowledge.labels.counts()),
        }

    @classmethod
    def _reopening(cls, state: State) -> Callable[[dict[str, Any]], State]:
        saved = {name: SavedPool.from_state(pool) for name, pool in state["pools"].items()}

        def check(given: dict[str, Any]) -> State:
            refuse_given(given, *saved, *["targets"] * (given["targets"] is given["probs"]))
            if isinstance(given["targets"], ActionCosts):
                given = {**given, "targets": given["targets"]._carried()[0]}
            return {"pools": {name: pool.source(given[name], name) for name, pool in saved.items()}}

        return check

    @classmethod
    def _from_state(cls, state: State, history: Training) -> Self:
        # Given weights say that the axes are as meant, so a file is never refused for its values.
        model = cls(**state["pools"], weights=np.ones(len(state["weights"])))
        if (costs := state.get("costs")) is not None:
            actions = class_labels(costs["actions"])
            sizes = (_checks.number(costs[key], key) for key in ("scale", "max_regret"))
            model._given[1].loss = Loss.of_actions(len(actions), *sizes)
            outline = replace(model._outline, classes=actions)
            model._knowledge = model._knowledge._replace(outline=outline)
        model._targets_grow &= _checks.flag(state["targets_grow"], "targets_grow")
        if state["added"] is not None and len(state["added"]):
            model._knowledge = model._with_rows(Pool(state["added"], "added").source)
        share, outline = model._samples.posterior.share, model._outline
        _checks.weights(state["target_weights"], "target_weights", len(share), "target")
        share[:] = state["target_weights"]  # normalising again would round
        model._log_prior = checked_logs(state["log_prior"], model._log_prior)
        counts = checked_counts(state["counts"], outline.n_candidates, len(outline.outcomes))
        labels = history.completed_by(counts)
        model._knowledge = Knowledge(labels, model._samples.as_saved(state), outline)
        return model


def _like(own: Pool, X: Any) -> Pool:
    if own.loss is not None and not isinstance(X, ActionCosts):
        raise TypeError("X must be the ActionCosts of the new decisions, as the targets are")
    pool = (open_pool if own.loss is None else open_targets)(X, "X", beside=own)
    if (pool.n_samples, pool.n_classes) != (own.n_samples, own.n_classes):
        raise ValueError(
            f"X must hold the new points' probabilities of {own.n_classes} classes under "
            f"the same {own.n_samples} samples, but has shape {pool.source.shape}"
        )
    return pool


def _probed_rows(pool: Pool, most: int) -> int:
    return min(most, max(16, _PROBED_VALUES // (pool.n_samples * pool.n_classes)))
