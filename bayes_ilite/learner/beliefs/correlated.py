"""Gaussian rewards, and a Gaussian prior with a full covariance matrix (equations 2 and 3)."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.beliefs.gaussian import NOISE_VARIANCE, PRIOR_MEAN, WORLD_FIELDS, Gaussian
from bayes_ilite.learner.fields import Covariance
from bayes_ilite.learner.parts import Values, WorldPrior
from bayes_ilite.learner.unknown import Unknown

PRIOR_COVARIANCE = Covariance("prior_covariance", None, "a full prior covariance in place of prior_variance")


def _posterior_covariance(values: Values, pulls: Any) -> Any:
    """Σ = (Σ₀⁻¹ + H/α²)⁻¹."""
    learnt = (pulls / values["noise_variance"])[..., None] * xp.eye(pulls.shape[-1])
    return xp.inv(xp.inv(values["prior_covariance"]) + learnt)


class Correlated(Gaussian):
    fields = (PRIOR_MEAN, NOISE_VARIANCE, PRIOR_COVARIANCE, *WORLD_FIELDS)
    independent_normals = False
    has_normal_form = False

    def suits(self, settings: Values) -> bool:
        return settings["rewards"] == self.rewards and settings["prior_covariance"] is not None

    def validate(self, changed: Values) -> None:
        super().validate(changed)
        if "prior_variance" in changed:
            raise InputError("give prior_variance or prior_covariance, not both")
        if isinstance(changed.get("noise_variance"), Unknown):
            raise InputError("an Unknown noise_variance is not supported together with prior_covariance")

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        covariance = _posterior_covariance(values, pulls)
        surprise = (sums - pulls * values["prior_mean"]) / values["noise_variance"]
        mean = values["prior_mean"] + (covariance * surprise[..., None, :]).sum(axis=-1)
        return mean, xp.sqrt(xp.diagonal(covariance, 0, -2, -1))

    def sd(self, values: Values, pulls: Any) -> Any:
        return xp.sqrt(xp.diagonal(_posterior_covariance(values, pulls), 0, -2, -1))

    def prior_variances(self, values: Values) -> Any:
        return values["prior_covariance"].diagonal().copy()

    def chance_greatest(self, values: Values, pulls: Any, sums: Any, lift: Any, widening: Any) -> Any:
        from bayes_ilite.learner.maxima import correlated_normal_maxima

        covariance = widening[..., None] * widening[..., None, :] * _posterior_covariance(values, pulls)
        mean, sd = self.after(values, pulls, sums)
        return correlated_normal_maxima(mean + lift * sd, covariance)

    def world_prior(self, values: Values) -> WorldPrior:
        if "world_variance" in values:
            return super().world_prior(values)
        return WorldPrior(1 / self.noise_sd(values), xp.cholesky(values["prior_covariance"]))
