"""The logs of Zeek and of web servers, which name their columns in a `#fields` comment."""

import csv
import re
from itertools import islice, takewhile

from steelyard.tables.files import scratch_file
from steelyard.tables.textfile import TextFile

_FIELDS = re.compile(r"(?i)#fields:?\s")
_UNSET = ("-", "(empty)")


def is_weblog(text: TextFile) -> bool:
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
                separator = " " if "\t" not in names else "\t|  +" if "  " in names else "\t"
                if names != header:  # Logs that were joined repeat it.
                    cells, header = re.split(separator, names), names
            elif line and not line.startswith("#"):
                cells = ["" if x in _UNSET else x for x in re.split(separator, line)]
            writer.writerow(cells)
    text.path, text.encoding, text.packed = path, "utf-8", False
    return text
