"""A PyTorch network with dropout, as posterior samples."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from fastmocu import _checks
from fastmocu._extras import require
from fastmocu._types import Floats, Seed
from fastmocu.interop._arrays import as_probs

__all__ = ["from_dropout"]

_BATCH = 1024  # rows of a tensor at a time
_BY_UNIT = ("dropout", "alpha_dropout")
_BY_CHANNEL = ("dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout")


def from_dropout(module: Any, X: Any, n_samples: int = 20, *, seed: Seed = None) -> Floats:
    """Class probabilities under dropout masks that all rows share.

    PyTorch draws a new mask for each row, which makes the scores of `fastmocu.select` noise. Here
    each sample is one thinned network. All else runs as in evaluation, and the module and PyTorch's
    random state are left as they were.

    Parameters
    ----------
    module : torch.nn.Module
        It returns logits, log-probabilities, or the result of a softmax or sigmoid, as [n, C], or
        as [n] or [n, 1] for class 1 of two. An object with ``logits`` serves too. Its dropout may
        be layers or calls of `torch.nn.functional`. A sequence has the same mask at each step.
    X : tensor, array or DataLoader
        A loader must keep the rows' order. Of a batch that is a tuple the first item is used, and
        a dictionary is passed as keywords.
    n_samples : int
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    ndarray of float64, shape (N, n_samples, C)
    """
    torch = require("torch", "torch")
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not a {type(module).__name__}")
    seeds = _checks.generator(seed).integers(1 << 62, size=_checks.count(n_samples, "n_samples"))
    samples, parts = [_Sample(int(own)) for own in seeds], []
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        with torch.no_grad():
            for batch in _batches(X):
                call = _call(module, batch)
                outputs, kinds = zip(*(sample.run(call) for sample in samples), strict=True)
                layout = "sn" if outputs[0].ndim == 1 else "snc"
                parts.append(as_probs(torch.stack(outputs), layout=layout, kind=kinds[0]))
    finally:
        for part, was_training in modes.items():
            part.training = was_training
    if not parts:
        raise ValueError("X has no rows")
    return np.concatenate(parts)


def _batches(X: Any) -> Iterable[Any]:
    data = require("torch.utils.data", "torch")
    if not isinstance(X, data.DataLoader):
        rows = X if hasattr(X, "detach") else require("torch", "torch").tensor(np.asarray(X))
        return (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))
    batching = X.batch_sampler
    order = getattr(batching, "sampler", X.sampler)
    if getattr(batching, "drop_last", False) or "Random" in type(order).__name__:
        raise ValueError(
            "X shuffles or drops rows, so picks would name the wrong ones. Make the DataLoader "
            "with shuffle=False and drop_last=False"
        )
    return X


def _call(module: Any, batch: Any) -> Callable[[], Any]:
    """Bind the module to a batch, on its own device and in its own precision."""
    like = next(module.parameters(), None)

    def moved(value: Any) -> Any:
        if like is None or not hasattr(value, "is_floating_point"):
            return value
        return value.to(like.device, like.dtype if value.is_floating_point() else None)

    if isinstance(batch, Mapping):
        keywords = {key: moved(value) for key, value in batch.items() if key != "labels"}
        return lambda: module(**keywords)
    rows = moved(batch[0] if isinstance(batch, list | tuple) else batch)
    return lambda: module(rows.clone())  # its first layer may work in place


class _Sample:
    """One thinned network. Each call of dropout within a pass has a mask of its own."""

    def __init__(self, seed: int) -> None:
        self._seed, self._masks = seed, dict[Any, tuple[Any, Any]]()

    def run(self, call: Callable[[], Any]) -> tuple[Any, str]:
        """Return the module's output, and the `kind` of its values."""
        torch, n_calls, squashed = require("torch", "torch"), 0, None

        def replaced(_: Any, function: Any, __: Any, args: Any = (), keywords: Any = None) -> Any:
            nonlocal n_calls, squashed
            name, keywords = getattr(function, "__name__", ""), keywords or {}
            if name in _BY_UNIT + _BY_CHANNEL and (p := keywords.get("p", 0)):
                n_calls += 1
                scale, shift = self._mask(n_calls, function, args[0], p)
                if keywords.get("inplace"):
                    return args[0].mul_(scale).add_(shift)
                return torch.addcmul(shift, args[0], scale)
            result = function(*args, **keywords)
            squashed = result if name in ("softmax", "sigmoid") else squashed
            return result

        with type(
            "Masking", (torch.overrides.TorchFunctionMode,), {"__torch_function__": replaced}
        )():
            output = getattr(found := call(), "logits", found)
        if not n_calls:
            raise ValueError("module has no dropout, so its samples would not differ")
        if not torch.is_tensor(output) or output.ndim not in (1, 2):
            raise ValueError("module must return one tensor of shape [rows, classes] or [rows]")
        is_squashed = squashed is not None and squashed.data_ptr() == output.data_ptr()
        return output, "probs" if is_squashed else "logits"

    def _mask(self, place: int, function: Any, x: Any, p: float) -> tuple[Any, Any]:
        """Return the factor and the offset by which this call of dropout maps any row."""
        torch = require("torch", "torch")
        if function.__name__ in _BY_CHANNEL:
            shape = (1, x.shape[1], *[1] * (x.ndim - 2))
        else:  # with three axes, either of the first two may be the rows'
            shape = (1, *x.shape[1:]) if x.ndim > 3 else (x.shape[-1],)
        if (place, shape) not in self._masks:
            ends = []
            for value in (0.0, 1.0):
                with torch.random.fork_rng(devices=[]):
                    torch.default_generator.manual_seed(self._seed + place)
                    ends.append(function(torch.full(shape, value, device="cpu"), p, True).to(x))
            self._masks[place, shape] = ends[1] - ends[0], ends[0]
        return self._masks[place, shape]
