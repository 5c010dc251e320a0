"""A share ε of the choices is uniform: q = (1 − ε) p + ε / K, over the K arms on offer.

After t updates, ε = lapse / (1 + t / lapse_half_life). Without a half-life it does not fade.
"""

import math
from collections.abc import Mapping
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.fields import POSITIVE, PROBABILITY, Number
from bayes_ilite.learner.offers import if_offered, spread_evenly
from bayes_ilite.learner.parts import UPDATES, Adjustment, Values


def _epsilon(values: Values) -> Any:
    fades = "lapse_half_life" in values
    return values["lapse"] / (1 + values[UPDATES] / values["lapse_half_life"]) if fades else values["lapse"]


class Lapse(Adjustment):
    fields = (
        Number(
            "lapse",
            0.0,
            "the share of uniform choices; a number or unknown (default 0)",
            PROBABILITY,
            may_be_unknown=True,
            moves_beliefs=False,
            target_accept=0.8,
        ),
        Number(
            "lapse_half_life",
            None,
            "the updates after which the lapse has halved; a number or unknown (default: it does not fade)",
            POSITIVE,
            may_be_unknown=True,
            moves_beliefs=False,
            target_accept=0.8,
        ),
    )
    order = 30
    wording = "The share of its choices made at random is {lapse}."
    hides_tiny = True

    def validate(self, changed: Values) -> None:
        if "lapse" not in changed:
            raise InputError("lapse_half_life says how a lapse fades, so give the lapse too")
        if isinstance(changed["lapse"], float) and changed["lapse"] == 1 and "lapse_half_life" not in changed:
            raise InputError("lapse must be at least 0 and below 1, unless it fades with a lapse_half_life")

    def after(self, values: Values, log_p: Any) -> Any:
        epsilon = _epsilon(values)
        shares = (1 - epsilon) * xp.exp(log_p) + spread_evenly(values, epsilon, log_p.shape[-1])
        return xp.log(if_offered(values, shares, 1.0))

    def undo(self, values: Values, shares: Any) -> Any:
        epsilon = _epsilon(values)
        own = (shares - spread_evenly(values, epsilon, shares.shape[-1])) / xp.where(epsilon < 1, 1 - epsilon, math.nan)
        # What is left of an unlikely arm after the subtraction is rounding error.
        return xp.where(own < 1e-13, 0.0, xp.minimum(own, 1))

    def describe(self, words: Mapping[str, str]) -> list[str]:
        fades = f"That share fades: the number of updates after which it has halved is {words.get('lapse_half_life')}."
        return super().describe(words) + [fades] * ("lapse_half_life" in words)
