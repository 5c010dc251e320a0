"""Learner: the one description that the simulator, the closed form and the Bayesian fit all take."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from html import escape
from typing import Any

import numpy as np

from bayes_ilite.errors import InputError, listing, require_choice, require_whole
from bayes_ilite.learner.links import LINK_NAMES, Link, is_link_name, link
from bayes_ilite.learner.rule import EXPLORATION, LITE, THOMPSON, Rule
from bayes_ilite.learner.unknown import Unknown
from bayes_ilite.logs.labels import find, plain

PerArm = float | Sequence[float] | np.ndarray | Mapping[Any, float]

_POLICIES = {"thompson": THOMPSON, "exploration": EXPLORATION}
_ANY = ("a finite number", math.isfinite)
_POSITIVE = ("a positive number", lambda value: 0 < value < math.inf)
_SHARE = ("at least 0 and below 1", lambda value: 0 <= value < 1)
_RANGES = {
    "prior_mean": _ANY,
    "prior_variance": _POSITIVE,
    "noise_variance": _POSITIVE,
    "world_variance": _POSITIVE,
    "prior_successes": _POSITIVE,
    "prior_failures": _POSITIVE,
    "base_rate": ("strictly between 0 and 1", lambda value: 0 < value < 1),
    "temperature": _POSITIVE,
    "power": _POSITIVE,
    "lapse": _SHARE,
    "floor": _SHARE,
}
PER_ARM = ("prior_mean", "prior_variance", "prior_successes", "prior_failures")
MAY_BE_UNKNOWN = ("prior_variance", "noise_variance", "world_variance", "lapse", "temperature", "base_rate")
_ONLY_FOR = {
    "gaussian": ("prior_mean", "prior_variance", "noise_variance", "prior_covariance"),
    "bernoulli": ("prior_successes", "prior_failures", "base_rate"),
}


@dataclass(frozen=True, repr=False)
class Learner:
    """What the demonstrator is. docs/learners.md helps to choose.

    A per-arm value is one number for all, a list in the order of the log's arms, or a dict by label.

    Args:
        policy: "thompson", "exploration", or a link for v-LITE sampling: "phi", "psi", "logistic",
            "laplace", a Student t such as "t3", or a frozen SciPy distribution.
        prior_mean: The Gaussian prior's mean, per arm.
        prior_variance: Its variance, per arm or `Unknown`.
        noise_variance: The variance α² of one reward, or `Unknown`.
        prior_covariance: A full Σ₀ in place of `prior_variance`.
        world_variance: The variance of the arms' true means, if it is not the learner's prior variance;
            of their log odds, for Bernoulli rewards. May be `Unknown`.
        rewards: "gaussian" or "bernoulli".
        prior_successes: The Beta prior's first parameter, per arm.
        prior_failures: Its second parameter, per arm.
        base_rate: The typical true success rate, or `Unknown`.
        temperature: Multiplies every σ before the policy. May be `Unknown`.
        power: The policy's probabilities are raised to it and renormalised.
        lapse: The share of choices that are uniform. May be `Unknown`.
        floor: The least share that any arm gets.
        warmup: How many batches (rounds, without batches) at the start of an episode are uniform.
        delay: How many batches late the rewards arrive.
        allocation: "random" if a batch's counts are draws, "rounded" if they are its shares, rounded.
    """

    policy: Any
    _: KW_ONLY
    prior_mean: PerArm = 0.0
    prior_variance: PerArm | Unknown = 1.0
    noise_variance: float | Unknown = 1.0
    prior_covariance: Any = None
    world_variance: float | Unknown | None = None
    rewards: str = "gaussian"
    prior_successes: PerArm = 1.0
    prior_failures: PerArm = 1.0
    base_rate: float | Unknown | None = None
    temperature: float | Unknown = 1.0
    power: float = 1.0
    lapse: float | Unknown = 0.0
    floor: float = 0.0
    warmup: int = 0
    delay: int = 0
    allocation: str = "random"

    def __post_init__(self) -> None:
        if isinstance(self.policy, str) and self.policy not in _POLICIES and not is_link_name(self.policy):
            raise InputError(f"policy must be 'thompson', 'exploration', {LINK_NAMES}, not {self.policy!r}")
        require_choice("rewards", self.rewards, _ONLY_FOR)
        require_choice("allocation", self.allocation, ("random", "rounded"))
        checked = {name: _checked(name, getattr(self, name)) for name in _RANGES}
        checked |= {name: require_whole(name, getattr(self, name), 0) for name in ("warmup", "delay")}
        checked["prior_covariance"] = _checked_covariance(self.prior_covariance)
        if not isinstance(self.policy, str):
            given = link(self.policy)
            checked["policy"] = given.name if is_link_name(given.name) else given
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        changed = self._changed()
        for kind, names in _ONLY_FOR.items():
            for name in names:
                if kind != self.rewards and name in changed:
                    raise InputError(f"{name} applies only to rewards={kind!r}, and this learner's are {self.rewards}")
        if self.prior_covariance is not None and "prior_variance" in changed:
            raise InputError("give prior_variance or prior_covariance, not both")
        if self.prior_covariance is not None and isinstance(self.noise_variance, Unknown):
            raise InputError("an Unknown noise_variance is not supported together with prior_covariance")

    @classmethod
    def from_toml(cls, path: str | os.PathLike[str]) -> "Learner":
        """Read the fields from a TOML file, where an `Unknown` is `{ median = 1, factor = 4 }`."""
        from bayes_ilite.learner.serialise import learner_from_fields, read_toml

        return learner_from_fields(read_toml(path), str(path))

    def __repr__(self) -> str:
        policy = repr(self.policy) if isinstance(self.policy, str) else self.policy.name
        stated = ("prior_variance", "noise_variance") if self.rewards == "gaussian" else ()
        names = [name for name in stated if name != "prior_variance" or self.prior_covariance is None]
        shown = dict.fromkeys([*names, *self._changed()])
        return f"Learner({', '.join([policy, *(f'{name}={getattr(self, name)!r}' for name in shown)])})"

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"

    # The rest serves the package's other layers.

    def _changed(self) -> dict[str, Any]:
        """The fields after `policy` that differ from their defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self)[1:] if getattr(self, f.name) != f.default}

    def _unknowns(self) -> list[str]:
        return [name for name in MAY_BE_UNKNOWN if isinstance(getattr(self, name), Unknown)]

    @property
    def _link(self) -> Link | None:
        return None if self.policy in _POLICIES else link(self.policy)

    @property
    def _policy_name(self) -> str:
        return self.policy if isinstance(self.policy, str) else self.policy.name

    @property
    def _known_noise(self) -> float:
        if isinstance(self.noise_variance, Unknown):
            raise InputError("this needs a number for noise_variance, not an Unknown")
        return self.noise_variance

    def _per_arm(self, name: str, arms: Sequence[Any]) -> np.ndarray:
        """The field's value for each arm; an Unknown gives its median."""
        value = getattr(self, name)
        if name == "prior_variance" and self.prior_covariance is not None:
            if len(self.prior_covariance) != len(arms):
                raise InputError(f"prior_covariance is for {len(self.prior_covariance)} arms, not {len(arms)}")
            return np.diag(self.prior_covariance).copy()
        if isinstance(value, dict):
            by_place = {find(label, arms): number for label, number in value.items()}
            if len(value) != len(arms) or set(by_place) != set(range(len(arms))):
                raise InputError(f"{name} names {listing(value)}, but the arms are {listing(arms)}")
            return np.array([by_place[place] for place in range(len(arms))])
        if isinstance(value, tuple) and len(value) != len(arms):
            raise InputError(f"{name} has {len(value)} values, but there are {len(arms)} arms: {listing(arms)}")
        return np.full(len(arms), value.median if isinstance(value, Unknown) else value)

    def _rule(self, arms: int) -> Rule:
        if self.floor * arms >= 1:
            raise InputError(f"a floor of {self.floor:g} for each of {arms} arms leaves nothing to allocate; lower it")
        v = self._link or link("phi")
        policy = _POLICIES.get(self.policy, LITE)
        return Rule(policy, v._compiled, float(v.inverse(1 / arms)), self.power, int(self.lapse != 0), self.floor)


def require_learner(learner: Any) -> None:
    if not isinstance(learner, Learner):
        raise InputError(f"expected a Learner, such as Learner('thompson'), not {learner!r}")


def _checked(name: str, value: Any) -> Any:
    wording, allowed = _RANGES[name]

    def number(item: Any) -> float:
        if isinstance(item, bool) or not isinstance(item, numbers.Real) or not allowed(float(item)):
            raise InputError(f"{name} must be {wording}, not {item!r}")
        return float(item)

    if value is None and name in ("world_variance", "base_rate"):
        return None
    if isinstance(value, Unknown):
        if name not in MAY_BE_UNKNOWN:
            raise InputError(f"{name} cannot be Unknown; only {listing(MAY_BE_UNKNOWN)} can")
        number(value.median)
        return value
    if name in PER_ARM and hasattr(value, "items"):
        return {plain(label): number(item) for label, item in value.items()}
    if name in PER_ARM and isinstance(value, list | tuple | np.ndarray) and np.ndim(value) > 0:
        return tuple(number(item) for item in value)
    return number(value)


def _checked_covariance(value: Any) -> tuple[tuple[float, ...], ...] | None:
    if value is None:
        return None
    try:
        matrix = np.array(value, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
        raise InputError("prior_covariance must be a square matrix of numbers, with a row for each arm")
    if not np.allclose(matrix, matrix.T):
        raise InputError("prior_covariance must be symmetric")
    least, greatest = np.linalg.eigvalsh(matrix)[[0, -1]]
    if least <= 1e-12 * greatest:
        raise InputError(f"prior_covariance is not positive definite: its least eigenvalue is {least:.3g}")
    return tuple(map(tuple, ((matrix + matrix.T) / 2).tolist()))
