"""Picks that are random because of the samples, and must not look like convergence."""

import naive
import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import fastmocu as fm

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
IDENTICAL = RNG.dirichlet(np.ones(3), (40, 1)).repeat(5, axis=1)
TWO_CHOICE = 0.5 + 0.48 * expit(3 * (np.linspace(-2, 2, 40)[:, None] - np.linspace(-1, 1, 30)))


@pytest.mark.parametrize("name", [*naive.LOOK_AHEAD, "bald"])
@pytest.mark.parametrize("size", [1, 3])
def test_identical_samples(name, size):
    with pytest.warns(UserWarning, match="do not differ, so the pick is arbitrary") as caught:
        fm.select(IDENTICAL, name, batch_size=size)
        fm.Learner(IDENTICAL, name).ask(size)
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize("name", naive.SCORED)
@pytest.mark.parametrize("row", [[1.0], [0.0, 1.0, 0.0]])
def test_samples_that_know_one_class(name, row):
    with pytest.warns(UserWarning, match="know only one class"):
        fm.select(np.tile(row, (200, 30, 1)), name)


@pytest.mark.parametrize("name", ["wmocu", "wmocu2", "elr"])
def test_samples_that_agree_on_every_label(name):
    with pytest.warns(UserWarning, match=r"no sample disagrees.*targets.*loss"):
        fm.Learner(TWO_CHOICE, name).ask()


@pytest.mark.parametrize("name", ["wmocu", "epig", "bald"])
def test_copies_that_differ_by_rounding(name):
    probs = IDENTICAL.copy()
    probs[:, ::2] = probs[:, ::2].astype(np.float32)
    with pytest.warns(UserWarning, match="do not differ"):
        fm.select(probs, name)


def test_samples_that_learned_to_agree_are_no_cause_for_a_warning():
    X = np.repeat([[-3.0], [3.0]], 40, axis=0)
    learner = fm.Learner(fm.models.Logistic(X, n_samples=50, seed=0))
    learner.tell(np.arange(1, 80), X[1:, 0] > 0)
    assert learner.mocu == 0 and learner.ask().indices == [0]


def test_the_advice_for_a_two_choice_task_works():
    assert fm.select(TWO_CHOICE, targets=TWO_CHOICE > 0.75).scores[0] > 0
    assert fm.select(TWO_CHOICE, loss=[[0, 3], [1, 0]]).scores[0] > 0
    assert fm.select(TWO_CHOICE, "epig").scores[0] > 0


@pytest.mark.parametrize("name", naive.LOOK_AHEAD)
@pytest.mark.parametrize("more_targets", [[], [[0.5, 0.5, 0.0]]])
@pytest.mark.parametrize("light", [1e-6, 1e-20, 1e-40])
def test_a_pick_that_rounding_decides_is_stuck(name, more_targets, light):
    """The heavy samples agree on the targets, and row 1 says most about the light one."""
    options = {"weights": [0.3, 0.7, light], "targets": [[0.6, 0.6, 0.1], *more_targets]}
    pick = fm.select([[0.1, 0.7, 0.3], [0.5, 0.5, 1.0]], name, seed=0, **options)
    assert pick.indices[0] == 1 or pick.stuck
    if name != "elr" and light == 1e-6:
        assert not pick.stuck


def test_convergence_is_no_cause_for_a_warning():
    probs = pools.one_hot(np.random.default_rng(1), 30, 6)
    pick = fm.select(probs, weights=np.eye(6)[2])
    assert pick.scores[0] == 0 and not pick.stuck


@pytest.mark.parametrize("name", ["entropy", "margin"])
@pytest.mark.parametrize("shape", [(30, 1, 4), (5, 1, 11_000), (5, 3, 11_000)])
def test_one_model_or_very_many_classes_suit_the_baselines(name, shape):
    probs = np.random.default_rng(2).dirichlet(np.ones(shape[2]), shape[:2])
    expected = naive.score(probs, name)
    assert_allclose(fm.score(probs, name), expected, rtol=1e-10)
    learner = fm.Learner(probs, name)
    assert learner.ask(2).indices.tolist() == np.argsort(-expected)[:2].tolist()
    learner.tell(0, 1)
    w = naive.normalised(probs[0, :, 1], shape[1])
    regret = probs.max(axis=2) @ w - np.einsum("nsc,s->nc", probs, w).max(axis=1)
    assert learner.mocu == pytest.approx(regret.mean(), abs=1e-15)
    assert len(fm.select(probs, "random", batch_size=2).indices) == 2
    for build in (fm.select, fm.Learner):
        with pytest.raises(ValueError, match="'margin'"):
            build(probs, "wmocu")


def test_one_indicator_target_whose_row_sums_to_one():
    target = (np.linspace(-1, 1, 30) > 0.95)[None]
    assert target.sum() == 1
    expected = naive.score(TWO_CHOICE, "wmocu", targets=target * 1.0)
    assert_allclose(fm.score(TWO_CHOICE, targets=target), expected, atol=1e-15)
    assert fm.Learner(TWO_CHOICE).predict(target).tolist() == [0]


def test_a_real_valued_target_is_pointed_to_brier():
    values = np.linspace(-1, 3, 30)[None]
    with pytest.raises(ValueError, match=r"scale them to \[0, 1\] and use 'brier'.*variance"):
        fm.score(TWO_CHOICE, targets=values)
    scaled, like = (values[0] + 1) / 4, naive.classes(TWO_CHOICE)[7].T
    fall = sum(x.mean() * (x @ scaled / x.sum() - scaled.mean()) ** 2 for x in like)
    assert fm.score(TWO_CHOICE, "brier", targets=scaled[None])[7] == pytest.approx(2 * fall)


def dropout(rows, samples, classes, masks):
    """[rows, samples, classes]. With `masks=1`, each sample's mask serves all rows."""
    rng = np.random.default_rng(0)
    hidden = np.maximum(rng.normal(size=(rows, 5)) @ rng.normal(size=(5, 256)), 0)
    kept = rng.random((masks, samples, 256)) < 0.98
    head = rng.normal(size=(256, classes))
    head -= np.outer(mean := hidden.mean(axis=0), mean @ head) / (mean @ mean)  # even classes
    return softmax(hidden[:, None] * kept @ head / 10, axis=-1)


@pytest.mark.parametrize("shape", [(200, 5, 3), (300, 20, 2), (60, 40, 10)])
def test_samples_on_the_first_axis_are_refused(shape):
    probs = dropout(*shape, masks=1)
    swapped = probs.swapaxes(0, 1)
    for call in (fm.select, fm.score, fm.Learner):
        with pytest.raises(ValueError, match=r"as_probs\(probs, layout='snc'\)"):
            call(swapped)
    assert_allclose(fm.score(fm.as_probs(swapped, layout="snc")), fm.score(probs), atol=1e-12)
    assert len(fm.score(swapped, weights=np.ones(shape[0]))) == shape[1]


@pytest.mark.parametrize("n", [2, 3, 5, 10, 40])
def test_rows_that_are_alike_for_a_reason_are_not_taken_for_samples(n):
    rng = np.random.default_rng(0)
    for _ in range(20):
        slopes, shifts, x = rng.normal(size=100), rng.normal(size=100), rng.normal(size=(n, 1))
        for logits in (x * slopes + shifts, x / 10 + 3 * shifts):
            assert len(fm.score(expit(logits), "bald")) == n


@pytest.mark.parametrize("shape", [(200, 20, 2), (500, 50, 10)])
def test_a_new_dropout_mask_for_each_row_is_pointed_out(shape):
    probs = dropout(*shape, masks=shape[0])
    for call in (fm.select, fm.score, fm.Learner):
        with pytest.warns(UserWarning, match="from_dropout"):
            call(probs)
        call(dropout(*shape, masks=1))
    fm.select(probs, "bald")


def test_a_probability_for_each_tag_is_refused():
    with pytest.raises(ValueError, match="multi-label classification is not supported"):
        fm.select(np.random.default_rng(3).random((9, 5, 4)))


def test_an_estimator_is_pointed_to_its_way_in():
    ensemble = pytest.importorskip("sklearn.ensemble")
    forest = ensemble.RandomForestClassifier(3).fit([[0], [1]], [0, 1])
    for given in (forest, forest.estimators_, ensemble.BaggingClassifier()):
        for call in (fm.Learner, fm.select):
            with pytest.raises(TypeError, match=r"from_ensemble.*GaussianProcess"):
                call(given)
