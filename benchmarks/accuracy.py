"""The error of the scores, tracked so that speed cannot be bought with it unnoticed."""

from decimal import Decimal, localcontext
from typing import ClassVar

import numpy as np

import fastmocu as fm

from ._pools import Floats, wide


def _uncertainty(criterion: str, p: Decimal, best: Decimal) -> Decimal:
    """Of a binary target with mean P(class 1) `p`, whose likelier class averages `best`."""
    gap = best - max(p, 1 - p)
    match criterion:
        case "elr":
            return gap
        case "wmocu":
            return gap * (1 - gap)
        case "smocu":
            return best - ((10 * p).exp() + (10 - 10 * p).exp()).ln() / 10
        case "epig":
            return -p * p.ln() - (1 - p) * (1 - p).ln()
        case "brier":
            return 2 * p * (1 - p)
    raise ValueError(criterion)


def precise_scores(probs: Floats, targets: Floats, weights: Floats, criterion: str) -> Floats:
    """The definition, worked to 80 digits."""
    decimals = np.vectorize(Decimal, otypes=[object])
    with localcontext(prec=80):
        p, w = decimals(targets), decimals(weights)
        w, best = w / w.sum(), np.maximum(p, 1 - p)

        def risk(joint: np.ndarray) -> Decimal:
            mass = joint.sum()
            means = zip(p @ joint / mass, best @ joint / mass, strict=True)
            return mass * sum(_uncertainty(criterion, *pair) for pair in means) / len(p)

        now = risk(w)
        return np.array([now - risk(w * q) - risk(w * (1 - q)) for q in decimals(probs)], float)


class Scores:
    """Before any label, and once the weights have all but settled and scores are tiny."""

    params: ClassVar = [["wmocu", "elr", "smocu", "epig", "brier"], ["prior", "settled"]]
    param_names: ClassVar = ["criterion", "weights"]

    def track_error(self, criterion: str, state: str) -> float:
        """The largest error among some candidates, scored with the rest of a pool of 1,000."""
        probs = wide(1000, 40)
        weights = np.ones(40)
        if state == "settled":
            weights[1:] = 1e-15
            probs[1:4, 0] = 1e-20  # only so surprising a label can still change a prediction
        scores = fm.score(probs, criterion, weights=weights)
        some = np.r_[scores.argmax(), 1:4]
        exact = precise_scores(probs[some], probs, weights, criterion)
        return float(np.abs(scores[some] - exact).max() / exact.max())

    track_error.unit = "share of the top score"
