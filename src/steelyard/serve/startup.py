"""From a model file and the command's options to a service that is warm."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from steelyard.errors import InputError, held_warnings, warn
from steelyard.history.online import OnlineAggregator
from steelyard.history.timeline import read_duration
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.scoring import ScoringRun
from steelyard.serve.backfill import Seed, open_event_store, read_seed
from steelyard.serve.idempotency import Answers
from steelyard.serve.openapi import example_row
from steelyard.serve.quotas import Quotas
from steelyard.serve.served_model import ServedModel
from steelyard.serve.service import DecisionService
from steelyard.serve.sqlite import SQLiteStore
from steelyard.serve.store import Store, StoreError
from steelyard.tables import ReadOptions

_ENDING = ".store.sqlite"


@dataclass(frozen=True)
class Settings:
    """What `steelyard serve` was given, other than where to listen."""

    model: Path
    store: Path | None = None
    id_column: str | None = None
    remember: str = "1d"
    history: str | None = None
    capacity: Any = None
    costs: CostRequest = field(default_factory=CostRequest)
    reading: ReadOptions = field(default_factory=ReadOptions)


@contextmanager
def open_service(settings: Settings) -> Iterator[DecisionService]:
    """The store is touched only once all else has been checked."""
    remembered, id_column = _seconds(settings.remember, "--remember"), settings.id_column
    served, seed = _load(settings.model, settings)
    has_state = served.log or served.predictor.policy.has_periods
    with ExitStack() as stack:
        store = answers = None
        if has_state or id_column or settings.store:
            path = settings.store or _default_store(settings.model, served)
            if seed is None and not path.exists():
                served.predictor.check_history(None)
            store = stack.enter_context(SQLiteStore.held(path))
            answers = Answers(store, id_column, remembered) if id_column else None
            _attach(served, store, seed)
        del seed
        if has_state and not id_column:
            warn("Without --id COL, a request that is sent again counts again.")
        yield DecisionService(served, store, answers)


def _seconds(text: str, option: str) -> float:
    seconds, has_unit = read_duration(text, option)
    if not (seconds and has_unit):
        raise InputError(f"{option} needs a length and a unit, such as 1d, not {text!r}.")
    return seconds


def _load(path: Path, settings: Settings) -> tuple[ServedModel, Seed | None]:
    """All that needs no store."""
    history = settings.history or "none"
    run = ScoringRun.from_file(path, settings.costs, settings.capacity, True, history)
    run.policy.needed_cuts()
    for limit in run.policy.limits:
        if limit.amount and not (limit.is_share or limit.period):
            warn(f"The capacity {limit} limits each request. For a day's, give {limit}/day.")
    checksum = sha256(path.read_bytes()).hexdigest()
    served = ServedModel(run.predictor, checksum, run.predictor.needed, settings.id_column)
    _warm(served)
    options = run.reading(settings.reading)
    return served, read_seed(run.model, settings.history, options, settings.id_column)


def _warm(served: ServedModel) -> None:
    """Load and compile all that a request can need, with rows that are kept nowhere."""
    [row] = served.inputs.aligned([example_row(served)])
    with held_warnings():
        for count in (1, 2, 300):
            served.dry_run([row] * count, reasons=int(count < 3))
        served.predictor.watch(served.inputs.frame([row] * count)).changes()
        if spec := served.predictor.model.recipe_:
            memory, events = OnlineAggregator(spec), spec.log.read_row(row)
            memory.measure(events)
            memory.remove(events)


def _attach(served: ServedModel, store: Store, seed: Seed | None) -> None:
    model = served.predictor.model
    if model.recipe_:
        if seed is None and "clock" not in store.facts:  # No model has kept events in it.
            served.predictor.check_history(None)
        served.history = open_event_store(store, model.recipe_, seed)
    if served.predictor.policy.has_periods:
        served.quotas = Quotas(served.predictor, store)
    with store.transaction():
        store.facts["inputs"] = list(served.inputs.kinds)


def _default_store(model: Path, served: ServedModel) -> Path:
    """Named after the model. A model under a new name must not spend the day's limit again."""
    path = model.with_name(model.stem + _ENDING)
    for other in () if path.exists() else sorted(model.parent.glob(f"*{_ENDING}")):
        if _may_be_for(other, set(served.inputs.kinds)):
            raise InputError(
                f"{other} may hold the history, ids and counts of this service under an earlier "
                f"model. To go on with it, give --store {other}; to start afresh, --store {path}."
            )
    return path


def _may_be_for(path: Path, columns: set[str]) -> bool:
    """Whether the store's last model shared most of these columns, or nothing says."""
    with suppress(StoreError), closing(SQLiteStore(path)) as store:
        if store.version > 1:
            with store.transaction(write=False):
                theirs = set(store.facts.get("inputs", ()))
            return 2 * len(theirs & columns) > min(len(theirs), len(columns))
    return True
