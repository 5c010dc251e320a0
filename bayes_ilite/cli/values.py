"""The forms that a flag's value can take."""

import re
from argparse import ArgumentTypeError
from fractions import Fraction
from typing import Any


def number(text: str) -> float:
    try:
        return float(Fraction(text.strip()))
    except (ValueError, ZeroDivisionError):
        raise ArgumentTypeError(f"{text!r} is not a number") from None


def numbers(text: str) -> list[float]:
    return [number(part) for part in text.split(",")]


def labels(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def matrix(text: str) -> list[list[float]]:
    return [numbers(row) for row in text.split(";")]


def sizes(text: str) -> float | list[float]:
    return numbers(text) if "," in text else number(text)


def _entry(text: str) -> float | dict[str, float | str]:
    if not text.strip().startswith("unknown"):
        return number(text)
    found = re.fullmatch(r"unknown:([^:]+):(sd=)?([^:]+)(?::by=(.+))?", text.strip())
    if not found:
        raise ArgumentTypeError(
            f"write {text!r} as unknown:MEDIAN:FACTOR, such as unknown:1:4, or as unknown:0:sd=1; "
            "either may end in :by=COLUMN"
        )
    prior: dict[str, float | str] = {"median": number(found[1]), "sd" if found[2] else "factor": number(found[3])}
    return prior | ({"by": found[4]} if found[4] else {})


def setting(text: str) -> Any:
    """A number or an unknown, one for each arm (`1,2` or `A=1,B=2`), `inf` or `prior`, as TOML gives them."""
    if text.strip().lower() in ("inf", "infinity"):
        return float(text)
    if text == "prior":
        return text
    parts = [text] if ":by=" in text else text.split(",")
    named = [re.fullmatch(r"(?!\s*unknown:)(.*?)=(\s*unknown:.*|[^=]*)", part) for part in parts]
    if any(named):
        if not all(named):
            raise ArgumentTypeError(f"write {text!r} with a name for every arm, as in A=1,B=2, or for none")
        return {found[1].strip(): _entry(found[2]) for found in named if found}
    return [*map(_entry, parts)] if len(parts) > 1 else _entry(text)


def offer(text: str) -> str | tuple[str, tuple[str | None, str | None]]:
    arm, equals, span = text.rpartition("=")
    first, dots, last = span.partition("..")
    if text == "filled":
        return text
    if not equals or not dots:
        raise ArgumentTypeError(f"write {text!r} as ARM=FIRST..LAST, such as C=2025-01-04.. or B=..9; or as filled")
    return arm.strip(), (first.strip() or None, last.strip() or None)


def column(text: str) -> tuple[str, str | None]:
    role, equals, name = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write {text!r} as PART=NAME, such as arm=response")
    return role, name or None
