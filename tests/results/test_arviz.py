"""ArviZ and PyMC on a Fit's groups."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from misfits import MEANS
from priors import with_priors
from scipy import special, stats

import bayes_ilite as bi
from bayes_ilite.results.arviz_compat import arviz

PHI = with_priors("phi")
QUIET = {"seed": 0, "progress": False}


def draw_predictive_and_prior_plots(idata):
    az = arviz()
    if az.__version__.startswith("0."):
        az.plot_ppc(idata, num_pp_samples=20)
        az.plot_dist_comparison(idata, var_names=["final_gap"])
    else:
        az.plot_ppc_dist(idata, num_samples=20, kind="ecdf")
        az.plot_prior_posterior(idata, var_names=["final_gap"])


def test_arviz_reads_it(run, fit):
    az = arviz()
    assert len(az.summary(fit.idata)) == 6
    az.plot_trace(fit.idata)
    az.plot_rank(fit.idata)
    draw_predictive_and_prior_plots(fit.idata)
    clumsy = bi.fit(run.log, with_priors("phi", lapse=0.5), **QUIET)
    assert az.compare({"clumsy": clumsy.idata, "right": fit.idata}).index[0] == "right"
    pointwise = fit.idata.log_likelihood["actions"]
    assert pointwise.shape == (2, 1000, 500)
    np.testing.assert_allclose(pointwise.sel(round=1), np.log(0.25))


def test_predictions_have_the_likelihoods_probabilities_however_they_are_read(run, fit):
    idata = bi.Fit(fit.posterior).idata
    few = idata.posterior_predictive["actions"].isel(round=slice(300, 303)).to_numpy()
    predicted = idata.posterior_predictive["actions"].to_numpy()
    np.testing.assert_array_equal(few, predicted[..., 300:303])
    np.testing.assert_array_equal(idata.observed_data["actions"], run.log.actions)
    chance = np.exp(idata.log_likelihood["actions"].to_numpy())
    assert abs((predicted == run.log.actions).sum() - chance.sum()) < 4 * np.sqrt((chance * (1 - chance)).sum())


def test_the_prior_group_has_the_priors_spread(run):
    prior = bi.fit(run.log, with_priors("phi", prior_variance=2), draws=50, **QUIET).idata.prior
    pulls = np.bincount(run.log.actions[:-1])
    learnt = 2 - 1 / (1 / 2 + pulls)
    for name, variance in (("true_gap", 4), ("final_gap", learnt[0] + learnt[3])):
        assert stats.kstest(prior[name].sel(arm=0).to_numpy().ravel() / np.sqrt(variance), "norm").pvalue > 1e-3


def test_the_log_likelihood_is_labelled_by_subject_episode_and_round():
    frame = bi.simulate(PHI, MEANS, 8, episodes=4, forced=[0, 1], seed=0).log.to_frame()
    frame["subject"] = np.where(frame["episode"] > 2, "bo", "ann")
    idata = bi.fit(bi.ActionLog.from_frame(frame), PHI, **QUIET).idata
    labels = idata.log_likelihood["actions"].isel(chain=0, draw=0).to_dataframe()[["subject", "episode", "round"]]
    pd.testing.assert_frame_equal(
        labels, frame.query("forced == 0")[list(labels)], check_names=False, check_dtype=False, check_index_type=False
    )
    assert arviz().loo(idata, pointwise=True).pareto_k.shape == (24,)
    draw_predictive_and_prior_plots(idata)


def test_a_batch_of_counts_is_one_multinomial_point():
    log = bi.ActionLog.from_counts([[5, 5], [3, 7], [1, 9]])
    idata = bi.fit(log, PHI, **QUIET).idata
    np.testing.assert_allclose(
        idata.log_likelihood["actions"].sel(batch=1), np.log(special.comb(10, 5) / 2**10), atol=1e-8
    )
    assert (idata.posterior_predictive["actions"].sum("arm") == 10).all()
    draw_predictive_and_prior_plots(idata)


def test_a_long_log_is_scored_in_blocks_within_bounded_memory():
    log = bi.simulate(PHI, MEANS, 300_000, seed=0).log
    fits = {"right": bi.fit(log, PHI, **QUIET), "clumsy": bi.fit(log, with_priors("phi", lapse=0.01), **QUIET)}
    tracemalloc.start()
    ranking = arviz().compare({name: fit.idata for name, fit in fits.items()})
    draw_predictive_and_prior_plots(fits["right"].idata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ranking.index[0] == "right"
    # A value for each round and draw would take 4.8 GB.
    assert peak < 1e9
    idata, posterior = fits["right"].idata, fits["right"].posterior
    np.testing.assert_array_equal(idata.observed_data["actions"].sum("round"), log.pulls()[0])
    epochs = np.searchsorted(posterior.epochs.first_row, np.arange(300_000), side="right") - 1
    log_q = posterior.epoch_log_probabilities(np.arange(epochs[-1] + 1), slice(1))[:, 0]
    assert float(idata.log_likelihood["actions"][0, 0].sum()) == pytest.approx(log_q[epochs, log.actions].sum())


def test_to_idata_holds_the_models_variables_and_survives_netcdf(run, tmp_path):
    model = bi.build_model(run.log, with_priors("phi", prior_variance=bi.Unknown(1, 4)))
    bi.sample(model, draws=50, **QUIET).to_idata().to_netcdf(tmp_path / "whole.nc")
    posterior = arviz().from_netcdf(tmp_path / "whole.nc").posterior
    given = {rv: posterior[rv.name][1, 7].to_numpy() for rv in model.free_RVs}
    for variable in model.deterministics:
        expected = variable.eval(given, mode="FAST_COMPILE", on_unused_input="ignore")
        np.testing.assert_allclose(posterior[variable.name][1, 7], expected, atol=1e-9, err_msg=variable.name)
