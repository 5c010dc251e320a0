"""Maillard sampling (Bian and Jun, 2022): in proportion to exp(−(max μ − μ_a)² / 2σ_a²)."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.parts import SAMPLERS, Accuracy, Policy


class Maillard(Policy):
    name = "maillard"
    wording = "Maillard sampling"
    on_sample_means = True
    family = SAMPLERS
    nearest_link = "psi"

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        return xp.log_softmax(-0.5 * ((mean.max(axis=-1, keepdims=True) - mean) / sd) ** 2, axis=-1)

    def means_for(self, probabilities: Any, sd: Any) -> Any:
        return -sd * xp.sqrt(2 * xp.log(probabilities.max(axis=-1, keepdims=True) / probabilities))
