"""A user's own priors, regressions and likelihoods."""

import numpy as np
import oracles
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from monte_carlo import assert_agree, assert_same_posterior
from priors import with_priors

import bayes_ilite as bi
from bayes_ilite.results.arviz_compat import arviz, inference_data

PHI = with_priors("phi")
QUIET = {"seed": 0, "progress": False}
ACTIONS = [0, 1, 2, 2, 1, 2, 0, 2, 2, 1, 2, 2, 2, 1, 2, 2, 2, 0, 2, 2]
SHORT = bi.ActionLog.from_actions(ACTIONS)


def people(lapses, episodes=15, rounds=40):
    runs = [
        bi.simulate(with_priors("thompson", lapse=lapse), None, rounds, arms=2, episodes=episodes, seed=s)
        for s, lapse in enumerate(lapses)
    ]
    return bi.ActionLog.from_frame(
        pd.concat([run.log.to_frame().assign(subject=f"s{s}") for s, run in enumerate(runs)])
    )


@pytest.fixture(scope="module")
def own_prior():
    with pm.Model() as model:
        variance = pm.Gamma("variance", 2, 2)
        pm.Deterministic("sd", pm.math.sqrt(variance))
        bi.build_model(SHORT, with_priors("phi", prior_variance=variance))
    return bi.sample(model, draws=4000, **QUIET)


@pytest.fixture(scope="module")
def own_likelihood():
    with pm.Model() as model:
        beliefs = bi.add_beliefs(SHORT, PHI)
        pm.Categorical("choice", logit_p=pm.Gamma("sharpness", 4, 2) * beliefs.mean, observed=ACTIONS)
    return model, bi.sample(model, **QUIET)


def test_an_own_prior_matches_an_importance_sampler(own_prior):
    drawn = {}

    def draw(rng, particles):
        drawn["prior_variance"] = rng.gamma(2, 1 / 2, (particles, 1))
        return drawn

    means, _, weights = oracles.importance_sample("phi", ACTIONS, np.random.default_rng(0), draw=draw)
    assert_agree(own_prior.idata.posterior["variance"].to_numpy(), drawn["prior_variance"][:, 0], weights)
    assert_agree(
        own_prior.idata.posterior["final_gap"].sel(arm=0).to_numpy(), means[-1, :, 2] - means[-1, :, 0], weights
    )


def test_own_variables_are_kept_diagnosed_shown_and_saved(own_prior, tmp_path):
    own_prior.save(tmp_path / "fit.nc")
    for fit in (own_prior, bi.load(tmp_path / "fit.nc")):
        assert fit.diagnose().table["variable"].tolist() == ["gap", "final_gap", "true_gap", "variance", "sd"]
        xr.testing.assert_equal(fit.idata.posterior["sd"], own_prior.idata.posterior["sd"])
        pd.testing.assert_frame_equal(fit.gaps(), own_prior.gaps())
        assert "prior_variance=variance" in repr(fit)
        assert fit.idata.prior["variance"].mean() == pytest.approx(1, abs=4 * np.sqrt(0.5 / 500))
        assert fit.parameters().table["parameter"].tolist() == ["prior_variance"]
        assert fit.check().ok
        assert "no real-time view" in bi.compare(fit, progress=False).text
        bi.write_report(fit, tmp_path / "report.html")
    with pytest.raises(bi.InputError, match="build that model again"), pm.Model():
        bi.build_model(SHORT, fit.learner)


def test_a_regression_over_subjects_is_recovered():
    dose = np.linspace(-1, 1, 6)
    log = people(1 / (1 + np.exp(1.5 - 1.5 * dose)))
    with pm.Model(coords={"subject": log.episodes["subject"].unique()}) as model:
        lapse = pm.math.invlogit(pm.Normal("intercept", -1, 2) + pm.Normal("slope", 0, 2) * dose)
        bi.build_model(log, with_priors("thompson", lapse=lapse))
    fit = bi.sample(model, draws=500, **QUIET)
    for name, truth in (("intercept", -1.5), ("slope", 1.5)):
        draws = fit.idata.posterior[name]
        assert abs(draws.mean() - truth) < 3.5 * draws.std() < 1.2
    assert fit.parameters().table["subject"].tolist() == [f"s{s}" for s in range(6)]


def test_a_value_for_each_episode_reaches_that_episode():
    """The beliefs scale with the noise and the prior, so the first episode's gaps must be a tenth of the second's."""
    log = bi.ActionLog.from_frame(pd.DataFrame({"episode": np.repeat([1, 2], 20), "arm": ACTIONS * 2}))
    with pm.Model() as model:
        variance = pm.LogNormal("variance", np.log([1, 100]), 0.01)
        bi.build_model(log, with_priors("phi", prior_variance=variance, noise_variance=variance))
    fit = bi.sample(model, **QUIET)
    first, second = (fit.gap_draws([20], episode=episode).sel(arm=0, round=20) for episode in (1, 2))
    assert_same_posterior(first, second / 10)
    assert_same_posterior(first, bi.fit(SHORT, PHI, **QUIET).gap_draws([20]).sel(arm=0, round=20))


@pytest.mark.parametrize(
    ("name", "value", "others"),
    [
        ("prior_mean", [0.0, 0.5, -0.5], {}),
        ("power", 0.7, {}),
        ("floor", 0.1, {}),
        ("temperature", 1.5, {}),
        ("world_variance", 2.0, {}),
        ("prior_covariance", np.eye(3) + 0.5, {}),
        ("prior_successes", [1.0, 2.0, 3.0], {"rewards": "bernoulli", "base_rate": 0.3, "world_variance": 0.1}),
        ("base_rate", 0.3, {"rewards": "bernoulli", "world_variance": 0.1}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_number_may_be_a_variable(name, value, others):
    """Where the variable takes the number's value, the choices have the same likelihood."""
    with pm.Model() as model:
        bi.build_model(
            SHORT, with_priors("phi", **others, **{name: pm.Beta("factor", 50, 50) * 2 * np.array(value)}), resolution=0
        )
    fixed = bi.build_model(SHORT, with_priors("phi", **others, **{name: value}), resolution=0)
    hidden = np.random.default_rng(0).standard_normal(len(fixed.coords["slot"]))

    def likelihood(model, **values):
        plain = pm.model.transform.conditioning.remove_value_transforms(model)
        return plain.compile_logp(plain.observed_RVs, mode="FAST_COMPILE")({"hidden_rewards": hidden, **values})

    assert likelihood(model, factor=0.5) == pytest.approx(likelihood(fixed), abs=1e-6)
    assert likelihood(model, factor=0.3) != pytest.approx(likelihood(fixed), abs=1e-3)
    start = pm.initial_point.make_initial_point_fn(model=model)(0)
    assert np.isfinite(model.compile_dlogp(mode="FAST_COMPILE")(start)).all()


def test_one_arms_number_may_be_a_variable_with_an_improper_prior():
    with pm.Model() as model:
        bi.build_model(SHORT, with_priors("phi", prior_mean={0: 0, 1: pm.Flat("bias"), 2: 0}))
    assert model.named_vars_to_dims["prior_mean"] == ("arm",)
    assert model["prior_mean"].eval({"bias": 2.0}, mode="FAST_COMPILE").tolist() == [0, 2, 0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"prior_variance": pm.Normal("v", 1, 1)}, "must be a positive number, but its prior"),
        (lambda: {"floor": pm.Beta("f", 1, 1)}, "leaves nothing"),
        (lambda: {"lapse": pm.Beta("l", 1, 9, shape=5)}, r"shape \(5,\).*2 subjects or 4 episodes"),
        (lambda: {"prior_variance": pm.Gamma("v", 2, 2, shape=2)}, "each arm or one for each subject; say which"),
        (lambda: {"lapse": pm.Beta("l", 1, 9, dims="subject")}, "another order than the log's"),
        (lambda: {"delay": pm.Poisson("d", 1)}, "cannot be a PyMC variable"),
        (lambda: {"lapse": pm.Beta("gap", 1, 9)}, "already has 'gap'"),
    ],
)
def test_variables_that_cannot_be_used_are_refused_by_name(make, cause):
    with pm.Model(coords={"subject": ["s1", "s0"]}), pytest.raises(bi.InputError, match=cause):
        bi.build_model(people([0.1, 0.1], 2, 5), with_priors("thompson", **make()))


def test_a_variable_stays_in_its_own_model():
    with pm.Model() as model:
        learner = with_priors("phi", temperature=pm.Gamma("heat", 2, 2))
        bi.fit(SHORT, PHI, draws=10, **QUIET)
    assert list(model.named_vars) == ["heat"]
    for call in (
        lambda: bi.fit(SHORT, learner),
        lambda: bi.simulate(learner, [0, 1], 5),
        lambda: bi.sensitivity(SHORT, learner),
    ):
        with pytest.raises(bi.InputError, match="PyMC"):
            call()
    with pm.Model(), pytest.raises(bi.InputError, match="which this model lacks"):
        bi.build_model(SHORT, learner)
    with pytest.raises(bi.InputError, match="one learner's beliefs"):
        bi.sample(model)


def test_fit_is_sample_of_build_model(run, fit):
    model = bi.build_model(run.log, PHI)
    for same in (model, model.copy()):
        pd.testing.assert_frame_equal(bi.sample(same, seed=1, progress=False).gaps(), fit.gaps(), check_exact=True)


def test_a_custom_likelihood_never_falls_back_on_the_plain_learner(own_likelihood, tmp_path):
    model, fit = own_likelihood
    fit.save(tmp_path / "fit.nc")
    for custom in (fit, bi.load(tmp_path / "fit.nc"), bi.fit_from_idata(fit.to_idata(), SHORT, PHI)):
        assert "sharpness" in custom.diagnose().table["variable"].tolist()
        for method in (custom.check, custom.shares):
            with pytest.raises(bi.InputError, match="custom model"):
                method()
        compared = bi.compare(custom, progress=False)
        assert compared.real_time.empty
        assert "cannot apply to a custom model" in compared.text
        assert not any(hasattr(custom.idata, group) for group in ("log_likelihood", "posterior_predictive"))
    bi.write_report(fit, tmp_path / "report.html")
    assert "cannot apply to a custom model" in (tmp_path / "report.html").read_text(encoding="utf-8")
    whole = pm.compute_log_likelihood(
        fit.to_idata(), model=model, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
    )
    logits = (whole.posterior["sharpness"] * whole.posterior["belief_mean"]).to_numpy()
    expected = (logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))[..., np.arange(20), ACTIONS]
    np.testing.assert_allclose(whole.log_likelihood["choice"], expected, atol=1e-9)


def test_a_further_term_in_the_beliefs_makes_the_likelihood_custom():
    with bi.build_model(SHORT, PHI) as model:
        pm.Normal("report", model["gap"][-1, 0], 0.01, observed=3.0)
    fit = bi.sample(model, **QUIET)
    assert fit.gaps(rounds=20)["mean"][0] == pytest.approx(3, abs=0.02)
    with pytest.raises(bi.InputError, match="custom model"):
        fit.check()


def test_draws_from_elsewhere_are_diagnosed_whole(own_likelihood):
    whole = own_likelihood[1].to_idata()
    posterior = xr.Dataset(dict(whole.posterior.data_vars))
    posterior["sharpness"] = posterior["sharpness"] + 3 * posterior["chain"]
    stuck = inference_data({"posterior": posterior, "sample_stats": xr.Dataset(dict(whole.sample_stats.data_vars))})
    assert float(arviz().rhat(posterior["sharpness"].to_numpy())) > 1.5
    assert "chains disagree" in bi.fit_from_idata(stuck, SHORT, PHI).diagnose().text
    assert bi.fit_from_idata(whole, SHORT, PHI).diagnose().ok


@pytest.mark.parametrize(
    ("log", "learner", "options", "cause"),
    [
        (SHORT, with_priors("psi"), {}, "this learner"),
        (SHORT, with_priors("phi", prior_variance=2), {}, "this learner"),
        (SHORT, with_priors("phi", lapse=bi.Unknown(0.1, 2)), {}, "this learner"),
        (bi.ActionLog.from_actions(ACTIONS[::-1]), PHI, {}, "this log"),
        (SHORT, PHI, {"resolution": 0.5}, "this evidence or resolution"),
    ],
)
def test_draws_are_not_read_as_another_models(own_likelihood, log, learner, options, cause):
    with pytest.raises(bi.InputError, match=f"do not match {cause}"):
        bi.fit_from_idata(own_likelihood[1].to_idata(), log, learner, **options)


def test_draws_with_own_priors_come_back_from_idata(own_prior):
    again = bi.fit_from_idata(own_prior.to_idata(), SHORT, own_prior.learner)
    np.testing.assert_allclose(again.gaps()["mean"], own_prior.gaps()["mean"], atol=1e-5)
    assert again.shares().shape == own_prior.shares().shape
