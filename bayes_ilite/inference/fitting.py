"""`fit` and `sample`: from a log and a learner, or from a PyMC model, to a Fit."""

import warnings
from collections.abc import Sequence
from typing import Any

from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.errors import InputError, ReadingWarning
from bayes_ilite.inference.averaging import average
from bayes_ilite.inference.job import Job
from bayes_ilite.inference.target import Sampled
from bayes_ilite.learner.candidates import is_undecided
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import variables
from bayes_ilite.logs.action_log import ActionLog, require_log
from bayes_ilite.model.build import blueprint_of, model_for
from bayes_ilite.model.problem import pose
from bayes_ilite.results.diagnostics import ConvergenceWarning
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.record import LEARNER
from bayes_ilite.simulation.demonstrators import as_learner
from bayes_ilite.simulation.protocol import Demonstrator

_DRAWS, _TUNE, _CHAINS = 1000, 200, 2


def fit(
    log: ActionLog,
    learner: Learner | Demonstrator | Sequence[Learner | Demonstrator],
    *,
    seed: int | None = None,
    evidence: str | None = None,
    reference: object = None,
    draws: int = _DRAWS,
    tune: int = _TUNE,
    chains: int = _CHAINS,
    cores: int | None = None,
    target_accept: float | None = None,
    resolution: float | None = None,
    probability_draws: int | None = None,
    use_rewards: bool = False,
    progress: bool = True,
) -> Fit:
    """The posterior over what `learner` believed while it made the log's choices.

    The learner's prior variance, the law of the arms' true means and the base rate are inferred unless stated.
    `Learner("unknown")`, or a list of learners, gives the average over the candidates by their evidence.
    Warns with ConvergenceWarning if the sampler's diagnostics are not clean, and with ReadingWarning if the log
    belies what was declared, as when arms came or went.

    Args:
        seed: The same seed gives the same draws on one machine, with any number of cores. The fit that first
            compiles a model may round differently, and then agrees with later ones only within Monte Carlo error.
        evidence: "actions", or "probabilities" to use the log's p_<arm> columns in their place. By default the
            actions, unless the log was read from weights.
        reference: The arm that gaps are measured from; by default each episode's most pulled.
        draws: Kept draws a chain, after `tune` warm-up draws.
        cores: How many chains run at once; by default as many as there are cores.
        target_accept: NUTS's. By default it suits the model, and a run that does not converge is lengthened or,
            if it diverged, repeated with more care.
        resolution: The greatest relative growth of a pull count within one cell: by default 0.05, or 0.01 for an
            unknown policy or an unknown bonus. At 0 every pull count has a latent value and no floor is
            softened, but the approximations of hard maxima and of Bernoulli rewards stay.
        probability_draws: The number of draws that each logged probability is a frequency of, or 0 if
            they are exact or rounded. By default this is judged from the numbers; the Fit says how.
        use_rewards: Take the log's rewards as known. Empty ones stay hidden, as all do by default.
    """
    with announcing_compilation(progress):
        require_log(log)
        stated, options = as_learner(learner, log), (seed, reference, draws, tune, chains, cores, target_accept)
        if is_undecided(stated):
            if evidence not in (None, "actions") or probability_draws is not None:
                raise InputError("candidates are weighed by the choices, so an unknown policy needs evidence='actions'")
            return _warned(
                average(
                    log, stated, resolution, use_rewards, lambda posed: Job.checked(posed, *options, False), progress
                )
            )
        problem = pose(log, stated, evidence, resolution, probability_draws, use_rewards)
        job = Job.checked(problem, *options, progress)
        # Only a learner with the user's variables has any business in an enclosing model.
        return _warned(job.inverted() or job.sampled(_sampled(model_for(problem, joins=bool(variables(stated))))))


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
        job = Job.checked(
            sampled.blueprint.problem, seed, reference, draws, tune, chains, cores, target_accept, progress
        )
        plain = sampled.authorship == LEARNER and not sampled.own_variables
        return _warned((job.inverted() if plain else None) or job.sampled(sampled))


def _sampled(model: Any) -> Sampled:
    return Sampled(model, blueprint_of(model))


def _warned(result: Fit) -> Fit:
    if result.surprises:
        warnings.warn(" ".join(result.surprises), ReadingWarning, stacklevel=3)
    if not result.diagnose().ok:
        warnings.warn(result.diagnose().text.replace("\n", " "), ConvergenceWarning, stacklevel=3)
    return result
