"""Softmax: in proportion to exp(μ / τα), with α the rewards' noise; for yes-or-no rewards, exp(μ / τ)."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.parts import Accuracy, Policy, Situation


class Softmax(Policy):
    name = "softmax"
    wording = "a softmax of its means"
    invertible = False
    needs_sd = False

    def sees(self, mean: Any, sd: Any, situation: Situation) -> tuple[Any, Any]:
        noise = 1.0 if situation.noise_sd is None else situation.noise_sd
        return mean, noise * situation.values.get("temperature", 1.0) * xp.ones_like(situation.pulls)

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        from bayes_ilite.learner.kernels.normalising import normalised

        return normalised(mean / sd)

    def means_for(self, probabilities: Any, sd: Any) -> Any:
        return sd * xp.log(probabilities)
