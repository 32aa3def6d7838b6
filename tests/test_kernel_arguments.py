"""A kernel takes any arrays of the right meaning, and never loses what it writes."""

import pickle
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from numpy.typing import NDArray

from fastmocu._jit.arguments import Signature
from fastmocu._jit.compile import Kernel
from fastmocu._jit.vector import LANES, address, load, store
from fastmocu._types import Floats, Ints

N = 4 * LANES


class Table(NamedTuple):
    values: Floats
    order: Ints
    scale: float


def _gather(
    thread: int, start: int, stop: int, table: Table, shift: Floats, picked: Ints, out: Floats
) -> None:
    store(address(out), start, load(address(shift), start))
    for i in range(start * LANES, stop * LANES):
        out[i] += table.scale * table.values[table.order[i], 1]
        picked[i] = table.order[i] * 1000


gather = Kernel(_gather)


def read_only(array):
    view = array.view()
    view.setflags(write=False)
    return view


def read_only_buffer(array):
    buffers = []
    header = pickle.dumps(array, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(header, buffers=[bytes(buffer) for buffer in buffers])


def unaligned(array):
    return np.frombuffer(bytearray(b"x" + array.tobytes()), array.dtype, offset=1).reshape(
        array.shape
    )


def narrow(array):
    return array.astype(np.int32) if array.dtype.kind == "i" else array


def strided(array):
    return np.repeat(array, 2, axis=0)[::2]


def awkward(array):
    return read_only(strided(narrow(array)))


WRITABLE = [np.copy, unaligned, narrow, strided, np.asfortranarray]
FORMS = [awkward, read_only, read_only_buffer, *WRITABLE]


def inputs(form=np.copy, scale=2):
    rng = np.random.default_rng(0)
    table = Table(form(rng.random((N, 3))), form(rng.permutation(N)), scale)
    return table, form(rng.random(N))


def outputs(form=np.copy):
    return form(np.zeros(N, np.int64)), form(np.zeros(N))


def check(threads, table, shift, picked, out):
    gather(threads, N // LANES, 1, table, shift, picked, out)
    assert_array_equal(out, shift + table.scale * table.values[table.order, 1])
    assert_array_equal(picked, table.order * 1000)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("form", FORMS)
def test_inputs_of_any_form(form, threads):
    for scale in (2, 0.5, np.float32(4), 2):
        check(threads, *inputs(form, scale), *outputs())


@pytest.mark.parametrize("form", WRITABLE)
def test_writes_reach_outputs_of_any_form(form):
    check(1, *inputs(), *outputs(form))


def test_the_signature_does_not_depend_on_the_first_call():
    ordinary = Signature(_gather, (*inputs(scale=0.5), *outputs())).kinds
    for form in FORMS:
        assert Signature(_gather, (*inputs(form), *outputs(form))).kinds == ordinary


def test_every_form_runs_the_same_compiled_code():
    for form in FORMS:
        check(1, *inputs(form), *outputs())
    assert len(gather._entry.signatures) == 1


def test_a_read_only_memory_map_is_not_copied(tmp_path):
    table, shift = inputs()
    np.save(tmp_path / "values.npy", np.resize(table.values, (200_000, 3)))
    mapped = np.load(tmp_path / "values.npy", mmap_mode="r")
    check(1, table, shift, *outputs())
    tracemalloc.start()
    try:
        # The narrow integers send the second call the slow way.
        for order in (table.order, narrow(table.order)):
            check(1, Table(mapped, order, 1.0), shift, *outputs())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.nbytes / 4


@pytest.mark.parametrize("position, name", [(0, "picked"), (1, "out")])
def test_a_read_only_output_is_refused(position, name):
    check(1, *inputs(read_only), *outputs())
    results = list(outputs())
    results[position] = read_only(results[position])
    with pytest.raises(ValueError, match=f"`{name}` is an output"):
        check(1, *inputs(read_only), *results)
    assert not any(result.any() for result in results)


def test_integers_that_do_not_fit_are_refused():
    table, shift = inputs()
    picked, out = outputs()
    with pytest.raises(OverflowError, match="`picked` got values too large for int8"):
        check(1, table, shift, picked.astype(np.int8), out)
    with pytest.raises(OverflowError, match="`table` has values too large for int64"):
        check(1, table._replace(order=np.full(N, 2**63, np.uint64)), shift, picked, out)


@pytest.mark.parametrize("wrong", [np.zeros(N, np.float32), np.zeros((N, 1)), [0.0] * N, 0.0])
def test_an_array_with_another_meaning_is_refused(wrong):
    table, shift = inputs()
    check(1, table, shift, *outputs())
    with pytest.raises(TypeError, match="`shift` must be"):
        check(1, table, wrong, *outputs())


@Kernel
def item_size(thread: int, start: int, stop: int, x: NDArray[np.float32], out: Ints) -> None:
    out[0] = x.itemsize


def test_float32_is_a_type_of_its_own():
    out = np.zeros(1, np.int64)
    with pytest.raises(TypeError, match="must be 1-D float32, not 1-D float64"):
        item_size(1, 1, 1, np.zeros(3), out)
    item_size(1, 1, 1, awkward(np.zeros(3, np.float32)), out)
    assert out[0] == 4
