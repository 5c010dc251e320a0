"""Hidden: how the latent vector x becomes the pulls and sums of rewards behind each epoch's beliefs.

There are two ways: cells.py for a learner that never forgets, with no reward known; and entries.py for any other.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data
from bayes_ilite.learner.offers import offering
from bayes_ilite.learner.parts import CELLS_SOFTNESS, EXPECTED_RATE, PREVIOUS, UPDATES, Values, WorldPrior
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.paths import Paths

if TYPE_CHECKING:
    from bayes_ilite.model.problem import Setting


class SlotPrior(NamedTuple):
    """The prior of x: standard normals, each episode's true means mixed by `mixing` if any, all times `scale`.

    That is `world_sd` for the true means, and `cell_sd`, which is 1, for the innovations.
    """

    world_sd: Any
    cell_sd: Any
    mixing: Any
    n_world: Any

    @property
    def scale(self) -> Any:
        return xp.concatenate([self.world_sd, self.cell_sd])

    def colour(self, standard: Any) -> Any:
        return self.scale * (standard if self.mixing is None else self._mixed(standard, self.mixing))

    def standardise(self, x: Any) -> Any:
        return x / self.scale if self.mixing is None else self._mixed(x / self.scale, xp.inv(self.mixing))

    def log_determinant(self) -> Any:
        total = xp.log(self.world_sd).sum()
        return total if self.mixing is None else total + self.n_world * xp.log(xp.diagonal(self.mixing)).mean()

    def _mixed(self, x: Any, matrix: Any) -> Any:
        world = (x[: self.n_world].reshape((-1, 1, matrix.shape[0])) * matrix).sum(axis=-1)
        return xp.concatenate([world.ravel(), x[self.n_world :]])


class Tallies(NamedTuple):
    """What the parts take: their `values`, and the (epoch, arm) pulls and sums of rewards."""

    values: Values
    pulls: Any
    sums: Any


@dataclass(frozen=True, eq=False)
class Hidden:
    """At given parameters; in a graph, if `beside` is in one.

    With `by_draw` the parameters are draws, and results have an axis for those before the arm.
    """

    setting: "Setting"
    parameters: Parameters
    beside: Any = None
    by_draw: bool = False

    @property
    def world_prior(self) -> WorldPrior:
        """With a row an episode, or one for all."""
        raise NotImplementedError

    @property
    def paths(self) -> Paths:
        """The latent values' slopes in x."""
        raise NotImplementedError

    def latent(self, x: Any) -> Any:
        """By (epoch, arm)."""
        raise NotImplementedError

    def from_standard(self, standard: Any) -> Any:
        """`latent`, from the standard normals of x's prior."""
        raise NotImplementedError

    def tallies(self, latent: Any, epochs: Any = slice(None)) -> Tallies:
        """From these epochs' latent values."""
        raise NotImplementedError

    def stored(self, standard: np.ndarray) -> np.ndarray:
        """What a posterior keeps of one draw, by slot."""
        raise NotImplementedError

    def standard(self, stored: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def log_known(self) -> Any:
        """By episode, or in a graph in any pieces: the known rewards' log density, up to a constant."""
        raise NotImplementedError

    def values(self, epochs: Any = slice(None)) -> dict[str, Any]:
        """The parts' `values` in these epochs."""
        setting, rows = self.setting, (epochs, None) if self.by_draw else epochs
        log, previous = setting.log, setting.epochs.previous
        values = setting.values(self.parameters, setting.epochs.epoch_episode[epochs], self.beside)
        if previous is not None:
            values[PREVIOUS] = data(1.0 * (previous[rows][..., None] == np.arange(log.n_arms)), self.beside)
        if setting.learner.lapse_half_life is not None:
            values[UPDATES] = data(setting.epoch_updates[rows][..., None], self.beside, (1,))
        if "base_rate" in setting.known:
            values[EXPECTED_RATE] = data(setting.known["base_rate"], self.beside, (0,))
        values[CELLS_SOFTNESS] = setting.softness
        offered = log.layout.offered_at(setting.epochs.first_row)
        return offering(values, None if offered is None else data(offered[rows], self.beside))

    @cached_property
    def prior(self) -> SlotPrior:
        log, world, (sd, mixing) = self.setting.log, self.setting.epochs.n_world, self.world_prior
        shapes = (log.n_episodes, log.n_arms), self.setting.n_slots - world
        by_arm, cells = (data(np.ones(shape), self.beside) for shape in shapes)
        mixing = mixing if mixing is None or mixing.ndim == 2 else mixing[0]
        return SlotPrior((sd * by_arm).ravel(), cells, mixing, data(world, self.beside))
