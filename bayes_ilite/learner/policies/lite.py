"""v-LITE sampling: q_a = v((μ_a − κ) / σ_a), with κ such that Σ q_a = 1 (equation 4)."""

from typing import TYPE_CHECKING, Any

from bayes_ilite.learner.link_names import is_link_name
from bayes_ilite.learner.parts import SAMPLERS, Accuracy, Policy

if TYPE_CHECKING:
    from bayes_ilite.learner.links import Link


class Lite(Policy):
    link: "Link"
    family = SAMPLERS

    def __init__(self, link: "Link") -> None:
        self.link, self.name, self.wording = link, link.name, f"v-LITE sampling with the link {link.name}"

    @classmethod
    def from_setting(cls, setting: Any) -> "Lite | None":
        if not (is_link_name(setting) if isinstance(setting, str) else hasattr(setting, "cdf")):
            return None
        from bayes_ilite.learner.links import link

        return cls(link(setting))

    @property
    def setting(self) -> Any:
        return self.name if is_link_name(self.name) else self.link

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        return self.link.log_shares(mean, sd, accuracy.tolerance)

    def means_for(self, probabilities: Any, sd: Any) -> Any:
        from bayes_ilite.learner.inversion import scores

        return scores(self.link, probabilities) * sd
