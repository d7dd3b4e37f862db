"""An array in a temporary file, which leaves nothing behind however the process ends."""

import tempfile
import weakref
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from steelyard.errors import InputError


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
                f"Cannot keep the log's columns in {tempfile.gettempdir()}: "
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
