"""Fits that are told only the policy. benchmarks/defaults.py has the long versions."""

import algorithms
import numpy as np
import oracles
import pandas as pd
import pymc as pm
import pytest
from misfits import MEANS
from monte_carlo import assert_agree
from priors import with_priors
from scipy import special, stats

import bayes_ilite as bi

THOMPSON, PHI = bi.Learner("thompson"), bi.Learner("phi")
QUIET = {"seed": 0, "progress": False}
LIGHT = {"draws": 300, "tune": 100, **QUIET}
ACTIONS = [0, 1, 2, 2, 1, 2, 0, 2, 2, 1, 2, 2, 2, 1, 2, 2, 2, 0, 2, 2]
PARTICLES = 200_000


def unstated_world(rng, arms):
    """As the docs have it: the variance, and then true means of which any two have a correlation of 0.5."""
    variance = 8 ** rng.standard_normal((PARTICLES, 1))
    shared, own = rng.standard_normal((PARTICLES, 1)), rng.standard_normal((PARTICLES, arms))
    return variance[:, 0], np.sqrt(variance / 2) * (shared + own)


def weighed_by_the_actions(prior_variance, truth, rng):
    """Under phi: the particles' weights, and their last means."""
    pulls, sums, log_weights = np.zeros(3), np.zeros(truth.shape), 0.0
    for arm in ACTIONS:
        precision = pulls + 1 / prior_variance
        means = sums / precision
        log_weights += np.log(oracles.lite_probabilities(special.ndtr, means, precision**-0.5)[:, arm] + 1e-300)
        pulls[arm] += 1
        sums[:, arm] += rng.normal(truth[:, arm])
    return special.softmax(log_weights), means


@pytest.fixture(scope="module")
def default_fit():
    return bi.fit(bi.ActionLog.from_actions(ACTIONS), PHI, draws=2000, **QUIET)


def test_the_default_posterior_is_an_importance_samplers(default_fit):
    rng, drawn = np.random.default_rng(0), default_fit.idata["posterior"]
    prior_variance, (world_variance, truth) = 0.4 * 4 ** rng.standard_normal((PARTICLES, 1)), unstated_world(rng, 3)
    weights, means = weighed_by_the_actions(prior_variance, truth, rng)
    assert default_fit.diagnose().ok
    assert_agree(np.log(drawn["prior_variance"].to_numpy()), np.log(prior_variance[:, 0]), weights)
    assert_agree(np.log(drawn["world_variance"].to_numpy()), np.log(world_variance), weights)
    assert_agree(drawn["final_gap"].sel(arm=0).to_numpy(), means[:, 2] - means[:, 0], weights)


def test_the_fit_says_what_it_inferred_and_keeps_the_learner_as_stated(default_fit, tmp_path):
    default_fit.save(tmp_path / "fit.nc")
    for fit in (default_fit, bi.load(tmp_path / "fit.nc")):
        assert fit.learner == PHI
        line = (
            "Not stated, and so inferred: prior_variance and world_variance. The unit of the gaps is set by noise_var"
        )
        assert line in fit.summary().text
        pd.testing.assert_frame_equal(fit.gaps(), default_fit.gaps())
        assert fit.parameters().table["parameter"].tolist() == ["prior_variance", "world_variance"]
    bi.write_report(default_fit, tmp_path / "report.html")
    assert "every pull that the learner made" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_unstated_priors_scale_with_the_noise(default_fit):
    scaled = bi.fit(default_fit.log, bi.Learner("phi", noise_variance=100), **QUIET).idata["posterior"]["final_gap"]
    reference = default_fit.idata["posterior"]["final_gap"].sel(arm=0).to_numpy()
    assert stats.ks_2samp(scaled.sel(arm=0).to_numpy().ravel()[::5] / 10, reference.ravel()[::5]).pvalue > 1e-3


def test_predictions_never_come_from_the_prior(default_fit):
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    with bi.build_model(default_fit.log, PHI):
        with pytest.raises(bi.InputError, match=r"from the prior.*to_idata\(\)"):
            pm.sample_posterior_predictive(default_fit.idata, **options)
        whole = default_fit.to_idata()["posterior"].isel(draw=slice(5))
        whole = whole.to_dataset() if hasattr(whole, "children") else whole
        predicted = pm.sample_posterior_predictive(whole, var_names=["gap"], **options)["posterior_predictive"]
    np.testing.assert_allclose(predicted["gap"], whole["gap"], atol=1e-5)


@pytest.mark.slow
def test_one_arms_variance_may_be_unknown(tmp_path):
    rng, learner = np.random.default_rng(0), with_priors("phi", prior_variance=[bi.Unknown(1, 4), 1, 2])
    bi.fit(bi.ActionLog.from_actions(ACTIONS), learner, draws=2000, **QUIET).save(tmp_path / "fit.nc")
    fit, variances = bi.load(tmp_path / "fit.nc"), [4, 1, 1] ** rng.standard_normal((PARTICLES, 3)) * [1, 1, 2]
    weights, means = weighed_by_the_actions(variances, rng.normal(0, np.sqrt(variances)), rng)
    drawn = fit.idata["posterior"]
    assert fit.diagnose().ok
    assert_agree(np.log(drawn["prior_variance"].sel(each_arm=0).to_numpy()), np.log(variances[:, 0]), weights)
    assert_agree(drawn["final_gap"].sel(arm=0).to_numpy(), means[:, 2] - means[:, 0], weights)
    np.testing.assert_allclose(drawn["prior_variance"].sel(each_arm=2), 2)
    assert (fit.learner, fit.parameters().table["arm"].tolist()) == (learner, [0])
    bi.write_report(fit, tmp_path / "report.html")


@pytest.mark.parametrize(("policy", "error"), [("phi", 1e-6), ("thompson", 1e-3), ("maillard", 1e-9)])
def test_exact_probabilities_are_inverted_directly_and_give_the_variances(policy, error):
    variances = {} if policy == "maillard" else {"prior_variance": [1, 4, 0.25, 2]}
    run = bi.simulate(bi.Learner(policy, **variances), MEANS, 200, seed=0)
    fit = bi.fit(run.log_with(probabilities=True), bi.Learner(policy), evidence="probabilities", seed=0)
    gaps, free = fit.gaps(), run.gaps()["round"] > 4
    assert fit.diagnose().ok
    np.testing.assert_allclose(gaps["mean"][free], run.gaps()["gap"][free], atol=error)
    assert gaps["sd"][free].max() < 1e-9
    for expected in variances.values():
        np.testing.assert_allclose(fit.idata["posterior"]["prior_variance"][0, 0], expected, rtol=10 * error)


def test_given_exact_gaps_the_world_is_an_importance_samplers():
    """Without a prior, the gaps are those of the sample means, and the last ones say all there is of the world."""
    run, rng = bi.simulate(bi.Learner("maillard"), [0, 0.5, 1], 12, seed=0), np.random.default_rng(0)
    fit = bi.fit(
        run.log_with(probabilities=True), bi.Learner("maillard"), evidence="probabilities", reference=0, seed=0
    )
    (variance, truth), contrasts = unstated_world(rng, 3), np.array([[1, -1, 0], [1, 0, -1]])
    noise = contrasts @ np.diag(1 / np.bincount(run.log.actions[:-1])) @ contrasts.T
    weights = special.softmax(stats.multivariate_normal(contrasts @ run.beliefs[-1], noise).logpdf(truth @ contrasts.T))
    drawn = fit.idata["posterior"]
    assert_agree(np.log(drawn["world_variance"].to_numpy()), np.log(variance), weights)
    assert_agree(drawn["true_gap"].sel(arm=1).to_numpy(), truth[:, 0] - truth[:, 1], weights)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_ilite.ReadingWarning")
@pytest.mark.parametrize(
    ("algorithm", "world", "learner"),
    [
        (algorithms.thompson(0.25), lambda rng: rng.standard_normal(3), THOMPSON),
        (algorithms.thompson(), lambda rng: 5 * rng.standard_normal(3), THOMPSON),
        (algorithms.beta_thompson, lambda rng: rng.uniform(0.85, 0.95, 3), bi.Learner("thompson", rewards="bernoulli")),
        (algorithms.ucb(), lambda rng: rng.uniform(0.2, 0.8, 3), bi.Learner("ucb", rewards="bernoulli")),
    ],
    ids=["a firm prior", "a wide world", "high rates", "UCB1"],
)
def test_intervals_cover_when_only_the_policy_is_stated(algorithm, world, learner):
    rng = np.random.default_rng(0)
    runs = [algorithms.play(algorithm, world(rng), 300, rng, learner.rewards == "bernoulli") for _ in range(30)]
    coverage = [
        algorithms.coverage(bi.fit(bi.ActionLog.from_actions(a, range(3)), learner, **LIGHT), m) for a, m in runs
    ]
    assert np.mean(coverage) + 2.5 * stats.sem(coverage) > 0.83


@pytest.mark.slow
def test_calibrate_plays_and_fits_under_the_same_unstated_priors():
    result = bi.calibrate(PHI, 3, 60, runs=60, **LIGHT)
    assert result.ok, result
    # Under a prior variance of 1 and a world like it, no gap would come near this.
    assert result.ranks["truth"].abs().max() > 7
