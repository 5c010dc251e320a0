"""A learning rate (Rescorla and Wagner, 1972): the chosen arm's mean moves that share of the way to the reward.

With the weights that `fading` gives, the mean is the sum of the rewards, and the prior mean has what weight is left.
"""

from collections.abc import Mapping
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.beliefs.beta import Beta
from bayes_ilite.learner.beliefs.gaussian import Gaussian
from bayes_ilite.learner.fields import WEIGHT, Number
from bayes_ilite.learner.parts import Values
from bayes_ilite.learner.unknown import Unstated

LEARNING_RATE = Number(
    "learning_rate",
    None,
    "the share of the way that the chosen arm's mean moves to its reward; a number or unknown",
    WEIGHT,
    may_be_unknown=True,
)


class _WithLearningRate:
    has_sd = False
    forgets = True
    rewards: Any
    noise_sd: Any

    def suits(self, settings: Values) -> bool:
        return settings["rewards"] == self.rewards and settings["learning_rate"] is not None

    def validate(self, changed: Values) -> None:
        super().validate(changed)  # type: ignore[misc]
        if "prior_covariance" in changed:
            raise UnsupportedError("learning_rate cannot go with prior_covariance: only the chosen arm's mean moves")

    def fading(self, values: Values) -> dict[str, Any]:
        return {"a_pull": xp.log(xp.maximum(1 - values["learning_rate"], 1e-100))}

    def start(self, values: Values) -> Any:
        raise NotImplementedError

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        return sums + (1 - pulls) * self.start(values), self.sd(values, pulls)

    def sd(self, values: Values, pulls: Any) -> Any:
        """The learner has none. This is how far its means wander in the long run, which only sets scales."""
        rate, noise = values["learning_rate"], self.noise_sd(values)
        return (0.5 if noise is None else noise) * xp.sqrt(rate / (2 - rate)) * xp.ones_like(pulls)

    def describe(self, words: Mapping[str, str]) -> list[str]:
        moves = (
            f"After each reward it moves that arm's mean towards it, at a learning rate of {words['learning_rate']}."
        )
        return [*super().describe(words), moves]  # type: ignore[misc]


class RecentRates(_WithLearningRate, Beta):
    fields = (*Beta.fields, LEARNING_RATE)

    def start(self, values: Values) -> Any:
        return values["prior_successes"] / (values["prior_successes"] + values["prior_failures"])


class RecentMeans(_WithLearningRate, Gaussian):
    fields = (*Gaussian.fields, LEARNING_RATE)

    def start(self, values: Values) -> Any:
        return values["prior_mean"]

    def wide_priors(self, given: Values) -> dict[str, Unstated]:
        """The learner makes no use of a prior variance, so a stated one describes the world."""
        of_the_world = {name: x for name, x in super().wide_priors(given).items() if name != "prior_variance"}
        return of_the_world if given["prior_variance"] is None else {}
