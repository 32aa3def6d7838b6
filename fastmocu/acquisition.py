"""Stateless scoring and selection."""

from typing import Any

from numpy.typing import ArrayLike

from fastmocu import _checks, _tuning
from fastmocu._samples.posterior import Posterior
from fastmocu._samples.scoring.scoring import sampled_scoring
from fastmocu._select.choose import all_scores, choose
from fastmocu._select.request import Request, Selection
from fastmocu._select.scorer import Scoring
from fastmocu._types import Floats, Seed
from fastmocu.criteria import ELR, Criterion, LookAhead, _resolve, _resolve_loss


def _scoring(
    posterior: Posterior, criterion: Criterion, loss: Any, seed: Seed, cache_bytes: int
) -> Scoring[Posterior]:
    scaled = _resolve_loss(loss, posterior.targets.n_classes, criterion, posterior.targets.loss)
    return sampled_scoring(criterion, scaled, seed, cache_bytes, _tuning.current())


def score(
    probs: Any,
    criterion: str | Criterion = "wmocu",
    *,
    rtol: float = 0.0,
    weights: ArrayLike | None = None,
    targets: Any = None,
    target_weights: ArrayLike | None = None,
    loss: ArrayLike | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Floats:
    """How much labelling each candidate is worth. Higher is better.

    Parameters
    ----------
    probs : array_like, shape (N, S, C), or (N, S) holding P(class 1)
        What a query of each candidate would observe under each posterior sample. Anything with a
        shape and row slicing (a memory map, zarr, HDF5, `LazyProbs`) is read in chunks, and a Dask
        array is scored on its scheduler.
    criterion : str or criterion object
        "wmocu", "wmocu2", "smocu", "elr", "epig", "brier", "bald", "entropy", "margin" or "random",
        or an object such as ``SoftMOCU(k=100)`` or ``Find(1)``.
    rtol : float
        Each score may be off by this share of the largest. From 1e-5, that allows products in
        float32, which are up to twice as fast.
    weights : array_like, shape (S,), optional
        The posterior samples' weights. They are normalised, and uniform by default.
    targets : array_like, shape (T, S, C') or (T, S), or ActionCosts, optional
        The class probabilities of the points to predict, or the costs of a decision. The default
        is `probs`.
    target_weights : array_like, shape (T,), optional
        How much each target counts. They are normalised, and uniform by default.
    loss : array_like, shape (C', C'), optional
        ``loss[true, predicted]``, for the MOCU family. The default is 0-1 loss.
    seed : int or numpy.random.Generator, optional
        Used by "random".
    progress : bool, optional
        Whether to show a progress bar. By default, for long work in a terminal or notebook.

    Returns
    -------
    ndarray of float64, shape (N,)

    Examples
    --------
    >>> import fastmocu as fm
    >>> probs = [[0.4, 0.7], [0.3, 0.6]]
    >>> fm.score(probs, weights=[0.15, 0.85]).round(6)
    array([0.000647, 0.000592])
    >>> fm.score(probs, "elr", weights=[0.15, 0.85])
    array([0., 0.])
    """
    chosen, progress = _resolve(criterion), _checks.progress(progress)
    rtol = _checks.rtol(rtol)
    rng = None if seed is None else _checks.generator(seed)  # a fresh one is slow, and seldom used
    posterior = Posterior.checked(probs, weights, targets, target_weights, chosen._check_pool)
    if isinstance(chosen, LookAhead):
        posterior.warn_of_unlinked_rows()
    scoring = _scoring(posterior, chosen, loss, rng, _tuning.current().call_cache_bytes)
    return all_scores(scoring, posterior, progress, rtol)


def select(
    probs: Any,
    criterion: str | Criterion = "wmocu",
    *,
    batch_size: int = 1,
    batch_rule: str = "greedy",
    exclude: ArrayLike | None = None,
    pending: ArrayLike | None = None,
    rtol: float = 0.0,
    query_costs: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    targets: Any = None,
    target_weights: ArrayLike | None = None,
    loss: ArrayLike | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Selection:
    """The best candidates to label next. On large pools this is much faster than `score`.

    Parameters
    ----------
    probs, criterion, weights, targets, target_weights, loss, progress
        As for `score`.
    batch_size : int
        How many distinct candidates to pick.
    batch_rule : {"greedy", "top", "power"}
        "greedy" conditions each pick on the earlier ones, "top" takes the highest scores, and
        "power" draws in proportion to the scores.
    exclude : array_like, optional
        Positions, or a boolean mask, of candidates not to pick. They remain targets.
    pending : array_like, optional
        Positions, or a boolean mask, of candidates whose labels are on their way. They are not
        picked, and count as the earlier picks of a greedy batch.
    rtol : float
        With 0 the pick is the exact best. A large pool is raced on a sample of the targets, which
        misses it with a chance of at most 1e-12. Otherwise the pick's score is within this share
        of the best, with a probability of at least 99%.
    query_costs : array_like, shape (N,), optional
        Positive costs. Candidates are then ranked by score per unit cost.
    seed : int or numpy.random.Generator, optional
        Breaks ties (scores within 1e-12 of each other, relatively), and drives any sampling.

    Returns
    -------
    Selection

    Warns
    -----
    UserWarning
        If the pick is arbitrary because the samples do not differ, know one class, or agree on
        every label. Also if each row's samples seem to have been drawn on their own.

    Examples
    --------
    >>> import fastmocu as fm
    >>> probs = [[0.4, 0.7], [0.3, 0.6]]
    >>> fm.select(probs, weights=[0.15, 0.85]).indices
    array([0])
    >>> fm.select(probs, "elr", weights=[0.15, 0.85]).stuck
    True
    """
    chosen, rng, progress = _resolve(criterion), _checks.generator(seed), _checks.progress(progress)
    posterior = Posterior.checked(probs, weights, targets, target_weights, chosen._check_pool)
    if isinstance(chosen, LookAhead):
        posterior.warn_of_unlinked_rows()
    n, tuning = len(posterior.candidates), _tuning.current()
    open_, costs = _checks.open_candidates(exclude, n), _checks.query_costs(query_costs, n)
    rtol, waiting = _checks.rtol(rtol), _checks.positions_or_mask(pending, "pending", n)
    request = Request.checked(n, batch_size, batch_rule, open_, rtol, costs, tuning, waiting)
    scoring = _scoring(posterior, chosen, loss, rng, tuning.call_cache_bytes)
    return choose(scoring, posterior, request, rng, progress)


def mocu(
    probs: Any,
    *,
    weights: ArrayLike | None = None,
    target_weights: ArrayLike | None = None,
    loss: ArrayLike | None = None,
) -> float:
    """The mean objective cost of uncertainty: the Bayes classifier's expected excess loss.

    It is all that further labels could gain, if the model is right.

    Parameters
    ----------
    probs : array_like, shape (T, S, C) or (T, S), or ActionCosts
        The class probabilities of the points to predict, or the costs of a decision.
    weights, target_weights, loss
        As for `score`.

    Examples
    --------
    >>> import fastmocu as fm
    >>> round(fm.mocu([[0.4, 0.7], [0.3, 0.6]], weights=[0.15, 0.85]), 6)
    0.045
    """
    posterior = Posterior.checked(probs, weights, None, target_weights, ELR()._check_pool, True)
    return _scoring(posterior, ELR(), loss, seed=0, cache_bytes=0).mocu(posterior)
