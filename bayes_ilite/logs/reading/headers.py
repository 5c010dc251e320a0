"""Which column of a table plays which part."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayes_ilite.errors import listing
from bayes_ilite.logs.reading.cells import Source

SYNONYMS = {
    "arm": ("action", "choice", "variant", "treatment", "variation", "chosen_arm"),
    "round": ("trial", "step", "trial_number"),
    "batch": ("date", "wave", "day", "week"),
    "count": ("counts", "n", "users", "visitors", "pulls", "impressions"),
    "episode": ("block", "game"),
    "subject": ("participant", "subject_id", "participant_id"),
    "forced": ("is_forced",),
    "reward": ("rewards",),
}
_ROLE_OF = {name: role for role, names in SYNONYMS.items() for name in (role, *names)}


def tidy(header: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().casefold())


def is_unnamed(header: Any) -> bool:
    return tidy(header) == "" or tidy(header).startswith("unnamed:")


def option(role: str, value: str | None = "NAME") -> str:
    """How to map a column, in Python and on the command line."""
    return f"columns={{{role!r}: {value!r}}} (--column {role}={value or ''})"


def header_score(cells: Sequence[Any], mapping: Mapping[str, Any]) -> int:
    """How many different parts a row's cells name. Title rows and data name fewer than the header."""
    roles = _ROLE_OF | {tidy(name): role for role, name in mapping.items() if name is not None}
    return len({roles[tidy(cell)] for cell in cells if tidy(cell) in roles})


def assign_roles(
    headers: Sequence[Any], mapping: Mapping[str, Any], roles: Sequence[str], source: Source
) -> dict[str, Any]:
    """The header for each of `roles` that the table has, and for any `p_<arm>` in `mapping`."""
    assigned = {}
    for role, name in mapping.items():
        if role not in SYNONYMS and not str(role).startswith("p_"):
            raise source.error(f"{role!r} is not a column of a log; they are {listing(SYNONYMS)} and p_<arm>")
        if name is not None:
            matches = [header for header in headers if header == name] or [
                header for header in headers if tidy(header) == tidy(name)
            ]
            if len(matches) != 1:
                raise source.error(f"no single column is named {name!r}; the columns are {listing(headers, 20)}")
            assigned[role] = matches[0]
    for role in (role for role in roles if role not in mapping):
        free = [header for header in headers if header not in assigned.values()]
        candidates = [header for header in free if _ROLE_OF.get(tidy(header)) == role]
        exact = [header for header in candidates if tidy(header) == role]
        # The arm decides everything, so even a column called `arm` does not overrule a rival.
        candidates = exact if exact and role != "arm" else candidates
        if len(candidates) > 1 and role != "reward":
            raise source.error(f"columns {listing(candidates)} could each be the {role}; pick one with {option(role)}")
        if len(candidates) == 1:
            assigned[role] = candidates[0]
    return assigned
