"""Where the table starts among the first rows of a file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from steelyard._support.names import fold
from steelyard.errors import InputError, listed
from steelyard.tables.reader import check_width
from steelyard.values.cells import BLANKS, MARKED_FORMULA
from steelyard.values.numbers import FIGURE_WORDS

HEAD_ROWS = 200
_MOST_CAPTIONS = 3
_FIGURE = re.compile(r"[-+−(]?[$€£¥]? ?[.,]?\d[\d.,:/ \xa0'TZeE+-]*[%$€£)]?")
_FRACTION = re.compile(r"-?\d*[.,]\d+")


@dataclass(frozen=True)
class Layout:
    start: int  # Index of the first data row.
    width: int  # Cells in a row, those of empty columns included.
    columns: dict[int, str]  # Position -> name, for the columns that count.
    named: bool
    nameless: tuple[str, ...] = ()  # Columns under an empty cell of the header.
    notes: tuple[str, ...] = ()


def position_name(position: int) -> str:
    return f"column_{position + 1}"


def find_layout(
    head: Sequence[Sequence[str]], wanted: Collection[str], header: bool | None, file: str
) -> Layout:
    """Find the header among title lines. `wanted` are column names that the caller expects."""
    check_width(max(map(len, head), default=0), file)
    rows = [[cell.strip(BLANKS) for cell in row] for row in head]
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        raise InputError(f"{file} is empty. Export the table again.")
    lengths = Counter(len(rows[index]) for index in used if len(rows[index]) > 1)
    width = max(lengths, key=lambda length: (lengths[length], length), default=1)
    if len(used) > 2 and any(rows[used[0]][width:]) and used[1] > used[0] + 1:
        del used[0]  # A title of more words than the table has columns, set off by an empty row.
    top = None if header is False else _header_row(rows, used, wanted, header is True)
    if top is None:
        start = next((index for index in used if not _is_title(rows[index], width)), used[0])
        filled = [p for row in rows[start:] for p, cell in enumerate(row) if cell]
        last = max(filled + [p for p in range(max(filled), width) if position_name(p) in wanted])
        return Layout(start, width, dict(enumerate(_numbered(min(last + 1, width), wanted))), False)

    body = [row for row in rows[top + 1 :] if any(row)]
    if not body:
        raise InputError(f"{file} has a header but no rows. Export the table again.")
    names = [re.sub(MARKED_FORMULA, r"\1", name) for name in rows[top]]
    notes = []
    if _lacks_row_names(names, body):
        names, width = ["", *names], len(names) + 1
        notes.append(
            f"{file}: the header has one name fewer than the rows have cells, so each row's first "
            "cell is taken for its name, as R writes it."
        )
    if any(names[width:]) or any(any(row[len(names) : width]) for row in body):
        width = len(names)  # More than a trailing separator: the rows that differ get refused.
    columns = {p: name or position_name(p) for p, name in enumerate(names[:width])}
    nameless = tuple(columns[p] for p in columns if not names[p] and columns[p] not in names)
    ruled = len(body) > 1 and re.fullmatch(r"[-=+:]{4,}", "".join(rows[top + 1])) is not None
    start = top + 1 + ruled
    captions = _count_captions(rows[start:])
    for row in range(start, start + captions):
        shown = listed([cell[:20] for cell in rows[row] if cell], 3)
        notes.append(f"{file}: row {row + 1} ({shown}) describes the columns and was left out.")
    return Layout(start + captions, width, columns, True, nameless, tuple(notes))


def _lacks_row_names(names: list[str], body: list[list[str]]) -> bool:
    if len(body) < 2 or any(len(row) != len(names) + 1 for row in body) or not names[0]:
        return False
    return any(row[-1] for row in body) and len({row[0] for row in body} - {""}) == len(body)


def _count_captions(rows: list[list[str]]) -> int:
    """How many rows under a header hold units, questions or types, and no data."""
    if any(map(_FIGURE.fullmatch, rows[0])):
        return 0
    body = rows[_MOST_CAPTIONS:] if len(rows) > 2 * _MOST_CAPTIONS else rows[1:]
    columns = [_below(body, -1, position) for position in range(min(len(rows[0]), 500))]
    values = [[cell for cell in cells if cell.lower() not in FIGURE_WORDS] for cells in columns]
    are_figures = [bool(cells) and all(map(_FIGURE.fullmatch, cells)) for cells in values]

    def is_caption(row: list[str]) -> bool:
        cells = enumerate(row[: len(values)])
        words = {at: cell for at, cell in cells if cell.lower() not in FIGURE_WORDS}
        if any(_FIGURE.fullmatch(cell) or cell in values[at] for at, cell in words.items()):
            return False
        # One word above figures may be a slip in a row of data, unless the row has nothing else.
        above_figures = sum(are_figures[at] for at in words)
        return above_figures > 1 or (above_figures == len(words) == 1 and len(row) > 1)

    return sum(1 for _ in takewhile(is_caption, rows[: len(rows) - len(body)]))


def _is_title(row: list[str], width: int) -> bool:
    alone = not any(row[1:]) and not _FIGURE.fullmatch(row[0])
    return alone and (len(row) < width or width > 2)


def _numbered(count: int, wanted: Collection[str]) -> list[str]:
    """Names by position. A file of just a model's columns has no place left for the target."""
    if len(set(wanted)) == count and all(re.fullmatch(r"column_\d+", name) for name in wanted):
        return sorted(set(wanted), key=lambda name: (len(name), name))
    return list(map(position_name, range(count)))


def _header_row(
    rows: list[list[str]], used: list[int], wanted: Collection[str], certain: bool
) -> int | None:
    filled = {index: sum(map(bool, rows[index])) for index in used}
    typical = sorted(filled.values())[len(used) * 3 // 4]
    wide = [index for index in used if 2 * filled[index] > typical]
    keys = {fold(name) for name in wanted if not _FIGURE.fullmatch(name)}
    if keys:
        matches = {i: len(keys.intersection(map(fold, rows[i]))) for i in wide[:30]}
        best = max(matches, key=lambda index: (matches[index], filled[index] >= typical))
        if matches[best] and not _recurs(rows, best):
            return best
    wordy = []
    for index in wide[:30]:
        if any(map(_FIGURE.fullmatch, rows[index])):
            break
        wordy.append(index)
    if wordy:
        # Only a fuller row displaces the first: titles and group names leave cells empty.
        all_words = len(wordy) == len(wide[:30]) and filled[wordy[0]] >= typical - 1
        best = wordy[0] if all_words else max(wordy, key=filled.__getitem__)
        return best if certain or _tops_figures(rows, best) or not _recurs(rows, best) else None
    first = next((index for index in wide if len(rows[index]) >= typical), wide[0])
    counting = [cell for cell in rows[first] if cell] == [str(n) for n in range(filled[first])]
    # Years may be names, but fractions are data, even beside a stray word.
    named = _tops_figures(rows, first) and sum(map(bool, map(_FRACTION.fullmatch, rows[first]))) < 2
    return first if certain or (counting and typical > 3) or named else None


def _below(rows: list[list[str]], index: int, position: int) -> list[str]:
    return [row[position] for row in rows[index + 1 :] if position < len(row) and row[position]]


def _recurs(rows: list[list[str]], index: int) -> bool:
    """Whether the row's cells come again in their columns, as values do and names do not."""
    others = [row for row in rows[index + 1 :] if row != rows[index]]
    again = [cell in _below(others, -1, p) for p, cell in enumerate(rows[index][:100]) if cell]
    return 2 * sum(again) >= len(again)


def _tops_figures(rows: list[list[str]], index: int) -> bool:
    """Whether a word in this row stands above a column of numbers or dates."""
    for position, cell in enumerate(rows[index]):
        if cell.lower() not in FIGURE_WORDS and not any(map(str.isdigit, cell[:1])):
            below = [c for c in _below(rows, index, position) if c.lower() not in FIGURE_WORDS]
            if below and not _FIGURE.fullmatch(cell) and all(map(_FIGURE.fullmatch, below)):
                return True
    return False
