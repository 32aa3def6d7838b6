"""Posterior samples' probabilities and weights, checked."""

from dataclasses import dataclass
from typing import Any

from fastmocu import _checks
from fastmocu._data.pool import Pool, open_pool
from fastmocu._types import Floats


@dataclass(slots=True)
class Posterior:
    """Whoever changes a field, or the weights in place, raises `version` first."""

    candidates: Pool
    targets: Pool
    share: Floats  # [T]: the targets' weights
    weights: Floats  # [S]
    version: int = 0

    @classmethod
    def checked(cls, probs: Any, weights: Any, targets: Any, target_weights: Any) -> "Posterior":
        candidates = open_pool(probs, "probs")
        same = targets is None or targets is probs
        pool = candidates if same else open_pool(targets, "targets")
        if pool.n_samples != candidates.n_samples:
            raise ValueError(
                f"targets has {pool.n_samples} samples but probs has {candidates.n_samples}; "
                "both must come from the same posterior samples"
            )
        share = _checks.weights(target_weights, "target_weights", len(pool), "target")
        w = _checks.weights(weights, "weights", pool.n_samples, "posterior sample")
        w[w < 1e-290] = 0  # as the reweighting kernel does
        return cls(candidates, pool, share, w)
