"""The service's memory

The resident memory of `steelyard serve` while it decides a million simulated payments, read after
each tenth. The models are those of [the speed benchmark](service.md), but with `--method logistic`.
"""

import re
import sys
from itertools import islice
from pathlib import Path

from benchmarks.harness import at_most
from benchmarks.service import cases, send, server


def growth(process, port, rows, requests, batch):
    sizes = []
    for _ in range(10):
        bodies = (list(islice(rows, batch)) for _ in range(requests // 10))
        send(port, bodies, 1 if batch > 1 else 16)
        status = Path(f"/proc/{process.pid}/status").read_text()
        sizes.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024)
        print(f"{batch} a request: {sizes[-1]:.1f} MB", file=sys.stderr)
    return {
        "Requests": requests,
        "Rows in each": batch,
        "MB after a fifth": sizes[1],
        "Most MB later": max(sizes[2:]),
        **at_most(max(sizes[2:]) / sizes[1], 1.05),
    }


def run(bench):
    found, total = [], 5000 if bench.quick else 1_000_000
    models = cases(bench.scratch, 5000 if bench.quick else 20_000, "logistic")
    for (name, _, rows, options, _), batch in zip(models, (1, 100), strict=True):
        with server("steelyard", "serve", *options, "--port", 0, pinned=False) as running:
            found.append({"Model": name, **growth(*running, rows, total // batch, batch)})
    bench.table("Growth", found)
