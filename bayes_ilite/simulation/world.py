"""What a demonstrator plays against, and what is recorded."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayes_ilite.logs.data import MISSED

FREE = -2


class World(NamedTuple):
    """(run, arm) true means, and the rewards' (run, 1) standard deviation; None for Bernoulli rewards.

    `drift` is the variance that the means, or their log odds, gain at each update.
    """

    means: np.ndarray
    noise_sd: np.ndarray | None
    drift: np.ndarray | None = None

    def updated(self, rng: np.random.Generator) -> "World":
        if self.drift is None:
            return self
        move = np.sqrt(self.drift) * rng.standard_normal(self.means.shape)
        return self._replace(means=expit(logit(self.means) + move) if self.noise_sd is None else self.means + move)

    def rewards(self, actions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """For (run, round) actions. `noise` is uniform for Bernoulli rewards, and else already scaled."""
        expected = self.means[np.arange(len(actions))[:, None], actions]
        return np.where(actions == MISSED, np.nan, noise < expected if self.noise_sd is None else expected + noise)


class Schedule(NamedTuple):
    """The offsets in rounds of the *pieces*, which are the batches cut wherever the offer changes.

    `imposed` is, for each round, FREE, MISSED or a forced arm; to simulate counts alone it is
    instead a (piece, arm) table of forced pulls, which come on top of the piece's rounds.
    `batch` numbers each piece's batch, and `offered` is (piece, arm) or None.
    """

    offsets: np.ndarray
    imposed: np.ndarray
    batch: np.ndarray
    offered: np.ndarray | None = None

    @property
    def batch_offsets(self) -> np.ndarray:
        return self.offsets[np.flatnonzero(np.diff(self.batch, prepend=-1, append=-1))]


@dataclass
class Plays:
    """`actions` and `rewards` are (run, round), or (run, piece, arm) counts and sums. The rest is (run, piece, arm)."""

    actions: np.ndarray
    rewards: np.ndarray
    probabilities: np.ndarray
    means: np.ndarray
    # The true means, if they drift.
    drifted: np.ndarray | None = None


def choose(shares: np.ndarray, luck: np.ndarray, imposed: np.ndarray) -> np.ndarray:
    """(run, round) actions from (run, round or 1, arm) probabilities and a uniform number for each."""
    return np.where(imposed == FREE, (luck[..., None] >= shares.cumsum(axis=-1)[..., :-1]).sum(axis=-1), imposed)
