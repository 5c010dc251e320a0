"""A learner's numbers: which are known, and their values for a log's arms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.catalogue import FIELDS, NUMBERS
from bayes_ilite.learner.fields import Correlation, holds_variable
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.unknown import Unstated, at_median, holds_unknown
from bayes_ilite.logs.labels import find

# These describe the world, not the learner, so it can play or be replayed without them.
OF_THE_WORLD = ("world_variance", "world_mean", "world_drift", "base_rate")
# Half of the variance of unstated true means is a level that they share, so all may be far from the prior's mean.
_WORLD_CORRELATION = 0.5


def _given(learner: Learner) -> dict[str, Any]:
    return {field.name: getattr(learner, field.name) for part in learner.parts for field in part.fields}


def stated(learner: Learner) -> dict[str, Any]:
    """The numbers of the parts in use, by name, as the user gave them. A world like the prior has none of its own."""
    given = _given(learner)
    unstated = learner.parts.beliefs.unstated(given)
    found = {name: unstated.get(name) if value is None else value for name, value in given.items()}
    return {name: value for name, value in found.items() if not isinstance(value, str | None)}


def with_wide_priors(learner: Learner, *, by_entry: bool = False, from_probabilities: bool = False) -> Learner:
    """The learner as a fit has it: what the user did not state is not known.

    A model `by_entry` filters each arm's rewards on their own, so its true means cannot be correlated.
    """
    given = _given(learner)
    wide = learner.parts.beliefs.wide_priors(given)
    priors: dict[str, Any] = {name: x for name, x in wide.items() if name in given and given[name] is None}
    if "world_variance" in priors and "world_correlation" in given and not by_entry:
        priors["world_correlation"] = _WORLD_CORRELATION
    if from_probabilities and "prior_variance" in priors:
        # Probabilities are sharp enough that a difference between the arms' variances would show as a false gap.
        priors["prior_variance"] = replace(priors["prior_variance"], each_arm=True)
    return replace(learner, **priors) if priors else learner


def left_open(learner: Learner) -> list[str]:
    """The fields that have a prior from `with_wide_priors`."""
    return [name for name, value in _given(learner).items() if isinstance(value, Unstated)]


def as_given(learner: Learner) -> Learner:
    """`with_wide_priors`, undone."""
    names = left_open(learner)
    names += ["world_correlation"] * ("world_variance" in names)
    return replace(learner, **dict.fromkeys(names)) if names else learner


def unknowns(learner: Learner) -> dict[str, Any]:
    """Each is an Unknown, or has an entry for each arm of which some are."""
    return {name: value for name, value in stated(learner).items() if holds_unknown(value)}


def at_medians(learner: Learner) -> Learner:
    """With numbers for the Unknowns that the user gave."""
    medians: dict[str, Any] = {}
    for name, value in _given(learner).items():
        if isinstance(value, dict):
            medians[name] = {arm: at_median(entry) for arm, entry in value.items()}
        elif holds_unknown(value):
            medians[name] = [*map(at_median, value)] if isinstance(value, tuple) else value.median
    return replace(learner, **medians)


def variables(learner: Learner) -> dict[str, Any]:
    """The numbers that are variables of the user's PyMC model."""
    return {name: value for name, value in stated(learner).items() if holds_variable(value)}


def uncertain(learner: Learner) -> list[str]:
    return [name for name, value in stated(learner).items() if holds_unknown(value) or holds_variable(value)]


def require_known(learner: Learner, purpose: str, apart_from: Sequence[str] = OF_THE_WORLD) -> None:
    """`apart_from` may be Unknown. Nothing may be a PyMC variable."""
    if names := list(variables(learner)):
        raise InputError(f"{purpose} needs a number for {listing(names)}, not a PyMC variable")
    if names := [name for name in unknowns(learner) if name not in apart_from]:
        raise InputError(f"{purpose} needs a number for {listing(names)}, not an Unknown")


def in_arm_order(name: str, value: dict[Any, Any] | tuple[Any, ...], arms: Sequence[Any]) -> list[Any]:
    if isinstance(value, dict):
        by_place = {find(label, arms): number for label, number in value.items()}
        whole = NUMBERS[name].may_omit_arms or len(value) == len(arms)
        if not whole or None in by_place or len(by_place) < len(value):
            raise InputError(f"{name} names {listing(value)}, but the arms are {listing(arms)}")
        return [by_place.get(place, NUMBERS[name].default) for place in range(len(arms))]
    if len(value) != len(arms):
        raise InputError(f"{name} has {len(value)} values, but there are {len(arms)} arms: {listing(arms)}")
    return list(value)


def known_values(learner: Learner, arms: Sequence[Any], offered: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """The parts' `values`, with an Unknown at its median and PyMC variables left out; checked for these offers."""
    values = {}
    for name, value in stated(learner).items():
        if holds_variable(value):
            continue
        if isinstance(FIELDS[name], Correlation):
            values[name] = (1 - value) * np.eye(len(arms)) + value
            continue
        if name not in NUMBERS and len(value) != len(arms):
            raise InputError(f"{name} is for {len(value)} arms, not {len(arms)}")
        if isinstance(value, dict | tuple):
            values[name] = np.array([*map(at_median, in_arm_order(name, value, arms))])
        else:
            width = len(arms) if NUMBERS[name].per_arm else 1
            values[name] = np.full(width, at_median(value))
    for adjustment in learner.parts.adjustments:
        if all(field.name in values for field in adjustment.fields):
            adjustment.require_room(values, most_on_offer(len(arms), offered))
    if offered is not None:
        learner.parts.policy.require_selective(len(arms))
    return values


def most_on_offer(arms: int, offered: np.ndarray | None) -> int:
    return arms if offered is None else int(offered.sum(axis=-1).max())
