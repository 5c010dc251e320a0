"""Figures 8 to 13: probabilities from a causal sliding window."""

import numpy as np
import pandas as pd

from bayes_ilite.closed_form import measures
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.steps import spread_out
from bayes_ilite.studies.paper.curves import Curves, running
from bayes_ilite.studies.paper.estimators import WINDOWS, from_windows
from bayes_ilite.studies.paper.plan import THRESHOLD, Plan

# Every window is scored from the first round in which the longest is full.
_UNSCORED = max(WINDOWS)


def windows(arms: int, link: str, plan: Plan) -> pd.DataFrame:
    """The paper scores the valid rounds, where 2η_t < γ. Plain L, C and E are on all the oracle's rounds."""
    steps = spread_out(plan.long, 240)
    steps = steps[steps >= _UNSCORED]
    curves, scored = Curves(steps + 1), np.arange(plan.long) >= _UNSCORED
    for run, results in from_windows(Learner(link), arms, plan):
        oracle = measures.relevant_set(run, THRESHOLD)
        for series, result in results.items():
            eta = measures.probability_error(result, run)
            valid, error = scored & (2 * eta < THRESHOLD), result.gap_array - run.gap_array(result.references)
            by_estimate, by_oracle, unfiltered = (
                running(measures.weighted_errors(run.log, error, relevant & kept[:, None]), steps)
                for relevant, kept in (
                    (measures.relevant_set(result, THRESHOLD), valid),
                    (oracle, valid),
                    (oracle, scored),
                )
            )
            found = {
                "η_t": eta[steps],
                "2η_t < γ": valid[steps],
                "2η < γ so far": np.logical_and.accumulate(valid | ~scored)[steps],
                **{f"{name} where 2η_t < γ": curve for name, curve in by_estimate.items()},
                "oracle's C where 2η_t < γ": by_oracle["C"],
            }
            curves.add(series, found | unfiltered)
    return curves.table(link, arms)
