"""A share of the choices is uniform: q = (1 − lapse) p + lapse / K, over the K arms on offer."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.fields import SHARE, Number
from bayes_ilite.learner.offers import if_offered, spread_evenly
from bayes_ilite.learner.parts import Adjustment, Values


class Lapse(Adjustment):
    fields = (
        Number(
            "lapse",
            0.0,
            "the share of uniform choices; a number or unknown (default 0)",
            SHARE,
            may_be_unknown=True,
            moves_beliefs=False,
            target_accept=0.8,
        ),
    )
    order = 30
    wording = "The share of its choices made at random is {lapse}."
    hides_tiny = True

    def after(self, values: Values, log_p: Any) -> Any:
        shares = (1 - values["lapse"]) * xp.exp(log_p) + spread_evenly(values, values["lapse"], log_p.shape[-1])
        return xp.log(if_offered(values, shares, 1.0))

    def undo(self, values: Values, shares: Any) -> Any:
        own = (shares - spread_evenly(values, values["lapse"], shares.shape[-1])) / (1 - values["lapse"])
        # What is left of an unlikely arm after the subtraction is rounding error.
        return xp.where(own < 1e-13, 0.0, xp.minimum(own, 1))
