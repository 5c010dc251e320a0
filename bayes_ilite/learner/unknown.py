"""Unknown: a learner's parameter that is to be inferred."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass

from bayes_ilite.errors import InputError


@dataclass(frozen=True)
class Unknown:
    """A prior in place of a number: within `factor` of `median`, either way, with probability 0.68.

    It is normal with standard deviation ln(factor), on the log scale for a positive number and on
    the logit scale for a probability. A number that may be negative takes `sd` instead, and is normal itself.
    With `by`, each level of that column of the log has a value of its own, with this prior.
    """

    median: float
    factor: float | None = None
    _: KW_ONLY
    sd: float | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        if (self.factor is None) == (self.sd is None):
            raise InputError("an Unknown takes a factor, as in Unknown(1, 4), or an sd, as in Unknown(0, sd=1)")
        for name, least in ({"median": 0, "factor": 1} if self.sd is None else {"median": -math.inf, "sd": 0}).items():
            value = getattr(self, name)
            if not isinstance(value, numbers.Real) or not least < float(value) < math.inf:
                above = f" above {least}" * math.isfinite(least)
                raise InputError(f"the {name} of an Unknown must be a number{above}, not {value!r}")
            object.__setattr__(self, name, float(value))
        if not isinstance(self.by, str | None):
            raise InputError(f"by must be the name of one column of the log, not {self.by!r}")

    def __repr__(self) -> str:
        spread = f"{self.factor:g}" if self.sd is None else f"sd={self.sd:g}"
        return f"Unknown({self.median:g}, {spread}{f', by={self.by!r}' * (self.by is not None)})"


@dataclass(frozen=True, repr=False)
class Unstated(Unknown):
    """The prior that a fit gives a number which the user left out. All arms share one value, unless `each_arm`."""

    _: KW_ONLY
    each_arm: bool = False


def entries_of(value: object) -> list:
    """A field's one value, or each arm's."""
    return list(value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else [value])


def holds_unknown(value: object) -> bool:
    return any(isinstance(entry, Unknown) for entry in entries_of(value))


def at_median(value: float | Unknown) -> float:
    return value.median if isinstance(value, Unknown) else value


def width(prior: Unknown) -> float:
    """Its standard deviation on the free scale."""
    return prior.sd or math.log(prior.factor or 1)
