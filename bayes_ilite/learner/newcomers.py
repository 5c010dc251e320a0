"""An arm with no pulls and a Beta prior, beside arms with many.

Its belief is far from normal, but theirs are narrow, so all that counts is the chance that its draw passes the
leader's. It gets the normal law that has the prior's exact distribution function and density there.
"""

import math
from functools import lru_cache
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.compiled.data import data, numbers_of
from bayes_ilite.learner.offers import OFFERED
from bayes_ilite.learner.parts import Values

_MANY_PULLS = 10
_NODES = 2048
# Further out, a chance is too small to matter.
_MOST_Z = 6.0


@lru_cache(maxsize=8)
def _matched_normals(successes: tuple[float, ...], failures: tuple[float, ...]) -> Any:
    """(node, 2, arm) means and σ, for a leader at each of evenly spaced angles.

    A table, since a graph that calls SciPy's Beta function cannot be cached.
    """
    import numpy as np
    from scipy import special

    a, b, angle = np.array(successes), np.array(failures), (np.arange(_NODES)[:, None] + 0.5) * math.pi / _NODES
    # Beyond the prior's far quantiles, the law that matches there will do.
    ends = (special.betaincinv(a, b, special.ndtr(z)) for z in (-_MOST_Z, _MOST_Z))
    rate = np.clip(np.sin(angle / 2) ** 2, *ends)
    z = special.ndtri(special.betainc(a, b, rate))
    log_density = (a - 0.5) * np.log(rate) + (b - 0.5) * np.log1p(-rate) - special.betaln(a, b)
    sd = np.exp(-z * z / 2 - log_density) / math.sqrt(2 * math.pi)
    return np.stack([2 * np.arcsin(np.sqrt(rate)) - z * sd, sd], axis=1)


def with_newcomers(values: Values, pulls: Any, mean: Any, sd: Any) -> tuple[Any, Any]:
    """Normal beliefs about the angles 2 arcsin √rate. A prior that is itself uncertain cannot be tabulated."""
    # Discounted counts depend on the parameters, and stay small.
    if "discount" in values:
        return mean, sd
    on_offer = xp.where(numbers_of(values.get(OFFERED, True)), numbers_of(pulls), -1)
    is_new = (on_offer == 0) & (on_offer.max(axis=-1, keepdims=True) >= _MANY_PULLS)
    prior = values["prior_successes"], values["prior_failures"]
    if not is_new.any() or any(counts.ndim > 1 for counts in prior):
        return mean, sd
    table = _matched_normals(*(tuple(numbers_of(counts)) for counts in prior))
    leader = xp.where(data(on_offer > 0, mean), mean, 0.0).max(axis=-1)
    place = xp.clip(leader * (_NODES / math.pi) - 0.5, 0, _NODES - 1.001)
    node = xp.floor(place).astype("int64")
    below, rise = data(table, mean)[node], data(xp.diff(table, axis=0), mean)[node]
    matched, is_new = below + (place - node)[..., None, None] * rise, data(is_new, mean)
    return xp.where(is_new, matched[..., 0, :], mean), xp.where(is_new, matched[..., 1, :], sd)
