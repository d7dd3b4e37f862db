from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController

from steelyard.numerics.threads import _blas, _set_blas, limited_to, serial_blas, thread_count


def limits():
    return [info["num_threads"] for info in ThreadpoolController().select(user_api="blas").info()]


@pytest.fixture
def two_threads():
    before = [library.num_threads for library in _blas().lib_controllers]
    _set_blas([2] * len(before))
    yield limits()
    _set_blas(before)


@pytest.mark.parametrize("hold", [lambda: serial_blas, lambda: limited_to(1)])
def test_limits_are_restored_when_the_first_holder_leaves_first(hold, two_threads):
    first, second = hold(), hold()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert limits() != two_threads
        other.submit(second.__exit__, None, None, None).result()
        assert limits() == two_threads


def test_a_limit_on_jobs_binds_only_its_own_thread(two_threads):
    free = thread_count()
    with limited_to(1), ThreadPoolExecutor(1) as other:
        assert thread_count() == 1
        assert other.submit(thread_count).result() == free
    assert thread_count() == free
