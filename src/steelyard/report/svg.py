"""A chart as SVG that can stand inside a page."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from steelyard.report import drawing

# Text stays text, so that the browser's fonts show any script; the salt makes pages repeatable.
_CHART_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "steelyard",
    "axes.edgecolor": drawing.GREY,
    "axes.labelcolor": drawing.INK,
    "xtick.color": "#566372",
    "ytick.color": "#566372",
}


def as_svg(
    draw: Callable[..., None], *data: Any, width: float = 4.7, height: float = 3.2
) -> Markup:
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _CHART_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots(), *data)
        text = io.StringIO()
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    # Inside HTML the prologue and namespaces are not needed, and group ids would repeat.
    svg = text.getvalue()
    return Markup(
        re.sub(r'(?<=<g) id="\w[\w.]*"| xmlns(:\w+)?="http[^"]*"', "", svg[svg.index("<svg") :])
    )
