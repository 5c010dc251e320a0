"""Figures 21 and 22: exact probabilities, inverted with the wrong prior variance for one arm."""

import numpy as np
import pandas as pd

from bayes_ilite.closed_form import measures
from bayes_ilite.closed_form.ilite import ilite
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.steps import spread_out
from bayes_ilite.simulation.run import Run
from bayes_ilite.studies.paper.curves import Curves, running
from bayes_ilite.studies.paper.plan import MAIN_ARMS, MEANS, THRESHOLD, Plan

CORRECT = "correct prior"
BY_ARM = [f"L, wrong about the arm with mean {mean:.2g}" for mean in MEANS[MAIN_ARMS]]
_FACTORS = (0.25, 0.5, 2, 4)


def prior(link: str, plan: Plan) -> pd.DataFrame:
    learner, steps = Learner(link), spread_out(plan.short, 120)
    curves = Curves(steps + 1)
    for run in plan.runs(learner, MAIN_ARMS, plan.short):
        baseline = _running_error(run, learner, steps)
        for arm, measure in enumerate(BY_ARM):
            for factor in _FACTORS:
                assumed = Learner(link, prior_variance=np.where(np.arange(MAIN_ARMS) == arm, factor, 1.0))
                curves.add(f"× {factor:g}", {measure: _running_error(run, assumed, steps)})
            curves.add(CORRECT, {measure: baseline})
    return curves.table(link, MAIN_ARMS)


def _running_error(run: Run, assumed: Learner, steps: np.ndarray) -> np.ndarray:
    result = ilite(run.log_with(probabilities=True), assumed)
    return running(measures.errors(result, run, THRESHOLD), steps)["L"]
