import pytest

from steelyard.numerics.threads import limited_to, run_blocks, thread_count


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_come_back_in_order_and_start_no_threads_of_their_own(threads):
    with limited_to(threads):
        found = run_blocks(lambda start, stop: (start, stop, thread_count()), 95, 10)
        assert thread_count() == threads
    assert found == [(start, min(start + 10, 95), 1) for start in range(0, 95, 10)]


def test_the_first_block_to_fail_is_the_one_reported():
    def fail(start, _):
        if start >= 40:
            raise ValueError(f"at {start}")

    with limited_to(3), pytest.raises(ValueError, match="at 40"):
        run_blocks(fail, 1000, 10)
