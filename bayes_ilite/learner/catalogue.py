"""Every part that the package has, found by looking in its folders, and the fields that they declare."""

import pkgutil
from importlib import import_module
from typing import Any

from bayes_ilite.errors import InputError, listing
from bayes_ilite.learner.fields import Choice, Count, Field, Number
from bayes_ilite.learner.link_names import LINK_NAMES
from bayes_ilite.learner.parts import Adjustment, Beliefs, Policy


def _defined_in(folder: str, kind: type) -> list[Any]:
    package = import_module(f"bayes_ilite.learner.{folder}")
    modules = [import_module(f"{package.__name__}.{found.name}") for found in pkgutil.iter_modules(package.__path__)]
    return [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, kind) and member.__module__ == module.__name__
    ]


# Special cases come before the kinds that they extend, since the first that suits a learner is its own.
BELIEFS: list[Beliefs] = [kind() for kind in reversed(_defined_in("beliefs", Beliefs))]
# Gaussian rewards are the default, so their fields come first.
_GAUSSIAN_FIRST = sorted(BELIEFS, key=lambda kind: kind.rewards != "gaussian")
POLICIES: list[type[Policy]] = _defined_in("policies", Policy)
ADJUSTMENTS: list[Adjustment] = sorted(
    (kind() for kind in _defined_in("adjustments", Adjustment)), key=lambda a: a.order
)

POLICY_NAMES = [name for kind in POLICIES if isinstance(name := vars(kind).get("name"), str)]
REWARDS = Choice(
    "rewards", "gaussian", "gaussian (default) or bernoulli", tuple(dict.fromkeys(b.rewards for b in _GAUSSIAN_FIRST))
)
RATE_VARIANCE = Choice(
    "rate_variance",
    "one",
    "of a yes-or-no reward, to a learner with no prior: one (default), or estimated from each arm's",
    ("one", "estimated"),
)
# When the parts act, and how their probabilities become choices.
SCHEDULE = (
    Count("warmup", 0, "uniform batches at the start (default 0)"),
    Count("warmup_pulls", 0, "uniform while an arm on offer has fewer rewards than this (default 0)"),
    Count("delay", 0, "how many batches late rewards arrive (default 0)"),
    Choice("allocation", "random", "random (default) or rounded: how shares become counts", ("random", "rounded")),
)
_PARTS: list[Any] = [*_GAUSSIAN_FIRST, *POLICIES, *ADJUSTMENTS]
FIELDS: dict[str, Field] = {
    field.name: field
    for field in (REWARDS, *(field for part in _PARTS for field in part.fields), RATE_VARIANCE, *SCHEDULE)
}
NUMBERS = {name: field for name, field in FIELDS.items() if isinstance(field, Number)}


def find_policy(setting: Any) -> Policy:
    for kind in POLICIES:
        if policy := kind.from_setting(setting):
            return policy
    raise InputError(
        f"policy must be {listing(POLICY_NAMES, 50)}, {LINK_NAMES}, or a function of (mean, sd); not {setting!r}"
    )
