"""The hidden rewards of a learner that never forgets: a latent value for each cell of pull counts.

In units of the noise, an arm's sample mean after n pulls is its true mean plus a Brownian motion at
time 1/n. So, going through an arm's cells from its last pull to its first, with `total` starting at the true mean:

    latent = total + own · innovation,        total ← total + lasting · innovation.

`own` and `lasting` are the Kalman filter's weights for that motion's averages over the cells.
"""

from typing import Any

import numpy as np

from bayes_ilite.compiled.data import data
from bayes_ilite.compiled.jit import Indices, Vector, kernel
from bayes_ilite.learner.parts import WorldPrior
from bayes_ilite.model.epochs import Epochs
from bayes_ilite.model.hidden import Hidden, Tallies
from bayes_ilite.model.paths import Paths, add_up, paths_with, take_apart


class Cells(Hidden):
    @property
    def world_prior(self) -> WorldPrior:
        setting = self.setting
        values = setting.values(self.parameters, np.arange(setting.log.n_episodes), self.beside)
        return setting.learner.parts.beliefs.world_prior(values)

    @property
    def paths(self) -> Paths:
        return self.setting.cell_paths

    def latent(self, x: Any) -> Any:
        return add_up(x, self.setting.epochs.slot_of, *self.paths)[0]

    def from_standard(self, standard: Any) -> Any:
        return self.latent(self.prior.colour(standard))

    def tallies(self, latent: Any, epochs: Any = slice(None)) -> Tallies:
        pulls = data(self.setting.epoch_pulls[(epochs, None) if self.by_draw else epochs], self.beside)
        return self.setting.tallies_at(self.values(epochs), pulls, latent)

    def stored(self, standard: np.ndarray) -> np.ndarray:
        """The latent values, from which results/bridge.py fills in every pull count."""
        return add_up(self.prior.colour(standard), self.setting.epochs.slot_of[:0], *self.paths)[1]

    def standard(self, stored: np.ndarray) -> np.ndarray:
        return self.prior.standardise(take_apart(stored, *self.paths)[0])


def cell_paths(epochs: Epochs) -> Paths:
    track = epochs.episode * epochs.slot_of.shape[1] + epochs.arm
    own, lasting = _weights(track, epochs.low, epochs.high, epochs.n_world)
    return paths_with(epochs, keep=0.0, load=1.0, own=own, carry=1.0, lasting=lasting)


@kernel("own", "lasting")
def _weights(track: Indices, low: Indices, high: Indices, n_world: int) -> tuple[Vector, Vector]:
    """`track` is the slot of a cell's true mean. By track: the time reached, and the variance that is left there."""
    own, lasting = np.empty(len(track)), np.empty(len(track))
    reached, variance = np.empty(n_world), np.empty(n_world)
    for slot in range(n_world):
        own[slot], lasting[slot], reached[slot], variance[slot] = 0.0, 0.0, 0.0, 0.0
    for cell in range(len(track) - 1, n_world - 1, -1):
        t, start, end = track[cell], 1 / high[cell], 1 / low[cell]
        before, width = variance[t] + start - reached[t], end - start
        own[cell] = np.sqrt(before + width / 3)
        lasting[cell] = (before + width / 2) / own[cell]
        reached[t], variance[t] = end, width * (before / 3 + width / 12) / (before + width / 3)
    return own, lasting
