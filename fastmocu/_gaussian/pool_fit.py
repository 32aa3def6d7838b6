"""A Gaussian process fitted on a pool: its rows, its labelled rows, and their posterior."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmocu import _checks
from fastmocu._features.matrices import refuse_empty
from fastmocu._features.sparse_rows import product_cost
from fastmocu._gaussian import condensed, fit
from fastmocu._gaussian.covariance import Covariance, Strengths
from fastmocu._gaussian.features import Features
from fastmocu._gaussian.forecasting import usual_graph
from fastmocu._gaussian.likelihoods.base import Likelihood, Sites
from fastmocu._gaussian.posterior import GaussianPosterior, LatentRows, Process
from fastmocu._gaussian.preparation import Preparation
from fastmocu._gaussian.stored import StoredRows
from fastmocu._gaussian.team import Team
from fastmocu._gaussian.trust import Trust
from fastmocu._gaussian.working_set import WorkingSet
from fastmocu._labels.guesses import WithGuesses
from fastmocu._labels.training import Training
from fastmocu._limits import check_memory
from fastmocu._progress import SILENT, Progress
from fastmocu._storage import State, saved_array
from fastmocu._tuning import Tuning
from fastmocu._types import Floats, Ints

_GROWTH = 1.1  # of the labels, at which every site and the kernel are fitted again
_EXACT = 1e6  # times the usual variances, against which the likelihood's noise is nothing
_FIRST_LEAN = -0.7  # a row has a quarter of the tags


class PoolFit(NamedTuple):
    preparation: Preparation
    pool: WorkingSet
    targets: WorkingSet  # the same object as `pool` if they are the pool
    labelled: Features  # in the order told
    posterior: GaussianPosterior  # of the two working sets
    tuning: Tuning
    refitted_at: int = 0  # the number of labels at the last full fit
    base_rates: Floats = np.empty(0)  # the classes' shares of the pool then, if slips were learned
    team: Team | None = None  # if the labels sum up votes
    companions: Floats = np.empty(0)  # how tags go together, as of the last full fit
    cuts: Floats = np.empty(0)  # the chances above which tags are given, likewise

    @classmethod
    def of(
        cls,
        preparation: Preparation,
        stored: StoredRows,
        targets: Any,
        target_weights: Any,
        likelihood: Likelihood,
        exact: bool,
        tuning: Tuning,
        trust: Trust | None = None,
    ) -> "PoolFit":
        """The fit before any label. `targets` and their weights are as the user gave them."""
        rows = stored if targets is None else preparation.kept(targets, "targets", tuning)
        if not len(rows):
            refuse_empty(rows.main, "targets")
        weights = target_weights
        if weights is not None:
            weights = _checks.weights(weights, "target_weights", len(rows), "target")
        pool = targets = WorkingSet.of(preparation, rows, weights, tuning.working_rows)
        if rows is not stored:
            pool = WorkingSet.of(preparation, stored, None, tuning.working_rows)
        process = _unfitted(preparation, pool.features[:0], likelihood, exact, trust)
        posterior = _posterior(process, pool, targets, SILENT)
        return cls(preparation, pool, targets, pool.features[:0], posterior, tuning)

    @property
    def process(self) -> Process:
        return self.posterior.process

    def unfitted(self, likelihood: Likelihood, exact: bool, trust: Trust | None = None) -> Process:
        return _unfitted(self.preparation, self.labelled[:0], likelihood, exact, trust)

    def under(self, process: Process) -> "PoolFit":
        """The same rows under another process."""
        return self._replace(posterior=_posterior(process, self.pool, self.targets, SILENT))

    def with_classes_of_guesses(self, classes: list[Any]) -> "PoolFit":
        """The same fit, with new names for the classes that the machines guess."""
        guessing = self.preparation.guessing
        assert guessing is not None
        guessing = guessing._replace(machines=guessing.machines._replace(classes=classes))
        return self._replace(preparation=self.preparation._replace(guessing=guessing))

    def with_labelled(self, rows: Ints) -> "PoolFit":
        """The fit with these rows among the labelled ones. `refitted` or `extended` must follow."""
        n, size = len(self.labelled) + len(rows), self.tuning.exact_labels
        each = 24 * (product_cost(self.labelled.main) + self.labelled.graph.shape[1])
        each += 64 * self.process.likelihood.n_latent
        loadings = max(min(n * size, condensed.MOST_LOADINGS), n * condensed.FEWEST)
        check_memory(
            n * each + 4 * loadings, f"Fitting {n:,} labels", "Tell a random part of them."
        )
        new = self.pool.features_of(self.preparation, rows)
        if self.pool.is_whole:  # every fit needs their products with the pool again
            for block in self.process.prior.blocks:
                new.words[block].remember()
        return self._replace(labelled=self.labelled.followed_by(new))

    def is_due(self) -> bool:
        """Whether the labels have grown enough for a full fit. Until then, `extended` adds them."""
        return is_due(len(self.labelled), self.refitted_at, self.tuning)

    @property
    def unfitted_rows(self) -> Features:
        """The labelled rows that the process has yet to take in."""
        return self.labelled[len(self.process.sites.shift) :]

    def extended(self, labels: Ints | Floats | Sites, progress: Progress) -> "PoolFit":
        """Add the labels, or the sites, of the `unfitted_rows`, and leave the kernel as it is."""
        process = fit.extended(self.process, self.unfitted_rows, labels)
        return self._replace(posterior=self.posterior.extended(process, progress))

    def refitted(
        self,
        learn: Callable[["PoolFit", Process], Process],
        start: Process,
        log: Training,
        progress: Progress,
        marks: Any = None,
    ) -> "PoolFit":
        """Fit everything again, from a process of the first labels.

        `learn` returns the new process, after the columns are weighed and any new graph is made.
        They are weighed by the log's labels, or by these `marks` of tags.
        """
        new = self._on_current_graph(log, marks if self.preparation.geometry.tagged else log.values)
        geometry, prior = new.preparation.geometry, start.prior
        if geometry is not prior.geometry:
            moved = prior.hyperparameters + (geometry.usual() - prior.geometry.usual())
            start = start._replace(prior=Covariance(geometry, moved, prior.strengths, prior.trust))
        process = learn(new, start)
        pool, candidates = targets, rows = new._renewed(new.pool, process, progress)
        if new.targets is not new.pool:
            targets, rows = new._renewed(new.targets, process, progress)
        posterior = GaussianPosterior(process, candidates, rows, targets.share)
        return new._replace(pool=pool, targets=targets, posterior=posterior, refitted_at=len(log))

    def _on_current_graph(self, log: Training, labels: Floats) -> "PoolFit":
        weighed = self.preparation.weighed(self.labelled, labels)
        if (preparation := weighed.for_pool(self.pool.stored)) is weighed:
            return self._replace(preparation=preparation)

        def relocated(part: WorkingSet) -> WorkingSet:
            return replace(part, features=preparation.take(part.stored, part.rows))

        pool = relocated(self.pool)
        targets = pool if self.targets is self.pool else relocated(self.targets)
        labelled = pool.features_of(preparation, log.rows)
        return self._replace(preparation=preparation, pool=pool, targets=targets, labelled=labelled)

    def _renewed(
        self, old: WorkingSet, process: Process, progress: Progress
    ) -> tuple[WorkingSet, LatentRows]:
        size = self.tuning.working_rows
        new = old if len(old.stored) <= size else old.with_fresh_rows(self.preparation, size // 8)
        return _thinned(new, process.rows(new.features, progress), process.likelihood, size)

    def with_rows(self, X: Any, progress: Progress) -> "PoolFit":
        """The fit with more candidates, which are targets too if the pool is."""
        X, guesses = X if isinstance(X, WithGuesses) else (X, None)
        size, (preparation, stored) = self.tuning.working_rows, self.preparation.joined_by(X)
        stored = preparation.guessed(stored, guesses)
        if self.targets is not self.pool and preparation is not self.preparation:
            self._refuse_lost_features(preparation)
        pool, new = (
            self.pool.with_rows(preparation, stored, size),
            self._replace(preparation=preparation),
        )
        posterior = self.posterior.with_candidates(pool.features, progress)
        pool, rows = _thinned(pool, posterior.candidates, self.process.likelihood, size)
        if self.targets is not self.pool:
            return new._replace(pool=pool, posterior=posterior._replace(candidates=rows))
        posterior = GaussianPosterior(self.process, rows, rows, pool.share)
        return new._replace(pool=pool, targets=pool, posterior=posterior)

    def _refuse_lost_features(self, new: Preparation) -> None:
        """Raise if `new` uses a feature in which the targets varied, and which they lost."""
        woken = np.flatnonzero(new.warp.scale != self.preparation.warp.scale)
        if len(lost := woken[self.targets.features.main[:, woken].any(axis=0)]):
            raise ValueError(
                f"{new.reading.name_of(lost[0])} was constant in the first pool, so the targets "
                "have lost it, but it varies in the new rows. Make a new model on all rows"
            )

    def predicted(self, function: Callable[[LatentRows], Floats], X: Any) -> Floats:
        """Apply `function` to rows' features and latent moments, and return its value for each.

        `X` is new rows, prepared ones, `pool`, or None for the targets.
        """
        if self.knows_moments(X):
            return function(self.posterior.targets if X is None else self.posterior.candidates)
        return self.over_features(partial(_of_features, function, self.process), X)

    def knows_moments(self, X: Any) -> bool:
        """Say whether `predicted` has the moments of these rows at hand."""
        return self.pool.is_whole if X is self.pool else X is None and self.targets.is_whole

    def over_features(self, function: Callable[[Features], Any], X: Any) -> Any:
        """Apply `function` to the features of the rows that `predicted` takes, in chunks."""
        if isinstance(X, Features):
            return function(X)
        preparation, X = self.preparation, self.targets if X is None else X
        if isinstance(X, WorkingSet):
            stored = X.stored
        else:
            X, guesses = X if isinstance(X, WithGuesses) else (X, None)
            stored = preparation.guessed(preparation.passing(X, "X", self.tuning), guesses)
        if not self.process.prior.strengths.graph:
            preparation = preparation.without_graph()
        return preparation.map(function, stored)

    def state(self) -> State:
        process = self.process
        return {
            **self.preparation.state(),
            "pool": self.pool.state(),
            "targets": None if self.targets is self.pool else self.targets.state(),
            "parameters": process.prior.hyperparameters,
            "strengths": process.prior.strengths._asdict(),
            **process.likelihood.state(),
            "trust": None if process.prior.trust is None else process.prior.trust.weights,
            "boldness": process.boldness,
            "sites": process.sites._asdict(),
            "basis": process.basis,
            "refitted_at": self.refitted_at,
            "base_rates": self.base_rates,
        }

    @classmethod
    def from_state(
        cls,
        state: State,
        rows: Ints,
        likelihood: Likelihood,
        tuning: Tuning,
        trust: Trust | None = None,
    ) -> "PoolFit":
        """The saved fit, whose labels are on these rows. `trust` is that before any label."""
        preparation, stored = Preparation.from_state(state)
        pool = targets = WorkingSet.from_state(
            state["pool"], preparation, stored, tuning.working_rows
        )
        if (saved := state["targets"]) is not None:
            width, warp = preparation.reading.width, preparation.warp
            stored = StoredRows.from_state(saved, width, warp, preparation.vocabulary)
            targets = WorkingSet.from_state(saved, preparation, stored, tuning.working_rows)
        labelled = pool.features_of(
            preparation, _checks.positions(rows, "indices", len(pool.stored))
        )

        strengths = Strengths(**{k: _checks.number(v, k) for k, v in state["strengths"].items()})
        parameters = saved_array(state, "parameters", len(preparation.geometry.usual()))
        if trust is not None:
            trust = trust._replace(weights=saved_array(state, "trust", len(trust.weights)))
        prior = Covariance(preparation.geometry, parameters, strengths, trust)
        likelihood = likelihood.as_saved(state)
        shift = saved_array(state["sites"], "shift", len(rows), likelihood.n_latent)
        sites = Sites(saved_array(state["sites"], "precision", len(rows)), shift)
        _checks.refuse(sites.precision <= 0, sites.precision, "precision", "it must be positive")
        n = _checks.count(state["refitted_at"], "refitted_at", 0)
        if len(basis := _checks.positions(state["basis"], "basis", n)):
            process = condensed.solved_on_basis(
                prior, likelihood, labelled[:n], sites.take(slice(n)), basis
            )
            if n < len(rows):
                process = fit.extended(process, labelled[n:], sites.take(slice(n, None)))
        else:
            process = fit.solved(prior, likelihood, labelled, sites)
        process = process._replace(boldness=_checks.number(state["boldness"], "boldness"))
        rates = saved_array(state, "base_rates", len(state["base_rates"]) and likelihood.n_columns)
        posterior = _posterior(process, pool, targets, SILENT)
        found = cls(preparation, pool, targets, labelled, posterior, tuning, n, rates)
        if preparation.geometry.tagged:
            size, is_fitted = likelihood.n_latent, len(state["cuts"])
            shape = (size + 2, size) if len(state["companions"]) else (0,)
            companions, cuts = saved_array(state, "companions", *shape), is_fitted and size
            found = found._replace(companions=companions, cuts=saved_array(state, "cuts", cuts))
        return found


def is_due(n: int, refitted_at: int, tuning: Tuning) -> bool:
    """Whether n labels call for a full fit, if the last one had `refitted_at` of them."""
    return n > _GROWTH * refitted_at or 2 * (n - refitted_at) > tuning.exact_labels


def _unfitted(
    preparation: Preparation,
    none: Features,
    likelihood: Likelihood,
    exact: bool,
    trust: Trust | None,
) -> Process:
    geometry, overall = preparation.geometry, _EXACT if exact else 1.0
    lean = _FIRST_LEAN if geometry.tagged and trust is None else 0.0
    strengths = Strengths(usual_graph(none), overall, lean=lean)
    prior = Covariance(geometry, geometry.usual(), strengths, trust)
    return fit.solved(prior, likelihood, none, Sites.blank(0, likelihood.n_latent))


def _posterior(
    process: Process, pool: WorkingSet, targets: WorkingSet, progress: Progress
) -> GaussianPosterior:
    rows = candidates = process.rows(pool.features, progress)
    if targets is not pool:
        rows = process.rows(targets.features, progress)
    return GaussianPosterior(process, candidates, rows, targets.share)


def _thinned(
    part: WorkingSet, rows: LatentRows, likelihood: Likelihood, size: int
) -> tuple[WorkingSet, LatentRows]:
    if len(part.rows) <= size:
        return part, rows
    doubt, groups = rows.moments.in_chunks(likelihood.doubt), rows.moments.mean.argmax(axis=1)
    part, kept = part.thinned(doubt, groups, size)
    return part, LatentRows(part.features, rows.moments.take(kept), rows.links[kept])


def _of_features(
    function: Callable[[LatentRows], Floats], process: Process, features: Features
) -> Floats:
    return function(process.rows(features, linked=False))
