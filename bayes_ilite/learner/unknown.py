"""Unknown: a learner's parameter that is to be inferred."""

import math
import numbers
from dataclasses import dataclass

from bayes_ilite.errors import InputError


@dataclass(frozen=True)
class Unknown:
    """A prior in place of a number: within `factor` of `median`, either way, with probability 0.68.

    It is normal with standard deviation ln(factor), on the log scale for a positive number and on
    the logit scale for a probability.
    """

    median: float
    factor: float

    def __post_init__(self) -> None:
        for name, least in (("median", 0), ("factor", 1)):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not least < float(value) < math.inf:
                raise InputError(f"the {name} of an Unknown must be a number above {least}, not {value!r}")
            object.__setattr__(self, name, float(value))

    def __repr__(self) -> str:
        return f"Unknown({self.median:g}, {self.factor:g})"
