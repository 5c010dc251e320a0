"""The exception for a user's mistake, the warning of a possible one, and the checks that raise the first."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any


class InputError(ValueError):
    """A log, learner, option or file that cannot be used. The message names the cause and a remedy."""


class UnsupportedError(InputError):
    """The fit cannot take this learner, though it may take others on the same log."""


class ReadingWarning(UserWarning):
    """A log may have been misread. The message names the cause and the option that settles it."""


def listing(values: Iterable[Any], most: int = 8) -> str:
    """Values quoted for a message, cut short when there are many."""
    shown = [repr(value) if isinstance(value, str) else str(value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def joined_words(words: Sequence[str], conjunction: str = "and") -> str:
    """As in a sentence: a, b and c."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def require_whole(name: str, value: Any, least: int) -> int:
    whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value).is_integer()
    if not whole or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def require_positive(name: str, value: Any) -> float:
    """An array of one number will do."""
    number = value.item() if getattr(value, "size", None) == 1 else value
    if not isinstance(number, numbers.Real) or not 0 < float(number) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(number)


def require_share(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}")
    return float(value)


def require_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 20)}, not {value!r}")


def require_seed(seed: Any) -> int | None:
    return None if seed is None else require_whole("seed", seed, 0)
