"""Boltzmann-Gumbel exploration (Cesa-Bianchi et al., 2017): the greatest μ + σZ, with Z standard Gumbel."""

from typing import Any

from bayes_ilite.learner.parts import SAMPLERS, Accuracy, Policy


class Gumbel(Policy):
    name = "gumbel"
    wording = "Boltzmann-Gumbel exploration"
    on_sample_means = True
    family = SAMPLERS
    nearest_link = "phi"

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        from bayes_ilite.learner.kernels.greatest_gumbel import log_chance_greatest

        return log_chance_greatest(mean, sd)[0]
