"""Write the demo's tables."""

from pathlib import Path

import pandas as pd

from steelyard._support.atomic import all_or_none
from steelyard.datasets import simulate_card_log, simulate_payments
from steelyard.errors import InputError
from steelyard.tables.writers import open_writer

ROWS = 12_000
_DAYS, _NEW_DAYS = 120, 28


def write_demo(folder: Path) -> list[Path]:
    """Write a table to learn from and a smaller one of new payments; give their paths."""
    payments, new = simulate_payments(ROWS, 0), simulate_payments(ROWS // 2, 1)
    return _write(folder, {"payments.csv": payments, "new_payments.csv": new})


def write_demo_log(folder: Path) -> list[Path]:
    """The same for a log, whose new payments are those of its last weeks."""
    log = simulate_card_log(5 * ROWS, days=_DAYS + _NEW_DAYS)
    is_new = log["time"] >= log["time"].min().normalize() + pd.Timedelta(days=_DAYS)
    return _write(folder, {"log.csv": log[~is_new], "new.csv": log[is_new]})


def _write(folder: Path, tables: dict[str, pd.DataFrame]) -> list[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create the folder {folder}: {error.strerror}. Name another with --folder."
        ) from error
    with all_or_none():
        for name, rows in tables.items():
            with open_writer(folder / name) as writer:
                writer.write(rows)
    return [folder / name for name in tables]
