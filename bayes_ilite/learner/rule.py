"""Beliefs in, action probabilities out: the one path that the simulator and the likelihood share."""

from typing import NamedTuple

import numpy as np

from bayes_ilite.compiled import Cube, Matrix, Vector, inlined, inner_kernel, kernel
from bayes_ilite.learner import adjustments, lite, thompson
from bayes_ilite.learner.link_kernels import CompiledLink

LITE, THOMPSON, EXPLORATION = 0, 1, 2
LANES = 64


class Rule(NamedTuple):
    """A policy and its adjustments. The temperature is in the σ that the rule is given.

    The error of v-LITE's ln q is about the square of `tolerance`.
    """

    policy: int
    link: CompiledLink
    even_quantile: float
    power: float
    lapses: int
    floor: float
    tolerance: float = 3e-7


class Scratch(NamedTuple):
    """Working memory for one block of lanes. `stages` holds ln p after the policy and each adjustment."""

    stages: Cube
    planes: Cube
    rows: Matrix
    grid: Cube
    tails: Cube


def make_scratch(rule: Rule, arms: int, lanes: int) -> Scratch:
    integrates = rule.policy != LITE and arms > 2
    return Scratch(
        stages=np.zeros((4, arms, lanes)),
        planes=np.zeros((4, arms, lanes)),
        rows=np.zeros((14, lanes)),
        grid=np.zeros((thompson.MAX_NODES * integrates, arms + 2, lanes)),
        tails=np.zeros((arms * lanes * integrates, 4, arms)),
    )


@inlined
def _stages(rule: Rule) -> tuple[int, int, int]:
    """Where ln p stands after the power, the lapse and the floor; a step not in use moves nothing."""
    reweighted = int(rule.policy == EXPLORATION or rule.power != 1)
    return reweighted, reweighted + rule.lapses, reweighted + rule.lapses + int(rule.floor > 0)


@kernel
def adjust(rule: Rule, stages: Cube, lapse: Vector) -> int:
    """From the policy's ln p in `stages[0]` to ln q: exploration and power, then lapse, then floor.

    Returns the stage that holds ln q.
    """
    reweighted, mixed, floored = _stages(rule)
    if reweighted:
        adjustments.reweight(stages[0], rule.policy == EXPLORATION, rule.power, stages[1])
    if mixed > reweighted:
        adjustments.mix_lapse(stages[reweighted], lapse, stages[mixed])
    if floored > mixed:
        adjustments.raise_to_floor(stages[mixed], rule.floor, stages[floored])
    return floored


@inner_kernel
def forward(
    rule: Rule, mean: Matrix, sd: Matrix, lapse: Vector, wanted: Matrix, memory: Matrix, scratch: Scratch
) -> int:
    """Work out ln q for (arm, lane) beliefs, and return which of `scratch.stages` holds it.

    `wanted` ≠ 0 marks the entries that must be accurate even when tiny. `memory` (arms + 1, lanes)
    carries a solver's state from call to call; zeros will do at first.
    """
    stages = scratch.stages
    reweighted, _, floored = _stages(rule)
    if rule.policy == LITE:
        lite.forward(
            rule.link, rule.even_quantile, rule.tolerance, mean, sd, memory, scratch.planes, scratch.rows, stages[0]
        )
    else:
        # A low power or p(1 − p) magnifies tiny probabilities; a lapse or a floor hides them.
        if floored > 0:
            wanted = scratch.planes[3]
            wanted[:] = rule.policy == EXPLORATION or rule.power < 1 or floored == reweighted
        thompson.forward(mean, sd, wanted, scratch.planes, scratch.rows, scratch.grid, scratch.tails, stages[0])
    return adjust(rule, stages, lapse)


@inner_kernel
def backward(
    rule: Rule,
    mean: Matrix,
    sd: Matrix,
    lapse: Vector,
    memory: Matrix,
    scratch: Scratch,
    pull: Matrix,
    d_mean: Matrix,
    d_sd: Matrix,
    d_lapse: Vector,
) -> None:
    """After `forward`, carry `pull`, a gradient in ln q, back to its inputs. Overwrites `pull`."""
    stages = scratch.stages
    reweighted, mixed, floored = _stages(rule)
    if floored > mixed:
        adjustments.raise_to_floor_backward(rule.floor, stages[floored], pull)
    if mixed > reweighted:
        adjustments.mix_lapse_backward(stages[reweighted], lapse, pull, d_lapse)
    if reweighted:
        adjustments.reweight_backward(stages[0], rule.policy == EXPLORATION, rule.power, stages[1], pull)
    if rule.policy == LITE:
        lite.backward(memory, scratch.planes, scratch.rows, pull, d_mean, d_sd)
    else:
        thompson.backward(mean, sd, scratch.planes, scratch.rows, scratch.grid, scratch.tails, pull, d_mean, d_sd)
