"""Yes-or-no rewards with no prior, and a normal belief whose variance is estimated: σ² = p̂ (1 − p̂) / (N − 1)."""

from collections.abc import Mapping
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.beliefs.sample_means import SampleRates
from bayes_ilite.learner.parts import Beliefs, Values

# In outcomes. It keeps σ above 0 while all of an arm's are alike.
_FEWEST = 0.25


class EstimatedRates(SampleRates):
    def suits(self, settings: Values) -> bool:
        return settings["rate_variance"] == "estimated"

    def validate(self, changed: Values) -> None:
        if changed.get("rewards") != "bernoulli" or not super().suits({"prior_variance": None, **changed}):
            raise InputError("rate_variance='estimated' is for rewards='bernoulli' with no prior: prior_variance=inf")
        super().validate(changed)

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        size = xp.where(pulls > 0, pulls, 1.0)
        scatter = xp.sqrt((sums * (pulls - sums) / size) ** 2 + _FEWEST**2)
        return sums / size, xp.sqrt(scatter / (size * xp.maximum(pulls - 1, 1)))

    standard_error = Beliefs.standard_error

    def describe(self, words: Mapping[str, str]) -> list[str]:
        return [
            *super().describe(words),
            "Its belief about a rate is normal, with the variance of that arm's estimate.",
        ]
