import numpy as np
import pytest

from steelyard.numerics import allotment
from steelyard.numerics.allotment import allot

APART, NESTED = np.eye(2, dtype=bool), np.array([[True, True], [True, False]])


@pytest.mark.parametrize("rounds", [0, 12])
@pytest.mark.parametrize("decimals", [-1, 8])
@pytest.mark.parametrize(
    ("covers", "lengths"),
    [(APART, (28, 28)), (NESTED, (28, 28)), (NESTED, (28, 1)), (APART, (7, 10))],
)
def test_a_working_set_gains_as_much_as_the_whole_programme(
    monkeypatch, covers, lengths, decimals, rounds
):
    rng = np.random.default_rng(0)
    gains, days = rng.normal(5, 20, (1200, 2)).round(decimals), rng.integers(0, 28, 1200)
    periods = [days // length for length in lengths]
    rooms = [np.bincount(at) // share * 1.0 for at, share in zip(periods, (4, 10), strict=True)]

    def total(first_working_set):
        monkeypatch.setattr(allotment, "_FIRST_WORKING_SET", first_working_set)
        groups = allot(gains, np.ones(1200), covers, periods, rooms)
        for covered, at, room in zip(covers, periods, rooms, strict=True):
            assert (np.bincount(at, covered[groups] & (groups >= 0)) <= room).all()
        return gains[np.arange(1200), groups][groups >= 0].sum()

    monkeypatch.setattr(allotment, "_MOST_PRICE_ROUNDS", rounds)  # With none, prices are poor.
    assert total(20) == pytest.approx(total(10_000))
