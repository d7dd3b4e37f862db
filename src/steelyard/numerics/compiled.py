"""The one way in which loops are compiled: soon, cached on disk, and free of the GIL.

The classes that this extends are Numba's internals, so `pyproject.toml` bounds its version.
"""

import gc
import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from llvmlite.binding import Linkage
from numba import njit
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.typed_passes import AnnotateTypes

# No folder or no room, and a file cut short. A change in Numba itself must not pass for one.
_CACHE_FAULTS = (OSError, RuntimeError, EOFError, pickle.UnpicklingError)
_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Decorate a function over plain arrays, as `@compiled` or `@compiled(fastmath=True)`.

    Each kind of array that it allocates is compiled too, so it is best handed its scratch space,
    and given `_nrt=False`.
    """
    if function is None:
        return partial(compiled, **options)
    dispatcher: Any = njit(**(_DEFAULTS | options), pipeline_class=_Compiler)(function)
    with suppress(OSError):  # Without its source a function has no stamp, and so no cache.
        dispatcher._cache = _Cache(function)
    return dispatcher


def inner(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """The same for a function that allocates nothing, and that only compiled code may call.

    It has no reference counts, no entry from Python and no machine code of its own, so it compiles
    in half the time and costs less to call.
    """
    own: dict[str, Any] = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": False}
    decorate = njit(**(_DEFAULTS | own | options), pipeline_class=_InnerCompiler)
    return decorate if function is None else decorate(function)


class _Compiler(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        # The annotated source serves only `inspect_types`, and is slow to write into the cache.
        pipeline.passes = [step for step in pipeline.passes if step[0] is not AnnotateTypes]
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        collects = gc.isenabled()
        gc.disable()  # The collector would take a tenth of the time.
        try:
            return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()


class _InnerCompiler(_Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _InnerLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _InnerLibrary(JITCodeLibrary):
    """Code that is optimised and made into machine code only as a part of its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # This keeps a copy, with the functions' bodies.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = Linkage.available_externally
        super()._finalize_final_module()


class _Cache(NullCache):
    """Numba's cache, named after all that goes into a function, and passed over if it fails.

    Numba's own stamp covers one file, though the machine code also holds what the function calls
    and the constants that it reads.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        # Read now, since an upgrade may replace the files while this process runs.
        self._sources = _digest(__file__) + _digest(inspect.getfile(function))

    @cached_property
    def _on_disk(self) -> Any:
        function = self._function
        stamp = hashlib.sha256(" ".join([self._sources, *_ingredients(function, set())]).encode())
        named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        named.__qualname__ = f"{function.__qualname__}-{stamp.hexdigest()[:12]}"
        return FunctionCache(named)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's `load_overload` first imports its whole compiler, a tenth of a short run.
            # Finished machine code needs only the runtime, unless it hashes text.
            rtsys.initialize(target_context)
            return self._on_disk._load_overload(sig, target_context)
        except _CACHE_FAULTS:
            with suppress(*_CACHE_FAULTS):
                self._on_disk.flush()  # A new index, so that the next run has a cache again.
            return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(*_CACHE_FAULTS):
            self._on_disk.save_overload(sig, cres)


def _ingredients(value: Any, seen: set[int]) -> Iterator[str]:
    """A constant's text, or the digests of a function's file and of all that it names."""
    if isinstance(value, int | float | str | tuple):
        yield repr(value)
    elif inspect.ismodule(value):
        if value.__name__.startswith("steelyard."):
            yield _digest(inspect.getfile(value))
    elif inspect.isfunction(function := inspect.unwrap(value)) and id(function) not in seen:
        seen.add(id(function))
        yield _digest(inspect.getfile(function))
        for name in _names(function.__code__):
            yield from _ingredients(function.__globals__.get(name), seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for nested in filter(inspect.iscode, code.co_consts):
        yield from _names(nested)


@cache
def _digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
