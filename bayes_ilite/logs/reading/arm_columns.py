"""Which columns of a table of counts are arms, and their counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import listing
from bayes_ilite.logs.labels import as_typed, plain
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.arms import declared_arms, read_arms
from bayes_ilite.logs.reading.headers import is_unnamed, measure, tidy, words
from bayes_ilite.logs.reading.roles import Roles
from bayes_ilite.logs.reading.source import Source
from bayes_ilite.logs.reading.table import Table
from bayes_ilite.logs.reading.totals import is_total_column

_NO_ARM_WORDS = {"id", "rt", "age", "index"}


def arm_columns(roles: Roles, taken: list[Any]) -> dict[Any, Any]:
    """Each arm's header, by its label."""
    table, source = roles.table, roles.source
    headers = [header for header in roles.unused if header not in taken and not is_unnamed(header)]
    if source.arms is not None:
        wanted = {tidy(arm) for arm in declared_arms(source.arms, source)}
        headers = names = [header for header in headers if tidy(header) in wanted]
    else:
        headers = [h for h in headers if not _holds_remarks(table[h]) and not roles.is_calendar(h)]
        if totals := [header for header in headers if is_total_column(table, header, headers)]:
            source.notes.append(f"columns left out as totals: {listing(totals)}")
        headers, names = _without_other_measures([header for header in headers if header not in totals])
    return labelled(headers, names, source)


def labelled(headers: list[Any], names: list[Any], source: Source) -> dict[Any, Any]:
    """The headers by the arms' labels, once those are checked."""
    if len(headers) < 2:
        raise source.error(f"a table of counts needs a column for each of two or more arms; it has {len(headers)}")
    names = [plain(name) for name in names]
    names = as_typed(names) if source.all_text else names
    if source.arms is None:
        read_arms(pd.Series(names, dtype=object, name="arm"), None, source, counted=True)
    if len(set(names)) < len(names):
        raise source.error(f"the columns {listing(headers)} name an arm twice; rename or remove one")
    return dict(zip(names, headers, strict=True))


def _without_other_measures(headers: list[Any]) -> tuple[list[Any], list[Any]]:
    """`A conversions` or `A %` beside `A` or `A visitors` is no arm. Returns the arms' headers and names."""
    kinds, stems = ({header: measure(header)[part] for header in headers} for part in (0, 1))
    counted = [header for header in headers if kinds[header] == "count"]
    arms = counted if len(counted) > 1 else [header for header in headers if kinds[header] in ("count", None)]
    known = [{*words(stems[arm])} for arm in arms if words(stems[arm])]
    others = [header for header in headers if header not in arms and len(arms) > 1]
    of_an_arm = [header for header in others if any(stem <= {*words(header)} for stem in known)]
    of_all = [h for h in others if kinds[h] == "result" and {*words(stems[h])} <= {"total", "conversion", "click"}]
    # One alone, such as `share button` beside `button`, is another arm.
    kept = [header for header in headers if header not in of_all + of_an_arm * (len(of_an_arm) > 1)]
    bare = [stems[header] for header in kept]
    renamed = counted and len(kept) < len(headers) and all(bare) and len(set(bare)) == len(bare)
    return kept, bare if renamed else kept


def _holds_remarks(column: pd.Series) -> bool:
    """Words and never a digit. Anything else may be an arm's damaged counts, which must not be dropped."""
    text = "".join(map(str, column.dropna()))
    return any(map(str.isalpha, text)) and not any(map(str.isdigit, text))


def counts_of(arms: dict[Any, Any], table: Table) -> np.ndarray:
    """(row, arm) counts, with NaN where a blank is allowed."""
    headers, source = list(arms.values()), table.source
    counts = np.column_stack([cells.whole_numbers(table[header], source, "count") for header in headers])
    blank = counts == cells.BLANK
    if source.arms is None:
        counts[blank] = 0
        remedy = "list the arms' columns with arms= (--arms)"
        for header, sign in _signs_of_no_arm(headers, counts):
            source.doubt(f"arm {header}", f"column {header!r} is read as an arm, but {sign}", remedy)
        if _are_measures(headers, counts):
            source.doubt("measures", f"the columns {listing(headers)} are read as arms, but look like measures", remedy)
    return np.where(blank, np.nan, counts) if blank.any() else counts


def _signs_of_no_arm(headers: list[Any], counts: np.ndarray) -> Iterator[tuple[Any, str]]:
    changes = np.diff(counts, axis=0)
    enough = min(counts.shape) >= 3
    for header, own, change in zip(headers, counts.T, changes.T, strict=True):
        others = counts.sum(axis=1) - own
        # A winner grows too, but by what the others lose, or along with all the traffic.
        outgrows = own[-1] - own[0] > 1.5 * others.max() and others[-1] < 2 * others[0]
        if _NO_ARM_WORDS & set(words(header)):
            yield header, "is not named like one"
        elif enough and own[0] and not change.any() and np.count_nonzero(changes.any(axis=0)) > 1:
            yield header, f"is {own[0]:,} in every row"
        elif enough and (change > 0).all() and ((change == 1).all() or outgrows):
            yield header, "only ever grows, like a counter or a running total"


def _are_measures(headers: list[Any], counts: np.ndarray) -> bool:
    """They are named so, or make a grid of words as a factorial design does, with one word's always far the fewer."""
    kinds, stems = zip(*map(measure, headers), strict=True)
    if kinds.count("result") > 1 or len(set(stems)) < len(stems) - 1:
        return True
    names = [words(header) for header in headers]
    for cut in (1, -1):
        halves = [(" ".join(name[:cut]), " ".join(name[cut:])) for name in names]
        sides = [pd.factorize(side)[0] for side in np.array(halves).T]
        sizes = [codes.max() + 1 for codes in sides]
        if min(sizes) > 1 and np.prod(sizes) == len(names):
            sums = [counts @ np.eye(size)[codes] for codes, size in zip(sides, sizes, strict=True)]
            if any((2 * each.min(axis=1) < each.max(axis=1)).all() for each in sums):
                return True
    return False
