"""Arrays and batches in temporary files, which leave nothing behind however the process ends."""

import pickle
import tempfile
import weakref
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from steelyard.errors import InputError

Item = TypeVar("Item")


class Spool:
    """Rows are appended, and later read by slices."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._rows = 0

    def append(self, values: NDArray[Any]) -> "Spool":
        self._dtype, self._shape = values.dtype, values.shape[1:]
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            values.tofile(self._file)
        except OSError as error:
            raise InputError(
                f"Cannot keep working data in {tempfile.gettempdir()}: "
                f"{error.strerror or error}. Make room there, or set TMPDIR to another folder."
            ) from error
        self._rows += len(values)
        return self

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        assert self._file is not None
        start, stop, _ = rows.indices(self._rows)
        width = int(np.prod(self._shape))
        self._file.seek(start * width * self._dtype.itemsize)
        values = np.fromfile(self._file, self._dtype, (stop - start) * width)
        return values.reshape(stop - start, *self._shape)


class SpooledBatches(Generic[Item]):
    """Any objects are appended, and later gone through in order, again and again."""

    def __init__(self) -> None:
        self._bytes, self._bounds = Spool(), [0]

    def append(self, batch: Item) -> None:
        self._bytes.append(np.frombuffer(pickle.dumps(batch, pickle.HIGHEST_PROTOCOL), np.uint8))
        self._bounds.append(len(self._bytes))

    def __iter__(self) -> Iterator[Item]:
        return (pickle.loads(self._bytes[a:b].data) for a, b in pairwise(self._bounds))
