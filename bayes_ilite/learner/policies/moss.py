"""MOSS (Audibert and Bubeck, 2009): the greatest μ + σ √max(0, ln(n / KN)), for an arm with N of a horizon's n pulls.

Without a horizon, n is the pulls so far, plus one: the anytime form of Degenne and Perchet (2016).
"""

from collections.abc import Mapping
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.fields import POSITIVE, Number
from bayes_ilite.learner.parts import Values
from bayes_ilite.learner.policies.ucb import Ucb


class Moss(Ucb):
    name = "moss"
    wording = "the greatest upper confidence bound of MOSS"
    fields = (Number("horizon", None, "the pulls that moss plans for (default: those so far)", POSITIVE),)

    def index(self, values: Values, mean: Any, sd: Any, pulls: Any) -> Any:
        horizon = values["horizon"] if "horizon" in values else 1 + pulls.sum(axis=-1, keepdims=True)
        shortfall = xp.log(horizon / (pulls.shape[-1] * xp.maximum(pulls, 1)))
        # The root has no slope at 0, and discounted pulls need one.
        return mean + sd * xp.sqrt(xp.maximum(shortfall, 1e-30))

    def describe(self, words: Mapping[str, str]) -> list[str]:
        return [f"It plans for {words['horizon']} pulls."] if "horizon" in words else []
