"""Steps that bring the contents of an older file up to the current format.

To rename or reshape a saved attribute, raise `archive.FORMAT` and add the step from the format
before it. The probe rows then confirm that the migrated model scores as it did when saved.
"""

from collections.abc import Callable

from steelyard.modelfile.archive import FORMAT, Contents

# STEPS[n] edits contents of format n, in place, into those of format n + 1.
STEPS: dict[int, Callable[[Contents], None]] = {}


def migrate(contents: Contents) -> None:
    while contents.format < FORMAT:
        STEPS[contents.format](contents)
        contents.format += 1
