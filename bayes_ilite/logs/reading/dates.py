"""Reading a column of dates in one form: every form is tried on all the cells."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_ilite.errors import InputError
from bayes_ilite.logs.labels import step_label
from bayes_ilite.logs.reading.cells import TEXT

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FILLERS = {"st", "nd", "rd", "th", "of", "at"}
_CLOCK = (
    r"^(?P<before>.*?)(?:(?:t|_|\b)(?P<hour>\d\d?)[:h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]\.?m\b\.?)?\s*(?:(?:z|utc|[a-z]{1,3}t)\b)?"
    r"\s*(?:(?P<zone>[+-]\d\d?):?(?P<zone_minute>\d\d)?)?\s*(?:[(\[].*[)\]])?(?P<after>.*))?$"
)
ISO = "%Y %m %d"
_DAYS = (ISO, "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d")
_SHORT_YEARS = ("%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y", "%b %d %y", "%y %b %d")
_WHOLE_MONTHS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b")
_NO_YEAR = ("%d %m", "%m %d", "%d %b", "%b %d", "%b")
_DAY = 86_400


class Dates(NamedTuple):
    """`local` has the time on the wall clock under each form that reads the most cells, with NaT for the others."""

    local: dict[str, pd.DatetimeIndex]
    offset: pd.TimedeltaIndex | np.timedelta64


class Cycle(NamedTuple):
    """Places in something that comes round again: a year, a week, a day."""

    places: np.ndarray
    period: float


class _Parts(NamedTuple):
    days: list[str]
    day_of: np.ndarray
    seconds: np.ndarray
    offset: np.ndarray


def _split(texts: pd.Series) -> _Parts:
    """Each text's day as plain words and numbers, its time of day and its zone's offset."""
    texts = texts.astype(TEXT).str.lower().str.replace(r"(^|[ t])(\d\d?)( ?[ap]m)\b", r"\1\2:00\3", regex=True)
    found = texts.str.replace(r"\pZ+", " ", regex=True).str.strip().str.extract(_CLOCK).fillna("")

    def value(name: str) -> np.ndarray:
        return found[name].replace("", "0").str.replace(",", ".").astype("float64[pyarrow]").to_numpy(dtype=float)

    half = found["half"].str[:1].to_numpy(dtype=str)
    hour = np.where(half == "", value("hour"), value("hour") % 12 + 12 * (half == "p"))
    offset = value("zone") * 3600 + np.copysign(value("zone_minute") * 60, value("zone"))
    day_of, days = pd.factorize(found["before"] + " " + found["after"])
    return _Parts(
        [_plain_day(day) for day in days], day_of, hour * 3600 + value("minute") * 60 + value("second"), offset
    )


def _plain_day(text: str) -> str:
    """`Mon, 5th February 2024` as `5 feb 2024`."""
    tokens = [token for token in re.findall(r"\d+|[^\W\d_]+", text) if token not in _FILLERS]
    if len(tokens) > 1:
        tokens = [token for token in tokens if _weekday(token) is None]
    # Any other word before three numbers is a weekday in another language.
    tokens = tokens[1:] if len(tokens) == 4 and tokens[0].isalpha() else tokens
    return " ".join(token[:3] if len(token) > 2 and re.search(rf"\b{token}", _MONTHS) else token for token in tokens)


def _weekday(word: str) -> int | None:
    return next((place for place, name in enumerate(_WEEKDAYS) if len(word) > 2 and name.startswith(word)), None)


def _read(days: list[str], forms: tuple[str, ...]) -> dict[str, pd.DatetimeIndex]:
    """A year outside these is a misreading, and would overflow nanoseconds."""
    found = {form: pd.to_datetime(days, format=form, errors="coerce") for form in forms}
    return {form: dates.where((dates.year > 1700) & (dates.year < 2200)) for form, dates in found.items()}


def full_dates(texts: pd.Series, dayfirst: bool | None = None) -> Dates | None:
    """None unless some cell is a date with its year. `dayfirst` rules out the forms that contradict it."""
    texts = texts.astype(TEXT)
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d", texts.iloc[0]):
            local = pd.DatetimeIndex(np.asarray(pa.array(texts).cast(pa.timestamp("us"))))
            return Dates({ISO: local}, np.timedelta64(0, "s"))
    parts = _split(texts)
    found = _read(parts.days, _DAYS + _SHORT_YEARS)
    if not any(dates.notna().any() for dates in found.values()):
        # 2025-01 may be a week or a label, so it is a month only if all the others are.
        found = {form: dates for form, dates in _read(parts.days, _WHOLE_MONTHS).items() if dates.notna().all()}
        if not found:
            return None
    barred = {True: ("%m %d", "%y"), False: ("%d %m",), None: ()}[dayfirst]
    found = {form: dates for form, dates in found.items() if not form.startswith(barred)}
    most = max(dates.notna().sum() for dates in found.values())
    clock = pd.to_timedelta(np.round(parts.seconds * 1e6), unit="us")
    local = {form: dates[parts.day_of] + clock for form, dates in found.items() if dates.notna().sum() == most}
    return Dates(local, pd.to_timedelta(parts.offset, unit="s"))


def likeliest(local: dict[str, pd.DatetimeIndex]) -> dict[str, pd.DatetimeIndex]:
    """The different readings that remain once a two-digit year has been placed.

    The year changes least, so it is first only if that makes the log much shorter: 25-01-30, 25-01-31.
    """
    spans = {form: dates.max() - dates.min() for form, dates in local.items()}
    last = [form for form in local if not form.startswith("%y")]
    first = [form for form in local if form not in last and all(2 * spans[form] < spans[other] for other in last)]
    forms = first or last
    return {form: local[form] for form in forms if form == forms[0] or not local[form].equals(local[forms[0]])}


def partial_dates(texts: pd.Series, dayfirst: bool | None = None) -> list[Cycle]:
    """Every way to read all the cells as times of day, weekdays, or dates without a year."""
    parts = _split(texts)
    within = parts.seconds / _DAY
    if parts.days == [""]:
        return [Cycle(within, 1)] if texts.astype(TEXT).str.contains(r"\d").all() else []
    if None not in (weekdays := [_weekday(day) for day in parts.days]):
        return [Cycle(np.array(weekdays)[parts.day_of] + within, 7)]
    forms = tuple(f"{form} %Y" for form in _NO_YEAR if form != {True: "%m %d", False: "%d %m", None: ""}[dayfirst])
    found = _read([f"{day} 2000" for day in parts.days], forms).values()
    return [Cycle(dates.day_of_year.to_numpy()[parts.day_of] + within, 366) for dates in found if dates.notna().all()]


def asked_for(label: Any, known: pd.DatetimeIndex, form: str | None) -> Any:
    """A date that the user names: by the local clock, and with its fields in the log's order where that matters."""
    found = full_dates(pd.Series([label])) if isinstance(label, str) else None
    if found is None:
        return pd.to_datetime(label, errors="coerce").tz_localize(None)
    as_in_log = {own: date for own, date in found.local.items() if own.lower() == str(form).lower()}
    readings = {date[0] for date in (as_in_log or found.local).values()}
    present = [date for date in readings if date in known]
    if len(present) > 1:
        raise InputError(
            f"{label!r} could be {' or '.join(map(step_label, sorted(present)))}; write it as one of those"
        )
    return min(present or readings)
