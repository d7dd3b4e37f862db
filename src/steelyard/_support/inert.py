"""Users' text made safe to print."""

import re

# Control characters other than the line feed, lone surrogates, and overrides of text direction.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202d\u202e\ufffe\uffff]")
_PASSWORD = re.compile(r"(?i)(?<=:/)(/?[^\s:/]*:).*(?=@)|((?:password|pwd)(?:=|%3D))[^\s&;']+")


def without_passwords(text: object) -> str:
    """The text with `***` for the password of each URL in it, also if that was taken for a path."""
    return _PASSWORD.sub(r"\1\2***", str(text))


def inert(text: object) -> str:
    """The text with every character that could steer a terminal spelled out."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], str(text))
