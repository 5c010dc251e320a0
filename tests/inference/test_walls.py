"""Arms that a log of batches has dropped."""

import numpy as np
import oracles
import pandas as pd
import pytest
from monte_carlo import assert_agree
from priors import with_priors
from scipy import special, stats

import bayes_ilite as bi
from bayes_ilite.model.precondition import Coordinates
from bayes_ilite.model.problem import pose

PHI = with_priors("phi")


def test_the_posterior_and_the_evidence_match_an_importance_sampler():
    counts = np.array([[50, 50, 50, 50], [0, 0, 12, 1988]])
    fit = bi.fit(bi.ActionLog.from_counts(pd.DataFrame(counts)), PHI, seed=0, draws=4000, progress=False)
    # The beliefs' means after 50 rewards, from their prior. Those with another leader have no weight.
    size = 2_000_000
    means = np.random.default_rng(0).normal(0, np.sqrt(50 / 51), (size, 4))
    means = means[(means.argsort(axis=1)[:, 2:] == [2, 3]).all(axis=1)]
    q = oracles.lite_probabilities(special.ndtr, means, np.full(means.shape, 51**-0.5))
    likelihood = stats.multinomial.pmf(counts[0], 200, [0.25] * 4) * np.exp(
        special.xlogy(counts[1], q).sum(axis=1) + np.log(special.comb(2000, 12))
    )
    weights = likelihood / likelihood.sum()
    assert 1 / np.sum(weights**2) > 2000
    for arm in range(3):
        assert_agree(fit.gap_draws([2]).to_numpy()[:, :, 0, arm], means[:, 3] - means[:, arm], weights)
    error = np.sqrt(fit.log_evidence().standard_error ** 2 + np.sum(weights**2))
    assert fit.log_evidence() == pytest.approx(np.log(likelihood.sum() / size), abs=4 * error)


def test_many_dropped_arms_take_few_steps():
    """In straight coordinates this takes over 100 a draw."""
    log = bi.simulate(PHI, np.linspace(0, 1, 40), batch_size=[5000] * 10, counts=True, seed=0).log
    fit = bi.fit(log, PHI, seed=0, progress=False)
    assert fit.diagnose().ok
    assert fit.posterior.record.attempts == 1
    assert fit.posterior.statistics["n_steps"].mean() < 20


def test_arms_that_all_lost_to_one_leader_keep_their_whole_spread():
    """The walls are so steep here that the means are just normals of which the first is the greatest."""
    log = bi.ActionLog.from_counts(pd.DataFrame([[200_000] * 4, [800_000, 0, 0, 0]]))
    fit = bi.fit(log, PHI, seed=0, progress=False)
    assert fit.diagnose().ok
    means = np.random.default_rng(0).standard_normal((400_000, 4))
    # The leader is ahead by about 9 σ or more, as Φ(−4.5) of the batch is a few pulls.
    means = means[means[:, 0] > means[:, 1:].max(axis=1) + 9 / np.sqrt(200_000)]
    for arm in (1, 2, 3):
        even = np.full(len(means), 1 / len(means))
        assert_agree(fit.gap_draws([2]).to_numpy()[:, :, 0, arm], means[:, 0] - means[:, arm], even)


def test_the_sampler_starts_near_the_mode_where_no_warp_suits():
    """A lapse alone can expect one pull, and under exploration sampling a silent arm sways the others' shares."""
    lapsing = bi.ActionLog.from_counts(pd.DataFrame([[10_000, 10_000], [0, 20_000]])), with_priors("phi", lapse=1e-4)
    explorer = with_priors("exploration")
    runs = [bi.simulate(explorer, None, arms=4, batch_size=[20_000] * 8, counts=True, seed=seed) for seed in range(10)]
    for log, learner in [lapsing, *((run.log, explorer) for run in runs)]:
        found = Coordinates(pose(log, learner, None, None, None, False), {})
        middle = found.frame.place(np.zeros(found.problem.n_slots), None)
        assert found.laplace.log_density({}, middle) > found.laplace.log_density({}, found.here.x) - 7
