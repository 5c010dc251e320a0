"""From parsed columns, in any row order, to an ordered and checked LogData."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError, listing, require_whole
from bayes_ilite.logs.data import MISSED, LogData
from bayes_ilite.logs.layout import Layout
from bayes_ilite.logs.reading import cells
from bayes_ilite.logs.reading.absences import missing_pulls
from bayes_ilite.logs.reading.arms import read_arms, read_probabilities, with_logged_arms
from bayes_ilite.logs.reading.counts import differenced
from bayes_ilite.logs.reading.headers import tidy
from bayes_ilite.logs.reading.intervals import batched_by_time, moments_of
from bayes_ilite.logs.reading.offers import Offers, checked_offers, marks_by_row, with_offers
from bayes_ilite.logs.reading.ordering import Ordering, read_order
from bayes_ilite.logs.reading.source import Source, option
from bayes_ilite.logs.reading.spans import are_spans, marks_within, span_labels
from bayes_ilite.logs.reading.table import Table
from bayes_ilite.logs.reading.weights import apportioned, read_weights, require_weights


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
    offers: Offers,
    arms: Sequence[Any] | None,
    unused: Table | None,
    source: Source,
) -> tuple[LogData, Ordering]:
    """`columns` maps roles to cells, and `logged` arms' names to their probabilities."""
    columns = dict(columns)
    require_weights(columns, source)
    size, counted = len(columns["arm"]), "count" in columns
    if size == 0:
        raise source.error("there are no rounds")
    actions, names = read_arms(columns["arm"], arms, source, counted)
    if arms is None:
        actions, names = with_logged_arms(actions, names, logged)
        actions, names = with_logged_arms(actions, names, {} if isinstance(offers, np.ndarray) else offers)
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

    forced = cells.flags(columns["forced"], source) if "forced" in columns else np.zeros(size, dtype=bool)
    ordering = read_order(columns, actions, forced, unused, source)
    order, batch, new_batch = ordering.order, ordering.batch, ordering.new_batch
    batch_starts = np.append(np.flatnonzero(new_batch), size) if batch else np.arange(size + 1)
    probabilities = read_probabilities(logged, names, source)
    if probabilities is not None:
        probabilities = probabilities[order][new_batch] if counted else np.ascontiguousarray(probabilities[order])
    log = LogData(
        arms=tuple(names),
        actions=np.array(actions[order], dtype=np.int32),
        forced=forced[order] & (actions != MISSED)[order],
        rounds=None if ordering.rounds is None else np.ascontiguousarray(ordering.rounds),
        counts=np.array(cells.whole_numbers(columns["count"], source, "count")[order]) if counted else None,
        batch_starts=batch_starts,
        episode_starts=np.searchsorted(batch_starts, np.append(np.flatnonzero(ordering.new_episode), size)),
        batch_labels=batch.labels[batch.codes[order][new_batch]] if batch else None,
        episodes=ordering.episodes,
        probabilities=probabilities,
        rewards=np.array(cells.numbers(columns["reward"], source)[order]) if "reward" in columns else None,
    )
    if not ((log.actions != MISSED) & (True if log.counts is None else log.counts > 0)).any():
        raise source.error("no arm was ever pulled")
    if batch and log.n_batches == log.n_episodes and not counted and tidy(columns["batch"].name) != "batch":
        raise source.error(
            f"column {columns['batch'].name!r} would put each episode in a single batch, in which nothing is "
            f"learned; if it is not the batch, pass {option('batch', None)}"
        )
    log = differenced(log, source) if source.cumulative else log
    if "weight" in columns:
        log = apportioned(log, read_weights(columns["weight"], source)[order], source)
    marks, own = marks_by_row(offers, names, source), None
    if log.counts is not None and (source.offers_filled or "offered" in columns):
        own = log.counts != cells.BLANK if source.offers_filled else cells.flags(columns["offered"], source)[order]
    return with_offers(log, None if marks is None else marks[order], own, source), ordering


def finished(log: LogData, source: Source, moments: pd.DatetimeIndex | None = None) -> LogData:
    """With its skipped rounds, the batches and offers that the options make, and all that the reader noticed.

    `moments` are the rounds' timestamps, if an option needs them.
    """
    form = source.date_form or {True: "%d %m %Y", False: "%m %d %Y", None: None}[source.dayfirst]
    if source.update_every is not None and moments is None:
        if log.counts is None or log.batch_labels is None:
            raise source.error(f"update_every needs a column of timestamps; name it with {option('time')}")
        moments = moments_of(pd.Series(log.batch_labels, name="batch"), source)
    log = log if source.absent else replace(log, missing_pulls=missing_pulls(log))
    if moments is not None:
        log = _with_spans(log, moments, form, source)
        log = log if source.update_every is None else batched_by_time(log, moments, source)
    log = _with_batch_size(_with_skipped_rounds(log, source), source.batch_size, source)
    log = _with_spans(log, None, form, source) if moments is None else log
    return replace(log, notes=tuple(dict.fromkeys(source.notes)), doubts=tuple(source.doubts.values()), date_form=form)


def _with_spans(log: LogData, moments: pd.Index | None, date_form: str | None, source: Source) -> LogData:
    if are_spans(source.offered):
        steps = span_labels(log) if moments is None else moments
        try:
            marks = marks_within(source.offered, log.arms, steps, date_form)
        except InputError as error:
            raise source.error(str(error)) from None
        log = replace(log, offered=marks if log.offered is None else marks & log.offered)
    return checked_offers(log, source)


def _with_skipped_rounds(log: LogData, source: Source) -> LogData:
    """A round number that is absent from the middle of an episode is a missed round."""
    if log.rounds is None:
        return log
    firsts = Layout(log).step_starts
    skipped = int((log.rounds[firsts[1:] - 1] - log.rounds[firsts[:-1]] + 1).sum()) - len(log.rounds)
    if skipped == 0:
        return log
    if skipped > len(log.rounds) + 1000:
        source.notes.append("the round numbers are far apart, so they only order the rows")
        return log
    source.notes.append(f"{skipped:,} skipped round numbers are missed rounds")
    room = np.append(np.diff(log.rounds), 1)
    room[firsts[1:] - 1] = 1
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
        offered=None if log.offered is None else log.offered.repeat(room, axis=0),
        given=log.given and log.given.moved(places[:-1]),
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
