"""Which columns of a table play which part."""

from typing import Any

import numpy as np

from bayes_ilite.errors import listing
from bayes_ilite.logs.reading.headers import (
    ROLES,
    UNITS,
    arm_offered,
    likely_role,
    several,
    tidy,
    time_unit,
    usual_role,
)
from bayes_ilite.logs.reading.source import option
from bayes_ilite.logs.reading.table import Table
from bayes_ilite.logs.reading.times import PERIODS

_COMPOUND = ("round", "time", "batch", "episode", "subject")


class Roles(dict[str, list[Any]]):
    """The headers for each part: one, or several that make it together. It starts with what `columns=` says."""

    def __init__(self, table: Table) -> None:
        self.table, self.source = table, table.source
        # Columns of a table of counts that are named like a part, but hold an arm's counts.
        self.barred: list[Any] = []
        # The arm of each column of weights that the user has mapped.
        self.names: dict[Any, str] = {}
        for role, given in self.source.columns.items():
            if arm_offered(role):
                continue
            if role not in ROLES and not str(role).startswith("p_"):
                raise self.source.error(
                    f"{role!r} is not a column of a log; they are {listing(ROLES, 20)}, p_<arm> and offered_<arm>"
                )
            if several(given):
                self[role] = self._named(role, given)

    def _named(self, role: str, given: Any) -> list[Any]:
        headers = self.table.headers

        def matches(name: Any) -> list[Any]:
            return [h for h in headers if h == name] or [h for h in headers if tidy(h) == tidy(name)]

        names = [given] if matches(given) else [name for name in several(given) if name is not given] or [given]
        for name in names:
            if len(matches(name)) != 1:
                raise self.source.error(f"no single column is named {name!r}; the columns are {listing(headers, 20)}")
        if len(names) > 1 and role not in _COMPOUND:
            raise self.source.error(f"the {role} is one column; only {listing(_COMPOUND)} may be several")
        return [matches(name)[0] for name in names]

    def of(self, *roles: str) -> list[Any]:
        return [header for role in roles for header in self.get(role, [])]

    @property
    def unused(self) -> list[Any]:
        return [header for header in self.table.headers if header not in self.of(*self)]

    def free(self, role: str) -> list[Any]:
        """The columns that could still take this part."""
        return [] if role in self or self.source.settled(role) else [h for h in self.unused if h not in self.barred]

    def is_calendar(self, header: Any) -> bool:
        """Such as a weekday beside the date."""
        return "batch" in self and time_unit(header) is not None and header not in self.barred

    def usual(self, role: str) -> list[Any]:
        named = [header for header in self.free(role) if usual_role(header) == role]
        exact = [header for header in named if tidy(header) == role]
        # The arm decides everything, so even a column called `arm` does not overrule a rival.
        return exact if exact and role != "arm" else named

    def likely(self, role: str) -> list[Any]:
        return [header for header in self.free(role) if likely_role(header) == role and not usual_role(header)]

    def take(self, role: str, candidates: list[Any], merge: bool = False) -> None:
        """With `merge`, columns that divide the rows alike, such as an ID and a name, are no rivals."""
        if len(candidates) > 1 and not (merge and self._alike(candidates)):
            problem = f"columns {listing(candidates)} could each be the {role}; pick one with {option(role)}"
            raise self.source.error(problem + f", or join them with {option(role, candidates)}" * (role in _COMPOUND))
        if candidates:
            self[role] = candidates[:1]

    def _alike(self, headers: list[Any]) -> bool:
        return min(self.table.groups([header]) for header in headers) == self.table.groups(headers)


def choose_learners(roles: Roles) -> None:
    """The subject, the episode and the round, by their usual names. An ID with a row each is no subject."""
    for role in ("subject", "episode", "round"):
        roles.take(role, roles.usual(role))
    repeated = [h for h in roles.likely("subject") if 2 * roles.table.groups([h]) <= len(roles.table)]
    roles.take("subject", repeated, merge=True)


def choose_batch_of_counts(roles: Roles) -> None:
    """Counts have a row for each batch, so the batch is whatever tells their rows apart."""
    table, others = roles.table, roles.of("subject", "episode", "arm")
    timed = sorted((header for header in roles.free("batch") if time_unit(header)), key=_shortness)
    # Small numbers under `time` may be response times.
    timed = [h for h in timed if time_unit(h) != "time" or not table.is_numeric(h) or table.has_timestamps(h)]
    candidates = roles.usual("batch") or ([] if "round" in roles else roles.likely("batch") or timed)
    if not candidates:
        return
    if len(candidates) > 1 or not table.tells_rows_apart([*others, *candidates]):
        dated = [header for header in timed if tidy(candidates[0]) != "batch" and table.has_dates(header)]
        candidates = [max(dated or candidates, key=lambda header: table.groups([header]))]
    chosen = with_longer_units(roles, candidates[0])
    for header in timed:
        if header not in chosen and table.varies(header, [*others, *chosen]):
            chosen.append(header)
    roles["batch"] = sorted(chosen, key=_shortness) if time_unit(candidates[0]) else chosen


def with_longer_units(roles: Roles, header: Any) -> list[Any]:
    """A week needs its year, and a day its month, if those change; a date or a count of days needs neither."""
    table, unit = roles.table, time_unit(header)
    longer = [
        h
        for h in roles.unused
        if unit and h not in roles.barred and time_unit(h) and _shortness(h) < _shortness(header)
    ]
    longer = sorted((h for h in longer if table.varies(h, roles.of("subject", "episode"))), key=_shortness)
    if not longer or table.has_timestamps(header):
        return [header]
    runs_on = table.is_numeric(header) and np.nanmax(table.numbers(header)) > PERIODS.get(unit or "", 0)
    return [header] if runs_on and not any(table.varies(h, [header]) for h in longer) else [*longer, header]


def _shortness(header: Any) -> int:
    return UNITS.index(time_unit(header) or "time")
