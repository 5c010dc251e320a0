"""Yes-or-no rewards, and a Beta prior for each arm. Latent values are on the scale of `_angle`."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from bayes_ilite.arrays import xp
from bayes_ilite.learner.beliefs.gaussian import WORLD_VARIANCE
from bayes_ilite.learner.fields import POSITIVE, RATE, Field, Number
from bayes_ilite.learner.newcomers import with_newcomers
from bayes_ilite.learner.parts import Beliefs, Values, WorldPrior
from bayes_ilite.learner.unknown import Unstated


def _angle(rate: Any) -> Any:
    """The scale on which a proportion of n trials has variance about 1/n, whatever its rate."""
    return 2 * xp.arcsin(xp.sqrt(rate))


def _hinge(x: Any, softness: Any) -> Any:
    return 0.5 * (x + xp.sqrt(x * x + softness * softness))


def _possible(angle: Any, pulls: Any) -> Any:
    """Kept smoothly between the angles of no success and of no failure."""
    edge, softness = _angle(0.25 / (pulls + 0.5)), 0.3 / xp.sqrt(pulls + 0.5)
    return edge + _hinge(angle - edge, softness) - _hinge(angle - (math.pi - edge), softness)


def _counts(values: Values, pulls: Any, successes: Any) -> tuple[Any, Any]:
    return values["prior_successes"] + successes, values["prior_failures"] + pulls - successes


class Beta(Beliefs):
    fields: ClassVar[tuple[Field, ...]] = (
        WORLD_VARIANCE,
        Number(
            "prior_successes", None, "the Beta prior's first parameter, per arm (default 1)", POSITIVE, per_arm=True
        ),
        Number("prior_failures", None, "its second parameter, per arm (default 1)", POSITIVE, per_arm=True),
        Number(
            "base_rate",
            None,
            "the typical success rate; a number or unknown (default: inferred)",
            RATE,
            may_be_unknown=True,
        ),
    )
    rewards = "bernoulli"
    unit = "probability"
    blind_spot = "The overall success rate. The size of every gap scales with the base rate assumed."
    sets_the_unit = "base_rate"
    # This covers the normal approximation's error.
    least_relative_error = 5e-2

    def unstated(self, given: Values) -> Values:
        """A Beta prior says nothing about the world."""
        return {"prior_successes": 1.0, "prior_failures": 1.0, **self.wide_priors(given)}

    def wide_priors(self, given: Values) -> dict[str, Unstated]:
        return {"base_rate": Unstated(0.5, 10), "world_variance": Unstated(0.09, 6)}

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        successes, failures = _counts(values, pulls, sums)
        mean = successes / (successes + failures)
        return mean, xp.sqrt(mean * (1 - mean) / (successes + failures + 1))

    def as_normals(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        """The nearest normal law on the scale of `_angle`.

        The root of a Gamma(k) variable has mean about √(k − 1/4); k² / (k + 1/4) agrees with that for
        large k and stays positive for small k.
        """
        successes, failures = _counts(values, pulls, sums)
        good, bad = successes**2 / (successes + 0.25), failures**2 / (failures + 0.25)
        sd = 1 / xp.sqrt(values["prior_successes"] + values["prior_failures"] + pulls)
        return with_newcomers(values, pulls, _angle(good / (good + bad)), sd)

    def chance_greatest(self, values: Values, pulls: Any, sums: Any, lift: Any, widening: Any) -> Any:
        from bayes_ilite.learner.maxima import beta_maxima

        return beta_maxima(*_counts(values, pulls, sums), lift, widening)

    def sums_at(self, values: Values, pulls: Any, latent: Any) -> Any:
        """Successes S, kept smoothly within [0, n], such that (S + 1/4) / (n + 1/2) has the latent value's angle."""
        inside = _possible(self.origin(values) + latent, pulls)
        # With no pulls the formula leaves a rounding error, which would show as a gap.
        return xp.where(pulls > 0, (pulls + 0.5) * xp.sin(0.5 * inside) ** 2 - 0.25, 0.0)

    def overshoot(self, values: Values, pulls: Any, latent: Any) -> Any:
        angle = self.origin(values) + latent
        return angle - _possible(angle, pulls)

    def true_means(self, values: Values, latent: Any) -> Any:
        return xp.sin(xp.clip(self.origin(values) + latent, 0, math.pi) / 2) ** 2

    def origin(self, values: Values) -> Any:
        return _angle(values["base_rate"])

    def measured(self, average: Any, usual: Any) -> Any:
        """The tangent at the usual rate, since the angle of a single outcome is biased."""
        return _angle(usual) + (average - usual) / xp.sqrt(usual * (1 - usual))

    def latent_variance(self, values: Values, variance: Any) -> Any:
        """From one of the log odds."""
        return variance * values["base_rate"] * (1 - values["base_rate"])

    def of_the_world(self, values: Values) -> set[str]:
        return {"base_rate", "world_variance"}

    def world_prior(self, values: Values) -> WorldPrior:
        return WorldPrior(xp.sqrt(self.latent_variance(values, values["world_variance"])))

    def noise_sd(self, values: Values) -> None:
        return None

    def describe(self, words: Mapping[str, str]) -> list[str]:
        return [
            f"Outcomes are yes or no. It starts from a Beta prior worth {words['prior_successes']} in successes "
            f"and {words['prior_failures']} in failures."
            if self.has_prior
            else "Outcomes are yes or no. It has no prior: it tries each arm, then goes by the success rates so far.",
            f"The typical true rate is {words['base_rate']}, and the variance of the arms' log odds around it is "
            f"{words['world_variance']}.",
        ]
