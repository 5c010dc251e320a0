"""A rule applied to ordinary (..., arm) arrays."""

import numpy as np
from numpy.typing import ArrayLike

from bayes_ilite.compiled import Cube, Matrix, allocating_kernel
from bayes_ilite.learner.rule import LANES, Rule, Scratch, adjust, backward, forward, make_scratch


def lane_count(rows: int) -> int:
    """Lanes a block, such that the blocks are evenly full and a whole number of vectors wide."""
    blocks = max(1, -(-rows // LANES))
    return rows if 0 < rows < 4 else max(8, -(-rows // (8 * blocks)) * 8)


def to_blocks(values: np.ndarray, fill: float) -> np.ndarray:
    """(row, ...) to (block, ..., lane), the layout of the kernels."""
    lanes = lane_count(len(values))
    padded = np.full((-(-len(values) // lanes) * lanes, *values.shape[1:]), fill, dtype=values.dtype)
    padded[: len(values)] = values
    return np.moveaxis(padded.reshape(-1, lanes, *values.shape[1:]), 1, -1).copy()


def from_blocks(blocks: np.ndarray, rows: int) -> np.ndarray:
    return np.moveaxis(blocks, -1, 1).reshape(-1, *blocks.shape[1:-1])[:rows]


@allocating_kernel
def _sweep(
    rule: Rule,
    mean: Cube,
    sd: Cube,
    lapse: Matrix,
    wanted: Cube,
    memory: Matrix,
    scratch: Scratch,
    pulls: bool,
) -> None:
    """In place: `wanted` becomes ln q or, read as a gradient in ln q, turns the inputs into their gradients."""
    arms, lanes = mean.shape[1:]
    d_mean, d_sd, d_lapse = np.zeros((arms, lanes)), np.zeros((arms, lanes)), np.zeros(lanes)
    for block in range(len(mean)):
        log_q = scratch.stages[forward(rule, mean[block], sd[block], lapse[block], wanted[block], memory, scratch)]
        if pulls:
            backward(
                rule,
                mean[block],
                sd[block],
                lapse[block],
                memory,
                scratch,
                wanted[block],
                d_mean,
                d_sd,
                d_lapse,
            )
        for i in range(lanes):
            lapse[block, i] = d_lapse[i]
            for a in range(arms):
                wanted[block, a, i], mean[block, a, i], sd[block, a, i] = (
                    log_q[a, i],
                    d_mean[a, i],
                    d_sd[a, i],
                )


def _run(rule: Rule, mean: ArrayLike, sd: ArrayLike, lapse: ArrayLike, wanted: ArrayLike, pulls: bool) -> list:
    shape = np.broadcast_shapes(np.shape(mean), np.shape(sd))
    arms, rows = shape[-1], int(np.prod(shape[:-1]))

    def blocked(values: ArrayLike, full: tuple[int, ...], fill: float) -> np.ndarray:
        spread = np.broadcast_to(np.asarray(values, dtype=float), full)
        return to_blocks(spread.reshape(rows, *full[len(shape) - 1 :]), fill)

    arrays = [
        blocked(mean, shape, 0),
        blocked(sd, shape, 1),
        blocked(lapse, shape[:-1], 0),
        blocked(wanted, shape, 0),
    ]
    lanes = lane_count(rows)
    memory, scratch = np.zeros((arms + 1, lanes)), make_scratch(rule, arms, lanes)
    _sweep(rule, arrays[0], arrays[1], arrays[2], arrays[3], memory, scratch, pulls)
    if not pulls:
        return [from_blocks(arrays[3], rows).reshape(shape)]
    return [from_blocks(array, rows).reshape(shape[: len(shape) + array.ndim - 3]) for array in arrays[:3]]


def log_probabilities(
    rule: Rule, mean: ArrayLike, sd: ArrayLike, lapse: ArrayLike = 0.0, wanted: ArrayLike = 1.0
) -> np.ndarray:
    """ln q. Where `wanted` is 0, a tiny probability is accurate only absolutely, which is faster."""
    return _run(rule, mean, sd, lapse, wanted, pulls=False)[0]


def pull_back(rule: Rule, mean: ArrayLike, sd: ArrayLike, lapse: ArrayLike, pull: ArrayLike) -> list[np.ndarray]:
    """The gradients of Σ pull · ln q in the means, the standard deviations and the lapse."""
    return _run(rule, mean, sd, lapse, pull, pulls=True)


def adjusted(rule: Rule, probabilities: np.ndarray, lapse: ArrayLike) -> np.ndarray:
    """ln q from a policy's (row, arm) probabilities that were worked out elsewhere."""
    stages = np.zeros((4, *probabilities.T.shape))
    stages[0] = np.log(np.maximum(probabilities.T, 1e-300))
    return stages[adjust(rule, stages, np.full(len(probabilities), lapse, dtype=float))].T
