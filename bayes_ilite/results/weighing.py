"""What the choices say about the policy, as a table and in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_ilite.errors import joined_words
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import stated
from bayes_ilite.results.average import RULED_OUT, SAMPLED, UNSUPPORTED, Average, Candidate, weights_of
from bayes_ilite.results.diagnostics import attempts_made, less_freedom
from bayes_ilite.results.marginal import LogEvidence
from bayes_ilite.results.posterior import Posterior

_SURE, WORTH_NAMING, _DISMISSED = 0.9, 0.05, 0.001
# A candidate with less of the weight cannot move an interval's end by as much as Monte Carlo error does.
_MOVES_AN_END = 0.01
# Past this, a weight may be off by a factor of several.
_MOST_STANDARD_ERROR = 1.0


def candidate_table(candidates: Sequence[Candidate]) -> pd.DataFrame:
    converged = [not found.trouble if found.status == SAMPLED else None for found in candidates]
    columns = {
        "policy": [_policy(found.learner) for found in candidates],
        "learner": [found.learner for found in candidates],
        "weight": weights_of(candidates),
        "log_evidence": [float(found.log_evidence) for found in candidates],
        "log_evidence_se": [found.standard_error for found in candidates],
        "converged": pd.array(converged, dtype="boolean"),
        "status": [found.status for found in candidates],
    }
    return pd.DataFrame(columns)


def average_log_evidence(average: Average) -> LogEvidence:
    compared = [found for found in average.candidates if found.status != UNSUPPORTED]
    errors = np.nan_to_num([found.standard_error for found in average.candidates])
    value = logsumexp([found.log_evidence for found in compared if found.status == SAMPLED]) - np.log(len(compared))
    return LogEvidence.of(value, float(np.linalg.norm(average.weights * errors)))


def matters(candidate: Candidate, among: Sequence[Candidate], least: float = _MOVES_AN_END) -> bool:
    """Whether it could have this much of the weight, given its evidence's error."""
    raised = candidate._replace(log_evidence=candidate.log_evidence + 2 * np.nan_to_num(candidate.standard_error))
    return weights_of([raised, *(other for other in among if other is not candidate)])[0] >= least


def labels_of(learners: Sequence[Learner]) -> list[str]:
    """Each one's policy, numbered where several share it."""
    names = [*map(_name, learners)]
    return [name + f" {names[: k + 1].count(name)}" * (names.count(name) > 1) for k, name in enumerate(names)]


def _name(learner: Learner) -> str:
    explores = _only_shows_the_leader(learner) and "lapse" in stated(learner)
    return "epsilon-greedy" if explores and learner.lapse_half_life is None else _policy(learner)


def _policy(learner: Learner) -> str:
    fades = _only_shows_the_leader(learner) and learner.lapse_half_life is not None
    return "fading " * fades + learner.parts.policy.name


def doubts(average: Average) -> list[str]:
    """Why the weights, or the draws of a candidate that matters, cannot be relied on."""
    labelled = zip(labels_of([found.learner for found in average.candidates]), average.candidates, strict=True)
    serious = {name: found for name, found in labelled if matters(found, average.candidates)}
    lines = [
        f"The candidate {name} did not converge. {found.trouble}" for name, found in serious.items() if found.trouble
    ]
    serious = {name: found for name, found in serious.items() if matters(found, average.candidates, WORTH_NAMING)}
    error = max(found.standard_error for found in serious.values())
    if len(serious) > 1 and error > _MOST_STANDARD_ERROR:
        lines.append(
            f"The weights of {joined_words(list(serious))} are unsure: a log evidence has a standard error of "
            f"{error:.1f}. Refit with more draws.{less_freedom(average.learner)}"
        )
    return [*lines, *average.record.cautions]


def convergence(average: Average) -> list[str]:
    """What is left to say of the candidates' own verdicts, if there are no `doubts`."""
    labelled = dict(zip(labels_of([found.learner for found in average.candidates]), average.candidates, strict=True))
    lines = ["The sampler converged for every candidate that was sampled."]
    if stuck := [name for name, found in labelled.items() if found.trouble]:
        lines = [
            f"The sampler converged for every candidate that could have {_MOVES_AN_END:.0%} of the weight. "
            f"It did not for {joined_words(stuck)}."
        ]
    retried = (
        (name, found.posterior.record) for name, found in labelled.items() if found.posterior and not found.trouble
    )
    return lines + [f"For {name}: {line}" for name, record in retried for line in attempts_made(record)]


def policy_sentences(posterior: Posterior) -> list[str]:
    if isinstance(posterior, Average):
        learners, weights = [found.learner for found in posterior.candidates], posterior.weights
        lines = _verdict(posterior.candidates, labels_of(learners), weights)
    elif posterior.record.predicts:
        learners, weights = [posterior.learner], np.ones(1)
        lines = [
            f"These intervals assume the policy {posterior.learner.parts.policy.name}; "
            "to drop that, fit Learner('unknown') (--policy unknown)."
        ]
    else:
        return []
    for label, learner, weight in zip(labels_of(learners), learners, weights, strict=True):
        if _only_shows_the_leader(learner) and weight >= WORTH_NAMING and not posterior.all_known:
            leader = f"Under {label} the choices show little more than which arm led"
            return [*lines, f"{leader}, so the sizes of the gaps rest mainly on the prior for the true means."]
    return lines


def _only_shows_the_leader(learner: Learner) -> bool:
    policy = learner.parts.policy
    return isinstance(policy, HardMaximum) and not policy.is_optimistic(stated(learner))


def _verdict(candidates: Sequence[Candidate], labels: list[str], weights: np.ndarray) -> list[str]:
    order = np.argsort(-weights, kind="stable")
    likely = [k for k in order if weights[k] >= WORTH_NAMING] or order[:1].tolist()
    named = joined_words([f"{labels[k]} (weight {weights[k]:.2f})" for k in likely])
    families = np.array([found.learner.parts.policy.family for found in candidates])
    family = families[order[0]]
    if weights[order[0]] >= _SURE or len(likely) == 1:
        first = f"The choices point to {named}"
    elif family and weights[families == family].sum() >= _SURE:
        first = f"The choices fit {family}, but cannot tell which: {named}"
    else:
        first = f"The choices cannot decide between {named}"
    weighed = [found.status not in (RULED_OUT, UNSUPPORTED) for found in candidates]
    dismissed = [labels[k] for k in range(len(labels)) if weighed[k] and weights[k] < _DISMISSED]
    lines = [f"{first}." + (f" They rule out {joined_words(dismissed)}." if dismissed else "")]
    for reason in dict.fromkeys(found.reason for found in candidates if found.reason):
        left_out = [label for label, found in zip(labels, candidates, strict=True) if found.reason == reason]
        lines.append(f"Not fitted: {joined_words(left_out)}, since {reason}.")
    return [*lines, "The intervals allow for these candidates, and for no others."]
