"""Exploration sampling: in proportion to p(1 − p), where p is Thompson sampling's probability."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.offers import NEVER, log_sum_of_others
from bayes_ilite.learner.parts import Accuracy, DrawingPolicy, Values


class Exploration(DrawingPolicy):
    name = "exploration"
    wording = "exploration sampling"
    invertible = False
    magnifies_tiny = True
    target_accept = 0.92

    def from_greatest(self, log_chance: Any) -> Any:
        return xp.log_softmax(log_chance + log_sum_of_others(log_chance), axis=-1)

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        from bayes_ilite.learner.kernels.greatest_draw import log_chance_greatest

        # Only arms that are not on offer are unwanted, and their rough chance could outweigh the others' true one.
        log_chance = log_chance_greatest(mean, sd, accuracy.wanted)[0]
        return self.from_greatest(xp.where(accuracy.wanted, log_chance, NEVER))

    def require_informative(self, values: Values, arms: int) -> None:
        if arms == 2:
            raise UnsupportedError(
                "exploration sampling with two arms always allocates half and half, since p(1 - p) is the same for "
                "both, so the log says nothing about the beliefs"
            )
