"""The `resample` command."""

from typing import Annotated

from steelyard.cli.console import note, say
from steelyard.cli.options import ROWS, CostFlags, Data, ReadFlags, Seed, Target, option, read_share

Method = Annotated[
    str,
    option("--method", "NAME", "A sampler, such as smote or random-under. A wrong name lists all."),
]
Output = Annotated[str, option("--output -o", "OUT", "The table to write; - for standard output.")]
Ratio = Annotated[
    str | None, option("--ratio", "50%", "Rare rows to common ones afterwards. Default: 100%.")
]
Neighbours = Annotated[int | None, option("--neighbours", "N", "How many neighbours to use.")]
Drop = Annotated[
    list[str] | None,
    option("--drop", "COL", "Not in distances and never mixed, but written. Repeatable.", ROWS),
]
Scale = Annotated[
    bool,
    option(
        "--scale/--no-scale",
        None,
        "Measure distances in each column's standard deviations (the default) or in its units.",
        ROWS,
    ),
]


def resample(
    data: Data,
    *,
    target: Target,
    method: Method,
    output: Output,
    costs: CostFlags,
    reading: ReadFlags,
    ratio: Ratio = None,
    neighbours: Neighbours = None,
    drop: Drop = None,
    scale: Scale = True,
    seed: Seed = 0,
) -> None:
    """Write a resampled copy of a table of training rows, with where each row comes from."""
    from steelyard.jobs.resample import resample_file

    result = resample_file(
        data,
        output,
        target=target,
        method=method,
        reading=reading.options(),
        costs=costs.request(reading),
        ratio=None if ratio is None else read_share(ratio, "--ratio"),
        neighbours=neighbours,
        drop=drop or (),
        scale=scale,
        seed=seed,
    )
    tell, place = (note, "standard output") if output == "-" else (say, output)
    tell(f"Wrote {sum(result.after.values()):,} rows to {place}, {result.synthetic:,} synthetic.")
    for label, count in result.before.items():
        tell(f"  {label}: {count:,} -> {result.after[label]:,}")
    tell(
        "This table is for training only: test on rows that were split off before resampling.\n"
        "Leave source_row, partner_row, fraction and synthetic out of the features."
    )
