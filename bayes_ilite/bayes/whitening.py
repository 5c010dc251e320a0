"""A square root of the Laplace covariance that costs O(slots × arms) to apply.

Innovations act in order, so a Gaussian posterior factorises the same way: each is normal given the
state so far, which is every arm's current cell value and running total. The gains come from a
Riccati recursion over the epochs. Episodes never mix.
"""

from typing import NamedTuple

import numpy as np

from bayes_ilite.bayes.density import Paths
from bayes_ilite.compiled import Cube, Indices, Matrix, Vector, allocating_kernel, summing_kernel


class Root(NamedTuple):
    """`world` is a root of each episode's covariance of true means; `scale` and `gains` are per slot."""

    world: Cube
    scale: Vector
    gains: Matrix


@allocating_kernel
def eliminate(
    paths: Paths,
    information: Cube,
    epoch_starts: Indices,
    last_epoch: Indices,
    scale: Vector,
    gains: Matrix,
    left: Cube,
) -> None:
    """Integrate out the cells, leaving in `left` what each episode's evidence says about its true means."""
    arms = paths.arms
    precision, coupling = np.zeros((2 * arms, 2 * arms)), np.zeros(2 * arms)
    for episode in range(len(left)):
        precision[:] = 0.0
        slot = paths.cell_starts[episode]
        for epoch in range(epoch_starts[episode], epoch_starts[episode + 1]):
            for i in range(arms):
                for j in range(arms):
                    precision[i, j] += information[epoch, i, j]
            while slot < paths.cell_starts[episode + 1] and last_epoch[slot] == epoch:
                value, total = paths.arm[slot], arms + paths.arm[slot]
                for i in range(2 * arms):
                    coupling[i] = paths.own[slot] * precision[value, i] + paths.lasting[slot] * precision[total, i]
                pivot = 1 + max(0.0, paths.own[slot] * coupling[value] + paths.lasting[slot] * coupling[total])
                # The cell's value starts from its arm's running total, so that inherits its row and column.
                coupling[total], coupling[value] = coupling[total] + coupling[value], 0.0
                for i in range(2 * arms):
                    precision[total, i], precision[value, i] = precision[total, i] + precision[value, i], 0.0
                for i in range(2 * arms):
                    precision[i, total], precision[i, value] = precision[i, total] + precision[i, value], 0.0
                for i in range(2 * arms):
                    gain = -coupling[i] / pivot
                    gains[slot, i] = gain
                    for j in range(2 * arms):
                        precision[i, j] += gain * coupling[j]
                scale[slot] = 1 / np.sqrt(pivot)
                slot += 1
        for i in range(arms):
            for j in range(arms):
                left[episode, i, j] = precision[arms + i, arms + j]


@summing_kernel
def apply_root(paths: Paths, root: Root, white: Vector, state: Vector, out: Vector) -> None:
    arms = paths.arms
    for episode in range(len(root.world)):
        for a in range(arms):
            total = 0.0
            for b in range(arms):
                total += root.world[episode, a, b] * white[episode * arms + b]
            out[episode * arms + a], state[a], state[arms + a] = total, 0.0, total
        for slot in range(paths.cell_starts[episode + 1] - 1, paths.cell_starts[episode] - 1, -1):
            a, innovation = paths.arm[slot], root.scale[slot] * white[slot]
            for i in range(2 * arms):
                innovation += root.gains[slot, i] * state[i]
            out[slot], state[a] = innovation, state[arms + a] + paths.own[slot] * innovation
            state[arms + a] += paths.lasting[slot] * innovation


@summing_kernel
def apply_transpose(paths: Paths, root: Root, gradient: Vector, state: Vector, out: Vector) -> None:
    arms = paths.arms
    for episode in range(len(root.world)):
        state[:] = 0.0
        for slot in range(paths.cell_starts[episode], paths.cell_starts[episode + 1]):
            a = paths.arm[slot]
            pull = gradient[slot] + paths.own[slot] * state[a] + paths.lasting[slot] * state[arms + a]
            out[slot], state[arms + a], state[a] = root.scale[slot] * pull, state[arms + a] + state[a], 0.0
            for i in range(2 * arms):
                state[i] += root.gains[slot, i] * pull
        for b in range(arms):
            total = 0.0
            for a in range(arms):
                total += root.world[episode, a, b] * (gradient[episode * arms + a] + state[arms + a])
            out[episode * arms + b] = total


@summing_kernel
def apply_inverse(paths: Paths, root: Root, x: Vector, state: Vector, white: Vector) -> None:
    """For the cells only; the true means' part is a small dense solve."""
    arms = paths.arms
    for episode in range(len(root.world)):
        for a in range(arms):
            state[a], state[arms + a] = 0.0, x[episode * arms + a]
        for slot in range(paths.cell_starts[episode + 1] - 1, paths.cell_starts[episode] - 1, -1):
            a, rest = paths.arm[slot], x[slot]
            for i in range(2 * arms):
                rest -= root.gains[slot, i] * state[i]
            white[slot], state[a] = rest / root.scale[slot], state[arms + a] + paths.own[slot] * x[slot]
            state[arms + a] += paths.lasting[slot] * x[slot]
