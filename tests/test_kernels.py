"""The vector functions and tiles on their own, against the plain versions."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmocu._jit import short_tile, special, split, tile
from fastmocu._jit.compile import Kernel
from fastmocu._jit.cpu import tile_shape
from fastmocu._jit.vector import LANES, TILE, address, load, store


@Kernel
def evaluate(thread, start, stop, x, out):
    value, excess = special.exp_excess(load(address(x), start))
    store(address(out[0]), start, value)
    store(address(out[1]), start, excess)
    value, excess, _ = special.log_excess(load(address(x), start))
    store(address(out[2]), start, value)
    store(address(out[3]), start, excess)
    store(address(out[4]), start, special.divergence(load(address(x), start)))


FUNCTIONS = [
    (lambda x: x.exp(), -700, 700),
    (lambda x: x.exp() - 1 - x, -1e6, 700),
    (lambda x: (1 + x).ln(), -1, 1e300),
    (lambda x: x - (1 + x).ln(), -1, 1e300),
    (lambda x: (1 + x) * (1 + x).ln() - x, -1, 1e300),
]


@pytest.mark.parametrize("row", range(len(FUNCTIONS)))
def test_special_functions_are_accurate_to_a_few_ulps(row):
    function, low, high = FUNCTIONS[row]
    rng = np.random.default_rng(0)
    sizes = np.r_[10.0 ** rng.uniform(-30, 3, 160), rng.random(160), 1 - 1e-15, 800, 1e299]
    x = np.r_[sizes, -sizes, 0]
    x = np.resize(x[(x > low) & (x < high)], 640)
    out = np.empty((len(FUNCTIONS), len(x)))
    evaluate(1, len(x) // LANES, 1, x, out)
    with localcontext(prec=90):
        expected = [float(function(Decimal(value))) for value in x]
    assert_allclose(out[row], expected, rtol=1e-14)


@Kernel
def multiply(thread, start, stop, panel, source, starts, count, out):
    tile.multiply(address(panel), address(source), address(starts), count, len(panel), address(out))


@pytest.mark.parametrize("count, depth", [(1, 1), (TILE, 7), (TILE + 1, 700)])
def test_tile(count, depth):
    rng = np.random.default_rng(1)
    panel, source = rng.normal(size=(depth, LANES)), rng.normal(size=(30, depth))
    rows, out = rng.integers(30, size=count + TILE), np.empty((count + TILE, LANES))
    multiply(1, 1, 1, panel, source, rows * depth, count, out)
    assert_allclose(out[:count], source[rows[:count]] @ panel, atol=1e-12)


@Kernel
def multiply_shorts(thread, start, stop, panel, source, starts, count, out):
    rows = address(panel), address(source), address(starts)
    short_tile.multiply_shorts(*rows, count, len(panel) - 1, address(out))


@pytest.mark.parametrize("count, words", [(1, 1), (TILE + 1, 100)])
def test_short_tile_is_exact(count, words):
    rng = np.random.default_rng(1)
    whole = rng.normal(size=(LANES + count, 4 * words))
    whole = np.rint(whole / np.linalg.norm(whole, axis=1, keepdims=True) * short_tile.UNIT)
    whole[LANES] = whole[0]  # the largest product that there can be
    scales = 2.0 ** rng.integers(-99, 9, (len(whole), 1))
    rows = np.c_[whole.astype(np.int16).view(float), scales]
    starts, out = np.arange(count + TILE) * (words + 1), np.empty((count + TILE, LANES))
    multiply_shorts(1, 1, 1, rows[:LANES].T.copy(), rows[LANES:], starts, count, out)
    assert (out[:count] == (whole * scales)[LANES:] @ (whole * scales)[:LANES].T).all()


times_split = split.multiplier(split.GROUP)


@Kernel
def multiply_split(thread, start, stop, panels, columns, index, out):
    width, depth, _ = panels.shape
    masks = address(index[2])
    split.mark(address(columns[1]), depth, masks)
    targets = address(index[0]), address(index[1]), masks, 1
    first, results = (address(panels), depth * LANES), (address(out), 2 * LANES)
    times_split(first, width, address(columns), targets, depth, results)


@pytest.mark.parametrize("width", [1, split.GROUP])
@pytest.mark.parametrize("depth", [1, 48, 63, 64, 65, 128, 1000])
@pytest.mark.parametrize("shift", [-9, 0, 9])
def test_split_tile(width, depth, shift):
    rng = np.random.default_rng(2)
    panels, gap = rng.normal(size=(width, depth, LANES)), rng.normal(size=depth).round(1) + shift
    columns, out = np.array([np.maximum(-gap, 0), gap]), np.empty((width, 2, LANES))
    index = np.zeros((3, split.n_masks(depth)), np.int64)
    index[1] = 2
    multiply_split(1, 1, 1, panels, columns, index, out)
    assert_allclose(out, columns @ panels, atol=1e-10)


@pytest.mark.parametrize(
    "features, machine, doubles, registers",
    [
        ("+avx,+avx2,+avx512f", "x86_64", 8, 32),
        ("+avx,+avx2,-avx512f", "x86_64", 4, 16),
        ("+neon", "arm64", 2, 32),
        ("", "x86_64", 2, 16),
    ],
)
def test_the_tile_fills_the_registers(features, machine, doubles, registers):
    lanes, rows = tile_shape(features, machine)
    assert registers / 2 < (rows + 1) * lanes / doubles + 1 <= registers
