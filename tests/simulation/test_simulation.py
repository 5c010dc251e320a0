from dataclasses import replace

import numpy as np
import oracles
import pytest
from misfits import MEANS, RoundRobin

import bayes_ilite as bi
from bayes_ilite.simulation import engine

COVARIANCE = np.array([[1, 0.7, 0.2], [0.7, 1, 0.4], [0.2, 0.4, 0.8]])
DRAWS = 200_000


def state_before_last_round(demonstrator, means, rounds=12):
    run = bi.simulate(demonstrator, means, rounds, seed=3)
    pulled = np.eye(len(means))[run.log.actions[:-1]]
    return pulled.sum(axis=0), run.rewards[:-1] @ pulled, run.probabilities[-1]


def assert_frequencies(scores, stated, slack=0.0):
    found = np.bincount(scores.argmax(axis=1), minlength=len(stated)) / len(scores)
    assert np.sort(stated)[-2] > 0.02
    assert (np.abs(found - stated) <= 4 * np.sqrt(stated * (1 - stated) / len(scores)) + slack + 1e-5).all()


def test_thompson_probabilities_match_posterior_sampling():
    pulls, sums, stated = state_before_last_round(bi.Learner("thompson", temperature=1.5), [0, 0.1, 0.2])
    assert_frequencies(
        np.random.default_rng(0).normal(sums / (1 + pulls), 1.5 / np.sqrt(1 + pulls), (DRAWS, 3)), stated
    )


def test_correlated_thompson_probabilities_match_posterior_sampling():
    pulls, sums, stated = state_before_last_round(bi.Learner("thompson", prior_covariance=COVARIANCE), [0, 0.1, 0.2])
    posterior = np.linalg.inv(np.linalg.inv(COVARIANCE) + np.diag(pulls))
    assert_frequencies(np.random.default_rng(0).multivariate_normal(posterior @ sums, posterior, DRAWS), stated, 1e-3)


@pytest.mark.parametrize("rounds", [12, 600])
def test_beta_thompson_probabilities_match_posterior_sampling(rounds):
    learner = bi.Learner("thompson", rewards="bernoulli", prior_successes=[0.5, 1, 2])
    pulls, sums, stated = state_before_last_round(learner, [0.1, 0.1, 0.1], rounds)
    assert_frequencies(np.random.default_rng(0).beta(np.add([0.5, 1, 2], sums), 1 + pulls - sums, (DRAWS, 3)), stated)


@pytest.mark.parametrize(("options", "scale"), [({}, 2), ({"constant": 0.25}, 0.5)])
def test_boltzmann_gumbel_probabilities_match_its_rule(options, scale):
    pulls, sums, stated = state_before_last_round(bi.BoltzmannGumbel(noise_variance=4, **options), [0, 0.1, 0.2])
    assert_frequencies(np.random.default_rng(0).gumbel(sums / pulls, scale / np.sqrt(pulls), (DRAWS, 3)), stated)


def test_maillard_probabilities_match_its_rule():
    pulls, sums, stated = state_before_last_round(bi.Maillard(), [0, 0.1, 0.2])
    log_weights = -pulls * (np.max(sums / pulls) - sums / pulls) ** 2 / 2
    assert_frequencies(np.random.default_rng(0).gumbel(log_weights, 1, (DRAWS, 3)), stated)


def test_lite_on_beta_beliefs_uses_their_mean_and_sd():
    pulls, sums, stated = state_before_last_round(bi.Learner("psi", rewards="bernoulli"), [0.2, 0.4, 0.5])
    mean = (1 + sums) / (2 + pulls)
    expected = oracles.lite_probabilities(oracles.psi, mean[None], np.sqrt(mean * (1 - mean) / (pulls + 3))[None])
    np.testing.assert_allclose(stated, expected[0], atol=1e-9)


@pytest.mark.parametrize(
    "player", [bi.Learner("psi"), bi.Learner("thompson", delay=2), bi.Maillard(), bi.BoltzmannGumbel()]
)
def test_actions_are_drawn_from_the_stated_probabilities(player):
    run = bi.simulate(player, MEANS, 30, episodes=500, seed=0)
    p = run.probabilities
    assert (np.abs(run.log.pulls().sum(axis=0) - p.sum(axis=0)) < 4 * np.sqrt((p * (1 - p)).sum(axis=0))).all()


def test_ucb_pulls_the_highest_index():
    run = bi.simulate(bi.UCB(), MEANS, 300, seed=0)
    pulls = np.eye(4)[run.log.actions].cumsum(axis=0)[3:-1]
    assert run.log.actions[:4].tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(
        run.log.actions[4:], (run.beliefs[4:] + np.sqrt(4 * np.log(300) / pulls)).argmax(axis=1)
    )


def test_elimination_drops_an_arm_at_the_first_pass_where_it_is_two_radii_behind():
    run = bi.simulate(bi.Elimination(), [0, 2], 600, seed=0)
    passes = run.log.pulls()[0, 0]
    n = np.arange(1, passes + 1)
    behind = np.cumsum(run.rewards[1 : 2 * passes : 2] - run.rewards[: 2 * passes : 2]) / n
    assert run.log.actions.tolist() == [0, 1] * passes + [1] * (600 - 2 * passes)
    assert np.flatnonzero(behind >= 2 * np.sqrt(4 * np.log(600) / n)).tolist() == [passes - 1]


def test_compiled_and_general_loops_give_the_same_run(monkeypatch):
    learner = bi.Learner(
        "psi", prior_mean=[0, 1, 0, 2], prior_variance=3, noise_variance=2, lapse=0.1, warmup=4, temperature=2
    )
    fast = bi.simulate(learner, MEANS, 100, episodes=3, forced=[2, 2], seed=5)
    monkeypatch.setattr(engine, "can_look_ahead", lambda _: False)
    slow = bi.simulate(learner, MEANS, 100, episodes=3, forced=[2, 2], seed=5)
    np.testing.assert_array_equal(fast.log.actions, slow.log.actions)
    np.testing.assert_allclose(fast.beliefs, slow.beliefs, atol=1e-12)


@pytest.mark.parametrize("counts", [False, True])
def test_batches_delay_warmup_and_replay(counts):
    learner = bi.Learner("phi", delay=1, warmup=3, floor=0.1)
    run = bi.simulate(learner, MEANS, batch_size=[40, 10, 25, 30, 5], episodes=2, counts=counts, seed=0)
    table = run.log_with(rewards=True).to_frame().assign(pulls=run.log.counts if counts else 1)
    known = table.query("episode == 2 and batch <= 3").groupby("arm")[["reward", "pulls"]].sum()
    np.testing.assert_allclose(run.beliefs[-1], known["reward"] / (1 + known["pulls"]))
    assert (run.probabilities[: 3 if counts else 75] == 0.25).all()
    assert run.probabilities.min() == pytest.approx(0.1)
    again = bi.replay(run.log_with(rewards=True), learner)
    np.testing.assert_allclose(again.beliefs, run.beliefs, atol=1e-12)
    np.testing.assert_allclose(again.probabilities, run.probabilities, atol=1e-9)


@pytest.mark.parametrize("counts", [False, True])
def test_rounded_allocation_is_within_one_of_the_shares(counts):
    run = bi.simulate(
        bi.Learner("thompson", allocation="rounded"), [0, 0.05, 0.1], 1000, batch_size=100, counts=counts, seed=0
    )
    found = run.log.counts.reshape(10, 3) if counts else np.eye(3)[run.log.actions].reshape(10, 100, 3).sum(axis=1)
    assert np.abs(found - 100 * run.probabilities[:: 1 if counts else 100]).max() < 1


def test_the_log_holds_no_truth_and_the_seed_decides_it(run):
    assert run.log.probabilities is None
    assert run.log.rewards is None
    np.testing.assert_array_equal(bi.simulate(bi.Learner("phi"), MEANS, 500, seed=1).log.actions, run.log.actions)
    assert (run.gaps().query("round == 1")["gap"] == 0).all()


def test_own_demonstrator_and_regret():
    run = bi.simulate(RoundRobin(), {"a": 0, "b": 1}, 6, episodes=2)
    assert run.regret()["regret"].tolist() == [1, 1, 2, 2, 3, 3] * 2
    assert run.log.arms == ("a", "b")


def test_a_broken_demonstrator_and_absent_rewards_are_named(run):
    class Broken:
        def decide(self, history):
            return history.pulls, history.pulls

    with pytest.raises(bi.InputError, match=r"Broken\.decide gave probabilities"):
        bi.simulate(Broken(), MEANS, 5)
    with pytest.raises(bi.InputError, match="needs the rewards"):
        bi.replay(run.log, bi.Learner("phi"))
    with pytest.raises(bi.InputError, match="not a number"):
        bi.replay(replace(run.log, rewards=np.full(500, np.nan)), bi.Learner("phi"))
