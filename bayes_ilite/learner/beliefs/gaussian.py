"""Gaussian rewards, and an independent Gaussian prior for each arm (equations 2 and 3)."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.fields import POSITIVE, REAL, Correlation, Field, Number, holds_variable
from bayes_ilite.learner.parts import Beliefs, Values, WorldPrior
from bayes_ilite.learner.unknown import Unknown, Unstated, at_median

PRIOR_MEAN = Number(
    "prior_mean", None, "of the Gaussian prior, per arm or unknown (default 0)", REAL, per_arm=True, may_be_unknown=True
)
PRIOR_VARIANCE = Number(
    "prior_variance",
    None,
    "of the Gaussian prior, per arm or unknown; inf for sample means (default: inferred by a fit, and otherwise 1)",
    POSITIVE,
    per_arm=True,
    may_be_unknown=True,
    special=math.inf,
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
    "of the true means, or their log odds: a number, unknown, or prior for the learner's own (default: inferred)",
    POSITIVE,
    may_be_unknown=True,
    special="prior",
)
WORLD_MEAN = Number(
    "world_mean", None, "of the true means if not the prior's; a number or unknown", REAL, may_be_unknown=True
)
WORLD_CORRELATION = Correlation(
    "world_correlation", None, "between the true means, beside a stated variance of theirs (default 0)"
)
WORLD_FIELDS = (WORLD_VARIANCE, WORLD_MEAN, WORLD_CORRELATION)


def _reward_weight(pulls: Any, prior_variance: Any, noise_variance: Any) -> Any:
    return 1 / (pulls + noise_variance / prior_variance)


def posterior_variance(pulls: Any, prior_variance: Any, noise_variance: Any) -> Any:
    return noise_variance * _reward_weight(pulls, prior_variance, noise_variance)


def _of_world(values: Values, moment: str) -> str:
    return f"world_{moment}" if f"world_{moment}" in values else f"prior_{moment}"


class Gaussian(Beliefs):
    fields: ClassVar[tuple[Field, ...]] = (PRIOR_MEAN, PRIOR_VARIANCE, NOISE_VARIANCE, *WORLD_FIELDS)
    rewards = "gaussian"
    unit = "reward"
    blind_spot = "The scale of the rewards. Gaps are in the units implied by the noise variance assumed."
    sets_the_unit = "noise_variance"
    independent_normals = True

    def suits(self, settings: Values) -> bool:
        return super().suits(settings) and settings["prior_covariance"] is None

    def validate(self, changed: Values) -> None:
        if "world_correlation" in changed and isinstance(changed.get("world_variance"), str | None):
            raise InputError("world_correlation needs a world_variance beside it, as a number or an Unknown")

    def unstated(self, given: Values) -> Values:
        """Were the world centred on an unknown prior mean, no learner could be an optimist."""
        prior = given["prior_mean"]
        centre = {"world_mean": Unknown(prior.median, sd=prior.sd)} if isinstance(prior, Unknown) else {}
        return {"prior_mean": 0.0, "prior_variance": 1.0, **centre}

    def wide_priors(self, given: Values) -> dict[str, Unstated]:
        """Both scale with the noise. A normal law whose variance is so unsure has heavy tails.

        The prior variance's median is low, since a firm prior changes the choices and all vague ones look alike.
        """
        noise = 1.0 if holds_variable(given["noise_variance"]) else at_median(given["noise_variance"])
        return {"prior_variance": Unstated(0.4 * noise, 4), "world_variance": Unstated(noise, 8)}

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
        sd = xp.sqrt(self.latent_variance(values, values[_of_world(values, "variance")]))
        return WorldPrior(sd, xp.cholesky(values["world_correlation"]) if "world_correlation" in values else None)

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
            *[f"Any two true means have a correlation of {words.get('world_correlation')}."]
            * ("world_correlation" in words),
            *[f"They are centred on a value that is {words.get('world_mean')}."] * ("world_mean" in words),
        ]
