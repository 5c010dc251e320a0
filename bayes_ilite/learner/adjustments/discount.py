"""At each update, all earlier pulls and rewards are weighted by the discount (Raj and Kalyani, 2017)."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.fields import WEIGHT, Number
from bayes_ilite.learner.parts import Adjustment, Values


class Discount(Adjustment):
    fields = (
        Number(
            "discount",
            1.0,
            "weights all earlier pulls and rewards at each update; a number or unknown (default 1)",
            WEIGHT,
            may_be_unknown=True,
        ),
    )
    order = 2
    wording = "At each update it weights all earlier pulls and rewards by a discount of {discount}."
    forgets = True

    def fading(self, values: Values) -> dict[str, Any]:
        return {"an_update": xp.log(values["discount"])}
