"""Options that several commands share, and how their text is read."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from steelyard.errors import InputError, errors_within
from steelyard.tables import ReadOptions
from steelyard.values.roles import ColumnRoles

if TYPE_CHECKING:
    from steelyard.jobs.costs import CostRequest
    from steelyard.jobs.labelled import EvaluationOptions

COSTS, ROWS, SEARCH, READING = "Costs", "Rows and columns", "The search", "Reading the table"
LIMITS, LOGS = "Limits", "Event logs"
COMPARISONS, OUTPUT = "Comparisons and breakdowns", "Output"
#: As `--help` shows them, after the options that have no group.
PANELS = (COSTS, LIMITS, ROWS, LOGS, COMPARISONS, SEARCH, OUTPUT, READING)

#: The values of an option that can be repeated.
Words = list[str] | None


def option(
    usage: str, text: str, panel: str | None = None, default: Any = None, **more: Any
) -> Any:
    """`usage` is as in `--seed N`. With `...` for its default, the option must be given."""
    names = [word for word in usage.split() if word.startswith("-")]
    metavar = " " if usage.endswith(names[-1]) else usage.split()[-1]
    return typer.Option(
        default,
        *names,
        metavar=metavar,
        help=text,
        rich_help_panel=panel,
        show_default=False,
        **more,
    )


def output_option(metavar: str, text: str) -> Any:
    return option(f"--output -o {metavar}", text, default=...)


DATA = typer.Argument(
    metavar="DATA", help="CSV, Parquet, xlsx, a database's file or URL, or - for standard input."
)
MODEL = typer.Argument(metavar="MODEL", help="A file written by fit.")
TARGET = option("--target COL", "The column of labels: a name or a position.", default=...)
JSON = option("--json", "Print the result as one JSON object.", OUTPUT, False)
SEED = option("--seed N", "One seed, one result. Default: 0.", default=0, min=0, max=2**32 - 1)
CLUSTER = option("--cluster ADDRESS", "Work on a Dask cluster; 'local' starts one.")
AUDIT = option("--audit 2%", "Mark this random share of rows, to follow up in any case.", OUTPUT)
IN_ORDER = option(
    "--in-order", "Decide each row as it comes, as a live system must.", LIMITS, False
)
CAPACITY = option(
    "--capacity LIMIT",
    "Flag at most so many rows: 10%, 50, 100/day, review=100/day. Repeatable.",
    LIMITS,
)


@dataclass
class ComparisonFlags:
    incumbent: str | None = option(
        "--incumbent COL", "Today's decisions or score, to compare with.", COMPARISONS
    )
    by: Words = option(
        "--by COL", "Figures by level, or by band: age:25,40,60. Repeatable.", COMPARISONS
    )
    reference: Words = option(
        "--reference COL=LEVEL", "The level that --by compares the others with.", COMPARISONS
    )

    def options(self) -> "EvaluationOptions":
        from steelyard.jobs.labelled import EvaluationOptions

        return EvaluationOptions(**vars(self))


@dataclass
class CostFlags:
    positive: Words = option(
        "--positive LABEL", "A label to catch. Repeatable. Default: the rarer.", COSTS
    )
    fn: str | None = option("--fn CELL", "Cost of a miss: a number, a column or a formula.", COSTS)
    fp: str | None = option("--fp CELL", "Cost of a false alarm.", COSTS)
    tp: str | None = option("--tp CELL", "Cost of a catch. Default: 0.", COSTS)
    tn: str | None = option("--tn CELL", "Cost of rightly passing a row. Default: 0.", COSTS)
    costs: Path | None = option(
        "--costs FILE", "A table of costs: classes by labels or actions.", COSTS
    )

    def __post_init__(self) -> None:
        self.request(None)  # Refuses a slip before the slow imports.

    def request(self, reading: "ReadFlags | None") -> "CostRequest":
        from steelyard.jobs.costs import CostRequest

        positive, cells = tuple(self.positive or ()), (self.fn, self.fp, self.tp, self.tn)
        return CostRequest(positive, *cells, self.costs, reading.decimal if reading else None)


@dataclass
class DecisionFlags:
    """What a fitted model's decisions must keep to."""

    capacity: Words = CAPACITY
    default_decision: str | None = option(
        "--default-decision NAME",
        "The label or action for rows that are not flagged. Default: the commonest class's.",
        LIMITS,
    )
    min_recall: str | None = option(
        "--min-recall 90%", "Flag at least this share of positives.", LIMITS
    )
    min_precision: str | None = option(
        "--min-precision 50%", "At least so many flags are right.", LIMITS
    )
    max_fpr: str | None = option("--max-fpr 1%", "Flag at most this share of negatives.", LIMITS)
    confidence: str | None = option(
        "--confidence 90%", "How surely those hold on new rows. Default: 90%.", LIMITS
    )
    audit: str | None = AUDIT

    def parameters(self) -> dict[str, Any]:
        if self.confidence and not (self.min_recall or self.min_precision or self.max_fpr):
            raise InputError("--confidence needs --min-recall, --min-precision or --max-fpr.")
        return _parameters(self) | {"capacity": read_capacity(self.capacity)}


@dataclass
class SearchFlags:
    method: str = option(
        "--method NAME", "One learner, such as logistic, not the blend.", SEARCH, "auto"
    )
    budget: float | None = option("--budget SECONDS", "About how long to search.", SEARCH)
    increasing: Words = option(
        "--increasing COL", "More of it never lowers the risk. Repeatable.", SEARCH
    )
    decreasing: Words = option(
        "--decreasing COL", "More of it never raises the risk. Repeatable.", SEARCH
    )
    novelty: str | None = option(
        "--novelty LABEL", "Also flag rows that are unlike this normal class.", SEARCH
    )
    novelty_action: str | None = option(
        "--novelty-action ACTION", "What those rows get. Default: least regret.", SEARCH
    )
    alarm_budget: str | None = option(
        "--alarm-budget 2%", "Normal rows that --novelty may flag. Default: 2%.", SEARCH
    )

    def parameters(self) -> dict[str, Any]:
        given = _parameters(self)
        for name in ("alarm_budget", "novelty_action"):
            if name in given and self.novelty is None:
                raise InputError(
                    f"{_flag(name)} needs --novelty LABEL, which names the normal class."
                )
        up, down = given.pop("increasing", ()), given.pop("decreasing", ())
        if both := [name for name in up if name in down]:
            raise InputError(f"Column {both[0]!r} cannot be both increasing and decreasing.")
        return given | {"monotone": (dict.fromkeys(up, 1) | dict.fromkeys(down, -1)) or None}


def _parameters(flags: Any) -> dict[str, Any]:
    """The options that were given, as the model's parameters. A usage such as `2%` is a share's."""
    shares = {x.name for x in dataclasses.fields(flags) if "%" in getattr(x.default, "metavar", "")}
    given = {name: x for name, x in vars(flags).items() if x is not None}
    return {name: read_share(x, _flag(name)) if name in shares else x for name, x in given.items()}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass
class RowFlags:
    drop: Words = option("--drop COL", "Not a feature; it can still be a cost. Repeatable.", ROWS)
    group: str | None = option("--group COL", "Rows with the same value share a fold.", ROWS)
    time: str | None = option(
        "--time COL", "The time column, or none. Default: look for one.", ROWS
    )
    recurring: Words = option(
        "--recurring COL", "Its ids will return in new rows. Repeatable.", ROWS
    )
    text: Words = option(
        "--text COL", "Free text, if that is not found by itself. Repeatable.", ROWS
    )
    keep: Words = option("--keep COL", "A feature, whatever the checks find. Repeatable.", ROWS)

    def parameters(self) -> dict[str, Any]:
        """Each option is the role of its name. Groups are no features."""
        given = dataclasses.asdict(self)
        group = given.pop("group")
        unused = [*(self.drop or ()), None if group in (self.keep or ()) else group]
        given["drop"] = list(dict.fromkeys(filter(None, unused)))
        given["time"] = False if (self.time or "").casefold() == "none" else self.time
        return ColumnRoles(**given).parameters()


@dataclass
class LogRowFlags(RowFlags):
    entities: Words = option(
        "--entity COL", "Learn from each card's or machine's past. Repeatable.", LOGS
    )
    label_delay: str | None = option(
        "--label-delay 7d", "How long until a row's label is known.", LOGS
    )
    label_time: str | None = option("--label-time COL", "Or: when each label became known.", LOGS)


@dataclass
class ReadFlags:
    table: str | None = option("--table NAME", "A database's table.", READING)
    query: str | None = option("--query SQL", "A SELECT, on a database or over files.", READING)
    sheet: str | None = option("--sheet NAME", "A workbook's sheet.", READING)
    separator: str | None = option("--separator CHAR", "What separates cells, or 'tab'.", READING)
    encoding: str | None = option("--encoding NAME", "Such as utf-8, gbk or cp1251.", READING)
    header: bool | None = option(
        "--header/--no-header", "Whether the first row holds names.", READING
    )
    decimal: str | None = option("--decimal point|comma", "The decimal mark.", READING)
    date_order: str | None = option("--date-order dmy|mdy", "How to read 03/04/2026.", READING)
    missing: Words = option(
        "--missing WORD", "Another word for a missing value. Repeatable.", READING
    )
    categories: Words = option(
        "--category COL", "Read this column as categories. Repeatable.", READING
    )

    def __post_init__(self) -> None:
        self.options()  # Refuses a slip before the slow imports.

    def options(self) -> ReadOptions:
        return ReadOptions(**{name: x for name, x in vars(self).items() if name != "history"})


@dataclass
class HistoryReadFlags(ReadFlags):
    history: str | None = option(
        "--history DATA", "The log before these rows, or none for a cold start.", LOGS
    )
    history_table: str | None = option("--history-table NAME", "As --table, for --history.", LOGS)
    history_query: str | None = option("--history-query SQL", "As --query, for --history.", LOGS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.history is None and (self.history_table or self.history_query):
            raise InputError("--history-table and --history-query need --history, the database.")


def read_share(text: str | None, name: str) -> float | None:
    """`2%` or `0.02`, with a point or a comma."""
    if text is None:
        return None
    number = text.strip().replace(",", ".")
    try:
        share = float(number[:-1]) / 100 if number.endswith("%") else float(number)
    except ValueError:
        share = -1.0
    if not 0 <= share <= 1:
        raise InputError(f"{name} {text!r} is not a share. Write it as 2% or 0.02, up to 100%.")
    return share


def read_capacity(texts: Words) -> Any:
    if texts is None:
        return None
    from steelyard.decisions.limits import as_capacity, read_limits

    with errors_within("--capacity"):
        return as_capacity(read_limits(texts))
