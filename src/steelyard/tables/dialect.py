"""How a text file marks off its cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import Any

from steelyard._support.names import fold
from steelyard.errors import InputError
from steelyard.tables.files import TextFile, scratch_file
from steelyard.tables.layout import HEAD_ROWS
from steelyard.tables.reader import check_width
from steelyard.values.cells import BLANKS

_SNIFF = """
    SELECT Delimiter, Quote, Escape FROM sniff_csv(
        ?, comment = '', all_varchar = true, ignore_errors = true, null_padding = true,
        max_line_size = 20000000)
"""
_QUOTED = r'"(?:[^"]|"")*+"'
# Cells between runs of blanks: single words, or else words with one space between them.
_ALIGNED = (re.compile(rf"{_QUOTED}(?!\S)|\S++"), re.compile(rf"{_QUOTED}(?!\S)|\S++(?: \S++)*+"))
_FIELDS = re.compile(r"(?i)#fields:?\s")
_UNSET = ("-", "(empty)")
_NO_SEPARATOR = re.compile(rf"{_QUOTED}|(?<!\S)[-+]?[\d.]++,[\d.]++(?!\S)")


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    quote: str = '"'
    escaped: bool = False  # Whether a backslash keeps a quote or a separator from acting.
    spaced: bool = False  # Whether spaces come between a separator and a quote.
    aligned: re.Pattern[str] | None = None  # What a cell is, where runs of blanks separate them.
    bare_width: int = 0  # The cells in a row, where some quotes are only text.

    @property
    def is_plain(self) -> bool:
        """Whether Arrow can read it as it is."""
        return not (self.escaped or self.spaced or self.aligned or self.bare_width)

    def records(self, lines: Iterable[str], last: str | None = None) -> Any:
        """The cells of each row; in a plain dialect, a `csv.reader`. `last` is a line to add."""
        if self.bare_width:
            lines = (line for line, _ in _requoted(lines, self.separator, self.bare_width))
        lines = chain(lines, ["\n", last] if last else [])
        if self.aligned:
            return (list(map(_unwrapped, self.aligned.findall(line))) for line in lines)
        if self.escaped:  # Before anything else, as in \N or C:\dir, a backslash is only itself.
            escaped = re.compile(rf"(\\[\\{self.quote}{re.escape(self.separator)}\r\n])|\\")
            lines = (escaped.sub(lambda found: found[1] or "\\\\", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if self.escaped else None,
            skipinitialspace=self.spaced,
        )


def find_dialect(
    head: list[str],
    all_lines: Iterable[str],
    separator: str | None,
    wanted: Collection[str],
    file: str,
) -> Dialect:
    """The dialect that the first lines show. `separator` is the user's word, if there is one."""
    lines = [line.rstrip("\r\n") for line in head[:HEAD_ROWS] if line.strip(BLANKS)]
    if not lines:
        raise InputError(f"{file} is empty. Export the table again.")
    unquoted = "".join(max(lines, key=len).split('"')[::2])
    check_width(max(map(unquoted.count, ",;\t|")) + 1, file)  # Before a slow sniff.
    by_blanks = separator == " " or (separator is None and _only_blanks_separate(lines, wanted))
    if by_blanks and (aligned := _alignment(lines)):
        return Dialect(separator or ",", aligned=aligned)

    sniffed, quote, escape = _sniff(lines, file)
    separator = separator or sniffed
    # An apostrophe that opens a word is no quote, and would swallow the rows after it.
    paired = all(line.count("'") % 2 == 0 for line in lines)
    quote = "'" if quote == "'" and paired else '"'
    spaced = re.search(f"{re.escape(separator)} +{quote}", "".join(head)) is not None
    escaped = escape == "\\" and any("\\" in line for line in lines)
    # Programs that separate with tabs or bars often write text as it is, quotes and all.
    if separator in "\t|" and quote == '"':
        width = mode(line.count(separator) for line in lines) + 1
        if escaped:
            all_lines = (line.replace('\\"', "") for line in all_lines)
        if width > 1 and any(bare for _, bare in _requoted(all_lines, separator, width)):
            return Dialect(separator, spaced=spaced, bare_width=width)
    return Dialect(separator, quote, escaped, spaced)


def _sniff(lines: list[str], file: str) -> tuple[str, str, str]:
    used = {mark for mark in ",;\t|'\\" if any(mark in line for line in lines)}
    if used == {","} and len({re.sub(_QUOTED, "", line).count(",") for line in lines}) == 1:
        return ",", '"', ""  # Loading DuckDB would be a twentieth of a short run.
    import duckdb

    sample = "\n".join(lines) + "\n"
    rows = lines[len(lines) // 2 : -1] or lines
    if all(";" in line or "\t" in line for line in rows):
        sample = re.sub(r"(?<=\d),(?=\d)", ".", sample)  # Decimal commas separate nothing.
    # DuckDB sees only this sample, so no name of the user's is taken for a pattern or a URL.
    with TemporaryDirectory(prefix="steelyard-") as folder:
        path = Path(folder, "sample")
        path.write_text(sample, encoding="utf-8", newline="")
        try:
            with _sniffer().cursor() as database:
                return database.execute(_SNIFF, [str(path)]).fetchall()[0]
        except duckdb.Error:
            raise InputError(
                f"{file} does not look like a table: its first rows share no separator, or a "
                "quote is never closed. Save it as CSV again."
            ) from None


@cache
def _sniffer() -> Any:
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})


def _only_blanks_separate(lines: list[str], wanted: Collection[str]) -> bool:
    one_name = len(lines[0].split()) == 1 and "  " not in lines[-1]
    if one_name or fold(lines[0]) in map(fold, wanted):
        return False  # One column, of values such as `31 Jan 2026`.
    rows = [_NO_SEPARATOR.sub("x", line) for line in lines[len(lines) // 2 :]]
    if 2 * sum(any(mark in row for mark in ",;|") for row in rows) >= len(rows):
        return False
    if any("\t" in line and not re.search(r"\S  +\S", line) for line in lines):
        return False
    return any(re.search(r"\d|  |\S \S+ \S", row) for row in rows)  # Two words may be one name.


def _alignment(lines: list[str]) -> re.Pattern[str] | None:
    """The kind of cell that gives the most lines one width, if it gives nearly all of them one."""
    agreeing = {}
    # With single spaces alone, as R's write.table leaves them, each space separates.
    has_runs = any(re.search(r"\S(?:\s\s|\t)\s*\S", line) for line in lines)
    for cell in _ALIGNED if has_runs else _ALIGNED[:1]:
        widths = [len(cell.findall(line)) for line in lines]
        [(width, count)] = Counter(widths).most_common(1)
        body = widths[widths.index(width) :]  # Titles come before it.
        if width > 1 and count >= 0.9 * len(body) and 2 * count > len(lines):
            agreeing[cell] = count
    return max(agreeing, key=agreeing.__getitem__, default=None)


def _unwrapped(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, cell) else cell


def _requoted(lines: Iterable[str], separator: str, width: int) -> Iterator[tuple[str, bool]]:
    """Each line as CSV would have it, and whether that took quoting a quote that was only text.

    A quote is text in a whole row that is not sound CSV, unless it opens a cell that the next
    line, being no whole row, can continue.
    """
    mark = re.escape(separator)
    cell = rf' *+{_QUOTED} *+|(?! *+")[^{mark}]*+'
    sound = re.compile(rf"(?:(?:{cell}){mark})*+(?:{cell})\s*+")
    opening = re.compile(rf'(?:(?:{cell}){mark})*+ *+"(?:[^"]|"")*+')
    inside = False  # Within a cell of several lines.
    for line, blanks, following in _with_following(lines):
        bare = False
        if inside:
            inside = opening.fullmatch('"' + line) is not None
        elif '"' in line and not sound.fullmatch(line):
            ends = following is None or following.count(separator) == width - 1
            inside = opening.fullmatch(line) is not None
            bare = line.count(separator) == width - 1 and (ends or not inside)
            if bare:
                cells = map(_unwrapped, line.rstrip("\r\n").split(separator))
                line = separator.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"
                inside = False
        yield line, bare
        yield from ((blank, False) for blank in blanks)


def _with_following(lines: Iterable[str]) -> Iterator[tuple[str, list[str], str | None]]:
    """Each line, the empty lines after it, and the line after those."""
    remaining = iter(lines)
    line = next(remaining, "")
    blanks: list[str] = []
    for following in remaining:
        if following.strip("\r\n"):
            yield line, blanks, following
            line, blanks = following, []
        else:
            blanks.append(following)
    yield line, blanks, None


def is_weblog(text: TextFile) -> bool:
    """Whether a `#fields` comment names its columns, as in Zeek's and web servers' logs."""
    comments = takewhile(lambda line: line.startswith("#"), islice(text.lines(), 50))
    return any(map(_FIELDS.match, comments))


def as_tsv(text: TextFile) -> TextFile:
    """Turn to a copy under a plain header. Comments leave empty lines: rows keep their numbers."""
    path, header, separator = scratch_file(text), None, "\t"
    with path.open("w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, delimiter="\t")
        for line in (line.rstrip("\r\n") for line in text.lines()):
            cells: list[str] = []
            if fields := _FIELDS.match(line):
                names = line[fields.end() :].strip()
                # Labels are often appended to Zeek's lines after runs of spaces.
                tabs = "\t|  +" if "  " in names else "\t"
                separator = tabs if "\t" in names else " "
                if names != header:  # Logs that were joined repeat it.
                    cells, header = re.split(separator, names), names
            elif line and not line.startswith("#"):
                cells = ["" if x in _UNSET else x for x in re.split(separator, line)]
            writer.writerow(cells)
    text.path, text.encoding, text.gzipped = path, "utf-8", False
    return text
