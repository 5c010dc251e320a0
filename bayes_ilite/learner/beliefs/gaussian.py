"""Gaussian rewards, and an independent Gaussian prior for each arm (equations 2 and 3)."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from bayes_ilite.arrays import xp
from bayes_ilite.learner.fields import POSITIVE, REAL, Field, Number
from bayes_ilite.learner.parts import Beliefs, Values, WorldPrior
from bayes_ilite.learner.unknown import Unknown


class _PriorVariance(Number):
    def checked(self, value: Any) -> Any:
        """Infinity, for all arms at once, means no prior."""
        return math.inf if isinstance(value, float) and value == math.inf else super().checked(value)


PRIOR_MEAN = Number(
    "prior_mean", 0.0, "of the Gaussian prior, per arm or unknown (default 0)", REAL, per_arm=True, may_be_unknown=True
)
PRIOR_VARIANCE = _PriorVariance(
    "prior_variance",
    1.0,
    "of the Gaussian prior, per arm or unknown; inf for sample means (default 1)",
    POSITIVE,
    per_arm=True,
    may_be_unknown=True,
    target_accept=0.985,
)
NOISE_VARIANCE = Number(
    "noise_variance",
    1.0,
    "of one reward; a number or unknown (default 1)",
    POSITIVE,
    may_be_unknown=True,
    target_accept=0.985,
)
WORLD_VARIANCE = Number(
    "world_variance",
    None,
    "of the true means if not the prior's, or of their log odds; a number or unknown",
    POSITIVE,
    may_be_unknown=True,
)
WORLD_MEAN = Number(
    "world_mean", None, "of the true means if not the prior's; a number or unknown", REAL, may_be_unknown=True
)


def _reward_weight(pulls: Any, prior_variance: Any, noise_variance: Any) -> Any:
    return 1 / (pulls + noise_variance / prior_variance)


def posterior_variance(pulls: Any, prior_variance: Any, noise_variance: Any) -> Any:
    return noise_variance * _reward_weight(pulls, prior_variance, noise_variance)


def _of_world(values: Values, moment: str) -> str:
    return f"world_{moment}" if f"world_{moment}" in values else f"prior_{moment}"


class Gaussian(Beliefs):
    fields: ClassVar[tuple[Field, ...]] = (PRIOR_MEAN, PRIOR_VARIANCE, NOISE_VARIANCE, WORLD_VARIANCE, WORLD_MEAN)
    rewards = "gaussian"
    unit = "reward"
    blind_spot = "The scale of the rewards. Gaps are in the units implied by the noise variance assumed."
    independent_normals = True

    def suits(self, settings: Values) -> bool:
        return super().suits(settings) and settings["prior_covariance"] is None

    def unstated(self, given: Values) -> Values:
        """Were the world centred on an unknown prior mean, no learner could be an optimist."""
        prior = given["prior_mean"]
        return {"world_mean": Unknown(prior.median, sd=prior.sd)} if isinstance(prior, Unknown) else {}

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        weight = _reward_weight(pulls, values["prior_variance"], values["noise_variance"])
        surprise = sums - pulls * values["prior_mean"]
        return values["prior_mean"] + weight * surprise, xp.sqrt(values["noise_variance"] * weight)

    def sd(self, values: Values, pulls: Any) -> Any:
        return xp.sqrt(posterior_variance(pulls, values["prior_variance"], values["noise_variance"]))

    def prior_variances(self, values: Values) -> Any:
        return values["prior_variance"]

    def sums_at(self, values: Values, pulls: Any, latent: Any) -> Any:
        return pulls * self.true_means(values, latent)

    def true_means(self, values: Values, latent: Any) -> Any:
        return self.origin(values) + self.noise_sd(values) * latent

    def origin(self, values: Values) -> Any:
        return values[_of_world(values, "mean")]

    def latent_variance(self, values: Values, variance: Any) -> Any:
        return variance / values["noise_variance"]

    def of_the_world(self, values: Values) -> set[str]:
        return {_of_world(values, "mean"), _of_world(values, "variance"), "noise_variance"}

    def world_prior(self, values: Values) -> WorldPrior:
        return WorldPrior(xp.sqrt(self.latent_variance(values, values[_of_world(values, "variance")])))

    def noise_sd(self, values: Values) -> Any:
        return xp.sqrt(values["noise_variance"])

    def describe(self, words: Mapping[str, str]) -> list[str]:
        spread = words.get("prior_variance", "the covariance matrix given")
        return [
            f"Rewards are Gaussian, and their variance is {words['noise_variance']}.",
            f"Its prior mean is {words['prior_mean']}, and its prior variance is {spread}."
            if self.has_prior
            else "It has no prior: it tries each arm, then goes by the sample means.",
            f"The variance of the arms' true means is {words['world_variance']}."
            if "world_variance" in words
            else "The arms' true means are like draws from that prior.",
            *[f"They are centred on a value that is {words.get('world_mean')}."] * ("world_mean" in words),
        ]
