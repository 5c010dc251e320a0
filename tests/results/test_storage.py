"""The saved file."""

from datetime import date, time
from decimal import Decimal
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from priors import with_priors
from scipy import stats

import bayes_ilite as bi
from bayes_ilite.results.arviz_compat import arviz

PHI = with_priors("phi")
SAVED = Path(__file__).parents[1] / "saved"


def rich_fit():
    """Dates, mixed labels, subjects, per-arm values, a SciPy link and Unknowns: all that a file has to hold."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=5)
    rows = [(s, day, arm, rng.integers(20, 30)) for s in ("ann", "bo") for day in days for arm in (7, "007", "=é")]
    log = bi.ActionLog.from_frame(pd.DataFrame(rows, columns=["subject", "date", "arm", "count"]))
    learner = with_priors(stats.t(4, scale=2), prior_mean={7: 0, "007": 0.1, "=é": 0}, lapse=bi.Unknown(0.1, 2))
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


def fits_with_labels(labels):
    """As arms and episodes, and as arms alone, which are then a coordinate for ArviZ."""
    rows = [(episode, arm) for episode in labels for arm in (*labels, labels[0])]
    logs = bi.ActionLog.from_frame(pd.DataFrame(rows, columns=["episode", "arm"])), bi.ActionLog.from_actions(labels)
    return [bi.fit(log, PHI, seed=0, draws=20, tune=20, progress=False) for log in logs]


@pytest.mark.parametrize(
    "labels",
    [
        [date(2025, 1, 13), date(2025, 1, 14)],
        pd.date_range("2025-01-13", periods=2).tolist(),
        pd.date_range("2025-01-13", periods=2, tz="UTC").tolist(),
        [time(9), time(10, 30)],
        [pd.Timedelta("1h"), pd.Timedelta("2h")],
        [Decimal("4.99"), Decimal("5.50")],
    ],
    ids=str,
)
def test_labels_come_back_as_what_they_were(tmp_path, labels):
    for original in fits_with_labels(labels):
        original.save(tmp_path / "fit.nc")
        loaded = bi.load(tmp_path / "fit.nc")
        assert [(type(arm), arm) for arm in loaded.log.arms] == [(type(label), label) for label in labels]
        pd.testing.assert_frame_equal(loaded.gaps(), original.gaps(), check_dtype=False)


@pytest.mark.parametrize("labels", [pd.period_range("2025-01", periods=2, freq="M").tolist(), [b"a", b"b"]], ids=str)
def test_a_label_that_cannot_be_kept_is_refused(tmp_path, labels):
    with pytest.raises(bi.InputError, match=f"{type(labels[0]).__name__}, which a saved fit cannot keep"):
        fits_with_labels(labels)[0].save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def test_a_saved_fit_still_reads_dates_as_its_log_did(tmp_path):
    counts = pd.DataFrame({"date": ["02/01/2025", "01/02/2025"], "A": [50, 30], "B": [60, 90]})
    bi.fit(bi.ActionLog.from_counts(counts, dayfirst=True), PHI, draws=20, progress=False).save(tmp_path / "fit.nc")
    assert set(bi.load(tmp_path / "fit.nc").gaps(rounds="01/02/2025")["batch"]) == {pd.Timestamp("2025-02-01")}


def test_a_file_of_format_1_opens_whole():
    """Written by `rich_fit` on PyMC 5, so this also crosses the PyMC generations."""
    loaded, expected = bi.load(SAVED / "format-1.nc"), pd.read_csv(SAVED / "format-1-gaps.csv")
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
    place = whole.index(fit.posterior.latent.tobytes()[:64])
    for damaged in (whole[: len(whole) // 2], whole[:place] + bytes(64) + whole[place + 64 :], b"round,arm"):
        path.write_bytes(damaged)
        with pytest.raises(bi.InputError, match="is damaged"):
            bi.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file.attrs["bayes_ilite_format"] += 1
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


@pytest.mark.parametrize("name", ["pooled", "bernoulli", "recovered", "custom"])
def test_other_kinds_of_format_1_fit_open_whole_and_save_again(name, tmp_path):
    """Each was saved, with its two tables, by the release that wrote format 1."""
    old = bi.load(SAVED / f"format-1-{name}.nc")
    old.save(tmp_path / "again.nc")
    for loaded in (old, bi.load(tmp_path / "again.nc")):
        for kind, table in (("gaps", loaded.gaps()), ("parameters", loaded.parameters().table)):
            expected = pd.read_csv(SAVED / f"format-1-{name}-{kind}.csv")
            if kind == "parameters":
                table, expected = (rows.sort_values("parameter", kind="stable") for rows in (table, expected))
            np.testing.assert_allclose(table[["lower", "upper"]], expected[["lower", "upper"]], atol=1e-9)
        assert "hidden_rewards" in loaded.to_idata().posterior
    if name == "custom":
        with pytest.raises(bi.InputError, match="custom model"):
            old.check()


def test_a_file_of_format_5_opens_whole():
    """An average whose minor candidate has fewer draws."""
    loaded, expected = bi.load(SAVED / "format-5.nc"), pd.read_csv(SAVED / "format-5-gaps.csv")
    pd.testing.assert_frame_equal(loaded.gaps(), expected, check_dtype=False)
    assert len({found.posterior.n_draws for found in loaded.posterior.candidates}) == 2


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("top-two", with_priors("top_two_one_draw", prior_mean=0)),
        ("ucb", with_priors("ucb", prior_mean=0)),
        (
            "rates",
            bi.Learner(
                "maillard",
                rewards="bernoulli",
                prior_successes=1,
                prior_failures=1,
                base_rate=bi.Unknown(0.1, 6),
                world_variance=bi.Unknown(0.09, 6),
            ),
        ),
    ],
)
def test_a_learner_of_format_5_keeps_the_meaning_that_its_name_and_defaults_had(name, learner, tmp_path):
    """Each was saved, with its tables, by the release that wrote format 5, and stated only its policy and rewards."""
    old = bi.load(SAVED / f"format-5-{name}.nc")
    old.save(tmp_path / "again.nc")
    for loaded in (old, bi.load(tmp_path / "again.nc")):
        assert loaded.learner == learner
        for method in ("gaps", "shares"):
            expected = pd.read_csv(SAVED / f"format-5-{name}-{method}.csv")
            pd.testing.assert_frame_equal(getattr(loaded, method)(), expected, check_dtype=False)


def test_a_file_of_format_4_opens_whole():
    """A sticky Q-learner with a temperature for each site, and some rewards known."""
    loaded, expected = bi.load(SAVED / "format-4.nc"), pd.read_csv(SAVED / "format-4-regressors.csv")
    pd.testing.assert_frame_equal(loaded.regressors(), expected, check_dtype=False)
    assert "temperature_contrast" in loaded.idata["posterior"]


def test_a_file_of_format_3_opens_whole():
    """Weights and traffic, with an arm that joins."""
    loaded, expected = bi.load(SAVED / "format-3.nc"), pd.read_csv(SAVED / "format-3-gaps.csv")
    pd.testing.assert_frame_equal(loaded.gaps(), expected, check_dtype=False)
    assert "from weights" in repr(loaded.log)
    assert not expected["offered"].all()


def test_a_file_of_format_2_opens_whole():
    """A lapse for each subject from the user's own regression, beside an Unknown prior variance."""
    loaded = bi.load(SAVED / "format-2.nc")
    np.testing.assert_allclose(loaded.gaps()["mean"], pd.read_csv(SAVED / "format-2-gaps.csv")["mean"], atol=1e-9)
    assert {"slope", "lapse", "prior_variance_population"} <= set(loaded.idata.prior) & set(loaded.idata.posterior)
