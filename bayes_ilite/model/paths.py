"""Latent paths: from each arm's true mean and its cells' standard normal innovations, to the cells' latent values.

In units of the noise, an arm's sample mean after n pulls is its true mean plus a Brownian motion at
time 1/n. So, going through an arm's cells from its last pull to its first, with `total` starting at the true mean:

    latent = total + own · innovation,        total ← total + lasting · innovation.

`own` and `lasting` are the Kalman filter's weights for that motion's averages over the cells. A vector
x has an entry for each slot: the true means' latent values, then the innovations.
"""

from typing import NamedTuple

import numpy as np

from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import IndexMatrix, Indices, Matrix, Vector, inlined, kernel
from bayes_ilite.model.epochs import Epochs


class Paths(NamedTuple):
    """Each episode's first cell and the number of slots; then, by slot, the arm and the two weights."""

    cell_starts: Indices
    arm: Indices
    own: Vector
    lasting: Vector


def make_paths(epochs: Epochs) -> Paths:
    track = epochs.episode * epochs.slot_of.shape[1] + epochs.arm
    return Paths(epochs.cell_starts, epochs.arm, *_weights(track, epochs.low, epochs.high, epochs.n_world))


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


@inlined
def count_arms(cell_starts: Indices, values: Vector) -> int:
    """Also guards the kernels, which check no bounds, against a vector made for another log."""
    if len(values) != cell_starts[-1]:
        raise ValueError("the latent values are not those of this model: their number differs")
    return cell_starts[0] // (len(cell_starts) - 1)


@kernel("by_epoch", "latent")
def _add_up(
    x: Vector, slot_of: IndexMatrix, cell_starts: Indices, arm: Indices, own: Vector, lasting: Vector
) -> tuple[Matrix, Vector]:
    """The latent values by (epoch, arm), and by slot."""
    arms = count_arms(cell_starts, x)
    by_epoch, latent, total = np.empty((len(slot_of), arms)), np.empty(len(x)), np.empty(arms)
    for episode in range(len(cell_starts) - 1):
        for a in range(arms):
            total[a] = latent[episode * arms + a] = x[episode * arms + a]
        for slot in range(cell_starts[episode + 1] - 1, cell_starts[episode] - 1, -1):
            latent[slot] = total[arm[slot]] + own[slot] * x[slot]
            total[arm[slot]] += lasting[slot] * x[slot]
    for epoch in range(len(slot_of)):
        for a in range(arms):
            by_epoch[epoch, a] = latent[slot_of[epoch, a]]
    return by_epoch, latent


@kernel("d_x")
def add_up_backward(
    d_by_epoch: Matrix, slot_of: IndexMatrix, cell_starts: Indices, arm: Indices, own: Vector, lasting: Vector
) -> tuple[Vector]:
    """The transpose: `d_total` gathers the gradients of the cells that an innovation lasts into."""
    arms = slot_of.shape[1]
    d_x, d_total = np.empty(len(arm)), np.empty(arms)
    for slot in range(len(arm)):
        d_x[slot] = 0.0
    for epoch in range(len(slot_of)):
        for a in range(arms):
            d_x[slot_of[epoch, a]] += d_by_epoch[epoch, a]
    for episode in range(len(cell_starts) - 1):
        for a in range(arms):
            d_total[a] = 0.0
        for slot in range(cell_starts[episode], cell_starts[episode + 1]):
            d_latent = d_x[slot]
            d_x[slot] = own[slot] * d_latent + lasting[slot] * d_total[arm[slot]]
            d_total[arm[slot]] += d_latent
        for a in range(arms):
            d_x[episode * arms + a] += d_total[a]
    return (d_x,)


add_up = Differentiable(_add_up, add_up_backward)


@kernel("x")
def take_apart(latent: Vector, cell_starts: Indices, arm: Indices, own: Vector, lasting: Vector) -> tuple[Vector]:
    """The x that adds up to these latent values."""
    arms = count_arms(cell_starts, latent)
    x, total = np.empty(len(latent)), np.empty(arms)
    for episode in range(len(cell_starts) - 1):
        for a in range(arms):
            total[a] = x[episode * arms + a] = latent[episode * arms + a]
        for slot in range(cell_starts[episode + 1] - 1, cell_starts[episode] - 1, -1):
            x[slot] = (latent[slot] - total[arm[slot]]) / own[slot]
            total[arm[slot]] += lasting[slot] * x[slot]
    return (x,)
