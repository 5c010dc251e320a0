"""Learning rates, discounts, stickiness and drift, in the simulator and `replay`."""

import math

import numpy as np
import pandas as pd
import people
import pytest

import bayes_ilite as bi


def test_replay_gives_a_q_learners_values_and_probabilities():
    rng = np.random.default_rng(0)
    actions, rewards, values = people.play_q_learner(people.drifting(rng, 4, 80, 0.1), rng, 0.3, 0.5, -0.4)
    learner = bi.Learner("softmax", learning_rate=0.3, temperature=0.5, stickiness=-0.4)
    run = bi.replay(bi.ActionLog.from_actions(actions, arms=range(4)), learner, rewards)
    found = run.regressors()
    np.testing.assert_allclose(run.beliefs, values, atol=1e-12)
    np.testing.assert_allclose(found["prediction_error"], rewards - values[np.arange(80), actions], atol=1e-12)
    rivals = np.where(np.arange(4) == actions[:, None], -np.inf, values).max(axis=1)
    np.testing.assert_allclose(found["advantage"], found["belief"] - rivals, atol=1e-12)
    exact = people.q_log_likelihood(actions, rewards, 4, 0.3, 0.5, -0.4)[0]
    assert np.log(found["probability"]).sum() == pytest.approx(exact)


def test_replay_gives_a_discounted_thompson_samplers():
    rng = np.random.default_rng(0)
    actions, rewards, means = people.play_thompson(people.drifting(rng, 2, 80, 0.1), rng, discount=0.8)
    run = bi.replay(bi.ActionLog.from_actions(actions), bi.Learner("thompson", discount=0.8, stickiness=1), rewards)
    found = run.regressors()
    np.testing.assert_allclose(run.beliefs, means, atol=1e-12)
    exact = people.two_arm_thompson_log_likelihood(actions, rewards[:, None], 0.8, 1)[0]
    assert np.log(found["probability"]).sum() == pytest.approx(exact.item(), abs=1e-3)
    weight = (0.8 ** np.arange(78, -1, -1))[actions[:-1] == actions[-1]].sum()
    assert found["sd"].iloc[-1] == pytest.approx((1 + weight) ** -0.5)


@pytest.mark.parametrize(
    ("learner", "design"),
    [
        (bi.Learner("softmax", learning_rate=1, stickiness=1, lapse=0.1), {"forced": [1, 1, 0]}),
        (bi.Learner("greedy", learning_rate=0.2, discount=0.9, lapse=0.3, delay=2), {"batch_size": 4}),
        (bi.Learner("softmax", learning_rate=0.2, rewards="bernoulli"), {"batch_size": 6, "counts": True}),
        (bi.Learner("thompson", discount=0.8, rewards="bernoulli", world_drift=0.1), {"offered": {2: (9, 30)}}),
        (bi.Learner("ucb", discount=0.9, prior_variance=math.inf, warmup_pulls=2), {}),
        (bi.Learner("psi", discount=0.9, prior_covariance=np.eye(3) + 0.5), {}),
    ],
)
def test_replaying_a_simulation_gives_it_back(learner, design):
    """The simulator updates its totals a batch at a time, and `replay` filters the whole log."""
    run = bi.simulate(learner, [0.3, 0.5, 0.6], 48, episodes=3, seed=0, **design)
    again = bi.replay(run.log, learner, run.rewards)
    np.testing.assert_allclose(again.beliefs, run.beliefs, atol=1e-9)
    np.testing.assert_allclose(again.probabilities, run.probabilities, atol=1e-7)


def test_a_batch_moves_a_mean_as_that_many_equal_rewards_would():
    learner = bi.Learner("softmax", learning_rate=0.2, prior_mean=1)
    counted = bi.ActionLog.from_counts([[3, 0], [1, 1]], rewards=[[6, 0], [0, 0]])
    assert bi.replay(counted, learner).beliefs[1] == pytest.approx([2 - 0.8**3, 1])


def test_stickiness_passes_over_a_missed_round_and_ends_with_the_episode():
    table = {"episode": [1, 1, 1, 2], "arm": ["a", None, "b", "b"], "reward": [0, None, 0, 0]}
    run = bi.replay(bi.ActionLog.from_frame(pd.DataFrame(table)), bi.Learner("softmax", stickiness=math.log(3)))
    assert run.probabilities[:, 0] == pytest.approx([0.5, 0.75, 0.75, 0.5])


def test_the_true_means_drift_by_the_stated_variance():
    run = bi.simulate(bi.Learner("phi", world_drift=0.04, noise_variance=1e-8), [0, 1], 26, episodes=2000, seed=0)
    assert run.true_means.var(axis=0) == pytest.approx(25 * 0.04, rel=4 * math.sqrt(2 / 2000))
    np.testing.assert_allclose(run.rewards, run.drifting_means[np.arange(52_000), run.log.actions], atol=1e-3)
    assert (run.regret().groupby("episode")["regret"].diff().dropna() >= 0).all()


@pytest.mark.parametrize(
    ("policy", "fields", "cause"),
    [
        ("thompson", {"learning_rate": 0.3}, "learning_rate cannot go with the policy 'thompson'"),
        ("softmax", {"learning_rate": 0.3, "bonus": 1}, "learning_rate cannot go with bonus"),
        ("softmax", {"learning_rate": 0.3, "prior_variance": math.inf}, "learning_rate cannot be given too"),
        ("softmax", {"learning_rate": 0}, "above 0 and at most 1"),
        ("greedy", {"stickiness": 1}, "stickiness cannot go with the policy 'greedy'"),
        ("phi", {"stickiness": bi.Unknown(1, 2)}, r"like Unknown\(0, sd=1\)"),
        ("phi", {"discount": bi.Unknown(0.5, sd=1)}, r"like Unknown\(0.3, 3\)"),
        ("phi", {"discount": bi.Unknown(1, 2)}, "below 1"),
    ],
)
def test_parts_that_do_not_go_together_are_named(policy, fields, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.Learner(policy, **fields)
