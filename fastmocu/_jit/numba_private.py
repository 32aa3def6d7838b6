"""Every name that the package uses and Numba does not promise to keep.

Check this module before raising the upper bound on Numba in `pyproject.toml`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import binding
from numba.core import cgutils
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from fastmocu._progress import announce_compiling

__all__ = ["cgutils", "dumps", "global_compiler_lock"]

# Reference counts are off: the caller owns every array. Counting would allocate for each argument
# of a call, and put atomic operations in the inner loops.
NO_REFERENCE_COUNTS = {"_nrt": False}

# Makes an object with `load(key)` and `save(key, code)`, from the start of a file's path and a
# value that changes with the function's source file.
Store = Callable[[Path, object], Any]


class _LinkedLibrary(JITCodeLibrary):
    """A library that is only linked into its callers, and so is not optimised or assembled."""

    codegen: Any = SimpleNamespace(set_env=lambda *_: None)  # it has no Python objects to look up

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _OptimisedLibrary(JITCodeLibrary):
    """A library that is optimised once with all that it links, where Numba would do so thrice."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        # Kernels spell their vectors out. LLVM's own took seconds to compile, and gained nothing.
        tuning.loop_vectorization = tuning.loop_interleaving = tuning.slp_vectorization = False
        passes = binding.create_pass_builder(self._codegen._tm, tuning)
        passes.getModulePassManager().run(self._final_module, passes)


def _pipeline(library_class: Any) -> Any:
    """Return Numba's compiler, changed to put what it makes into a library of this class."""

    class Pipeline(Compiler):
        def compile_extra(self, func: Any) -> Any:
            announce_compiling()
            self.state.library = library_class(self.state.targetctx.codegen(), func.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(func)

    return Pipeline


# The options of a function that only compiled code calls.
PART = {
    "pipeline_class": _pipeline(_LinkedLibrary),
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_WHOLE = _pipeline(_OptimisedLibrary)


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load code without importing all that Numba can compile, which takes half a second."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple()


def _cache(function: Callable[..., None], store: Store) -> Any:
    """Return Numba's cache for a function, with `store` reading and writing its files."""
    try:
        cache: Any = _Cache(function)
    except (RuntimeError, OSError):  # no folder can be written
        return NullCache()
    stem = Path(cache.cache_path, cache._impl.filename_base)
    cache._cache_file = store(stem, cache._impl.locator.get_source_stamp())
    return cache


def is_cached(compiled: Any) -> bool:
    """Return whether a folder was found in which to keep this function's code."""
    return not isinstance(compiled._cache, NullCache)


def cfunc(
    function: Callable[..., None], kinds: Sequence[Any], options: dict[str, Any], store: Store
) -> Any:
    """Compile a function as `numba.cfunc` does, and cache it in `store`."""
    compiled: Any = CFunc(function, (tuple(kinds), numba.types.void), {}, options, _WHOLE)
    compiled._cache = _cache(function, store)
    compiled.compile()
    return compiled


def njit(
    function: Callable[..., Any],
    kinds: Sequence[Any],
    options: dict[str, Any],
    store: Store,
    source: Callable[..., None],
) -> Any:
    """Compile a function as `numba.njit` does, for these types alone.

    It is cached in `store` as if it were `source`, the function that it is made from.
    """
    compiled: Any = numba.njit(pipeline_class=_WHOLE, **options)(function)
    compiled._cache = _cache(source, store)
    compiled.compile(tuple(kinds))
    compiled.disable_compile()
    return compiled


def emit_direct_call(
    context: Any, builder: Any, compiled: Any, kinds: Sequence[Any], values: Sequence[Any]
) -> Any:
    """Emit a call of a function jitted with the `PART` options, and return whether it raised."""
    compiled.compile(tuple(kinds))
    code = compiled.overloads[tuple(kinds)]
    context.add_linking_libs([code.library])
    status, _ = context.call_internal_no_propagate(builder, code.fndesc, code.signature, values)
    return status.is_error


def also_accept(compiled: Any, kinds: Sequence[Any]) -> None:
    """Send calls with these argument types to the code that `njit` has already compiled.

    Numba's own dispatch then recognises them, at no cost per call. Nothing is checked: arrays must
    have the memory layout that was compiled for, and no types may be added twice.
    """
    (code,) = compiled.overloads.values()
    compiled._insert([kind._code for kind in kinds], code.entry_point, False)
