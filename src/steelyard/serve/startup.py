"""From a model file and the command's options to a service that is warm."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from steelyard.errors import InputError, errors_within, held_warnings, listed, warn
from steelyard.history.online import OnlineAggregator
from steelyard.history.timeline import read_duration
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.scoring import ScoringRun, load_model
from steelyard.serve.backfill import open_event_store, read_seed
from steelyard.serve.idempotency import Answers
from steelyard.serve.openapi import example_row
from steelyard.serve.quotas import Quotas
from steelyard.serve.records import Records
from steelyard.serve.served_model import ServedModel
from steelyard.serve.service import DecisionService
from steelyard.serve.sqlite import SQLiteStore
from steelyard.serve.store import Store, StoreError
from steelyard.serve.transfer import held_store, is_url
from steelyard.tables import ReadOptions

_ENDING = ".store.sqlite"


@dataclass(frozen=True)
class Settings:
    """What `steelyard serve` was given, other than where to listen."""

    model: Path
    store: str | Path | None = None
    id_column: str | None = None
    remember: str = "1d"
    history: str | None = None
    capacity: Any = None
    costs: CostRequest = field(default_factory=CostRequest)
    reading: ReadOptions = field(default_factory=ReadOptions)
    record: str | None = None
    shadow: Path | None = None
    audit: float | None = None


@contextmanager
def open_service(settings: Settings) -> Iterator[DecisionService]:
    """The store is touched only once all else has been checked."""
    remembered, id_column = _seconds(settings.remember, "--remember"), settings.id_column
    if settings.record:
        _seconds(settings.record, "--record")
    served = _load(settings.model, settings)
    shadow = _load_shadow(settings.shadow, settings, served) if settings.shadow else None
    has_state = served.has_state or (shadow and shadow.has_state)
    with ExitStack() as stack:
        store = answers = records = None
        if has_state or id_column or settings.store or settings.record:
            location = settings.store or _default_store(settings.model, served)
            if not (settings.history or is_url(location) or Path(location).exists()):
                for model in filter(None, [served, shadow]):
                    model.predictor.check_history(None)
            store = stack.enter_context(held_store(location))
            answers = Answers(store, id_column, remembered) if id_column else None
            records = Records(store) if settings.record else None
        _attach(served, store, settings)
        if shadow:
            _attach(shadow, store, settings, is_shadow=True)
        if (has_state or records) and not id_column:
            warn("Without --id COL, a request that is sent again counts again.")
        yield DecisionService(served, shadow, store, answers, records)


def reload_models(
    service: DecisionService, settings: Settings, submit: Callable[..., Future[None]]
) -> Iterator[str]:
    """Take each model's file anew, or keep the model that is serving. Gives what to tell the log.

    The files are read and warmed in this thread. `submit` is for the service's own.
    """

    def switch(new: ServedModel) -> None:
        if service.sent_columns:
            new.inputs.aligned([dict.fromkeys(service.sent_columns)])
        _attach(new, service.store, settings)
        if service.shadow and _difference(service.shadow, new):
            service.shadow = None
        service.model = new
        service.metrics.switch_to(new)

    def switch_shadow(new: ServedModel) -> None:
        _attach(new, service.store, settings, is_shadow=True)
        service.shadow = new

    for path in filter(None, [settings.model, settings.shadow]):
        try:
            with held_warnings() as held:
                if path is settings.model:
                    submit(switch, _load(path, settings)).result()
                else:
                    submit(switch_shadow, _load_shadow(path, settings, service.model)).result()
        except Exception as error:
            service.metrics.reloads.labels("refused").inc()
            cause = error if isinstance(error, InputError) else type(error).__name__
            yield f"{path} was not loaded, and the old model goes on: {cause}"
        else:
            service.metrics.reloads.labels("loaded").inc()
            yield from map(str, held)
            yield f"Loaded {path}."


def _seconds(text: str, option: str) -> float:
    seconds, has_unit = read_duration(text, option)
    if not (seconds and has_unit):
        raise InputError(f"{option} needs a length and a unit, such as 1d, not {text!r}.")
    return seconds


def _load(path: Path, settings: Settings) -> ServedModel:
    """All that needs no store."""
    history = settings.history or "none"
    model = load_model(path)
    costs, capacity = settings.costs.for_model(model), settings.capacity
    run = ScoringRun(model, costs, capacity, audit=settings.audit, options=settings.reading)
    if model.recipe_ or not settings.shadow:  # Or the history may be meant for the other model.
        run.predictor.check_history(history)
    run.policy.required_thresholds()
    served = ServedModel(run.predictor, sha256(path.read_bytes()).hexdigest(), settings.id_column)
    for limit in served.request_limits:
        warn(f"The capacity {limit} limits each request. For a day's, give {limit}/day.")
    _warm(served)
    served.seed = read_seed(model, history, run.options, settings.id_column)
    return served


def _load_shadow(path: Path, settings: Settings, served: ServedModel) -> ServedModel:
    with errors_within("For --shadow"):
        shadow = _load(path, settings)
    if difference := _difference(shadow, served):
        raise InputError(
            f"The --shadow model cannot be compared with the one in use: {difference}."
        )
    if shadow.log and not settings.id_column:
        raise InputError("A --shadow model with history needs --id, so that events count once.")
    if not settings.record:
        warn("Without --record, only /metrics shows how often the --shadow model differs.")
    return shadow


def _difference(shadow: ServedModel, served: ServedModel) -> str | None:
    theirs, ours = (x.predictor.policy.pricing.costs for x in (shadow, served))
    for what, one, other in (
        ("classes", theirs.labels, ours.labels),
        ("decisions", theirs.decisions, ours.decisions),
    ):
        if set(map(str, one)) != set(map(str, other)):
            return f"its {what} are {listed(one)}, not {listed(other)}"
    return None


def _warm(served: ServedModel) -> None:
    """Load and compile all that a request can need, with rows that are kept nowhere."""
    [row] = served.inputs.aligned([example_row(served)])
    with held_warnings():
        for count in (1, 2, 300):
            served.dry_run([row] * count, reasons=int(count < 3))
        served.predictor.drift(served.inputs.frame([row] * count)).changes()
        if spec := served.predictor.model.recipe_:
            events = spec.log.read_row(row)
            memory = OnlineAggregator(spec, events)
            memory.measure(events)
            memory.remove(events)


def _attach(
    served: ServedModel, store: Store | None, settings: Settings, is_shadow: bool = False
) -> None:
    """Give a model its state. A challenger counts its places apart."""
    if store is None:
        if served.has_state:
            raise InputError("This model needs a store, and the service has none. Restart it.")
        return
    model = served.predictor.model
    if model.recipe_:
        if not settings.history and "clock" not in store.facts:  # No model has kept events in it.
            served.predictor.check_history(None)
        served.history = open_event_store(store, model.recipe_, served.seed, bool(settings.history))
        served.seed = None
    if served.predictor.policy.has_periods:
        served.quotas = Quotas(served.predictor, store, "shadow:" if is_shadow else "")
    if not is_shadow:
        with store.transaction():
            store.facts["inputs"] = list(served.inputs.kinds)
            if settings.record:
                seconds = _seconds(settings.record, "--record")
                label_time = served.log.outcomes.arrival if served.log else None
                Records(store).set_up(seconds, model.target_name_ or "label", label_time)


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
