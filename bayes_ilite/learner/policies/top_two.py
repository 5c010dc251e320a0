"""Top-two sampling, as GrowthBook has it: half the chance that an arm's draw is the greatest or the second greatest.

An arm is second exactly when it would be first without one other arm. So, with P its chance of being the greatest
and P₋b that chance without arm b,

    P(first or second) = Σ_{b≠a} P₋b − (K − 2) P.
"""

from collections.abc import Callable
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.offers import NEVER, far_behind
from bayes_ilite.learner.parts import Accuracy, DrawingPolicy


def _left_out(arms: Any) -> Any:
    """(ranking, arm) marks: each arm in turn, then none."""
    return xp.eye(arms + 1, arms) > 0


def _combined(log_chances: Any) -> Any:
    """From (..., ranking, arm) ln P₋b, and last ln P. The sum is at least its greatest term."""
    arms = log_chances.shape[-1]
    terms = xp.where(_left_out(arms), NEVER, log_chances)
    peak = terms.max(axis=-2)
    sizes = xp.exp(terms - peak[..., None, :])
    return peak + xp.log(xp.maximum(sizes.sum(axis=-2) - (arms - 1) * sizes[..., -1, :], 1) / 2)


class TopTwo(DrawingPolicy):
    name = "top_two"
    wording = "top-two sampling"
    invertible = False
    target_accept = 0.92
    picks_a_draw = 2

    def from_draws(self, log_chance: Callable[[Any], Any], arms: int) -> Any:
        return _combined(xp.stack([log_chance(without) for without in _left_out(arms)], axis=-2))

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        from bayes_ilite.learner.kernels.greatest_draw import log_chance_greatest

        arms = mean.shape[-1]
        without = _left_out(arms)
        means = xp.where(without, far_behind(mean, sd)[:, None], mean[:, None])
        given = means, sd[:, None] * xp.ones_like(means), accuracy.wanted[:, None] & ~without
        return _combined(log_chance_greatest(*(x.reshape((-1, arms)) for x in given))[0].reshape(means.shape))

    def require_informative(self, arms: int) -> None:
        if arms == 2:
            raise UnsupportedError(
                "top-two sampling with two arms always splits them evenly, so the log says nothing of the beliefs"
            )
