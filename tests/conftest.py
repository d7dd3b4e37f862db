import os

import pytest
from postgres import programs, running_postgres

# Tests run side by side, and idle OpenMP or BLAS threads that spin would starve them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture(scope="session")
def postgres():
    """A server that a test may stop, if it starts it again."""
    if programs() is None:
        (pytest.fail if os.environ.get("STEELYARD_NEEDS_POSTGRES") else pytest.skip)(
            "PostgreSQL is not installed"
        )
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """That of an empty database."""
    return postgres.new_database()
