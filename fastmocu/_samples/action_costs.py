"""The costs of a decision's actions.

The kernels read only probabilities, so the costs are rescaled to rows that sum to 1, under a loss
that turns those back into regrets.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmocu import _checks, _limits
from fastmocu._dask_blocks import as_source, in_whole_rows, is_dask
from fastmocu._features.large_arrays import in_memory
from fastmocu._labels.classes import class_labels
from fastmocu._limits import check_memory
from fastmocu._loss import Loss
from fastmocu._types import Floats

_CHUNK = 1 << 20  # costs at a time
_LARGEST = 1e100


class ActionCosts:
    """What each action would cost under each posterior sample. It stands where `targets` does.

    MOCU is then the expected cost of the best action now, less that of the best action were the
    true sample known. It and the scores are in the costs' units.

    Parameters
    ----------
    costs : array_like, [S, A] for one decision or [T, S, A] for several
        In any units and of any sign, for 2 to 1,024 actions. Several decisions may be on disk or a
        Dask array. Leave out an action that is ruled out: a huge cost would set the default `c`,
        and round the other actions' differences away.
    actions : sequence of numbers or strings, optional
        The names that `predict` gives. The default is 0, 1 and so on.

    Examples
    --------
    >>> import fastmocu as fm
    >>> costs = fm.ActionCosts([[0, 40], [100, 40]], ["wait", "treat"])  # [well or ill, action]
    >>> fm.mocu(costs)
    20.0
    >>> learner = fm.Learner(fm.models.Particles([[0.5, 0.5], [0.1, 0.8]], targets=costs))
    >>> learner.ask().indices
    array([1])
    >>> learner.tell(1, 0)
    >>> learner.predict().tolist()
    ['wait']
    """

    def __init__(self, costs: Any, actions: ArrayLike | None = None) -> None:
        is_lazy = len(getattr(costs, "shape", ())) == 3 and not in_memory(costs)
        self.costs = as_source(costs, "costs") if is_lazy else _checks.real_array(costs, "costs")
        shape = tuple(self.costs.shape)
        if len(shape) not in (2, 3) or 0 in shape or not 2 <= shape[-1] <= _limits.MAX_CLASSES:
            raise ValueError(
                f"costs must have shape [S, A] or [T, S, A], with 2 to {_limits.MAX_CLASSES:,} "
                f"actions on the last axis, but has shape {shape}"
            )
        _limits.check_shape((1, *shape)[-3:], "costs")
        try:
            self.actions = class_labels(shape[-1] if actions is None else actions)
        except (TypeError, ValueError) as error:
            raise type(error)(str(error).replace("classes", "actions")) from None
        if len(self.actions) != shape[-1]:
            raise ValueError(f"actions has {len(self.actions)} names, but costs has {shape[-1]}")
        if not is_lazy:
            _refuse_infinite(self.costs, 0)

    def _carried(self) -> tuple[Any, Loss]:
        """Probabilities [T, S, A], and a loss under which their utilities are minus the regrets."""
        costs: Any = self.costs if len(self.costs.shape) == 3 else self.costs[None]
        if is_dask(costs):
            costs = in_whole_rows(costs, "costs")
            starts = np.cumsum([0, *costs.chunks[0]])
            blocks = partial(_sizes_of_block, starts)
            sizes = costs.map_blocks(blocks, chunks=(1, 1, 2), meta=np.empty((0, 0, 0))).compute()
        else:
            sizes = np.array([_sizes(chunk, start) for start, chunk in _chunks(costs)])
        largest, mean = map(float, sizes.reshape(-1, 2).max(axis=0))
        if largest < 1 / _LARGEST:  # no action is worse than another
            largest = mean = 1.0
        loss = Loss.of_actions(len(self.actions), largest, mean / largest)
        if is_dask(costs):
            return costs.map_blocks(partial(_squeezed, largest), meta=np.empty((0, 0, 0))), loss
        if not in_memory(costs):
            return _Squeezed(costs, largest), loss
        check_memory(16 * costs.size, "Working on these costs", "Pass them as a memory map.")
        return np.concatenate([_squeezed(largest, chunk) for _, chunk in _chunks(costs)]), loss


class _Squeezed:
    """Costs that are outside memory, rescaled a slice at a time."""

    def __init__(self, costs: Any, largest: float) -> None:
        self._costs, self._largest, self.shape = costs, largest, tuple(costs.shape)

    def __getitem__(self, rows: slice) -> Floats:
        return _squeezed(self._largest, self._costs[rows])


def _chunks(costs: Any) -> Iterator[tuple[int, NDArray[Any]]]:
    n, samples, actions = costs.shape
    step = max(1, _CHUNK // (samples * actions))
    for start in range(0, n, step):
        yield start, _checks.real_array(costs[start : min(start + step, n)], "costs", start)


def _refuse_infinite(costs: NDArray[Any], start: int) -> None:
    if not -_LARGEST <= float(costs.min()) <= float(costs.max()) <= _LARGEST:
        first = _checks.first(~(np.abs(costs.astype(np.float64)) <= _LARGEST))
        raise ValueError(
            f"{_checks.place('costs', (first[0] + start, *first[1:]))} is {costs[first]}; a cost "
            "must be finite, and within 1e100 of 0. Leave out an action that is ruled out"
        )


def _regrets(costs: Any) -> Floats:
    costs = np.asarray(costs, np.float64)
    return costs - costs.min(axis=-1, keepdims=True)


def _sizes(costs: NDArray[Any], start: int) -> Floats:
    """The largest regret, and the largest mean regret of an action drawn at random."""
    _refuse_infinite(costs, start)
    regrets = _regrets(costs)
    return np.array([regrets.max(), regrets.mean(axis=-1).max()])


def _sizes_of_block(starts: Any, block: Any, block_id: Any = None) -> Floats:
    sizes = _sizes(block, int(starts[block_id[0]])) if block.size else np.zeros(2)
    return sizes[None, None]


def _squeezed(largest: float, costs: Any) -> Floats:
    """Rescale costs to rows that sum to 1, in which a cheaper action has a higher value."""
    regrets = _regrets(costs) / largest
    return (1 + regrets.mean(axis=-1, keepdims=True) - regrets) / regrets.shape[-1]
