"""From `simulate`'s options to a Schedule."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.errors import InputError, listing, require_whole
from bayes_ilite.logs.labels import position_of
from bayes_ilite.logs.reading.assemble import batch_offsets
from bayes_ilite.logs.reading.offers import marks_by_row, stated_offers
from bayes_ilite.logs.reading.source import Source
from bayes_ilite.logs.reading.spans import are_spans, marks_within
from bayes_ilite.simulation.world import FREE, Schedule


def make_schedule(
    rounds: Any, batch_size: Any, forced: Any, counts: bool, offered: Any, labels: list[Any], runs: int
) -> Schedule:
    rounds = require_whole("rounds", np.sum(batch_size) if rounds is None and np.ndim(batch_size) else rounds, 1)
    batches = len(batch_size) if np.ndim(batch_size) else rounds // require_whole("batch_size", batch_size, 1)
    cells = runs * len(labels) * (batches if counts else rounds)
    if cells > limits.TABLE_CELLS:
        raise InputError(
            f"{cells:,} beliefs is past the limit of {limits.TABLE_CELLS:,}; "
            "simulate fewer rounds, or batches with counts=True"
        )
    offsets = batch_offsets(rounds, batch_size)
    if len(forced) > (0 if counts else rounds):
        raise InputError("forced needs a log of rounds (not counts=True) with at least as many rounds as it lists")
    pieces, marks = (offsets, None) if offered is None else _pieces(offered, offsets, counts, labels)
    batch = np.searchsorted(offsets, pieces[:-1], side="right") - 1
    if counts:
        return Schedule(pieces, np.zeros((len(batch), len(labels)), dtype=np.int64), batch, marks)
    imposed = np.full(rounds, FREE)
    imposed[: len(forced)] = [position_of(arm, labels, "forced arm", "arms") for arm in forced]
    return Schedule(pieces, imposed, batch, marks)


def _pieces(offered: Any, offsets: np.ndarray, counts: bool, labels: list[Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """Their offsets, and the arms on offer in each."""
    starts = offsets[:-1]
    if are_spans(offered):
        marks = marks_within(offered, labels, pd.RangeIndex(1, len(offsets)), None)
    else:
        source = Source("simulate", offered=offered)
        if not counts and len(pd.DataFrame(offered) if hasattr(offered, "keys") else np.atleast_1d(offered)) != len(
            starts
        ):
            starts = np.arange(offsets[-1])
        given = marks_by_row(stated_offers(len(starts), source), labels, source)
        if given is None:
            raise InputError(f"offered must say when some of the arms {listing(labels)} are on offer, not {offered!r}")
        marks = given
    if not marks.any(axis=1).all():
        raise InputError(f"no arm is on offer in round {starts[marks.any(axis=1).argmin()] + 1:,}")
    kept = np.isin(starts, offsets) | (marks != np.roll(marks, 1, axis=0)).any(axis=1)
    return np.append(starts[kept], offsets[-1]), None if marks.all() else marks[kept]
