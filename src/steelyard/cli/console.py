"""What the commands print. Users' text is never read as markup or as terminal codes."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

from steelyard._support.formatting import inert, without_passwords
from steelyard.errors import warnings_sent_to


def say(text: str = "") -> None:
    """A result, on standard output."""
    print(inert(text), flush=True)


def note(text: str) -> None:
    """A remark, on standard error."""
    print(inert(text), file=sys.stderr, flush=True)


def print_error(text: str) -> None:
    # A URL may have been given in place of any file.
    _labelled("Error", "bold red", " ".join(map(without_passwords, text.split(" "))))


def _labelled(label: str, style: str, text: str) -> None:
    from rich.console import Console
    from rich.text import Text

    Console(stderr=True, soft_wrap=True).print(Text.assemble((f"{label}: ", style), inert(text)))


def showing_warnings() -> AbstractContextManager[None]:
    """Print each warning once, as a sentence without a source line."""
    show_once = cache(_labelled)
    return warnings_sent_to(lambda warning: show_once("Warning", "bold yellow", str(warning)))


@contextmanager
def progress_bars(first_stage: str) -> Iterator[Callable[[str, int, int], None]]:
    """A bar for the stage in hand, on a terminal only. A total of 0 means that it is unknown."""
    if not sys.stderr.isatty():
        yield lambda stage, done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks = {first_stage: bars.add_task(first_stage, total=None, count="")}
    lock = threading.Lock()

    def advance(stage: str, done: int, total: int) -> None:
        with lock:
            if stage not in tasks:
                bars.remove_task(tasks.popitem()[1])
                tasks[stage] = bars.add_task(stage, total=total or None, count="")
            count = f"{done:,}/{total:,}" if total else f"{done:,}"
            bars.update(tasks[stage], completed=done, total=total or None, count=count)

    with bars:
        yield advance
