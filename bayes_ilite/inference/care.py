"""How carefully to sample at first, and what to try when that has not converged."""

import numpy as np

from bayes_ilite.inference.chains import Plan
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.values import uncertain
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.skew import has_low_variances
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.mixing import LEAST_ESS

_WITH_A_WARP = 0.92
# Chains are lengthened to give this many times the ESS that they need, within a limit.
_MARGIN, _MOST_LENGTHENED = 1.4, 6
# Longer chains are cheap for a model with so few latent values and gradients a draw, up to this many times in all.
_FEW_SLOTS, _LONG_PATH, _MOST_THINNED = 500, 200, 30


def usual_accept(problem: Problem) -> float:
    """Smaller steps where the whitening is furthest from exact."""
    parts = problem.learner.parts
    doubts = {name: NUMBERS[name].target_accept if name in NUMBERS else 0.985 for name in uncertain(problem.learner)}
    if has_low_variances(problem.hierarchy):
        doubts["prior_variance"] = _WITH_A_WARP
    # An arm left out of a large batch is behind a steep wall.
    walled = problem.log.batch_labels is not None and (problem.evidence.counts == 0).any()
    return max(
        0.92 * walled,
        *doubts.values(),
        *(part.target_accept for part in (parts.beliefs, parts.policy, *parts.adjustments)),
    )


def diverged(fit: Fit) -> bool:
    return bool(fit.posterior.statistics["diverging"].any())


def trouble(fit: Fit) -> str:
    """Why an attempt is not the last."""
    if divergences := int(fit.posterior.statistics["diverging"].sum()):
        return f"{divergences:,} {'draws' if divergences > 1 else 'draw'} diverged"
    return "the ESS was too low" if _least_ess(fit) < LEAST_ESS else "the chains disagreed"


def _least_ess(fit: Fit) -> float:
    return float(np.fmax(fit.diagnose().table[["ess", "ess_tail"]].min(axis=None), 1)) / fit.posterior.record.share


def lengthening(fit: Fit) -> int:
    """How many times as long its chains should be."""
    return int(np.clip(np.ceil(_MARGIN * LEAST_ESS / _least_ess(fit)), 2, _MOST_LENGTHENED))


def with_more_care(plan: Plan) -> Plan:
    """For a run that diverged. Halving deals with walls, and a shorter step lets it get finer."""
    accept = max(plan.target_accept, 0.99 if plan.halves_steps else _WITH_A_WARP)
    return plan._replace(tune=2 * plan.tune, target_accept=accept, halves_steps=True)


def is_worth_lengthening(plan: Plan, fit: Fit) -> bool:
    """Once for any model, and again for a small one."""
    is_small = fit.posterior.n_slots <= _FEW_SLOTS and fit.posterior.statistics["n_steps"].mean() <= _LONG_PATH
    return plan.thin == 1 or (is_small and plan.thin * lengthening(fit) <= _MOST_THINNED)
