"""Keeps the garbage collector from searching libraries, which takes a third of a short run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """For imports and a model: they make very many objects, and next to no garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # The pair moves them to the oldest generation without a search.
        if was_on:
            gc.enable()


def spare_last_collection() -> None:
    """Call just before the process ends, when all memory is about to be freed anyway."""
    gc.freeze()
