"""A candidate's log evidence before any sampling: a rough value, and the most that it could be."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.hierarchy import LOG_SPREAD_SD
from bayes_ilite.model.bending import log_marginal
from bayes_ilite.model.gathering import choices_in
from bayes_ilite.model.laplace import Laplace
from bayes_ilite.model.precondition import Coordinates
from bayes_ilite.model.problem import Problem
from bayes_ilite.results.marginal import orders_as_written, rescaling

# How far Laplace's method may fall short, for each arm of each episode.
_SHORTFALL, _SHORTFALL_AT_A_WALL = 0.75, 3.5


class Screened(NamedTuple):
    rough: float
    at_most: float


def screen(coordinates: Coordinates) -> Screened:
    """Where known rewards tell of an Unknown, this is the evidence of the choices and those rewards together."""
    problem, parts = coordinates.problem, coordinates.problem.learner.parts
    if problem.evidence.updates:
        at_most = _with_the_best_leaders(problem)
        # Before the fact, each arm was about as likely to lead.
        return Screened(at_most - len(problem.evidence.updates.epoch) * np.log(problem.log.n_arms), at_most)
    rough, is_hard = _by_laplace(coordinates), isinstance(parts.policy, HardMaximum)
    shortfall = _SHORTFALL_AT_A_WALL if is_hard else _SHORTFALL
    at_most = rough + shortfall * problem.epochs.n_world
    # Laplace's method falls further short with every change of leader.
    if isinstance(parts.policy, HardMaximum) and not parts.policy.is_optimistic(problem.known):
        at_most = max(at_most, _with_the_best_leaders(problem))
    return Screened(rough, at_most)


def _with_the_best_leaders(problem: Problem) -> float:
    """The likelihood if each epoch's or update's most chosen arm led, at the lapse that suits each episode best."""
    updates, arms, episode = problem.evidence.updates, problem.log.n_arms, problem.epochs.epoch_episode
    counts, total = problem.evidence.observed, orders_as_written(problem)
    if updates:
        tied, counts = updates.counts[updates.blind], updates.counts[~updates.blind]
        episode, total = (
            episode[updates.epoch[~updates.blind]],
            total + xlogy(tied, tied / tied.sum(axis=1)[:, None]).sum(),
        )
    led, size = (np.bincount(episode, sums) for sums in (counts.max(axis=1), counts.sum(axis=1)))
    share = led / np.maximum(size, 1)
    return float(total + np.sum(xlogy(led, share) + xlogy(size - led, (1 - share) / (arms - 1))))


def _by_laplace(coordinates: Coordinates) -> float:
    """Where the whitening has a gentler policy, the greater of the two policies' values."""
    problem, anchor, here = coordinates.problem, coordinates.anchor, coordinates.here
    parameters = coordinates.prior.parameters(coordinates.prior.median if anchor is None else anchor.points)
    plain = choices_in(problem.epochs, problem.log, problem.learner)
    both = coordinates.laplace.parts, problem.learner.parts
    policies = (replace(problem.learner.parts, policy=parts.policy) for parts in both)
    with np.errstate(all="ignore"):
        total = max(log_marginal(Laplace(problem, parts, plain), parameters, here).sum() for parts in policies)
    if anchor is not None:
        belief = anchor.belief
        normals = np.concatenate([belief.centre, belief.deviation.ravel(), np.log(anchor.spread) / LOG_SPREAD_SD])
        narrowing = np.linalg.slogdet(belief.shared_covariance)[1] + np.linalg.slogdet(belief.given_u)[1].sum()
        total += (narrowing - normals @ normals) / 2
    return float(total + rescaling(problem, plain))
