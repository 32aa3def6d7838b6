"""Every name that the package uses and Numba does not promise to keep.

Check this module before raising the upper bound on Numba in `pyproject.toml`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import impl_ret_borrowed
from numba.core.serialize import dumps

__all__ = ["cgutils", "dumps", "global_compiler_lock", "impl_ret_borrowed"]

# Reference counts are off: the caller owns every array. Counting would allocate for each argument
# of a call, and put atomic operations in the inner loops.
NO_REFERENCE_COUNTS = {"_nrt": False}

# Makes an object with `load(key)` and `save(key, code)`, from the start of a file's path and a
# value that changes with the function's source file.
Store = Callable[[Path, object], Any]


def _cache(function: Callable[..., None], store: Store) -> Any:
    """Return Numba's cache for a function, with `store` reading and writing its files."""
    try:
        cache: Any = FunctionCache(function)
    except (RuntimeError, OSError):  # no folder can be written
        return NullCache()
    stem = Path(cache.cache_path, cache._impl.filename_base)
    cache._cache_file = store(stem, cache._impl.locator.get_source_stamp())
    return cache


def cfunc(
    function: Callable[..., None], kinds: Sequence[Any], options: dict[str, Any], store: Store
) -> Any:
    """Compile a function as `numba.cfunc` does, and cache it in `store`."""
    compiled: Any = CFunc(function, (tuple(kinds), numba.types.void), {}, options)
    compiled._cache = _cache(function, store)
    compiled.compile()
    return compiled


def njit(
    function: Callable[..., None], kinds: Sequence[Any], options: dict[str, Any], store: Store
) -> Any:
    """Compile a function as `numba.njit` does, for these types alone, and cache it in `store`."""
    compiled: Any = numba.njit(**options)(function)
    compiled._cache = _cache(function, store)
    compiled.compile(tuple(kinds))
    compiled.disable_compile()
    return compiled


def also_accept(compiled: Any, kinds: Sequence[Any]) -> None:
    """Send calls with these argument types to the code that `njit` has already compiled.

    Numba's own dispatch then recognises them, at no cost per call. Nothing is checked: arrays must
    have the memory layout that was compiled for, and no types may be added twice.
    """
    (code,) = compiled.overloads.values()
    compiled._insert([kind._code for kind in kinds], code.entry_point, False)
