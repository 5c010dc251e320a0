"""Learners that forget or repeat themselves, and rewards that are partly known. benchmarks/forgetting.py has more."""

from dataclasses import replace

import numpy as np
import pandas as pd
import people
import pymc as pm
import pytest
from monte_carlo import assert_agree, assert_errors_match_the_sds, assert_same_posterior, effective_size
from priors import with_priors
from scipy import special, stats

import bayes_ilite as bi
from bayes_ilite.model.laplace import Laplace
from bayes_ilite.model.problem import pose

DRIFT, PARTICLES = 0.05, 400_000
Q_LEARNER = with_priors(
    "softmax",
    learning_rate=bi.Unknown(0.3, 3),
    temperature=bi.Unknown(0.5, 2),
    stickiness=bi.Unknown(0, sd=1),
    world_drift=DRIFT,
)
QUIET = {"seed": 0, "progress": False}


def q_parameters(standard):
    """As Q_LEARNER's priors have them."""
    return special.expit(special.logit(0.3) + np.log(3) * standard[0]), 0.5 * 2 ** standard[1], standard[2]


def q_log(rounds, share):
    rng = np.random.default_rng(0)
    actions, rewards, _ = people.play_q_learner(people.drifting(rng, 3, rounds, DRIFT), rng, 0.4, 0.6, 0.7)
    return bi.ActionLog.from_actions(actions, arms=range(3), rewards=people.hide(rewards, share, rng))


def assert_matches(fit, log_weights, expected, log_normaliser=0.0):
    """`expected` holds the oracle's particles for some of the posterior's variables, and for the last gap."""
    weights, posterior = special.softmax(log_weights), fit.idata["posterior"]
    assert fit.diagnose().ok
    for name, particles in expected.items():
        draws = fit.gap_draws(fit.log.n_rounds, reference=0)[:, :, 0, 1] if name == "gap" else posterior[name]
        assert_agree(draws.to_numpy(), particles, weights)
    evidence, exact = fit.log_evidence(), special.logsumexp(log_weights) - np.log(len(weights)) - log_normaliser
    assert abs(evidence - exact) < 4 * np.sqrt(evidence.standard_error**2 + weights @ weights)


@pytest.fixture(scope="module")
def all_known():
    return bi.fit(q_log(150, 1), Q_LEARNER, use_rewards=True, **QUIET)


@pytest.fixture(scope="module")
def half_known():
    return bi.fit(q_log(16, 0.5), Q_LEARNER, use_rewards=True, **QUIET)


def test_with_all_rewards_known_the_posterior_is_the_grids(all_known):
    log, axis = all_known.log, np.linspace(-4.5, 4.5, 46)
    standard = np.reshape(np.meshgrid(axis, axis, axis), (3, -1))
    grid = q_parameters(standard)
    density = people.q_log_likelihood(log.actions, log.rewards, 3, *grid)[0] + stats.norm.logpdf(standard).sum(axis=0)
    weights = special.softmax(density)
    for name, values in zip(("learning_rate", "temperature", "stickiness"), grid, strict=True):
        draws, mean = all_known.idata["posterior"][name].to_numpy(), weights @ values
        for ours, exact in ((draws, mean), ((draws - mean) ** 2, weights @ (values - mean) ** 2)):
            assert abs(ours.mean() - exact) < 4 * ours.std() / np.sqrt(effective_size(ours))
    evidence = all_known.log_evidence()
    assert abs(evidence - special.logsumexp(density) - 3 * np.log(axis[1] - axis[0])) < 4 * evidence.standard_error
    assert "innovation" not in all_known.to_idata()["posterior"]


@pytest.mark.slow
@pytest.mark.parametrize("uses_the_world", [False, True])
def test_a_users_prior_gives_the_same_answer_whether_or_not_the_true_means_are_sampled(all_known, uses_the_world):
    with pm.Model() as model:
        temperature = pm.LogNormal("own", np.log(0.5), np.log(2))
        bi.build_model(all_known.log, replace(Q_LEARNER, temperature=temperature), use_rewards=True)
        if uses_the_world:
            pm.Deterministic("last_arm", model["world"][0, -1])
    fit = bi.sample(model, **QUIET)
    drawn = fit.idata["posterior"]
    assert_same_posterior(drawn["own"], all_known.idata["posterior"]["temperature"])
    built, own = all_known.log_evidence(), fit.log_evidence()
    assert abs(built - own) < 4 * np.hypot(built.standard_error, own.standard_error)
    if uses_the_world:
        normals = np.random.default_rng(0).standard_normal(PARTICLES)
        assert_agree(drawn["last_arm"].to_numpy(), normals, np.full(PARTICLES, 1 / PARTICLES))


def test_with_half_of_them_it_is_an_importance_samplers(half_known):
    log, rng = half_known.log, np.random.default_rng(1)
    rewards = people.rewards_given(log.actions, log.rewards, DRIFT, rng, PARTICLES)[0]
    drawn = q_parameters(rng.standard_normal((3, PARTICLES)))
    log_weights = people.q_log_likelihood(log.actions, rewards, 3, *drawn)[0]
    last = people.q_log_likelihood(log.actions[:-1], rewards[:-1], 3, *drawn)[1]
    expected = dict(zip(("learning_rate", "temperature", "stickiness"), drawn, strict=True))
    assert_matches(half_known, log_weights, expected | {"gap": last[0] - last[1]})


@pytest.mark.slow
def test_known_rewards_inform_an_unknown_drift_and_the_evidence_is_given_them():
    rng = np.random.default_rng(0)
    actions, rewards, _ = people.play_thompson(people.drifting(rng, 2, 24, 0.5), rng, discount=0.7)
    seen = people.hide(rewards, 0.6, rng)
    learner = with_priors("thompson", discount=bi.Unknown(0.8, 3), world_drift=bi.Unknown(0.1, 4))
    fit = bi.fit(bi.ActionLog.from_actions(actions, rewards=seen), learner, use_rewards=True, **QUIET)
    drifts, each = 0.1 * 4 ** stats.norm.ppf((np.arange(1000) + 0.5) / 1000), PARTICLES // 1000
    drawn, of_known = zip(*(people.rewards_given(actions, seen, drift, rng, each) for drift in drifts), strict=True)
    discount = special.expit(special.logit(0.8) + np.log(3) * rng.standard_normal(PARTICLES))
    of_choices, means = people.two_arm_thompson_log_likelihood(actions, np.hstack(drawn), discount)
    expected = {"discount": discount, "world_drift": drifts.repeat(each), "gap": means[0] - means[1]}
    normaliser = special.logsumexp(of_known) - np.log(len(drifts))
    assert_matches(fit, of_choices + np.repeat(of_known, each), expected, normaliser)


def test_stickiness_alone_keeps_the_cells_and_matches_an_importance_sampler():
    rng, learner = np.random.default_rng(0), with_priors("thompson", stickiness=bi.Unknown(0, sd=1))
    actions = people.play_thompson(people.drifting(rng, 2, 20, 0) / 3, rng, stickiness=0.8)[0]
    fit = bi.fit(bi.ActionLog.from_actions(actions), learner, resolution=0, **QUIET)
    rewards = people.rewards_given(actions, np.full(20, np.nan), 0, rng, PARTICLES)[0]
    stickiness = rng.standard_normal(PARTICLES)
    log_weights, means = people.two_arm_thompson_log_likelihood(actions, rewards, 1, stickiness)
    assert_matches(fit, log_weights, {"stickiness": stickiness, "gap": means[0] - means[1]})

    long = bi.simulate(replace(learner, stickiness=0.8), [0, 0.05, 0.1], 3000, seed=0).log
    sticky, plain = (bi.build_model(long, x).coords for x in (learner, with_priors("thompson")))
    assert len(sticky["slot"]) == len(plain["slot"])
    assert len(sticky["epoch"]) <= 3 * len(plain["epoch"])
    fit = bi.fit(long, learner, draws=100, **QUIET)
    scores, shares = fit.idata["log_likelihood"]["actions"].mean(("chain", "draw")), fit.shares()
    assert np.corrcoef(np.exp(scores), fit.regressors()["probability"])[0, 1] > 0.98
    assert (shares["observed"] * shares["choices"]).groupby(shares["arm"]).sum().round().tolist() == [*long.pulls()[0]]


def test_the_true_means_given_all_rewards_are_the_kalman_filters(all_known):
    log, mean, variance = all_known.log, np.zeros(3), np.ones(3) - DRIFT
    for arm, reward in zip(log.actions, log.rewards, strict=True):
        variance += DRIFT
        gain = variance[arm] / (variance[arm] + 1)
        mean[arm], variance[arm] = mean[arm] + gain * (reward - mean[arm]), (1 - gain) * variance[arm]
    found, sd = all_known.true_gaps(reference=0)[1:], np.sqrt(variance[0] + variance[1:])
    assert (abs(found["mean"] - (mean[0] - mean[1:])) < 4 * sd / np.sqrt(1000)).all()
    assert (abs(found["sd"] / sd - 1) < 4 / np.sqrt(2 * 1000)).all()


def test_the_whitening_has_the_posteriors_curvature():
    """Softmax's information does not depend on the choice, so here Laplace's approximation is exact at its point."""
    learner = with_priors("softmax", learning_rate=0.3, discount=0.9, temperature=0.3, world_drift=DRIFT, delay=2)
    problem = pose(q_log(40, 0.5), learner, None, None, None, True)
    laplace, x = Laplace(problem, problem.parts, problem.evidence), np.zeros(problem.n_slots)
    root = laplace.linearise({}, x).root
    for white in np.random.default_rng(0).standard_normal((5, problem.n_slots)):
        along = [laplace.log_density({}, x + step * laplace.unwhiten(root, white)).sum() for step in (-1e-3, 0, 1e-3)]
        assert np.dot(along, [-1e6, 2e6, -1e6]) == pytest.approx(white @ white, rel=1e-2)


@pytest.mark.slow
def test_some_batches_sums_of_successes_narrow_the_gaps():
    learner, design = bi.Learner("thompson", rewards="bernoulli", base_rate=0.05, world_variance=0.02), [1000] * 8
    run = bi.simulate(learner, arms=3, batch_size=design, counts=True, episodes=24, seed=0)
    log = replace(run.log, rewards=people.hide(run.rewards, 0.5, np.random.default_rng(0)))
    blind, told = (
        bi.fit(log, learner, use_rewards=use, draws=300, tune=100, **QUIET).gaps().assign(truth=run.gaps()["gap"])
        for use in (False, True)
    )
    assert told["sd"].mean() < blind["sd"].mean()
    told = told.query("sd > 1e-9")
    assert_errors_match_the_sds((((told["mean"] - told["truth"]) / told["sd"]) ** 2).groupby(told["episode"]).mean())


def test_with_fixed_numbers_and_every_reward_the_fit_is_the_replay():
    learner = with_priors("softmax", learning_rate=0.4, temperature=0.6, stickiness=0.7, world_drift=DRIFT)
    log = q_log(60, 1)
    fit, run = bi.fit(log, learner, use_rewards=True, **QUIET), bi.replay(log, learner)
    pd.testing.assert_frame_equal(fit.regressors(), run.regressors())
    exact = people.q_log_likelihood(log.actions, log.rewards, 3, 0.4, 0.6, 0.7)[0]
    assert fit.log_evidence() == pytest.approx(exact)
    assert fit.idata["log_likelihood"]["actions"][0, 0].sum() == pytest.approx(exact)

    scaled = replace(log, rewards=10 * log.rewards)
    for wrong, remedy in ((scaled, "noise_variance near"), (replace(log, rewards=log.rewards + 50), "prior_mean")):
        with pytest.warns(bi.ReadingWarning, match=remedy):
            bi.fit(wrong, learner, use_rewards=True, **QUIET)


def test_regressors_follow_the_posterior_and_leave_hidden_prediction_errors_empty(half_known):
    log, found, gaps = half_known.log, half_known.regressors(0.8), half_known.gaps(0.8)
    chosen = gaps.iloc[3 * np.arange(log.n_rounds) + log.actions]
    np.testing.assert_allclose(found[["gap", "gap_lower", "gap_upper"]], chosen[["mean", "lower", "upper"]])
    np.testing.assert_allclose(found["prediction_error"], log.rewards - found["belief"])
    chances = np.exp(half_known.idata["log_likelihood"]["actions"]).mean(("chain", "draw"))
    np.testing.assert_allclose(found["probability"], chances, atol=1e-6)
    assert found["sd"].isna().all()
    with pytest.raises(bi.InputError, match="learning_rate has no sd"):
        half_known.own_probability()


def test_such_a_fit_is_saved_reported_and_read_from_pymcs_draws(half_known, tmp_path):
    half_known.save(tmp_path / "fit.nc")
    loaded = bi.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.regressors(), half_known.regressors())
    assert repr(loaded) == repr(half_known)
    bi.write_report(loaded, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "learning rate" in page
    assert "never forgets" not in page

    whole = half_known.to_idata()
    again = bi.fit_from_idata(whole, half_known.log, Q_LEARNER, use_rewards=True)
    pd.testing.assert_frame_equal(again.gaps(), half_known.gaps())
    with pytest.raises(bi.InputError, match="use_rewards"):
        bi.fit_from_idata(whole, half_known.log, Q_LEARNER)
    model, draw = bi.build_model(half_known.log, Q_LEARNER, use_rewards=True), whole["posterior"].isel(chain=0, draw=0)
    fixed = pm.do(model, {name: draw[name].to_numpy().astype(float) for name in ("unknown", "hidden_rewards")})
    np.testing.assert_allclose(fixed["gap"].eval(mode="FAST_COMPILE"), draw["gap"], atol=1e-5)


@pytest.mark.slow
def test_learners_of_different_grain_are_weighed_on_the_same_choices(all_known):
    rivals = [with_priors("thompson"), Q_LEARNER]
    fit = bi.fit(all_known.log, rivals, use_rewards=True, **QUIET)
    table, alone = fit.candidates(), all_known.log_evidence()
    run = bi.replay(all_known.log, rivals[0])
    assert table["log_evidence"][0] == pytest.approx(np.log(run.regressors()["probability"]).sum(), abs=0.01)
    assert abs(table["log_evidence"][1] - alone) < 4 * np.hypot(table["log_evidence_se"][1], alone.standard_error)
    assert fit.regressors()["belief"].notna().all()


@pytest.mark.slow
def test_an_optimist_is_told_from_its_world():
    actual = with_priors("softmax", learning_rate=0.5, temperature=0.3, prior_mean=1.5, world_mean=0)
    run = bi.simulate(actual, arms=4, rounds=12, episodes=60, seed=0)
    stated = replace(actual, prior_mean=bi.Unknown(0, sd=1), world_mean=None)
    drawn = bi.fit(run.log_with(rewards=True), stated, use_rewards=True, **QUIET).idata["posterior"]
    for values, truth in ((drawn["prior_mean"].mean("each_arm"), 1.5), (drawn["world_mean"], 0)):
        assert abs(values.mean() - truth) < 3 * values.std() < 0.6


@pytest.mark.parametrize(
    ("plays", "field"),
    [
        (lambda rng: people.play_thompson(people.drifting(rng, 4, 600, 0) / 10, rng, stickiness=2), "stickiness"),
        (lambda rng: people.play_thompson(people.swapping(rng, 4, 600), rng, discount=0.97), "discount"),
    ],
)
@pytest.mark.filterwarnings("ignore::bayes_ilite.ReadingWarning", "ignore::bayes_ilite.ConvergenceWarning")
def test_a_failed_check_names_the_field_that_answers_it(plays, field):
    """Among arms that are nearly alike, forgetting leaves too little trace to fail every check."""
    logs = [bi.ActionLog.from_actions(plays(np.random.default_rng(seed))[0], arms=range(4)) for seed in range(5)]
    verdicts = [bi.fit(log, with_priors("phi"), draws=300, **QUIET).check() for log in logs]
    failed = [verdict.text for verdict in verdicts if verdict.table["flagged"].any()]
    assert len(failed) > len(logs) / 2
    assert all(field in text for text in failed)


def test_what_cannot_be_fitted_is_refused_by_name():
    log, sticky = q_log(20, 1), with_priors("phi", stickiness=1)
    batched = bi.ActionLog.from_actions(log.actions, batch_size=5)
    for given, learner, options, cause in [
        (batched, sticky, {}, "stickiness cannot go with batches"),
        (log, sticky, {"evidence": "probabilities"}, "stickiness with evidence"),
        (log, with_priors("phi", discount=0.9, prior_covariance=np.eye(3)), {}, "prior_covariance together with"),
        (batched, with_priors("phi"), {"use_rewards": True}, "needs the rewards"),
        (log, with_priors("phi", rewards="bernoulli"), {"use_rewards": True}, "round 2.*not a number of successes"),
        (bi.ActionLog.from_actions([0, 1], rewards=["1", "x"]), sticky, {"use_rewards": True}, "round 2.*not a number"),
        (bi.ActionLog.from_actions(np.arange(20_001) % 2), Q_LEARNER, {}, "limit of 20,000"),
    ]:
        with pytest.raises(bi.InputError, match=cause):
            bi.fit(given, learner, **options)
    with pytest.raises(bi.InputError, match="does not cover stickiness"):
        bi.ilite(log, sticky)
