"""The errors and the warning that Steelyard raises, and the phrases they share."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any, Self

#: Stands in a message where its row is named, so that a caller who knows better can name it anew.
ROW = "\0row\0"


class _Message(Exception):
    """A text for people, with what a program needs beside it."""

    code: str

    def __init__(
        self,
        message: str = "",
        *,
        code: str | None = None,
        column: str | None = None,
        row: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.column = code or self.code, column
        self.at_row(row)

    def at_row(self, row: int | None, called: str | None = None) -> Self:
        """Give the row its number in a larger table, and perhaps other words than "row 5"."""
        self.row = None if row is None else int(row)
        self._row_words = called or ("a row" if row is None else f"row {row:,}")
        return self

    def within(self, place: str) -> Self:
        """Put a place, such as a file's name, before the message. An empty one is left out."""
        if place:
            self.args = (f"{place}: {self.args[0]}",)
        return self

    def __str__(self) -> str:
        return str(self.args[0]).replace(ROW, self._row_words)


class InputError(_Message, ValueError):
    """Data, costs or options cannot be used. The message names the cause and the fix.

    Attributes
    ----------
    code : str
        The kind of fault, such as `missing_column` or `bad_value`; otherwise `bad_input`.
    column : str or None
        The column at fault, if there is one.
    row : int or None
        The row at fault as the message numbers it, from 1.
    """

    code = "bad_input"


class ModelFileError(InputError):
    """A model cannot be saved, or a file is not a whole, readable model."""

    code = "bad_model_file"

    @classmethod
    def on_loading(cls, path: object, cause: object) -> Self:
        return cls(f"Cannot load the model {str(path)!r}: {cause}.")


class SteelyardWarning(_Message, UserWarning):
    """The result stands, but something about it deserves a look.

    It has `code`, `column` and `row`, as an `InputError` has.
    """

    code = "warning"


@contextmanager
def errors_within(place: str) -> Iterator[None]:
    """Put a place before the errors of code that does not know where its input came from."""
    try:
        yield
    except InputError as error:
        error.within(place)
        raise


Listener = Callable[[SteelyardWarning], None]


def _issue(warning: SteelyardWarning) -> None:
    warnings.warn(warning, stacklevel=4)


# Python's own filters are shared by all threads, so they are never touched. This is not shared.
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=(_issue,))


def warn(
    message: str | SteelyardWarning,
    *,
    code: str | None = None,
    column: str | None = None,
    row: int | None = None,
) -> None:
    if isinstance(message, str):
        message = SteelyardWarning(message, code=code, column=column, row=row)
    for listener in _listeners.get():
        listener(message)


@contextmanager
def warnings_sent_to(*listeners: Listener) -> Iterator[None]:
    """Give what `warn` says in this thread, and in its workers, to these listeners alone."""
    token = _listeners.set(listeners)
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Collect each text once. The warnings are still issued as usual."""
    texts: list[str] = []

    def record(warning: SteelyardWarning) -> None:
        if str(warning) not in texts:
            texts.append(str(warning))

    with warnings_sent_to(record, *_listeners.get()):
        yield texts


@contextmanager
def held_warnings() -> Iterator[list[SteelyardWarning]]:
    """Collect the warnings, and neither issue them nor let them be recorded further out."""
    held: list[SteelyardWarning] = []
    with warnings_sent_to(held.append):
        yield held


@contextmanager
def rows_numbered(numbers: Any) -> Iterator[None]:
    """Have errors and warnings call each row by its number among these, if there are any."""

    def renumber(message: _Message) -> None:
        if message.row is not None and numbers is not None:
            message.at_row(numbers[message.row - 1])

    try:
        with warnings_sent_to(renumber, *_listeners.get()):
            yield
    except InputError as error:
        renumber(error)
        raise


def refuse_rows(faulty: Any, message: str, column: str, code: str = "bad_value") -> None:
    """Raise for the first row that the mask marks, if any. `ROW` stands for it in the message."""
    if faulty.any():
        raise InputError(message, code=code, column=column, row=faulty.argmax() + 1)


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
