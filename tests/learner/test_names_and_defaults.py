"""What a policy's name and an unstated field mean, where a learner is played or inverted in closed form."""

import math

import numpy as np
import pytest

import bayes_ilite as bi
from bayes_ilite.cli.values import setting
from bayes_ilite.learner.learner import learner_from_fields
from bayes_ilite.learner.serialise import encoded_fields

MEANS, DRAWS = [0.3, 0.4, 0.5, 0.45], 200_000


def tallies(run):
    """The (round, arm) pulls and sums of rewards before each round."""
    pulled = np.eye(run.log.n_arms)[run.log.actions]
    return (values.cumsum(axis=0) - values for values in (pulled, pulled * run.rewards[:, None]))


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("policy", ["ucb", "maillard", "gumbel"])
def test_these_policies_go_by_sample_means_unless_a_prior_is_stated(policy, rewards):
    run = bi.simulate(bi.Learner(policy, rewards=rewards), MEANS, 40, seed=0)
    pulls, sums = tallies(run)
    assert run.log.actions[:4].tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(run.beliefs[4:], sums[4:] / pulls[4:])
    gaussian = rewards == "gaussian"
    for prior in ({"prior_variance": 1}, {"prior_mean": 0}) if gaussian else ({"prior_successes": 1},):
        run = bi.simulate(bi.Learner(policy, rewards=rewards, **prior), MEANS, 40, seed=0)
        pulls, sums = tallies(run)
        np.testing.assert_allclose(run.beliefs, sums / (pulls + 1) if gaussian else (sums + 1) / (pulls + 2))


def test_simulating_and_the_closed_form_take_an_unstated_prior_variance_to_be_1():
    unstated, one = bi.Learner("phi"), bi.Learner("phi", prior_variance=1, world_variance=1)
    first, second = (bi.simulate(learner, None, 50, arms=3, seed=0) for learner in (unstated, one))
    np.testing.assert_array_equal(first.beliefs, second.beliefs)
    np.testing.assert_allclose(bi.replay(first.log, unstated, first.rewards).beliefs, first.beliefs, atol=1e-12)
    assert bi.ilite(first.log, unstated).prior_variance.tolist() == [1, 1, 1]


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("leader_share", [0.5, 0.8])
def test_top_two_redraws_until_another_arm_is_best(rewards, leader_share):
    offered, rng = np.tile([True, True, False, True], (30, 1)), np.random.default_rng(0)
    learner = bi.Learner("top_two", rewards=rewards, leader_share=leader_share)
    run = bi.simulate(learner, MEANS, 30, offered=offered, seed=0)
    pulls, sums = (values[-1, offered[0]] for values in tallies(run))

    def best(size):
        if rewards == "bernoulli":
            return rng.beta(1 + sums, 1 + pulls - sums, (size, 3)).argmax(axis=1)
        return rng.normal(sums / (1 + pulls), (1 + pulls) ** -0.5, (size, 3)).argmax(axis=1)

    leader = best(DRAWS)
    chosen, challenges = leader.copy(), rng.random(DRAWS) > leader_share
    while (again := challenges & (chosen == leader)).any():
        chosen[again] = best(again.sum())
    p = run.probabilities[-1, offered[0]]
    assert (np.abs(np.bincount(chosen) / DRAWS - p) <= 4 * np.sqrt(p * (1 - p) / DRAWS)).all()


def test_a_clear_leader_gets_the_leaders_share():
    run = bi.simulate(bi.Learner("top_two", leader_share=0.7), [0, 0, 30], 200, seed=0)
    assert run.probabilities[-1, 2] == pytest.approx(0.7)
    with pytest.raises(bi.InputError, match="always splits them evenly"):
        bi.fit(bi.ActionLog.from_actions("abba"), bi.Learner("top_two"))


def test_a_lapse_fades_with_the_updates_and_the_closed_form_undoes_it():
    run = bi.simulate(bi.Learner("greedy", lapse=1, lapse_half_life=4), MEANS, 60, batch_size=5, seed=0)
    np.testing.assert_allclose(run.probabilities.min(axis=1)[5:], (1 / (1 + np.arange(60) // 5 / 4) / 4)[5:])
    learner = bi.Learner("phi", lapse=0.6, lapse_half_life=10)
    run = bi.simulate(learner, MEANS, 60, episodes=2, seed=0)
    closed = bi.ilite(run.log_with(probabilities=True), learner)
    np.testing.assert_allclose(closed.gaps()["gap"], run.gaps()["gap"], atol=1e-6)


def test_the_closed_form_recovers_one_arms_variance_and_leaves_the_rest():
    log = bi.simulate(bi.Learner("psi", prior_variance=[4, 1, 1, 1]), MEANS, 100, seed=0).log_with(probabilities=True)
    one_unknown = bi.Learner("psi", prior_variance=[bi.Unknown(1, 4), 1, 1, 1])
    np.testing.assert_allclose(bi.ilite(log, one_unknown).prior_variance, [4, 1, 1, 1], rtol=1e-6)
    with pytest.raises(bi.InputError, match="no prior variances explain"):
        bi.ilite(log, bi.Learner("psi", prior_variance=[1, bi.Unknown(1, 4), 1, 1]))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("unknown:1:4,1,2", [bi.Unknown(1, 4), 1, 2]),
        ("A=1,B=unknown:2:3", {"A": 1, "B": bi.Unknown(2, 3)}),
        ("unknown:1:4:by=site", bi.Unknown(1, 4, by="site")),
        ("inf", math.inf),
    ],
)
def test_flags_and_saved_fields_hold_an_unknown_for_one_arm(text, value):
    learner = bi.Learner("phi", prior_variance=value)
    assert learner_from_fields({"policy": "phi", "prior_variance": setting(text)}) == learner
    assert learner_from_fields(encoded_fields(learner)) == learner


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"lapse_half_life": 10}, "give the lapse too"),
        ({"lapse": 1}, "unless it fades"),
        ({"leader_share": 0.7}, "only to the policy 'top_two'"),
        ({"prior_variance": [bi.Unknown(1, 4, by="site"), 1]}, "cannot go by a condition"),
        ({"prior_variance": math.inf, "world_variance": "prior"}, "needs a learner with a Gaussian prior"),
        ({"world_correlation": 0.5}, "needs a world_variance"),
        ({"world_variance": 1, "world_correlation": 1}, "below 1"),
    ],
)
def test_what_does_not_go_together_is_refused(fields, cause):
    with pytest.raises(bi.InputError, match=cause):
        bi.Learner("phi", **fields)
