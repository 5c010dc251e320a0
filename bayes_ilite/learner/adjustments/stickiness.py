"""q in proportion to p, times exp(stickiness) for the arm that was pulled last."""

from typing import Any

from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.fields import REAL, Number
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.parts import PREVIOUS, Adjustment, Parts, Values


class Stickiness(Adjustment):
    fields = (
        Number(
            "stickiness",
            0.0,
            "adds to the previous choice's log probability; a number or unknown (default 0)",
            REAL,
            may_be_unknown=True,
            target_accept=0.8,
        ),
    )
    order = 25
    wording = "It adds a stickiness of {stickiness} to the log probability of the arm that it pulled last."
    sees_previous = True

    def after(self, values: Values, log_p: Any) -> Any:
        from bayes_ilite.learner.kernels.normalising import normalised

        return normalised(log_p + values["stickiness"] * values[PREVIOUS])

    def require_company(self, parts: Parts) -> None:
        if isinstance(parts.policy, HardMaximum):
            raise UnsupportedError(
                f"stickiness cannot go with the policy {parts.policy.name!r}, whose probabilities are 0 and 1; "
                "use 'softmax' with a low temperature"
            )
