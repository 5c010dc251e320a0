"""The prior of a learner's Unknowns, partially pooled over subjects.

On its free scale, an Unknown's value for a subject and arm is

    median + width · (u + r·d_subject + ½·u_arm),        r = ½ · 2^s,

where u, u_arm, d and s are standard normals. Only a per-arm field has u_arm, and only a log with subjects has d and s.
With `by`, each level has a u of its own, and adds an r·d of its own: people differ in how a condition affects them.
Where the arms have an entry each, an arm's Unknown has u_arm in place of u + ½·u_arm, and a number has no width.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.unknown import Unknown, Unstated, at_median, width
from bayes_ilite.learner.values import in_arm_order, unknowns

# Arms, and by default subjects, vary around the shared value by this much of its own spread.
RELATIVE_SPREAD = 0.5
# The spread between subjects is log-normal, within a factor of 2 of its median with probability 0.68.
LOG_SPREAD_SD = math.log(2)


def relative_spread(s: Any) -> Any:
    """r above."""
    return RELATIVE_SPREAD * xp.exp(LOG_SPREAD_SD * s)


@dataclass(frozen=True)
class Hierarchy:
    """Its standard normals are `unknown` (u, then u_arm), `subject_spread` (s) and `subject_deviation` (d).

    `levels` holds, by field, those of the Unknowns with `by`.
    """

    priors: dict[str, Unknown | tuple[float | Unknown, ...]]
    arms: Sequence[Any]
    subjects: int = 1
    levels: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, learner: Learner, arms: Sequence[Any]) -> "Hierarchy":
        """For one subject, with no conditions."""
        priors = unknowns(learner).items()
        return cls({n: x if isinstance(x, Unknown) else tuple(in_arm_order(n, x, arms)) for n, x in priors}, arms)

    def condition(self, name: str) -> str | None:
        """The column that a field goes by."""
        return getattr(self.priors[name], "by", None)

    def per_arm(self, name: str) -> bool:
        prior = self.priors[name]
        return NUMBERS[name].per_arm and (not isinstance(prior, Unstated) or prior.each_arm)

    def _entries(self, name: str) -> Sequence[float | Unknown]:
        """One, or one an arm."""
        prior = self.priors[name]
        return prior if isinstance(prior, tuple) else [prior] * (len(self.arms) if self.per_arm(name) else 1)

    def free_medians(self, name: str) -> np.ndarray:
        return NUMBERS[name].scale.free(np.array([*map(at_median, self._entries(name))]))

    def widths(self, name: str) -> np.ndarray:
        return np.array([width(entry) if isinstance(entry, Unknown) else 0.0 for entry in self._entries(name)])

    def by_level(self, name: str) -> list[str]:
        """The names of a field's u."""
        by_level = [f"{name}[{self.condition(name)}={level}]" for level in self.levels.get(name, ())]
        return by_level or [name] * isinstance(self.priors[name], Unknown)

    def _by_arm(self, name: str) -> list[str]:
        """The names of its u_arm."""
        arms = zip(self.arms, self.widths(name), strict=True) if self.per_arm(name) else ()
        return [f"{name}[{arm}]" for arm, spread in arms if spread]

    @cached_property
    def components(self) -> list[str]:
        """The names of `unknown`'s entries."""
        return [label for names in (self.by_level, self._by_arm) for name in self.priors for label in names(name)]

    @cached_property
    def columns(self) -> list[str]:
        """The names of the entries of s, and of a subject's d."""
        by_level = [label for name in self.priors if name in self.levels for label in self.by_level(name)]
        return [*self.priors, *by_level] if self.pooled else []

    @property
    def pooled(self) -> bool:
        return self.subjects > 1 and bool(self.priors)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        found: dict[str, tuple[int, ...]] = {"unknown": (len(self.components),)} if self.priors else {}
        if self.pooled:
            found |= {"subject_spread": (len(self.columns),), "subject_deviation": (self.subjects, len(self.columns))}
        return found

    @cached_property
    def loadings(self) -> dict[str, np.ndarray]:
        """By field, the (1 or level, 1 or arm, component) slopes of its free value in `unknown`."""
        found, rows, first = {}, np.eye(len(self.components)), sum(len(self.by_level(name)) for name in self.priors)
        for name in self.priors:
            widths, arms = self.widths(name), len(self._by_arm(name))
            by_arm = np.zeros((len(widths), len(rows)))
            by_arm[np.flatnonzero(widths)[:arms]], first = rows[first:][:arms], first + arms
            by_level = rows[[*map(self.components.index, self.by_level(name))], None]
            found[name] = widths[:, None] * (by_level + RELATIVE_SPREAD * by_arm if len(by_level) else by_arm[None])
        return found

    def own_loadings(self, name: str) -> np.ndarray:
        """The (1 or level, 1 or arm, column) slopes of its free value in a subject's r·d."""
        marks = [[column in (name, label) for column in self.columns] for label in self.by_level(name) or [name]]
        return self.widths(name)[:, None] * np.array(marks)[:, None]

    def values(self, normals: Mapping[str, Any]) -> dict[str, Any]:
        """By field, (..., 1 or subject, 1 or level, 1 or arm) values."""
        found = {}
        for name in self.priors:
            unknown, shared = normals["unknown"], not self.per_arm(name)
            single = (0,) * (name not in self.levels) + (1,) * shared
            moved = data(self.loadings[name], unknown, single) * unknown[..., None, None, None, :]
            free = data(self.free_medians(name), unknown, (0,) * shared) + moved.sum(axis=-1)
            if self.pooled:
                own = relative_spread(normals["subject_spread"])[..., None, :] * normals["subject_deviation"]
                free = free + (data(self.own_loadings(name), own, single) * own[..., None, None, :]).sum(axis=-1)
            found[name] = NUMBERS[name].scale.natural(free)
        return found

    def taken_from(self, other: "Hierarchy", normals: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """This one's standard normals, from those of a hierarchy with the same Unknowns in any order, or with more."""
        components = [other.components.index(label) for label in self.components]
        columns = [other.columns.index(label) for label in self.columns]
        return {name: normals[name][..., components if name == "unknown" else columns] for name in self.shapes}

    def draw(self, size: tuple[int, ...], rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The standard normals, by name."""
        return {name: rng.standard_normal((*size, *shape)) for name, shape in self.shapes.items()}

    def one_draw(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """By field, (1 or arm,) values."""
        return {name: values[0, 0] for name, values in self.values(self.draw((), rng)).items()}
