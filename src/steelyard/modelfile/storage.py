"""Saving and loading a fitted estimator."""

import io
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from sklearn.base import BaseEstimator

from steelyard._support.atomic import atomic_path
from steelyard._support.state import require
from steelyard.errors import ModelFileError
from steelyard.modelfile.archive import Contents, pack, unpack
from steelyard.modelfile.encoding import Encoder, build, decode
from steelyard.modelfile.migrations import migrate
from steelyard.modelfile.probe import check_probe, make_probe


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted Steelyard estimator to a file that holds only data.

    The file is replaced whole or not at all, and the same model always gives the same bytes.

    Parameters
    ----------
    model : a fitted estimator
    path : str or path

    Raises
    ------
    ModelFileError
        If the model is not fitted, or holds an estimator or function that is not Steelyard's.

    Examples
    --------
    >>> from steelyard.linear import FisherLDA
    >>> save(FisherLDA().fit([[0], [1], [5], [6]], [0, 0, 1, 1]), "lda.steelyard")
    """
    if isinstance(model, str | PathLike):
        raise ModelFileError("The model comes first and the path second: save(model, path).")
    try:
        data = to_bytes(model)
        # A file that would be refused later is refused now, while the model is still at hand.
        read(io.BytesIO(data))
    except ModelFileError as error:
        raise ModelFileError(f"Cannot save the model: {error}.") from error
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def load(path: str | PathLike[str]) -> Any:
    """Read an estimator written by `save` or by `steelyard fit`. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Raises
    ------
    ModelFileError
        If the file is missing, cut, altered, too large, or in a newer format.

    Examples
    --------
    >>> from steelyard.linear import FisherLDA
    >>> save(FisherLDA().fit([[0], [1], [5], [6]], [0, 0, 1, 1]), "lda.steelyard")
    >>> load("lda.steelyard").predict([[7]]).tolist()
    [1]
    """
    try:
        with Path(path).open("rb") as file:
            return read(file)
    except OSError as error:
        raise ModelFileError.on_loading(path, error.strerror) from error
    except ModelFileError as error:
        raise ModelFileError.on_loading(path, error) from error


def to_bytes(model: Any) -> bytes:
    encoder = Encoder()
    state = encoder.encode(model, "model")
    if not _is_fitted_estimator(model):
        raise ModelFileError(f"this {type(model).__name__} is not a fitted estimator. Call fit")
    probe = encoder.encode(make_probe(model), "probe")
    return pack(Contents({"model": state, "probe": probe}, encoder.arrays))


def read(file: BinaryIO) -> Any:
    try:
        contents = unpack(file)
        state = decode(contents.document["model"], contents.arrays)
        migrate(state, contents.format)
        model = build(state)
        require(_is_fitted_estimator(model), "no fitted estimator")
        check_probe(model, decode(contents.document["probe"], contents.arrays))
    except ModelFileError:
        raise
    except Exception as error:
        # Malformed bytes can fail in zipfile, zlib, json, NumPy or a check, each in its own way.
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise ModelFileError(f"its contents are damaged ({cause})") from error
    return model


def _is_fitted_estimator(model: Any) -> bool:
    return isinstance(model, BaseEstimator) and any(name.endswith("_") for name in vars(model))
