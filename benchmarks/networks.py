"""Ways of choosing labels for a network with dropout: ``python -m benchmarks.networks``.

The network has two hidden layers of 128, and is trained anew after each batch of ten. The first
batch is random. The error is its own on held-out rows, averaged over the run.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import fastmocu as fm
from fastmocu.interop.torch import from_dropout

from . import _sets
from ._markdown import row, table
from ._sets import BATCH, Ints, Split

Choose = Callable[[Any, Any, Ints, Ints, int], Ints]  # network, pool, known rows, labels, seed


def trained(X: Any, y: Ints, classes: int) -> Any:
    nn = torch.nn
    hidden = [nn.Linear(X.shape[1], 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, 128)]
    network = nn.Sequential(*hidden, nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, classes))
    optimiser = torch.optim.Adam(network.parameters(), 5e-3, weight_decay=1e-4)
    for _ in range(80):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(X), torch.tensor(y)).backward()
        optimiser.step()
    return network.eval().requires_grad_(False)


def by_margin(network: Any, X: Any, known: Ints, y: Ints, seed: int) -> Ints:
    top = network(X).softmax(1).topk(2).values.numpy()
    gaps = top[:, 0] - top[:, 1]
    gaps[known] = np.inf
    return np.argsort(gaps)[:BATCH]


def by_samples(criterion: str, rule: str, n_samples: int = 20, power: int = 1) -> Choose:
    def choose(network: Any, X: Any, known: Ints, y: Ints, seed: int) -> Ints:
        probs, batch = from_dropout(network, X, n_samples, seed=seed) ** power, {"batch_rule": rule}
        probs /= probs.sum(axis=2, keepdims=True)
        return fm.select(
            probs, criterion, batch_size=BATCH, exclude=known, seed=seed, **batch
        ).indices

    return choose


def by_process(network: Any, X: Any, known: Ints, y: Ints, seed: int) -> Ints:
    model = fm.models.GaussianProcess(network[:-1](X).numpy(), network[-1].out_features)
    learner = fm.Learner(model, seed=seed)
    learner.tell(known, y)
    return learner.ask(BATCH).indices


METHODS: dict[str, Choose] = {
    "Margin": by_margin,
    "BALD": by_samples("bald", "top"),
    "`select` on 20 samples": by_samples("wmocu", "greedy"),
    "On 200 sharpened ones": by_samples("wmocu", "greedy", 200, 10),
    "`GaussianProcess` on the last layer": by_process,
}


def run(data: Split, choose: Choose) -> tuple[float, float]:
    """Return the mean error, and the median seconds of choosing a batch."""
    middle, spread = data.X.mean(axis=0), np.maximum(data.X.std(axis=0), 0.1 * data.X.std(0).mean())
    X, test = (torch.tensor((own - middle) / spread).float() for own in (data.X, data.X_test))
    known = np.random.default_rng(data.seed).choice(len(X), BATCH, replace=False)
    torch.manual_seed(data.seed)
    network, errors, times = trained(X[known], data.y[known], data.classes), [], []
    for _ in range(data.batches - 1):
        start = time.perf_counter()
        known = np.r_[known, choose(network, X, known, data.y[known], data.seed)]
        times.append(time.perf_counter() - start)
        network = trained(X[known], data.y[known], data.classes)
        errors.append(np.mean(network(test).argmax(1).numpy() != data.y_test))
    return float(np.mean(errors)), float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.networks", description=__doc__)
    with _sets.command_line(parser) as (args, sources, seeds):
        table("Error in %, and the time to choose a batch", "Set", *METHODS)
        for source in sources:
            splits = [_sets.split(*source.load(), seed, args.quick) for seed in seeds]
            found = (
                np.mean([run(data, choose) for data in splits], 0) for choose in METHODS.values()
            )
            row(
                source.cell,
                *(f"{100 * error:.1f} ({1000 * wait:,.0f} ms)" for error, wait in found),
            )


if __name__ == "__main__":
    main()
