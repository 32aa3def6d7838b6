"""Posterior samples' probabilities and weights, and the mistakes that their values can show."""

from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.large_arrays import in_memory
from fastmocu._samples.pool import Pool, ShapeCheck, open_pool, open_targets
from fastmocu._sampling import evenly
from fastmocu._tables import cells
from fastmocu._types import Floats

_FEWEST_SWAPPED = 20  # entries of the second axis, for it to be taken for the rows
_FEWEST_UNLINKED = 100  # rows, for their independence to matter and to show


class Posterior(NamedTuple):
    """It is never changed. New weights or samples make a new one, so a cache can go by identity."""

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
        """Check a user's arguments. With `alone`, there are no candidates: `probs` are targets."""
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
        elif (
            same
            and pool.loss is None
            and pool.n_samples >= _FEWEST_SWAPPED
            and in_memory(pool.source)
        ):
            _refuse_swapped(_checks.real_array(pool.source, pool.name))
        return cls(candidates, pool, share, w)

    def warn_of_unlinked_rows(self) -> None:
        """Warn if each row's samples seem drawn on their own, as dropout does by default.

        A label then tells nothing of other rows, and chance correlations make up the scores. It is
        no error, as rows can be independent by design.
        """
        pool = self.candidates
        if len(pool) < max(_FEWEST_UNLINKED, 2 * pool.n_samples) or pool.n_samples < 8:
            return
        if in_memory(pool.source) and _are_unlinked(_checks.real_array(pool.source, pool.name)):
            cells.warn(
                "the rows of probs vary over the samples independently of one another, so these "
                "scores are noise. Sample s must be the same function on every row: with dropout, "
                "use interop.torch.from_dropout. 'bald' and 'margin' need no such link"
            )


def _refuse_swapped(probs: Any) -> None:
    """Refuse probabilities whose supposed rows agree far more than their supposed samples do."""
    n, n_samples = probs.shape[:2]
    if n < 3:
        return
    # It takes more if a few rows could be alike by chance, or if the first axis is the longer.
    share = 1 / 4 if 5 <= n < n_samples else 1 / 12
    step = n_samples // 16
    first, last = probs[0, ::step].astype(float), probs[-1, ::step]
    between_rows, between_samples = (first - last).ravel(), (first[1:] - first[:-1]).ravel()
    if between_rows @ between_rows >= 3 * share * (between_samples @ between_samples):
        return  # the usual case, seen at little cost
    some = probs[np.ix_(evenly(n, 32), evenly(n_samples, 96))].astype(float)
    some = some.reshape(*some.shape[:2], -1)
    of_rows, of_samples = (some.var(axis, ddof=1).sum(axis=-1).mean() for axis in (0, 1))
    if of_rows > share * of_samples or of_samples < 0.01:
        return
    # Rows that are alike for a reason, such as doses in a narrow range, show it in other ways.
    rising = some[..., -1][some[..., -1].mean(axis=1).argsort()]
    is_ordered = (np.diff(rising, axis=0) >= 0).all()
    is_smooth = np.square(np.diff(some, axis=0)).sum(axis=-1).mean() < of_rows / 2
    odds = _log_odds(some)
    could_be_chance = n < 10 or (n < 20 and of_rows > of_samples / 12)
    is_linear = could_be_chance and np.linalg.matrix_rank(odds, 1e-4 * np.abs(odds).max()) < min(
        n, 5
    )
    if not (is_ordered or is_smooth or is_linear):
        raise ValueError(
            f"probs has shape {probs.shape}, and its {n:,} rows agree far more than its "
            f"{n_samples:,} samples do, so the samples seem to come first. Pass as_probs(probs, "
            f"layout={'snc'[: probs.ndim]!r}). If the rows do come first, say so with "
            f"weights=np.ones({n_samples})"
        )


def _log_odds(probs: Any) -> Floats:
    """Return [n, S]: the last class against the first, from [n, S, C] or from [n, S, 1]."""
    last = probs[..., -1].astype(float)
    first = probs[..., 0].astype(float) if probs.shape[2] > 1 else 1 - last
    return np.log((last + 1e-300) / (first + 1e-300))


def _are_unlinked(probs: Any) -> bool:
    """Whether rows differ in their means, but correlate over the samples no more than by chance.

    The squared correlation of two independent rows has the mean 1 / (S - 1).
    """
    probs = probs[:, :64, None] if probs.ndim == 2 else probs[:, :64]
    few, n_samples = probs[:: len(probs) // 16, :, -1], probs.shape[1]
    few = few.astype(float)
    if not few.all() and (few == few.round()).mean() > 0.9:  # votes, as a forest's are
        return False
    few = np.log(few + 1e-300)
    few = few[:, 1:] - few[:, :-1]  # quicker than centring, and it makes that mean 1.5 / S
    gram = few @ few.T
    own = (sizes := gram.diagonal()) @ sizes
    if (np.vdot(gram, gram) - own) * n_samples >= 3 * (gram.trace() ** 2 - own):
        return False  # the usual case, seen at little cost
    odds = _log_odds(probs[evenly(len(probs), 128)])
    odds = odds[odds.std(axis=1) > 1e-6]
    if (n := len(odds)) < 64:
        return False
    unit = (odds - odds.mean(axis=1, keepdims=True)) / odds.std(axis=1, keepdims=True)
    # Not by BLAS, whose threads would spin on through the sweep.
    squares = np.square(np.einsum("ns,nt->st", unit, unit) / n_samples).sum()
    excess = (squares - n) / (n * (n - 1)) * (n_samples - 1)
    return bool(excess < 1.12 and odds.mean(axis=1).var() > 4 * odds.var(axis=1).mean() / n_samples)
