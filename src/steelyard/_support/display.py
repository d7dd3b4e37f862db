"""Short views of results, for a prompt and for a notebook."""

from html import escape

import pandas as pd

from steelyard._support.formatting import inert


class Displayed:
    """Shows a few facts in place of every field. A dataclass needs `repr=False`."""

    def _facts(self) -> dict[str, str]:
        raise NotImplementedError

    def _table(self) -> pd.DataFrame | None:
        """What a notebook shows under the facts."""
        return None

    def __repr__(self) -> str:
        facts = "; ".join(f"{name}: {text}" for name, text in self._facts().items())
        return inert(f"<{type(self).__name__}. {facts}>")

    def _repr_html_(self) -> str:
        return html_view(type(self).__name__, self._facts(), self._table())


def html_view(title: str, facts: dict[str, str], table: pd.DataFrame | None = None) -> str:
    rows = "".join(
        f'<tr><th style="text-align: left">{escape(name)}</th>'
        f'<td style="text-align: left">{escape(text)}</td></tr>'
        for name, text in facts.items()
    )
    more = "" if table is None else table.to_html(max_rows=12, max_cols=12, border=0)
    # The class keeps a notebook from reading the dollar signs in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>'
        f"<table>{rows}</table>{more}</div>"
    )
