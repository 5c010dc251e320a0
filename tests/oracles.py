"""Slow, plain implementations that share no code with the package."""

from itertools import pairwise

import numpy as np
from scipy import integrate, special


def psi(x):
    return np.exp(-((np.sqrt(x * x + 4) - x) ** 2) / 8)


CDFS = {"phi": special.ndtr, "psi": psi}


def lite_probabilities(cdf, mean, sd):
    """Bisection on κ, for (row, arm) arrays."""
    low, high = (mean - 1e4 * sd).min(axis=1), (mean + 1e4 * sd).max(axis=1)
    for _ in range(62):
        kappa = (low + high) / 2
        too_much = cdf((mean - kappa[:, None]) / sd).sum(axis=1) > 1
        low, high = np.where(too_much, kappa, low), np.where(too_much, high, kappa)
    return cdf((mean - kappa[:, None]) / sd)


def thompson_by_quadrature(mean, sd, arm):
    """Adaptive quadrature, panel by panel."""

    def integrand(x):
        z = (x - mean) / sd
        return np.exp(np.delete(special.log_ndtr(z), arm).sum() - z[arm] ** 2 / 2) / (sd[arm] * np.sqrt(2 * np.pi))

    edges = np.unique(mean[:, None] + sd[:, None] * np.arange(-12, 13, 3))
    return sum(integrate.quad(integrand, a, b, epsabs=1e-20, epsrel=1e-7)[0] for a, b in pairwise(edges))


def gumbel_by_quadrature(mean, sd, arm):
    def integrand(x):
        z = (x - mean) / sd
        return np.exp(-z[arm] - np.exp(np.minimum(-z, 600)).sum()) / sd[arm]

    edges = np.unique(mean[:, None] + sd[:, None] * np.array([-5, -2, 0, 3, 10, 40]))
    return sum(integrate.quad(integrand, a, b, epsabs=1e-20)[0] for a, b in pairwise(edges))


def three_arm_thompson(mean, sd, arm):
    """A bivariate normal probability, by Owen's T function."""
    others = np.delete(np.arange(3), arm)
    spread = np.hypot(sd[:, [arm]], sd[:, others])
    h, k = ((mean[:, [arm]] - mean[:, others]) / spread + [1e-12, 2e-12]).T
    rho = sd[:, arm] ** 2 / spread.prod(axis=1)
    root = np.sqrt(1 - rho**2)
    owen = special.owens_t(h, (k - rho * h) / (h * root)) + special.owens_t(k, (h - rho * k) / (k * root))
    return np.maximum((special.ndtr(h) + special.ndtr(k)) / 2 - owen - (h * k < 0) / 2, 1e-300)


def importance_sample(policy, actions, rng, *, particles=60_000, forced=(), covariance=None, draw=None, delay=0):
    """Three arms. Draws worlds and rewards from the prior, and weighs each by the chance of the actions.

    `draw(rng, particles)` may give each particle's prior_variance, world_variance, noise_variance, lapse
    and temperature. Returns (round, particle, arm) means, the true means and normalised weights.
    """
    given = {"prior_variance": 1.0, "noise_variance": 1.0, "lapse": 0.0, "temperature": 1.0}
    given |= draw(rng, particles) if draw else {}
    prior, noise = given["prior_variance"], given["noise_variance"]
    theta = rng.standard_normal((particles, 3))
    theta = (
        theta * np.sqrt(given.get("world_variance", prior))
        if covariance is None
        else theta @ np.linalg.cholesky(covariance).T
    )
    pulls, sums, log_weight, means, rewards = np.zeros(3), np.zeros((particles, 3)), np.zeros(particles), [], []
    for t, arm in enumerate(actions):
        if t > delay and actions[t - delay - 1] is not None:
            pulls[actions[t - delay - 1]] += 1
            sums[:, actions[t - delay - 1]] += rewards[t - delay - 1]
        if covariance is None:
            variance = np.broadcast_to(1 / (1 / prior + pulls / noise), sums.shape)
            mean = variance * sums / noise
        else:
            posterior = np.linalg.inv(np.linalg.inv(covariance) + np.diag(pulls) / noise)
            mean, variance = sums @ posterior / noise, np.broadcast_to(np.diag(posterior), sums.shape)
        means.append(mean)
        rewards.append((theta + np.sqrt(noise) * rng.standard_normal(theta.shape))[:, arm or 0])
        if arm is not None and t not in forced:
            sd = np.sqrt(variance) * given["temperature"]
            p = (
                three_arm_thompson(mean, sd, arm)
                if policy == "thompson"
                else lite_probabilities(CDFS[policy], mean, sd)[:, arm]
            )
            lapse = np.ravel(given["lapse"])
            log_weight += np.log((1 - lapse) * p + lapse / 3 + 1e-300)
    return np.array(means), theta, special.softmax(log_weight)


def floored(shares, floor):
    held = np.zeros(len(shares), dtype=bool)
    while True:
        result = np.where(held, floor, shares * (1 - floor * held.sum()) / shares[~held].sum())
        if (result >= floor).all():
            return result
        held |= result < floor


def beta_best(successes, failures):
    """The chance that each Beta variable is the greatest, on the midpoints of everyone's quantiles."""
    edges = np.unique(special.betaincinv(successes[:, None], failures[:, None], special.ndtr(np.linspace(-6, 6, 300))))
    cdf = special.betainc(successes[:, None], failures[:, None], edges)
    middle = (cdf[:, 1:] + cdf[:, :-1]) / 2
    mass = np.array([np.diff(cdf[a]) @ np.delete(middle, a, axis=0).prod(axis=0) for a in range(len(cdf))])
    return mass / mass.sum()


def beta_bernoulli_experiment(rates, sizes, rng, floor=0.0, exploration=False):
    """An A/B test with uniform priors. Returns (batch, arm) counts and the posterior means that set them."""
    successes, failures, counts, means = np.ones(len(rates)), np.ones(len(rates)), [], []
    for size in sizes:
        means.append(successes / (successes + failures))
        if exploration:
            best = beta_best(successes, failures)
            pulls = np.round(size * best * (1 - best) / np.sum(best * (1 - best))).astype(int)
        elif floor:
            pulls = rng.multinomial(size, floored(beta_best(successes, failures), floor))
        else:
            pulls = np.bincount(rng.beta(successes, failures, (size, len(rates))).argmax(axis=1), minlength=len(rates))
        won = rng.binomial(pulls, rates)
        successes, failures = successes + won, failures + pulls - won
        counts.append(pulls)
    return np.array(counts), np.array(means)


def mabwiser_experiment(rates, sizes, rng):
    """The same, allocated by MABWiser's Thompson sampling."""
    from mabwiser.mab import MAB, LearningPolicy

    arms = list(range(len(rates)))
    bandit = MAB(arms, LearningPolicy.ThompsonSampling(), seed=int(rng.integers(2**31)))
    bandit.fit([], [])
    successes, pulls, counts, means = np.zeros(len(arms)), np.zeros(len(arms)), [], []
    for size in sizes:
        means.append((1 + successes) / (2 + pulls))
        chosen = np.array(bandit.predict(np.zeros((size, 1))))
        won = (rng.random(size) < np.asarray(rates)[chosen]).astype(int)
        bandit.partial_fit(chosen, won)
        counts.append(np.bincount(chosen, minlength=len(arms)))
        successes, pulls = successes + np.bincount(chosen, won, len(arms)), pulls + counts[-1]
    return np.array(counts), np.array(means)
