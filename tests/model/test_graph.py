"""The PyMC model: its density against an independent one, its gradient, its whitening, and PyMC's functions."""

import numpy as np
import oracles
import pandas as pd
import pymc as pm
import pytest
from misfits import MEANS
from monte_carlo import assert_same_posterior, effective_size
from priors import with_priors
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import special, stats

import bayes_ilite as bi
from bayes_ilite.inference.target import Sampled
from bayes_ilite.model.build import blueprint_of

PLAIN = {"mode": "FAST_COMPILE"}
COVARIANCE = np.array([[1, 0.7, 0.2], [0.7, 1, 0.4], [0.2, 0.4, 0.8]])
AB_TEST = {"rewards": "bernoulli", "floor": 0.05}
VAGUE = with_priors("phi", prior_variance=bi.Unknown(1, 4))
LEARNERS = [
    with_priors(
        "psi",
        prior_variance=bi.Unknown(1, 4),
        noise_variance=bi.Unknown(1, 2),
        lapse=bi.Unknown(0.1, 3),
        prior_mean=[0, 1, 0],
    ),
    with_priors("t3", prior_covariance=COVARIANCE, temperature=bi.Unknown(1, 2), power=0.8),
    bi.Learner("thompson", **AB_TEST),
    bi.Learner("phi", **AB_TEST, allocation="rounded"),
    with_priors("exploration", world_variance=bi.Unknown(1, 2)),
]
SIGNED = bi.Unknown(0, sd=1)
FORGETFUL = [
    with_priors("softmax", learning_rate=bi.Unknown(0.3, 3), stickiness=SIGNED, prior_mean=SIGNED),
    with_priors("phi", rewards="bernoulli", discount=bi.Unknown(0.9, 2), world_drift=bi.Unknown(0.05, 2), bonus=SIGNED),
]


@pytest.fixture(scope="module")
def two_subjects():
    run = bi.simulate(bi.Learner("thompson", **AB_TEST), [0.2, 0.3, 0.32], 3000, batch_size=150, episodes=4, seed=0)
    return bi.ActionLog.from_frame(run.log.to_frame().eval("subject = episode % 2"))


def random_point(model, rng, spread=0.3):
    shapes = {rv: [len(model.coords[dim]) for dim in model.named_vars_to_dims[rv.name]] for rv in model.free_RVs}
    return {model.rvs_to_values[rv].name: spread * rng.standard_normal(shape) for rv, shape in shapes.items()}


def test_the_density_is_that_of_rewards_and_choices_written_out():
    """At resolution 0 each innovation stands for one reward, so the learner can be replayed by hand."""
    actions, rng = [0, 1, 2, 2, 1, 2, 0, 2, 2, 1], np.random.default_rng(0)
    learner = with_priors("psi", prior_mean=[0, 1, 0], prior_variance=2, noise_variance=3, temperature=1.3, lapse=0.2)
    model = remove_value_transforms(bi.build_model(bi.ActionLog.from_actions(actions), learner, resolution=0))
    hidden = rng.standard_normal(3 + len(actions) - 1)
    pulls = np.vstack([np.zeros(3), np.eye(3)[actions].cumsum(axis=0)[:-1]])
    sample_means = np.zeros(pulls.shape)
    for arm in range(3):
        rounds = np.flatnonzero(np.equal(actions[:-1], arm))
        # Cells are in the order in which they end; an arm's last ones end together, in the order of the arms.
        ends = [(np.flatnonzero(pulls[:, a] == n).max(), a) for a in range(3) for n in range(1, int(pulls[-1, a]) + 1)]
        innovations = hidden[3:][[sorted(ends).index(end) for end in ends if end[1] == arm]]
        steps = np.sqrt(-3 * np.diff(1 / np.arange(1, len(rounds) + 1), append=0)) * innovations
        path = [0, 1, 0][arm] + np.sqrt(2) * hidden[arm] + steps[::-1].cumsum()[::-1]
        sample_means[:, arm] = np.append(0, path)[pulls[:, arm].astype(int)]
    variance = 1 / (1 / 2 + pulls / 3)
    mean = variance * (np.array([0, 1, 0]) / 2 + pulls * sample_means / 3)
    q = 0.8 * oracles.lite_probabilities(oracles.psi, mean, 1.3 * np.sqrt(variance)) + 0.2 / 3
    expected = stats.norm.logpdf(hidden).sum() + np.log(q[np.arange(len(actions)), actions]).sum()
    assert model.compile_logp(**PLAIN)({"hidden_rewards": hidden}) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: learner.policy)
def test_the_gradient_matches_finite_differences(two_subjects, learner):
    assert_gradient_matches(bi.build_model(two_subjects, learner))


@pytest.mark.parametrize("learner", FORGETFUL, ids=lambda learner: learner.policy)
def test_so_does_that_of_a_forgetful_learner_with_some_rewards_known(learner):
    rng = np.random.default_rng(0)
    table = {
        "subject": np.repeat([1, 2], 15),
        "arm": rng.integers(3, size=30),
        "reward": rng.choice([0, 1, np.nan], 30),
    }
    assert_gradient_matches(bi.build_model(bi.ActionLog.from_frame(pd.DataFrame(table)), learner, use_rewards=True))


def assert_gradient_matches(model):
    logp, point = model.compile_logp(**PLAIN), random_point(model, np.random.default_rng(0))
    gradients = np.split(model.compile_dlogp(**PLAIN)(point), np.cumsum([x.size for x in point.values()])[:-1])
    for (name, value), gradient in zip(point.items(), gradients, strict=True):
        for place in sorted({0, 1 % value.size, 3 % value.size, value.size - 1}):
            nudge = 1e-4 * np.eye(value.size)[place].reshape(value.shape)
            slope = (logp(point | {name: value + nudge}) - logp(point | {name: value - nudge})) / 2e-4
            assert gradient[place] == pytest.approx(slope, rel=5e-3, abs=5e-3), (name, place)


@pytest.mark.parametrize("learner", LEARNERS[:2], ids=lambda learner: learner.policy)
def test_the_whitening_is_a_change_of_variables(learner):
    """Its Jacobian, by finite differences, is all that separates the two densities; and it can be undone."""
    rows = [(subject, arm) for subject in "ab" for arm in (0, 1, 2, 2, 1, 2)]
    log = bi.ActionLog.from_frame(pd.DataFrame(rows, columns=["subject", "arm"]))
    model = bi.build_model(log, learner)
    point = random_point(model, np.random.default_rng(0), spread=1)
    place = model.compile_fn(model.replace_rvs_by_values(model.free_RVs), inputs=model.value_vars, **PLAIN)
    ends = np.cumsum([value.size for value in point.values()])[:-1]

    def placed(position):
        parts = zip(point.items(), np.split(position, ends), strict=True)
        return np.concatenate(place({name: part.reshape(value.shape) for (name, value), part in parts}), axis=None)

    position = np.concatenate(list(point.values()), axis=None)
    jacobian = [(placed(position + nudge) - placed(position - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(len(position))]
    natural = {rv.name: value for rv, value in zip(model.free_RVs, place(point), strict=True)}
    plain = remove_value_transforms(model).compile_logp(**PLAIN)(natural)
    assert model.compile_logp(**PLAIN)(point) == pytest.approx(plain + np.linalg.slogdet(jacobian)[1], abs=1e-5)
    located = pm.initial_point.make_initial_point_fn(model=model, overrides=natural)(0)
    for name, value in point.items():
        np.testing.assert_allclose(located[name], value, atol=1e-8)


def test_what_fit_samples_is_the_models_own_density(run):
    model = bi.build_model(run.log, VAGUE)
    point = random_point(model, np.random.default_rng(0), spread=1)
    density = Sampled(model, blueprint_of(model)).target().make_density()
    value, gradient, _ = density(np.concatenate(list(point.values())), 1.0)
    assert value == pytest.approx(model.compile_logp(**PLAIN)(point), abs=1e-8)
    np.testing.assert_allclose(gradient, model.compile_dlogp(**PLAIN)(point), atol=1e-8)


def test_plain_pm_sample_is_whitened_and_agrees_with_fit():
    log, learner = bi.simulate(with_priors("phi"), MEANS, 2000, seed=1).log, with_priors("phi")
    with bi.build_model(log, learner):
        idata = pm.sample(nuts_sampler="nutpie", chains=2, random_seed=0, progressbar=False)
    assert {"world", "innovation", "belief_mean", "belief_sd", "gap"} <= set(idata.posterior)
    assert idata.sample_stats["n_steps"].mean() <= 20
    theirs, ours = bi.fit_from_idata(idata, log, learner), bi.fit(log, learner, seed=0, progress=False)
    np.testing.assert_allclose(theirs.to_idata().posterior["gap"], idata.posterior["gap"], atol=1e-5)
    for arm in range(3):
        assert effective_size(idata.posterior["gap"].isel(epoch=-1, arm=arm)) >= 0.4 * 2000
        assert_same_posterior(*(fit.idata.posterior["final_gap"].sel(arm=arm) for fit in (theirs, ours)))


def test_pymcs_default_sampler_runs_in_other_processes():
    log, learner = bi.ActionLog.from_actions([0, 1, 2, 2, 1, 2, 0, 2, 2, 1, 2, 2]), with_priors("phi")
    with bi.build_model(log, learner):
        idata = pm.sample(
            500, tune=200, chains=2, cores=2, mp_ctx="spawn", nuts_sampler="pymc", random_seed=0, progressbar=False
        )
    theirs = bi.fit_from_idata(idata, log, learner).gap_draws([12]).sel(round=12)
    np.testing.assert_allclose(theirs, idata.posterior["gap"].isel(epoch=-1), atol=1e-5)
    ours = bi.fit(log, learner, seed=0, draws=5000, progress=False).gap_draws([12]).sel(round=12)
    assert_same_posterior(theirs.sel(arm=0), ours.sel(arm=0))


@pytest.mark.parametrize("kind", ["actions", "floor", "rounded counts", "rounded probabilities", "draws"])
def test_every_kind_of_evidence_is_an_observed_variable_that_can_be_predicted(kind):
    settings = {"floor": {"floor": 0.1}, "rounded counts": {"allocation": "rounded"}}.get(kind, {})
    learner = with_priors("phi", **settings)
    run = bi.simulate(learner, [0, 0.3, 0.35], 1200, batch_size=200, seed=0)
    p = run.probabilities / run.probabilities.sum(axis=1, keepdims=True)
    logged = {"rounded probabilities": p.round(3), "draws": np.random.default_rng(0).multinomial(77, p) / 77}.get(kind)
    log = bi.ActionLog.from_actions(run.log.actions, range(3), 200, logged)
    model = bi.build_model(log, learner, evidence="actions" if logged is None else "probabilities")
    (observed,), quiet = model.observed_RVs, {"random_seed": 0, "compile_kwargs": PLAIN}
    assert not model.potentials
    idata = bi.sample(model, seed=0, draws=100, progress=False).to_idata()
    with model:
        prior = pm.sample_prior_predictive(200, **quiet)
        after = pm.sample_posterior_predictive(idata, progressbar=False, **quiet).posterior_predictive[observed.name]
    before, seen = prior.prior_predictive[observed.name], prior.observed_data[observed.name]
    assert before.dims == after.dims == ("chain", "draw", "epoch", "arm")
    np.testing.assert_allclose(after.sum("arm") / seen.sum("arm"), 1, atol=2e-3)
    assert float(abs(after - seen).mean()) < float(abs(before - seen).mean()) / 3
    assert stats.kstest(special.ndtr(prior.prior["world"].to_numpy().ravel()), "uniform").pvalue > 1e-3


def test_a_jax_sampler_is_refused_with_a_remedy(run):
    pytest.importorskip("numpyro")
    with (
        bi.build_model(run.log, with_priors("phi")),
        pytest.raises(NotImplementedError, match=r"use bayes_ilite\.sample"),
    ):
        pm.sample(nuts_sampler="numpyro", progressbar=False)
