import numpy as np
import pytest
from misfits import MEANS
from scipy import special, stats

import bayes_ilite as bi
from bayes_ilite import baselines, measures

PHI = bi.Learner("phi")


@pytest.mark.parametrize(
    "learner",
    [
        *map(bi.Learner, ("phi", "psi", "logistic", "laplace", "t3", stats.gumbel_r())),
        bi.Learner("psi", prior_covariance=0.5 + 0.5 * np.eye(4)),
        bi.Learner("phi", prior_mean=[1, 0, 0, 2], prior_variance=[1, 2, 3, 4], noise_variance=2),
        bi.Learner("psi", temperature=1.5, power=0.7, lapse=0.05, delay=2, warmup=3),
    ],
    ids=repr,
)
def test_exact_probabilities_give_the_true_gaps(learner):
    run = bi.simulate(learner, MEANS, 300, episodes=3, seed=0)
    found, truth = bi.ilite(run.log_with(probabilities=True), learner).gaps(), run.gaps()
    assert list(found) == ["episode", "round", "arm", "reference", "gap", "relevant"]
    assert found["relevant"].sum() > 10
    np.testing.assert_allclose(found["gap"][found["relevant"]], truth["gap"][found["relevant"]], atol=1e-9)


def test_batch_frequencies_by_hand_with_a_short_last_batch():
    log = bi.ActionLog.from_actions(list("aaabaaaaab"), batch_size=4)
    result = bi.ilite(log, PHI)
    gaps = result.gaps().query("arm == 'b'")
    assert result.estimator == "batch"
    np.testing.assert_allclose(gaps["gap"], [2 * special.ndtri(0.75)] * 4 + [np.nan] * 4 + [0, 0])
    assert gaps["round"][gaps["relevant"]].tolist() == [4, 10]


def test_windows_by_hand():
    log = bi.ActionLog.from_actions(list("abaabbbb"))
    causal, centred = (bi.ilite(log, PHI, estimator=name).probabilities[:, 0] for name in ("window:4", "centred:4"))
    np.testing.assert_allclose(causal, [np.nan] * 4 + [0.75, 0.5, 0.5, 0.25])
    np.testing.assert_allclose(centred, [0.5, 2 / 3, 0.75, 0.5, 0.5, 0.25, 0, 0])
    assert bi.ilite(log, PHI).estimator == "window:50"


def test_extreme_frequencies_are_missing_not_infinite(run):
    gaps = bi.ilite(run.log, bi.Learner("psi"), estimator="window:20").gaps()
    assert gaps["gap"].isna().any()
    assert not np.isinf(gaps["gap"]).any()
    assert gaps["gap"][gaps["relevant"]].notna().all()


def test_auxiliary_draws_have_binomial_error(run):
    estimate = bi.ilite(run.log_with(probabilities=True), PHI, estimator="draws:200", seed=0).probabilities[:, 3]
    p = run.probabilities[:, 3]
    assert np.mean((estimate - p) ** 2 / (p * (1 - p) / 200)) == pytest.approx(1, abs=4 * np.sqrt(2.5 / 500))


def test_equation_15_inclusions():
    for run in bi.simulate_runs(PHI, [0, 0.1, 0.2], 400, 10, seed=0):
        result = bi.ilite(run.log_with(probabilities=True), PHI, estimator="draws:500", seed=0)
        eta = np.nanmax(measures.probability_error(result, run))
        inner, oracle, outer = (
            measures.relevant_set(*pair) for pair in ((result, 0.25 + eta), (run, 0.25), (result, 0.25 - eta))
        )
        assert (inner <= oracle).all()
        assert (oracle <= outer).all()
        assert inner.sum() < outer.sum()


def test_errors_by_hand(run):
    result = bi.ilite(run.log_with(probabilities=True), bi.Learner("phi", prior_variance=3))
    rounds, played, reference = np.arange(500), run.log.actions, run.log.pulls()[0].argmax()
    relevant = (
        (played != reference) & (run.probabilities[rounds, played] >= 0.2) & (run.probabilities[:, reference] >= 0.2)
    )
    wrong = np.abs(result.gaps()["gap"] - run.gaps()["gap"]).to_numpy().reshape(500, 4)[rounds, played] * relevant
    errors = measures.errors(result, run)
    assert pytest.approx((relevant.mean(), wrong[relevant].mean(), wrong.mean())) == (errors.C, errors.L, errors.E)
    np.testing.assert_allclose(errors.running()["E"], wrong.cumsum() / (rounds + 1))


def test_counts_score_like_the_rounds_they_sum():
    run = bi.simulate(PHI, [0, 0.05, 0.1], 2000, batch_size=200, seed=0)
    table = run.log_with(rewards=True).to_frame().groupby(["batch", "arm"])["reward"].agg(count="size", reward="sum")
    counted = bi.ActionLog.from_frame(table)
    by_round, by_batch = (
        measures.errors(bi.ilite(run.log, PHI), run),
        measures.errors(bi.ilite(counted, PHI), bi.replay(counted, PHI)),
    )
    assert by_round.C > 0
    assert pytest.approx((by_round.C, by_round.L)) == (by_batch.C, by_batch.L)


def test_thompson_has_no_gap_mismatch_and_maillard_has():
    thompson, maillard = (
        measures.mismatch(bi.simulate(p, MEANS, 300, seed=0), PHI, start=5)
        for p in (bi.Learner("thompson"), bi.Maillard())
    )
    assert thompson.gap_epsilon < 1e-12 < thompson.epsilon
    assert maillard.gap_epsilon > 0.05


@pytest.mark.parametrize("link", ["phi", "psi"])
@pytest.mark.parametrize("factor", [0.25, 0.5, 2, 4])
@pytest.mark.parametrize("arm", range(4))
def test_self_calibration_removes_the_prior_error(link, factor, arm):
    variances = np.where(np.arange(4) == arm, factor, 1.0)
    run = bi.simulate(bi.Learner(link, prior_variance=variances), MEANS, 2000, seed=arm)
    result = bi.ilite(run.log_with(probabilities=True), bi.Learner(link, prior_variance=bi.Unknown(1, 4)))
    errors = measures.errors(result, run)
    assert errors.C > 0
    assert errors.L <= 1e-6
    np.testing.assert_allclose(result.prior_variance, variances, rtol=1e-5)


def test_self_calibration_says_when_it_cannot(run):
    vague = bi.Learner("phi", prior_variance=bi.Unknown(1, 4))
    cases = {
        "three or more": bi.simulate(PHI, [0, 1], 100, seed=0).log_with(probabilities=True),
        "exact logged": run.log,
        "too few steps": bi.simulate(PHI, [0, 0, 0], 300, batch_size=100, seed=0).log_with(probabilities=True),
        "rounded": bi.ActionLog.from_actions(run.log.actions, probabilities=run.probabilities.round(3)),
    }
    for cause, log in cases.items():
        with pytest.raises(bi.InputError, match=cause):
            bi.ilite(log, vague)


@pytest.mark.parametrize(
    ("learner", "options", "cause"),
    [
        (bi.Learner("thompson"), {}, "name one"),
        (bi.Learner("phi", rewards="bernoulli"), {}, "Bernoulli"),
        (bi.Learner("phi", lapse=bi.Unknown(0.1, 2)), {}, "needs a number"),
        (PHI, {"estimator": "logged"}, "has none"),
        (PHI, {"estimator": "batch"}, "needs batches"),
        (PHI, {"estimator": "smooth"}, "estimator must be"),
        (PHI, {"reference": "z"}, "not one of the log's arms"),
    ],
)
def test_what_the_closed_form_refuses(run, learner, options, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.ilite(run.log, learner, **options)


def test_baselines_by_hand():
    def radius(n):
        return np.sqrt(4 * np.log(10) / n)

    ucb = baselines.ucb_gaps(bi.ActionLog.from_actions(list("abcaaabaaa")))
    np.testing.assert_allclose(ucb["gap"], [0, radius(1) - radius(4), np.nan])
    elimination = baselines.elimination_gaps(bi.ActionLog.from_actions(list("abcabcabab")))
    np.testing.assert_allclose(elimination["gap"], [0, np.nan, 2 * radius(2)])


@pytest.mark.parametrize(
    ("player", "estimator"), [(bi.UCB(), baselines.ucb_gaps), (bi.Elimination(), baselines.elimination_gaps)]
)
def test_baselines_find_the_true_gaps(player, estimator):
    gaps = estimator(bi.simulate(player, [0, 0.5, 1], 4000, episodes=30, seed=0).log, player).groupby("arm")["gap"]
    # Each estimate is taken at a stopping time, which biases it by a fraction of its own spread.
    assert (np.abs(gaps.mean() - [1, 0.5, 0]) <= gaps.std()).all()
