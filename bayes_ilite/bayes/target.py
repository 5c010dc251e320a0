"""The posterior in the coordinates that NUTS explores, where it is close to a standard normal.

This is a change of variables, Jacobian included, so the posterior itself is unchanged.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.bayes.density import Model, Work, log_density
from bayes_ilite.bayes.hierarchy import Hierarchy, log_prior, size_of, to_values
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.whitening import Root, apply_root, apply_transpose
from bayes_ilite.compiled import Cube, Indices, Matrix, Vector, inner_kernel, kernel, pasted_kernel, summing_kernel
from bayes_ilite.learner.formulas import shared
from bayes_ilite.learner.special import exp


class Frame(NamedTuple):
    """The Laplace approximation at the parameter values `anchor`, and how it follows them.

    When the values move by Δ, as a row of `features` measures it, a slot's log scale moves by
    `stretch`·Δ, and its white coordinate by `shift` and `bend` times the two `curved` forms of Δ.
    Those two are pairs of (slot, feature) arrays: the second is per unit of the episode's common
    level, which is the coordinate of the slot's `leader`.
    """

    anchor: Matrix
    mode: Vector
    root: Root
    features: Matrix
    leader: Indices
    shift: Cube
    bend: Cube
    stretch: Matrix


class Target(NamedTuple):
    """A position is the hierarchy's coordinates, whitened by `centre` and `spread`, then the slots'."""

    model: Model
    frame: Frame
    hierarchy: Hierarchy
    centre: Vector
    spread: Matrix


class Buffers(NamedTuple):
    """One chain's memory. `moved` holds, by subject and feature: Δ, its two `curved` forms, and the gradient in Δ."""

    work: Work
    coordinates: Vector
    d_coordinates: Vector
    values: Matrix
    d_values: Matrix
    moved: Cube
    scaling: Vector
    tilt: Vector
    white: Vector
    x: Vector
    d_x: Vector


def make_buffers(problem: Problem) -> Buffers:
    coordinates, values = (
        size_of(problem.hierarchy),
        (problem.hierarchy.subjects, len(problem.hierarchy.median)),
    )
    arrays = [*np.zeros((2, coordinates)), *np.zeros((2, *values)), np.zeros((4, values[0], 2 * values[1] + 1))]
    return Buffers(problem.make_work(), *arrays, *np.zeros((5, problem.n_slots)))


@shared
def curved(delta: Any) -> tuple[Any, Any]:
    """What `shift` and `bend` multiply. If Δ moves a log prior variance, they span a reward's weight to the ±½."""
    root = np.sqrt((1 + np.exp(-delta)) / 2)
    return 4 * (1 - root), 4 * (root + 1 / root - 2)


@summing_kernel
def _place(model: Model, frame: Frame, position: Vector, buffers: Buffers) -> float:
    """Set `buffers.x` from the slots' position and `buffers.values`; returns the log Jacobian."""
    white, scaling, moved, log_jacobian = position, buffers.scaling, buffers.moved, 0.0
    if len(frame.features):
        white = buffers.white
        for s in range(len(frame.anchor)):
            for k in range(len(frame.features)):
                delta = 0.0
                for p in range(frame.anchor.shape[1]):
                    if frame.features[k, p] != 0:
                        delta += frame.features[k, p] * (buffers.values[s, p] - frame.anchor[s, p])
                moved[3, s, k] = 0.0
                moved[0, s, k] = delta
                moved[1, s, k], moved[2, s, k] = curved(delta)
        for slot in range(len(position)):
            s, shift, tilt, stretch = model.subject[slot], 0.0, 0.0, 0.0
            for k in range(len(frame.features)):
                shift += frame.shift[0, slot, k] * moved[1, s, k] + frame.bend[0, slot, k] * moved[2, s, k]
                tilt += frame.shift[1, slot, k] * moved[1, s, k] + frame.bend[1, slot, k] * moved[2, s, k]
                stretch += frame.stretch[slot, k] * moved[0, s, k]
            white[slot], buffers.tilt[slot], scaling[slot] = shift, tilt, stretch
            log_jacobian += stretch
        _stretch(position, scaling, white)
        for slot in range(len(position)):
            white[slot] += buffers.tilt[slot] * scaling[frame.leader[slot]] * position[frame.leader[slot]]
    apply_root(model.paths, frame.root, white, buffers.work.state, buffers.x)
    for slot in range(len(position)):
        buffers.x[slot] += frame.mode[slot]
    return log_jacobian


@inner_kernel
def _stretch(position: Vector, scaling: Vector, white: Vector) -> None:
    for slot in range(len(position)):
        scaling[slot] = exp(scaling[slot])
        white[slot] += scaling[slot] * position[slot]


@pasted_kernel
def given_values(model: Model, frame: Frame, position: Vector, buffers: Buffers, gradient: Vector) -> float:
    """The log density of the slots' position given `buffers.values`; also fills `buffers.d_values`."""
    density = _place(model, frame, position, buffers)
    density += log_density(model, buffers.values, buffers.x, buffers.work, buffers.d_values, buffers.d_x)
    apply_transpose(model.paths, frame.root, buffers.d_x, buffers.work.state, gradient)
    if len(frame.features):
        # `white` is spent, and now holds the gradient in each slot's stretched position.
        buffers.white[:] = 0.0
        for slot in range(len(position)):
            buffers.white[slot] += gradient[slot]
            buffers.white[frame.leader[slot]] += buffers.tilt[slot] * gradient[slot]
        for slot in range(len(position)):
            s, pull, leader = model.subject[slot], gradient[slot], frame.leader[slot]
            gradient[slot] = buffers.white[slot] * buffers.scaling[slot]
            d_stretch, level = gradient[slot] * position[slot] + 1, buffers.scaling[leader] * position[leader]
            for k in range(len(frame.features)):
                shift = frame.shift[0, slot, k] + level * frame.shift[1, slot, k]
                bend = frame.bend[0, slot, k] + level * frame.bend[1, slot, k]
                root = 1 - buffers.moved[1, s, k] / 4
                slope = (shift - bend * (1 - 1 / (root * root))) * (2 * root - 1 / root)
                buffers.moved[3, s, k] += slope * pull + frame.stretch[slot, k] * d_stretch
        for s in range(len(frame.anchor)):
            for k in range(len(frame.features)):
                for p in range(frame.anchor.shape[1]):
                    buffers.d_values[s, p] += frame.features[k, p] * buffers.moved[3, s, k]
    return density


@summing_kernel
def _set_values(target: Target, position: Vector, buffers: Buffers) -> None:
    for i in range(len(target.centre)):
        total = target.centre[i]
        for j in range(i + 1):
            total += target.spread[i, j] * position[j]
        buffers.coordinates[i] = total
    to_values(target.hierarchy, buffers.coordinates, buffers.values)


@inner_kernel
def locate(target: Target, position: Vector, buffers: Buffers) -> None:
    """Fill the coordinates, values and x of `buffers`."""
    _set_values(target, position, buffers)
    _place(target.model, target.frame, position[len(target.centre) :], buffers)


@kernel
def evaluate(target: Target, position: Vector, buffers: Buffers, gradient: Vector) -> float:
    """The log posterior, up to a constant; NaN if it or its gradient is not finite."""
    size = len(target.centre)
    _set_values(target, position, buffers)
    density = given_values(target.model, target.frame, position[size:], buffers, gradient[size:])
    density += log_prior(target.hierarchy, buffers.coordinates, buffers.d_values, buffers.d_coordinates)
    gradient[:size] = 0.0
    for i in range(size):
        for j in range(i + 1):
            gradient[j] += target.spread[i, j] * buffers.d_coordinates[i]
    finite = math.isfinite(density)
    for i in range(len(gradient)):
        finite &= abs(gradient[i]) < np.inf
    return density if finite else np.nan
