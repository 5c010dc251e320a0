"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002): the greatest μ + σ √(2 ln t), where t is the pulls so far, plus one."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.parts import OPTIMISTS, Values


class Ucb(HardMaximum):
    name = "ucb"
    wording = "the greatest upper confidence bound"
    on_sample_means = True
    family = OPTIMISTS

    def is_optimistic(self, values: Values) -> bool:
        return True

    def index(self, values: Values, mean: Any, sd: Any, pulls: Any) -> Any:
        return mean + sd * xp.sqrt(2 * xp.log1p(pulls.sum(axis=-1, keepdims=True)))
