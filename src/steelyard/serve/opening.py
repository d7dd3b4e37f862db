"""From a model file and the command's options to a desk that is warm."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from steelyard.errors import InputError, held_warnings, warn
from steelyard.history.durations import read_duration
from steelyard.history.online import OnlineAggregator
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.scoring import Scorer
from steelyard.serve.backfill import prepare_store, read_seed
from steelyard.serve.idempotency import Answers
from steelyard.serve.openapi import example_row
from steelyard.serve.service import DecisionService
from steelyard.serve.store import Store
from steelyard.tables import ReadOptions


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
def open_desk(settings: Settings) -> Iterator[DecisionService]:
    """The store is touched only once all else has been checked."""
    seconds, has_unit = read_duration(settings.remember, "--remember")
    if not (seconds and has_unit):
        raise InputError(
            f"--remember needs a length and a unit, such as 1d, not {settings.remember!r}."
        )
    path = settings.store or settings.model.with_name(f"{settings.model.stem}.store.sqlite")
    scorer = _scorer(settings, path.exists() and path.stat().st_size > 0)
    checksum = sha256(settings.model.read_bytes()).hexdigest()
    recipe, id_column = scorer.model.recipe_, settings.id_column
    options = scorer.reading(settings.reading)
    history = settings.history
    seed = read_seed(scorer.model, recipe, history, options, id_column) if recipe else None
    with ExitStack() as stack:
        store = answers = None
        if recipe or id_column or scorer.policy.has_periods or settings.store:
            store = stack.enter_context(closing(Store(path)))
            answers = Answers(store, id_column, seconds) if id_column else None
        if store and recipe:
            if seed is None and store.fact("clock") is None:  # No model has kept events in it.
                scorer.model._check_history(None)
            with store.transaction():
                prepare_store(store, recipe, seed)
        del seed
        if (recipe or scorer.policy.has_periods) and not id_column:
            warn("Without --id COL, a request that is sent again counts again.")
        desk = DecisionService(scorer, checksum, store, answers)
        _warm(desk)
        yield desk


def _scorer(settings: Settings, has_store: bool) -> Scorer:
    history = settings.history or ("none" if has_store else None)
    scorer = Scorer.from_file(settings.model, settings.costs, settings.capacity, True, history)
    scorer.policy.needed_cuts()
    for limit in scorer.policy.limits:
        if limit.amount and not (limit.is_share or limit.period):
            warn(f"The capacity {limit} limits each request. For a day's, give {limit}/day.")
    return scorer


def _warm(desk: DecisionService) -> None:
    """Load and compile all that a request can need, with rows that are kept nowhere."""
    row, decider = example_row(desk), desk.decider
    [row] = desk.inputs.aligned([row])
    with held_warnings():
        for rows in (1, 2, 300):
            desk.rehearse(frame := desk.inputs.frame([row] * rows), reasons=int(rows < 3))
        decider.watch(frame).changes()
    if recipe := decider.model.recipe_:
        memory, events = OnlineAggregator(recipe), recipe.log.read_row(row)
        memory.measure(events)
        memory.remove(events)
