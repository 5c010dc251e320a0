"""Thompson sampling: the arm whose draw from the beliefs is the greatest (equation 1)."""

from typing import Any

from bayes_ilite.learner.parts import SAMPLERS, DrawingPolicy


class Thompson(DrawingPolicy):
    name = "thompson"
    wording = "Thompson sampling"
    family = SAMPLERS
    nearest_link = "phi"

    def from_greatest(self, log_chance: Any) -> Any:
        return log_chance

    def means_for(self, probabilities: Any, sd: Any) -> Any:
        from bayes_ilite.learner.inversion import thompson_means

        return thompson_means(probabilities, sd)
