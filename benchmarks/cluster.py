"""A two-worker Dask cluster on loopback against one process: ``python -m benchmarks.cluster``."""

from functools import partial

import numpy as np

import fastmocu as fm

from . import _pools
from ._markdown import duration, figure, row, table
from ._measure import Call, seconds

S = 100
CHUNK = 50_000
TURNS = 5
CASES = {
    "grid": [(fm.score, 1_000_000, 2000), (fm.select, 1_000_000, 2000), (fm.select, 200_000, None)],
    "wide": [(fm.select, 200_000, None)],
}


def compared(*calls: Call) -> list[float]:
    """The least time of each. They must agree, and take turns so as to meet the same load."""
    results = [getattr(result, "scores", result) for result in (call() for call in calls)]
    np.testing.assert_allclose(*results, rtol=1e-9)
    return np.min([[seconds(call) for call in calls] for _ in range(TURNS)], axis=0).tolist()


def main() -> None:
    import dask.array as da
    from distributed import Client, wait

    table(
        f"Weighted MOCU, S = {S}, in persisted chunks of {CHUNK:,} rows. Best of {TURNS} calls.",
        *("Call", "Pool", "N", "T"),
        *("One process, all threads", "Two workers, one thread each", "Ratio"),
    )
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        for name, cases in CASES.items():
            pool = _pools.BY_NAME[name](max(n for _, n, _ in cases), S)
            pieces = client.scatter(np.split(pool, len(pool) // CHUNK))
            chunks = [da.from_delayed(piece, (CHUNK, S), float) for piece in pieces]
            spread = da.concatenate(chunks).persist()
            wait(spread)
            for function, n, t in cases:
                call = partial(function, targets=None if t is None else pool[:t], progress=False)
                local, remote = compared(partial(call, pool[:n]), partial(call, spread[:n]))
                times = duration(local), duration(remote), figure(remote / local)
                row(f"`{function.__name__}`", name, f"{n:,}", f"{t or n:,}", *times)


if __name__ == "__main__":
    main()
