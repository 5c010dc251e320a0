"""A square root R of the Laplace covariance of x, which costs O(slots × arms) to apply.

Innovations act in order (see paths.py), so a Gaussian posterior factorises the same way. The *state*
has 2K entries: each arm's latest cell value, then each arm's running total. With white a vector of standard normals,

    true means = world · white,        innovation = scale · white + gains · state.

Episodes never mix.
"""

from typing import NamedTuple

import numpy as np

from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import Cube, Indices, Matrix, Vector, kernel
from bayes_ilite.model.paths import Paths, backward, count_arms, forward


class Root(NamedTuple):
    """`world` is (episode, arm, arm), `scale` (slot,) and `gains` (slot, state). Π scale is the determinant."""

    world: Cube
    scale: Vector
    gains: Matrix
    cell_starts: Indices
    arm: Indices
    weights: Matrix

    @property
    def paths(self) -> Paths:
        """Those that it was made for."""
        return Paths(self.cell_starts, self.arm, self.weights)


@kernel("scale", "gains", "left")
def eliminate(
    information: Cube,
    epoch_starts: Indices,
    reached: Indices,
    cell_starts: Indices,
    arm: Indices,
    weights: Matrix,
) -> tuple[Vector, Matrix, Cube]:
    """Integrate out the cells by a Riccati recursion, given the (epoch, arm, arm) information in their values.

    P is what the epochs so far say about the state. A step of the path turns the state into A · state + b · innovation.
    Once the epochs that a cell has `reached` are in P:

        pivot = 1 + bᵀPb,   scale = pivot^−½,   gains = −AᵀPb / pivot,   P ← AᵀPA − pivot · gains gainsᵀ.

    `left` is (episode, arm, arm): what remains of P, which is about the true means.
    """
    arms, episodes = information.shape[1], len(cell_starts) - 1
    scale, gains, left = np.empty(len(arm)), np.empty((len(arm), 2 * arms)), np.empty((episodes, arms, arms))
    precision, coupling = np.empty((2 * arms, 2 * arms)), np.empty(2 * arms)
    for episode in range(episodes):
        for i in range(2 * arms):
            for j in range(2 * arms):
                precision[i, j] = 0.0
            for a in range(arms):
                gains[episode * arms + a, i], scale[episode * arms + a] = 0.0, 1.0
        epoch = epoch_starts[episode]
        for slot in range(cell_starts[episode], cell_starts[episode + 1]):
            while epoch < reached[slot]:
                for i in range(arms):
                    for j in range(arms):
                        precision[i, j] += information[epoch, i, j]
                epoch += 1
            value, total = arm[slot], arms + arm[slot]
            for i in range(2 * arms):
                precision[value, i], precision[total, i], coupling[i] = backward(
                    weights, slot, precision[value, i], precision[total, i]
                )
            for i in range(2 * arms):
                precision[i, value], precision[i, total], _ = backward(
                    weights, slot, precision[i, value], precision[i, total]
                )
            coupling[value], coupling[total], own = backward(weights, slot, coupling[value], coupling[total])
            pivot = 1 + max(0.0, own)
            for i in range(2 * arms):
                gain = -coupling[i] / pivot
                gains[slot, i] = gain
                for j in range(2 * arms):
                    precision[i, j] += gain * coupling[j]
            scale[slot] = 1 / np.sqrt(pivot)
        for i in range(arms):
            for j in range(arms):
                left[episode, i, j] = precision[arms + i, arms + j]
    return scale, gains, left


@kernel("x", reorders_sums=True)
def _times_root(
    white: Vector,
    world: Cube,
    scale: Vector,
    gains: Matrix,
    cell_starts: Indices,
    arm: Indices,
    weights: Matrix,
) -> tuple[Vector]:
    """x = R · white."""
    arms = count_arms(cell_starts, white)
    x, state = np.empty(len(white)), np.empty(2 * arms)
    for episode in range(len(world)):
        for a in range(arms):
            total = 0.0
            for b in range(arms):
                total += world[episode, a, b] * white[episode * arms + b]
            x[episode * arms + a], state[a], state[arms + a] = total, 0.0, total
        for slot in range(cell_starts[episode + 1] - 1, cell_starts[episode] - 1, -1):
            a, innovation = arm[slot], scale[slot] * white[slot]
            for i in range(2 * arms):
                innovation += gains[slot, i] * state[i]
            x[slot] = innovation
            state[a], state[arms + a] = forward(weights, slot, state[a], state[arms + a], innovation)
    return (x,)


@kernel("d_white", reorders_sums=True)
def times_transpose(
    d_x: Vector,
    world: Cube,
    scale: Vector,
    gains: Matrix,
    cell_starts: Indices,
    arm: Indices,
    weights: Matrix,
) -> tuple[Vector]:
    """d_white = Rᵀ · d_x."""
    arms = count_arms(cell_starts, d_x)
    d_white, d_state = np.empty(len(d_x)), np.empty(2 * arms)
    for episode in range(len(world)):
        for i in range(2 * arms):
            d_state[i] = 0.0
        for slot in range(cell_starts[episode], cell_starts[episode + 1]):
            a = arm[slot]
            d_state[a], d_state[arms + a], d_innovation = backward(weights, slot, d_state[a], d_state[arms + a])
            d_innovation += d_x[slot]
            d_white[slot] = scale[slot] * d_innovation
            for i in range(2 * arms):
                d_state[i] += gains[slot, i] * d_innovation
        for b in range(arms):
            total = 0.0
            for a in range(arms):
                total += world[episode, a, b] * (d_x[episode * arms + a] + d_state[arms + a])
            d_white[episode * arms + b] = total
    return (d_white,)


@kernel("white", reorders_sums=True)
def _times_inverse(
    x: Vector,
    unworld: Cube,
    scale: Vector,
    gains: Matrix,
    cell_starts: Indices,
    arm: Indices,
    weights: Matrix,
) -> tuple[Vector]:
    """white = R⁻¹ · x, where `unworld` holds the inverses of `world`."""
    arms = count_arms(cell_starts, x)
    white, state = np.empty(len(x)), np.empty(2 * arms)
    for episode in range(len(unworld)):
        for a in range(arms):
            total = 0.0
            for b in range(arms):
                total += unworld[episode, a, b] * x[episode * arms + b]
            white[episode * arms + a], state[a], state[arms + a] = total, 0.0, x[episode * arms + a]
        for slot in range(cell_starts[episode + 1] - 1, cell_starts[episode] - 1, -1):
            a, rest = arm[slot], x[slot]
            for i in range(2 * arms):
                rest -= gains[slot, i] * state[i]
            white[slot] = rest / scale[slot]
            state[a], state[arms + a] = forward(weights, slot, state[a], state[arms + a], x[slot])
    return (white,)


times_root = Differentiable(_times_root, times_transpose)
times_inverse = Differentiable(_times_inverse, None)
