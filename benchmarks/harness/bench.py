"""What a family's `run(bench)` is handed: it starts measurements and gathers the page."""

import os
import pickle
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from benchmarks.harness.data import Task, read_tasks
from benchmarks.harness.peers import Peer
from benchmarks.harness.worker import Measurement

ROOT = Path(__file__).parents[2]
WORKER = "import sys; from benchmarks.harness.worker import serve; serve(sys.argv[1])"
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",  # What n_jobs=-1 means.
)


@dataclass
class Bench:
    name: str
    scratch: Path
    #: A folder that outlasts the family, for fitted models that the next one needs too.
    models: Path
    data_folder: Path | None
    quick: bool
    threads: int
    seeds: Sequence[int]
    rerun_peers: bool
    only: str = ""
    _blocks: list[str] = field(default_factory=list)
    _peer_versions: dict[str, str] = field(default_factory=dict)

    def tasks(self) -> list[Task]:
        """The real tables; none without `--data`."""
        return read_tasks(self.data_folder) if self.data_folder else []

    def save(self, **arrays: np.ndarray) -> Path:
        """Store arrays once, so that every library is measured on the same ones."""
        folder = Path(mkdtemp(dir=self.scratch))
        for name, array in arrays.items():
            np.save(folder / name, array, allow_pickle=False)
        return folder

    def measure(
        self,
        case: Callable[..., Any],
        data: Path | None = None,
        /,
        *,
        peer: Peer | None = None,
        warm_up: bool | Path = True,
        repeat: bool = True,
        **options: Any,
    ) -> Measurement:
        """Run `case(arrays, clock, **options)` in a fresh process, in the peer's environment.

        It first runs untimed, so that imports and compilation are left out: on a few rows of
        each class, or on the saved arrays that `warm_up` names. A quick case is then repeated,
        and its median time kept.
        """
        exchange = self.scratch / "exchange.pickle"
        exchange.write_bytes(
            pickle.dumps((case, data, warm_up, repeat and not self.quick, options))
        )
        python = peer.python() if peer else sys.executable
        limits = dict.fromkeys(THREAD_LIMITS, str(self.threads))
        command = [str(python), "-c", WORKER, str(exchange)]
        subprocess.run(command, cwd=ROOT, env=os.environ | limits, stdout=sys.stderr, check=True)
        measurement, versions = pickle.loads(exchange.read_bytes())
        if peer:
            name = re.split(r"[^\w.-]", peer.requirements[0])[0].lower()
            self._peer_versions[name] = versions[name]
        shown = [value for value in options.values() if isinstance(value, str | int | float)]
        times = [f"{part} {_cell(seconds)} s" for part, seconds in measurement.seconds.items()]
        print(case.__name__, *shown, f"[{peer.name}]" if peer else "", *times, file=sys.stderr)
        return measurement

    def text(self, markdown: str) -> None:
        self._blocks.append(markdown.strip())

    def table(self, title: str, rows: Sequence[Mapping[str, Any]], note: str = "") -> None:
        """Add a section with a table, whose columns are the rows' keys. No rows, no section."""
        if not rows:
            return
        columns = list(dict.fromkeys(key for row in rows for key in row))
        cells = [[_cell(row.get(column)) for column in columns] for row in rows]
        lines = [
            "| " + " | ".join(line) + " |" for line in (columns, ["---"] * len(columns), *cells)
        ]
        self._blocks += filter(None, [f"## {title}", note.strip(), "\n".join(lines)])

    def page(self, docstring: str | None) -> str:
        """The Markdown page. The first line of the family's docstring is its title."""
        import steelyard  # Not above: the peers' environments import this module too.

        title, _, introduction = (docstring or self.name).strip().partition("\n")
        command = ["python -m benchmarks", self.name]
        if self.data_folder:
            command.append("--data FOLDER")
        if list(self.seeds) != [0]:
            command += ["--seeds", *map(str, self.seeds)]
        if self.rerun_peers:
            command.append("--rerun-peers")
        if self.quick:
            command.append("--quick")
        command.append(f"--threads {self.threads}")
        versions = {"Steelyard": steelyard.__version__, "scikit-learn": version("scikit-learn")}
        libraries = ", ".join(map(" ".join, (versions | self._peer_versions).items()))
        setting = f"Measured by `{' '.join(command)}` on {_hardware()}; {libraries}."
        blocks = [f"# {title.rstrip('.')}", introduction.strip(), *self._blocks, setting]
        return "\n\n".join(filter(None, blocks)) + "\n"


def at_least(measured: float, target: float, unit: str = "x") -> dict[str, str]:
    """The closing cells of a row: `{"Case": ..., **at_least(peer / ours, 10)}`."""
    return _verdict(measured, f"≥ {target:,}", unit, measured >= target)


def at_most(measured: float, target: float, unit: str = "x") -> dict[str, str]:
    return _verdict(measured, f"≤ {target:,}", unit, measured <= target)


def _verdict(measured: float, target: str, unit: str, met: bool) -> dict[str, str]:
    return {
        "Measured": _cell(measured) + unit,
        "Target": target + unit,
        "Met": "yes" if met else "**no**",
    }


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return "" if value is None else str(value).replace("|", r"\|")


def _hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    return f"{os.cpu_count()} cores of {processor}"
