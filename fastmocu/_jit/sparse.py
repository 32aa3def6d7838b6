"""Products with columns that are mostly 0, as those of a forest's votes are.

A column is kept as a list of its other entries. As in `split.py`, the reuse comes from several
panels of candidates.
"""

from fastmocu._jit.compile import device, inline
from fastmocu._jit.vector import (
    LANES,
    Pointer,
    Vector,
    advance,
    fma,
    lane_bits,
    load,
    lowest_bit,
    magnitude,
    splat,
)

GROUP = 3  # panels at a time


@device
def list_entries(
    row: Pointer, base: Pointer, depth: int, may_shift: bool, places: Pointer, values: Pointer
) -> tuple[int, float]:
    """Write a row's nonzero entries to `values`, and their offsets in a panel to `places`.

    With `may_shift`, the entries of row + base - 1 are written instead if they are fewer. Returns
    their number and the multiple of `base` (0 or -1) that restores the row, up to a constant.
    """
    plain = shifted = 0
    for s in range(depth):
        plain += row[s] != 0
        shifted += row[s] + base[s] != 1
    use_base, count = (1.0 if may_shift and shifted < plain else 0.0), 0
    for start in range(0, depth, 64):
        stop, bits = min(start + 64, depth), 0
        whole = stop - (stop - start) % LANES
        for s in range(start, whole, LANES):
            lanes = fma(load(advance(base, s), 0) - 1.0, use_base, load(advance(row, s), 0))
            bits |= lane_bits(magnitude(lanes) > 0.0) << (s - start)
        for s in range(whole, stop):
            bits |= int(row[s] + use_base * (base[s] - 1) != 0) << (s - start)
        while bits:
            s = start + lowest_bit(bits)
            places[count], values[count] = s * LANES, row[s] + use_base * (base[s] - 1)
            count, bits = count + 1, bits & (bits - 1)
    return count, -use_base


@inline
def add_entries(
    panels: tuple[Pointer, Pointer, Pointer],
    places: Pointer,
    values: Pointer,
    entries: tuple[int, int],
    sums: tuple[Vector, Vector, Vector],
) -> tuple[Vector, Vector, Vector]:
    """Return `sums` plus each panel's product with this range of the listed entries."""
    a, b, c = sums
    for i in range(entries[0], entries[1]):
        place, value = places[i], splat(values[i])
        a = fma(load(advance(panels[0], place), 0), value, a)
        b = fma(load(advance(panels[1], place), 0), value, b)
        c = fma(load(advance(panels[2], place), 0), value, c)
    return a, b, c
