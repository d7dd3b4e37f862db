"""The one way in which loops are compiled: cached on disk, and free of the GIL."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Decorate a function over plain arrays, as `@compiled` or `@compiled(fastmath=True)`."""
    if function is None:
        return partial(compiled, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it can write its cache to.
        return njit(**options)(function)
