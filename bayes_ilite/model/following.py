"""How the Laplace approximation follows the parameters. With Δ their move from the anchor, by feature:

    stretched = position · exp(stretch·levelling)
    white     = stretched + shift·curves + (tilt·curves) · the white coordinate of the episode's common level

`levelling` is a function of each Δ, and `curves` are two more, `first` and `second`.
Δ and the curves have a row for each *group*: all the episodes, or each one.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data
from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import Cube, Indices, Matrix, Vector, inner, kernel
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.kernels.special import exp
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.parameters import Parameters


def curves(delta: Any) -> tuple[Any, Any, Any]:
    """`levelling`, `first` and `second`. All but the last have slope 1 at 0.

    If Δ moves a log prior variance, they are the log of a reward's weight, and span that weight to the ±½.
    """
    root = xp.sqrt((1 + xp.exp(-delta)) / 2)
    return -4 * xp.log(root), 4 * (1 - root), 4 * (root + 1 / root - 2)


class Ruler(NamedTuple):
    """By field: its (group, width) free values at the anchor, and the (feature, width) rows that measure Δ."""

    anchor: dict[str, np.ndarray]
    measure: dict[str, np.ndarray]

    def delta(self, parameters: Parameters, log: ActionLog) -> Any:
        """(group, feature)."""
        terms = []
        for name, anchor in self.anchor.items():
            free = NUMBERS[name].scale.free(parameters[name].at(log, np.arange(log.n_episodes)))
            single = tuple(axis for axis in (0, 1) if anchor.shape[axis] == 1)
            move, rows = free - data(anchor, free, single), data(self.measure[name], free, (1,) * (1 in single))
            terms.append((move[:, None, :] * rows).sum(axis=-1))
        return sum(terms[1:], terms[0])


class Followed(NamedTuple):
    """`log_jacobian` has one entry. The rest is by slot, with the dot products above taken."""

    white: Any
    log_jacobian: Any
    shift: Any
    tilt: Any
    log_stretch: Any
    stretch: Any


class Following(NamedTuple):
    """`level_slot` is, by slot, that of its episode's common level, and `episode` its episode.

    `shift` and `tilt` are (curve, feature, slot), and `stretch` is (feature, slot).
    """

    episode: Any
    level_slot: Any
    shift: Any
    tilt: Any
    stretch: Any

    def at(self, position: Any, delta: Any) -> Followed:
        return Followed(*_follow(position, *curves(delta), *self))

    def undone(self, white: Any, delta: Any) -> Any:
        """The position. The common level's own tilt is 0."""
        found = self.at(white, delta)
        return (white - found.shift - found.tilt * white[self.level_slot]) / found.stretch


@kernel("white", "log_jacobian", "shifts", "tilts", "log_stretches", "stretches", reorders_sums=True)
def _forward(
    position: Vector,
    delta: Matrix,
    first: Matrix,
    second: Matrix,
    episode: Indices,
    level_slot: Indices,
    shift: Cube,
    tilt: Cube,
    stretch: Matrix,
) -> tuple[Vector, Vector, Vector, Vector, Vector, Vector]:
    (groups, features), slots = delta.shape, len(episode)
    if len(position) != slots or features != len(stretch):
        raise ValueError("the latent values are not those of this model: their number differs")
    white, stretches, log_jacobian = np.empty(slots), np.empty(slots), np.empty(1)
    shifts, tilts, log_stretches = np.empty(slots), np.empty(slots), np.empty(slots)
    for slot in range(slots):
        shifts[slot], tilts[slot], log_stretches[slot] = 0.0, 0.0, 0.0
    for k in range(features):
        if groups == 1:
            # The usual case, apart so that it vectorises.
            d, a, b = delta[0, k], first[0, k], second[0, k]
            for slot in range(slots):
                shifts[slot] += shift[0, k, slot] * a + shift[1, k, slot] * b
            for slot in range(slots):
                tilts[slot] += tilt[0, k, slot] * a + tilt[1, k, slot] * b
            for slot in range(slots):
                log_stretches[slot] += stretch[k, slot] * d
        else:
            for slot in range(slots):
                e = episode[slot]
                shifts[slot] += shift[0, k, slot] * first[e, k] + shift[1, k, slot] * second[e, k]
                tilts[slot] += tilt[0, k, slot] * first[e, k] + tilt[1, k, slot] * second[e, k]
                log_stretches[slot] += stretch[k, slot] * delta[e, k]
    total = 0.0
    for slot in range(slots):
        total += log_stretches[slot]
    _exponentiate(log_stretches, stretches)
    for slot in range(slots):
        level = position[level_slot[slot]] * stretches[level_slot[slot]] + shifts[level_slot[slot]]
        white[slot] = position[slot] * stretches[slot] + shifts[slot] + tilts[slot] * level
    log_jacobian[0] = total
    return white, log_jacobian, shifts, tilts, log_stretches, stretches


@inner
def _exponentiate(logs: Vector, out: Vector) -> None:
    """Apart, since `exp` relies on the order of its additions."""
    for slot in range(len(logs)):
        out[slot] = exp(logs[slot])


@kernel("d_position", "d_delta", "d_first", "d_second", reorders_sums=True)
def _backward(
    position: Vector,
    delta: Matrix,
    episode: Indices,
    level_slot: Indices,
    shift: Cube,
    tilt: Cube,
    stretch: Matrix,
    white: Vector,
    tilts: Vector,
    stretches: Vector,
    d_white: Vector,
    d_log_jacobian: Vector,
) -> tuple[Vector, Matrix, Matrix, Matrix]:
    (groups, features), slots = delta.shape, len(episode)
    d_position, d_log_stretches = np.empty(slots), np.empty(slots)
    d_shifts, d_tilts = np.empty(slots), np.empty(slots)
    d_delta, d_first, d_second = np.empty(delta.shape), np.empty(delta.shape), np.empty(delta.shape)
    for slot in range(slots):
        d_shifts[slot] = d_white[slot]
        d_tilts[slot] = d_white[slot] * white[level_slot[slot]]
    for slot in range(slots):
        d_shifts[level_slot[slot]] += tilts[slot] * d_white[slot]
    for slot in range(slots):
        d_position[slot] = d_shifts[slot] * stretches[slot]
        d_log_stretches[slot] = d_position[slot] * position[slot] + d_log_jacobian[0]
    for k in range(features):
        if groups == 1:
            d, a, b = 0.0, 0.0, 0.0
            for slot in range(slots):
                a += shift[0, k, slot] * d_shifts[slot] + tilt[0, k, slot] * d_tilts[slot]
                b += shift[1, k, slot] * d_shifts[slot] + tilt[1, k, slot] * d_tilts[slot]
                d += stretch[k, slot] * d_log_stretches[slot]
            d_delta[0, k], d_first[0, k], d_second[0, k] = d, a, b
        else:
            for e in range(groups):
                d_delta[e, k], d_first[e, k], d_second[e, k] = 0.0, 0.0, 0.0
            for slot in range(slots):
                e = episode[slot]
                d_first[e, k] += shift[0, k, slot] * d_shifts[slot] + tilt[0, k, slot] * d_tilts[slot]
                d_second[e, k] += shift[1, k, slot] * d_shifts[slot] + tilt[1, k, slot] * d_tilts[slot]
                d_delta[e, k] += stretch[k, slot] * d_log_stretches[slot]
    return d_position, d_delta, d_first, d_second


_follow = Differentiable(_forward, _backward)
