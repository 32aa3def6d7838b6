"""A two-worker Dask cluster on loopback against one process: ``python -m benchmarks.cluster``."""

from functools import partial

import numpy as np

import fastmocu as fm

from . import _pools
from ._markdown import duration, figure, row, table
from ._measure import best_seconds

S = 100
CHUNK = 50_000
CASES = [(fm.score, 1_000_000, 2000), (fm.select, 1_000_000, 2000), (fm.select, 200_000, None)]


def main() -> None:
    import dask.array as da
    from distributed import Client, wait

    pool = _pools.grid(max(n for _, n, _ in CASES), S)
    table(
        f"Weighted MOCU on the grid pool, S = {S}, in persisted chunks of {CHUNK:,} rows.",
        *("Call", "N", "T", "One process, all threads", "Two workers, one thread each", "Ratio"),
    )
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        pieces = client.scatter(np.split(pool, len(pool) // CHUNK))
        spread = da.concatenate([da.from_delayed(p, (CHUNK, S), float) for p in pieces]).persist()
        wait(spread)
        for function, n, t in CASES:
            targets = None if t is None else pool[:t]
            calls = [
                partial(function, p[:n], targets=targets, progress=False) for p in (pool, spread)
            ]
            results = [getattr(result, "scores", result) for result in (call() for call in calls)]
            np.testing.assert_allclose(*results, rtol=1e-9)
            local, remote = (best_seconds(call, 4) for call in calls)
            times = duration(local), duration(remote), figure(remote / local)
            row(f"`{function.__name__}`", f"{n:,}", f"{t or n:,}", *times)


if __name__ == "__main__":
    main()
