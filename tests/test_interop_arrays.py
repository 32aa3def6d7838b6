"""`as_probs`: every layout and kind gives the same array, and nothing is guessed."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from fastmocu import as_probs

LOGITS = 2 * np.random.default_rng(0).normal(size=(7, 6, 3))
PROBS = softmax(LOGITS, axis=2)
BY_KIND = {"probs": PROBS, "log_probs": np.log(PROBS), "logits": LOGITS}


@pytest.mark.parametrize("kind", BY_KIND)
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_axis_order(order, kind):
    values = BY_KIND[kind].transpose(order).copy()
    values.setflags(write=False)
    probs = as_probs(values, layout="".join("nsc"[axis] for axis in order), kind=kind)
    assert_allclose(probs, PROBS, rtol=1e-14)
    assert probs.dtype == np.float64 and probs.flags.c_contiguous
    assert not np.shares_memory(probs, values)


@pytest.mark.parametrize(
    ("layout", "order"), [("ssnc", (1, 2, 0, 3)), ("snsc", (1, 0, 2, 3)), ("ncss", (0, 3, 1, 2))]
)
def test_sample_axes_are_merged_in_order(layout, order):
    chains = PROBS.reshape(7, 2, 3, 3).transpose(order)
    assert_allclose(as_probs(chains, layout=layout), PROBS, rtol=1e-15)


@pytest.mark.parametrize("kind", BY_KIND)
@pytest.mark.parametrize("layout", ["ns", "sn", "nsc", "csn"])
def test_one_channel_is_class_one(layout, kind):
    p = expit(LOGITS[..., 0])
    values = {"probs": p, "log_probs": np.log(p), "logits": LOGITS[..., 0]}[kind]
    values = values[..., None] if "c" in layout else values
    values = values if layout.startswith("n") else values.T
    assert_allclose(as_probs(values, layout=layout, kind=kind), np.dstack([1 - p, p]), rtol=1e-12)


def test_the_rare_class_keeps_its_precision():
    from_logits = as_probs([[100.0, -np.inf]], layout="ns", kind="logits")
    assert_allclose(from_logits, [[[np.exp(-100), 1], [1, 0]]], rtol=1e-14)
    from_logs = as_probs([[-1e-30, -np.inf]], layout="ns", kind="log_probs")
    assert_allclose(from_logs, [[[1e-30, 1], [1, 0]]], rtol=1e-14)


def test_extreme_and_masked_out_logits():
    with np.errstate(all="raise"):
        probs = as_probs([[[1e308, -1e308, 0], [-np.inf, -2000, -2000]]], kind="logits")
    assert_array_equal(probs, [[[1, 0, 0], [0, 0.5, 0.5]]])


def test_integer_and_boolean_votes():
    votes = np.eye(3, dtype=int)[PROBS.argmax(2)]
    assert_array_equal(as_probs(votes), votes)
    assert_array_equal(as_probs(votes.astype(bool)), votes)
    assert_array_equal(as_probs(votes.tolist()), votes)


def test_only_half_precision_gets_the_wide_tolerance():
    rough = (PROBS * 0.99).astype(np.float16)
    assert_allclose(as_probs(rough).sum(2), 1, rtol=1e-15)
    assert_allclose(as_probs(list(rough)), PROBS, atol=1e-3)
    with pytest.raises(ValueError, match="sum to"):
        as_probs(rough.astype(np.float32))


def test_xarray_is_read_by_position():
    xr = pytest.importorskip("xarray")
    draws = PROBS.reshape(7, 2, 3, 3).transpose(1, 2, 0, 3)
    array = xr.DataArray(draws, dims=["chain", "draw", "row", "label"])
    assert_allclose(as_probs(array, layout="ssnc"), PROBS)
    assert_allclose(as_probs(array.stack(sample=["chain", "draw"]), layout="ncs"), PROBS)
    with pytest.raises(TypeError, match="one of its variables"):
        as_probs(xr.Dataset({"p": array}), layout="ssnc")


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors_with_gradients(dtype):
    torch = pytest.importorskip("torch")
    logits = torch.tensor(LOGITS, dtype=getattr(torch, dtype), requires_grad=True).transpose(0, 1)
    assert_allclose(as_probs(logits, layout="snc", kind="logits"), PROBS, atol=1e-2)
    assert_allclose(as_probs(list(logits.softmax(2)), layout="snc"), PROBS, atol=1e-2)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_jax_arrays(dtype):
    jnp = pytest.importorskip("jax.numpy")
    assert_allclose(as_probs(jnp.asarray(PROBS, dtype=dtype)), PROBS, atol=1e-2)


def test_importing_the_package_imports_no_framework():
    code = (
        "import sys, fastmocu; fastmocu.as_probs([[0.1, 0.2]], layout='ns');"
        "print({'torch', 'jax', 'sklearn', 'skactiveml', 'modAL', 'xarray'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "set()"


def spoiled(value):
    """PROBS as [S, N, C] with one entry replaced."""
    values = PROBS.transpose(1, 0, 2).copy()
    values[4, 2, 1] = value
    return values


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (spoiled(np.nan), {"layout": "snc"}, r"NaN at \(4, 2, 1\)"),
        (np.ma.masked_equal(spoiled(7), 7), {"layout": "snc"}, r"masked at \(4, 2, 1\)"),
        (spoiled(1.5), {"layout": "snc"}, r"1.5 at \(4, 2, 1\).*logits"),
        (spoiled(1.0), {"layout": "snc"}, r"values\[4, 2, :\] sum to"),
        (spoiled(np.inf), {"layout": "snc", "kind": "logits"}, r"values\[4, 2, :\] is inf"),
        (np.full((1, 2, 2), -np.inf), {"kind": "logits"}, "is -inf"),
        (PROBS, {"kind": "log_probs"}, "at most 0"),
        (LOGITS - 20, {"kind": "log_probs"}, "sum to"),
        (PROBS, {"layout": "ncs"}, "axis 1 holds the classes"),
        (PROBS, {"kind": "logit"}, "kind must be"),
        (PROBS, {"layout": "nnc"}, "one 'n'"),
        (PROBS, {"layout": "NSC"}, "no other letter"),
        (PROBS[:, 0], {}, "names 3 axes"),
        (PROBS[:, 0], {"layout": "nc"}, "only one sample"),
        (PROBS[:, :1], {}, "only one sample"),
        (PROBS[:0], {}, "empty"),
        ([PROBS[0], PROBS[1, :3]], {}, r"values\[1\] has shape"),
        ([[0.1, 0.2], [0.3]], {"layout": "ns"}, "rectangular"),
    ],
)
def test_bad_values_are_refused(values, options, message):
    with pytest.raises(ValueError, match=message):
        as_probs(values, **options)


@pytest.mark.parametrize("values", [None, PROBS.astype(complex), PROBS.astype(str)])
def test_things_that_are_not_real_numbers_are_refused(values):
    with pytest.raises(TypeError, match="real numbers"):
        as_probs(values)


@pytest.mark.parametrize("kind", ["probs", "log_probs"])
def test_a_sigmoid_per_tag_is_refused_with_advice_that_works(kind):
    tags = 1 / (1 + np.exp(-LOGITS))
    values = tags if kind == "probs" else np.log(tags)
    with pytest.raises(ValueError, match=r"multi-label.*not supported.*one tag at a time"):
        as_probs(values, kind=kind)
    assert_allclose(as_probs(values[:, :, 0], layout="ns", kind=kind)[:, :, 1], tags[:, :, 0])


def test_an_axis_of_tags_beside_the_classes_is_refused():
    with pytest.raises(ValueError, match=r"multi-label.*not supported"):
        as_probs([PROBS, PROBS])
