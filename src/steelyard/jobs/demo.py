"""Write the demo's tables."""

from pathlib import Path

from steelyard._support.atomic import all_or_none
from steelyard.datasets import simulate_payments
from steelyard.errors import InputError
from steelyard.tables import open_writer

ROWS = 12_000


def write_demo(folder: Path) -> tuple[Path, Path]:
    """Write a table to learn from and a smaller one of new payments; give their paths."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create the folder {folder}: {error.strerror}. Name another with --folder."
        ) from error
    paths = folder / "payments.csv", folder / "new_payments.csv"
    with all_or_none():
        for seed, (path, rows) in enumerate(zip(paths, (ROWS, ROWS // 2), strict=True)):
            with open_writer(path) as writer:
                writer.write(simulate_payments(rows, seed))
    return paths
