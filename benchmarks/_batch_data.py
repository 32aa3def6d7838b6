"""The data and the command line of `benchmarks.batches`."""

import argparse
from collections.abc import Callable, Sequence

import numpy as np

from ._sets import bundled


def load(name, folder=None):
    """(X, y). "letter-EF" is those letters of UCI Letter, read from `folder` or downloaded."""
    if name.startswith("letter-"):
        from fastmocu.experiments import load_letters

        X, y = load_letters(folder)
        kept = np.isin(y, list(name.removeprefix("letter-")))
        return X[kept], y[kept]
    return bundled(name)


def split(X, y, n_pool, seed):
    """A shuffled, standardised pool and the rows held out from it, with classes as 0, 1, ..."""
    order = np.random.default_rng(seed).permutation(len(y))
    X, y = X[order], np.unique(y, return_inverse=True)[1][order]
    scale = X[:n_pool].std(0)
    X = (X - X[:n_pool].mean(0)) / np.where(scale > 0, scale, 1)
    return X[:n_pool], y[:n_pool], X[n_pool:], y[n_pool:]


def mean_and_error(values):
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


def print_chosen_table(
    description: str | None,
    makers: Sequence[Callable[[argparse.Namespace], None]],
    seeds: int,
    sets: list[str],
) -> None:
    """Run the one of `makers` that the command line names. `seeds` and `sets` are defaults."""
    tables = {make.__name__: make for make in makers}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--sets", nargs="+", action="extend", help=f"default: {' '.join(sets)}")
    parser.add_argument(
        "--data", help="a folder that holds UCI Letter; by default it is downloaded"
    )
    args = parser.parse_args()
    args.sets = args.sets or sets  # as the option's default, it would be extended, not replaced
    tables[args.table](args)
