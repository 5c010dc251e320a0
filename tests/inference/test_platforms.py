"""Experiments as platforms run them. benchmarks/experiments.py has the long versions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from monte_carlo import assert_agree, assert_errors_match_the_sds
from platforms import beta_experiment, mabwiser_changing, offers, published_weights
from priors import with_priors
from scipy import special, stats

import bayes_ilite as bi
from bayes_ilite.learner.candidates import candidates_of

PLATFORM = bi.Learner("thompson", rewards="bernoulli", base_rate=0.05)
GROWTHBOOK = replace(bi.Learner.from_toml(Path(__file__).parents[2] / "models/growthbook.toml"), base_rate=0.05)
QUICK = {"seed": 0, "draws": 300, "tune": 100, "progress": False}
RUNS = 24


def rates_near_the_base(rng):
    return 0.05 * np.exp(0.12 * rng.standard_normal(4))


def as_episodes(by_run, name, **columns):
    """A long table from (run, batch, arm) values."""
    index = pd.MultiIndex.from_product(map(range, np.shape(by_run)), names=["episode", "batch", "arm"])
    return pd.DataFrame({name: np.ravel(by_run), **columns}, index).reset_index()


def assert_calibrated(fit, means):
    gaps = fit.gaps(reference=0).assign(truth=(np.array(means)[..., :1] - means).ravel())
    gaps = gaps[gaps.get("offered", True) & (gaps["sd"] > 0)]
    assert_errors_match_the_sds((((gaps["mean"] - gaps["truth"]) / gaps["sd"]) ** 2).groupby(gaps["episode"]).mean())
    assert not fit.surprises


@pytest.mark.slow
@pytest.mark.parametrize(
    ("feature", "allocator", "rules"),
    [
        ("added", beta_experiment, {}),
        ("removed", beta_experiment, {}),
        ("some days", beta_experiment, {}),
        ("added", mabwiser_changing, {}),
        ("removed", mabwiser_changing, {}),
        ("none", beta_experiment, {"reserved": np.array([0.1, 0, 0, 0])}),
        ("none", beta_experiment, {"reserved": np.full(4, 0.01), "top_two": True}),
    ],
    ids=["added", "removed", "some days", "add_arm", "remove_arm", "holdout", "top-two"],
)
def test_errors_match_the_intervals_on_an_independent_allocators_logs(feature, allocator, rules):
    rng = np.random.default_rng(0)
    offered = offers(feature, 8, 4, rng)
    runs = (allocator(rates_near_the_base(rng), 1000, offered, rng, **rules) for _ in range(RUNS))
    counts, means = zip(*runs, strict=True)
    log = bi.ActionLog.from_frame(as_episodes(counts, "count", offered=np.tile(offered.ravel(), RUNS)))
    policy = "top_two_one_draw" if "top_two" in rules else "thompson"
    assert_calibrated(bi.fit(log, replace(PLATFORM, policy=policy, reserved=rules.get("reserved", 0)), **QUICK), means)


def test_growthbooks_weights_are_recognised_as_ten_thousand_draws():
    rng = np.random.default_rng(0)
    weights, means = zip(*(published_weights(rates_near_the_base(rng), 3000, 8, rng) for _ in range(RUNS)), strict=True)
    log = bi.ActionLog.from_frame(as_episodes(weights, "weight"), users=3000)
    fit = bi.fit(log, GROWTHBOOK, **QUICK)
    assert "frequencies of 10,000 draws" in repr(fit)
    assert_calibrated(fit, means)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_ilite.ReadingWarning")
@pytest.mark.parametrize("feature", ["added", "removed", "none"])
def test_an_undeclared_change_is_noticed_and_an_ordinary_log_is_not(feature):
    rng, flagged = np.random.default_rng(0), 0
    for _ in range(12):
        counts = beta_experiment(rates_near_the_base(rng), 1000, offers(feature, 8, 4, rng), rng)[0]
        flagged += bool(bi.fit(bi.ActionLog.from_counts(counts, cumulative=False), PLATFORM, **QUICK).surprises)
    if feature == "none":
        assert flagged <= stats.binom.ppf(0.99, 12, 0.05)
    else:
        assert flagged >= stats.binom.ppf(0.01, 12, 0.9)


JOINS = {"A": [500, 400, 350, 150, 250], "B": [500, 600, 650, 250, 450], "C": [0, 0, 0, 600, 300]}
LEAVES = {"A": [330, 300, 350, 450, 400], "B": [340, 380, 300, 550, 600], "C": [330, 320, 350, 0, 0]}


@pytest.mark.parametrize(
    ("counts", "offered", "warmup", "remedy"),
    [
        (JOINS, None, 1, r"offered=\{'C': \(4, None\)\} \(--offered C=4\.\.\)"),
        (LEAVES, None, 1, r"offered=\{'C': \(None, 3\)\} \(--offered C=\.\.3\)"),
        ({"A": JOINS["A"], "B": JOINS["B"]}, None, 3, "The warm-up was not uniform.*lower warmup"),
        # A flat prior wins 60% of the draws only against rates near 40%.
        (JOINS, {"C": (4, None)}, 1, "success rate near (39|40).*where base_rate is 5.0%"),
    ],
)
def test_the_fit_warns_and_the_check_fails_with_the_remedy(counts, offered, warmup, remedy):
    with pytest.warns(bi.ReadingWarning, match=remedy) as caught:
        fit = bi.fit(bi.ActionLog.from_counts(counts, offered=offered), replace(PLATFORM, warmup=warmup), **QUICK)
    sentence = str(caught.pop(bi.ReadingWarning).message)
    assert not fit.check().ok
    assert sentence in fit.check().text
    assert fit.summary().text.startswith(sentence)
    assert "lapse" not in fit.check().text


def test_an_undeclared_holdout_fails_the_check():
    rng = np.random.default_rng(0)
    counts = beta_experiment([0.03, 0.05, 0.052], 3000, np.ones((14, 3), bool), rng, np.array([0.1, 0, 0]))[0]
    assert "reserved share" in bi.fit(bi.ActionLog.from_counts(counts), PLATFORM, **QUICK).check().text


def test_an_arm_that_was_never_chosen_is_said_to_have_no_answer(tmp_path):
    with pytest.warns(bi.ReadingWarning, match="Arm b was never pulled.*cannot tell its gap"):
        fit = bi.fit(bi.ActionLog.from_actions(["a"] * 500, arms=["a", "b"]), PLATFORM, **QUICK)
    assert "Arm b: the log cannot tell its gap." in fit.summary().text
    for table in (fit.gaps(), fit.own_probability(), fit.summary().table):
        assert (table[["mean", "sd", "lower", "upper"]].isna().all(axis=1) == (table["arm"] == "b")).all()
    assert fit.summary().table["own_probability"].isna().tolist() == [False, True]
    bi.write_report(fit, tmp_path / "report.html")


@pytest.mark.parametrize("delay", [0, 3])
def test_a_silence_after_a_forced_pull_is_not_taken_for_a_late_start(delay):
    actions = ["a", "b"] + ["a"] * 500 + ["a", "b"] * 50
    log = bi.ActionLog.from_actions(actions, forced=np.arange(len(actions)) < 2)
    with pytest.warns(bi.ReadingWarning, match="Arm b had no pull for a long stretch, which"):
        bi.fit(log, replace(PLATFORM, lapse=0.2, delay=delay), **QUICK)


def test_before_any_reward_a_platform_without_a_prior_has_gaps_of_exactly_zero():
    counts = pd.DataFrame([[670, 660, 670], [570, 1070, 360]])
    gaps = bi.fit(bi.ActionLog.from_counts(counts), GROWTHBOOK, **QUICK).gaps()
    assert not gaps.query("batch == 1")[["mean", "sd", "lower", "upper"]].any(axis=None)


def test_two_arms_over_three_days_converge_to_an_importance_samplers_answer():
    """Its successes are continuous, as the model's are. Whole ones would move the mean by a fifth of its sd."""
    counts, rng, particles = np.array([[500, 500], [400, 600], [350, 650]]), np.random.default_rng(0), 2_000_000
    fit = bi.fit(bi.ActionLog.from_counts(counts), PLATFORM, seed=0, progress=False)
    assert fit.diagnose().ok
    spread = np.sqrt(0.09 * 6 ** rng.standard_normal((particles, 1)) * 0.05 * 0.95)
    true_angles = 2 * np.arcsin(np.sqrt(0.05)) + spread * rng.standard_normal((particles, 2))
    noise, log_weight = 0.0, 0.0
    for day in (1, 2):
        noise += np.sqrt(counts[day - 1]) * rng.standard_normal((particles, 2))
        pulls = counts[:day].sum(axis=0)
        successes = (pulls + 0.5) * np.sin(np.clip(true_angles + noise / pulls, 0, np.pi) / 2) ** 2 - 0.25
        mean = (successes + 1) / (pulls + 2)
        z = (mean[:, 1] - mean[:, 0]) / np.sqrt(np.sum(mean * (1 - mean) / (pulls + 3), axis=1))
        log_weight += counts[day, 0] * special.log_ndtr(-z) + counts[day, 1] * special.log_ndtr(z)
    draws = fit.gap_draws([3]).sel(batch=3, arm=0).to_numpy()
    assert_agree(draws, mean[:, 1] - mean[:, 0], special.softmax(log_weight))


def test_batches_of_a_hundred_million_converge_or_say_what_they_hide():
    def fitted(rates, **options):
        counts, means = oracles.beta_bernoulli_experiment(rates, [10**8] * 5, np.random.default_rng(0), floor=1e-300)
        return bi.fit(bi.ActionLog.from_counts(counts), PLATFORM, progress=False, seed=0, **options), means

    fit, means = fitted([0.05, 0.05001, 0.05002])
    last = fit.gaps(rounds=5, reference=0)[1:]
    assert fit.diagnose().ok
    assert (np.abs(last["mean"] - (means[-1, 0] - means[-1, 1:])) < 4 * last["sd"]).all()
    assert "cannot tell how far behind the learner put 0, 1" in fitted([0.04, 0.05, 0.06], draws=30)[0].diagnose().text


@pytest.fixture(scope="module")
def audited():
    offered, rng = offers("added", 8, 4, None), np.random.default_rng(0)
    counts, means = beta_experiment([0.05, 0.053, 0.056, 0.055], 3000, offered, rng)
    actions = np.concatenate([np.repeat(np.arange(4), row) for row in counts])
    log = bi.ActionLog.from_actions(actions, batch_size=3000, offered=offered.repeat(3000, axis=0))
    return bi.fit(log, PLATFORM, reference=0, seed=0, progress=False), counts, means


def test_the_summary_gives_points_lift_and_the_learners_own_probability(audited):
    fit, counts, means = audited
    summary, trials = fit.summary(prob=0.999), counts[:-1].sum(axis=0) + 2
    truths = {
        "own_probability": oracles.beta_best(means[-1] * trials, (1 - means[-1]) * trials),
        "lift": means[-1] / means[-1, 0] - 1,
    }
    for name, truth in truths.items():
        lower, upper = summary.table[f"{name}_lower"], summary.table[f"{name}_upper"]
        assert ((lower <= truth) & (truth <= upper)).all()
        assert (upper - lower).max() < np.ptp(truth)
    best = summary.table.loc[summary.table["believed_best"].idxmax()]
    assert f"Its own probability that arm {best['arm']} was best was {best['own_probability']:.0%}" in summary.text
    assert f"gap {100 * best['mean']:.3g} points" in summary.text


def test_tables_by_batch_mark_the_arms_that_were_not_on_offer(audited):
    fit = audited[0]
    by_batch, by_round = fit.gaps(by="batch"), fit.gaps(rounds=np.arange(1, 9) * 3000)
    assert by_batch["batch"].tolist() == np.repeat(np.arange(1, 9), 4).tolist()
    np.testing.assert_array_equal(by_batch["mean"], by_round["mean"])
    assert by_batch.query("not offered")[["batch", "arm"]].to_numpy().tolist() == [[1, 3], [2, 3], [3, 3], [4, 3]]
    for chances in (fit.believed_best(by="batch")["probability"], fit.own_probability(by="batch")["mean"]):
        np.testing.assert_allclose(chances.groupby(by_batch["batch"]).sum(), 1)
        assert not chances[~by_batch["offered"]].any()
    shaded = [len(ax.patches) + len(ax.collections) for ax in bi.plot_gaps(fit).axes]
    assert shaded[0] == shaded[1] < shaded[2]


def test_top_two_is_a_candidate_for_batches_of_three_arms_or_more():
    def is_candidate(log):
        return "top_two" in [member.policy for member in candidates_of(with_priors("unknown"), log)]

    assert is_candidate(bi.ActionLog.from_counts(JOINS))
    assert not is_candidate(bi.ActionLog.from_counts([[5, 4], [2, 7]]))
    assert not is_candidate(bi.ActionLog.from_actions([0, 1, 2, 2]))
