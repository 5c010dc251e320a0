"""What a Fit offers, and what `fit` refuses."""

import subprocess
import sys
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from misfits import MEANS, RoundRobin, Sticky, forgetful_logs
from scipy import stats

import bayes_ilite as bi
from bayes_ilite import limits
from bayes_ilite.results.arviz_compat import arviz

PHI = bi.Learner("phi")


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


def test_arviz_reads_it(run, fit):
    az = arviz()
    assert len(az.summary(fit.idata)) == 6
    az.plot_trace(fit.idata)
    az.plot_rank(fit.idata)
    clumsy = bi.fit(run.log, bi.Learner("phi", lapse=0.5), seed=0, progress=False)
    assert az.compare({"clumsy": clumsy.idata, "right": fit.idata}).index[0] == "right"
    pointwise = fit.idata.log_likelihood["actions"]
    assert pointwise.shape == (2, 1000, 500)
    np.testing.assert_allclose(pointwise.sel(round=1), np.log(0.25))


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
        bi.ActionLog.from_frame(frame, arms=["x", "y", "never"]), bi.Learner("thompson"), seed=0, progress=False
    )
    gaps = fit.gaps()
    assert gaps.groupby("episode")["reference"].first().tolist() == ["x", "y", "x"]
    assert gaps.query("episode == 'a' and round == 5 and arm == 'never'")["mean"].item() > 0
    assert fit.true_gaps().query("episode == 'b'")["sd"].max() == pytest.approx(np.sqrt(2), rel=4 / np.sqrt(2000))
    assert fit.check().ok


@pytest.mark.parametrize("name", ["sticky", "round robin", "forgetful", "right"])
def test_predictive_checks_flag_misfits_and_pass_the_right_learner(name):
    if name == "forgetful":
        logs = forgetful_logs(8, 2000, np.random.default_rng(0))
    else:
        player = {"sticky": Sticky(), "round robin": RoundRobin(), "right": PHI}[name]
        logs = [run.log for run in bi.simulate_runs(player, MEANS, 2000, 8, seed=0)]
    flagged = sum(bi.fit(log, PHI, seed=0, progress=False).check().table["flagged"].any() for log in logs)
    assert flagged <= stats.binom.ppf(0.99, 8, 0.1) if name == "right" else flagged >= stats.binom.ppf(0.01, 8, 0.8) + 1


def rich_fit():
    """Dates, mixed labels, subjects, per-arm values, a SciPy link and Unknowns: all that a file has to hold."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=5)
    rows = [(s, day, arm, rng.integers(20, 30)) for s in ("ann", "bo") for day in days for arm in (7, "007", "=é")]
    log = bi.ActionLog.from_frame(pd.DataFrame(rows, columns=["subject", "date", "arm", "count"]))
    learner = bi.Learner(stats.t(4, scale=2), prior_mean={7: 0, "007": 0.1, "=é": 0}, lapse=bi.Unknown(0.1, 2))
    return bi.fit(log, learner, seed=0, draws=50, progress=False)


def test_everything_works_after_saving_and_loading(fit, run, tmp_path):
    exact = bi.fit(run.log_with(probabilities=True), PHI, evidence="probabilities", seed=0)
    for original in (fit, rich_fit(), exact):
        original.save(tmp_path / "fit.nc")
        loaded = bi.load(tmp_path / "fit.nc")
        assert repr(loaded) == repr(original)
        assert loaded.log.arms == original.log.arms
        for method in ("gaps", "true_gaps", "believed_best"):
            pd.testing.assert_frame_equal(getattr(loaded, method)(), getattr(original, method)(), check_dtype=False)
        pd.testing.assert_frame_equal(loaded.check().table, original.check().table)
        xr.testing.assert_equal(loaded.idata.posterior["final_gap"], original.idata.posterior["final_gap"])
    assert "final_gap" in arviz().from_netcdf(tmp_path / "fit.nc").posterior
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


def test_a_file_of_format_1_opens_whole():
    """Written by `rich_fit` on PyMC 5, so this also crosses the PyMC generations."""
    folder = Path(__file__).parent / "saved"
    loaded, expected = bi.load(folder / "format-1.nc"), pd.read_csv(folder / "format-1-gaps.csv")
    assert loaded.log.arms == (7, "007", "=é")
    np.testing.assert_allclose(
        loaded.gaps()[["mean", "lower", "upper"]], expected[["mean", "lower", "upper"]], atol=1e-9
    )
    assert loaded.gap_draws(["2024-01-03"], subject="bo").shape == (2, 50, 1, 3)
    assert len(loaded.parameters().table) == 4


def test_damaged_and_newer_files_are_named(fit, tmp_path):
    path = tmp_path / "fit.nc"
    fit.save(path)
    whole = path.read_bytes()
    place = whole.index(fit._posterior.latent.tobytes()[:64])
    for damaged in (whole[: len(whole) // 2], whole[:place] + bytes(64) + whole[place + 64 :], b"round,arm"):
        path.write_bytes(damaged)
        with pytest.raises(bi.InputError, match="is damaged"):
            bi.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file.attrs["bayes_ilite_format"] = 2
    with pytest.raises(bi.InputError, match=r"newer.*upgrade"):
        bi.load(path)


def test_a_failed_save_leaves_the_earlier_file(fit, tmp_path, monkeypatch):
    def fail_halfway(self, path, **_):
        Path(path).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.nc").write_bytes(b"earlier")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail_halfway)
    with pytest.raises(bi.InputError, match="No space left"):
        fit.save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.parametrize(
    ("learner", "options", "cause"),
    [
        (bi.Learner("exploration"), {}, "half and half"),
        (bi.Learner("thompson", prior_covariance=np.eye(2)), {}, "'thompson' with prior_covariance"),
        (bi.Learner("phi", warmup=10), {}, "no free choice"),
        (bi.Learner("phi", allocation="rounded"), {}, "needs batches"),
        (PHI, {"evidence": "probabilities"}, "has none"),
        (PHI, {"draws": 10**9}, "past the limit"),
        (PHI, {"seed": -1}, "seed"),
        ("phi", {}, "expected a Learner"),
    ],
)
def test_what_fit_refuses(learner, options, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.fit(bi.ActionLog.from_actions("abba"), learner, **options)


def test_a_model_past_the_size_limit_is_refused_before_it_is_built():
    log = bi.ActionLog.from_actions(np.arange(100_000) % limits.ARMS)
    with pytest.raises(bi.InputError, match="size limit; give the log in batches"):
        bi.fit(log, PHI)


def test_a_new_process_compiles_nothing_and_imports_only_what_it_needs(fit):
    script = """
import sys
from numba.core import event
import bayes_ilite as bi
with event.install_recorder("numba:run_pass") as compiled:
    run = bi.simulate(bi.Learner("psi"), [0, 1, 2], 77, seed=0)
    bi.ilite(run.log, bi.Learner("psi")).gaps()
    assert not {"pymc", "arviz", "matplotlib"} & set(sys.modules)
    bi.fit(run.log, bi.Learner("thompson", lapse=bi.Unknown(0.1, 2)), seed=0).gaps()
ours = [e.data["qualname"] for _, e in compiled.buffer if e.data["module"].startswith("bayes_ilite")]
assert not ours and "pymc" not in sys.modules, set(ours)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
