"""Epochs and cells: which stretches of a log share one set of beliefs, and which latent values stand for them.

A *cell* is a run of one arm's pull counts, with one latent value: the average over the run. An
*epoch* is a run of batches in which no arm leaves its cell. A *slot* is a position in the latent
vector: first one for each episode and arm, holding its true mean, then one for each cell.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_ilite import limits
from bayes_ilite.compiled import Indices, Vector, allocating_kernel
from bayes_ilite.errors import InputError
from bayes_ilite.logs.action_log import ActionLog

DEFAULT_RESOLUTION = 0.05


@dataclass(frozen=True, eq=False)
class Epochs:
    """Per epoch: its first batch and each arm's slot. Per slot: its episode, its arm and its range of pull counts.

    The cells of an episode are ordered by their last epoch. An arm with no pulls uses its true mean's slot.
    """

    first_batch: np.ndarray
    slot_of: np.ndarray
    episode: np.ndarray
    arm: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def n_world(self) -> int:
        return int(np.count_nonzero(self.high == 0))

    @property
    def pulls(self) -> np.ndarray:
        """The count that stands for each slot."""
        return (self.low + self.high) / 2

    @property
    def epoch_episode(self) -> np.ndarray:
        return self.episode[self.slot_of[:, 0]]

    @cached_property
    def cell_starts(self) -> np.ndarray:
        """The first cell's slot for each episode, and the number of slots."""
        episodes = self.episode[self.n_world - 1] + 1
        return self.n_world + np.searchsorted(self.episode[self.n_world :], np.arange(episodes + 1))

    @cached_property
    def last_epoch(self) -> np.ndarray:
        last = np.zeros(len(self.arm), dtype=np.int64)
        np.maximum.at(last, self.slot_of, np.arange(len(self.slot_of))[:, None])
        return last


@allocating_kernel
def _find_breaks(
    actions: np.ndarray,
    counts: Indices,
    informative: np.ndarray,
    batch_starts: Indices,
    episode_starts: Indices,
    delay: int,
    resolution: float,
    spans: np.ndarray,
    opens: np.ndarray,
) -> int:
    """Fill each epoch's first and last informative batch, and which arms open a cell in it; −1 if there is no room.

    When one arm outgrows its cell, every arm that is past half of its own opens a new one too. That
    keeps the number of epochs near one arm's number of cells, not the sum over the arms. So does a rarely
    pulled arm whose cell has grown old: the log dwells on its last count, which an average would misstate.
    """
    arms = opens.shape[1]
    pulls, low, born = np.zeros(arms), np.zeros(arms), np.zeros(arms)
    epochs = 0
    for episode in range(len(episode_starts) - 1):
        first, fresh, outgrown = episode_starts[episode], True, True
        for a in range(arms):
            pulls[a], low[a] = 0.0, 0.0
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
                if epochs == len(spans):
                    return -1
                for a in range(arms):
                    full = pulls[a] > low[a] * (1 + resolution / 2)
                    stale = pulls[a] > low[a] and batch - first > born[a] * (1 + 2 * resolution)
                    if fresh or full or stale:
                        opens[epochs, a], low[a], born[a] = True, pulls[a], batch - first
                spans[epochs, 0] = batch
                epochs, fresh, outgrown = epochs + 1, False, False
            spans[epochs - 1, 1] = batch
    return epochs


def find_epochs(log: ActionLog, informative: np.ndarray, delay: int, resolution: float) -> Epochs:
    """`informative` marks the batches that are evidence. Resolution 0 gives every pull count its own cell."""
    arms = log.n_arms
    room = min(int(np.count_nonzero(informative)), limits.CURVATURE_CELLS // arms**2)
    spans, opens = np.zeros((room, 2), dtype=np.int64), np.zeros((room, arms), dtype=bool)
    counts = np.empty(0, dtype=np.int64) if log.counts is None else log.counts
    given = (log.actions.astype(np.int32, copy=False), counts, informative, log.batch_starts, log.episode_starts)
    # Numba compiles afresh for read-only arrays, which pandas hands out.
    actions, counts, informative, batches, episodes = (np.require(array, requirements=["C", "W"]) for array in given)
    found = _find_breaks(actions, counts, informative, batches, episodes, delay, resolution, spans, opens)
    if found < 0:
        raise InputError(
            f"the model would need more than {room:,} epochs for {arms} arms, which is past its size limit; "
            "give the log in batches, raise resolution=, or fit fewer episodes at a time"
        )
    spans, opens = spans[:found], opens[:found]
    pulls = log.layout.known_before(spans.ravel(), delay).reshape(found, 2, arms)
    closes = np.vstack([opens[1:], np.ones((1, arms), dtype=bool)])
    opened_in = np.maximum.accumulate(np.where(opens, np.arange(found)[:, None], 0), axis=0)
    low = np.take_along_axis(pulls[:, 0], opened_in, axis=0)
    last, arm = np.nonzero(closes & (low > 0))
    episode = log.layout.episode_of(spans[:, 0])
    world = np.arange(log.n_episodes * arms)
    by_opening = episode[:, None] * arms + np.arange(arms)
    by_opening[opened_in[last, arm], arm] = len(world) + np.arange(len(arm))
    return Epochs(
        first_batch=spans[:, 0].copy(),
        slot_of=np.take_along_axis(by_opening, opened_in, axis=0),
        episode=np.concatenate([world // arms, episode[last]]),
        arm=np.concatenate([world % arms, arm]),
        low=np.concatenate([0 * world, low[last, arm]]),
        high=np.concatenate([0 * world, pulls[last, 1, arm]]),
    )


@allocating_kernel
def _innovation_weights(track: Indices, start: Vector, end: Vector, tracks: int) -> tuple[Vector, Vector]:
    own, lasting = np.zeros(len(track)), np.zeros(len(track))
    reached, variance = np.zeros(tracks), np.zeros(tracks)
    for cell in range(len(track) - 1, -1, -1):
        t = track[cell]
        before, width = variance[t] + start[cell] - reached[t], end[cell] - start[cell]
        own[cell] = np.sqrt(before + width / 3)
        lasting[cell] = (before + width / 2) / own[cell]
        reached[t], variance[t] = end[cell], width * (before / 3 + width / 12) / (before + width / 3)
    return own, lasting


def innovation_weights(epochs: Epochs) -> tuple[np.ndarray, np.ndarray]:
    """How a cell's standard normal innovation enters its own value, and the values of its arm's earlier cells.

    In units of the noise, an arm's sample mean after n pulls is its true mean plus a Brownian motion
    at time 1/n. These are the Kalman filter's weights for that motion's averages over the cells.
    """
    world, arms = epochs.n_world, epochs.slot_of.shape[1]
    track = (epochs.episode * arms + epochs.arm)[world:]
    own, lasting = _innovation_weights(track, 1 / epochs.high[world:], 1 / epochs.low[world:], world)
    return np.concatenate([np.zeros(world), own]), np.concatenate([np.zeros(world), lasting])
