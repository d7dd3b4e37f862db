"""Work that waits for its first use: importing a package's names, and parts of a fit."""

from collections.abc import Callable, Mapping
from importlib import import_module
from threading import Lock
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """The package's `__getattr__`, given the module that holds each name, relative to it."""

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f".{homes[name]}", package), name)

    return attribute


class Deferred(Generic[Value]):
    """A value that is computed once, when first needed. Pickles and model files get the value."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute
        self._lock = Lock()

    def result(self) -> Value:
        with self._lock:
            if self._compute is not None:
                self._value = self._compute()
                self._compute = None  # Frees the rows that it held.
        return self._value

    def split(self: "Deferred[tuple[Any, Any]]") -> "tuple[Deferred[Any], Deferred[Any]]":
        """The two parts of a pair, which are still computed together and once."""
        return Deferred(lambda: self.result()[0]), Deferred(lambda: self.result()[1])

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Value]]:
        return resolved, (self.result(),)


def resolved(value: Any) -> Any:
    return value.result() if isinstance(value, Deferred) else value


class DeferredAttribute:
    """A fitted attribute that may be set to a `Deferred`, and reads as its value."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if self._name not in vars(instance):
            raise AttributeError(f"An unfitted {type(instance).__name__} has no {self._name}.")
        return resolved(vars(instance)[self._name])

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._name] = value
