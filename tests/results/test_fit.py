"""What a Fit offers."""

import numpy as np
import pandas as pd
import pytest
from misfits import MEANS, RoundRobin, Sticky, forgetful_logs
from priors import with_priors
from scipy import stats

import bayes_ilite as bi

PHI = with_priors("phi")


def test_tables_and_draws_tell_one_story(fit):
    gaps, draws = fit.gaps(prob=0.8), fit.gap_draws(rounds=[500, 50])
    assert list(gaps) == ["round", "arm", "reference", "mean", "sd", "lower", "upper"]
    assert draws.dims == ("chain", "draw", "round", "arm")
    assert len(gaps) == 2000
    assert (gaps.query("arm == reference or round == 1")[["mean", "sd"]] == 0).all().all()
    np.testing.assert_allclose(gaps.query("round == 50")["upper"], draws.sel(round=50).quantile(0.9, ["chain", "draw"]))
    np.testing.assert_array_equal(fit.gap_draws([50]), draws.sel(round=[50]))
    np.testing.assert_allclose(fit.gap_draws([50], reference=0), (draws - draws.sel(arm=0)).sel(round=[50]), atol=1e-12)
    np.testing.assert_array_equal(fit.idata.posterior["final_gap"].sel(arm=0), draws.sel(round=500, arm=0))
    assert fit.believed_best(rounds=1)["probability"].tolist() == [0.25] * 4
    with pytest.raises(bi.InputError, match="no round 501"):
        fit.gap_draws([501])


def test_the_seed_alone_decides_the_draws(run, fit):
    same = bi.fit(run.log_with(probabilities=True, rewards=True), PHI, seed=1, cores=1, progress=False)
    pd.testing.assert_frame_equal(same.gaps(), fit.gaps(), check_exact=True)
    assert not bi.fit(run.log, PHI, seed=2, progress=False).gaps().equals(fit.gaps())


def test_a_short_run_is_not_passed_as_converged(run, fit):
    with pytest.warns(bi.ConvergenceWarning, match="Refit with draws="):
        short = bi.fit(run.log, PHI, draws=20, tune=20, seed=0, progress=False)
    assert not short.diagnose().ok
    assert fit.diagnose().ok


def test_a_long_log_is_reported_on_a_grid():
    run = bi.simulate(PHI, MEANS, 200_000, seed=0)
    fit = bi.fit(run.log, PHI, seed=0, progress=False)
    rounds = fit.gaps()["round"].unique()
    assert 500 < len(rounds) <= 1000
    assert (rounds[0], rounds[-1]) == (1, 200_000)
    assert fit.diagnose().ok
    last = fit.gaps(rounds=[123_457]).merge(run.gaps().query("round == 123457")[["arm", "gap"]])
    assert ((last["mean"] - last["gap"]).abs() <= 4 * last["sd"]).all()


def test_an_arm_never_played_and_unequal_episodes():
    frame = pd.DataFrame({"episode": list("aaaaabcc"), "arm": list("xxxyxyxx"), "forced": [0, 0, 0, 0, 0, 1, 0, 0]})
    fit = bi.fit(
        bi.ActionLog.from_frame(frame, arms=["x", "y", "never"]), with_priors("thompson"), seed=0, progress=False
    )
    gaps = fit.gaps()
    assert gaps.groupby("episode")["reference"].first().tolist() == ["x", "y", "x"]
    assert gaps.query("episode == 'a' and round == 5 and arm == 'never'")["mean"].item() > 0
    assert fit.true_gaps().query("episode == 'b'")["sd"].max() == pytest.approx(np.sqrt(2), rel=4 / np.sqrt(2000))
    assert fit.check().ok


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sticky", "round robin", "forgetful"])
def test_predictive_checks_flag_misfits(name):
    if name == "forgetful":
        logs = forgetful_logs(8, 2000, np.random.default_rng(0))
    else:
        player = {"sticky": Sticky(), "round robin": RoundRobin()}[name]
        logs = [run.log for run in bi.simulate_runs(player, MEANS, 2000, 8, seed=0)]
    flagged = sum(bi.fit(log, PHI, seed=0, progress=False).check().table["flagged"].any() for log in logs)
    assert flagged >= stats.binom.ppf(0.01, 8, 0.8) + 1


@pytest.mark.slow
def test_predictive_checks_rarely_flag_the_right_learner():
    """Five statistics, each with two tails of 0.006, may raise a false alarm 6% of the time."""
    fits = (
        bi.fit(run.log, PHI, seed=0, draws=300, progress=False) for run in bi.simulate_runs(PHI, MEANS, 200, 50, seed=0)
    )
    assert sum(fit.check().table["flagged"].any() for fit in fits) <= stats.binom.ppf(0.99, 50, 0.06)
