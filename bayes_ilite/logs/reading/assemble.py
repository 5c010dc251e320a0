"""From parsed columns, in any row order, to an ordered and checked LogData."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import listing, require_whole
from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.labels import case_twins
from bayes_ilite.logs.layout import Layout
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.arms import read_arms, read_probabilities, with_logged_arms
from bayes_ilite.logs.reading.cells import Source
from bayes_ilite.logs.reading.headers import option, tidy


def batch_offsets(rounds: int, batch_size: Any) -> np.ndarray:
    """Where each batch starts, and the total. One size may leave a short last batch; a list must add up."""
    if np.ndim(batch_size) == 0:
        return np.append(np.arange(0, rounds, require_whole("batch_size", batch_size, 1)), rounds)
    offsets = np.cumsum([0, *(require_whole("each batch size", size, 1) for size in batch_size)])
    if offsets[-1] != rounds:
        raise Source("batch_size").error(f"the sizes add up to {offsets[-1]:,}, not to the {rounds:,} rounds")
    return offsets


def assemble(
    columns: Mapping[str, pd.Series],
    logged: Mapping[str, pd.Series],
    arms: Sequence[Any] | None,
    batch_size: Any,
    source: Source,
) -> LogData:
    """`columns` maps roles to cells, and `logged` arms' names to their probabilities."""
    columns = dict(columns)
    size, counted = len(columns["arm"]), "count" in columns
    if size == 0:
        raise source.error("there are no rounds")
    actions, names = read_arms(columns["arm"], arms, source, counted)
    if arms is None:
        actions, names = with_logged_arms(actions, names, logged)
    if len(names) < 2:
        raise source.error(
            f"a gap needs two arms, and column {columns['arm'].name!r} has {listing(names) or 'none'}; "
            "declare those never played with arms= (--arms)"
        )
    if counted and "batch" not in columns:
        if "round" not in columns:
            raise source.error(
                f"column {columns['count'].name!r} holds counts, which need a batch or date column; "
                f"name it with {option('batch')}, or ignore the counts with {option('count', None)}"
            )
        columns["batch"] = columns.pop("round")

    episode, episodes = _episodes(columns, source)
    batch, batch_names = cells.times(columns["batch"], source) if "batch" in columns else (None, None)
    rounds = _rounds(columns["round"], episode, source) if "round" in columns and not counted else None
    forced = cells.flags(columns["forced"], source) if "forced" in columns else np.zeros(size, dtype=bool)
    keys = [key for key in (episode, batch, *((actions, forced) if counted else (rounds,))) if key is not None]
    order = np.lexsort(keys[::-1])
    episode = episode[order]
    new_episode = np.diff(episode, prepend=-1) != 0
    new_batch = np.ones(size, dtype=bool) if batch is None else new_episode | (np.diff(batch[order], prepend=-1) != 0)
    if counted:
        _check_counted_once(columns, order, actions[order], forced[order], new_batch, source)
    elif rounds is None:
        rounds = np.arange(1, size + 1) - np.flatnonzero(new_episode)[episode]
    else:
        rounds = rounds[order]
        _check_round_order(columns, order, rounds, new_episode, source)

    batch_starts = np.append(np.flatnonzero(new_batch), size)
    probabilities = read_probabilities(logged, names, source)
    rewards = cells.numbers(columns["reward"], source)[order] if "reward" in columns else None
    log = LogData(
        arms=tuple(names),
        actions=actions[order],
        forced=forced[order] & (actions[order] != MISSED),
        rounds=rounds,
        counts=cells.whole_numbers(columns["count"], source, "count")[order] if counted else None,
        batch_starts=batch_starts,
        episode_starts=np.append(np.flatnonzero(new_episode[new_batch]), len(batch_starts) - 1),
        batch_labels=None if batch is None or batch_names is None else batch_names[batch[order[new_batch]]],
        episodes=episodes,
        probabilities=None if probabilities is None else probabilities[order[new_batch] if counted else order],
        rewards=rewards,
    )
    if not Layout(log).episode_pulls.any():
        raise source.error("no arm was ever pulled")
    if batch is not None and log.n_batches == log.n_episodes and not counted and tidy(columns["batch"].name) != "batch":
        raise source.error(
            f"column {columns['batch'].name!r} would put each episode in a single batch, in which nothing is "
            f"learned; if it is not the batch, pass {option('batch', None)}"
        )
    log = _with_batch_size(_with_skipped_rounds(log, source), batch_size, source)
    return replace(log, notes=tuple(dict.fromkeys(source.notes)))


def _episodes(columns: Mapping[str, pd.Series], source: Source) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's episode number, and the episodes' labels."""
    number = np.zeros(len(columns["arm"]), dtype=np.int64)
    found = {role: cells.labels(columns[role], source) for role in ("subject", "episode") if role in columns}
    if not found:
        return number, pd.DataFrame(index=pd.RangeIndex(1))
    for role, (codes, names) in found.items():
        if (codes < 0).any():
            raise source.cell_error(columns[role], codes < 0, f"{{}} names no {role}; fill it in")
        if twins := case_twins(names):
            raise source.error(f"the {role}s {twins[0]!r} and {twins[1]!r} differ only by case; use one spelling")
        number = number * len(names) + codes
    _, firsts, number = np.unique(number, return_index=True, return_inverse=True)
    return number, pd.DataFrame({role: pd.Index(names)[codes[firsts]] for role, (codes, names) in found.items()})


def _rounds(column: pd.Series, episode: np.ndarray, source: Source) -> np.ndarray:
    if np.isfinite(cells.numbers(column.iloc[:20], source, grouped=True)).any():
        return cells.whole_numbers(column, source, "round number")
    source.notes.append(f"rounds are numbered from 1 in the order of {column.name!r}")
    return pd.Series(cells.times(column, source)[0]).groupby(episode).rank(method="dense").to_numpy(dtype=np.int64)


def _marking(row: int, size: int) -> np.ndarray:
    return np.arange(size) == row


def _check_round_order(
    columns: Mapping[str, pd.Series],
    order: np.ndarray,
    rounds: np.ndarray,
    new_episode: np.ndarray,
    source: Source,
) -> None:
    stalls = np.flatnonzero((np.diff(rounds) <= 0) & ~new_episode[1:])
    if not len(stalls):
        return
    earlier, later = order[stalls[0] : stalls[0] + 2]
    other = f"row {columns['round'].index[earlier]}"
    if rounds[stalls[0]] == rounds[stalls[0] + 1]:
        problem = (
            f"round {{}} is repeated ({other} has it too); name the column that tells them apart with "
            f"{option('episode')} or {option('subject')}, or if they were played together use {option('batch')} "
            "on this column"
        )
    else:
        problem = (
            f"round {{}} is in a later batch than {other}, which has a later round; if rounds restart in each "
            f"batch, pass {option('round', None)}"
        )
    raise source.cell_error(columns["round"], _marking(later, len(order)), problem)


def _check_counted_once(
    columns: Mapping[str, pd.Series],
    order: np.ndarray,
    actions: np.ndarray,
    forced: np.ndarray,
    new_batch: np.ndarray,
    source: Source,
) -> None:
    repeats = np.flatnonzero((actions[1:] == actions[:-1]) & (forced[1:] == forced[:-1]) & ~new_batch[1:])
    if len(repeats):
        earlier, later = order[repeats[0] : repeats[0] + 2]
        problem = (
            f"{{}} is repeated for the same arm (row {columns['batch'].index[earlier]} has it too); add the counts "
            f"up, or name the column that tells them apart with {option('episode')}"
        )
        raise source.cell_error(columns["batch"], _marking(later, len(order)), problem)


def _with_skipped_rounds(log: LogData, source: Source) -> LogData:
    """A round number that is absent from the middle of an episode is a missed round."""
    if log.rounds is None:
        return log
    room = np.append(np.diff(log.rounds), 1)
    room[Layout(log).step_starts[1:] - 1] = 1
    skipped = int(room.sum()) - len(room)
    if skipped == 0:
        return log
    if skipped > len(room) + 1000:
        source.notes.append("the round numbers are far apart, so they only order the rows")
        return log
    source.notes.append(f"{skipped:,} skipped round numbers are missed rounds")
    places = np.concatenate([[0], np.cumsum(room)])

    def spread(values: Any, fill: Any) -> Any:
        if values is None:
            return None
        filled = np.full((places[-1], *values.shape[1:]), fill, dtype=values.dtype)
        filled[places[:-1]] = values
        return filled

    batched = log.batch_labels is not None
    return replace(
        log,
        actions=spread(log.actions, MISSED),
        forced=spread(log.forced, False),
        rounds=np.repeat(log.rounds - places[:-1], room) + np.arange(places[-1]),
        batch_starts=places[log.batch_starts] if batched else np.arange(places[-1] + 1),
        episode_starts=log.episode_starts if batched else places[log.episode_starts],
        probabilities=spread(log.probabilities, np.nan),
        rewards=spread(log.rewards, np.nan),
    )


def _with_batch_size(log: LogData, batch_size: Any, source: Source) -> LogData:
    if np.ndim(batch_size) == 0 and require_whole("batch_size", batch_size, 1) == 1:
        return log
    if log.batch_labels is not None:
        raise source.error("the log names its own batches, so batch_size cannot be given too")
    firsts = Layout(log).step_starts
    starts = [batch_offsets(length, batch_size)[:-1] for length in np.diff(firsts)]
    return replace(
        log,
        batch_starts=np.concatenate([*map(np.add, starts, firsts), firsts[-1:]]),
        episode_starts=np.cumsum([0, *map(len, starts)]),
        batch_labels=pd.Index(np.concatenate([np.arange(1, len(part) + 1) for part in starts])),
    )
