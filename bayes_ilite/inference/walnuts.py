"""NUTS whose steps are subdivided where they must be: WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025).

A posterior with walls or funnels has no one step that suits it all. Here each step of the path is halved until the
energy holds along it. A step counts only if the way back needs as many halvings, which keeps the sampler exact. A path
diverges only where no subdivision is fine enough. It knows no model.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_ilite.inference.nuts import Draw, Statistics, Stride, Taker, Walker

# How far the energy may range within a step.
_TOLERANCE = 2.0
_MOST_HALVINGS, _MOST_DOUBLINGS = 12, 10


class _Point(NamedTuple):
    """`momentum` is in units of the stride's scale."""

    position: np.ndarray
    momentum: np.ndarray
    energy: float
    log_density: float
    gradient: np.ndarray
    kept: Sequence[np.ndarray]


class _Stretch(NamedTuple):
    """Of a path: its ends in the order that they were reached, a point drawn from it, and its total weight."""

    near: _Point
    far: _Point
    chosen: _Point
    log_weight: float


# A trial step may overflow, and is then halved.
@np.errstate(all="ignore")
def walk_with_halvings(walker: Walker, stride: Stride, draws: int, take: Taker) -> Statistics:
    """As `Walker.walk`."""
    rows, position = [], walker.position
    log_density, gradient, kept = walker.density(position, 1.0)
    for _ in range(draws):
        if walker.error is not None:
            raise walker.error
        momentum = walker.rng.standard_normal(len(position))
        start = _Point(position, momentum, float(momentum @ momentum) / 2 - log_density, log_density, gradient, kept)
        path = _Path(walker, stride, start)
        position, _, energy, log_density, gradient, kept = path.draw()
        take(Draw(walker.done, position, gradient, 1.0, kept))
        walker.position, walker.done = position, walker.done + 1
        rows.append(
            {
                "diverging": path.diverged,
                "energy": energy,
                "lp": log_density,
                "step_size": stride.step,
                "n_steps": path.evaluations,
                "tree_depth": path.depth,
                "acceptance_rate": path.acceptance / path.steps,
                "reached_max_treedepth": path.depth == _MOST_DOUBLINGS,
            }
        )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


class _Path:
    def __init__(self, walker: Walker, stride: Stride, start: _Point) -> None:
        self.density, self.rng, self.stride, self.start = walker.density, walker.rng, stride, start
        self.diverged, self.evaluations, self.steps, self.acceptance, self.depth = False, 0, 0, 0.0, 0

    def draw(self) -> _Point:
        """Double the path, forwards or backwards, until it turns. Newer points are favoured, as in NUTS."""
        ends, chosen, log_weight = {-1: self.start, 1: self.start}, self.start, -self.start.energy
        while self.depth < _MOST_DOUBLINGS:
            direction = 1 if self.rng.random() < 0.5 else -1
            if (more := self._stretch(ends[direction], direction, self.depth)) is None:
                break
            if self.rng.random() < math.exp(min(more.log_weight - log_weight, 0)):
                chosen = more.chosen
            ends[direction], log_weight = more.far, _log_add(log_weight, more.log_weight)
            self.depth += 1
            if self._turns(ends[-1], ends[1], 1):
                break
        return chosen

    def _stretch(self, point: _Point, direction: int, depth: int) -> _Stretch | None:
        """The next 2^depth steps; None if one fails, or they turn back."""
        if depth == 0:
            end = self._step(point, direction)
            return end and _Stretch(end, end, end, -end.energy)
        first = self._stretch(point, direction, depth - 1)
        second = first and self._stretch(first.far, direction, depth - 1)
        if first is None or second is None or self._turns(first.near, second.far, direction):
            return None
        log_weight = _log_add(first.log_weight, second.log_weight)
        chosen = second.chosen if self.rng.random() < math.exp(second.log_weight - log_weight) else first.chosen
        return _Stretch(first.near, second.far, chosen, log_weight)

    def _turns(self, near: _Point, far: _Point, direction: int) -> bool:
        span = (far.position - near.position) / self.stride.scale
        return min(direction * (span @ near.momentum), direction * (span @ far.momentum)) < 0

    def _step(self, point: _Point, direction: int) -> _Point | None:
        self.steps += 1
        for halvings in range(_MOST_HALVINGS + 1):
            if end := self._leapfrog(point, direction, halvings):
                if any(self._leapfrog(end, -direction, fewer) for fewer in range(halvings)):
                    return None
                self.acceptance += math.exp(min(self.start.energy - end.energy, 0))
                return end
        self.diverged = True
        return None

    def _leapfrog(self, point: _Point, direction: int, halvings: int) -> _Point | None:
        """One step in 2^halvings parts; None if the energy does not hold."""
        part = self.stride._replace(step=self.stride.step / 2**halvings)
        move = direction * part.step * part.scale
        push, (position, momentum, energy, _, gradient, _) = part.steepening / 2 * move, point
        least = most = energy
        for _ in range(2**halvings):
            momentum = momentum + push * gradient
            position = position + move * momentum
            log_density, gradient, kept = self.density(position, 1.0)
            self.evaluations += 1
            momentum += push * gradient
            energy = momentum @ momentum / 2 - log_density
            least, most = min(energy, least), max(energy, most)
            if not most - least < _TOLERANCE:
                return None
        return _Point(position, momentum, energy, log_density, gradient, kept)


def _log_add(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))
