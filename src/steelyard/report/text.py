"""A result as plain text, for a terminal or a log."""

from itertools import zip_longest

from rich.cells import cell_len

from steelyard._support.inert import inert
from steelyard.report import wording
from steelyard.report.figures import amount, short
from steelyard.report.grid import Grid
from steelyard.report.lines import aligned, wrapped
from steelyard.report.rivals import Contest
from steelyard.report.summary import Result, Summary, resolved, summarise


def as_text(result: Result) -> str:
    """The summary that the commands print, less the warnings.

    Parameters
    ----------
    result : a fitted `AutoCostClassifier`, or what `evaluate` or `compare` returns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> "Saves" in as_text(model)
    True
    """
    summary = summarise(resolved(result))
    parts = [
        summary.title,
        wrapped(" ".join(summary.setting)),
        "\n".join(wrapped(choice, "- ") for choice in summary.choices),
        *map(_contest, summary.contests),
        wrapped(_opening(summary)) + "\n" + wrapped(summary.confidence),
        wrapped(" ".join(summary.verdict)),
        aligned(_figures(summary)),
        *map(_table, summary.tables),
    ]
    for section in summary.levels:
        parts += [wrapped(" ".join([f"{section.title}.", *section.notes]))]
        parts += map(_table, section.tables)
    if summary.levels and summary.periods:  # Periods come unasked, and would fill the screen.
        (grid,) = summary.periods.tables
        bare = [[cell.partition("\n")[0] for cell in row] for row in grid.rows]
        parts += [f"{summary.periods.title}. The report and --json have the intervals."]
        parts += [_table(Grid(grid.head, bare))]
    if summary.importances and summary.promise is None:
        lists = {"Columns that matter": summary.importances, "Members": summary.members}
        parts.append(aligned({name: _leading(shares) for name, shares in lists.items()}))
    return inert("\n\n".join(filter(None, parts)))


def _contest(contest: Contest) -> str:
    lines = f"{contest.headline} {contest.against}", contest.confidence, " ".join(contest.notes)
    return "\n".join([*map(wrapped, filter(None, lines)), "", _table(contest.changes)])


def _opening(summary: Summary) -> str:
    joint = " " if summary.against[0].islower() else ". "
    return summary.headline + joint + summary.against


def _figures(summary: Summary) -> dict[str, str]:
    assessment, promise = summary.assessment, summary.promise
    cost = amount(assessment.cost_per_row)
    figures = {"Cost per row": f"{cost} (95% interval {wording.cost_range(assessment)})"}
    if promise is not None:
        figures["Promised"] = f"{amount(promise.cost_per_row)} ({wording.cost_range(promise)})"
    baseline = amount(assessment.baseline_cost_per_row)
    figures["Baseline"] = f"{baseline} (the best with no model: {assessment.baseline})"
    figures |= {x.name: f"{x.figure} ({x.detail})" for x in wording.tiles(assessment)}
    more = {"Workload": summary.workload, "Stability": summary.stability}
    return figures | {name: text for name, text in more.items() if text}


def _leading(shares: dict[str, float]) -> str:
    return ", ".join(f"{short(name)} {part:.0%}" for name, part in list(shares.items())[:5])


def _table(grid: Grid) -> str:
    rows = [[short(grid.head[0]), *grid.head[1:]]]
    for name, *cells in grid.rows:
        parts = zip_longest([short(name)], *(x.split("\n") for x in cells), fillvalue="")
        rows += map(list, parts)
    full = [row for row in rows if len(row) == len(grid.head)]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]
    widths[0] = max(cell_len(row[0]) for row in rows)
    lines = []
    for name, *cells in rows:
        padded = [" " * (w - cell_len(x)) + x for x, w in zip(cells, widths[1:], strict=False)]
        lines.append("  ".join(["", name + " " * (widths[0] - cell_len(name)), *padded]).rstrip())
    return "\n".join(lines)
