"""Quality and cost of the batch rules: ``python -m benchmarks.batches {gain,labels,cost}``."""

import time
from typing import ClassVar

import numpy as np

import fastmocu as fm

from ._batch_data import load, mean_and_error, print_chosen_table, split
from ._markdown import row, table
from ._pools import wide

RULES = ("greedy", "top", "power")


class Batch:
    params: ClassVar = [[10, 1000], RULES]
    param_names: ClassVar = ["batch_size", "batch_rule"]

    def setup(self, size, rule):
        self.probs = wide(4000, 100)
        fm.select(self.probs, batch_size=2, batch_rule=rule)

    def time_select(self, size, rule):
        fm.select(self.probs, batch_size=size, batch_rule=rule, seed=0)


def joint_gains(probs, rows, extra, **options):
    """For each of `extra`: the score of learning its label and those of `rows`, all at once."""
    joint = np.ones((probs.shape[1], 1))
    for p in probs[rows, :, None]:
        joint = np.hstack([joint * p, joint * (1 - p)])
    last = probs[extra, :, None]
    return fm.score(np.dstack([joint * last, joint * (1 - last)]), targets=probs, **options)


def gain(args):
    """Joint gain of a batch of four, as a share of exact greedy selection's."""
    table(gain.__doc__, "Pool of 4,000", *(f"{rule}: mean (worst)" for rule in RULES))
    source = wide(10_000, 500)
    for n_distinct, jitter in [(20, 0), (200, 0), (20, 0.01), (4000, 0)]:
        shares = {rule: [] for rule in RULES}
        for seed in range(args.seeds):
            rng = np.random.default_rng(seed)
            part = rng.choice(rng.choice(source, n_distinct, replace=False), 50, False, axis=1)
            probs = part[np.arange(4000) % n_distinct]
            probs *= 1 - jitter * rng.random(probs.shape)
            distinct = probs if jitter else probs[:n_distinct]
            exact = []
            for _ in range(4):
                gains = joint_gains(distinct, exact, np.arange(len(distinct)))
                if len(distinct) == len(probs):  # otherwise a repeat stands for another copy
                    gains[exact] = 0
                exact.append(gains.argmax())
            for rule in RULES:
                rows = fm.select(probs, batch_size=4, batch_rule=rule, seed=seed).indices
                shares[rule].append(joint_gains(probs, rows[:-1], rows[-1:])[0] / gains.max())
        name = f"{n_distinct:,} distinct rows" + (
            f", each copy off by {jitter:.0%}" if jitter else ""
        )
        row(name, *(f"{np.mean(s):.1%} ({min(s):.1%})" for s in shares.values()))


def logistic_errors(data, rule, seed):
    X, y, X_test, y_test = data
    model = fm.models.Logistic(X, classes=int(y.max()) + 1, n_samples=200, seed=seed)
    learner = fm.Learner(model, "random" if rule == "random" else "wmocu", seed=seed)
    learner.tell(np.arange(10), y[:10])
    for _ in range(4):
        rows = learner.ask(10, batch_rule="top" if rule == "random" else rule).indices
        learner.tell(rows, y[rows])
        yield np.mean(learner.predict(X_test) != y_test)


def forest_errors(data, rule, seed):
    from sklearn.ensemble import RandomForestClassifier

    X, y, X_test, y_test = data
    rng, known = np.random.default_rng(seed), np.arange(10)
    forest = RandomForestClassifier(50, random_state=seed).fit(X[known], y[known])
    options = {"criterion": "random"} if rule == "random" else {"batch_rule": rule}
    for _ in range(4):
        probs, _ = fm.from_ensemble(forest, X)
        known = np.r_[known, fm.select(probs, batch_size=10, exclude=known, seed=rng, **options)[0]]
        yield 1 - forest.fit(X[known], y[known]).score(X_test, y_test)


def labels(args):
    """Held-out error in percent, averaged over four batches of ten after ten random labels."""
    rules = (*RULES, "random")
    table(labels.__doc__, "Data", "Model", *rules, "top less greedy")
    for name in args.sets:
        X, y = load(name, args.data)
        for model, errors in [("Logistic", logistic_errors), ("forest", forest_errors)]:
            runs = {
                rule: np.array(
                    [
                        100 * np.mean(list(errors(split(X, y, 300, seed), rule, seed)))
                        for seed in range(args.seeds)
                    ]
                )
                for rule in rules
            }
            row(name, model, *map(mean_and_error, [*runs.values(), runs["top"] - runs["greedy"]]))


def cost(args):
    """The time of one greedy batch over that of one `score` of the same pool."""
    table(
        cost.__doc__,
        "Candidates",
        "Targets",
        "Batch",
        "Scoring",
        "Batch, in scorings",
        "By CPU time",
    )
    for n, n_targets, size in [(20_000, 20_000, 10), (2_000_000, 1000, 8000)]:
        probs = wide(n, 200)
        targets = None if n_targets == n else probs[:n_targets]
        fm.select(probs[:5000], batch_size=2)
        scoring = _timed(fm.score, probs, targets=targets)
        wall, cpu = _timed(fm.select, probs, targets=targets, batch_size=size, seed=0) / scoring
        sizes = (f"{count:,}" for count in (n, n_targets, size))
        row(*sizes, f"{scoring[0]:.1f} s", f"{wall:.2f}", f"{cpu:.2f}")


def _timed(function, *args, **options):
    start = np.array([time.perf_counter(), time.process_time()])
    function(*args, **options, progress=False)
    return np.array([time.perf_counter(), time.process_time()]) - start


def main():
    print_chosen_table(
        __doc__, (gain, labels, cost), seeds=20, sets=["breast_cancer", "letter-EF", "letter-BR"]
    )


if __name__ == "__main__":
    main()
