"""Write the demo's tables."""

from pathlib import Path

import pandas as pd

from steelyard._support.atomic import all_or_none
from steelyard.datasets import simulate_card_log, simulate_payments
from steelyard.errors import InputError
from steelyard.tables.writers import open_writer

ROWS = 12_000
_DAYS, _NEW_DAYS = 120, 28


def write_demo(folder: Path, as_log: bool) -> list[Path]:
    """Write a table to learn from and a smaller one of new payments; give their paths."""
    if as_log:
        log = simulate_card_log(5 * ROWS, days=_DAYS + _NEW_DAYS)
        is_new = log["time"] >= log["time"].min().normalize() + pd.Timedelta(days=_DAYS)
        tables = {"log.csv": log[~is_new], "new.csv": log[is_new]}
    else:
        payments, new = simulate_payments(ROWS, 0), simulate_payments(ROWS // 2, 1)
        tables = {"payments.csv": payments, "new_payments.csv": new}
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
