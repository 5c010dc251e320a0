"""Learners that forget or repeat themselves, played one round at a time. They share no code with the package.

Rewards have variance 1, and priors are standard normal. Each `play` returns the actions, the rewards and the
(round, arm) means that chose them.
"""

import numpy as np
from scipy.special import log_softmax, ndtr


def drifting(rng, arms, rounds, drift):
    """(round, arm) true means that start from the prior and take a random walk."""
    moves = rng.standard_normal((rounds, arms))
    moves[1:] *= np.sqrt(drift)
    return moves.cumsum(axis=0)


def swapping(rng, arms, rounds):
    """Halfway, the best and the worst arm change places."""
    means = np.tile(rng.standard_normal(arms), (rounds, 1))
    ends = [means[0].argmax(), means[0].argmin()]
    means[rounds // 2 :, ends] = means[0, ends[::-1]]
    return means


def play_q_learner(world, rng, learning_rate, temperature, stickiness=0.0, start=0.0, successes=False):
    values, last, record = np.full(world.shape[1], start), None, []
    for means in world:
        scores = values / temperature + stickiness * (np.arange(len(values)) == last)
        last = np.argmax(scores + rng.gumbel(size=len(values)))
        reward = float(rng.random() < means[last]) if successes else rng.normal(means[last])
        record.append((last, reward, values.copy()))
        values[last] += learning_rate * (reward - values[last])
    return tuple(map(np.array, zip(*record, strict=True)))


def play_thompson(world, rng, discount=1.0, stickiness=0.0):
    """A draw that leads for another arm than the last is kept with a chance that gives the stickiness."""
    pulls, sums, last, record = np.zeros(world.shape[1]), np.zeros(world.shape[1]), None, []
    for means in world:
        while True:
            arm = np.argmax(rng.normal(sums / (1 + pulls), (1 + pulls) ** -0.5))
            if np.log(rng.random()) < stickiness * (arm == last) - max(stickiness, 0):
                break
        last, reward = arm, rng.normal(means[arm])
        record.append((arm, reward, sums / (1 + pulls)))
        pulls, sums = discount * pulls, discount * sums
        pulls[arm] += 1
        sums[arm] += reward
    return tuple(map(np.array, zip(*record, strict=True)))


def q_log_likelihood(actions, rewards, arms, learning_rate, temperature, stickiness):
    """The parameters are arrays of one shape; `rewards` may have that shape after its first axis."""
    values, total = np.zeros((arms, *np.shape(learning_rate))), 0.0
    for step, (arm, reward) in enumerate(zip(actions, rewards, strict=True)):
        scores = values / temperature
        if step:
            scores[actions[step - 1]] += stickiness
        total = total + log_softmax(scores, axis=0)[arm]
        values[arm] += learning_rate * (reward - values[arm])
    return total, values


def two_arm_thompson_log_likelihood(actions, rewards, discount, stickiness=0.0):
    """`rewards` is (round, particle). Also the (arm, particle) means that chose the last action."""
    pulls, sums, total = np.zeros((2, 1)), np.zeros((2, rewards.shape[1])), 0.0
    for step, (arm, reward) in enumerate(zip(actions, rewards, strict=True)):
        means = sums / (1 + pulls)
        first = ndtr((means[0] - means[1]) / np.sqrt((1 / (1 + pulls)).sum(axis=0)))
        chances = np.array([first, 1 - first])
        if step:
            chances[actions[step - 1]] *= np.exp(stickiness)
        total = total + np.log(chances[arm] / chances.sum(axis=0) + 1e-300)
        pulls, sums = discount * pulls, discount * sums
        pulls[arm] += 1
        sums[arm] += reward
    return total, means


def rewards_given(actions, seen, drift, rng, particles):
    """(round, particle) rewards: those `seen`, and draws where those are NaN. Then the seen ones' log density."""
    time = np.arange(len(actions))
    covariance = (actions[:, None] == actions) * (1 + drift * np.minimum.outer(time, time)) + np.eye(len(time))
    known = ~np.isnan(seen)
    inverse = np.linalg.inv(covariance[known][:, known])
    rewards = np.linalg.cholesky(covariance) @ rng.standard_normal((len(time), particles))
    rewards += covariance[:, known] @ inverse @ (seen[known, None] - rewards[known])
    return rewards, (np.linalg.slogdet(inverse)[1] - seen[known] @ inverse @ seen[known]) / 2


def hide(rewards, share, rng):
    """All but about this share of them."""
    return np.where(rng.random(len(rewards)) < share, rewards, np.nan)


def reversing(rng, rounds, every=40):
    """(round, arm) chances of a win, 0.8 and 0.2, that change places now and then."""
    flipped = np.cumsum(rng.random(rounds) < 1 / every) % 2
    return np.array([[0.8, 0.2], [0.2, 0.8]])[flipped]
