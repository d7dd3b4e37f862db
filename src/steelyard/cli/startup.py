"""Spares a short run the work that it has no use for."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


@contextmanager
def loading() -> Iterator[None]:
    """For imports and a model: they make very many objects, and next to no garbage to collect."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        with _put_off("scipy.stats"):  # A fifth of a short run, and scikit-learn only names it.
            import_module("sklearn")
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # The pair moves them to the oldest generation without a search.
        if was_on:
            gc.enable()


class _Placeholder(ModuleType):
    """Stands for a module until something in it is asked for."""

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def _put_off(module: str) -> Iterator[None]:
    """Let a bare `import` of a SciPy module do nothing: SciPy loads it on first use."""
    placeholder = _Placeholder(module)
    sys.modules.setdefault(module, placeholder)
    try:
        yield
    finally:
        placeholder.withdraw()


def spare_last_collection() -> None:
    """Call just before the process ends, when all memory is about to be freed anyway."""
    gc.freeze()
