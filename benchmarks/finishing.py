"""Whether `report` and `accept` keep their word: ``python -m benchmarks.finishing``.

coverage: how often each interval, and `accept`, fails at any look of a simulated project.
tails, searches: the same for numbers with heavy tails, and for the share that `Find` has found.
shares: the audit rows that the model saves on a class's share, and the intervals of ppi_py.
stopping: when the advice to stop comes, beside when more labels stop paying.
finding: how often a claim of 95% found is wrong, on the --reviews.
"""

import argparse
import copy
import importlib.util
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

import fastmocu as fm
from fastmocu._goals.evidence import ClassEvidence
from fastmocu._labels.record import GONE, Drawn, Record, Told

from . import _sets
from ._markdown import row, table
from ._sets import Floats, Ints, Source

LOOKS = (25, 25, 50, 100, 100)  # audit rows before each
CHECKPOINTS = [round(25 * 2 ** (step / 2)) for step in range(13)]


def pool(source: Source, seed: int, size: int, thin: bool = False) -> tuple[Floats, Ints]:
    """If `thin`, the first class keeps a tenth of its rows."""
    (X, y), rng = source.load(), np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero((y > 0) | (rng.random(len(y)) < (0.1 if thin else 1))))
    return X[rows[:size]], y[rows[:size]]


def label_up_to(learner: fm.Learner, y: Ints, count: int, batches: int = 2) -> None:
    for left in range(batches, 0, -1):
        rows = learner.ask(max(1, (count - len(learner.history.indices)) // left)).indices
        learner.tell(rows, y[rows])


def started(X: Floats, y: Ints, labels: int, seed: int) -> fm.Learner:
    learner = fm.Learner(fm.models.GaussianProcess(X, int(y.max()) + 1), seed=seed, progress=False)
    label_up_to(learner, y, min(labels, len(y) // 5), 5)
    return learner


def overconfident(X: Floats, y: Ints) -> fm.Learner:
    """It is all but sure that a row has the class of the nearest of the first twelve."""
    classes = int(y.max()) + 1
    votes = np.eye(classes)[y[cdist(X, X[:12]).argmin(axis=1)]]
    return fm.Learner(np.stack([(1 - e) * votes + e / classes for e in (1e-3, 2e-3)], axis=1))


def evidence(learner: fm.Learner) -> ClassEvidence:
    return learner._picker.goal.audited(learner._predictor).now


def goes_on(learner: fm.Learner, X: Floats, y: Ints, audited: Ints) -> None:
    label_up_to(learner, y, len(learner.history.indices) + len(y) // 30, 1)


def imports(learner: fm.Learner, X: Floats, y: Ints, audited: Ints) -> None:
    """Tell the rows that the model gets wrong, as someone who knew them would."""
    rows = np.setdiff1d(np.flatnonzero(learner.predict() != y), learner.history.indices)[:15]
    learner.tell(rows, y[rows])


def follows_up(learner: fm.Learner, X: Floats, y: Ints, audited: Ints) -> None:
    """Tell the nearest unlabelled neighbour of each of the audit's mistakes."""
    wrong = audited[learner.predict()[audited] != y[audited]]
    open_ = np.setdiff1d(np.arange(len(y)), learner.history.indices)
    rows = np.unique(open_[cdist(X[wrong], X[open_]).argmin(axis=1)])
    learner.tell(rows, y[rows])


def without(learner: fm.Learner, gone: Ints) -> fm.Learner:
    """Return a learner on the same predictions, after these audit rows have left the table."""
    probs = np.delete(learner.predict_proba(), gone, axis=0)
    places = np.full(len(probs) + len(gone), GONE)
    places[np.setdiff1d(np.arange(len(places)), gone)] = np.arange(len(probs))
    events = []
    for event in learner._keeper.record.events:
        rows = places[event.rows]
        if isinstance(event, Drawn):
            among = places[event.population(len(places))]
            closed = np.setdiff1d(np.arange(len(probs)), among)
            events.append(Drawn(rows, len(probs), closed, int(np.sum(among == GONE))))
        else:
            labels = np.array(event.labels)[rows != GONE].tolist()
            events.append(Told(rows[rows != GONE].tolist(), labels))
    smaller = fm.Learner(np.stack([probs, probs], axis=1))
    smaller._keeper.follow(Record().extended(*events))
    return smaller


def failed_claims(learner: fm.Learner, y: Ints) -> dict[str, Floats]:
    claims, told, right = learner.report(), learner.history.indices, learner.predict() == y
    counts = np.bincount(y, minlength=len(claims.shares))
    found = np.bincount(y[told], minlength=len(counts)) / np.maximum(counts, 1)
    # Just over the true accuracy is where a wrong claim is likeliest.
    precision = min(np.delete(right, told).mean() + 0.02, 0.98)
    taken = learner.accept(precision)
    return {
        "accuracy": misses([claims.accuracy], np.delete(right, told).mean()),
        "shares": misses([*claims.shares.values()], counts / len(y)),
        "found": misses([*claims.found.values()], np.where(counts, found, 1)),
        "accept": np.array([len(taken) and right[taken].mean() < precision], bool),
    }


def misses(intervals: list, truth: Floats) -> Floats:
    _, low, high = np.transpose(intervals)
    return (truth < low - 1e-9) | (truth > high + 1e-9)


def failures(learner: fm.Learner, X: Floats, y: Ints, kind: str) -> dict[str, Floats]:
    """Whether each claim failed at any look."""
    failed: dict[str, Floats] = defaultdict(bool)
    for look, size in enumerate(LOOKS):
        rows = learner.audit(min(size, len(y) // 12))
        learner.tell(rows, y[rows])
        if kind in BETWEEN and look >= 3:
            BETWEEN[kind](learner, X, y, learner.audited)
        subject, truth = learner, y
        if kind == DELETED:
            gone = learner.audited[learner.predict()[learner.audited] != y[learner.audited]]
            subject, truth = without(learner, gone), np.delete(y, gone)
        for name, has_failed in failed_claims(subject, truth).items():
            failed[name] = failed[name] | has_failed
    return failed


DELETED = "The audit's mistakes are deleted"
BETWEEN = {
    "Labelling goes on": goes_on,
    "Hard rows are imported": imports,
    "The audit's mistakes are followed up": follows_up,
}


def coverage(sources: list[Source], seeds: range, quick: bool) -> None:
    runs = {"Sound model": 8, "Overconfident model": 8, **dict.fromkeys(BETWEEN, 5), DELETED: 8}
    tallies = {kind: defaultdict(list) for kind in runs}
    for source in sources:
        for seed in seeds:
            X, y = pool(source, seed, 1500, thin=seed % 2 == 1)
            # With under 50 labels there is no advice on stopping, which would cost a fit.
            sound, rng = started(X, y, 48, seed), np.random.default_rng(seed)
            for kind, count in runs.items():
                start = overconfident(X, y) if kind in ("Overconfident model", DELETED) else sound
                for _ in range(1 if quick else count):
                    learner = fm.Learner(copy.copy(start.model), seed=rng, progress=False)
                    for name, failed in failures(learner, X, y, kind).items():
                        tallies[kind][name].append(failed.mean())
    print_failures(tallies)


def print_failures(tallies: dict[str, dict[str, list[float]]]) -> None:
    caption = f"Claims at 95% that failed at any of {len(LOOKS)} looks"
    table(caption, "Project", "Runs", *next(iter(tallies.values())))
    for kind, tally in tallies.items():
        runs = len(next(iter(tally.values())))
        row(kind, runs, *(f"{np.mean(each):.1%}" for each in tally.values()))


def tails(sources: list[Source], seeds: range, quick: bool) -> None:
    """The value is a smooth function of two features, and noise."""
    tallies: dict = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (1500, 2))
        smooth = np.sin(3 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, len(X))
        spiked = smooth + 2000 * (rng.random(len(X)) < 0.01)
        for kind, values, bounds in [
            ("1% are 2,000 higher", spiked, None),
            ("The same, with bounds", spiked, (-5, 2005)),
            ("Cauchy noise", smooth + rng.standard_cauchy(len(X)) / 5, None),
            ("Log-normal, with a floor", np.exp(smooth + rng.normal(0, 2, len(X))), (0, np.inf)),
        ]:
            start = fm.Learner(fm.models.GaussianRegression(X, bounds=bounds), progress=False)
            start.tell(np.arange(40), values[:40])
            errors = np.abs(start.predict() - values)
            for _ in range(1 if quick else 50):
                learner, failed = fm.Learner(copy.copy(start.model), seed=rng), np.zeros(3, bool)
                for size in LOOKS:
                    rows = learner.audit(size)
                    learner.tell(rows, values[rows])
                    claims, left = learner.report(), np.delete(errors, learner.history.indices)
                    truth = np.sqrt(np.mean(left**2)), values.mean()
                    failed[:2] |= misses([claims.accuracy, claims.shares["mean"]], np.array(truth))
                    failed[2] |= np.mean(left <= claims.within) < 0.9
                for name, has_failed in zip(("accuracy", "mean", "within"), failed, strict=True):
                    tallies[kind][name].append(has_failed)
    print_failures(tallies)


def searches(sources: list[Source], seeds: range, quick: bool) -> None:
    """The ranking is no better than chance, or barely, which is the worst that is allowed for."""
    tallies: dict = defaultdict(lambda: defaultdict(list))
    for run in range(len(seeds) * (1 if quick else 100)):
        rng = np.random.default_rng([seeds[0], run])
        y = (rng.random(1500) < 0.1).astype(int)
        for kind, skill, is_imported in [
            ("A ranking at chance", 0.0, False),
            ("A weak ranking", 0.5, False),
            ("A good one, after finds and misses were imported", 2.0, True),
        ]:
            chances = expit(skill * y + rng.normal(size=len(y)) - 3)
            learner, failed = fm.Learner(np.c_[chances, chances], fm.Find(1), seed=rng), False
            for rows in (np.flatnonzero(y)[:25], np.flatnonzero(y == 0)[:400]) * is_imported:
                learner.tell(rows, y[rows])
            for _ in LOOKS:
                rows = learner.ask(200 if is_imported else 280).indices
                for part in (rows[y[rows] == 1], rows[y[rows] == 0]):  # the finds are told first
                    learner.tell(part, y[part])
                found = y[learner.history.indices].sum() / y.sum()
                failed |= bool(misses([learner.report().found[1]], found)[0])
            tallies[kind]["found"].append(failed)
    print_failures(tallies)


def widths(learner: fm.Learner, with_model: bool) -> Floats:
    """[C]: of each class's share."""
    facts, ends = evidence(learner), []
    for code in range(len(facts.model.classes)):
        members = facts.members(code)
        if not with_model:
            share = members.guess.mean()
            members = members._replace(reach=None, variance=share * (1 - share))
        ends.append(facts.sample.interval(members, facts.unlabelled, 0.05))
    return np.diff(ends)[:, 0] / len(facts.truth)


def ppi(learner: fm.Learner, y: Ints) -> Floats:
    """[C, 2]: the width of ppi_py's interval for each share, and whether it misses."""
    from ppi_py import ppi_mean_ci

    facts = evidence(learner)
    truth, probs = np.eye(len(facts.model.classes))[y], facts.model.probs
    audit, rest, scale = facts.answered, facts.unlabelled, facts.unseen.mean()
    ends = [
        np.ravel(ppi_mean_ci(known[audit], guess[audit], guess[rest], alpha=0.05))
        for known, guess in zip(truth.T, probs.T, strict=True)
    ]
    (low, high), actual = np.transpose(ends), truth[facts.unseen].mean(axis=0)
    return np.c_[scale * (high - low), (actual < low) | (actual > high)]


def shares(sources: list[Source], seeds: range, quick: bool) -> None:
    has_ppi = importlib.util.find_spec("ppi_py") is not None
    table(
        "The median class, after 200 labels and 200 audit rows. Widths are in points.",
        *("Set", "Accuracy", "Width", "Audit alone", "Rows, as a share of the audit's alone"),
        *("ppi_py's width", "Its misses") * has_ppi,
    )
    for source in sources:
        results, theirs = [], []
        for seed in seeds:
            X, y = pool(source, seed, 6000)
            start = started(X, y, 200, seed)
            first, left = min(200, len(y) // 5), len(y) - len(start.history.indices)
            sizes = np.unique(np.minimum(first * 2 ** np.arange(0, 3.5, 0.5), left).astype(int))
            for run in range(1 if quick else 4):
                learner, alone = fm.Learner(copy.copy(start.model), seed=4 * seed + run), []
                for size in sizes:
                    rows = learner.audit(size - len(learner.audited))
                    learner.tell(rows, y[rows])
                    alone.append(widths(learner, False))
                    if size == first:
                        ours = widths(learner, True)
                        theirs += [ppi(learner, y)] if has_ppi else []
                curves = zip(ours, np.transpose(alone), strict=True)
                saved = [first / np.interp(-width, -curve, sizes) for width, curve in curves]
                accuracy = np.mean(start.predict() == y)
                results.append([accuracy, *np.median([ours, alone[0], saved], axis=1)])
        accuracy, ours, alone, saved = np.mean(results, axis=0)
        cells = [f"{accuracy:.0%}", f"{100 * ours:.1f}", f"{100 * alone:.1f}", f"{saved:.2f}"]
        if has_ppi:
            width, missed = np.concatenate(theirs).T
            cells += [f"{100 * np.median(width):.1f}", f"{missed.mean():.0%}"]
        row(source.cell, *cells)


def run_to_the_end(source: Source, seed: int, quick: bool) -> tuple[list[float], float]:
    """The held-out error at each checkpoint, and the labels at which it is first told to stop."""
    X, y = pool(source, seed, 6000)
    n, errors, advised = min(3000, 3 * len(y) // 5), [], np.inf
    learner = fm.Learner(fm.models.GaussianProcess(X[:n], y.max() + 1), seed=seed, progress=False)
    for count in (count for count in CHECKPOINTS[: 3 if quick else None] if count < 0.9 * n):
        label_up_to(learner, y, count, 1 + (count <= 400))
        errors.append(np.mean(learner.predict(X[n:]) != y[n:]))
        if count <= min(advised, 800) and learner.report().done:
            advised = count
    return errors, advised


def stopping(sources: list[Source], seeds: range, quick: bool) -> None:
    table(
        "A run is done once twice its labels would lower the mean held-out error by under a point, "
        "or a tenth. The advice is on time if its median comes then, or within twice as many.",
        *("Set", "Done at", "Advised at", "On time"),
    )
    for source in sources:
        curves, advised = zip(*(run_to_the_end(source, seed, quick) for seed in seeds), strict=True)
        errors = np.mean(curves, axis=0)
        pays = errors[:-2] - errors[2:] >= np.maximum(0.01, errors[:-2] / 10)
        first = len(np.trim_zeros(pays, "b"))
        done, usual = CHECKPOINTS[first] if first < len(pays) else np.inf, np.median(advised)
        last = CHECKPOINTS[min(len(errors), 11) - 1]
        on_time = done <= usual <= 2.01 * done or (usual > last and 2 * done > last)
        shown = [f"{count:.0f}" if count < np.inf else "later" for count in (done, *advised)]
        row(source.cell, shown[0], ", ".join(shown[1:]), "yes" if on_time else "no")


def screenings(path: Path, seeds: range) -> Iterator[tuple[float, float]]:
    """The shares of the papers read, and of the relevant ones found, when it is told to stop."""
    import pandas as pd

    papers = pd.read_csv(path, keep_default_na=False)
    y = papers.pop("relevant").to_numpy()
    model = fm.models.GaussianProcess(papers, 2)
    for seed in seeds:
        learner = fm.Learner(copy.copy(model), fm.Find(1), seed=seed, progress=False)
        rows = np.array(
            [np.random.default_rng(seed).choice(np.flatnonzero(y == k)) for k in (1, 0)]
        )
        while True:
            learner.tell(rows, y[rows])
            read = learner.history.indices
            if learner.report().done:
                break
            rows = learner.ask(
                min(max(5, len(read) // 6), len(y) // 20, len(y) - len(read))
            ).indices
        yield len(read) / len(y), y[read].sum() / y.sum()


def finding(folder: Path, seeds: range) -> None:
    table("At the claim of 95% found", "Review", "Read", "Least found", "Wrong claims")
    for path in sorted(folder.glob("*.csv*")):
        read, found = np.transpose(list(screenings(path, seeds)))
        wrong = f"{(found < 0.95).sum()} of {len(seeds)}"
        row(Source(path.name.split(".")[0]).cell, f"{read.mean():.0%}", f"{found.min():.1%}", wrong)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.finishing", description=__doc__)
    tables = {"coverage": coverage, "tails": tails, "searches": searches}
    tables |= {"shares": shares, "stopping": stopping}
    parser.add_argument("table", choices=[*tables, "finding"])
    parser.add_argument("--reviews", type=Path, metavar="DIR", help="CSV files with 'relevant'")
    warnings.filterwarnings("ignore", ".*(effective sample size|arbitrary)")
    with _sets.command_line(parser) as (args, sources, seeds):
        if args.table != "finding":
            tables[args.table](sources, seeds, args.quick)
        elif args.reviews is None:
            parser.error("finding needs --reviews")
        else:
            finding(args.reviews, seeds)


if __name__ == "__main__":
    main()
