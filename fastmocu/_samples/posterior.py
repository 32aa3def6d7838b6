"""Posterior samples' probabilities and weights, checked."""

from typing import Any, NamedTuple

from fastmocu import _checks
from fastmocu._samples.pool import Pool, ShapeCheck, open_pool, open_targets
from fastmocu._types import Floats


class Posterior(NamedTuple):
    """A value: new weights or samples make a new one, which is how caches notice them."""

    candidates: Pool
    targets: Pool
    share: Floats  # [T]: the targets' weights
    weights: Floats  # [S]

    @classmethod
    def checked(
        cls,
        probs: Any,
        weights: Any,
        targets: Any,
        target_weights: Any,
        check: ShapeCheck | None = None,
        alone: bool = False,
    ) -> "Posterior":
        """If they are `alone`, the `probs` are only targets."""
        same = targets is None or targets is probs
        candidates = (open_targets if alone else open_pool)(probs, "probs", check)
        pool = candidates if same else open_targets(targets, "targets", check, candidates)
        if pool.n_samples != candidates.n_samples:
            raise ValueError(
                f"targets has {pool.n_samples} samples but probs has {candidates.n_samples}; "
                "both must come from the same posterior samples"
            )
        share = _checks.weights(target_weights, "target_weights", len(pool), "target")
        w = _checks.weights(weights, "weights", pool.n_samples, "posterior sample")
        if weights is not None:
            w[w < 1e-290] = 0  # as the reweighting kernel does
        return cls(candidates, pool, share, w)
