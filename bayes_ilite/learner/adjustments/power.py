"""q in proportion to p to the power."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.fields import POSITIVE, Number
from bayes_ilite.learner.parts import Adjustment, Values


class Power(Adjustment):
    fields = (Number("power", 1.0, "the probabilities are raised to it (default 1)", POSITIVE),)
    order = 20
    wording = "Its probabilities are raised to the power {power}."
    magnifies_tiny = True

    def after(self, values: Values, log_p: Any) -> Any:
        return xp.log_softmax(values["power"] * log_p, axis=-1)

    def undo(self, values: Values, shares: Any) -> Any:
        roots = shares ** (1 / values["power"])
        return roots / roots.sum(axis=-1, keepdims=True)
