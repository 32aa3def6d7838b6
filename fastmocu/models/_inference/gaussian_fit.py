"""A Gaussian process fitted to labels, afresh or by adding to an earlier fit."""

from typing import NamedTuple

import numpy as np

from fastmocu._data.sampling import evenly
from fastmocu._data.sparse_rows import stacked
from fastmocu._kernels.gaussian.covariance import Points, product
from fastmocu._progress import Progress
from fastmocu._scorers.gaussian.process import Process
from fastmocu._types import Floats, Ints
from fastmocu.models._inference import ep
from fastmocu.models._inference.evidence import improved, prior_covariance
from fastmocu.models._inference.matern import Matern

_TEACHING_LABELS = 800  # at most this many are used to learn the covariance
_ROUGHLY = 3e-2  # EP's tolerance while the covariance is still changing
_MAX_ROUNDS = 4


class Fitted(NamedTuple):
    prior: Matern
    sites: ep.Sites
    process: Process

    @classmethod
    def given(cls, prior: Matern, features: Floats, sites: ep.Sites) -> "Fitted":
        """From sites that are already known."""
        return cls._of(prior, features, ep.solve(prior_covariance(prior, features), sites))

    @classmethod
    def _of(cls, prior: Matern, features: Floats, solution: ep.Solution) -> "Fitted":
        return cls(prior, solution.sites, Process(prior, prior.points(features), *solution[1:]))

    def with_classes(self, like: Ints) -> "Fitted":
        """A start for `refitted`, whose class j has the sites of class like[j] of three or more."""
        return self._replace(sites=self.sites._replace(shift=self.sites.shift[:, like]))

    def refitted(self, features: Floats, labels: Ints, progress: Progress) -> "Fitted":
        """To these labels, which begin with its own. The covariance and every site are redone."""
        prior, n, known = self.prior, len(labels), len(self.sites.precision)
        sites = self.sites.joined(ep.Sites.blank(n - known, self.sites.shift.shape[1]))
        some = evenly(n, _TEACHING_LABELS) if n > _TEACHING_LABELS else np.arange(n)
        teachers = ep.Sites(sites.precision[some], sites.shift[some])
        # Labels that come a few at a time get a round each time. Many at once must catch up.
        rounds = int(np.clip(np.log2(max(n, 1) / max(known, 10)) + 1, 1, _MAX_ROUNDS)) if n else 0
        progress.start("learning the kernel", rounds)
        for _ in range(rounds):
            covariance = prior_covariance(prior, features[some])
            solution = ep.propagate(covariance, labels[some], teachers, tolerance=_ROUGHLY)
            prior, teachers = (
                improved(prior, features[some], labels[some], solution),
                solution.sites,
            )
            progress.advance(1)
        if len(some) == n:
            sites = teachers
        covariance = prior_covariance(prior, features)
        return self._of(prior, features, ep.propagate(covariance, labels, sites, progress=progress))

    def extended(self, features: Floats, labels: Ints) -> "Fitted":
        """With these labels too, and the earlier sites left as they are. It costs n^2 a label."""
        old, points = self.process, self.prior.points(features)
        v = old.whitened(points)
        covariance = old.covariance(points, points) - product(v, v)
        blank = ep.Sites.blank(len(labels), old.evidence.shape[1])
        sites, corner, evidence = ep.propagate(
            covariance, labels, blank, product(v, old.evidence.T)
        )
        n = len(old.evidence)
        whitener = np.zeros((n + len(labels),) * 2)
        whitener[:n, :n], whitener[n:, n:] = old.whitener, corner
        whitener[n:, :n] = -product(corner, product(v, old.whitener.T).T)
        labelled = Points(*map(stacked, old.labelled, points))
        process = Process(self.prior, labelled, whitener, np.r_[old.evidence, evidence])
        return Fitted(self.prior, self.sites.joined(sites), process)
