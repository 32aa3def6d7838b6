"""One pass as a graph of tasks, and the values that stay with the scheduler for the next.

Graphs are plain dictionaries: `dask.delayed` would take longer to build one than a short pass
takes to run. Whatever stays is a task's result, so Dask can make it again if a worker dies.
"""

import contextlib
import sys
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from fastmocu import _tuning
from fastmocu._extras import require
from fastmocu._jit.compile import one_thread
from fastmocu._tuning import Tuning

_base = require("dask.base", "dask")
_callbacks = require("dask.callbacks", "dask")
_layered = require("dask.highlevelgraph", "dask")
_threaded = require("dask.threaded", "dask")

Key: TypeAlias = Hashable


class KeptValues:
    """The task results that one call or one learner keeps on the scheduler between passes."""

    def __init__(self) -> None:
        self.client: Any = None
        self.workers = 1  # processes
        self.values: dict[Hashable, tuple[Key, Any]] = {}  # futures, if there is a client
        self.notes: set[Hashable] = set()  # of work that need not be done again

    def move_to(self, client: Any) -> None:
        """Forget all kept values if `client` is a different scheduler or has lost any of them."""
        futures = (value for _, value in self.values.values() if client is not None)
        if client is not self.client or any(f.status in ("cancelled", "error") for f in futures):
            self.client, self.values, self.notes = client, {}, set()
            self.workers = 1 if client is None else max(1, len(client.nthreads()))


class TaskGraph:
    """Collects the tasks of one pass, and runs them on the active scheduler, each on one thread."""

    def __init__(self, kept: KeptValues, tuning: Tuning) -> None:
        self._get = _base.get_scheduler() or _threaded.get
        owner, distributed = getattr(self._get, "__self__", None), sys.modules.get("distributed")
        self.client = owner if distributed and isinstance(owner, distributed.Client) else None
        kept.move_to(self.client)
        self._kept, self._tuning, self._token = kept, tuning, uuid.uuid4().hex
        self._tasks: dict[Key, Any] = {}
        self._borrowed: dict[int, tuple[Any, set[Key]]] = {}
        self._named: dict[Hashable, Key] = {}
        self._to_keep: dict[Hashable, Key] = {}
        self._notes: set[Hashable] = set()

    def task(
        self, label: str, function: Callable[..., Any], *inputs: Key, after: Sequence[Key] = ()
    ) -> Key:
        """Add a task that calls `function` on the values of `inputs`, and return its key.

        It runs only once the tasks `after` have succeeded. Dask groups its timings by `label`.
        """
        key = (f"{label}-{self._token}", len(self._tasks))
        # Inside a partial, no argument is taken for a key or searched for one.
        self._tasks[key] = (partial(_run, self._tuning, function, len(inputs)), *inputs, *after)
        return key

    def constant(self, label: str, value: Any) -> Key:
        """Add a task that gives `value`, which is sent with the graph, and return its key."""
        return self.task(label, partial(_same, value))

    def stored(self, key: Key, value: Any) -> Key:
        """Put an earlier result, or its future, under `key`, and return the key."""
        self._tasks[key] = value
        return key

    def borrow(self, key: Key, layers: Any) -> Key:
        """Include a Dask collection's task `key` with all that it needs, and return the key."""
        self._borrowed.setdefault(id(layers), (layers, set()))[1].add(key)
        return key

    def once(self, name: Hashable, add: Callable[[], Key], keep: bool = False) -> Key:
        """Return the key known as `name`, and call `add` to make it only if there is none yet.

        With `keep`, its value is kept for later passes too.
        """
        if name not in self._named:
            found = self._kept.values.get(name)
            self._named[name] = self.stored(*found) if found else add()
            if keep and not found:
                self._to_keep[name] = self._named[name]
        return self._named[name]

    def note(self, name: Hashable) -> None:
        """Add `name` to `KeptValues.notes` once this pass has succeeded."""
        self._notes.add(name)

    def run(self, keys: list[Key], finished: Callable[[int], None] = lambda _: None) -> list[Any]:
        """Run the graph, and return the values of `keys`.

        `finished` is called with each key's position as its task ends.
        """
        wanted, places = [*keys, *self._to_keep.values()], {key: i for i, key in enumerate(keys)}

        def report(key: Key, *_: Any) -> None:
            if key in places:
                finished(places.pop(key))

        if self.client is None:
            with _callbacks.Callback(posttask=report):
                values = self._get(self._whole(), wanted)
            results = list(values[: len(keys)])
        else:
            values = self.client.get(self._whole(), wanted, sync=False)
            results = _fetch(self.client, values[: len(keys)], report)
        for (name, key), value in zip(self._to_keep.items(), values[len(keys) :], strict=True):
            self._kept.values[name] = key, value
        self._kept.notes |= self._notes
        return results

    def _whole(self) -> Any:
        if not self._borrowed:
            return self._tasks
        theirs = _layered.HighLevelGraph.merge(*(g.cull(k) for g, k in self._borrowed.values()))
        needs = {**theirs.dependencies, self._token: set(theirs.layers)}
        return _layered.HighLevelGraph({**theirs.layers, self._token: self._tasks}, needs)


def _run(tuning: Tuning, function: Callable[..., Any], n_inputs: int, *values: Any) -> Any:
    with _tuning.using(tuning), one_thread():
        return function(*values[:n_inputs])


def _same(value: Any) -> Any:
    return value


def _fetch(client: Any, futures: list[Any], report: Callable[[Key], None]) -> list[Any]:
    distributed = sys.modules["distributed"]
    try:
        with _giving_way(distributed):
            for future in distributed.as_completed(futures, loop=client.loop, raise_errors=False):
                if future.status in ("cancelled", "error"):
                    future.result()
                report(future.key)
            return client.gather(futures)
    finally:
        for future in futures:  # or a traceback that holds them would keep the tasks going
            future.release()


@contextlib.contextmanager
def _giving_way(distributed: Any) -> Iterator[None]:
    """If the caller is itself a Dask task, free its worker's thread while it waits for ours."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError, KeyError, AttributeError):  # it is not, or has already
            distributed.secede()
            stack.callback(distributed.rejoin)
        yield
