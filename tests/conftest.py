import os

# Tests run side by side, and idle OpenMP or BLAS threads that spin would starve them.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
