"""Our own figure: on the paper's runs, the posterior mean from the actions alone beside each closed form."""

import numpy as np
import pandas as pd

from bayes_ilite.closed_form import measures
from bayes_ilite.learner.learner import Learner
from bayes_ilite.results.tables import gaps_at
from bayes_ilite.studies.paper.curves import MEAN, Curves
from bayes_ilite.studies.paper.estimators import ESTIMATORS
from bayes_ilite.studies.paper.plan import MAIN_ARMS, THRESHOLDS, Plan
from bayes_ilite.studies.parallel import quiet_fit


def posterior(estimator: str, link: str, plan: Plan) -> pd.DataFrame:
    """As in `compare`, both are scored on the oracle's relevant rounds in which the closed form has an estimate.

    The first round or batch is left out. It is played from the prior, so the posterior's error there is 0 for free.
    """
    learner = Learner(link, prior_variance=1, world_variance=1)
    curves, tally = Curves(THRESHOLDS), Curves(THRESHOLDS[:1])
    for number, (run, results) in enumerate(ESTIMATORS[estimator](learner, MAIN_ARMS, plan)):
        truth = run.gap_array(run.log.layout.references(None))
        relevant = np.array([measures.relevant_set(run, threshold) for threshold in THRESHOLDS])
        relevant[:, 0] = False
        steps, means = np.flatnonzero(relevant.any(axis=(0, 2))), np.full(truth.shape, np.nan)
        if len(steps):
            fit = quiet_fit(run.log, learner, plan.seed + number, {})
            means[steps] = gaps_at(fit.posterior, steps, 0.9)["mean"].to_numpy().reshape(-1, MAIN_ARMS)
            tally.add(estimator, {"converged": fit.diagnose().ok})
        for series, result in results.items():
            pulls = relevant * np.isfinite(result.gap_array) * run.log.layout.step_counts(run.log.counts)
            for method, gaps in {"closed form": result.gap_array, "posterior": means}.items():
                errors = [measures.weighted_errors(run.log, gaps - truth, weights) for weights in pulls]
                curves.add(series, {f"{method}'s L, {estimator}": [e.L if e.C else np.nan for e in errors]})
    table = curves.table(link, MAIN_ARMS)
    table.loc[table["trajectories"] < plan.least, list(MEAN)] = np.nan
    return pd.concat([table, tally.table(link, MAIN_ARMS)])
