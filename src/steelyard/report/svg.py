"""A chart as SVG for a page, with users' names in any script."""

import io
import re
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

from markupsafe import Markup, escape

from steelyard.report.figures import short

GREY, INK = "#7b8794", "#1c2733"
#: Gives what is drawn in place of a name, for a chart whose text something else will set.
_stand_ins: ContextVar[Callable[[str], str] | None] = ContextVar("_stand_ins", default=None)
# Text stays text, so that the browser's fonts show any script; the salt makes pages repeatable.
_CHART_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "steelyard",
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "xtick.color": "#566372",
    "ytick.color": "#566372",
}
# Matplotlib's style is shared by all threads. Taken in turn, each leaves it as it found it.
_one_chart_at_a_time = threading.Lock()


def as_svg(
    draw: Callable[..., object], *data: Any, width: float = 4.7, height: float = 3.2
) -> Markup:
    from matplotlib import font_manager, style
    from matplotlib.figure import Figure

    names: dict[str, str] = {}

    def stand_in(name: str) -> str:
        """A browser has letters that Matplotlib's font lacks, so as wide a blank is laid out."""
        font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
        if all(font.get_char_index(ord(letter)) for letter in name):
            return name
        return names.setdefault(name, str(len(names)) + "\N{EM SPACE}" * len(name))

    with _one_chart_at_a_time, style.context(["default", _CHART_STYLE]):
        figure, context = Figure(figsize=(width, height), layout="constrained"), copy_context()
        context.run(_stand_ins.set, stand_in)
        context.run(draw, *data, figure.subplots())
        text = io.StringIO()
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    # Inside HTML the prologue and namespaces are not needed, and group ids would repeat.
    svg = text.getvalue()
    svg = re.sub(r'(?<=<g) id="\w[\w.]*"| xmlns(:\w+)?="http[^"]*"', "", svg[svg.index("<svg") :])
    written = {blank: str(escape(name)) for name, blank in names.items()}
    return Markup(re.sub("\\d+\N{EM SPACE}+", lambda found: written.get(found[0], found[0]), svg))


def text(name: object) -> str:
    """A user's name that Matplotlib will not read as mathematics."""
    stand_in = _stand_ins.get() or str
    return stand_in(short(name)).replace("$", r"\$")
