"""Columns that may be spare: those with a repeated name, and those with none."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from steelyard._support.names import fold
from steelyard.errors import listed
from steelyard.tables.cells import FormatReader, without_empty_rows
from steelyard.tables.layout import position_name
from steelyard.values.cells import Cells, as_text


def spare_columns(source: FormatReader, wanted: Collection[str]) -> set[str]:
    """The copies of other columns and the empty nameless ones. Those that stay get a note.

    A wanted column stays whatever it holds: in the file that a model learnt from, it mattered.
    """
    asked = set(map(fold, wanted))
    doubtful = [n for n in (*source.nameless, *source.repeats) if fold(n) not in asked]
    empty = set(doubtful).intersection(source.nameless)
    namesakes: defaultdict[str, list[str]] = defaultdict(list)
    twins = {}  # For each repeat, the earlier namesakes that it has equalled so far.
    for name, original in source.repeats.items():
        if name in doubtful and {name, original} <= set(source.names):
            twins[name] = [original, *namesakes[original]]
        namesakes[original].append(name)
    for cells in source.batches() if empty or twins else ():
        empty = {name for name in empty if not len(without_empty_rows(cells.only([name])))}
        for name, others in twins.items():
            text = as_text(cells.table[name])
            twins[name] = [other for other in others if text.equals(as_text(cells.table[other]))]
        if not (empty or any(twins.values())):
            break

    if unlike := [name for name, others in twins.items() if not others]:
        source.note(
            f"{source.file} has unlike columns under one name, so the later ones are called "
            f"{listed(unlike)}. If the first row is data, pass --no-header."
        )
    # A first column without a name is only the usual place of row names.
    if filled := [
        n for n in source.nameless if n in doubtful and n not in {*empty, position_name(0)}
    ]:
        source.note(f"{source.file} has values under no name, which are read as {listed(filled)}.")
    return empty | {name for name, others in twins.items() if others}


class Narrowed(FormatReader):
    """Some columns of another source."""

    def __init__(self, source: FormatReader, names: list[str]) -> None:
        super().__init__(source.file)
        self._source, self.names = source, names
        self.kinds, self.notes, self.named = source.kinds, source.notes, source.named
        self.separator, self.decimal = source.separator, source.decimal
        self.marked_utf8, self.formats = source.marked_utf8, source.formats

    def batches(self) -> Iterator[Cells]:
        return (cells.only(self.names) for cells in self._source.batches())

    def whole(self) -> list[Cells]:
        return [cells.only(self.names) for cells in self._source.whole()]
