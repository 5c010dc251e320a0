"""Top-two sampling from one draw: half the chance that an arm's draw is the greatest or the second greatest.

An arm is second exactly when it would be first without one other arm. So, with P its chance of being the greatest
and P₋b that chance without arm b,

    P(first or second) = Σ_{b≠a} P₋b − (K − 2) P.
"""

from collections.abc import Callable
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.offers import NEVER, far_behind
from bayes_ilite.learner.parts import Accuracy, DrawingPolicy, Values


def _left_out(row: Any) -> Any:
    """(ranking, arm) marks: each arm in turn, then none. `eye` would tie a compiled graph to one number of arms."""
    place = xp.cumsum(xp.ones_like(row))
    return xp.abs(xp.concatenate([place, 0 * place[:1]])[:, None] - place) < 0.5


def _combined(log_chances: Any, without: Any) -> Any:
    """From (..., ranking, arm) ln P₋b, and last ln P. The sum is at least its greatest term."""
    arms = log_chances.shape[-1]
    terms = xp.where(without, NEVER, log_chances)
    peak = terms.max(axis=-2)
    sizes = xp.exp(terms - peak[..., None, :])
    return peak + xp.log(xp.maximum(sizes.sum(axis=-2) - (arms - 1) * sizes[..., -1, :], 1) / 2)


class TopTwoOneDraw(DrawingPolicy):
    name = "top_two_one_draw"
    wording = "top-two sampling from one draw"
    invertible = False
    target_accept = 0.92
    picks_a_draw = 2

    def from_draws(self, log_chance: Callable[[Any], Any], arms: int) -> Any:
        without = _left_out(xp.ones(arms))
        return _combined(xp.stack([log_chance(marks) for marks in without], axis=-2), without)

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        from bayes_ilite.learner.kernels.greatest_draw import log_chance_greatest

        arms, without = mean.shape[-1], _left_out(mean[0])
        means = xp.where(without, far_behind(mean, sd)[:, None], mean[:, None])
        given = means, sd[:, None] * xp.ones_like(means), accuracy.wanted[:, None] & ~without
        log_chances = log_chance_greatest(*(x.reshape((-1, arms)) for x in given))[0]
        return _combined(log_chances.reshape(means.shape), without)

    def require_informative(self, values: Values, arms: int) -> None:
        if arms == 2:
            raise UnsupportedError(
                "top-two sampling with two arms always splits them evenly, so the log says nothing of the beliefs"
            )
