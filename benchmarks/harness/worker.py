"""One measurement. It runs in a fresh process, under Steelyard's interpreter or a peer's."""

import gc
import pickle
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]

MOST_RUNS = 7
SECONDS_FOR_REPEATS = 2.0
WARM_UP_ROWS, WARM_UP_LEAST = 500, 50


@dataclass
class Measurement:
    """What a case returned and, by the name of each timed part, what it took."""

    seconds: dict[str, float] = field(default_factory=dict)
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    #: The most that the whole process held.
    peak_mb: dict[str, float] = field(default_factory=dict)
    #: The same, less what it held when the part began: libraries and input.
    extra_mb: dict[str, float] = field(default_factory=dict)
    value: Any = None


class Clock:
    """Times the parts of a case: `with clock("fit"): ...`."""

    def __init__(self) -> None:
        self.reading = Measurement()

    @contextmanager
    def __call__(self, part: str = "fit") -> Iterator[None]:
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        held = _megabytes("VmRSS")
        start, cpu_start = time.perf_counter(), time.process_time()
        yield
        self.reading.seconds[part] = time.perf_counter() - start
        self.reading.cpu_seconds[part] = time.process_time() - cpu_start
        self.reading.peak_mb[part] = _megabytes("VmHWM")
        self.reading.extra_mb[part] = max(0.0, self.reading.peak_mb[part] - held)


def _megabytes(key: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{key}:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def _load(folder: Path | None) -> Arrays:
    return {file.stem: np.load(file) for file in folder.glob("*.npy")} if folder else {}


def _few_rows(data: Arrays) -> Arrays:
    """A small table, still imbalanced. Arrays named `*_test` go with `y_test`, others with `y`."""
    few = dict(data)
    for target in {"y", "y_test"}.intersection(data):
        y = data[target]
        classes = [np.flatnonzero(y == label) for label in np.unique(y)]
        firsts = [own[: max(WARM_UP_LEAST, WARM_UP_ROWS * len(own) // len(y))] for own in classes]
        rows = np.sort(np.concatenate(firsts))
        for name, array in data.items():
            if name.endswith("_test") == (target == "y_test") and array.shape[:1] == y.shape:
                few[name] = array[rows]
    return few


def _measure(
    case: Callable[..., Any],
    folder: Path | None,
    warm_up: bool | Path,
    repeat: bool,
    options: dict[str, Any],
) -> Measurement:
    def run(data: Arrays) -> Measurement:
        clock = Clock()
        clock.reading.value = case(data, clock, **options)
        return clock.reading

    data = _load(folder)
    if isinstance(warm_up, Path):
        run(_load(warm_up))
    elif warm_up and "y" in data:
        run(_few_rows(data))
    deadline = time.perf_counter() + SECONDS_FOR_REPEATS
    runs = [run(data)]
    while repeat and len(runs) < MOST_RUNS and time.perf_counter() < deadline:
        runs.append(run(data))
    # Memory is the first run's: later ones reuse what the allocator kept.
    first = runs[0]
    for part in first.seconds:
        first.seconds[part] = statistics.median(r.seconds[part] for r in runs)
        first.cpu_seconds[part] = statistics.median(r.cpu_seconds[part] for r in runs)
    return first


def serve(exchange: str) -> None:
    """Replace the request in the file with its measurement and the installed versions."""
    measurement = _measure(*pickle.loads(Path(exchange).read_bytes()))
    versions = {found.name.lower().replace("_", "-"): found.version for found in distributions()}
    Path(exchange).write_bytes(pickle.dumps((measurement, versions)))
