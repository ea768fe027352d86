"""The error that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the next step; commands print it alone."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The next step after an unknown name: the nearest known one, or else the list."""
    names = list(known)
    if close := get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}."
