"""The errors and the warning that Steelyard raises, and the phrases they share."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())


class InputError(ValueError):
    """Data, costs or options cannot be used. The message names the cause and the fix."""


class RowError(InputError):
    """A fault in one row. The message is its three arguments: text, the row's position, text."""

    def __str__(self) -> str:
        before, position, after = self.args
        return f"{before}{position + 1:,}{after}"


class ModelFileError(InputError):
    """A model cannot be saved, or a file is not a whole, readable model."""


class SteelyardWarning(UserWarning):
    """The result stands, but something about it deserves a look."""


def warn(message: str) -> None:
    for texts in _records.get():
        if message not in texts:
            texts.append(message)
    warnings.warn(message, SteelyardWarning, stacklevel=3)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    texts = [repr(str(item)) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def did_you_mean(word: object, options: Iterable[object]) -> str:
    """A sentence, with its leading space, that suggests the nearest option; or nothing."""
    spelled = {str(option).casefold(): str(option) for option in options}
    nearest = get_close_matches(str(word).casefold(), spelled, n=1)
    return f" Did you mean {spelled[nearest[0]]!r}?" if nearest else ""


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Collect the texts that `warn` issues in this thread, which are still issued as usual."""
    texts: list[str] = []
    token = _records.set((*_records.get(), texts))
    try:
        yield texts
    finally:
        _records.reset(token)


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect those texts, and neither issue them nor let them be recorded further out."""
    texts: list[str] = []
    token = _records.set((texts,))
    try:
        with warnings.catch_warnings(action="ignore", category=SteelyardWarning):
            yield texts
    finally:
        _records.reset(token)
