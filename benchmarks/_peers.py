"""What people use in place of fastmocu: a query strategy and a scikit-learn classifier."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._sets import BATCH, Floats, Ints, Split


class Progress(NamedTuple):
    """What a strategy may look at."""

    X: Floats  # standardised
    y: Floats  # NaN where there is no label yet
    classifier: Any  # fitted, once two classes are seen
    rng: np.random.Generator
    seed: int

    @property
    def unlabelled(self) -> Ints:
        return np.flatnonzero(np.isnan(self.y))

    @property
    def seen(self) -> Floats:
        return np.unique(self.y[~np.isnan(self.y)])


def _at_random(run: Progress) -> Ints:
    return run.rng.choice(run.unlabelled, BATCH, replace=False)


def _margin(run: Progress) -> Ints:
    if len(run.seen) < 2:
        return _at_random(run)
    rows = run.unlabelled
    support = getattr(run.classifier, "predict_proba", None) or run.classifier.decision_function
    values = support(run.X[rows])
    if values.ndim == 1:  # the signed distance to a two-class boundary
        gaps = abs(values)
    else:
        ranked = np.sort(values, axis=1)
        gaps = ranked[:, -1] - ranked[:, -2]
    tie_breaks = run.rng.random(len(rows))
    return rows[np.lexsort((tie_breaks, gaps))[:BATCH]]


def _badge(run: Progress) -> Ints:
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge

    if len(run.seen) < 2:
        return _at_random(run)
    classifier = SklearnClassifier(run.classifier, classes=run.seen)
    return Badge(random_state=run.seed).query(run.X, run.y, classifier, batch_size=BATCH)


def _typiclust(run: Progress) -> Ints:
    from skactiveml.pool import TypiClust

    return TypiClust(random_state=run.seed).query(run.X, run.y, batch_size=BATCH)


def _maxherding(run: Progress) -> Ints:
    from skactiveml.pool import MaxHerding

    return MaxHerding(random_state=run.seed).query(run.X, run.y, batch_size=BATCH)


def _logistic(seed: int) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=300)


def _forest(seed: int) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(random_state=seed)


def _svm(seed: int) -> Any:
    from sklearn.svm import SVC

    return SVC(C=10)


class Peer(NamedTuple):
    query: Callable[[Progress], Ints]
    classifier: Callable[[int], Any]

    def errors(self, split: Split) -> list[float]:
        """The share of held-out rows that it gets wrong after each batch."""
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(split.X)
        X, X_test = scaler.transform(split.X), scaler.transform(split.X_test)
        y, rng = np.full(len(X), np.nan), np.random.default_rng(split.seed)
        run = Progress(X, y, self.classifier(split.seed), rng, split.seed)
        errors = []
        with warnings.catch_warnings(action="ignore"):  # about convergence, and rare classes
            for _ in range(split.batches):
                picks = self.query(run)
                y[picks] = split.y[picks]
                if len(run.seen) < 2:
                    predicted = run.seen[0]
                else:
                    told = ~np.isnan(y)
                    predicted = run.classifier.fit(X[told], y[told]).predict(X_test)
                errors.append(float(np.mean(predicted != split.y_test)))
        return errors


class GraphPeer:
    """GraphLearning's Poisson-reweighted Laplace learning (Miller and Calder, 2023).

    It asks one row at a time, and predicts only the pool.
    """

    def errors(self, split: Split) -> list[float]:
        from graphlearning.ssl import laplace

        graph, rng = _neighbour_graph(split.X), np.random.default_rng(split.seed)
        asking = laplace(graph, reweighting="poisson", tau=0.01, tol=1e-4)
        predicting = laplace(graph, reweighting="poisson")
        asked, errors = rng.integers(len(split.X), size=1), []
        for count in range(1, split.batches * BATCH + 1):
            met, labels = np.unique(split.y[asked], return_inverse=True)
            if not count % BATCH:
                predicted = met[predicting.fit_predict(asked, labels) if len(met) > 1 else 0]
                errors.append(float(np.mean(predicted != split.y)))
            reached = np.square(asking.fit(asked, labels)).sum(axis=1)
            reached[asked] = np.inf
            asked = np.r_[asked, reached.argmin()]
        return errors


def _neighbour_graph(X: Floats) -> Any:
    """Each row's 20 nearest. Its solver also needs copies parted, and the graph in one piece."""
    from graphlearning.weightmatrix import knn
    from scipy import sparse
    from sklearn.neighbors import NearestNeighbors

    rng = np.random.default_rng(0)
    X = X + rng.normal(0, 1e-6, X.shape)
    if X.shape[1] < 64:  # wider rows are taken to share a unit
        X /= X.std(axis=0)
    distances, nearest = NearestNeighbors(n_neighbors=21).fit(X).kneighbors(X)
    ring = rng.permutation(len(X))
    faint = sparse.csr_matrix((np.full(len(X), 1e-3), (ring, np.roll(ring, 1))))
    return knn(None, 20, knn_data=(nearest, distances)) + faint + faint.T


PEERS: dict[str, Peer | GraphPeer] = {
    "graph": GraphPeer(),
    "margin-logistic": Peer(_margin, _logistic),
    "margin-forest": Peer(_margin, _forest),
    "margin-svm": Peer(_margin, _svm),
    "badge": Peer(_badge, _logistic),
    "typiclust": Peer(_typiclust, _svm),
    "maxherding": Peer(_maxherding, _svm),
}
