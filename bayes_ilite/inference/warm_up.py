"""Finding a chain's Stride: nutpie's own warm-up, and then trials of longer steps."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from bayes_ilite.inference.nuts import Draw, Stride, Walker
from bayes_ilite.learner.parts import Part

# The trials' shares of the warm-up.
_TRIALS = (0.1, 0.25, 0.35)
# Tree depths. nutpie's first guesses at the mass matrix are noisy, and in a large model cost hundreds of steps a draw.
_SHALLOW, _DEEP = 5, 10
_FAR_FROM_WHITE = 10.0
# 3, 7, 15, ... of these steps turn a standard normal through just over half a circle, which ends NUTS's path.
_RUNGS = np.sin(1.05 * np.pi / (2 ** np.arange(2, 7) - 1))
# A step that falls this little short of a rung would double the path for nothing.
_NEAR_A_RUNG = 1.15
# Acceptance does not show a posterior's narrow tails, where long steps diverge. So a model that asks for more than the
# usual has no use of the first rung. With many coordinates, their summed error keeps the step short enough.
_MANY_COORDINATES = 1000


class _Spread:
    """Of the positions and the gradients so far."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, np.zeros(1), np.zeros(1)

    def add(self, draw: Draw) -> None:
        pair = np.array([draw.position, draw.force / draw.steepening])
        self.count, miss = self.count + 1, pair - self.mean
        self.mean = self.mean + miss / self.count
        self.squares = self.squares + miss * (pair - self.mean)

    @property
    def scale(self) -> np.ndarray:
        """The estimate that nutpie uses, which is exact for independent normals after two draws."""
        positions, gradients = self.squares
        return np.where(positions * gradients > 0, positions / (gradients + 1e-300), 1) ** 0.25


def warm_up(walker: Walker, start: Callable[[int], np.ndarray], draws: int, accept: float) -> Stride:
    """The stride whose paths are accepted this often. A posterior that is far from white gets `draws` more."""
    trials, centre = [max(2, int(share * draws)) for share in _TRIALS], walker.position
    step, spread = _adapted(walker, start, draws - sum(trials), accept, _SHALLOW)
    if max(np.abs(walker.position - centre).max(), spread.scale.max(), 1 / spread.scale.min()) > _FAR_FROM_WHITE:
        step, spread = _adapted(walker, start, draws, accept, _DEEP)
    longest = _RUNGS[0] if accept <= Part.target_accept else _NEAR_A_RUNG * _RUNGS[1]
    step, errors, exposure = min(1.5 * step, longest), 0.0, 0.0
    for length in trials:
        accepted = walker.walk(Stride(step, spread.scale), length, spread.add)["acceptance_rate"].mean()
        errors, exposure = errors + length * _energy_error(accepted), exposure + length * math.asin(step) ** 2
        angle = math.sqrt(_energy_error(accept) * exposure / errors)
        step = min(math.sin(min(angle, math.pi / 2)), 2 * step, longest)
    return Stride(_by_the_rungs(step, len(centre)), spread.scale)


def _by_the_rungs(step: float, coordinates: int) -> float:
    """Between two rungs a path has as many steps as at the lower, so a shorter step is safer at no cost."""
    rung = float(_RUNGS[_NEAR_A_RUNG * step > _RUNGS].max(initial=0)) or step
    return max(rung, step if coordinates > _MANY_COORDINATES else min(step, _NEAR_A_RUNG * rung))


def _adapted(
    walker: Walker, start: Callable[[int], np.ndarray], draws: int, accept: float, depth: int
) -> tuple[float, _Spread]:
    """The typical step and the spread, over the last third of nutpie's warm-up."""
    spread, late = _Spread(), -(-draws // 3)
    first = walker.done + draws - late
    found = walker.adapt(start, draws, accept, depth, lambda draw: spread.add(draw) if draw.number >= first else None)
    return float(np.median(found["step_size"][-late:])), spread


def _energy_error(accepted: float) -> float:
    """Half its standard deviation, which grows with the square of the angle that a step turns through."""
    return float(-ndtri(np.clip(accepted, 0.01, 1 - 1e-6) / 2))
