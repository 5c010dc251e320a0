"""Bandit algorithms with their own priors, worlds and constants. They share no code with the package.

Each takes one run's pulls, sums of rewards and sums of their squares, the round and a generator. It returns the arm
that it pulls, and the means that it held.
"""

import numpy as np
from scipy import special


def play(algorithm, truth, rounds, rng, bernoulli=False):
    """(round,) actions and (round, arm) means. Gaussian rewards have unit noise."""
    tallies, actions, means = np.zeros((3, len(truth))), [], []
    for t in range(1, rounds + 1):
        arm, held = algorithm(*tallies, t, rng)
        reward = float(rng.random() < truth[arm]) if bernoulli else rng.normal(truth[arm])
        tallies[:, arm] += 1, reward, reward**2
        actions.append(arm)
        means.append(held)
    return np.array(actions), np.array(means)


def thompson(prior_variance=1.0, inflation=1.0):
    def choose(pulls, sums, squares, t, rng):
        precision = pulls + 1 / prior_variance
        return rng.normal(sums / precision, inflation / np.sqrt(precision)).argmax(), sums / precision

    return choose


def beta_thompson(pulls, sums, squares, t, rng):
    return rng.beta(1 + sums, 1 + pulls - sums).argmax(), (1 + sums) / (2 + pulls)


def by_index(index):
    """One pull of each arm, and then the greatest `index(mean, pulls, variance, t, rng)`, with ties at random."""

    def choose(pulls, sums, squares, t, rng):
        mean = sums / np.maximum(pulls, 1)
        if t <= len(pulls):
            return t - 1, mean
        scores = index(mean, pulls, np.maximum(squares / pulls - mean**2, 0), t, rng)
        return rng.choice(np.flatnonzero(scores >= scores.max() - 1e-12)), mean

    return choose


def ucb(constant=1.0):
    """UCB1's bonus, times the constant."""
    return by_index(lambda mean, pulls, variance, t, rng: mean + constant * np.sqrt(2 * np.log(t) / pulls))


def moss(horizon):
    def index(mean, pulls, variance, t, rng):
        return mean + np.sqrt(np.maximum(np.log(horizon / (len(pulls) * pulls)), 0) / pulls)

    return by_index(index)


def fading_epsilon(half_life=20):
    def index(mean, pulls, variance, t, rng):
        return rng.random(len(mean)) if rng.random() < half_life / (half_life + t) else mean

    return by_index(index)


def softmax(temperature):
    return by_index(lambda mean, pulls, variance, t, rng: rng.gumbel(mean / temperature))


def perturbed_history(bernoulli, scale=1.1):
    """The mean of an arm's rewards together with `scale` times as many made-up ones, drawn afresh each round."""

    def index(mean, pulls, variance, t, rng):
        extra = np.ceil(scale * pulls)
        made_up = rng.binomial(extra.astype(int), 0.5) if bernoulli else rng.normal(0, np.sqrt(extra))
        return (mean * pulls + made_up) / (pulls + (extra if bernoulli else 0))

    return by_index(index)


@by_index
def ucb1_tuned(mean, pulls, variance, t, rng):
    bound = np.minimum(0.25, variance + np.sqrt(2 * np.log(t) / pulls))
    return mean + np.sqrt(np.log(t) / pulls * bound)


@by_index
def kl_ucb(mean, pulls, variance, t, rng):
    low, high = mean, np.ones(len(mean))
    for _ in range(30):
        middle = (low + high) / 2
        inside = pulls * (special.rel_entr(mean, middle) + special.rel_entr(1 - mean, 1 - middle)) <= np.log(t)
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return low


def coverage(fit, means):
    """The share of a fit's 90% intervals that hold the gaps of these (round, arm) means, from round 20 on."""
    rounds = np.arange(20, len(means) + 1, 10)
    gaps = fit.gaps(rounds=rounds)
    truth = (means[:, [gaps["reference"][0]]] - means)[rounds - 1].ravel()
    return ((gaps["lower"] <= truth) & (truth <= gaps["upper"]))[gaps["arm"] != gaps["reference"]].mean()
