"""Eight bandit algorithms as a textbook would write them, for unit noise and a standard normal prior.

They share no code with the package. Each rule takes (row, arm) means and σ, and the round.
"""

import math

import numpy as np
from oracles import CDFS, lite_probabilities
from priors import with_priors
from scipy import special

TEMPERATURE, EPSILON = 0.25, 0.1
WITH_PRIOR = ("phi", "psi", "thompson")
RANDOMISED = (*WITH_PRIOR, "maillard", "gumbel", "softmax")
POLICIES = (*RANDOMISED, "ucb", "greedy")


def learner(policy):
    """The package's name for each."""
    if policy in WITH_PRIOR:
        return with_priors(policy)
    extra = {"softmax": {"temperature": TEMPERATURE}, "greedy": {"lapse": EPSILON}}.get(policy, {})
    return with_priors(policy, prior_variance=math.inf, world_variance=1, **extra)


def beliefs(policy, pulls, sums):
    seen = pulls + 1 if policy in WITH_PRIOR else np.maximum(pulls, 1)
    return sums / seen, np.broadcast_to(1 / np.sqrt(seen), sums.shape)


def probabilities(policy, mean, sd):
    """For the policies that have them in closed form."""
    if policy in CDFS:
        return lite_probabilities(CDFS[policy], mean, sd)
    if policy == "maillard":
        return special.softmax(-((mean.max(axis=1, keepdims=True) - mean) ** 2) / (2 * sd**2), axis=1)
    return special.softmax(mean / TEMPERATURE, axis=1)


def choose(policy, mean, sd, t, rng):
    if policy == "thompson":
        return rng.normal(mean, sd).argmax(axis=1)
    if policy == "gumbel":
        return rng.gumbel(mean, sd).argmax(axis=1)
    if policy == "ucb":
        return (mean + sd * np.sqrt(2 * np.log(t))).argmax(axis=1)
    if policy == "greedy":
        explores = rng.random(len(mean)) < EPSILON
        return np.where(explores, rng.integers(mean.shape[1], size=len(mean)), mean.argmax(axis=1))
    return (rng.random((len(mean), 1)) > probabilities(policy, mean, sd).cumsum(axis=1)[:, :-1]).sum(axis=1)


def play(policy, arms, rounds, rng, runs=1, first_pass=True):
    """(run, round) actions and (run, round, arm) means, with the true means drawn from the prior."""
    truth, every = rng.standard_normal((runs, arms)), np.arange(runs)
    pulls, sums, actions, means = np.zeros((runs, arms)), np.zeros((runs, arms)), [], []
    for t in range(1, rounds + 1):
        mean, sd = beliefs(policy, pulls, sums)
        arm = np.full(runs, t - 1) if first_pass and t <= arms else choose(policy, mean, sd, t, rng)
        pulls[every, arm] += 1
        sums[every, arm] += rng.normal(truth[every, arm])
        actions.append(arm)
        means.append(mean)
    return np.array(actions).T, np.array(means).swapaxes(0, 1)


def particle_evidence(policy, actions, arms, rng, particles=400_000):
    """ln p(the actions after a first pass), by a particle filter. It is good to about 0.04 over 30 rounds.

    A particle carries only its sums of rewards, since the true means can be integrated out of the next reward.
    Where the policy's probabilities have no closed form, the particles play, and survive if they match.
    """
    weighed = policy in (*CDFS, "maillard", "softmax")
    particles //= 20 if policy in CDFS else 1
    pulls, sums, total = np.zeros(arms), np.zeros((particles, arms)), 0.0
    for t, arm in enumerate(actions, 1):
        if t > arms:
            mean, sd = beliefs(policy, pulls, sums)
            weight = probabilities(policy, mean, sd)[:, arm] if weighed else choose(policy, mean, sd, t, rng) == arm
            total += np.log(weight.mean())
            sums = sums[np.searchsorted(weight.cumsum(), (np.arange(particles) + rng.random()) * weight.mean())]
        known = pulls[arm] + 1
        sums[:, arm] += rng.normal(sums[:, arm] / known, np.sqrt(1 + 1 / known))
        pulls[arm] += 1
    return total


def mabwiser_run(policy, arms, rounds, rng):
    """The same as `play` for one run, with MABWiser choosing."""
    from mabwiser.mab import MAB, LearningPolicy

    rules = {
        "ucb": LearningPolicy.UCB1(),
        "softmax": LearningPolicy.Softmax(TEMPERATURE),
        "greedy": LearningPolicy.EpsilonGreedy(EPSILON),
    }
    truth, bandit = rng.standard_normal(arms), MAB(list(range(arms)), rules[policy], seed=int(rng.integers(2**31)))
    pulls, sums, actions, means = np.zeros(arms), np.zeros(arms), [], []
    for t in range(rounds):
        means.append(sums / np.maximum(pulls, 1))
        arm = t if t < arms else bandit.predict()
        reward = rng.normal(truth[arm])
        bandit.partial_fit([arm], [reward])
        pulls[arm], sums[arm] = pulls[arm] + 1, sums[arm] + reward
        actions.append(arm)
    return np.array(actions), np.array(means)
