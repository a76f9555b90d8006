"""Converts between UTF-8 text and file names, which Python 3.6 takes to be ASCII where the locale is missing."""

import os


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def to_native(text: str) -> str:
    """Returns the string that makes this interpreter hand the text's own bytes to the system."""
    return os.fsdecode(to_bytes(text))


def from_native(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "surrogateescape")
