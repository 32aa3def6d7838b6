"""Each look-ahead criterion on a process of tags: its rule for two classes, summed over them."""

from functools import partial
from typing import Any

from fastmocu._gaussian.kernels.gains import CandidateColumns, TargetColumns, TargetWeights
from fastmocu._gaussian.likelihoods.forecast import Decision, Forecast
from fastmocu._gaussian.likelihoods.tags import ONE_TAG, TagDecision, followed
from fastmocu._gaussian.scoring.rules import Rule
from fastmocu._loss import Loss
from fastmocu._types import Floats

Columns = tuple[TargetColumns, Floats]  # of the followed tags, and the targets' stretch


def over_tags(rule: Rule) -> Rule:
    return Rule(partial(_gains, rule), partial(_ceiling, rule), partial(_columns, rule))


def _gains(
    rule: Rule, candidates: CandidateColumns, targets: Columns, weights: TargetWeights, rho: Floats
) -> Floats:
    columns, stretch = targets
    weights = TargetWeights(weights.share * stretch, weights.ceiling / stretch, weights.nearby)
    return rule.gains(candidates, columns, weights, rho)


def _one_by_one(forecast: Forecast, decision: TagDecision) -> tuple[Forecast, Decision]:
    size = decision.tags.size
    each = Decision._make(part.reshape(size, *part.shape[2:]) for part in decision.each)
    return followed(forecast, decision.tags), each


def _ceiling(rule: Rule, _: Any, forecast: Forecast, decision: Any) -> Floats:
    each = rule.ceiling(ONE_TAG, *_one_by_one(forecast, decision))
    return decision.stretch * each.reshape(decision.tags.shape).sum(axis=1)


def _columns(rule: Rule, _: Any, forecast: Forecast, decision: Any, loss: Loss) -> Columns:
    each, n = rule.columns(ONE_TAG, *_one_by_one(forecast, decision), loss), len(decision.tags)
    response, mean, extra = (part.reshape(n, -1, *part.shape[2:]) for part in each[:3])
    tags = decision.tags.copy()
    return TargetColumns(response, mean, extra, each.own[:n], tags), decision.stretch
