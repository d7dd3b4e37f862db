"""The one way in which loops are compiled: cached on disk, and free of the GIL."""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

# No folder or no room, and a file cut short. A change in Numba itself must not pass for one.
_CACHE_FAULTS = (OSError, RuntimeError, EOFError, pickle.UnpicklingError)


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Decorate a function over plain arrays, as `@compiled` or `@compiled(fastmath=True)`."""
    if function is None:
        return partial(compiled, **options)
    usual: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = njit(**(usual | options))(function)
    with suppress(OSError):  # Without its source a function has no stamp, and so no cache.
        dispatcher._cache = _Cache(function)
    return dispatcher


class _Cache(NullCache):
    """Numba's cache, named after all that goes into a function, and passed over if it fails.

    Numba's own stamp covers one file, though the machine code also holds what the function calls
    and the constants that it reads.
    These classes are Numba's internals, so `pyproject.toml` bounds its version.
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
