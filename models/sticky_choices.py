"""A custom PyMC model from the package's public parts: a learner that tends to repeat its last choice.

Run it as `python models/sticky_choices.py LOG`, on a log of one episode without batches.
"""

import sys

import numpy as np
import pymc as pm

import bayes_ilite as bi


def fit_sticky(log, learner, **sampling):
    """The gaps, as a Fit, and PyMC's draws, which hold the share of choices that are mere repeats."""
    with pm.Model():
        beliefs = bi.add_beliefs(log, learner)
        rows = beliefs.first_rows
        chosen, previous = log.actions[rows], np.where(rows > 0, log.actions[rows - 1], -1)
        by_policy = pm.math.exp(beliefs.log_probabilities[np.arange(len(rows)), chosen])
        repeats = pm.Beta("stickiness", 1, 2) * (previous >= 0)
        pm.Potential("choices", pm.math.log((1 - repeats) * by_policy + repeats * (chosen == previous)))
        idata = pm.sample(**sampling)
    return bi.fit_from_idata(idata, log, learner), idata


if __name__ == "__main__":
    fit, idata = fit_sticky(bi.read_log(sys.argv[1]), bi.Learner("phi"), random_seed=1)
    print(fit)
    print(f"stickiness: {float(idata.posterior['stickiness'].mean()):.2f}")
