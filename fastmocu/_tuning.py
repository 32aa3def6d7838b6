"""The thresholds that choose between ways of reaching a result, in one object.

The defaults suit real pools. Tests and benchmarks hand in other values, so that inputs small
enough to check take the paths that large ones do.
"""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

_IS_ARM = platform.machine().lower() in ("aarch64", "arm64")


class Effort(NamedTuple):
    """The most paths, candidates and targets over which a batch's gains are worked out."""

    paths: int
    candidates: int
    targets: int


class Tuning(NamedTuple):
    # Memory
    chunk_probabilities: int = 12_288  # rows times classes in one chunk of a pool
    call_cache_bytes: int = 96 << 20  # for packed targets; the rest are packed again at each visit
    learner_cache_bytes: int = 1 << 30  # the same, kept between a learner's steps
    whole_samples: int = 4096  # with more, products are summed over blocks of samples
    held_probabilities: int = 1 << 24  # a model computes a larger pool as it is read
    copied_feature_bytes: int = 64 << 20  # features on disk that take less room are read in

    # Time
    parallel_nanoseconds: float = 4e5  # less work than this is not worth waking a thread pool for
    slice_nanoseconds: float = 1.5e8  # Python gets control this often, to act on Ctrl-C
    progress_delay_seconds: float = 2.0
    worth_keeping_seconds: float = 0.5  # a table's model that takes less is not put in the cache
    long_call_seconds: float = 60.0  # a call that is heading for more than this warns

    # The search
    worth_pruning: float = 4e9  # multiplications in a full sweep; a smaller one is simply run
    scored_per_pass: int = 16  # exactly, to raise the score to beat; about as cheap as scoring one
    small_bin_pool: int = 16_384  # up to here, a pass over binned rows beats avoiding one
    worth_tabulating: int = 1 << 17  # rows times samples, from which BALD keeps their entropies
    rows_for_singles: int = 512  # with fewer, checking float32's scores costs what it saves
    always_use_gram: bool = False  # by default the S x S matrix is used where it saves products

    # The Gaussian process
    gaussian_sweep_work: float = 1e9  # multiplications, past which candidates are shortlisted
    applied_rows: int = 4096  # that `fastmocu apply` holds at a time
    working_rows: int = 1 << 14  # a larger pool is stood in for by a sample of this many
    refitted_labels: int = 500  # up to here, each command fits all of a table's labels anew
    exact_labels: int = 2048  # more are condensed on this many

    # The race and the bounds
    risk: float = 1e-12  # that a call misses the best candidate
    rtol_risk: float = 0.01  # that it misses by more than a positive `rtol`
    first_draw: int = 256  # targets
    idle_share: float = 0.07  # of a full sweep's work, to find out whether anything can be pruned
    least_saving: float = 0.2  # of the work that is left, for a step to be worth taking
    candidates_per_pass: float = 128  # a pass over the targets costs as much as scoring so many
    projected_rows: int = 8192  # with fewer, finding the main directions costs more than it saves
    max_residual: float = 0.01  # of the candidates' norm, outside the directions that are kept
    # The instructions of a 16-bit product, against one in float64. ARM has no paired multiply-add.
    narrow_product_cost: float = 1.25 if _IS_ARM else 0.25

    # Dask
    dask_pinned_bytes: int = 512 << 20  # of an array that is not persisted, kept between passes
    dask_gathered_bytes: int = 16 << 20  # of rows from several chunks, that may become one part
    dask_pass_work: float = 2e9  # multiplications that take as long as scheduling one pass

    # Greedy batches
    batch_effort: Effort = Effort(64, 512, 2048)
    batch_scorings: float = 0.04  # conditioning may cost this many full scorings,
    batch_small_work: float = 8e8  # or this many multiplications

    # Hamiltonian Monte Carlo
    trajectory: float = 1.5  # about a quarter period of a unit Gaussian: an independent draw


# With these changes, the search takes every shortcut on a small pool.
EVERY_SHORTCUT: dict[str, Any] = dict(
    always_use_gram=True,
    worth_pruning=0,
    worth_tabulating=0,
    rows_for_singles=0,
    first_draw=32,
    idle_share=1e9,
    least_saving=-9,
    candidates_per_pass=0,
    projected_rows=0,
    scored_per_pass=1,
)

_current: ContextVar[Tuning | None] = ContextVar("tuning", default=None)
_DEFAULT = Tuning()


def current() -> Tuning:
    """The thresholds in force. Pools and learners keep those under which they were made."""
    return _current.get() or _DEFAULT


@contextmanager
def using(tuning: Tuning) -> Iterator[None]:
    """Put these thresholds in force for the calling thread."""
    token = _current.set(tuning)
    try:
        yield
    finally:
        _current.reset(token)
