"""The format: each tag that a file may hold, its fields, and the class that stands for it today.

The entries are in `tags/*.toml`. A tag never changes: when its class moves or gets another name,
only `class` does.
"""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib import import_module, resources
from typing import Any

from steelyard.errors import ModelFileError, listed

# scikit-learn's conventions give these to any estimator, the second even before it is fitted.
_NAMES, _OUTPUT = "feature_names_in_", "_sklearn_output_config"


@dataclass(frozen=True)
class Entry:
    tag: str
    location: str
    fields: frozenset[str]
    optional: frozenset[str] = frozenset()
    #: What an estimator's constructor takes; None for a class that is not an estimator.
    parameters: frozenset[str] | None = None
    #: The fields whose numbers are never NaN or infinite.
    finite: frozenset[str] = frozenset()

    @property
    def declared(self) -> frozenset[str]:
        of_estimators = () if self.parameters is None else (*self.parameters, _NAMES, _OUTPUT)
        return self.fields.union(self.optional, of_estimators)

    def import_class(self) -> Any:
        module, _, name = self.location.rpartition(".")
        return getattr(import_module(module), name)

    def is_template(self, names: Collection[str]) -> bool:
        """Whether these are the fields of an unfitted estimator, such as a wrapper clones."""
        return self.parameters is not None and not any(name.endswith("_") for name in names)

    def check(self, names: Collection[str], where: str) -> None:
        """Refuse an object that has other fields than the declared ones."""
        required = {*(self.parameters or ()), *(() if self.is_template(names) else self.fields)}
        if missing := sorted(required.difference(names)):
            raise ModelFileError(f"{where} lacks {listed(missing)}, which a {self.tag} must have")
        if unknown := sorted(set(names) - self.declared):
            raise ModelFileError(f"{where} has {listed(unknown)}, which is no field of {self.tag}")


@cache
def entries() -> dict[str, Entry]:
    """Every entry by its tag. No class is imported."""
    found = {}
    for file in (resources.files("steelyard.modelfile") / "tags").iterdir():
        if file.name.endswith(".toml"):
            for tag, table in tomllib.loads(file.read_text(encoding="utf-8")).items():
                location = f"steelyard.{table.pop('class')}"
                names = {key: frozenset(text.split()) for key, text in table.items()}
                found[tag] = Entry(tag, location, **names)
    return found


def entry_of(cls: type) -> Entry | None:
    """None for a class that a file cannot hold, as a subclass of one that it can."""
    location = f"{cls.__module__}.{cls.__qualname__}"
    return next((entry for entry in entries().values() if entry.location == location), None)
