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
# Past this, a model's first attempt has already taken small steps.
_CAREFUL = 0.95
# A set step is for short logs of batches, and costs up to this many times the attempt before, and that unthinned.
_MOST_SLOTS_WITH_A_SET_STEP, _MOST_WORK, _MOST_WORK_IN_ALL = 200, 10, 30
# The step that such a log's walls need, however long a step the rest of its posterior allows.
_AT_A_WALL = 0.025
# NUTS stops a path at 1,023 steps, so past this many, smaller ones would not get as far.
_LONG_PATH = 200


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
    return bool(fit.posterior.statistics["diverging"].sum() > fit.posterior.divergences_excused)


def _least_ess(fit: Fit) -> float:
    return float(np.fmax(fit.diagnose().table["ess"].min(), 1)) / fit.posterior.record.share


def lengthening(fit: Fit) -> int:
    """How many times as long its chains should be."""
    return int(np.clip(np.ceil(_MARGIN * LEAST_ESS / _least_ess(fit)), 2, _MOST_LENGTHENED))


def with_smaller_steps(plan: Plan) -> Plan:
    thin, accept = (2, 0.998) if plan.target_accept > _CAREFUL else (1, 0.99)
    return plan._replace(tune=2 * plan.tune, target_accept=accept, thin=max(thin, plan.thin))


def _is_worth_more(fit: Fit) -> bool:
    return not fit.diagnose().ok and fit.posterior.statistics["n_steps"].mean() <= _LONG_PATH


def is_only_short(fit: Fit) -> bool:
    return _is_worth_more(fit) and not diverged(fit)


def needs_a_set_step(fit: Fit) -> bool:
    is_small = fit.log.batch_labels is not None and fit.posterior.n_slots <= _MOST_SLOTS_WITH_A_SET_STEP
    return is_small and _is_worth_more(fit)


def with_a_set_step(plan: Plan, fit: Fit) -> Plan:
    """A few large batches put steep walls in the tails. Tuning seldom meets them, so the step is set outright."""
    tuned = float(np.median(fit.posterior.statistics["step_size"]))
    shrinkage = float(np.clip(tuned / _AT_A_WALL, 5, _MOST_WORK)) if diverged(fit) else 1.5
    most = min(_MOST_WORK, _MOST_WORK_IN_ALL / plan.thin) / shrinkage
    longer = min(max(3 * LEAST_ESS / _least_ess(fit), 1), most)
    return plan._replace(target_accept=0.99, thin=round(plan.thin * longer), step_size=tuned / shrinkage)
