from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from steelyard.estimator.wrapping import seeded
from steelyard.sampling import SMOTE, Plan, TomekLinks
from support import blobs, each_sampler, payments

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


def new_values(rare, dtype):
    X = np.array([*[rare[0]] * 1002, *rare], dtype=dtype)[:, None]
    rows, _ = SMOTE(k_neighbors=1, random_state=0).fit_resample(X, np.repeat([0, 1], [1002, 2]))
    assert rows.dtype == dtype
    return rows[len(X) :, 0]


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (10, 20, np.uint8),
        (-128, 127, np.int8),
        (2**62 + 1, 2**62 + 9, np.int64),
        (-(2**63), 2**63 - 1, np.int64),
        (2**64 - 9, 2**64 - 1, np.uint64),
        (0.25, 0.5, np.float32),
        (0.25, 0.5, np.float16),
    ],
)
def test_new_values_lie_between_their_parents(low, high, dtype):
    values = new_values([low, high], dtype).tolist()
    assert low <= min(values) < max(values) <= high
    assert np.mean([(value - low) / (high - low) for value in values]) == pytest.approx(
        0.5, abs=0.04
    )


def test_integers_are_rounded_and_not_truncated():
    assert new_values([0, 1], np.int64).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, np.array, sparse.csr_matrix])
def test_one_hot_columns_keep_exactly_one_set(dtype, container):
    X = container(np.eye(3, dtype=dtype)[np.arange(106) % 3])
    rows, _ = SMOTE(random_state=0).fit_resample(X, np.repeat([0, 1], [100, 6]))
    assert type(rows) is type(X)
    assert (np.asarray(rows.toarray() if sparse.issparse(X) else rows).sum(axis=1) == 1).all()


def test_halfway_between_indicators_still_sets_one():
    plan = Plan(np.array([0, 1]), np.array([1, 0]), np.array([0.5, 0.5]))
    assert plan.apply(np.eye(2, dtype=int)).tolist() == [[1, 0], [0, 1]]


@each_sampler
def test_pandas_types_and_index_follow_the_rows(sampler):
    X, y = payments(200)
    X = X.assign(
        count=X["age"].astype("Int16"),
        arrow=X["age"].astype("float32[pyarrow]"),
        grade=pd.Categorical(np.arange(200) % 3, ordered=True),
        zoned=X["when"].dt.tz_localize("UTC"),
        price=[Decimal(number) / 4 for number in range(200)],
        note=pd.Series(["a", None] * 100, dtype=object),
        empty=np.nan,
    ).set_axis([f"row {number // 2}" for number in range(200)])
    y, before = pd.Series(y, X.index, "category", "status"), X.copy()
    sampler = seeded(sampler, 0)
    rows, labels = sampler.fit_resample(X, y)

    plan = sampler.plan_
    pd.testing.assert_series_equal(rows.dtypes, X.dtypes)
    sources, expected = X.iloc[plan.source], y.iloc[plan.source]
    if plan.synthetic.any() or len(set(plan.source)) < len(plan):
        sources, expected = sources.reset_index(drop=True), expected.reset_index(drop=True)
    pd.testing.assert_series_equal(labels, expected)
    pd.testing.assert_index_equal(rows.index, labels.index)
    pd.testing.assert_frame_equal(rows[~plan.synthetic], sources[~plan.synthetic])
    pd.testing.assert_frame_equal(X, before)


def test_numbers_are_mixed_and_the_rest_comes_from_the_nearer_parent():
    X, y = payments(300)
    X["count"] = X["age"].astype("Int16")
    sampler = SMOTE(random_state=0)
    rows, _ = sampler.fit_resample(X, y)
    plan = sampler.plan_
    source, partner = (X.iloc[at].reset_index() for at in (plan.source, plan.partner))
    nearer = source.where(pd.Series(plan.fraction <= 0.5), partner, axis=0)
    for name in ("channel", "abroad", "when"):
        assert rows[name].tolist() == nearer[name].tolist()
    for name in ("amount", "age"):
        mixed = source[name] * (1 - plan.fraction) + partner[name] * plan.fraction
        np.testing.assert_allclose(rows[name], mixed.fillna(nearer[name]))
    np.testing.assert_array_equal(rows["count"].astype(float), rows["age"].round())
    assert 0 < rows["age"][plan.synthetic].isna().mean() < 0.3


@each_sampler
def test_polars_gives_what_pandas_gives(sampler):
    X, y = payments(200)
    X = X.assign(count=X["age"].astype("UInt8"), risk=X["risk"].astype("float32"))
    frame = pl.from_pandas(X).with_columns(pl.col("channel").cast(pl.Categorical))
    sampler = seeded(sampler, 0)
    rows, labels = sampler.fit_resample(frame, pl.Series("status", y.tolist()))
    expected, expected_labels = sampler.fit_resample(X, y)
    assert rows.schema == frame.schema
    assert rows.rows() == pl.from_pandas(expected).rows()
    assert (labels.name, labels.to_list()) == ("status", expected_labels.tolist())


@each_sampler
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
def test_sparse_gives_what_dense_gives(sampler, container):
    X = np.maximum(np.random.default_rng(0).normal(size=(120, 20)), 0)
    y = np.repeat([0, 1], [95, 25])
    sampler = seeded(sampler, 0)
    if hasattr(sampler, "voting"):  # Its default depends on the container.
        sampler.voting = "soft"
    rows, _ = sampler.fit_resample(container(X), y)
    assert type(rows) is (sparse.csr_matrix if container is sparse.coo_matrix else container)
    np.testing.assert_allclose(rows.toarray(), sampler.fit_resample(X, y)[0])


def test_a_wide_sparse_matrix_is_never_made_dense():
    X = sparse.eye_array(60, 5_000_000, format="csr")
    rows, _ = SMOTE(random_state=0).fit_resample(X, np.repeat([0, 1], [50, 10]))
    np.testing.assert_allclose(rows.sum(axis=1), np.ones(100))


@pytest.mark.parametrize("container", [list, lambda rows: np.array(rows, dtype=object)])
def test_rows_of_python_objects_keep_their_types(container):
    X = container([[number / 2, number * 10, "ab"[number % 2]] for number in range(30)])
    rows, labels = SMOTE(random_state=0).fit_resample(X, ["no"] * 22 + ["yes"] * 8)
    assert (type(rows), labels) == (type(X), ["no"] * 22 + ["yes"] * 22)
    assert {tuple(map(type, row)) for row in rows} == {(float, int, str)}
    assert any(row[1] % 10 for row in rows)


def test_categories_count_in_the_distance_but_their_spelling_does_not():
    X = pd.DataFrame({"town": ["Lyon", "Oslo", "Pisa"] * 20, "size": 1.0})
    X["shop"] = X["town"].str[::-1]
    plan = SMOTE(k_neighbors=3).fit(X, np.repeat([0, 1], [48, 12])).plan_
    assert (plan.source % 3 == plan.partner % 3).all()


def test_a_frame_with_booleans_has_the_neighbours_of_its_array():
    X, y = blobs(200, 60, shift=0.5)
    frame = pd.DataFrame(X * 5).assign(flag=np.arange(260) % 3 == 0).rename(columns=str)
    kept = TomekLinks().fit(frame, y).sample_indices_
    np.testing.assert_array_equal(kept, TomekLinks().fit(frame.to_numpy(float), y).sample_indices_)


def test_category_codes_in_an_array_are_not_mixed():
    plan = Plan(np.array([0, 0]), np.array([1, 1]), np.array([0.25, 0.75]))
    rows = plan.apply(np.array([[0.0, 0], [4, 4]]), categorical=np.array([False, True]))
    assert rows.tolist() == [[1, 0], [3, 4]]
