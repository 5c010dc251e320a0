"""How a part declares a field of Learner. The checks, the flag, the TOML key and the saved form follow from it."""

import math
import numbers
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from bayes_ilite.arrays import is_symbolic, xp
from bayes_ilite.errors import InputError, require_choice, require_whole
from bayes_ilite.learner.unknown import Unknown, holds_unknown


@dataclass(frozen=True)
class Scale:
    """The values that a number may take. `free` maps them onto the real line, and `natural` back."""

    axis: str
    wording: str
    allows: Callable[[Any], Any]
    free: Callable[[Any], Any]
    natural: Callable[[Any], Any]


def _logit(share: Any) -> Any:
    return xp.log(share) - xp.log1p(-share)


REAL = Scale("linear", "a finite number", lambda x: abs(x) < math.inf, lambda x: x, lambda x: x)
POSITIVE = Scale("log", "a positive number", lambda x: (x > 0) & (x < math.inf), xp.log, xp.exp)
SHARE = Scale("logit", "at least 0 and below 1", lambda x: (x >= 0) & (x < 1), _logit, xp.expit)
PROBABILITY = Scale("logit", "from 0 to 1", lambda x: (x >= 0) & (x <= 1), _logit, xp.expit)
WEIGHT = Scale("logit", "above 0 and at most 1", lambda x: (x > 0) & (x <= 1), _logit, xp.expit)
VARIANCE = Scale("log", "at least 0", lambda x: (x >= 0) & (x < math.inf), xp.log, xp.exp)
RATE = Scale("logit", "strictly between 0 and 1", lambda x: (x > 0) & (x < 1), _logit, xp.expit)


@dataclass(frozen=True)
class SavedVariable:
    """What stands for a PyMC variable in a learner read from a saved fit."""

    name: str

    def __repr__(self) -> str:
        return self.name


def holds_variable(value: Any) -> bool:
    """Whether a field's value is, or contains, a variable of the user's PyMC model."""
    if isinstance(value, dict | tuple | list):
        return any(map(holds_variable, value.values() if isinstance(value, dict) else value))
    return is_symbolic(value) or isinstance(value, SavedVariable)


def name_of(variable: Any) -> str:
    return getattr(variable, "name", None) or "<PyMC expression>"


@dataclass(frozen=True)
class Field:
    """`help` is for the flag, and `form` is how its text is read: see cli/values.py."""

    name: str
    default: Any
    help: str
    form = "text"

    def checked(self, value: Any) -> Any:
        """The value in its one stored form."""
        raise NotImplementedError


@dataclass(frozen=True)
class Choice(Field):
    choices: tuple[str, ...]

    def checked(self, value: Any) -> Any:
        require_choice(self.name, value, self.choices)
        return value


class Count(Field):
    form = "whole"

    def checked(self, value: Any) -> Any:
        if holds_variable(value):
            raise InputError(f"{self.name} decides which rounds are evidence, so it cannot be a PyMC variable")
        return require_whole(self.name, value, 0)


@dataclass(frozen=True)
class Number(Field):
    """A number of the formulas. It may always be a PyMC variable.

    The last two settings tell the sampler what to expect when the number is not known: whether it
    moves the beliefs enough for the whitening to follow it, and how carefully to step.
    """

    scale: Scale
    _: KW_ONLY
    per_arm: bool = False
    # Whether a dict by label may leave arms at the default.
    may_omit_arms: bool = False
    may_be_unknown: bool = False
    # A value that is no number of its scale, and has a meaning of its own.
    special: float | str | None = None
    moves_beliefs: bool = True
    target_accept: float = 0.92
    form = "setting"

    def checked(self, value: Any) -> Any:
        if isinstance(value, float | str | None) and value in (self.default, self.special or self.default):
            return float(value) if isinstance(value, float) else value
        if not self.per_arm or is_symbolic(value):
            return self._entry(value)
        if hasattr(value, "items"):
            from bayes_ilite.logs.labels import plain

            by_arm: Any = {plain(label): self._arms_own(item) for label, item in value.items()}
        elif isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
            by_arm = tuple(map(self._arms_own, value))
        else:
            return self._entry(value)
        if holds_unknown(by_arm) and holds_variable(by_arm):
            raise InputError(f"{self.name} cannot have an Unknown for one arm and a PyMC variable for another")
        return by_arm

    def _arms_own(self, item: Any) -> Any:
        if isinstance(item, Unknown) and item.by is not None:
            raise InputError(f"one arm's {self.name} cannot go by a condition; give one Unknown for all the arms")
        return self._entry(item)

    def _entry(self, item: Any) -> Any:
        if isinstance(item, Unknown):
            return self._unknown(item)
        if is_symbolic(item) or isinstance(item, SavedVariable):
            return item
        if isinstance(item, bool) or not isinstance(item, numbers.Real) or not self.scale.allows(float(item)):
            raise InputError(f"{self.name} must be {self.scale.wording}, not {item!r}")
        return float(item)

    def _unknown(self, prior: Unknown) -> Unknown:
        if not self.may_be_unknown:
            raise InputError(f"{self.name} cannot be Unknown; give a number, or a PyMC variable of your own")
        if (self.scale is REAL) == (prior.sd is None):
            example = "Unknown(0, sd=1)" if self.scale is REAL else "Unknown(0.3, 3)"
            raise InputError(f"{self.name} is {self.scale.wording}, so its prior must be like {example}")
        if self._entry(prior.median) == 1 and self.scale.axis == "logit":
            raise InputError(f"the median of an Unknown {self.name} must be below 1")
        return prior


class Correlation(Field):
    """One number for every pair of arms. The parts' `values` hold it as a matrix."""

    form = "setting"

    def checked(self, value: Any) -> float | None:
        if value is not None and not (isinstance(value, numbers.Real) and SHARE.allows(float(value))):
            raise InputError(f"{self.name} must be a number that is {SHARE.wording}, not {value!r}")
        return None if value is None else float(value)


class Covariance(Field):
    """A matrix with a row for each arm, or a PyMC variable that is one."""

    form = "matrix"

    def checked(self, value: Any) -> Any:
        if value is None or is_symbolic(value) or isinstance(value, SavedVariable):
            return value
        if holds_variable(value):
            from pytensor.tensor import stacklists

            return stacklists(value)
        import numpy as np

        try:
            matrix = np.array(value, dtype=float)
        except (TypeError, ValueError):
            matrix = np.empty(0)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
            raise InputError(f"{self.name} must be a square matrix of numbers, with a row for each arm")
        if not np.allclose(matrix, matrix.T):
            raise InputError(f"{self.name} must be symmetric")
        least, greatest = np.linalg.eigvalsh(matrix)[[0, -1]]
        if least <= 1e-12 * greatest:
            raise InputError(f"{self.name} is not positive definite: its least eigenvalue is {least:.3g}")
        return tuple(map(tuple, ((matrix + matrix.T) / 2).tolist()))
