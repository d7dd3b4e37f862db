"""Plain text, fitted to a terminal's width."""

import textwrap

_WIDTH = 96


def wrapped(text: str, first: str = "") -> str:
    indent = " " * len(first)
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False
    )


def aligned(pairs: dict[str, str]) -> str:
    width = max(map(len, pairs))
    return "\n".join(wrapped(text, f"  {name:{width}}  ") for name, text in pairs.items())
