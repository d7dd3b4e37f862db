"""Users' text made safe to print."""

import re

# Control characters other than the line feed, lone surrogates, and overrides of text direction.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202d\u202e\ufffe\uffff]")


def inert(text: object) -> str:
    """The text with every character that could steer a terminal spelled out."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], str(text))
