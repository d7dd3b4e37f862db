"""Checks that a class runs on its own state after it is read from a model file."""

import numpy as np

from steelyard.errors import ModelFileError


def require(condition: object, what: str) -> None:
    """Refuse the file unless the condition holds; `what` says what should be true."""
    if not condition:
        raise ModelFileError(f"its contents are inconsistent ({what})")


def require_array(
    value: object, name: str, *, kind: str = "f", shape: tuple[int | None, ...] = (None,)
) -> None:
    """Require an array whose dtype kind is in `kind`; None in `shape` allows any length."""
    require(
        isinstance(value, np.ndarray)
        and value.dtype.kind in kind
        and value.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True)),
        f"{name} has the wrong type or shape",
    )
