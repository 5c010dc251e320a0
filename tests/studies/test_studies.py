import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from misfits import MEANS
from priors import with_priors

import bayes_ilite as bi

PHI = with_priors("phi")
QUICK = {"seed": 0, "draws": 300, "tune": 100, "progress": False}


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [PHI, with_priors("psi"), with_priors("thompson"), with_priors("phi", prior_variance=bi.Unknown(1, 4))],
    ids=repr,
)
def test_ranks_are_uniform_for_the_right_learner(learner):
    result = bi.calibrate(learner, 4, 100, runs=60, **QUICK)
    assert result.ok, result
    assert (np.abs(result.table["coverage"] - 0.9) < 3.5 * result.table["coverage_se"]).all()
    assert "A log of this size tells you" in result.text


@pytest.mark.slow
def test_ranks_are_not_uniform_for_thompson_logs_fitted_as_phi():
    result = bi.calibrate(PHI, 4, 2000, runs=60, actual=with_priors("thompson"), **QUICK)
    assert not result.ok
    assert "not uniform" in result.text


@pytest.mark.slow
def test_an_unknown_prior_variance_restores_coverage():
    actual = with_priors("phi", prior_variance=4)
    fixed, unknown = (
        bi.calibrate(with_priors("phi", prior_variance=assumed), 4, 100, runs=60, actual=actual, **QUICK).table.iloc[-1]
        for assumed in (1, bi.Unknown(1, 4))
    )
    assert fixed["coverage"] + 3 * fixed["coverage_se"] < 0.9
    assert unknown["coverage"] + 3 * unknown["coverage_se"] > 0.9


def test_compare_scores_both_methods_on_the_same_rounds():
    run = bi.simulate(PHI, [0, 0.1, 0.2], 600, seed=0)
    result = bi.compare(run, PHI, estimator="centred:20", checkpoints=4, **QUICK)
    ours, theirs = result.table.to_dict("records")
    closed = bi.measures.errors(bi.ilite(run.log, PHI, estimator="centred:20"), run)
    assert ours["C"] == theirs["C"] == closed.C > 0
    assert ours["L"] < theirs["L"] == closed.L
    causal = bi.ilite(run.log, PHI, estimator="window:20").gaps()
    np.testing.assert_array_equal(
        result.real_time["closed_form"], result.real_time[["round", "arm"]].merge(causal)["gap"]
    )
    assert result.real_time["reference"].nunique() == 1


def test_the_real_time_view_cannot_see_the_future(run):
    def view(actions):
        return bi.compare(
            bi.ActionLog.from_actions(actions, range(4)), PHI, checkpoints=3, reference=3, **QUICK
        ).real_time

    first = view(run.log.actions)
    checkpoint = first["round"].unique()[1]
    second = view(np.where(np.arange(1, 501) >= checkpoint, 0, run.log.actions))
    pd.testing.assert_frame_equal(*(table.query(f"round <= {checkpoint}").iloc[:, :8] for table in (first, second)))
    assert not first["mean"].equals(second["mean"])


def test_compare_on_daily_counts_has_no_closed_form():
    learner = bi.Learner("thompson", rewards="bernoulli", base_rate=0.1)
    result = bi.compare(bi.simulate(learner, [0.1, 0.11], batch_size=[500] * 5, counts=True, seed=0), learner, **QUICK)
    assert result.closed_form is None
    assert result.real_time["batch"].unique().tolist() == [2, 3, 4, 5]
    assert "does not apply" in result.text


def test_sensitivity_varies_one_assumption_at_a_time(run):
    result = bi.sensitivity(run.log_with(probabilities=True), PHI, factors=[4], one_at_a_time=True, truth=run, **QUICK)
    assert result.table["assumption"].nunique() == 1 + 4 + 2
    closed = result.table.query("method == 'closed form'")
    error = (closed["gap"] - closed["truth"]).abs().groupby(closed["assumption"]).max()
    # Thompson sampling is inverted through phi, which is this log's own link.
    exact = ["as stated", "policy thompson"]
    assert error[exact].max() < 1e-9
    assert error.drop(exact).min() > 1e-3
    assert "behind the reference under every assumption" in result.text


def test_one_failed_fit_does_not_lose_the_others(run, tmp_path):
    run.log.to_frame().to_csv(tmp_path / "good.csv")
    run.log.to_frame().to_parquet(tmp_path / "other.parquet")
    (tmp_path / "empty.csv").write_text("")
    (tmp_path / "good.json").write_text('{"arm": {"Levels": [0, 1]}}')
    results = bi.fit_many(tmp_path, PHI, **QUICK)
    assert [type(result) for result in results.values()] == [bi.InputError, bi.Fit, bi.Fit]
    assert results["good.csv"].gaps().shape == (2000, 7)
    two_arms = bi.simulate(PHI, [0, 1], 50, seed=0).log
    assert list(bi.sensitivity(two_arms, PHI, factors=[2], policies=["exploration"], **QUICK).failures) == [
        "policy exploration"
    ]


def test_a_doubt_about_one_of_many_logs_reaches_the_caller(tmp_path):
    pd.DataFrame({"arm": ["a", "b", "NULL", "b"]}).to_json(tmp_path / "log.json", orient="records")
    with pytest.warns(bi.ReadingWarning, match="log.json: .*'NULL'") as caught:
        bi.fit_many(tmp_path, PHI, **QUICK)
    assert [warning.filename for warning in caught if warning.category is bi.ReadingWarning] == [__file__]


def test_results_do_not_depend_on_the_executor():
    from distributed import Client, LocalCluster

    def ranks(executor):
        return bi.calibrate(PHI, 3, 60, runs=10, means=MEANS[:3], executor=executor, **QUICK).ranks

    alone = ranks(1)
    pd.testing.assert_frame_equal(ranks(2), alone, check_exact=True)
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as spawned:
        pd.testing.assert_frame_equal(ranks(spawned), alone, check_exact=True)
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**local) as cluster, Client(cluster) as client:
        pd.testing.assert_frame_equal(ranks(client.get_executor()), alone, check_exact=True)


def test_the_conditioning_falls_with_the_threshold_and_the_batch_size():
    table = bi.reproduce("batches", quick=True, executor=1, progress=False).query("measure.str.startswith('c(')")
    for _, rows in table.query("x > 0.24").groupby(["link", "arms"]):
        curves = rows.pivot(index="x", columns="series", values="mean")
        assert (curves.diff().iloc[1:] < 0).all(axis=None)
    by_size = table.query("x > 0.24").groupby("series")["mean"].mean()
    assert by_size["n = 2000"] < by_size["n = 500"] < 1
