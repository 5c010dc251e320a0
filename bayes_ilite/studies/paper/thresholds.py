"""Figures 1 and 4 to 7: inversion on the enlarged set, as the threshold γ varies."""

from collections import defaultdict

import numpy as np
import pandas as pd

from bayes_ilite.closed_form import measures
from bayes_ilite.closed_form.ilite import ClosedForm
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.links import link as named_link
from bayes_ilite.simulation.run import Run
from bayes_ilite.studies.paper.curves import Curves
from bayes_ilite.studies.paper.estimators import Inversions, from_batches, from_draws
from bayes_ilite.studies.paper.plan import THRESHOLDS, Plan

EXACT = "exact probabilities"
_MEASURES = ("constant c(γ−2η)", "c(γ−2η)·η", "L", "E", "C", "C beyond the oracle set")


def batches(arms: int, link: str, plan: Plan) -> pd.DataFrame:
    return _over_thresholds(from_batches(Learner(link), arms, plan), link, least=0).table(link, arms)


def draws(arms: int, link: str, plan: Plan) -> pd.DataFrame:
    curves = _over_thresholds(from_draws(Learner(link), arms, plan), link, plan.least)
    return curves.table(link, arms, medians=True)


def _over_thresholds(inversions: Inversions, link: str, least: float) -> Curves:
    """A trajectory is valid if its own η has 2η < γ, and a point needs `least` of those."""
    by_size: dict[str, list[tuple[ClosedForm, Run]]] = defaultdict(list)
    for run, results in inversions:
        for size, result in results.items():
            by_size[size].append((result, run))
    curves = Curves(THRESHOLDS)
    for size, pairs in by_size.items():
        etas = np.array([measures.probability_error(*pair).max() for pair in pairs])
        # A frequency's error can be exactly γ/2, which rounding must not put below it.
        valid = 2 * etas[:, None] < THRESHOLDS - 1e-9
        for pair, eta, holds in zip(pairs, etas, valid, strict=True):
            found = np.full((len(THRESHOLDS), len(_MEASURES)), np.nan)
            for place in np.flatnonzero(holds & (valid.sum(axis=0) >= least)):
                found[place] = _on_enlarged_set(*pair, THRESHOLDS[place], eta)
            curves.add(size, dict(zip(_MEASURES, found.T, strict=True)) | {"η": eta, "2η < γ": holds})
    curves.add_exact(EXACT, {"constant c(γ)": [named_link(link).lipschitz(threshold) for threshold in THRESHOLDS]})
    return curves


def _on_enlarged_set(result: ClosedForm, run: Run, threshold: float, eta: float) -> tuple[float, ...]:
    """In the order of `_MEASURES`. The set at γ − η holds all of the oracle's, so the excess is a difference."""
    enlarged, oracle = (
        measures.errors(result, run, threshold - eta, oracle=False),
        measures.errors(result, run, threshold),
    )
    c = result.link.lipschitz(threshold - 2 * eta)
    return c, c * eta, enlarged.L if enlarged.C else np.nan, enlarged.E, enlarged.C, enlarged.C - oracle.C
