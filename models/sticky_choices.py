"""A custom PyMC model from the package's public parts: a learner that tends to repeat its last choice.

Run it as `python models/sticky_choices.py LOG`, on a log with a row a round and no warm-up.
"""

import sys

import numpy as np
import pymc as pm

import bayes_ilite as bi


def fit_sticky(log, learner, *, random_seed=None, progressbar=True, **options):
    """The Fit and its `idata`, whose `stickiness` is the share of choices that are mere repeats."""
    table = log.to_frame().assign(arm=log.actions, free=~log.forced & (log.actions >= 0))
    episodes = table.groupby([table[key] for key in log.episodes] or np.zeros(len(table)), sort=False)
    previous = episodes["arm"].shift(fill_value=-1)
    with pm.Model() as model:
        # With fit's epochs in place of one a round, the likelihood needs only each epoch's counts.
        beliefs = bi.add_beliefs(log, learner, resolution=None)
        epoch = np.searchsorted(beliefs.first_rows, table.index, side="right") - 1

        def counts(chosen):
            found, rows = np.zeros(beliefs.counts.shape), table["free"] & chosen & (epoch >= 0)
            np.add.at(found, (epoch[rows], table["arm"][rows]), 1)
            return found

        repeats, fresh = counts(table["arm"] == previous), counts(previous < 0)
        switches = beliefs.counts - repeats - fresh
        stickiness, log_q = pm.Beta("stickiness", 1, 2), beliefs.log_probabilities
        pm.Potential(
            "choices",
            repeats * pm.math.log(stickiness + (1 - stickiness) * pm.math.exp(log_q))
            + switches * (pm.math.log(1 - stickiness) + log_q)
            + fresh * log_q,
        )
    fit = bi.sample(model, **{"seed": random_seed, "progress": progressbar} | options)
    return fit, fit.idata


if __name__ == "__main__":
    fit, idata = fit_sticky(bi.read_log(sys.argv[1]), bi.Learner("phi"), seed=1)
    print(fit)
    print(f"stickiness: {float(idata.posterior['stickiness'].mean()):.2f}")
