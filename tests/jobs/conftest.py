import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs
from steelyard.jobs.large import fit_large
from support import payments


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    """Make a few thousand rows a large table."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("steelyard.jobs.sample.MOST_ROWS", 2_000)
        patch.setattr("steelyard.decisions.allocation._RUN", 1_000)
        patch.setattr("steelyard.tables.reader._BATCH_CELLS", 18_000)
        patch.setattr("steelyard.tables.delimited._BLOCK_BYTES", 30_000)
        yield


@pytest.fixture(scope="module")
def rows():
    X, y = payments(6_000)
    return X.assign(abroad=np.where(X["abroad"], "yes", "no"), label=pd.array(y, dtype="str"))


@pytest.fixture(scope="module")
def folder(rows, tmp_path_factory):
    """The rows as Parquet files of unequal sizes."""
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(np.split(np.arange(len(rows)), [700, 700, 2_500, 3_000, 4_600])):
        rows.iloc[part].to_parquet(folder / f"part.{number}.parquet", index=False)
    return folder


@pytest.fixture(scope="module")
def unfitted():
    costs = Costs.binary("fraud", fn="amount", fp=10)
    return lambda: AutoCostClassifier(costs, method="logistic", random_state=0)


@pytest.fixture(scope="module")
def model(unfitted, folder, small_limits):
    with pytest.warns(UserWarning, match="The table is large"):
        return fit_large(unfitted(), folder, "label")
