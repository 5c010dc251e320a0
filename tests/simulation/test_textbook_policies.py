"""Maillard, Gumbel, softmax, greedy, UCB, MOSS, a bonus and learners without a prior, simulated and replayed."""

import math
from dataclasses import replace

import algorithms
import numpy as np
import pytest
import textbook
from misfits import MEANS
from scipy import special

import bayes_ilite as bi


def bare(policy, **fields):
    return bi.Learner(policy, prior_variance=math.inf, **fields)


def history(run):
    """The (round, arm) pulls and sums of rewards before each round."""
    pulled = np.eye(run.log.n_arms)[run.log.actions]
    return (np.cumsum(gain, axis=0) - gain for gain in (pulled, pulled * run.rewards[:, None]))


def winners(index):
    best = np.isclose(index, index.max(axis=1, keepdims=True), rtol=0, atol=1e-12)
    return best / best.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("has_prior", [True, False])
@pytest.mark.parametrize("policy", ["maillard", "softmax", "greedy", "ucb"])
def test_probabilities_follow_the_formulas(policy, has_prior, rewards):
    noise = {"noise_variance": 4} if rewards == "gaussian" else {}
    prior = {"prior_variance": 1} if noise else {"prior_successes": 1}
    learner = (bi.Learner if has_prior else bare)(
        policy, rewards=rewards, bonus=0.7, temperature=0.5, lapse=0.1, **noise, **(prior if has_prior else {})
    )
    run, alpha = bi.simulate(learner, [0.3, 0.5, 0.6], 80, seed=0), 2 if noise else 1
    pulls, sums = (values[3:] for values in history(run))
    if not has_prior:
        mean, sd = sums / pulls, alpha / np.sqrt(pulls)
        assert run.log.actions[:3].tolist() == [0, 1, 2]
    elif noise:
        mean, sd = sums / (pulls + 4), np.sqrt(4 / (pulls + 4))
    else:
        mean = (sums + 1) / (pulls + 2)
        sd = np.sqrt(mean * (1 - mean) / (pulls + 3))
    raised, t = mean + 0.7 * sd, np.arange(4, 81)[:, None]
    expected = {
        "maillard": special.softmax(-((raised.max(axis=1)[:, None] - raised) ** 2) / (2 * (0.5 * sd) ** 2), axis=1),
        "softmax": special.softmax(raised / (0.5 * alpha), axis=1),
        "greedy": winners(raised),
        "ucb": winners(raised + 0.5 * sd * np.sqrt(2 * np.log(t))),
    }[policy]
    np.testing.assert_allclose(run.beliefs[3:], mean, atol=1e-12)
    np.testing.assert_allclose(run.probabilities[3:], 0.9 * expected + 0.1 / 3, atol=1e-9)
    np.testing.assert_allclose(bi.replay(run.log, learner, run.rewards).probabilities, run.probabilities, atol=1e-9)


@pytest.mark.parametrize("policy", ["maillard", "gumbel", "softmax", "ucb", "greedy"])
def test_the_simulator_explores_as_much_as_the_textbook_algorithm(policy):
    theirs = textbook.play(policy, 3, 40, np.random.default_rng(0), runs=2000)[0]
    ours = bi.simulate(textbook.learner(policy), None, 40, arms=3, episodes=2000, seed=0).log.actions.reshape(2000, 40)
    switches = [(np.diff(actions) != 0).sum(axis=1) for actions in (ours, theirs)]
    assert abs(switches[0].mean() - switches[1].mean()) < 4 * np.sqrt((switches[0].var() + switches[1].var()) / 2000)


@pytest.mark.parametrize("horizon", [150, None])
def test_moss_chooses_as_the_textbook_algorithm_does(horizon):
    run = bi.simulate(bi.Learner("moss", horizon=horizon), [0, 0.1, 0.3], 150, seed=0)
    rounds = enumerate(zip(*history(run), strict=True), 1)
    rng = np.random.default_rng(0)
    theirs = [algorithms.moss(horizon or t)(pulls, sums, sums, t, rng)[0] for t, (pulls, sums) in rounds]
    assert run.log.actions.tolist() == theirs


def test_arcsine_ucb_takes_the_greatest_bound_on_that_scale():
    run = bi.simulate(bi.Learner("arcsine_ucb", rewards="bernoulli"), [0.05, 0.2, 0.3], 300, seed=0)
    pulls, sums = (x[3:] for x in history(run))
    bonus = np.sqrt(2 * np.log(np.arange(4, 301))[:, None] / pulls)
    index = np.arcsin(np.sqrt((4 * sums + 1) / (4 * pulls + 2))) + bonus
    np.testing.assert_allclose(index[np.arange(297), run.log.actions[3:]], index.max(axis=1))
    for fields in ({}, {"rewards": "bernoulli", "prior_successes": 2}):
        with pytest.raises(bi.InputError, match="rewards='bernoulli', with no prior"):
            bi.Learner("arcsine_ucb", **fields)


@pytest.mark.parametrize("counts", [False, True])
def test_a_first_batch_is_shared_among_the_untried_arms(counts):
    learner = bare("ucb")
    run = bi.simulate(learner, MEANS, 200, batch_size=50, counts=counts, seed=0)
    by_batch = run.probabilities[:: 1 if counts else 50]
    assert (by_batch[0] == 0.25).all()
    assert (by_batch[1:].max(axis=1) == 1).all()
    np.testing.assert_allclose(bi.replay(run.log, learner, run.rewards).probabilities, run.probabilities)


@pytest.mark.parametrize(
    ("demonstrator", "learner"),
    [
        (bi.Maillard(2.0), bare("maillard", noise_variance=2)),
        (bi.BoltzmannGumbel(), bare("gumbel")),
        (bi.BoltzmannGumbel(constant=0.5), bare("gumbel", temperature=0.5)),
        (bi.UCB(4.0), bare("greedy", noise_variance=4, bonus=math.sqrt(4 * math.log(60)))),
    ],
)
def test_the_demonstrators_are_learners(demonstrator, learner):
    run = bi.simulate(demonstrator, MEANS, 60, seed=0)
    np.testing.assert_array_equal(run.log.actions, bi.simulate(learner, MEANS, 60, seed=0).log.actions)
    np.testing.assert_allclose(bi.replay(run.log, demonstrator, run.rewards).probabilities, run.probabilities)


@pytest.mark.parametrize("demonstrator", [bi.Maillard, bi.BoltzmannGumbel, bi.UCB, bi.Elimination])
def test_a_demonstrators_noise_variance_may_be_an_array_of_one_number(demonstrator):
    plain, *arrays = (bi.simulate(demonstrator(v), MEANS, 60, seed=0) for v in (2, np.array(2.0), np.array([2.0])))
    for run in arrays:
        np.testing.assert_array_equal(run.probabilities, plain.probabilities)
    with pytest.raises(bi.InputError, match="noise_variance must be a positive number"):
        demonstrator(np.array([1.0, 2.0]))


@pytest.mark.parametrize("fields", [{"rewards": "bernoulli"}, {"prior_covariance": np.eye(2)}])
def test_a_bonus_reaches_thompson_sampling_that_is_integrated_exactly(fields):
    learner = bi.Learner("thompson", bonus=1.0, **fields)
    run = bi.simulate(learner, [0.5, 0.5], 241, forced=[0] * 200 + [1] * 40, seed=0)
    pulls = next(history(run))[-1]
    mean = run.beliefs[-1]
    sd = np.sqrt(mean * (1 - mean) / (pulls + 3) if "rewards" in fields else 1 / (pulls + 1))
    plain = bi.replay(run.log, replace(learner, bonus=0), run.rewards).probabilities[-1, 1]
    moved = special.ndtri(run.probabilities[-1, 1]) - special.ndtri(plain)
    # Beta beliefs this large are normal to within a few per cent.
    assert moved == pytest.approx((sd[1] - sd[0]) / np.hypot(*sd), rel=0.05)


@pytest.mark.parametrize("policy", ["phi", "maillard", "softmax"])
def test_exact_probabilities_are_inverted_with_the_bonus_taken_off(policy):
    learner = bare(policy, bonus=0.5, world_variance=1)
    run = bi.simulate(learner, [0, 0.1, 0.2], 60, seed=0)
    log, truth = run.log_with(probabilities=True), run.gaps()["gap"][9:]
    fit = bi.fit(log, learner, evidence="probabilities", seed=0, draws=20)
    np.testing.assert_allclose(fit.gaps()["mean"][9:], truth, atol=1e-6)
    if policy == "phi":
        np.testing.assert_allclose(bi.ilite(log, learner).gaps()["gap"][9:], truth, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bi.simulate(bi.Learner("unknown"), MEANS, 5), "named policy"),
        (lambda: bare("ucb", rewards="bernoulli", prior_successes=2), "no prior"),
        (lambda: bi.Learner("ucb", prior_variance=[1, math.inf]), "positive number"),
        (lambda: bi.Learner("ucb", rewards="bernoulli", prior_variance=2), "only to rewards='gaussian'"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(call, cause):
    with pytest.raises(bi.InputError, match=cause):
        call()
