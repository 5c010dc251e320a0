"""Epochs and cells: which stretches of a log share one set of beliefs, and which latent values stand for them.

A *cell* is a run of one arm's pull counts, with one latent value: the average over the run. An
*epoch* is a run of rows in which no arm leaves its cell and the same arms are on offer. A *slot* is a position
in the latent vector: first one for each episode and arm, holding its true mean, then one for each cell.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_ilite import limits
from bayes_ilite.compiled.jit import Actions, IndexMatrix, Indices, MarkMatrix, Marks, kernel
from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog


@dataclass(frozen=True, eq=False)
class Epochs:
    """Per epoch: its first row and each arm's slot. Per slot: its episode, its arm and its range of pull counts.

    The cells of an episode are ordered by their last epoch. An arm with no pulls uses its true mean's slot.
    `by_entry`, the cells are instead the entries of entries.py, and `with_rewards` some rewards are known.
    Epochs that are split by the `previous` arm share their first row. Those `for_an_optimist` are finer by default.
    """

    first_row: np.ndarray
    slot_of: np.ndarray
    episode: np.ndarray
    arm: np.ndarray
    low: np.ndarray
    high: np.ndarray
    previous: np.ndarray | None = None
    by_entry: bool = False
    with_rewards: bool = False
    for_an_optimist: bool = False

    @cached_property
    def n_world(self) -> int:
        return int(np.count_nonzero(self.high == 0))

    @cached_property
    def pulls(self) -> np.ndarray:
        """The count that stands for each slot."""
        return (self.low + self.high) / 2

    @cached_property
    def epoch_episode(self) -> np.ndarray:
        return self.episode[self.slot_of[:, 0]]

    @cached_property
    def cell_starts(self) -> np.ndarray:
        """The first cell's slot for each episode, and the number of slots."""
        episodes = self.episode[self.n_world - 1] + 1
        return self.n_world + np.searchsorted(self.episode[self.n_world :], np.arange(episodes + 1))

    def holding(self, rows: np.ndarray) -> np.ndarray:
        """The last epoch to begin by each row, or the first of all."""
        return np.maximum(np.searchsorted(self.first_row, rows, side="right") - 1, 0)

    def of_choices(self, log: ActionLog, rows: np.ndarray) -> np.ndarray:
        """The epoch of each row that is evidence."""
        whole = self.holding(rows)
        if self.previous is None:
            return whole
        keys, span = self.first_row * (log.n_arms + 1) + self.previous, log.n_arms + 1
        return np.searchsorted(keys, self.first_row[whole] * span + log.layout.previous_arms[rows])

    def tally(self, log: ActionLog, weights: np.ndarray) -> np.ndarray:
        """(epoch, arm) sums of the weights of rows that are evidence."""
        if self.previous is None:
            return log.layout.sum_rows(np.append(self.first_row, len(weights)), weights)
        rows = np.flatnonzero(weights)
        places = self.of_choices(log, rows) * log.n_arms + log.actions[rows]
        return np.bincount(places, weights[rows], self.slot_of.size).astype(np.int64).reshape(self.slot_of.shape)

    @cached_property
    def last_epoch(self) -> np.ndarray:
        last = np.zeros(len(self.arm), dtype=np.int64)
        np.maximum.at(last, self.slot_of, np.arange(len(self.slot_of))[:, None])
        return last


@kernel("spans", "opens")
def _find_breaks(
    actions: Actions,
    counts: Indices,
    informative: Marks,
    batch_starts: Indices,
    episode_starts: Indices,
    delay: int,
    resolution: float,
    arms: int,
    room: int,
) -> tuple[IndexMatrix, MarkMatrix]:
    """Each epoch's first and last informative batch, and which arms open a cell in it; at most `room` epochs.

    When one arm outgrows its cell, every arm that is past half of its own opens a new one too. That
    keeps the number of epochs near one arm's number of cells, not the sum over the arms. So does a rarely
    pulled arm whose cell has grown old: the log dwells on its last count, which an average would misstate.
    """
    spans, opens = np.empty((room, 2), np.int64), np.empty((room, arms), np.bool_)
    pulls, low, born = np.empty(arms), np.empty(arms), np.empty(arms)
    epochs = 0
    for episode in range(len(episode_starts) - 1):
        first, fresh, outgrown = episode_starts[episode], True, True
        for a in range(arms):
            pulls[a], low[a], born[a] = 0.0, 0.0, 0.0
        for batch in range(first, episode_starts[episode + 1]):
            arrived = batch - delay - 1
            if arrived >= first:
                for row in range(batch_starts[arrived], batch_starts[arrived + 1]):
                    a = actions[row]
                    if a >= 0:
                        pulls[a] += counts[row] if len(counts) else 1
                        outgrown |= pulls[a] > low[a] * (1 + resolution)
            if not informative[batch]:
                continue
            if outgrown:
                if epochs == room:
                    return spans[:epochs], opens[:epochs]
                for a in range(arms):
                    full = pulls[a] > low[a] * (1 + resolution / 2)
                    stale = pulls[a] > low[a] and batch - first > born[a] * (1 + 2 * resolution)
                    opens[epochs, a] = fresh or full or stale
                    if opens[epochs, a]:
                        low[a], born[a] = pulls[a], batch - first
                spans[epochs, 0] = batch
                epochs, fresh, outgrown = epochs + 1, False, False
            spans[epochs - 1, 1] = batch
    return spans[:epochs], opens[:epochs]


def find_epochs(log: ActionLog, evidence: np.ndarray, delay: int, resolution: float) -> Epochs:
    """`evidence` marks the rows that are. Resolution 0 gives every pull count its own cell."""
    arms = log.n_arms
    informative = (
        evidence if log.n_batches == len(evidence) else np.logical_or.reduceat(evidence, log.batch_starts[:-1])
    )
    room = min(int(np.count_nonzero(informative)), limits.CURVATURE_CELLS // arms**2)
    counts = np.empty(0, dtype=np.int64) if log.counts is None else log.counts
    given = (log.actions, counts, informative, log.batch_starts, log.episode_starts)
    spans, opens = _find_breaks(*given, delay, resolution, arms, room + 1)
    found = len(spans)
    require_room(found, arms)
    pulls = log.layout.known_before(spans.ravel(), delay).reshape(found, 2, arms)
    closes = np.vstack([opens[1:], np.ones((1, arms), dtype=bool)])
    opened_in = np.maximum.accumulate(np.where(opens, np.arange(found)[:, None], 0), axis=0)
    low = np.take_along_axis(pulls[:, 0], opened_in, axis=0)
    last, arm = np.nonzero(closes & (low > 0))
    episode = log.layout.episode_of(spans[:, 0])
    world = np.arange(log.n_episodes * arms)
    by_opening = episode[:, None] * arms + np.arange(arms)
    by_opening[opened_in[last, arm], arm] = len(world) + np.arange(len(arm))
    epochs = Epochs(
        first_row=log.batch_starts[spans[:, 0]],
        slot_of=np.take_along_axis(by_opening, opened_in, axis=0),
        episode=np.concatenate([world // arms, episode[last]]),
        arm=np.concatenate([world % arms, arm]),
        low=np.concatenate([0 * world, low[last, arm]]),
        high=np.concatenate([0 * world, pulls[last, 1, arm]]),
    )
    return epochs if log.offered is None else _split_by_offer(epochs, log, evidence)


def _split_by_offer(epochs: Epochs, log: ActionLog, evidence: np.ndarray) -> Epochs:
    """The new epochs share the cells, so there are no more latent values."""
    starts = log.layout.piece_starts[:-1]
    starts = starts[np.logical_or.reduceat(evidence, starts)]
    whole, offered = epochs.holding(starts), np.asarray(log.layout.offered_at(starts))
    new = np.append(True, (np.diff(whole) > 0) | (offered[1:] != offered[:-1]).any(axis=1))
    require_room(int(new.sum()), log.n_arms)
    return replace(epochs, first_row=starts[new], slot_of=epochs.slot_of[whole[new]])


def split_by_previous(epochs: Epochs, log: ActionLog, evidence: np.ndarray) -> Epochs:
    """The new epochs share the cells too."""
    rows, span = np.flatnonzero(evidence), log.n_arms + 1
    whole, previous = np.divmod(np.unique(epochs.holding(rows) * span + log.layout.previous_arms[rows] + 1), span)
    require_room(len(whole), log.n_arms)
    return replace(epochs, first_row=epochs.first_row[whole], slot_of=epochs.slot_of[whole], previous=previous - 1)


def require_room(epochs: int, arms: int) -> None:
    if epochs > (most := limits.CURVATURE_CELLS // arms**2):
        raise InputError(
            f"the model would need more than {most:,} epochs for {arms} arms, which is past its size limit; "
            "give the log in batches, raise resolution=, or fit fewer episodes at a time"
        )
