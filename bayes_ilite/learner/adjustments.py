"""What an allocation rule does to a policy's probabilities: exploration, power, lapse and floor.

Arrays are (arm, lane) and hold log probabilities. Each `*_backward` turns `pull`, a gradient in
the step's output, into the gradient in its input, in place.
"""

import math

import numpy as np

from bayes_ilite.compiled import Matrix, Vector, inner_kernel
from bayes_ilite.learner.special import exp, log


@inner_kernel
def _log_sum(values: Matrix, lane: int, without: int) -> float:
    peak, total = -np.inf, 0.0
    for a in range(len(values)):
        if a != without:
            peak = max(peak, values[a, lane])
    for a in range(len(values)):
        if a != without:
            total += exp(values[a, lane] - peak)
    return peak + log(total)


@inner_kernel
def reweight(given: Matrix, exploration: bool, power: float, out: Matrix) -> None:
    """Shares proportional to p^power, or to (p (1 − p))^power under exploration sampling."""
    arms, lanes = given.shape
    for i in range(lanes):
        for a in range(arms):
            log_p = given[a, i]
            if exploration:
                log_p += _log_sum(given, i, a) if log_p > -0.5 else math.log1p(-exp(log_p))
            out[a, i] = power * log_p
        total = _log_sum(out, i, -1)
        for a in range(arms):
            out[a, i] -= total


@inner_kernel
def reweight_backward(given: Matrix, exploration: bool, power: float, out: Matrix, pull: Matrix) -> None:
    arms, lanes = given.shape
    for i in range(lanes):
        total, leader = 0.0, -1
        for a in range(arms):
            total += pull[a, i]
        for a in range(arms):
            pull[a, i] = power * (pull[a, i] - total * exp(out[a, i]))
            if exploration and given[a, i] > -0.5:
                leader = a
            elif exploration:
                pull[a, i] *= 1 - 1 / math.expm1(-given[a, i])
        if leader >= 0:
            rest = _log_sum(given, i, leader)
            for a in range(arms):
                if a != leader:
                    pull[a, i] += pull[leader, i] * exp(given[a, i] - rest)


@inner_kernel
def mix_lapse(given: Matrix, lapse: Vector, out: Matrix) -> None:
    """A share `lapse` of the choices is uniform."""
    arms, lanes = given.shape
    for a in range(arms):
        for i in range(lanes):
            out[a, i] = log((1 - lapse[i]) * exp(given[a, i]) + lapse[i] / arms)


@inner_kernel
def mix_lapse_backward(given: Matrix, lapse: Vector, pull: Matrix, d_lapse: Vector) -> None:
    arms, lanes = given.shape
    d_lapse[:] = 0.0
    for a in range(arms):
        for i in range(lanes):
            p = exp(given[a, i])
            d_mixed = pull[a, i] / ((1 - lapse[i]) * p + lapse[i] / arms)
            d_lapse[i] += d_mixed * (1 / arms - p)
            pull[a, i] = d_mixed * (1 - lapse[i]) * p


@inner_kernel
def raise_to_floor(given: Matrix, floor: float, out: Matrix) -> None:
    """q = max(floor, c·p): arms below the floor get exactly it, and the others shrink in proportion."""
    arms, lanes = given.shape
    for i in range(lanes):
        shrink = 1.0
        for a in range(arms):
            out[a, i] = exp(given[a, i])
        for _ in range(arms):
            spare, free = 1.0, 0.0
            for a in range(arms):
                if shrink * out[a, i] <= floor:
                    spare -= floor
                else:
                    free += out[a, i]
            if not spare / free < shrink:
                break
            shrink = spare / free
        for a in range(arms):
            out[a, i] = math.log(max(floor, shrink * out[a, i]))


@inner_kernel
def raise_to_floor_backward(floor: float, out: Matrix, pull: Matrix) -> None:
    arms, lanes = out.shape
    log_floor = math.log(floor)
    for i in range(lanes):
        total, free = 0.0, 0.0
        for a in range(arms):
            if out[a, i] > log_floor:
                total += pull[a, i]
                free += exp(out[a, i])
        for a in range(arms):
            pull[a, i] = pull[a, i] - total * exp(out[a, i]) / free if out[a, i] > log_floor else 0.0
