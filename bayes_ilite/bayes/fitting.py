"""`fit`: from a log and a learner to a posterior."""

import os
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from bayes_ilite import limits
from bayes_ilite.bayes import exact, nuts
from bayes_ilite.bayes.diagnostics import ConvergenceWarning
from bayes_ilite.bayes.posterior import Posterior
from bayes_ilite.bayes.precondition import precondition
from bayes_ilite.bayes.problem import Problem, pose
from bayes_ilite.bayes.result import Fit, Record
from bayes_ilite.compiled import announcing_compilation
from bayes_ilite.errors import InputError, require_seed, require_share, require_whole
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parameters import unknowns
from bayes_ilite.logs.action_log import ActionLog

# A second attempt costs several times the first, so for larger models that is the user's decision.
_MOST_VALUES_REPEATED = 20_000_000
_MOST_DRIFT = 2e-3


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fit(
    log: ActionLog,
    learner: Learner,
    *,
    seed: int | None = None,
    evidence: str = "actions",
    reference: object = None,
    draws: int = 1000,
    tune: int = 200,
    chains: int = 2,
    cores: int | None = None,
    target_accept: float | None = None,
    resolution: float | None = None,
    probability_draws: int | None = None,
    progress: bool = True,
) -> Fit:
    """The posterior over what `learner` believed while it made the log's choices.

    Warns with ConvergenceWarning if the sampler's diagnostics are not clean.

    Args:
        seed: The same seed gives the same draws on one machine, with any number of cores.
        evidence: "actions", or "probabilities" to use the log's p_<arm> columns in their place.
        reference: The arm that gaps are measured from; by default each episode's most pulled.
        draws: Kept draws a chain, after `tune` warm-up draws.
        cores: How many chains run at once; by default as many as there are cores.
        target_accept: NUTS's. By default it suits the model, and a run that diverges or does not
            converge is repeated once with more care.
        resolution: The greatest relative growth of a pull count within one cell; 0 is the exact model.
        probability_draws: The number of draws that each logged probability is a frequency of, or 0 if
            they are exact or rounded. By default this is judged from the numbers; the Fit says how.
    """
    with announcing_compilation(progress):
        problem = pose(log, learner, evidence, resolution, probability_draws)
        result = fit_problem(problem, seed, reference, draws, tune, chains, cores, target_accept, progress)
    if not result.diagnose().ok:
        warnings.warn(result.diagnose().text.replace("\n", " "), ConvergenceWarning, stacklevel=2)
    return result


def fit_problem(
    problem: Problem,
    seed: int | None,
    reference: object,
    draws: int,
    tune: int,
    chains: int,
    cores: int | None,
    target_accept: float | None,
    progress: bool,
) -> Fit:
    draws, tune, chains = (
        require_whole("draws", draws, 10),
        require_whole("tune", tune, 10),
        require_whole("chains", chains, 1),
    )
    cores = available_cores() if cores is None else require_whole("cores", cores, 1)
    accept = _usual_accept(problem) if target_accept is None else require_share("target_accept", target_accept)
    references = problem.log.layout.references(reference)
    if problem.n_slots * chains * draws > limits.STORED_VALUES:
        raise InputError(
            f"{problem.n_slots:,} latent values times {chains * draws:,} draws is past the limit of "
            f"{limits.STORED_VALUES:,}; keep fewer draws, fit fewer episodes at a time, "
            "or use ilite on exact probabilities"
        )
    seeds = np.random.SeedSequence(require_seed(seed)).generate_state(chains + 1)
    record = Record(problem.evidence.kind, problem.evidence.description, accept)

    def finish(drawn: nuts.Draws, record: Record, exact_means: np.ndarray | None = None) -> Fit:
        hierarchy = problem.hierarchy
        shared = drawn.coordinates[..., : hierarchy.loadings.shape[1] + len(hierarchy.prior_share)]
        arrays = (drawn.latent, drawn.values, shared, exact_means)
        posterior = Posterior(problem.log, problem.learner, problem.epochs, *arrays, int(seeds[0]))
        return Fit(posterior, references, drawn.statistics, record)

    # With several threads, BLAS rounds differently from one core count to another, and chains amplify that.
    with _thread_pools().limit(limits=1, user_api="blas"):
        if solution := exact.invert(problem):
            drawn = exact.draw(problem, solution, chains, draws, np.random.default_rng(seeds))
            return finish(drawn, replace(record, cautions=_drift_cautions(solution.drift)), solution.means)
        target = precondition(problem)
    result = finish(nuts.sample(problem, target, seeds[1:], draws, tune, accept, cores, progress), record)
    affordable = 2000 <= chains * draws <= _MOST_VALUES_REPEATED / problem.n_slots
    if target_accept is None and affordable and not result.diagnose().ok:
        thin, accept = _second_attempt(accept, bool(result._statistics["diverging"].any()))
        del result
        drawn = nuts.sample(problem, target, seeds[1:], draws, 2 * tune, accept, cores, progress, thin)
        result = finish(drawn, replace(record, target_accept=accept))
    return result


def _usual_accept(problem: Problem) -> float:
    """Smaller steps where the whitening is furthest from exact."""
    learner = problem.learner
    if {"prior_variance", "noise_variance"} & set(learner._unknowns()):
        return 0.985
    if learner.floor:
        return 0.96
    # An arm left out of a large batch is behind a steep wall.
    walled = problem.log.batch_labels is not None and (problem.evidence.counts == 0).any()
    curved = set(unknowns(learner)) - {"lapse"} or learner.policy == "exploration"
    return 0.92 if walled or curved else 0.8


def _second_attempt(accept: float, diverged: bool) -> tuple[int, float]:
    """The thinning and target_accept. A longer run meets more divergences, so it too takes smaller steps."""
    curved = accept > 0.95
    if diverged:
        return (2, 0.998) if curved else (1, 0.99)
    return 3, 0.99 if curved else max(accept, 0.9)


def _drift_cautions(drift: float) -> tuple[str, ...]:
    if drift <= _MOST_DRIFT:
        return ()
    return (
        "The logged probabilities contradict this learner: gaps between arms that were not pulled move by "
        f"{drift:.2g} σ. The policy or prior variance is wrong, or the probabilities are not exact, so the zero-width "
        "intervals are false. Try an Unknown prior variance, probability_draws=, or the actions alone.",
    )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
