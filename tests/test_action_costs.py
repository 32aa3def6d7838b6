"""ActionCosts, against the papers' definition."""

import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm

rng = np.random.default_rng(0)
PROBS, WEIGHTS = pools.noise(rng, 30, 20, 3), rng.dirichlet(np.ones(20))
COSTS = 50 * rng.normal(size=(4, 20, 5)) - 20


def regret(costs, w):
    """[T]: the cost of the best action under w, less that of each sample's own best."""
    return np.einsum("tsa,s->ta", costs, w).min(axis=1) - costs.min(axis=2) @ w


def direct(probs, costs, weights, uncertainty=lambda k: k):
    scores = np.full(len(probs), uncertainty(regret(costs, weights)).mean())
    for n, y in np.ndindex(len(probs), probs.shape[2]):
        joint = weights * probs[n, :, y]
        scores[n] -= joint.sum() * uncertainty(regret(costs, joint / joint.sum())).mean()
    return scores


@pytest.mark.parametrize("actions", [2, 5, 1024])
def test_scores_match_the_definition(actions):
    costs = COSTS if actions == 5 else rng.normal(size=(1, 20, actions))
    targets = fm.ActionCosts(costs if actions == 5 else costs[0])
    worst = (costs - costs.min(axis=2, keepdims=True)).mean(axis=2).max()
    close = {"rtol": 0, "atol": 1e-12 * abs(costs).max()}
    assert_allclose(fm.mocu(targets, weights=WEIGHTS), regret(costs, WEIGHTS).mean(), **close)
    for name, uncertainty in [("elr", lambda k: k), ("wmocu", lambda k: k * (1 - k / worst / 2))]:
        found = fm.score(PROBS, name, weights=WEIGHTS, targets=targets)
        assert_allclose(found, direct(PROBS, costs, WEIGHTS, uncertainty), **close)


@pytest.mark.parametrize("name", ["wmocu", "wmocu2", "smocu", "elr"])
def test_a_constant_or_a_unit_changes_no_pick(name):
    usual, other = (
        fm.select(PROBS, name, targets=fm.ActionCosts(costs), batch_size=3, seed=0)
        for costs in (COSTS, COSTS * 1e-6 + 3)
    )
    assert_array_equal(usual.indices, other.indices)
    assert_allclose(usual.scores * 1e-6, other.scores, rtol=1e-6)


@pytest.mark.slow
def test_the_race_and_pools_outside_memory_give_the_same_pick(eager, tmp_path):
    probs, costs = pools.logistic(rng, 400, 20), rng.normal(size=(300, 20, 3))
    scores = fm.score(probs, targets=fm.ActionCosts(costs))
    np.save(tmp_path / "costs.npy", costs)
    chunked = pytest.importorskip("dask.array").from_array(costs, (70, 9, 2))
    for form in (costs, np.load(tmp_path / "costs.npy", mmap_mode="r"), chunked):
        pick = fm.select(probs, targets=fm.ActionCosts(form), seed=0)
        assert pick.indices[0] == scores.argmax()
        assert_allclose(pick.scores, scores.max(), rtol=1e-10)


def test_a_learner_predicts_the_cheapest_action_and_is_saved(tmp_path):
    model = fm.models.Particles(PROBS, targets=fm.ActionCosts(COSTS, list("abcde")))
    learner = fm.Learner(model, seed=0)
    learner.tell([0, 1], [2, 0])
    learner.add(PROBS[:2])
    learner.save(tmp_path / "f.zip")
    cheapest = np.einsum("tsa,s->ta", COSTS, model.weights).argmin(axis=1)
    for each in (learner, fm.Learner.load(tmp_path / "f.zip")):
        assert each.predict().tolist() == ["abcde"[i] for i in cheapest]
        assert each.mocu == pytest.approx(regret(COSTS, model.weights).mean(), rel=1e-12)
        assert_allclose(each.scores()[:30], learner.scores()[:30])


@pytest.mark.filterwarnings("ignore:.*effective sample size")
def test_a_parametric_goal(tmp_path):
    def likelihood(x, t):
        return np.where(x > t, 0.9, 0.1)

    def goal(x, t):
        return fm.ActionCosts(
            np.abs(np.ravel(t)[:, None] - [0.1, 0.5, 0.9]), ["low", "mid", "high"]
        )

    x, grid = np.linspace(0, 1, 11)[:, None], np.linspace(0, 1, 40)
    learner = fm.Learner(fm.models.Parametric(likelihood, x, {"t": grid}, goal=goal), seed=0)
    assert_allclose(learner.scores(), fm.score(likelihood(x, grid), targets=goal(x, grid)))
    learner.tell([6, 7, 8], [0, 0, 0])
    learner.save(tmp_path / "f.zip")
    resumed = fm.Learner.load(tmp_path / "f.zip", likelihood=likelihood, goal=goal)
    assert learner.predict().tolist() == resumed.predict().tolist() == ["high"]


def test_actions_that_all_cost_the_same_leave_nothing_to_learn():
    assert fm.mocu(fm.ActionCosts(np.full((20, 3), 7.0))) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fm.ActionCosts(np.ones((20, 1025))), "2 to 1,024 actions"),
        (lambda: fm.ActionCosts([[0, np.inf], [1, 0]]), r"costs\[0, 1\] is inf"),
        (lambda: fm.ActionCosts(COSTS, ["a", "b"]), "2 names"),
        (lambda: fm.score(PROBS[:, :9], targets=fm.ActionCosts(COSTS)), "samples"),
        (lambda: fm.score(PROBS, "epig", targets=fm.ActionCosts(COSTS)), "no meaning"),
        (lambda: fm.score(PROBS, targets=fm.ActionCosts(COSTS), loss=1 - np.eye(5)), "loss"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
