"""Whether the sampler can be trusted, in words."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ilite.errors import listing
from bayes_ilite.learner.learner import Learner, changed_fields
from bayes_ilite.learner.unknown import holds_unknown
from bayes_ilite.learner.values import as_given, left_open, with_wide_priors
from bayes_ilite.results.mixing import LEAST_ESS, MOST_R_HAT, chains_agree, r_hat_and_ess
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.record import Record
from bayes_ilite.results.variables import dataset
from bayes_ilite.summary import Check

_MOST_DIAGNOSED = 500
# How far through an episode its gaps are diagnosed, and in how many episodes at most.
_FRACTIONS, _MOST_EPISODES = np.array([0.01, 0.03, 0.1, 0.25, 0.5, 0.75]), 20
_VAST_BATCH = 100_000
UNRELIABLE = "Do not rely on this fit yet."


class ConvergenceWarning(UserWarning):
    """`fit` finished, but its result should not be trusted as it stands."""


def less_freedom(learner: Learner) -> str:
    """Advice, if there is any, about the numbers that the user left open."""
    if declared := [name for name, value in changed_fields(as_given(learner)).items() if holds_unknown(value)]:
        return f" It may help to narrow or fix the Unknown {' and '.join(declared)}."
    unstated = left_open(with_wide_priors(learner))
    return f" It may help to state what you know of {' and '.join(unstated)}." * bool(unstated)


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


def _gaps_across(posterior: Posterior) -> xr.Dataset:
    """At a spread of steps, since the last gaps may have mixed where earlier ones have not."""
    log, starts = posterior.log, posterior.log.layout.step_starts
    episodes = np.unique(np.linspace(0, log.n_episodes - 1, _MOST_EPISODES).round().astype(int))
    steps = np.unique(starts[episodes, None] + (np.diff(starts)[episodes, None] * _FRACTIONS).astype(int))
    gaps = np.concatenate([m[..., [posterior.references[episode]]] - m for episode, m in posterior.means(steps)])
    return dataset({"gap": (("entry",), gaps.swapaxes(0, 1).reshape(*posterior.shape, -1))}, posterior.shape)


def _mixing(variables: xr.Dataset, share: float) -> pd.DataFrame:
    """Each variable's worst entry; of evenly spaced ones where there are hundreds."""
    rows = []
    for name, variable in variables.data_vars.items():
        entries = np.moveaxis(variable.to_numpy().reshape(*variable.shape[:2], -1), 2, 0)
        varying = entries[(entries != entries[:, :1, :1]).any(axis=(1, 2))]
        if len(varying):
            r_hats, bulk, tail = r_hat_and_ess(varying[:: -(-len(varying) // _MOST_DIAGNOSED)])
            rows.append((name, chains_agree(1 + share * (r_hats - 1)), bulk.min(), tail.min(), r_hats.max()))
    return pd.DataFrame(rows, columns=["variable", "agreed", "ess", "ess_tail", "r_hat"])


def attempts_made(record: Record) -> list[str]:
    """A sentence, if the first attempt was not the last."""
    return [" ".join([f"It took {record.attempts} attempts.", *record.retries])] * (record.attempts > 1)


def diagnose(variables: xr.Dataset, posterior: Posterior) -> Check:
    """A candidate with a share of an average's draws needs that share of its ESS, and R-hat − 1 goes as 1 / ESS."""
    diverging, record = posterior.statistics["diverging"], posterior.record
    across = _gaps_across(posterior)
    table = pd.concat([_mixing(found, record.share) for found in (across, variables)], ignore_index=True)
    agreed, r_hat = table.pop("agreed").all(), np.max(table["r_hat"].to_numpy())
    ess, divergences = np.min(table[["ess", "ess_tail"]].to_numpy()), int(diverging.sum())
    problems = []
    longer = f"Refit with draws={4 * max(posterior.shape[1], 250)} (--draws)."
    longer += less_freedom(posterior.learner) * (record.attempts > 1)
    if not agreed:
        problems.append(f"The chains disagree: R-hat is {r_hat:.3f}, above {MOST_R_HAT}.")
    if not ess >= record.share * LEAST_ESS:
        problems.append(f"The draws are worth {ess:.0f} independent ones, too few for the intervals' ends.")
    problems += _shut_out(posterior) or [longer] if problems else []
    if divergences:
        remedy = (
            "Refit with the default draws and target_accept, or with target_accept=0.99 (--target-accept)."
            if record.target_accept < 0.99
            else f"See whether check() doubts the learner.{less_freedom(posterior.learner)}"
        )
        problems.append(f"{divergences} of {diverging.size:,} draws diverged, so a tail may be missed. {remedy}")
    healthy = (
        f"The sampler converged: R-hat is at most {r_hat:.3f}, bulk and tail ESS are at least {ess:,.0f}, and no draw "
        "diverged."
    )
    lines = [*([UNRELIABLE, *problems] if problems else [healthy]), *attempts_made(record), *record.cautions]
    return Check(table, "\n".join(lines), ok=not (problems or record.cautions))
