"""`MOCUSampling` beside scikit-activeml's `MonteCarloEER`.

Run ``python -m benchmarks.versus_eer {speed,labels}``. The two estimate different things: the first
fits an ensemble once and reweights its members, and the second refits one classifier for every
candidate and label.
"""

import time
from functools import partial
from typing import ClassVar

import numpy as np

import fastmocu as fm

from ._markdown import row, table
from ._measure import seconds
from ._real_data import load, mean_and_error, print_chosen_table, split

CLASSES = [0, 1]


def strategies(seed):
    """By name, a function of (X, y) that fits what it needs and returns one query."""
    from skactiveml.classifier import ParzenWindowClassifier, SklearnClassifier
    from skactiveml.pool import MonteCarloEER, RandomSampling
    from sklearn.ensemble import BaggingClassifier
    from sklearn.linear_model import LogisticRegression

    from fastmocu.interop.skactiveml import MOCUSampling

    bagged = BaggingClassifier(LogisticRegression(), 30, random_state=seed)
    single = SklearnClassifier(LogisticRegression(), classes=CLASSES)
    parzen = ParzenWindowClassifier(classes=CLASSES, metric_dict={"gamma": 0.1}, random_state=seed)
    return {
        "mocu": partial(MOCUSampling(random_state=seed).query, ensemble=bagged),
        "eer": partial(MonteCarloEER(random_state=seed).query, clf=single),
        "eer-parzen": partial(MonteCarloEER(random_state=seed).query, clf=parzen),
        "logistic": partial(ask_logistic, seed=seed),
        "random": RandomSampling(random_state=seed).query,
    }


def ask_logistic(X, y, seed):
    """Weighted MOCU on real posterior samples, in place of an ensemble."""
    learner = fm.Learner(fm.models.Logistic(X, seed=seed), seed=seed)
    known = np.flatnonzero(np.isfinite(y))
    learner.tell(known, y[known])
    return learner.ask().indices


def first_labels(truth, per_class):
    y = np.full(len(truth), np.nan)
    for label in CLASSES:
        y[np.flatnonzero(truth == label)[:per_class]] = label
    return y


class OneQuery:
    """Breast cancer, 20 labels known, model fitting included."""

    params: ClassVar = [["mocu", "eer", "eer-parzen"], [100, 500]]
    param_names: ClassVar = ["strategy", "rows"]
    number = 1
    repeat = 3
    timeout = 300

    def setup(self, name, rows):
        try:
            self.query = strategies(0)[name]
        except ImportError as error:
            raise NotImplementedError from error  # asv's signal to skip
        self.X, truth, _, _ = split(*load("breast_cancer"), rows, 0)
        self.y = first_labels(truth, 10)
        self.query(self.X[:40], self.y[:40])

    def time_query(self, name, rows):
        self.query(self.X, self.y)


def speed(args):
    """Seconds of processor time for one query, the best of three."""
    names, sizes = OneQuery.params
    table(speed.__doc__, "Strategy", *(f"{rows} rows" for rows in sizes))
    for name in names:
        cells = []
        for rows in sizes:
            benchmark = OneQuery()
            benchmark.setup(name, rows)
            query = partial(benchmark.time_query, name, rows)
            times = [seconds(query, time.process_time) for _ in range(OneQuery.repeat)]
            cells.append(f"{min(times):.3g} s")
        row(name, *cells)


def errors(name, data, seed):
    """Held-out error of one logistic regression on the labels so far, after each of 16 queries."""
    from sklearn.linear_model import LogisticRegression

    X, truth, X_test, y_test = data
    query, y = strategies(seed)[name], first_labels(truth, 2)
    for _ in range(16):
        picks = query(X, y)
        y[picks] = truth[picks]
        known = np.isfinite(y)
        yield 100 * (1 - LogisticRegression().fit(X[known], truth[known]).score(X_test, y_test))


def labels(args):
    """Error in percent on a pool of 100, averaged over the queries."""
    names = ("mocu", "eer", "logistic", "random")
    table(labels.__doc__, "Data", *names, "eer less mocu")
    for data in args.sets:
        X, y = load(data, args.data)
        runs = {
            name: np.array(
                [np.mean(list(errors(name, split(X, y, 100, s), s))) for s in range(args.seeds)]
            )
            for name in names
        }
        row(data, *map(mean_and_error, [*runs.values(), runs["eer"] - runs["mocu"]]))


def main():
    print_chosen_table(__doc__, (speed, labels), seeds=10, sets=["breast_cancer"])


if __name__ == "__main__":
    main()
