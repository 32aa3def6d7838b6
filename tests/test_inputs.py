"""What the public functions accept, what they refuse, and how picks are made from scores."""

import re

import numpy as np
import pools
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmocu as fm

TWO = pools.noise(np.random.default_rng(0), 70, 6)
THREE = pools.noise(np.random.default_rng(0), 70, 6, 3)


def changed(values, position, value):
    values = np.array(values)
    values[position] = value
    return values


def read_only(values):
    values = values.copy()
    values.setflags(write=False)
    return values


FORMS = {
    "list": lambda p: p.tolist(),
    "float16": lambda p: p.astype(np.float16),
    "float32": lambda p: p.astype(np.float32),
    "longdouble": lambda p: p.astype(np.longdouble),
    "big-endian": lambda p: p.astype(">f8"),
    "object": lambda p: p.astype(object),
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "strided": lambda p: p.repeat(2, axis=1)[::-1, ::2],
    "unmasked": np.ma.array,
    "unaligned": lambda p: np.frombuffer(b"\0" + p.tobytes(), offset=1).reshape(p.shape),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("probs", [TWO, THREE])
def test_any_real_array_works_and_is_left_alone(probs, form):
    given, weights = FORMS[form](probs), FORMS[form](probs.reshape(70, -1)[:2, :6])[0]
    kept = np.array(given), np.array(weights)
    expected = fm.score(np.array(given, float), weights=np.array(weights, float))
    assert_array_equal(fm.score(given, weights=weights), expected)
    fm.Learner(fm.models.Particles(given, weights=weights)).tell(0, 1)
    assert_array_equal(given, kept[0])
    assert_array_equal(weights, kept[1])


@pytest.mark.parametrize("kind", [bool, np.uint8, int])
def test_votes(kind):
    votes = pools.one_hot(np.random.default_rng(1), 20, 7, 3)
    assert_array_equal(fm.score(votes.astype(kind)), fm.score(votes))


def test_rows_and_weights_are_normalised():
    drift = 1 + np.random.default_rng(2).uniform(-9e-4, 9e-4, (70, 6, 1))
    scores = fm.score(THREE * drift, weights=[1e308] * 6, target_weights=[1e-320] * 70)
    assert_allclose(scores, fm.score(THREE), rtol=1e-11)
    assert np.isfinite(fm.score((THREE * 0.985).astype(np.float16))).all()


@pytest.mark.parametrize("argument", ["probs", "targets"])
@pytest.mark.parametrize(
    "bad, error, message",
    [
        (changed(TWO, (61, 2), np.nan), ValueError, r"{}\[61, 2\] is NaN"),
        (changed(THREE, (3, 2, 1), np.inf), ValueError, r"{}\[3, 2, 1\] is inf"),
        (changed(TWO, (55, 0), -0.1), ValueError, r"{}\[55, 0\] is -0.1.*look like logits"),
        (changed(THREE, (40, 4), 0.2), ValueError, r"{}\[40, 4\] sums to 0.6"),
        (changed(THREE, (40, 4), 0), ValueError, r"{}\[40, 4\] sums to 0,"),
        (
            np.ma.array(TWO, mask=changed(TWO < 0, (9, 1), True)),
            ValueError,
            r"{}\[9, 1\] is masked",
        ),
        (list(np.ma.masked_greater(TWO, 0)), ValueError, r"{}\[0, 0\] is masked"),
        (THREE[:, 0], ValueError, "{} is ambiguous.*np.stack"),
        (TWO[:, :1], ValueError, "{} has shape.*only 1 posterior sample"),
        (THREE[:, :1], ValueError, "only 1 posterior sample"),
        (TWO[:0], ValueError, "{} is empty"),
        ([], ValueError, "{} is empty"),
        (TWO[0], ValueError, "{} must have shape"),
        (THREE[None], ValueError, "{} must have shape"),
        (0.5, ValueError, "{} must have shape"),
        ([[0.1, 0.2], [0.3]], ValueError, "{} is not a rectangular array"),
        (TWO.astype(str), TypeError, "{} must be an array of real numbers"),
        (TWO.astype(complex), TypeError, "{} must be an array of real numbers"),
        ({"a": 1}, TypeError, "{} must be an array of real numbers, not dict"),
        (np.broadcast_to(0.0, (2, 6, 2000)), ValueError, "2,000 classes.*limit is 1,024"),
        (np.broadcast_to(0.5, (2, 2**21)), ValueError, "limit on their product"),
        (np.broadcast_to(0.5, (10**13, 6)), MemoryError, "rows of {} needs about.*GiB.*a part"),
    ],
)
def test_bad_probabilities(argument, bad, error, message, small_chunks):
    arguments = {"probs": TWO, argument: bad}
    # A model leaves the limits of the look-ahead to the learner, which knows the criterion.
    models = [] if re.search("only 1|2,000 classes", message) else [fm.models.Particles]
    for function in (fm.score, fm.select, *models):
        with pytest.raises(error, match=message.format(argument)):
            function(**arguments)


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"targets": TWO[:, :5]}, ValueError, "targets has 5 samples but probs has 6"),
        ({"weights": np.ones(70)}, ValueError, r"weights must have shape \(6,\)"),
        ({"weights": np.zeros(6)}, ValueError, "weights are all zero"),
        ({"weights": changed([1] * 6, 4, -1)}, ValueError, r"weights\[4\] is -1"),
        ({"target_weights": changed(TWO[:, 0], 8, np.nan)}, ValueError, r"weights\[8\] is NaN"),
        ({"criterion": "mocu"}, ValueError, "unknown criterion 'mocu'; choose from 'wmocu'"),
        ({"criterion": fm.SoftMOCU}, TypeError, "an instance"),
        ({"loss": np.ones((3, 3))}, ValueError, r"loss must have shape \(2, 2\)"),
        ({"loss": [[1, 1], [2, 2]]}, ValueError, "same for every prediction"),
        ({"loss": [[0, 1], [2, 0]], "criterion": "epig"}, ValueError, "'epig' cannot use a loss"),
        ({"exclude": [3, 70]}, ValueError, r"exclude\[1\] is 70"),
        ({"exclude": [0.5]}, TypeError, "exclude must be integer positions"),
        ({"exclude": [True, False]}, ValueError, r"mask for exclude must have shape \(70,\)"),
        ({"exclude": range(70)}, ValueError, "all 70 are excluded"),
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"batch_size": 2.0}, TypeError, "batch_size must be an integer"),
        ({"batch_size": 70, "exclude": {1}}, ValueError, "only 69 candidates are open"),
        ({"batch_rule": "best"}, ValueError, "batch_rule must be"),
        ({"rtol": 1}, ValueError, "rtol must be at least 0 and below 1"),
        ({"rtol": np.nan}, ValueError, "rtol must be finite"),
        ({"query_costs": changed([1] * 70, 5, 0)}, ValueError, r"query_costs\[5\] is 0"),
        ({"query_costs": [1e-320] * 70}, ValueError, "from 1e-100 to 1e100"),
        ({"loss": [[-1e308, 1e308], [1, 0]]}, ValueError, r"loss\[0, 0\] is -1e\+308"),
        ({"seed": "a"}, TypeError, "seed must be"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"progress": "yes"}, TypeError, "progress must be True or False"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        fm.select(TWO, **options)


@pytest.mark.parametrize("kind", [fm.WeightedMOCU, fm.SoftMOCU])
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, 1e20, "1", True])
def test_bad_criterion_parameters(kind, value):
    with pytest.raises((ValueError, TypeError), match=r"^[ck] must"):
        kind(value)


def test_excluded_candidates_stay_targets():
    scores = fm.score(TWO)
    order = np.argsort(-scores)
    for exclude in (order[:30], scores > scores[order[30]]):
        pick = fm.select(TWO, exclude=exclude)
        assert (pick.indices[0], pick.scores[0]) == (order[30], scores[order[30]])
    assert fm.select(TWO, exclude=[]).indices[0] == order[0]


def test_query_costs_rank_by_gain_per_cost_and_report_the_gain():
    scores, costs = fm.score(TWO), np.random.default_rng(3).uniform(1, 9, 70)
    pick = fm.select(TWO, query_costs=costs, batch_size=5, batch_rule="top")
    assert_array_equal(pick.indices, np.argsort(-scores / costs)[:5])
    assert_array_equal(pick.scores, scores[pick.indices])


@pytest.mark.parametrize("size", [1, 2])
def test_ties_are_relative_and_broken_by_the_seed(size):
    wobble = np.array([0, 1e-14, -1e-14, -1e-10])[:, None]
    probs = np.array([1e-40, 3e-40]) * (1 + wobble)
    options = {"targets": [[0.2, 0.9]], "batch_size": size, "batch_rule": "top"}
    picks = [fm.select(probs, seed=seed, **options).indices[0] for seed in range(40)]
    assert set(picks) == {0, 1, 2}
    assert picks[7] == fm.select(probs, seed=np.random.default_rng(7), **options).indices[0]


def test_power_batches_draw_in_proportion_to_the_score():
    probs = np.r_[TWO[:3], np.full((1, 6), 0.4)]
    scores = fm.score(probs)
    draws = [fm.select(probs, batch_size=4, batch_rule="power", seed=s).indices for s in range(400)]
    assert all(draw[-1] == 3 for draw in draws)
    share = np.bincount([draw[0] for draw in draws], minlength=4) / 400
    assert_allclose(share, scores / scores.sum(), atol=0.07)


def test_picks_are_writable_as_pytorch_wants_an_index_to_be():
    learner = fm.Learner(TWO, seed=0)
    for pick in (fm.select(TWO), learner.ask(2)):
        assert pick.indices.flags.writeable and pick.scores.flags.writeable
    expected = pick.scores.copy()
    pick.indices[:], pick.scores[:] = 0, 0
    np.testing.assert_array_equal(learner.ask(2).scores, expected)


def test_the_ends_of_the_range_are_exact():
    probs = np.array([[-0.0, 1.0, 0.3], [0.0, 0.6, 0.9]])
    np.testing.assert_array_equal(fm.score(probs), fm.score(np.abs(probs)))
    for value in (np.nextafter(1, 2), -5e-324):
        with pytest.raises(ValueError, match=r"probs\[1, 1\] is .* outside"):
            fm.score(np.where(probs == 0.6, value, probs))
