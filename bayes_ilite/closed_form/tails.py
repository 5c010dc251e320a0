"""The tail condition behind the regret bounds (Proposition B.1)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from bayes_ilite.errors import InputError
from bayes_ilite.learner import links


@dataclass(frozen=True)
class TailCheck:
    """`ratio` is the greatest left side over right side, and `p` is where it is reached."""

    holds: bool
    p: float
    ratio: float


def tail_condition(belief: Any, link: Any) -> TailCheck:
    """Check (Λ*)⁻¹(−ln p) ≤ σ √(2 i_v(p)) for a frozen SciPy `belief`, on a grid of p from 1e-12 to 1 − 1e-4.

    >>> from scipy import stats
    >>> tail_condition(stats.beta(5, 5), "psi").holds, tail_condition(stats.beta(2, 50), "psi").holds
    (True, False)
    """
    from scipy.optimize import minimize_scalar

    if not hasattr(belief, "isf") or not np.isfinite(belief.std()):
        raise InputError("the belief must be a frozen SciPy distribution with a finite variance, such as beta(2, 5)")
    odds = np.linspace(-100, 100, 2001)
    values = np.where(odds < 0, belief.ppf(expit(odds)), belief.isf(expit(-odds)))
    known = np.isfinite(values)
    log_weight = (log_expit(odds) + log_expit(-odds))[known]
    log_weight -= logsumexp(log_weight)
    standard = (values[known] - belief.mean()) / belief.std()

    def reach(surprisal: float) -> float:
        """(Λ*)⁻¹(s) is the least (Λ(λ) + s) / λ over λ > 0."""

        def at(log_tilt: float) -> float:
            return (logsumexp(np.exp(log_tilt) * standard + log_weight) + surprisal) / np.exp(log_tilt)

        return minimize_scalar(at, bounds=(-40, 15), method="bounded").fun

    p = expit(np.linspace(np.log(1e-12), np.log(1e4), 40))
    ratios = np.array([reach(-np.log(value)) for value in p]) / np.sqrt(2 * links.link(link).quasi_surprisal(p))
    # `psi` meets the condition with equality on Gaussian beliefs, so allow for the quadrature.
    return TailCheck(bool(ratios.max() <= 1 + 1e-5), float(p[ratios.argmax()]), float(ratios.max()))
