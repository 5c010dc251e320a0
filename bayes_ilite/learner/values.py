"""A learner's numbers: which are known, and their values for a log's arms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.fields import holds_variable
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.unknown import Unknown
from bayes_ilite.logs.labels import find

# These describe the world, not the learner, so it can play or be replayed without them.
OF_THE_WORLD = ("world_variance", "world_mean", "world_drift", "base_rate")


def stated(learner: Learner) -> dict[str, Any]:
    """The numbers of the parts in use, by name, as the user gave them."""
    parts = learner.parts
    names = [field.name for part in parts for field in part.fields]
    given = {name: getattr(learner, name) for name in names}
    unstated = parts.beliefs.unstated(given)
    found = {name: unstated.get(name) if value is None else value for name, value in given.items()}
    return {name: value for name, value in found.items() if value is not None}


def unknowns(learner: Learner) -> dict[str, Unknown]:
    return {name: value for name, value in stated(learner).items() if isinstance(value, Unknown)}


def variables(learner: Learner) -> dict[str, Any]:
    """The numbers that are variables of the user's PyMC model."""
    return {name: value for name, value in stated(learner).items() if holds_variable(value)}


def uncertain(learner: Learner) -> list[str]:
    return [name for name, value in stated(learner).items() if isinstance(value, Unknown) or holds_variable(value)]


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
        if name not in NUMBERS and len(value) != len(arms):
            raise InputError(f"{name} is for {len(value)} arms, not {len(arms)}")
        if isinstance(value, dict | tuple):
            values[name] = np.array(in_arm_order(name, value, arms))
        else:
            width = len(arms) if NUMBERS[name].per_arm else 1
            values[name] = np.full(width, value.median if isinstance(value, Unknown) else value)
    for adjustment in learner.parts.adjustments:
        if all(field.name in values for field in adjustment.fields):
            adjustment.validate(values, most_on_offer(len(arms), offered))
    if offered is not None:
        learner.parts.policy.require_selective(len(arms))
    return values


def most_on_offer(arms: int, offered: np.ndarray | None) -> int:
    return arms if offered is None else int(offered.sum(axis=-1).max())
