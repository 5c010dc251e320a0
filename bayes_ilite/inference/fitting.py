"""`fit` and `sample`: from a log and a learner, or from a PyMC model, to a Fit."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_ilite import limits
from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.errors import InputError, require_seed, require_share, require_whole
from bayes_ilite.inference import exact
from bayes_ilite.inference.nuts import Plan, run_chains
from bayes_ilite.inference.target import Sampled
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import uncertain, variables
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.build import blueprint_of, model_for
from bayes_ilite.model.parameters import require_in_range
from bayes_ilite.model.precondition import one_blas_thread
from bayes_ilite.model.problem import Problem, pose
from bayes_ilite.results.diagnostics import ConvergenceWarning
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.record import LEARNER, OWN_LIKELIHOOD, Record

_DRAWS, _TUNE, _CHAINS = 1000, 200, 2
# A second attempt costs several times the first, so for larger models that is the user's decision.
_MOST_VALUES_REPEATED = 20_000_000
# Past this, a model's first attempt has already taken small steps.
_CAREFUL = 0.95


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fit(
    log: ActionLog,
    learner: Learner,
    *,
    seed: int | None = None,
    evidence: str = "actions",
    reference: object = None,
    draws: int = _DRAWS,
    tune: int = _TUNE,
    chains: int = _CHAINS,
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
        job = _Job.checked(problem, seed, reference, draws, tune, chains, cores, target_accept, progress)
        # Only a learner with the user's variables has any business in an enclosing model.
        return _warned(job.inverted() or job.sampled(_sampled(model_for(problem, joins=bool(variables(learner))))))


def sample(
    model: Any,
    *,
    seed: int | None = None,
    reference: object = None,
    draws: int = _DRAWS,
    tune: int = _TUNE,
    chains: int = _CHAINS,
    cores: int | None = None,
    target_accept: float | None = None,
    progress: bool = True,
) -> Fit:
    """Sample a PyMC model made with `build_model` or `add_beliefs`. The options are `fit`'s.

    The Fit keeps your own variables in `idata`, diagnoses them, and saves them.
    """
    with announcing_compilation(progress):
        sampled = _sampled(model)
        job = _Job.checked(
            sampled.blueprint.problem, seed, reference, draws, tune, chains, cores, target_accept, progress
        )
        plain = sampled.authorship == LEARNER and not sampled.own_variables
        return _warned((job.inverted() if plain else None) or job.sampled(sampled))


def _sampled(model: Any) -> Sampled:
    return Sampled(model, blueprint_of(model))


def _warned(result: Fit) -> Fit:
    if not result.diagnose().ok:
        warnings.warn(result.diagnose().text.replace("\n", " "), ConvergenceWarning, stacklevel=3)
    return result


@dataclass(frozen=True)
class _Job:
    """A problem and the options for it. `may_repeat` allows a second attempt."""

    problem: Problem
    plan: Plan
    may_repeat: bool
    references: np.ndarray
    seeds: np.ndarray
    cores: int
    progress: bool

    @classmethod
    def checked(
        cls,
        problem: Problem,
        seed: int | None,
        reference: object,
        draws: int,
        tune: int,
        chains: int,
        cores: int | None,
        target_accept: float | None,
        progress: bool,
    ) -> "_Job":
        accept = _usual_accept(problem) if target_accept is None else require_share("target_accept", target_accept)
        plan = Plan(
            require_whole("chains", chains, 1),
            require_whole("draws", draws, 10),
            require_whole("tune", tune, 10),
            accept,
        )
        kept = plan.chains * plan.draws
        if problem.n_slots * kept > limits.STORED_VALUES:
            raise InputError(
                f"{problem.n_slots:,} latent values times {kept:,} draws is past the limit of "
                f"{limits.STORED_VALUES:,}; keep fewer draws, fit fewer episodes at a time, "
                "or use ilite on exact probabilities"
            )
        return cls(
            problem,
            plan,
            may_repeat=target_accept is None and 2000 <= kept <= _MOST_VALUES_REPEATED / problem.n_slots,
            references=problem.log.layout.references(reference),
            seeds=np.random.SeedSequence(require_seed(seed)).generate_state(3),
            cores=available_cores() if cores is None else require_whole("cores", cores, 1),
            progress=progress,
        )

    def inverted(self) -> Fit | None:
        with one_blas_thread():
            solution = exact.invert(self.problem)
        shape = (self.plan.chains, self.plan.draws)
        return solution and Fit(exact.draw(self.problem, solution, shape, self.references, self.seeds))

    def sampled(self, sampled: Sampled) -> Fit:
        problem, blueprint = self.problem, sampled.blueprint
        target, prior = sampled.target(), sampled.prior(int(self.seeds[2]))
        evidence = "your own likelihood" if sampled.authorship == OWN_LIKELIHOOD else problem.evidence.description
        record = Record(
            problem.evidence.kind,
            evidence,
            self.plan.target_accept,
            model=sampled.authorship,
            sources=blueprint.sources,
            prefix=blueprint.prefix,
            checksums=blueprint.checksums,
        )

        def attempt(plan: Plan, record: Record) -> Fit:
            with one_blas_thread():
                (latent, *kept), statistics = run_chains(target, plan, int(self.seeds[1]), self.cores, self.progress)
            drawn = sampled.labelled(dict(zip(sampled.kept, kept, strict=True)), latent.shape[:2])
            found = (latent, drawn, prior, statistics, self.references, record, int(self.seeds[0]))
            posterior = Posterior(problem.log, problem.learner, problem.epochs, *found)
            for name in blueprint.sources:
                require_in_range(name, posterior.parameters[name], problem, "posterior")
            return Fit(posterior)

        result = attempt(self.plan, record)
        if not self.may_repeat or result.diagnose().ok:
            return result
        plan = _second_attempt(self.plan, bool(result.posterior.statistics["diverging"].any()))
        del result
        return attempt(plan, replace(record, target_accept=plan.target_accept, attempts=2))


def _usual_accept(problem: Problem) -> float:
    """Smaller steps where the whitening is furthest from exact."""
    parts = problem.learner.parts
    doubts = [NUMBERS[name].target_accept if name in NUMBERS else 0.985 for name in uncertain(problem.learner)]
    # An arm left out of a large batch is behind a steep wall.
    walled = problem.log.batch_labels is not None and (problem.evidence.counts == 0).any()
    return max(
        0.92 * walled, *doubts, *(part.target_accept for part in (parts.beliefs, parts.policy, *parts.adjustments))
    )


def _second_attempt(first: Plan, diverged: bool) -> Plan:
    """A longer run meets more divergences, so it too takes smaller steps."""
    careful = first.target_accept > _CAREFUL
    if diverged:
        thin, accept = (2, 0.998) if careful else (1, 0.99)
    else:
        thin, accept = 3, 0.99 if careful else max(first.target_accept, 0.9)
    return first._replace(tune=2 * first.tune, target_accept=accept, thin=thin)
