"""No prior, which is an infinite prior variance: the sample mean, and σ = α / √N."""

import math
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.beliefs.beta import Beta
from bayes_ilite.learner.beliefs.gaussian import PRIOR_VARIANCE, Gaussian
from bayes_ilite.learner.parts import EXPECTED_RATE, Beliefs, Values
from bayes_ilite.learner.unknown import Unstated


def _or_one(pulls: Any) -> Any:
    """Discounted pulls may be fewer than one."""
    return xp.where(pulls > 0, pulls, 1.0)


class _WithoutPrior:
    has_prior = False
    independent_normals = True
    rewards: Any

    def suits(self, settings: Values) -> bool:
        variance = settings["prior_variance"]
        return settings["rewards"] == self.rewards and isinstance(variance, float) and variance == math.inf

    def validate(self, changed: Values) -> None:
        super().validate(changed)  # type: ignore[misc]
        for name in {"prior_covariance", "prior_successes", "prior_failures", "learning_rate"} & set(changed):
            raise InputError(f"an infinite prior_variance means that there is no prior, so {name} cannot be given too")

    def unstated(self, given: Values) -> Values:
        return {**super().unstated(given), "prior_variance": math.inf}  # type: ignore[misc]

    def wide_priors(self, given: Values) -> dict[str, Unstated]:
        found = super().wide_priors(given)  # type: ignore[misc]
        return {name: prior for name, prior in found.items() if name != "prior_variance"}

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        """An arm with no reward yet is shown at the world's centre, `prior_mean`, or at a rate of 0."""
        centre = values.get("prior_mean", 0.0)
        return centre + (sums - pulls * centre) / _or_one(pulls), self.sd(values, pulls)

    def sd(self, values: Values, pulls: Any) -> Any:
        """α is 1 for yes-or-no rewards, as in UCB1."""
        return xp.sqrt(values.get("noise_variance", 1.0) / _or_one(pulls))

    as_normals = Beliefs.as_normals


class SampleRates(_WithoutPrior, Beta):
    fields = (PRIOR_VARIANCE, *(field for field in Beta.fields if not field.name.startswith("prior_")))

    def standard_error(self, values: Values, sd: Any) -> Any:
        return sd * xp.sqrt(values["base_rate"] * (1 - values["base_rate"]))

    def wander(self, values: Values, pulls: Any, sd: Any) -> Any:
        """Not at an inferred rate, which would drift to wherever a hard maximum is softened least."""
        rate = values.get(EXPECTED_RATE, values["base_rate"])
        return xp.sqrt(rate * (1 - rate) / _or_one(pulls))


class SampleMeans(_WithoutPrior, Gaussian):
    def unstated(self, given: Values) -> Values:
        return {**super().unstated(given), "world_variance": 1.0}
