"""python -m benchmarks [NAME ...] [--data FOLDER] [--quick] [--write]"""

import argparse
import pkgutil
import sys
import traceback
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Bench

HERE = Path(__file__).parent
PAGES = HERE.parent / "docs" / "benchmarks"


def families() -> list[str]:
    modules = pkgutil.iter_modules([str(HERE)])
    return [m.name for m in modules if not m.ispkg and not m.name.startswith("_")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(families())}")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="real tables, with tasks.json")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--write", action="store_true", help="save docs/benchmarks/NAME.md")
    parser.add_argument("--threads", type=int, default=2, help="for every library (default: 2)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="the suite's fold seeds")
    parser.add_argument("--rerun-peers", action="store_true", help="the suite's, not peers.csv")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the cases of breadth to run")
    options = parser.parse_args()
    for name in set(options.names).difference(families()):
        parser.error(f"no benchmark is called {name!r}; choose from {', '.join(families())}")
    if options.data and not (options.data / "tasks.json").is_file():
        parser.error(f"{options.data} holds no tasks.json")
    if (options.quick or options.only) and options.write:
        parser.error("figures from --quick or --only are not for the docs; leave out --write")
    return options


def run_family(name: str, options: argparse.Namespace, models: Path) -> None:
    family = import_module(f"benchmarks.{name}")
    with TemporaryDirectory(prefix="steelyard-benchmark-") as scratch:
        settings = (options.quick, options.threads, options.seeds, options.rerun_peers)
        bench = Bench(name, Path(scratch), models, options.data, *settings, options.only)
        try:
            family.run(bench)
        finally:  # What was measured before a failure is still worth seeing.
            page = bench.page(family.__doc__)
            print(page, flush=True)
    if options.write:
        PAGES.mkdir(parents=True, exist_ok=True)
        (PAGES / f"{name}.md").write_text(page, encoding="utf-8")


def main() -> int:
    options = parse_options()
    status = 0
    with TemporaryDirectory(prefix="steelyard-models-") as models:
        for name in options.names or families():
            try:
                run_family(name, options, Path(models))
            except Exception:
                traceback.print_exc()
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
