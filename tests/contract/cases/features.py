import pandas as pd

from steelyard.features import TableEncoder

ESTIMATORS = [TableEncoder(), TableEncoder(scale="quantile")]
EXPECTED_FAILURES = {}

_WRITTEN = pd.DataFrame(
    {
        "time": ["08:15", "14:05:31", "11:30 PM", None],
        "waited": ["1 days 02:00:00", "0:05:00", "36:00:00", "0:00:30"],
        "day": ["31/01/26", "03/04/26", "15/12/25", "01/01/26"],
        "price": ["1.234,5", "1.234", "7", "-"],
    }
)
FITTED = {
    "written-cells": (
        lambda: TableEncoder().fit(_WRITTEN),
        lambda: {"plain": _WRITTEN, "in doubt": _WRITTEN[1:2]},
    )
}
