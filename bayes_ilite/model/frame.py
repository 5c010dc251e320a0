"""The coordinates that NUTS explores, in which the posterior of x is close to a standard normal.

This is a change of variables, so it never changes the posterior. With Δ the parameters' move from the anchor:

    stretched = position · exp(stretch·Δ)
    white     = stretched + shift·curved(Δ) + tilt·curved(Δ) · (the stretched coordinate of the episode's common level)
    x         = mode + R · white
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.arrays import data, xp
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.paths import Paths
from bayes_ilite.model.whitening import Root, times_inverse, times_root


def curved(delta: Any) -> Any:
    """Two terms for each feature, the first with slope 1. If Δ moves a log prior variance, they span a reward's weight to the ±½."""
    root = xp.sqrt((1 + xp.exp(-delta)) / 2)
    return xp.concatenate([4 * (1 - root), 4 * (root + 1 / root - 2)], axis=-1)


class Following(NamedTuple):
    """How the approximation follows the parameters.

    By slot: its episode, the slot of that episode's common level, and a row of `shift`, `tilt` and `stretch`.
    """

    episode: Any
    level_slot: Any
    shift: Any
    tilt: Any
    stretch: Any

    def at(self, delta: Any) -> tuple[Any, Any, Any]:
        """Each slot's shift, tilt and log stretch, for a Δ with one row or a row an episode."""

        def along(coefficients: Any, terms: Any) -> Any:
            return coefficients @ terms if terms.ndim == 1 else (coefficients * terms[self.episode]).sum(axis=-1)

        terms = curved(delta)
        return along(self.shift, terms), along(self.tilt, terms), along(self.stretch, delta)


class Ruler(NamedTuple):
    """By field: its (1 or episode, width) free values at the anchor, and the (feature, width) rows that measure Δ."""

    anchor: dict[str, np.ndarray]
    measure: dict[str, np.ndarray]

    def delta(self, parameters: Parameters, log: ActionLog) -> Any:
        """(feature,), or (episode, feature) if some parameter differs between episodes."""
        total = 0
        for name, anchor in self.anchor.items():
            free = NUMBERS[name].scale.free(parameters[name].at(log, np.arange(log.n_episodes)))
            ones = [axis for axis in (0, 1) if anchor.shape[axis] == 1]
            move, rows = free - data(anchor, free, tuple(ones)), data(self.measure[name], free, (1,) * (1 in ones))
            total = total + ((move[0] if 0 in ones else move[:, None, :]) * rows).sum(axis=-1)
        return total


class Frame(NamedTuple):
    """`unworld` holds the inverses of `root.world`."""

    mode: Any
    root: Root
    unworld: Any
    paths: Paths
    following: Following | None

    def place(self, position: Any, delta: Any) -> Any:
        """x."""
        white = position
        if self.following is not None:
            shift, tilt, stretch = self.following.at(delta)
            stretched = position * xp.exp(stretch)
            white = stretched + shift + tilt * stretched[self.following.level_slot]
        return self.mode + times_root(white, *self.root, *self.paths)[0]

    def locate(self, x: Any, delta: Any) -> Any:
        """The position. The common level's own tilt is 0."""
        white = times_inverse(x - self.mode, self.unworld, *self.root[1:], *self.paths)[0]
        if self.following is None:
            return white
        shift, tilt, stretch = self.following.at(delta)
        return (white - shift - tilt * (white - shift)[self.following.level_slot]) * xp.exp(-stretch)

    def log_jacobian(self, delta: Any) -> Any:
        fixed = xp.log(self.root.scale).sum()
        return fixed if self.following is None else fixed + self.following.at(delta)[2].sum()
