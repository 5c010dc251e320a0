"""The prior of a learner's Unknowns, partially pooled over subjects.

On its free scale, an Unknown's value for a subject and arm is

    median + ln(factor) · (u + r·d_subject + ½·u_arm),        r = ½ · 2^s,

where u, u_arm, d and s are standard normals. Only a per-arm field has u_arm, and only a log with subjects has d and s.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.unknown import Unknown

# Arms, and by default subjects, vary around the shared value by this much of its own spread.
RELATIVE_SPREAD = 0.5
# The spread between subjects is log-normal, within a factor of 2 of its median with probability 0.68.
LOG_SPREAD_SD = math.log(2)


def relative_spread(s: Any) -> Any:
    """r above."""
    return RELATIVE_SPREAD * xp.exp(LOG_SPREAD_SD * s)


@dataclass(frozen=True)
class Hierarchy:
    """Its standard normals are `unknown` (u, then u_arm), `subject_spread` (s) and `subject_deviation` (d)."""

    priors: dict[str, Unknown]
    arms: Sequence[Any]
    subjects: int = 1

    @cached_property
    def components(self) -> list[str]:
        """The names of `unknown`'s entries."""
        by_arm = [f"{name}[{arm}]" for name in self.priors if NUMBERS[name].per_arm for arm in self.arms]
        return [*self.priors, *by_arm]

    @property
    def pooled(self) -> bool:
        return self.subjects > 1 and bool(self.priors)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        found: dict[str, tuple[int, ...]] = {"unknown": (len(self.components),)} if self.priors else {}
        if self.pooled:
            found |= {"subject_spread": (len(self.priors),), "subject_deviation": (self.subjects, len(self.priors))}
        return found

    @cached_property
    def loadings(self) -> dict[str, np.ndarray]:
        """By field, the (1 or arm, component) slopes of its free value in `unknown`."""
        found, first = {}, len(self.priors)
        for column, (name, prior) in enumerate(self.priors.items()):
            width = len(self.arms) if NUMBERS[name].per_arm else 1
            slopes = np.zeros((width, len(self.components)))
            slopes[:, column] = 1
            if NUMBERS[name].per_arm:
                slopes[:, first : first + width] = RELATIVE_SPREAD * np.eye(width)
                first += width
            found[name] = math.log(prior.factor) * slopes
        return found

    def free_median(self, name: str) -> float:
        return float(NUMBERS[name].scale.free(self.priors[name].median))

    def values(self, normals: Mapping[str, Any]) -> dict[str, Any]:
        """By field, (..., 1 or subject, 1 or arm) values."""
        found = {}
        for column, (name, prior) in enumerate(self.priors.items()):
            unknown = normals["unknown"]
            slopes = data(self.loadings[name], unknown, () if NUMBERS[name].per_arm else (0,))
            free = data(self.free_median(name), unknown) + (slopes * unknown[..., None, :]).sum(axis=-1)[..., None, :]
            if self.pooled:
                spread = relative_spread(normals["subject_spread"][..., column, None])
                deviation = spread * normals["subject_deviation"][..., column]
                free = free + data(math.log(prior.factor), unknown) * deviation[..., None]
            found[name] = NUMBERS[name].scale.natural(free)
        return found

    def reordered(self, normals: Mapping[str, np.ndarray], names: Sequence[str]) -> dict[str, np.ndarray]:
        """Standard normals that were laid out for the Unknowns in the order of `names`, in this one's order."""
        theirs = Hierarchy({name: self.priors[name] for name in names}, range(len(self.arms))).components
        order = [theirs.index(name) for name in Hierarchy(self.priors, range(len(self.arms))).components]
        return {name: values[..., order[: values.shape[-1]]] for name, values in normals.items()}

    def draw(self, size: tuple[int, ...], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The standard normals, by name."""
        return {name: rng.standard_normal((*size, *shape)) for name, shape in self.shapes.items()}
