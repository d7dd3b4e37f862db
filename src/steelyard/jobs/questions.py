"""The columns about which a fit or an evaluation is asked: an incumbent, and breakdowns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from steelyard.errors import InputError
from steelyard.estimator.runner import Runner
from steelyard.jobs.incumbent import RuleColumn
from steelyard.jobs.source import Source
from steelyard.jobs.survey import Survey, survey
from steelyard.tables import Labels


@dataclass(frozen=True)
class EvaluationOptions:
    """Names of columns, as the user gave them."""

    incumbent: str | None = None
    by: Sequence[str] = ()

    def spelled_in(self, source: Source) -> "EvaluationOptions":
        found = EvaluationOptions(
            None if self.incumbent is None else source.column(self.incumbent),
            list(dict.fromkeys(map(source.column, self.by))),
        )
        if source.target in (found.incumbent, *found.by):
            role = "--incumbent" if found.incumbent == source.target else "--by"
            raise InputError(
                f"{source.target!r} is the target, so it cannot also be given to {role}."
            )
        return found

    def surveyed(
        self,
        runner: Runner,
        source: Source,
        labels: Labels,
        actions: Any,
        classes: Sequence[Any] = (),
    ) -> "Answerable":
        """Reads the columns once, so that a fault in them is found before the long work."""
        own = self.spelled_in(source)
        names = list(dict.fromkeys(filter(None, [own.incumbent, *own.by])))
        found = dict(zip(names, survey(runner, source, labels, names), strict=True))
        with source.naming():
            reading = (
                RuleColumn.of(found[own.incumbent], classes or list(labels.counts), actions)
                if own.incumbent
                else None
            )
        return Answerable(reading, [found[name] for name in own.by])


@dataclass(frozen=True, eq=False)
class Answerable:
    """What those columns hold."""

    incumbent: RuleColumn | None = None
    by: Sequence[Survey] = ()

    @property
    def surveys(self) -> list[Survey]:
        return [*([self.incumbent.survey] if self.incumbent else []), *self.by]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(x.name for x in self.surveys))


NO_QUESTIONS, NOTHING_ASKED = EvaluationOptions(), Answerable()
