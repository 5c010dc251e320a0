"""Fitting an unknown policy: sample the candidates that could matter, and weigh them by their evidence."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from bayes_ilite.errors import InputError, UnsupportedError
from bayes_ilite.inference import care
from bayes_ilite.inference.job import Job
from bayes_ilite.inference.target import Sampled
from bayes_ilite.learner.hard_maximum import is_walled
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.build import blueprint_of, model_for
from bayes_ilite.model.precondition import Coordinates
from bayes_ilite.model.problem import Problem, pose
from bayes_ilite.model.rivals import rivals_on
from bayes_ilite.model.ruling_out import RuledOutError
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.average import (
    NEGLIGIBLE,
    RULED_OUT,
    SAMPLED,
    UNSUPPORTED,
    Average,
    Candidate,
    pick,
    weights_of,
)
from bayes_ilite.results.fit import Fit, as_candidate
from bayes_ilite.results.marginal import log_evidence
from bayes_ilite.results.screening import Screened, screen
from bayes_ilite.results.weighing import labels_of, matters

# A candidate is not sampled if the most that its log evidence could be is this far below another's.
_NEGLIGIBLE = 7.0
# A candidate with at most this weight supplies no more of the draws, so it needs to make no more.
_MINOR, _LEAST_DRAWS = 0.3, 100
# One with less is sampled only to confirm that, and gets the least draws.
_REMOTE = 0.01
# A log evidence with a greater standard error is worth all the draws.
_SURE_ENOUGH = 0.2
_UNSCREENED = Screened(-np.inf, np.inf)


def average(
    log: ActionLog,
    learner: Learner,
    resolution: float | None,
    use_rewards: bool,
    job_for: Callable[[Problem], Job],
    progress: bool,
) -> Fit:
    log, members = rivals_on(log, learner)

    def posing(member: Learner) -> Problem:
        return pose(log, member, "actions", resolution, None, use_rewards, others=members)

    found: dict[int, Candidate] = {}
    jobs: dict[int, Job] = {}
    for k, member in enumerate(members):
        posed = _posed(posing, member)
        if isinstance(posed, Candidate):
            found[k] = posed
        else:
            jobs[k] = job_for(posed)
    if not jobs:
        raise InputError(f"no candidate can be fitted: {found[0].reason}")

    def sampled(k: int, job: Job) -> Candidate:
        """Only one that matters gets further attempts."""
        model, label = model_for(job.problem, False, coordinates[k]), labels_of(members)[k]
        bar.set_description_str(f"Fitting {label}", refresh=False)
        for fit in job.attempts(Sampled(model, blueprint_of(model))):
            candidate = as_candidate(fit, log_evidence(fit.posterior, coordinates[k]))
            if candidate.trouble and not is_walled(job.problem.parts, job.problem.known):
                # A stuck chain drags the estimate far down, which must not make its candidate look unimportant.
                shortfall = screened[k].rough - candidate.log_evidence
                candidate = candidate._replace(standard_error=max(candidate.standard_error, shortfall / 2))
            if not (candidate.trouble and matters(candidate, rivals_of(k))):
                break
            attempt = fit.posterior.record.attempts + 1
            bar.set_description_str(f"Fitting {label}, attempt {attempt}, as {care.trouble(fit)}", refresh=False)
            bar.update(0)
        return candidate

    def rivals_of(k: int) -> list[Candidate]:
        return [other for j, other in found.items() if j != k and other.status == SAMPLED]

    with progress_bar(len(jobs), "Fitting the candidates", progress) as bar:
        coordinates = {k: Coordinates(job.problem, {}) for k, job in jobs.items()}
        # The candidates are weighed given the known rewards, which screening cannot leave out.
        screened = {k: _UNSCREENED if jobs[k].problem.told_by_rewards else screen(coordinates[k]) for k in jobs}
        rough = np.nan_to_num([screened[k].rough for k in jobs], neginf=-1e12)
        likely_weight = dict(zip(jobs, softmax(rough), strict=True))
        for k in sorted(jobs, key=lambda k: -screened[k].rough):
            if any(screened[k].at_most < other.log_evidence - _NEGLIGIBLE for other in rivals_of(k)):
                found[k] = Candidate(members[k], NEGLIGIBLE, screened[k].rough)
            else:
                found[k] = sampled(k, _in_proportion(jobs[k], likely_weight[k]))
            bar.update()
        while too_brief := [k for k in jobs if _was_too_brief(found[k], rivals_of(k))]:
            k = too_brief[0]
            found[k] = sampled(k, jobs[k])
    candidates, job = [found[k] for k in range(len(members))], next(iter(jobs.values()))
    picks = pick(candidates, (job.plan.chains, job.plan.draws), int(job.seeds[2]))
    return Fit(Average.of(learner, candidates, picks))


def _posed(posing: Callable[[Learner], Problem], member: Learner) -> Problem | Candidate:
    try:
        return posing(member)
    except UnsupportedError as reason:
        return Candidate(member, UNSUPPORTED, np.nan, reason=str(reason))
    except RuledOutError as reason:
        return Candidate(member, RULED_OUT, reason=str(reason))


def _in_proportion(job: Job, weight: float) -> Job:
    draws = _LEAST_DRAWS if weight < _REMOTE else max(_LEAST_DRAWS, round(_MINOR * job.plan.draws))
    return job.with_fewer(draws) if weight <= _MINOR and draws < job.plan.draws else job


def _was_too_brief(candidate: Candidate, rivals: list[Candidate]) -> bool:
    if candidate.posterior is None or candidate.posterior.record.share == 1:
        return False
    is_doubtful = bool(candidate.trouble) or not candidate.standard_error <= _SURE_ENOUGH
    is_short = weights_of([candidate, *rivals])[0] > candidate.posterior.record.share
    return is_short or (is_doubtful and matters(candidate, rivals))
