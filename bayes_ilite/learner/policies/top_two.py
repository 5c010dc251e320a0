"""Top-two Thompson sampling (Russo, 2020): play a draw's best arm, or else draw until another arm is the best.

With α the chance that an arm's draw is the greatest, and β the leader's share,

    p_a = α_a (β + (1 − β) Σ_{b≠a} α_b / (1 − α_b)).
"""

from collections.abc import Mapping
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.fields import RATE, Number
from bayes_ilite.learner.offers import NEVER, among_offered, log_sum_of_others
from bayes_ilite.learner.parts import DrawingPolicy, Values


class TopTwo(DrawingPolicy):
    name = "top_two"
    wording = "top-two sampling"
    fields = (
        Number(
            "leader_share",
            0.5,
            "how often top_two plays its first draw's best arm; a number or unknown (default 0.5)",
            RATE,
            may_be_unknown=True,
        ),
    )
    invertible = False
    magnifies_tiny = True
    target_accept = 0.92

    def from_greatest(self, log_chance: Any) -> Any:
        return log_chance

    def after(self, values: Values, log_p: Any) -> Any:
        # An arm that is alone on offer has no rival, and its odds must stay finite.
        log_odds = log_p - xp.maximum(log_sum_of_others(log_p), NEVER / 1e20)
        as_challenger = xp.log1p(-values["leader_share"]) + log_sum_of_others(log_odds)
        return among_offered(values, log_p + xp.logaddexp(xp.log(values["leader_share"]), as_challenger))

    def leaders_share(self, values: Values) -> Any:
        return values["leader_share"]

    def describe(self, words: Mapping[str, str]) -> list[str]:
        return [f"The share of its choices that go to the best arm of its first draw is {words['leader_share']}."]

    def require_informative(self, values: Values, arms: int) -> None:
        if arms == 2 and isinstance(values["leader_share"], float) and values["leader_share"] == 0.5:
            raise UnsupportedError(
                "top-two sampling with two arms and a leader_share of 0.5 always splits them evenly, so the log says "
                "nothing of the beliefs"
            )
