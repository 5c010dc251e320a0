"""The greatest mean. With a lapse this is ε-greedy, and with a bonus it is UCB at a fixed radius."""

from typing import Any

from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.parts import Values


class Greedy(HardMaximum):
    name = "greedy"
    wording = "taking the greatest mean"
    needs_sd = False

    def index(self, values: Values, mean: Any, sd: Any, pulls: Any) -> Any:
        return mean
