"""Which reader a file needs, and which of its columns count. Its content decides, not its name."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path

from steelyard._support.names import fold
from steelyard.errors import InputError, listed
from steelyard.tables.arff import Arff
from steelyard.tables.delimited import Delimited
from steelyard.tables.dialect import as_tsv, is_weblog
from steelyard.tables.files import TextFile, first_bytes
from steelyard.tables.jsonlines import JsonLines
from steelyard.tables.layout import position_name
from steelyard.tables.libsvm import Libsvm
from steelyard.tables.options import ReadOptions
from steelyard.tables.parquet import Parquet
from steelyard.tables.reader import FormatReader, without_empty_rows
from steelyard.tables.statsfile import StatsFile
from steelyard.tables.workbook import Workbook
from steelyard.values.cells import as_text

_PAIRS = r"([^\s:,;|]++\s++)?(qid:\d++\s++)?(\d++:[^\s:,;|]++\s*+)++(#.*)?"
_LIBSVM_LINE = re.compile(rf"{_PAIRS}|[-+]?[\d.]+")  # A row of zeros has only its label.
_STATS_SIGNATURES = {
    "SPSS": rb"\$FL[23]",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
}


def open_reader(
    paths: list[Path],
    file: str,
    options: ReadOptions,
    wanted: Collection[str],
    numbers: Collection[str],
) -> FormatReader:
    """`wanted` names columns that the caller expects; they point to the sheet and the header.

    `numbers` are those of them that it expects to be numbers.
    """
    starts = list(map(first_bytes, paths))
    others = [path for path, start in zip(paths, starts, strict=True) if start[:4] != b"PAR1"]
    if not others:
        return Parquet(paths, file)
    if len(paths) > 1:
        raise InputError(
            f"{file} stands for {len(paths)} files, and {others[0]} is not Parquet. Name one file, "
            "or a pattern such as 'folder/*.parquet'."
        )
    if starts[0].startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Workbook(paths[0], file, options, wanted, zipped=starts[0].startswith(b"PK"))
    for program, start in _STATS_SIGNATURES.items():
        if re.match(start, starts[0]):
            return StatsFile(paths[0], file, program, options.encoding, numbers)

    text = TextFile(paths[0], file, options.encoding)
    source = _text_source(text, options, wanted)
    if text.note:
        source.note(text.note)
    return source


def _text_source(text: TextFile, options: ReadOptions, wanted: Collection[str]) -> FormatReader:
    if is_weblog(text):
        return Delimited(as_tsv(text), replace(options, separator="\t", header=True), wanted)
    lines = (line.strip() for line in islice(text.lines(), 5_000))
    head = list(islice((line for line in lines if line and line[0] not in "%#"), 5))
    first = head[0].lower() if head else ""
    if first.startswith(("@relation", "@attribute")):
        return Arff(text, wanted)
    if re.match(r'\[?\s*\{\s*("|$)|\[$', first) or text.file.lower().endswith(".jsonl"):
        return JsonLines(text)
    if re.match(r"<(\?xml|!doctype|html|table)\b", first):  # Often under the name .xls.
        raise InputError(
            f"{text.file} is HTML or XML. Open it in a spreadsheet and save it as xlsx or CSV."
        )
    if any(":" in line for line in head) and all(map(_LIBSVM_LINE.fullmatch, head)):
        return Libsvm(text, wanted)
    return Delimited(text, options, wanted)


def redundant_columns(source: FormatReader, wanted: Collection[str]) -> set[str]:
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
    # A first column without a name is only where row names are often put.
    unremarkable = {*empty, position_name(0)}
    if filled := [n for n in source.nameless if n in doubtful and n not in unremarkable]:
        source.note(f"{source.file} has values under no name, which are read as {listed(filled)}.")
    return empty | {name for name, others in twins.items() if others}
