"""The container: a zip of two JSON documents and `.npy` arrays, sealed by a checksum."""

import hashlib
import io
import json
import math
import re
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from typing import Any, BinaryIO

import numpy as np

from steelyard._support.state import require
from steelyard._support.version import __version__
from steelyard.errors import ModelFileError

FORMAT = 3

MAX_BYTES = 2 << 30
MAX_JSON_BYTES = 64 << 20
MAX_ARRAYS = 500_000

_HEADER = "steelyard.json"
_DOCUMENT = "model.json"
_SEAL = b"sha256:"
_DIGEST_LENGTH = 64
_CHUNK = 1 << 20
_PLAIN_DTYPE = re.compile(r"\|[biu]1|<[iu][248]|<f[48]|(<U|\|S)[1-9]\d*|<[Mm]8\[\w+\]")


@dataclass
class Contents:
    """What a file holds. The document refers to arrays by their position."""

    document: dict[str, Any]
    arrays: list[np.ndarray]
    format: int = FORMAT


def is_plain(dtype: np.dtype) -> bool:
    """Whether a file may hold arrays of this type."""
    return bool(_PLAIN_DTYPE.fullmatch(dtype.str))


def pack(contents: Contents) -> bytes:
    """The bytes of a file. They depend on the contents alone, not on the time or the system."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:

        def add(name: str, data: bytes) -> None:
            entry = zipfile.ZipInfo(name)
            entry.create_system = 0
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=3)

        add(_HEADER, json.dumps({"format": contents.format, "version": __version__}).encode())
        add(_DOCUMENT, json.dumps(contents.document, allow_nan=False).encode())
        for number, array in enumerate(contents.arrays):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, array, version=(1, 0), allow_pickle=False)
            add(_array_name(number), stream.getvalue())
        archive.comment = _SEAL + bytes(_DIGEST_LENGTH)
    return seal(buffer.getvalue())


def seal(data: bytes) -> bytes:
    """Fill the end of the zip's comment with the checksum of every byte before it."""
    body = data[:-_DIGEST_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def unpack(file: BinaryIO) -> Contents:
    """Read a file. Nothing large is unpacked before the sizes and the checksum are accepted."""
    size = file.seek(0, io.SEEK_END)
    _limit(size, MAX_BYTES, "bytes")
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        file.seek(0)
        if _HEADER.encode() in file.read(64):
            raise ModelFileError("it is cut short or damaged. Copy it again, or refit") from None
        raise ModelFileError("it is not a Steelyard model file") from None
    if _HEADER not in archive.namelist():
        raise ModelFileError("it is a zip file, but not a Steelyard model")

    entries = archive.infolist()
    _limit(len(entries) - 2, MAX_ARRAYS, "arrays")
    _limit(sum(entry.file_size for entry in entries), MAX_BYTES, "bytes when unpacked")
    require(all(e.compress_type in (0, zipfile.ZIP_DEFLATED) for e in entries), "compression")

    # The version comes first, since a later format may be sealed in another way.
    header = _read_json(archive, _HEADER)
    number = header["format"]
    require(type(number) is int and number >= 1, "the format version")
    if number > FORMAT:
        raise ModelFileError(
            f"it is in format {number}, from a newer Steelyard; this one ({__version__}) reads "
            f"formats up to {FORMAT}. Upgrade Steelyard"
        )
    if not _is_sealed(file, size):
        raise ModelFileError(
            "it was altered or damaged after it was saved (the checksum differs). "
            "Copy it again, or refit"
        )
    arrays = [_read_array(archive, _array_name(index)) for index in range(len(entries) - 2)]
    return Contents(_read_json(archive, _DOCUMENT), arrays, number)


def written_by(path: str | PathLike[str]) -> tuple[str, int]:
    """The version of Steelyard that wrote a file which has loaded, and its format."""
    with zipfile.ZipFile(path) as archive:
        header = _read_json(archive, _HEADER)
    return str(header.get("version")), header["format"]


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _limit(amount: int, most: int, unit: str) -> None:
    if amount > most:
        raise ModelFileError(f"it is too large: {amount:,} {unit}, and the limit is {most:,}")


def _is_sealed(file: BinaryIO, size: int) -> bool:
    digest = hashlib.sha256()
    file.seek(0)
    for left in range(size - _DIGEST_LENGTH, 0, -_CHUNK):
        digest.update(file.read(min(left, _CHUNK)))
    return file.read() == digest.hexdigest().encode()


def _read_json(archive: zipfile.ZipFile, name: str) -> Any:
    size = archive.getinfo(name).file_size
    _limit(size, MAX_JSON_BYTES, "bytes of JSON")
    with archive.open(name) as stream:
        # A bounded read, since the entry may unpack to more than it declares.
        return json.loads(stream.read(size))


@lru_cache(256)  # Parsing one is slow, and a wide model has thousands that are alike.
def _header(text: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(text))


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as stream:
        require(np.lib.format.read_magic(stream) == (1, 0), f"the version of {name}")
        length = stream.read(2)
        shape, is_fortran, dtype = _header(length + stream.read(int.from_bytes(length, "little")))
        require(is_plain(dtype), f"the type of {name}")
        size = math.prod(shape) * dtype.itemsize
        require(stream.tell() + size == archive.getinfo(name).file_size, f"the size of {name}")
        values = np.frombuffer(stream.read(size), dtype).copy()
    return values.reshape(shape, order="F" if is_fortran else "C")
