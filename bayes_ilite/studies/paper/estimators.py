"""The paper's three ways to estimate the probabilities. Each yields runs, with their inversions by sample size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_ilite.closed_form.ilite import ClosedForm, ilite
from bayes_ilite.learner.learner import Learner
from bayes_ilite.simulation.run import Run
from bayes_ilite.simulation.world import FREE, choose
from bayes_ilite.studies.paper.plan import Plan

BATCHES, DRAWS, WINDOWS = (500, 1000, 2000), (100, 200, 500), (20, 50, 100)
Inversions = Iterator[tuple[Run, dict[str, ClosedForm]]]


def from_batches(learner: Learner, arms: int, plan: Plan) -> Inversions:
    for n in BATCHES:
        for run in plan.batched_runs(learner, arms, n):
            yield run, {f"n = {n}": ilite(run.log, learner)}


def from_draws(learner: Learner, arms: int, plan: Plan) -> Inversions:
    """A round has one sequence of auxiliary draws, and each estimate uses its first m."""
    rng = np.random.default_rng([plan.seed, 1])
    for run in plan.runs(learner, arms, plan.short):
        drawn = choose(run.probabilities[:, None], rng.random((plan.short, max(DRAWS))), np.array(FREE))
        shares = {m: np.stack([(drawn[:, :m] == arm).mean(axis=1) for arm in range(arms)], axis=1) for m in DRAWS}
        yield run, {f"m = {m}": ilite(replace(run.log, probabilities=shares[m]), learner) for m in DRAWS}


def from_windows(learner: Learner, arms: int, plan: Plan) -> Inversions:
    for run in plan.runs(learner, arms, plan.long):
        yield run, {f"n = {n}": ilite(run.log, learner, estimator=f"window:{n}") for n in WINDOWS}


ESTIMATORS = {"draws": from_draws, "batches": from_batches, "windows": from_windows}
