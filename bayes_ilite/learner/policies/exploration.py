"""Exploration sampling: in proportion to p(1 − p), where p is Thompson sampling's probability."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.parts import DrawingPolicy


class Exploration(DrawingPolicy):
    name = "exploration"
    wording = "exploration sampling"
    invertible = False
    magnifies_tiny = True
    target_accept = 0.92

    def from_greatest(self, log_chance: Any) -> Any:
        # For an arm near 1, only the others' sum still has the digits of 1 − p.
        leads = log_chance > -0.5
        others = xp.where(leads, -1e30, log_chance)
        peak = others.max(axis=-1, keepdims=True)
        log_others = peak + xp.log(xp.exp(others - peak).sum(axis=-1, keepdims=True))
        return xp.log_softmax(log_chance + xp.where(leads, log_others, xp.log1p(-xp.exp(others))), axis=-1)

    def require_informative(self, arms: int) -> None:
        if arms == 2:
            raise UnsupportedError(
                "exploration sampling with two arms always allocates half and half, since p(1 - p) is the same for "
                "both, so the log says nothing about the beliefs"
            )
