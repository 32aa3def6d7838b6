"""The goal of predicting each row's value."""

import bisect
import math

import numpy as np

from fastmocu._goals import sentences, stopping
from fastmocu._goals.evidence import NumberEvidence
from fastmocu._goals.goal import Goal, Names, Subject, earlier_half, tested
from fastmocu._goals.report import Interval, Report, rows_to_halve
from fastmocu._labels.choices import Period
from fastmocu._types import Floats, Ints
from fastmocu.criteria import Criterion

_BEYOND = 0.1  # the share of predictions that may be off by more than `Report.within`
_MOVED = 0.02  # of that, the share that is spent on predictions which have moved far since an audit


class Measurements(Goal):
    has_classes = False

    def __init__(self, criterion: Criterion, bounds: tuple[float, float]) -> None:
        super().__init__(criterion)
        self.bounds = bounds

    def report(self, subject: Subject, level: float, names: Names) -> Report:
        record, n, risk = subject.record, subject.n_rows, 1 - level
        truth, today = np.full(n, np.nan), subject.number_predictions()
        told = self.agreed(subject)
        truth[list(told)] = list(told.values())
        periods = [
            NumberEvidence(
                truth, period, subject.number_predictions(labels) if labels else today, self.bounds
            )
            for period, labels in tested(record)
            if labels is None or labels  # a model with no label predicts nothing
        ]
        if not periods or (now := periods[-1]).period.end is not None:
            now = NumberEvidence(truth, Period([], 0, None), today, self.bounds)
        periods, left = periods or [now], int(now.unlabelled.sum())
        moves = [np.abs(today.predicted - p.model.predicted)[now.unlabelled] for p in periods]
        pairs = list(zip(periods, moves, strict=True))
        error = Interval.joined(_error(each, moved, risk) for each, moved in pairs)
        mean = Interval.joined(_mean(each, risk) for each in periods)
        report = Report(error, {"mean": mean}, {})
        report.within = min(_within(each, moved, risk) for each, moved in pairs)

        advice = None
        if len(today.told) >= stopping.FEWEST_LABELS and np.ptp(today.told):
            half = subject.number_predictions(earlier_half(record))
            advice = stopping.of_numbers(now, half.predicted)
        counts = len(now.answered), len(now.sample.rows), left
        halving = rows_to_halve(*counts, (mean.high - mean.low) / 2, error.estimate)
        outliers = today.learned[now.outliers].tolist()
        report._text = (
            sentences.of_labels(record, n, level),
            *sentences.of_numbers(error, mean, report.within, left),
            *sentences.of_outliers(sorted(map(names.of_row, outliers))),
            *sentences.of_audit(record, n, halving, is_enough=math.isfinite(report.within)),
            stopping.advise(report, advice, left, "share"),
        )
        return report

    def accept(self, subject: Subject, precision: float, level: float) -> Ints:
        raise TypeError("a number is never exactly right. Use predict_interval, or a threshold")


def _error(evidence: NumberEvidence, moves: Floats, risk: float) -> Interval:
    """Bound the root mean square error of predictions that have made these `moves` since."""
    if not len(moves):
        return Interval(0.0, 0.0, 0.0)
    sample, rows = evidence.sample, evidence.unlabelled
    total = sample.estimate(evidence.squared_errors(clipped=False), rows)
    ends = sample.interval(evidence.squared_errors(clipped=True), rows, risk)
    estimate, low, high = (math.sqrt(max(each, 0) / len(moves)) for each in (total, *ends))
    moved = math.sqrt(np.square(moves).mean())  # by Minkowski's inequality
    high = high + moved if np.isfinite(evidence.bounds).all() else math.inf
    return Interval.between(estimate, max(low - moved, 0), high)


def _mean(evidence: NumberEvidence, risk: float) -> Interval:
    sample, rows, centre = evidence.sample, evidence.unlabelled, evidence.model.predicted.mean()
    total = sample.estimate(evidence.values(centre, clipped=False), rows)
    ends = np.array(sample.interval(evidence.values(centre, clipped=True), rows, risk))
    if rows.any():
        ends = np.where(np.isfinite(evidence.bounds), ends, evidence.bounds)
    known = np.nansum(evidence.truth - centre)
    return Interval.between(*(centre + (known + each) / len(rows) for each in (total, *ends)))


def _within(evidence: NumberEvidence, moves: Floats, risk: float) -> float:
    """Find the least of the audit's misses that at most a tenth of the predictions exceed."""
    if not len(moves):
        return 0.0
    moved = float(np.quantile(moves, 1 - _MOVED, method="higher"))
    too_many = math.floor(_BEYOND * len(moves) + 1e-9) + 1 - int((moves > moved).sum())
    sizes = np.sort(np.abs(evidence.truth - evidence.model.predicted)[evidence.answered])

    def is_shown(size: float) -> bool:
        game = evidence.sample.game(evidence.misses_over(size), evidence.unlabelled)
        return game.rules_out(too_many, risk / 2)  # as for the end of any interval

    first = bisect.bisect_left(sizes.tolist(), True, key=is_shown)
    return float(sizes[first]) + moved if first < len(sizes) else math.inf
