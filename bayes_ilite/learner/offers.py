"""How the formulas keep to the arms on offer.

Where those vary, a part's `values` hold their marks under OFFERED. A policy is shown the other arms so far behind
that they change nothing, and their ln q is then NEVER.
"""

from collections.abc import Mapping
from typing import Any

from bayes_ilite.arrays import xp

OFFERED = "offered"
# Stands for ln 0, which a count of 0 can multiply.
NEVER = -1e30
# In σ. Even Cauchy's link gives an arm this far behind less than 1e-7.
FAR = 1e7


def offering(values: Mapping[str, Any], offered: Any) -> dict[str, Any]:
    """`offered` may be None, for all arms."""
    return dict(values) if offered is None else {**values, OFFERED: offered}


def if_offered(values: Mapping[str, Any], value: Any, otherwise: Any) -> Any:
    return xp.where(values[OFFERED], value, otherwise) if OFFERED in values else value


def spread_evenly(values: Mapping[str, Any], share: Any, arms: Any) -> Any:
    """Each arm's part of it."""
    if OFFERED not in values:
        return share / arms
    return share * values[OFFERED] / xp.maximum(values[OFFERED].sum(axis=-1, keepdims=True), 1)


def far_behind(mean: Any, sd: Any) -> Any:
    return mean - FAR * sd.sum(axis=-1, keepdims=True)


def among_offered(values: Mapping[str, Any], log_p: Any) -> Any:
    return xp.log_softmax(if_offered(values, log_p, NEVER), axis=-1) if OFFERED in values else log_p


def log_sum_of_others(log_x: Any) -> Any:
    """For each arm, ln Σ x over the other arms. Taking a leader's x from the total would leave no digits."""
    total = _log_sum(log_x)
    leads = log_x - total > -0.5
    others = xp.where(leads, NEVER, log_x)
    return xp.where(leads, _log_sum(others), total + xp.log1p(-xp.exp(others - total)))


def _log_sum(log_x: Any) -> Any:
    peak = log_x.max(axis=-1, keepdims=True)
    return peak + xp.log(xp.exp(log_x - peak).sum(axis=-1, keepdims=True))
