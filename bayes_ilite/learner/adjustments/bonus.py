"""Each mean is raised by a multiple of its σ before the policy. The temperature does not change that σ."""

from typing import Any

from bayes_ilite.learner.fields import REAL, Number
from bayes_ilite.learner.parts import Adjustment, Values


class Bonus(Adjustment):
    fields = (
        Number(
            "bonus",
            0.0,
            "adds this many sigmas to each mean before the policy; a number or unknown (default 0)",
            REAL,
            may_be_unknown=True,
        ),
    )
    order = 5
    wording = "Before choosing, it adds {bonus} times its sd to each mean."
    needs_sd = True

    def before(self, values: Values, mean: Any, sd: Any) -> tuple[Any, Any]:
        return mean + values["bonus"] * sd, sd
