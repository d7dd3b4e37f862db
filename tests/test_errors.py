import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pytest

from steelyard import Costs, InputError, SteelyardWarning, decide
from steelyard.errors import ROW, held_warnings, recorded_warnings, warn
from steelyard.numerics.threads import thread_map


def test_an_error_says_what_and_where_without_its_text():
    costs = Costs.binary(positive="bad", fn="amount", fp=1)
    with pytest.raises(InputError, match="in row 2") as caught:
        decide(np.full((2, 2), 0.5), costs, ["bad", "ok"], data=pd.DataFrame({"amount": [1, None]}))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.column, error.row) == ("missing_value", "amount", 2)
    assert str(error) == str(caught.value)


def test_a_row_can_be_named_anew_by_those_who_know_its_place():
    error = InputError(f"'row 1' is wrong in {ROW}.", row=1).within("a.csv")
    assert str(error.at_row(1200)) == "a.csv: 'row 1' is wrong in row 1,200."
    assert str(error.at_row(3, "this row")) == "a.csv: 'row 1' is wrong in this row."


def test_warnings_held_in_one_thread_are_still_issued_in_another():
    filters, both = list(warnings.filters), Barrier(2)

    def hold(text):
        with held_warnings() as held:
            both.wait()
            warn(text, column=text)
            both.wait()
        return [x.column for x in held]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(hold, "ab")) == [["a"], ["b"]]
    assert warnings.filters == filters
    with pytest.warns(SteelyardWarning, match="heard"):
        warn("heard")


def test_the_warnings_of_workers_go_where_their_caller_sends_them():
    both = Barrier(2)
    with held_warnings(), recorded_warnings() as texts:
        thread_map(lambda text: (both.wait(), warn(text)), "ab", workers=2)
    assert sorted(texts) == ["a", "b"]
