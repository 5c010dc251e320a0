"""Comparing two sets of draws."""

import numpy as np
from scipy import stats

from bayes_ilite.results.arviz_compat import arviz


def effective_size(values):
    return float(arviz().ess(np.asarray(values), method="mean"))


def assert_agree(draws, particles, weights):
    """Means and variances within four Monte Carlo standard errors of the two methods together."""
    centre = weights @ particles
    for ours, theirs in ((draws, particles), ((draws - centre) ** 2, (particles - centre) ** 2)):
        expected = weights @ theirs
        error = np.sqrt(ours.var() / effective_size(ours) + np.sum(weights**2 * (theirs - expected) ** 2))
        assert abs(ours.mean() - expected) <= 4 * error


def assert_same_posterior(draws, others):
    """The same, for two samplers' (chain, draw) arrays."""
    draws, others = np.asarray(draws), np.asarray(others)
    centre = others.mean()
    for ours, theirs in ((draws, others), ((draws - centre) ** 2, (others - centre) ** 2)):
        error = np.sqrt(ours.var() / effective_size(ours) + theirs.var() / effective_size(theirs))
        assert abs(ours.mean() - theirs.mean()) <= 4 * error


def assert_errors_match_the_sds(squared_scores):
    """One mean of ((estimate − truth) / sd)² for each independent run. Too wide a posterior fails, as does too narrow.

    Each is at most as variable as a χ² with one degree of freedom, which bounds their average from both sides.
    """
    low, high = np.array(stats.chi2.interval(0.999, len(squared_scores))) / len(squared_scores)
    assert low < np.mean(squared_scores) < high
