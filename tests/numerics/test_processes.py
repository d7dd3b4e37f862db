"""Threads and forks as programs use them, each in an interpreter of its own."""

import os
import subprocess
import sys
from threading import Barrier

import pytest
import sklearn

from steelyard.numerics.threads import background, limited_to, thread_map

AFTER_THE_MAIN_THREAD = """
import threading
from steelyard.numerics.threads import thread_map

def late():
    threading.main_thread().join()
    print(thread_map(abs, [-1, -2, -3], workers=2))

thread_map(abs, [-1, -2], workers=2)
threading.Thread(target=late).start()
"""
IN_A_FORKED_CHILD = """
import os, signal
import numpy as np
from steelyard import AutoCostClassifier
from steelyard.auto.search.learners import boosting
from steelyard.numerics.threads import limited_to

boosting._CELLS_WORTH_THREADS = 0
X = np.random.default_rng(0).normal(size=(300, 4))

def fit():
    with limited_to(2):
        model = AutoCostClassifier(method="boosting", random_state=0).fit(X, X[:, 0] > 1)
    return model.predict_proba(X)

first = fit()
if not os.fork():
    signal.alarm(60)
    print(np.allclose(fit(), first), flush=True)
    os._exit(0)
os.wait()
"""


def printed_by(program):
    settings = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=settings, check=True
    )
    return done.stdout.strip()


def test_work_goes_on_after_the_main_thread_has_ended():
    assert printed_by(AFTER_THE_MAIN_THREAD) == "[1, 2, 3]"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_fit_after_its_parent():
    assert printed_by(IN_A_FORKED_CHILD) == "True"


@pytest.mark.parametrize("threads", [1, 2])
def test_background_work_keeps_its_order_and_its_errors(threads):
    done = []
    with limited_to(threads), background() as submit:
        for number in range(20):
            submit(done.append, number)
        with pytest.raises(ZeroDivisionError):
            submit(divmod, 1, 0).result()
    assert done == list(range(20))


def test_workers_have_their_callers_scikit_learn_settings():
    both = Barrier(2)

    def setting(_):
        both.wait()
        return sklearn.get_config()["transform_output"]

    with sklearn.config_context(transform_output="pandas"):
        assert thread_map(setting, range(2), workers=2) == ["pandas"] * 2
    assert thread_map(setting, range(2), workers=2) == ["default"] * 2
