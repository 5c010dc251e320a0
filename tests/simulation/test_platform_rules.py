"""Offers, reserved shares, warm-ups and top-two sampling, in the simulator and the closed form."""

import math

import numpy as np
import oracles
import pytest

import bayes_ilite as bi

SPANS = {2: (9, None), 0: (None, 20)}
OFFERED = np.column_stack([np.arange(30) < 20, np.ones(30), np.arange(30) >= 8, np.ones(30)]) > 0
MEANS = [0.3, 0.4, 0.5, 0.45]
DRAWS = 200_000


def known(run):
    """The (round, arm) pulls and sums of rewards before each round."""
    pulled = np.eye(run.log.n_arms)[run.log.actions]
    return (values.cumsum(axis=0) - values for values in (pulled, pulled * run.rewards[:, None]))


def assert_frequencies(counts, stated):
    assert (np.abs(counts / DRAWS - stated) <= 4 * np.sqrt(stated * (1 - stated) / DRAWS) + 1e-5).all()


def test_estimated_variances_give_the_chances_of_normal_draws():
    normal = {"rewards": "bernoulli", "prior_variance": math.inf, "rate_variance": "estimated"}
    run, rng = (
        bi.simulate(bi.Learner("thompson", **normal), MEANS, 400, batch_size=200, seed=0),
        np.random.default_rng(0),
    )
    pulls, sums = (values[200] for values in known(run))
    rate = sums / pulls
    draws = rng.normal(rate, np.sqrt(rate * (1 - rate) / (pulls - 1)), (DRAWS, 4))
    assert_frequencies(np.bincount(draws.argmax(axis=1), minlength=4), run.probabilities[200])
    for left_out in ("rewards", "prior_variance"):
        with pytest.raises(bi.InputError, match="rate_variance='estimated' is for"):
            bi.Learner("thompson", **{name: value for name, value in normal.items() if name != left_out})


def test_the_policy_and_every_adjustment_act_on_the_offered_arms_alone():
    learner = bi.Learner("psi", power=0.7, lapse=0.1, floor=0.15, reserved={0: 0.2, 2: 0.05})
    run = bi.simulate(learner, MEANS, 30, offered=SPANS, seed=0)
    np.testing.assert_array_equal(run.log.offered, OFFERED)
    for pulls, sums, marks, stated in zip(*known(run), OFFERED, run.probabilities, strict=True):
        mean, sd = (sums / (1 + pulls))[None, marks], (1 + pulls[None, marks]) ** -0.5
        p = oracles.lite_probabilities(oracles.psi, mean, sd)[0] ** 0.7
        p = oracles.floored(0.9 * p / p.sum() + 0.1 / marks.sum(), 0.15)
        given = np.array([0.2, 0, 0.05, 0])[marks]
        np.testing.assert_allclose(stated[marks], given + (1 - given.sum()) * p, atol=1e-7)
        assert not stated[~marks].any()


@pytest.mark.parametrize(
    "policy", ["thompson", "exploration", "top_two", "top_two_one_draw", "maillard", "gumbel", "softmax", "ucb"]
)
def test_an_arm_that_is_never_on_offer_changes_nothing(policy):
    learner, offered = bi.Learner(policy), np.tile([True, True, False, True], (30, 1))
    run = bi.simulate(learner, [0.3, 0.4, 9.0, 0.45], 30, offered=offered, seed=0)
    without = bi.ActionLog.from_actions(run.log.actions, arms=[0, 1, 3], rewards=run.rewards)
    np.testing.assert_allclose(run.probabilities[:, offered[0]], bi.replay(without, learner).probabilities, atol=1e-6)


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
def test_top_two_takes_the_first_or_second_of_the_offered_draws(rewards):
    run, rng = (
        bi.simulate(bi.Learner("top_two_one_draw", rewards=rewards), MEANS, 30, offered=SPANS, seed=0),
        np.random.default_rng(0),
    )
    for step in (7, 8, 19, 29):
        pulls, sums = (values[step] for values in known(run))
        if rewards == "gaussian":
            draws = rng.normal(sums / (1 + pulls), (1 + pulls) ** -0.5, (DRAWS, 4))
        else:
            draws = rng.beta(1 + sums, 1 + pulls - sums, (DRAWS, 4))
        ranking = np.argsort(-np.where(OFFERED[step], draws, -np.inf), axis=1)
        chosen = ranking[np.arange(DRAWS), rng.integers(2, size=DRAWS)]
        assert_frequencies(np.bincount(chosen, minlength=4), run.probabilities[step])


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 0.5), (2, 20)])
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.6])
def test_the_model_gives_a_newcomer_its_exact_chance(prior, rate):
    parts = bi.Learner("thompson", rewards="bernoulli").parts
    values = {"prior_successes": np.full(3, 1.0 * prior[0]), "prior_failures": np.full(3, 1.0 * prior[1])}
    pulls = np.array([5000.0, 8000, 0])
    sums = pulls * rate * [1, 1.03, 0]
    exact = oracles.beta_best(prior[0] + sums, prior[1] + pulls - sums)
    np.testing.assert_allclose(np.exp(parts.log_probabilities(values, pulls, sums)), exact, atol=1e-3)


def test_warmup_pulls_starts_again_for_an_arm_that_joins():
    run = bi.simulate(bi.Learner("phi", warmup_pulls=3), [0, 2, 0], 90, offered={2: (41, None)}, seed=0)
    pulls, offered = next(known(run)), run.log.offered
    warming = ((pulls < 3) & offered).any(axis=1)
    is_uniform = np.isclose(run.probabilities, offered / offered.sum(axis=1, keepdims=True)).all(axis=1)
    np.testing.assert_array_equal(is_uniform, warming)
    assert warming[[0, 39, 40, 89]].tolist() == [True, False, True, False]


def test_without_a_prior_an_arm_that_joins_goes_first():
    run = bi.simulate(bi.Learner("greedy", prior_variance=math.inf), [5, 0, -5], 20, offered={2: (11, None)}, seed=0)
    assert np.flatnonzero(run.log.actions == 2).tolist() == [10]


def test_the_closed_form_is_exact_for_the_arms_on_offer_and_silent_on_the_others():
    learner = bi.Learner("phi", lapse=0.1, reserved={1: 0.1})
    run = bi.simulate(learner, MEANS, 30, offered=SPANS, seed=0)
    gaps = bi.ilite(run.log_with(probabilities=True), learner, reference=1).gaps()
    np.testing.assert_array_equal(gaps["offered"], OFFERED.ravel())
    np.testing.assert_allclose(gaps["gap"], run.gaps(reference=1)["gap"].where(gaps["offered"]), atol=1e-8)


@pytest.mark.parametrize(
    ("fields", "message"), [({"reserved": 0.3}, "add up to 1.2"), ({"reserved": {"x": 0.1}}, "reserved names 'x'")]
)
def test_reserved_shares_must_suit_the_arms(fields, message):
    with pytest.raises(bi.InputError, match=message):
        bi.simulate(bi.Learner("phi", **fields), MEANS, 30)
