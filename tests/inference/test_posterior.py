"""The posterior against independent answers."""

import numpy as np
import oracles
import pandas as pd
import pytest
from misfits import MEANS
from monte_carlo import assert_agree
from priors import with_priors
from scipy import special

import bayes_ilite as bi

ROUNDS = [3, 12, 30]
ACTIONS = [0, 1, 2, 2, 1, 2, 0, 2, 2, 1, 2, 2, 2, 1, 2, 2, 2, 0, 2, 2, 2, 2, 1, 2, 2, 2, 2, 2, 1, 2]
COVARIANCE = np.array([[1, 0.7, 0.2], [0.7, 1, 0.4], [0.2, 0.4, 0.8]])


def assert_matches_importance_sampler(learner, actions=ACTIONS, forced=(), **oracle_settings):
    log = bi.ActionLog.from_actions(actions, forced=np.isin(range(30), forced))
    fit = bi.fit(log, learner, seed=0, draws=4000, progress=False)
    rng = np.random.default_rng(0)
    means, theta, weights = oracles.importance_sample(learner.policy, actions, rng, forced=forced, **oracle_settings)
    assert 1 / np.sum(weights**2) > 400
    draws = fit.gap_draws(ROUNDS)
    for arm in (0, 1):
        for t in ROUNDS:
            assert_agree(draws.sel(round=t, arm=arm).to_numpy(), means[t - 1, :, 2] - means[t - 1, :, arm], weights)
        assert_agree(fit.idata.posterior["true_gap"].sel(arm=arm).to_numpy(), theta[:, 2] - theta[:, arm], weights)
    best = fit.believed_best(rounds=[12])["probability"]
    np.testing.assert_allclose(
        best, weights @ np.eye(3)[means[11].argmax(axis=1)], atol=4 * 0.5 * np.sqrt(1 / 4000 + np.sum(weights**2))
    )


@pytest.mark.parametrize("policy", ["phi", "psi", "thompson"])
def test_short_log_matches_an_importance_sampler(policy):
    assert_matches_importance_sampler(with_priors(policy))


def test_forced_missed_and_delayed_rounds_match_an_importance_sampler():
    actions = [None if t in (5, 11) else arm for t, arm in enumerate(ACTIONS)]
    assert_matches_importance_sampler(with_priors("thompson", delay=1), actions, (0, 1, 2, 3, 26, 27, 28, 29), delay=1)


def test_correlated_prior_matches_an_importance_sampler():
    assert_matches_importance_sampler(with_priors("phi", prior_covariance=COVARIANCE), covariance=COVARIANCE)


@pytest.mark.parametrize("own_world", [pytest.param(False, marks=pytest.mark.slow), True])
def test_unknown_parameters_match_an_importance_sampler(own_world):
    def draw(rng, n):
        z = rng.standard_normal((5, n, 1))
        drawn = {"prior_variance": 2 * 3 ** (z[0] + rng.standard_normal((n, 3)) / 2), "noise_variance": 3 * 2 ** z[1]}
        drawn |= {"lapse": special.expit(special.logit(0.1) + np.log(2) * z[2]), "temperature": 1.5 ** z[3]}
        return drawn | ({"world_variance": 0.5 * 2 ** z[4]} if own_world else {})

    unknown = {"prior_variance": (2, 3), "noise_variance": (3, 2), "lapse": (0.1, 2), "temperature": (1, 1.5)}
    unknown |= {"world_variance": (0.5, 2)} if own_world else {}
    learner = with_priors("thompson", **{name: bi.Unknown(*prior) for name, prior in unknown.items()})
    assert_matches_importance_sampler(learner, draw=draw)


@pytest.mark.slow
def test_default_epochs_agree_with_the_exact_model(run):
    """Cells discard when, within one, a choice fell. That should cost about as little as a default fit's own noise.

    Both fits are long, so that what is measured is the approximation and not that noise.
    """
    fit, exact = (
        bi.fit(run.log, with_priors("phi"), resolution=r, draws=4000, seed=2, progress=False) for r in (None, 0)
    )
    assert len(fit.posterior.epochs.first_row) < len(exact.posterior.epochs.first_row) / 4 == 125
    ours, theirs = (f.gaps().query("round > 5 and arm != reference") for f in (fit, exact))
    shift, stretch = (ours["mean"] - theirs["mean"]) / theirs["sd"], np.log(ours["sd"] / theirs["sd"])
    monte_carlo = np.sqrt(2 / 1500)
    assert np.sqrt(np.mean(shift**2)) < 2 * monte_carlo
    assert np.sqrt(np.mean(stretch**2)) < 2 * monte_carlo
    assert shift.abs().max() < 0.25 + 2 * monte_carlo


def subjects_log(learners, episodes, rounds):
    runs = [bi.simulate(learner, None, rounds, arms=2, episodes=episodes, seed=s) for s, learner in enumerate(learners)]
    frame = pd.concat([run.log.to_frame().assign(subject=f"s{s}") for s, run in enumerate(runs)], ignore_index=True)
    return frame, bi.ActionLog.from_frame(frame)


VAGUE = bi.Unknown(0.1, 3)
AB_TEST = {"rewards": "bernoulli", "floor": 0.05}


def test_subjects_are_pooled_and_gaps_join_back_to_the_rows():
    lapses = [0.02, 0.02, 0.4, 0.4]
    frame, log = subjects_log([with_priors("thompson", lapse=lapse) for lapse in lapses], 20, 40)
    fit = bi.fit(log, with_priors("thompson", lapse=VAGUE), draws=600, seed=0, progress=False)
    table = fit.parameters(prob=0.99).table.set_index("parameter")
    by_subject = table.loc["lapse"].set_index("subject")
    assert (by_subject["lower"] < lapses).all()
    assert (by_subject["upper"] > lapses).all()
    assert by_subject["median"][:2].max() < table.loc["lapse_population", "median"] < by_subject["median"][2:].min()
    joined = frame.merge(fit.gaps(), on=["subject", "episode", "round", "arm"], validate="one_to_one")
    assert len(joined) == len(frame)
    draws = fit.gap_draws([7], subject="s2", episode=3)
    np.testing.assert_allclose(
        draws.mean(["chain", "draw"])[0], fit.gaps(rounds=7).query("subject == 's2' and episode == 3")["mean"]
    )
    with pytest.raises(bi.InputError, match="pick one with subject="):
        fit.gap_draws([7], episode=3)


@pytest.mark.parametrize(
    ("actual", "assumed", "error"),
    [
        (with_priors("psi"), with_priors("psi"), 1e-9),
        (with_priors("thompson"), with_priors("thompson"), 1e-3),
        (with_priors("phi", prior_variance=[1, 4, 0.25, 2]), with_priors("phi", prior_variance=bi.Unknown(1, 4)), 1e-6),
    ],
)
def test_exact_probabilities_collapse_to_the_truth(actual, assumed, error):
    run = bi.simulate(actual, MEANS, 300, forced=[0, 1], seed=0)
    fit = bi.fit(run.log_with(probabilities=True), assumed, evidence="probabilities", seed=0)
    gaps, free = fit.gaps(), run.gaps()["round"] > 2
    assert fit.diagnose().ok
    for column in ("mean", "lower", "upper"):
        np.testing.assert_allclose(gaps[column][free], run.gaps()["gap"][free], atol=error)
    pulls = np.bincount(run.log.actions[:-1])
    variance = 1 / (1 / np.array(actual.prior_variance) + pulls)
    rivals = np.arange(4) != pulls.argmax()
    np.testing.assert_allclose(
        fit.true_gaps()["sd"][rivals], np.sqrt(variance + variance[~rivals])[rivals], rtol=4 / np.sqrt(4000)
    )


def test_exact_probabilities_from_another_learner_are_called_out(run):
    with pytest.warns(bi.ConvergenceWarning, match="contradict this learner"):
        bi.fit(run.log_with(probabilities=True), with_priors("phi", prior_variance=4), evidence="probabilities", seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rounded to 0.01", "100 draws"])
@pytest.mark.parametrize("arms", [2, 4])
def test_inexact_probabilities_narrow_the_intervals_and_still_cover(kind, arms):
    learner, rng, covered, narrowing = with_priors("phi"), np.random.default_rng(0), [], []
    for run in bi.simulate_runs(learner, None, 100, 12, arms=arms, seed=0):
        p = run.probabilities / run.probabilities.sum(axis=1, keepdims=True)
        log = bi.ActionLog.from_actions(
            run.log.actions, range(arms), probabilities=p.round(2) if "round" in kind else rng.multinomial(100, p) / 100
        )
        options = {"draws": 500, "seed": 0, "progress": False}
        fit = bi.fit(log, learner, evidence="probabilities", **options)
        gaps = (
            fit.gaps()
            .assign(
                truth=run.gaps()["gap"],
                in_play=run.gaps()["probability"].between(0.05, 0.95),
                plain=bi.fit(log, learner, **options).gaps()["sd"],
            )
            .query("round > 5 and arm != reference")
        )
        covered.append(gaps["truth"].between(gaps["lower"], gaps["upper"]).mean())
        narrowing.append((kind in repr(fit), (gaps["sd"] / gaps["plain"])[gaps["in_play"]].median()))
    assert np.mean(covered) > 0.9 - 3 * np.std(covered) / np.sqrt(12)
    # Two shares rounded to 0.01 add up to 1 as frequencies of 100 draws do, and a short log may not tell them apart.
    assert (any if (kind, arms) == ("rounded to 0.01", 2) else all)(recognised for recognised, _ in narrowing)
    # For an arm in play, either kind is worth at least 100 choices a round. The sd of a Brownian path goes as
    # the fourth root of that, and a quarter more is allowed for what the prior had already told.
    assert np.nanmedian([ratio for _, ratio in narrowing]) < 1.25 * 100**-0.25


@pytest.mark.slow
@pytest.mark.parametrize("allocator", ["plain", "floor", "mabwiser"])
def test_intervals_cover_an_independent_beta_bernoulli_sampler(allocator):
    rng, floor, covered = np.random.default_rng(0), 0.05 * (allocator == "floor"), []
    for seed in range(40):
        rates, sizes = 0.1 * np.exp(0.15 * rng.standard_normal(3)), rng.integers(500, 1500, 10)
        if allocator == "mabwiser":
            counts, means = oracles.mabwiser_experiment(rates, sizes, rng)
        else:
            counts, means = oracles.beta_bernoulli_experiment(rates, sizes, rng, floor)
        learner = bi.Learner("thompson", rewards="bernoulli", base_rate=0.1, floor=floor)
        fit = bi.fit(bi.ActionLog.from_counts(counts), learner, seed=seed, draws=300, tune=100, progress=False)
        tables = [fit.gaps(prob) for prob in (0.5, 0.9)]
        truth = pd.Series((means[:, [tables[0]["reference"][0]]] - means).ravel())
        scored = tables[0].eval("batch > 1 and arm != reference")
        covered.append([truth.between(gaps["lower"], gaps["upper"])[scored].mean() for gaps in tables])
    # These worlds are not drawn from the model's prior, so the promise is 85 to 95%, not 90% exactly. Intervals
    # that are too wide hardly show at 90%, so the same widths are held to what they would give at 50%.
    widths = special.ndtri([0.925, 0.975]) / special.ndtri(0.95)
    low, high = 2 * special.ndtr(np.outer(widths, special.ndtri([0.75, 0.95]))) - 1
    coverage, error = np.mean(covered, axis=0), 3 * np.std(covered, axis=0) / np.sqrt(len(covered))
    assert (low - error < coverage).all()
    assert (coverage < high + error).all()
    assert high[0] + error[0] < 0.75


def test_rounded_exploration_shares_give_the_gaps_back():
    counts, means = oracles.beta_bernoulli_experiment(
        np.linspace(0.1, 0.103, 5), [4000] * 10, np.random.default_rng(0), exploration=True
    )
    learner = bi.Learner("exploration", rewards="bernoulli", base_rate=0.1, allocation="rounded")
    gaps = bi.fit(bi.ActionLog.from_counts(counts), learner, seed=0, progress=False).gaps()
    truth = (means[:, [gaps["reference"][0]]] - means).ravel()
    assert np.abs(gaps["mean"] - truth).mean() < 0.15 * np.abs(truth).mean()


def test_a_floor_gives_a_one_sided_answer_and_no_base_rate_a_wider_one():
    stated = bi.Learner("thompson", **AB_TEST, base_rate=0.05, delay=1, warmup=1)
    log = bi.simulate(stated, {"old": 0.03, "new": 0.05, "newer": 0.05}, batch_size=[3000] * 8, counts=True, seed=0).log
    summary = bi.fit(log, stated, seed=0, progress=False).summary()
    assert "one-sided for arm old (held at the floor)" in summary.text
    vague = bi.fit(log, bi.Learner("thompson", **AB_TEST, delay=1, warmup=1), seed=0, draws=500, progress=False)
    vague = vague.summary()
    # Behind the floor the width is the prior's either way, so the arm to compare is the one still in play.
    assert vague.table["sd"][2] > 2 * summary.table["sd"][2] > 0
