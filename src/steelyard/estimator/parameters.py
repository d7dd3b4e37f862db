"""An estimator's parameters, stated once."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Estimator = TypeVar("Estimator", bound=type)


@dataclass_transform(eq_default=False)
def parameters(cls: Estimator) -> Estimator:
    """Write the `__init__` that scikit-learn asks for, from the class's own annotated names.

    Those after `_: KW_ONLY` are keywords. The class does not stay a dataclass, because Dask and
    others copy and hash one by its fields alone, which would lose all that was fitted.
    """
    dataclass(cls, eq=False, repr=False, match_args=False)
    delattr(cls, "__dataclass_fields__")
    return cls
