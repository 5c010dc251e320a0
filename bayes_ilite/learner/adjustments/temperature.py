"""Every σ is multiplied by the temperature before the policy."""

from typing import Any

from bayes_ilite.learner.fields import POSITIVE, Number
from bayes_ilite.learner.parts import Adjustment, Values


class Temperature(Adjustment):
    fields = (
        Number(
            "temperature", 1.0, "multiplies every sigma; a number or unknown (default 1)", POSITIVE, may_be_unknown=True
        ),
    )
    order = 10
    wording = "Its uncertainty is multiplied by a temperature of {temperature}."

    def before(self, values: Values, mean: Any, sd: Any) -> tuple[Any, Any]:
        return mean, sd * values["temperature"]
