"""Whether the sampler can be trusted, in words."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ilite.errors import listing
from bayes_ilite.learner.learner import Learner, changed_fields
from bayes_ilite.learner.unknown import Unknown
from bayes_ilite.results.mixing import LEAST_ESS, MOST_R_HAT, chains_agree, r_hat_and_ess
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.summary import Check

_MOST_DIAGNOSED = 500
_VAST_BATCH = 100_000
UNRELIABLE = "Do not rely on this fit yet."


class ConvergenceWarning(UserWarning):
    """`fit` finished, but its result should not be trusted as it stands."""


def less_freedom(learner: Learner) -> str:
    """Advice, if there is any, about the numbers that the user left open."""
    if declared := [name for name, value in changed_fields(learner).items() if isinstance(value, Unknown)]:
        return f" It may help to narrow or fix the Unknown {' and '.join(declared)}."
    unstated = learner.rewards == "bernoulli" and learner.base_rate is None
    return " The log cannot tell the overall success rate, so state base_rate (--base-rate)." * unstated


def _shut_out(posterior: Posterior) -> list[str]:
    """After huge batches σ is minute, so an arm that gets no traffic is behind a wall that NUTS cannot follow."""
    log = posterior.log
    if log.counts is None:
        return []
    counts = log.layout.step_counts(log.layout.free_weights(posterior.learner.warming))
    unchosen = (counts == 0) & (counts.sum(axis=1, keepdims=True) >= _VAST_BATCH)
    arms = np.flatnonzero((unchosen if log.offered is None else unchosen & log.offered).any(axis=0))
    sentence = (
        f"The log cannot tell how far behind the learner put {listing(log.arms[arm] for arm in arms)}: with batches "
        "this large, the slightest gap would have left an arm with no traffic. For the "
        "other arms' gaps, use offered= (--offered) to end each such arm at its last pull."
    )
    return [sentence] * bool(len(arms))


def diagnose(variables: xr.Dataset, posterior: Posterior) -> Check:
    """R-hat and bulk ESS of each variable's worst entry; of evenly spaced entries where there are hundreds.

    A candidate with a share of an average's draws needs that share of its ESS, and R-hat − 1 goes as 1 / ESS.
    """
    diverging, cautions, share = posterior.statistics["diverging"], posterior.record.cautions, posterior.record.share
    rows, (chains, draws) = [], posterior.shape
    for name, variable in variables.data_vars.items():
        entries = variable.to_numpy().reshape(chains, draws, -1)
        entries = entries[..., :: -(-entries.shape[2] // _MOST_DIAGNOSED)]
        varying = np.moveaxis(entries, 2, 0)[np.ptp(entries.astype(float), axis=(0, 1)) > 0]
        if len(varying):
            r_hats, sizes = r_hat_and_ess(varying)
            rows.append((name, chains_agree(1 + share * (r_hats - 1)), sizes.min(), r_hats.max()))
    table = pd.DataFrame(rows, columns=["variable", "agreed", "ess", "r_hat"])
    agreed, r_hat = table.pop("agreed").all(), np.max(table["r_hat"].to_numpy())
    ess, divergences = np.min(table["ess"].to_numpy()), int(diverging.sum())
    problems = []
    longer = f"Refit with draws={4 * max(draws, 250)} (--draws)."
    if not agreed:
        problems.append(f"The chains disagree: R-hat is {r_hat:.3f}, above {MOST_R_HAT}.")
    if not ess >= share * LEAST_ESS:
        problems.append(f"The draws are worth {ess:.0f} independent ones, too few for the intervals' ends.")
    problems += _shut_out(posterior) or [longer] if problems else []
    if divergences > posterior.divergences_excused:
        remedy = "Refit with target_accept=0.99 (--target-accept)."
        remedy = (
            remedy
            if posterior.record.target_accept < 0.99
            else f"See whether check() doubts the learner.{less_freedom(posterior.learner)}"
        )
        problems.append(f"{divergences} of {diverging.size:,} draws diverged, so a tail may be missed. {remedy}")
    if problems:
        return Check(table, "\n".join([UNRELIABLE, *problems, *cautions]), ok=False)
    paths = f"{divergences} paths ended at the hard maximum's wall" if divergences else "no draw diverged"
    healthy = f"The sampler converged: R-hat is at most {r_hat:.3f}, ESS at least {ess:,.0f}, and {paths}."
    return Check(table, "\n".join([healthy, *cautions]), ok=not cautions)
