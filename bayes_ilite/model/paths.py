"""Latent paths: from each arm's true mean and its standard normal innovations, to its latent values.

A vector x has an entry for each slot: the true means' latent values, then the innovations. Going through an arm's
slots from the last to the first, with `total` starting at the true mean:

    latent ← keep · latent + load · total + own · innovation,        total ← carry · total + lasting · innovation.

cells.py and entries.py say what the weights are.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import IndexMatrix, Indices, Matrix, Vector, inlined, kernel
from bayes_ilite.model.epochs import Epochs


class Paths(NamedTuple):
    """Each episode's first cell and the number of slots; then, by slot, the arm and the five weights."""

    cell_starts: Indices
    arm: Indices
    weights: Matrix


def paths_with(epochs: Epochs, keep: Any, load: Any, own: Any, carry: Any, lasting: Any) -> Paths:
    return Paths(epochs.cell_starts, epochs.arm, np.column_stack(np.broadcast_arrays(keep, load, own, carry, lasting)))


@inlined
def weights_at(weights: Matrix, slot: int) -> tuple[float, float, float, float, float]:
    return weights[slot, 0], weights[slot, 1], weights[slot, 2], weights[slot, 3], weights[slot, 4]


@inlined
def forward(weights: Matrix, slot: int, latent: float, total: float, innovation: float) -> tuple[float, float]:
    """The step above."""
    keep, load, own, carry, lasting = weights_at(weights, slot)
    return keep * latent + load * total + own * innovation, carry * total + lasting * innovation


@inlined
def backward(weights: Matrix, slot: int, d_latent: float, d_total: float) -> tuple[float, float, float]:
    """Its transpose: the gradients in the latent value and the total before it, and in the innovation."""
    keep, load, own, carry, lasting = weights_at(weights, slot)
    return keep * d_latent, load * d_latent + carry * d_total, own * d_latent + lasting * d_total


@inlined
def count_arms(cell_starts: Indices, values: Vector) -> int:
    """Also guards the kernels, which check no bounds, against a vector made for another log."""
    if len(values) != cell_starts[-1]:
        raise ValueError("the latent values are not those of this model: their number differs")
    return cell_starts[0] // (len(cell_starts) - 1)


@kernel("by_epoch", "latent")
def _add_up(
    x: Vector, slot_of: IndexMatrix, cell_starts: Indices, arm: Indices, weights: Matrix
) -> tuple[Matrix, Vector]:
    """The latent values by (epoch, arm), and by slot."""
    arms = count_arms(cell_starts, x)
    by_epoch, latent, last, total = np.empty((len(slot_of), arms)), np.empty(len(x)), np.empty(arms), np.empty(arms)
    for episode in range(len(cell_starts) - 1):
        for a in range(arms):
            last[a] = total[a] = latent[episode * arms + a] = x[episode * arms + a]
        for slot in range(cell_starts[episode + 1] - 1, cell_starts[episode] - 1, -1):
            a = arm[slot]
            last[a], total[a] = forward(weights, slot, last[a], total[a], x[slot])
            latent[slot] = last[a]
    for epoch in range(len(slot_of)):
        for a in range(arms):
            by_epoch[epoch, a] = latent[slot_of[epoch, a]]
    return by_epoch, latent


@kernel("d_x")
def add_up_backward(
    d_by_epoch: Matrix, slot_of: IndexMatrix, cell_starts: Indices, arm: Indices, weights: Matrix
) -> tuple[Vector]:
    """The transpose."""
    arms = slot_of.shape[1]
    d_x, d_last, d_total = np.empty(len(arm)), np.empty(arms), np.empty(arms)
    for slot in range(len(arm)):
        d_x[slot] = 0.0
    for epoch in range(len(slot_of)):
        for a in range(arms):
            d_x[slot_of[epoch, a]] += d_by_epoch[epoch, a]
    for episode in range(len(cell_starts) - 1):
        for a in range(arms):
            d_last[a], d_total[a] = 0.0, 0.0
        for slot in range(cell_starts[episode], cell_starts[episode + 1]):
            a = arm[slot]
            d_last[a], d_total[a], d_x[slot] = backward(weights, slot, d_last[a] + d_x[slot], d_total[a])
        for a in range(arms):
            d_x[episode * arms + a] += d_last[a] + d_total[a]
    return (d_x,)


add_up = Differentiable(_add_up, add_up_backward)


@kernel("x")
def take_apart(latent: Vector, cell_starts: Indices, arm: Indices, weights: Matrix) -> tuple[Vector]:
    """The x that adds up to these latent values."""
    arms = count_arms(cell_starts, latent)
    x, last, total = np.empty(len(latent)), np.empty(arms), np.empty(arms)
    for episode in range(len(cell_starts) - 1):
        for a in range(arms):
            last[a] = total[a] = x[episode * arms + a] = latent[episode * arms + a]
        for slot in range(cell_starts[episode + 1] - 1, cell_starts[episode] - 1, -1):
            a = arm[slot]
            x[slot] = (latent[slot] - forward(weights, slot, last[a], total[a], 0.0)[0]) / weights_at(weights, slot)[2]
            last[a], total[a] = forward(weights, slot, last[a], total[a], x[slot])
    return (x,)
