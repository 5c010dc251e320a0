"""Putting rows in order: by episode, then batch, then round."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_ilite.errors import InputError
from bayes_ilite.logs.labels import case_twins
from bayes_ilite.logs.reading import cells, runs
from bayes_ilite.logs.reading.source import KEEP_ORDER, Source, option
from bayes_ilite.logs.reading.table import Table
from bayes_ilite.logs.reading.times import Strands, Times, read_times


class Ordering(NamedTuple):
    """`episode` and `batch` are by row of the file. The rest is in the log's order, which `order` gives."""

    episode: np.ndarray
    batch: Times | None
    order: runs.Order
    episodes: pd.DataFrame
    new_episode: np.ndarray
    new_batch: np.ndarray
    rounds: np.ndarray | None
    # Whether a column orders the rounds, or only the file does.
    keyed: bool

    def file_row(self, place: int) -> int:
        return int((range(len(self.episode))[self.order] if isinstance(self.order, slice) else self.order)[place])


def read_order(
    columns: Mapping[str, pd.Series], actions: np.ndarray, forced: np.ndarray, unused: Table | None, source: Source
) -> Ordering:
    """`unused` may hold a column that explains a repeat."""
    counted = "count" in columns
    episode, episodes = _episodes(columns, source)
    strands = Strands(episode, runs.combined([episode, actions, forced]) if counted else episode)
    batch = read_times(columns["batch"], strands, source) if "batch" in columns else None
    if batch and source.order == "file" and not counted:
        # A label that comes round again is another batch.
        order, keys = runs.sorting(episode), np.empty(len(episode), dtype=np.int64)
        keys[order] = np.cumsum(runs.starts(batch.codes[order]))
        batch = batch._replace(keys=keys)
    outer = [episode] + ([batch.keys] if batch else [])
    numbers, inner = (None, [actions, forced]) if counted else _round_keys(columns, strands, source)
    order = runs.sorting(*outer, *inner)
    new_episode = runs.starts(episode[order])
    new_batch = new_episode | runs.starts(batch.keys[order]) if batch else np.ones(len(episode), dtype=bool)
    found = Ordering(episode, batch, order, episodes, new_episode, new_batch, None, bool(inner))
    if counted:
        repeats = ~runs.starts(actions[order], forced[order]) & ~new_batch
        if repeats.any():
            raise _repeat_error(columns, "batch", int(repeats.argmax()), found, unused, source)
        return found
    if numbers is not None:
        numbers = numbers[order]
        stalls = (numbers[1:] <= numbers[:-1]) & ~new_episode[1:]
        if not stalls.any():
            return found._replace(rounds=numbers)
        if source.order != "file":
            raise _stall_error(columns, int(stalls.argmax()) + 1, found, unused, source)
        source.notes.append("rounds are numbered from 1 in the file's order")
    firsts = np.flatnonzero(new_episode)
    rounds = np.arange(1, len(episode) + 1)
    if len(firsts) > 1:
        rounds -= np.repeat(firsts, np.diff(firsts, append=len(episode)))
    return found._replace(rounds=rounds)


def _episodes(columns: Mapping[str, pd.Series], source: Source) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's episode number, and the episodes' labels."""
    found = {role: cells.labels(columns[role], source) for role in ("subject", "episode") if role in columns}
    if not found:
        return np.zeros(len(columns["arm"]), dtype=np.int8), pd.DataFrame(index=pd.RangeIndex(1))
    for role, (codes, names) in found.items():
        if (codes < 0).any():
            raise source.cell_error(columns[role], codes < 0, f"{{}} names no {role}; fill it in")
        if twins := case_twins(names):
            raise source.error(f"the {role}s {twins[0]!r} and {twins[1]!r} differ only by case; use one spelling")
    number = runs.combined([codes for codes, _ in found.values()])
    firsts = runs.first_rows(number)
    return number, pd.DataFrame({role: pd.Index(names)[codes[firsts]] for role, (codes, names) in found.items()})


def _round_keys(
    columns: Mapping[str, pd.Series], strands: Strands, source: Source
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    """The rounds' own numbers, which may not repeat, and the keys that sort them."""
    column = columns.get("round", columns.get("time"))
    if column is None:
        return None, []
    if "round" in columns and np.isfinite(cells.numbers(column.iloc[:20], source, grouped=True)).any():
        numbers = cells.whole_numbers(column, source, "round number")
        return numbers, [] if source.order == "file" else [numbers]
    if source.order == "file":
        return None, []
    try:
        keys, dated = _moments(column, strands, source)
    except InputError as error:
        if "round" in columns or source.settled("time"):
            raise
        # Nobody asked for this column. `signs` sees whether the file contradicts it.
        source.notes.append(f"the file's order is used, since {str(error).removeprefix(source.name + ', ')}")
        return None, []
    source.notes.append(f"rounds are numbered from 1 in the order of {column.name!r}")
    if "round" in columns and not dated:
        ranks = pd.Series(keys).groupby(strands.episode).rank(method="dense").to_numpy(dtype=np.int64)
        return ranks, [ranks]
    later, earlier, within = keys[1:], keys[:-1], ~runs.starts(strands.episode)[1:]
    # In a file with the newest first, so are the rows with the same time.
    falls, ties, rises = ((compare(later, earlier) & within).any() for compare in (np.less, np.equal, np.greater))
    return None, [keys] + [np.arange(len(column), 0, -1, dtype=np.int32)] * bool(ties and falls and not rises)


def _moments(column: pd.Series, strands: Strands, source: Source) -> tuple[np.ndarray, bool]:
    """The keys, and whether they are dates. Rounds need no labels, which are costly to find among timestamps."""
    if pd.api.types.is_datetime64_dtype(column) and not column.hasnans:
        return column.to_numpy().view(np.int64), True
    if column.dtype == np.int64 and column.iloc[0] > 1e8:
        return column.to_numpy(), True
    if column.dtype == cells.TEXT:
        with suppress(pa.ArrowInvalid):
            return np.asarray(pa.array(column).cast(pa.timestamp("us", "UTC")).cast(pa.int64())), True
    times = read_times(column, strands, source)
    return times.keys, isinstance(times.labels, pd.DatetimeIndex)


def _stall_error(
    columns: Mapping[str, pd.Series], place: int, found: Ordering, unused: Table | None, source: Source
) -> InputError:
    if not found.batch or not found.new_batch[place]:
        return _repeat_error(columns, "round", place, found, unused, source)
    batch, column = columns["batch"].name, columns["round"]
    episode = [columns["episode"].name, batch] if "episode" in columns else batch
    problem = (
        f"round {{}} follows row {column.index[found.file_row(place - 1)]}, so the rounds start again with {batch!r}. "
        f"If beliefs reset there, pass {option('episode', episode)}; if learning goes on after every round, "
        f"{option('round', [batch, column.name])}; if only between batches, {option('round', None)}"
    )
    return source.cell_error(column, found.file_row(place), problem)


def _repeat_error(
    columns: Mapping[str, pd.Series], role: str, place: int, found: Ordering, unused: Table | None, source: Source
) -> InputError:
    earlier, later = found.file_row(place - 1), found.file_row(place)
    column = columns[role]
    telling = [
        header
        for header in (unused.headers if unused else [])
        if unused
        and unused.codes(header)[earlier] != unused.codes(header)[later]
        and 2 * np.count_nonzero(runs.starts(unused.codes(header))) <= len(found.episode)
    ]
    own = [columns["episode"].name] if "episode" in columns else []
    name = telling[0] if telling else "NAME"
    apart = f"{option('episode', [name, *own])} or {option('subject', name)}"
    other = f"(row {column.index[earlier]} has it too)"
    if role == "batch":
        problem = (
            f"{{}} is repeated for the same arm {other}; add the counts up, or name the column that tells them apart "
            f"with {option('batch', [column.name, name])}, {apart}"
        )
    else:
        problem = (
            f"round {{}} is repeated {other}; name the column that tells them apart with {apart}. If one learner went "
            f"on through them, pass {KEEP_ORDER}; if they were played together, {option('batch', column.name)}"
        )
    return source.cell_error(column, later, problem)
