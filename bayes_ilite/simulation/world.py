"""What a demonstrator plays against, and what is recorded."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_ilite.logs.data import MISSED

FREE = -2


class World(NamedTuple):
    """(run, arm) true means, and the rewards' (run, 1) standard deviation; None for Bernoulli rewards."""

    means: np.ndarray
    noise_sd: np.ndarray | None

    def rewards(self, actions: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """For (run, round) actions. `noise` is uniform for Bernoulli rewards, and else already scaled."""
        expected = self.means[np.arange(len(actions))[:, None], actions]
        return np.where(actions == MISSED, np.nan, noise < expected if self.noise_sd is None else expected + noise)


class Schedule(NamedTuple):
    """Batch offsets in rounds, and what is imposed on the demonstrator.

    `imposed` is, for each round, FREE, MISSED or a forced arm; to simulate counts alone it is
    instead a (batch, arm) table of forced pulls, which come on top of the batch's rounds.
    """

    offsets: np.ndarray
    imposed: np.ndarray


@dataclass
class Plays:
    """`actions` and `rewards` are (run, round), or (run, batch, arm) counts and sums. The rest is (run, batch, arm)."""

    actions: np.ndarray
    rewards: np.ndarray
    probabilities: np.ndarray
    means: np.ndarray


def choose(shares: np.ndarray, luck: np.ndarray, imposed: np.ndarray) -> np.ndarray:
    """(run, round) actions from (run, round or 1, arm) probabilities and a uniform number for each."""
    return np.where(imposed == FREE, (luck[..., None] >= shares.cumsum(axis=-1)[..., :-1]).sum(axis=-1), imposed)
