"""No policy, but a set of candidates that `fit` averages over. learner/candidates.py says which."""

from typing import Any, NoReturn

from bayes_ilite.errors import InputError
from bayes_ilite.learner.parts import Accuracy, Policy, Values


class Undecided(Policy):
    """`listed` holds the Learners that the user gave, if any."""

    name = "unknown"
    wording = "one of several policies"
    nearest_link = "phi"
    needs_sd = False

    def __init__(self, listed: tuple[Any, ...] = ()) -> None:
        self.listed = listed

    @classmethod
    def from_setting(cls, setting: Any) -> Policy | None:
        if isinstance(setting, tuple) and setting and all(hasattr(member, "parts") for member in setting):
            return cls(setting)
        return super().from_setting(setting)

    @property
    def setting(self) -> Any:
        return self.listed or self.name

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> NoReturn:
        raise InputError("this needs a named policy, such as 'thompson'; only fit can average over an unknown one")

    def require_informative(self, values: Values, arms: int) -> NoReturn:
        raise InputError("a PyMC model holds one named policy, such as 'thompson'; only fit can average over several")
