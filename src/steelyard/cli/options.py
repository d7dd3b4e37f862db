"""Options that several commands share, and how their text is read."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard.errors import InputError
from steelyard.values.roles import ColumnRoles

if TYPE_CHECKING:
    from steelyard.jobs.costs import CostRequest
    from steelyard.jobs.labelled import EvaluationOptions
    from steelyard.tables import ReadOptions

COSTS, ROWS, SEARCH, READING = "Costs", "Rows and columns", "The search", "Reading the table"
LIMITS, LOGS = "Limits", "Event logs"
COMPARISONS, OUTPUT = "Comparisons and breakdowns", "Output"
#: As `--help` shows them, after the options that have no group.
_PANELS = (COSTS, LIMITS, ROWS, LOGS, COMPARISONS, SEARCH, OUTPUT, READING)


def option(name: str, metavar: str | None, text: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(
        *name.split(),
        metavar=metavar or " ",
        help=text,
        rich_help_panel=panel,
        show_default=False,
        **more,
    )


Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="CSV, Parquet, xlsx, a database's file or URL, or - for standard input.",
    ),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by fit.")]
Target = Annotated[str, option("--target", "COL", "The column of labels: a name or a position.")]
Report = Annotated[
    Path | None, option("--report", "PAGE.html", "Also write a report page.", OUTPUT)
]
Json = Annotated[bool, option("--json", None, "Print the result as one JSON object.", OUTPUT)]
Seed = Annotated[
    int, option("--seed", "N", "One seed, one result. Default: 0.", min=0, max=2**32 - 1)
]
Capacity = Annotated[
    list[str] | None,
    option(
        "--capacity",
        "LIMIT",
        "Flag at most so many rows: 10%, 50, 100/day, review=100/day. Repeatable.",
        LIMITS,
    ),
]
Audit = Annotated[
    str | None,
    option("--audit", "2%", "Mark this random share of rows, to follow up in any case.", OUTPUT),
]
InOrder = Annotated[
    bool,
    option("--in-order", None, "Decide each row as it comes, as a live system must.", LIMITS),
]
DefaultDecision = Annotated[
    str | None,
    option(
        "--default-decision",
        "NAME",
        "The label or action for rows that are not flagged. Default: the commonest class's.",
        LIMITS,
    ),
]
History = Annotated[
    str | None,
    option("--history", "DATA", "The log before these rows, or none for a cold start.", LOGS),
]
Cluster = Annotated[
    str | None, option("--cluster", "ADDRESS", "Work on a Dask cluster; 'local' starts one.")
]
KnownTarget = Annotated[
    str | None, option("--target", "COL", "The column of labels. Default: as in fit.", ROWS)
]
KnownGroup = Annotated[
    str | None, option("--group", "COL", "Groups for the interval. Default: as in fit.", ROWS)
]


@dataclass
class QuestionFlags:
    incumbent: Annotated[
        str | None,
        option("--incumbent", "COL", "Today's decisions or score, to compare with.", COMPARISONS),
    ] = None
    by: Annotated[
        list[str] | None,
        option(
            "--by", "COL", "Figures by level, or by band: age:25,40,60. Repeatable.", COMPARISONS
        ),
    ] = None
    reference: Annotated[
        list[str] | None,
        option(
            "--reference", "COL=LEVEL", "The level that --by compares the others with.", COMPARISONS
        ),
    ] = None

    def questions(self) -> "EvaluationOptions":
        from steelyard.jobs.labelled import EvaluationOptions

        return EvaluationOptions(self.incumbent, self.by, self.reference)


@dataclass
class CostFlags:
    positive: Annotated[
        list[str] | None,
        option("--positive", "LABEL", "A label to catch. Repeatable. Default: the rarer.", COSTS),
    ] = None
    fn: Annotated[
        str | None,
        option("--fn", "CELL", "Cost of a miss: a number, a column or a formula.", COSTS),
    ] = None
    fp: Annotated[str | None, option("--fp", "CELL", "Cost of a false alarm.", COSTS)] = None
    tp: Annotated[str | None, option("--tp", "CELL", "Cost of a catch. Default: 0.", COSTS)] = None
    tn: Annotated[
        str | None, option("--tn", "CELL", "Cost of rightly passing a row. Default: 0.", COSTS)
    ] = None
    costs: Annotated[
        Path | None,
        option("--costs", "FILE", "A table of costs: classes by labels or actions.", COSTS),
    ] = None

    def request(self, reading: "ReadFlags") -> "CostRequest":
        from steelyard.jobs.costs import CostRequest

        cells = self.fn, self.fp, self.tp, self.tn
        return CostRequest(tuple(self.positive or ()), *cells, self.costs, reading.decimal)


@dataclass
class RequirementFlags:
    min_recall: Annotated[
        str | None, option("--min-recall", "90%", "Flag at least this share of positives.", LIMITS)
    ] = None
    min_precision: Annotated[
        str | None, option("--min-precision", "50%", "At least so many flags are right.", LIMITS)
    ] = None
    max_fpr: Annotated[
        str | None, option("--max-fpr", "1%", "Flag at most this share of negatives.", LIMITS)
    ] = None
    confidence: Annotated[
        str | None,
        option("--confidence", "90%", "How surely those hold on new rows. Default: 90%.", LIMITS),
    ] = None

    def settings(self) -> dict[str, float | None]:
        given = {name: text for name, text in vars(self).items() if text is not None}
        if list(given) == ["confidence"]:
            raise InputError("--confidence needs --min-recall, --min-precision or --max-fpr.")
        return {name: read_share(x, "--" + name.replace("_", "-")) for name, x in given.items()}


@dataclass
class RowFlags:
    drop: Annotated[
        list[str] | None,
        option("--drop", "COL", "Not a feature; it can still be a cost. Repeatable.", ROWS),
    ] = None
    group: Annotated[
        str | None, option("--group", "COL", "Rows with the same value share a fold.", ROWS)
    ] = None
    time: Annotated[
        str | None,
        option("--time", "COL", "The time column, or none. Default: look for one.", ROWS),
    ] = None
    recurring: Annotated[
        list[str] | None,
        option("--recurring", "COL", "Its ids will return in new rows. Repeatable.", ROWS),
    ] = None
    text: Annotated[
        list[str] | None,
        option("--text", "COL", "Free text, if that is not found by itself. Repeatable.", ROWS),
    ] = None
    keep: Annotated[
        list[str] | None,
        option("--keep", "COL", "A feature, whatever the checks find. Repeatable.", ROWS),
    ] = None

    def roles(self, log: "LogFlags | None" = None, incumbent: str | None = None) -> ColumnRoles:
        """Each option is the role of its name. Groups and the current rule are no features."""
        given = dataclasses.asdict(self) | (dataclasses.asdict(log) if log else {})
        group = given.pop("group")
        unused = [*(self.drop or ()), None if group in (self.keep or ()) else group, incumbent]
        given["drop"] = list(dict.fromkeys(filter(None, unused)))
        given["time"] = False if (self.time or "").casefold() == "none" else self.time
        return ColumnRoles(**given)


@dataclass
class LogFlags:
    entities: Annotated[
        list[str] | None,
        option("--entity", "COL", "Learn from each card's or machine's past. Repeatable.", LOGS),
    ] = None
    label_delay: Annotated[
        str | None, option("--label-delay", "7d", "How long until a row's label is known.", LOGS)
    ] = None
    label_time: Annotated[
        str | None, option("--label-time", "COL", "Or: when each label became known.", LOGS)
    ] = None


@dataclass
class ReadFlags:
    table: Annotated[str | None, option("--table", "NAME", "A database's table.", READING)] = None
    query: Annotated[
        str | None, option("--query", "SQL", "A SELECT, on a database or over files.", READING)
    ] = None
    sheet: Annotated[str | None, option("--sheet", "NAME", "A workbook's sheet.", READING)] = None
    separator: Annotated[
        str | None, option("--separator", "CHAR", "What separates cells, or 'tab'.", READING)
    ] = None
    encoding: Annotated[
        str | None, option("--encoding", "NAME", "Such as utf-8, gbk or cp1251.", READING)
    ] = None
    header: Annotated[
        bool | None,
        option("--header/--no-header", None, "Whether the first row holds names.", READING),
    ] = None
    decimal: Annotated[
        str | None, option("--decimal", "point|comma", "The decimal mark.", READING)
    ] = None
    date_order: Annotated[
        str | None, option("--date-order", "dmy|mdy", "How to read 03/04/2026.", READING)
    ] = None
    missing: Annotated[
        list[str] | None,
        option("--missing", "WORD", "Another word for a missing value. Repeatable.", READING),
    ] = None
    category: Annotated[
        list[str] | None,
        option("--category", "COL", "Read this column as categories. Repeatable.", READING),
    ] = None

    def options(self) -> "ReadOptions":
        from steelyard.tables import ReadOptions

        given = dataclasses.asdict(self)
        missing, categories = given.pop("missing") or (), given.pop("category") or ()
        return ReadOptions(**given, missing=tuple(missing), categories=tuple(categories))


@dataclass
class LogReadFlags(ReadFlags):
    """For the commands that take a history."""

    history_table: Annotated[
        str | None, option("--history-table", "NAME", "As --table, for --history.", LOGS)
    ] = None
    history_query: Annotated[
        str | None, option("--history-query", "SQL", "As --query, for --history.", LOGS)
    ] = None

    def check_history(self, history: str | None) -> None:
        if history is None and (self.history_table or self.history_query):
            raise InputError("--history-table and --history-query need --history, the database.")


def _place_in_help(parameter: inspect.Parameter) -> int:
    (declared,) = getattr(parameter.annotation, "__metadata__", [None])
    panel = getattr(declared, "rich_help_panel", None)
    return _PANELS.index(panel) if panel in _PANELS else -1


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as an option of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flat = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        flat += inspect.signature(group).parameters.values()
    flat.sort(key=_place_in_help)

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        built = {
            name: group(
                **{field.name: given.pop(field.name) for field in dataclasses.fields(group)}
            )
            for name, group in groups.items()
        }
        command(**given, **built)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    gathered.__signature__ = signature  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered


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


def read_directions(increasing: list[str], decreasing: list[str]) -> dict[str, int] | None:
    for name in increasing:
        if name in decreasing:
            raise InputError(f"Column {name!r} cannot be both increasing and decreasing.")
    return (dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)) or None


def read_capacity(texts: list[str] | None) -> Any:
    from steelyard.decisions.limits import as_capacity, read_limits

    try:
        return as_capacity(read_limits(texts))
    except InputError as error:
        raise error.within("--capacity") from None
