"""Gaussian rewards, and an independent Gaussian prior for each arm (equations 2 and 3)."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from bayes_ilite.arrays import xp
from bayes_ilite.learner.fields import POSITIVE, REAL, Field, Number
from bayes_ilite.learner.parts import Beliefs, Values, WorldPrior


class _PriorVariance(Number):
    def checked(self, value: Any) -> Any:
        """Infinity, for all arms at once, means no prior."""
        return math.inf if isinstance(value, float) and value == math.inf else super().checked(value)


PRIOR_MEAN = Number("prior_mean", 0.0, "of the Gaussian prior, per arm (default 0)", REAL, per_arm=True)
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


def posterior_variance(pulls: Any, prior_variance: Any, noise_variance: Any) -> Any:
    return prior_variance * noise_variance / (noise_variance + pulls * prior_variance)


class Gaussian(Beliefs):
    fields: ClassVar[tuple[Field, ...]] = (PRIOR_MEAN, PRIOR_VARIANCE, NOISE_VARIANCE, WORLD_VARIANCE)
    rewards = "gaussian"
    unit = "reward"
    blind_spot = "The scale of the rewards. Gaps are in the units implied by the noise variance assumed."
    independent_normals = True

    def suits(self, settings: Values) -> bool:
        return super().suits(settings) and settings["prior_covariance"] is None

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        variance = posterior_variance(pulls, values["prior_variance"], values["noise_variance"])
        surprise = sums - pulls * values["prior_mean"]
        return values["prior_mean"] + variance / values["noise_variance"] * surprise, xp.sqrt(variance)

    def sd(self, values: Values, pulls: Any) -> Any:
        return xp.sqrt(posterior_variance(pulls, values["prior_variance"], values["noise_variance"]))

    def prior_variances(self, values: Values) -> Any:
        return values["prior_variance"]

    def sums_at(self, values: Values, pulls: Any, latent: Any) -> Any:
        return pulls * self.true_means(values, latent)

    def true_means(self, values: Values, latent: Any) -> Any:
        return values["prior_mean"] + self.noise_sd(values) * latent

    def world_prior(self, values: Values) -> WorldPrior:
        variance = values["world_variance" if "world_variance" in values else "prior_variance"]
        return WorldPrior(xp.sqrt(variance / values["noise_variance"]))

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
        ]
