"""The true means take a random walk. The learner does not know; model/rewards.py and the simulator's World do."""

from bayes_ilite.learner.fields import VARIANCE, Number
from bayes_ilite.learner.parts import Adjustment


class Drift(Adjustment):
    fields = (
        Number(
            "world_drift",
            0.0,
            "the variance that the true means, or their log odds, gain at each update; a number or unknown (default 0)",
            VARIANCE,
            may_be_unknown=True,
        ),
    )
    order = 1
    wording = "The true means drift: the variance that they gain at each update is {world_drift}."
