"""Adaptive experiments as platforms run them. They share no code with the package.

Each returns (batch, arm) counts and the posterior means that set them. `offered` is (batch, arm).
"""

import numpy as np


def beta_experiment(rates, size, offered, rng, reserved=0.0, top_two=False):
    """Every user gets an arm's reserved share, or else the winner of fresh Beta draws (or, by a coin, the second)."""
    arms = len(rates)
    successes, failures, counts, means = np.ones(arms), np.ones(arms), [], []
    for marks in offered:
        means.append(successes / (successes + failures))
        given = reserved * marks
        *outright, rest = rng.multinomial(size, [*given, 1 - given.sum()])
        ranking = np.argsort(-np.where(marks, rng.beta(successes, failures, (rest, arms)), -1), axis=1)
        chosen = ranking[np.arange(rest), rng.integers(2, size=rest) * top_two]
        counts.append(outright + np.bincount(chosen, minlength=arms))
        won = rng.binomial(counts[-1], rates)
        successes, failures = successes + won, failures + counts[-1] - won
    return np.array(counts), np.array(means)


def mabwiser_changing(rates, size, offered, rng):
    """MABWiser's Thompson sampling, with `add_arm` and `remove_arm`."""
    from mabwiser.mab import MAB, LearningPolicy

    arms = len(rates)
    bandit = MAB(np.flatnonzero(offered[0]).tolist(), LearningPolicy.ThompsonSampling(), seed=int(rng.integers(2**31)))
    bandit.fit([], [])
    successes, pulls, counts, means = np.zeros(arms), np.zeros(arms), [], []
    for marks in offered:
        for arm in range(arms):
            if marks[arm] != (arm in bandit.arms):
                (bandit.add_arm if marks[arm] else bandit.remove_arm)(arm)
        means.append((1 + successes) / (2 + pulls))
        chosen = np.array(bandit.predict(np.zeros((size, 1))))
        won = (rng.random(size) < np.asarray(rates)[chosen]).astype(int)
        bandit.partial_fit(chosen, won)
        counts.append(np.bincount(chosen, minlength=arms))
        successes, pulls = successes + np.bincount(chosen, won, arms), pulls + counts[-1]
    return np.array(counts), np.array(means)


def published_weights(rates, size, batches, rng, top_two=False, beta=False):
    """GrowthBook's rule, or the same on Beta beliefs: the (batch, arm) weights in place of the counts."""
    arms = len(rates)
    successes, pulls, weights, means = np.zeros(arms), np.zeros(arms), [], []
    for _ in range(batches):
        rate, shares = (successes + beta) / np.maximum(pulls + 2 * beta, 1), np.full(arms, 1 / arms)
        if pulls.min() >= 100:
            if beta:
                draws = rng.beta(1 + successes, 1 + pulls - successes, (10_000, arms))
            else:
                draws = rng.normal(rate, np.sqrt(rate * (1 - rate) / (pulls - 1)), (10_000, arms))
            leaders = np.argsort(-draws, axis=1)[:, : 1 + top_two]
            shares = 0.01 + (1 - 0.01 * arms) * np.bincount(leaders.ravel(), minlength=arms) / leaders.size
        weights.append(shares)
        means.append(rate)
        users = rng.multinomial(size, shares)
        successes, pulls = successes + rng.binomial(users, rates), pulls + users
    return np.array(weights), np.array(means)


def offers(feature, batches, arms, rng):
    """The last arm joins or leaves halfway; or it runs at weekends, and the one before it on random days."""
    offered = np.ones((batches, arms), dtype=bool)
    if feature == "added":
        offered[: batches // 2, -1] = False
    elif feature == "removed":
        offered[batches // 2 :, -1] = False
    elif feature == "some days":
        offered[:, -1], offered[:, -2] = np.arange(batches) % 7 >= 5, rng.random(batches) < 0.6
        offered[0, -2] = True
    return offered


def design(feature, rng):
    """3 to 6 arms near a rate of 2% to 30%, in 10 to 20 batches of 500 to 5,000."""
    arms, batches = int(rng.integers(3, 7)), int(rng.integers(10, 21))
    base, size, spread = np.exp(rng.uniform(np.log([0.02, 500, 0.03]), np.log([0.3, 5000, 0.2])))
    offered = offers(feature, batches, arms, rng)
    rules = {
        "holdout": {"reserved": 0.1 * (np.arange(arms) == 0)},
        "top-two": {"reserved": np.full(arms, 0.01), "top_two": True},
    }
    rates = base * np.exp(spread * (1 - base) * rng.standard_normal(arms))
    return base, {"rates": rates, "size": round(size), "offered": offered, **rules.get(feature, {})}


def share_covered(fit, means):
    """Of the 90% intervals from batch 2 on, for the arms on offer other than the reference."""
    gaps = fit.gaps()
    gaps["truth"] = (means[:, [fit.log.arms.index(gaps["reference"][0])]] - means).ravel()
    gaps = gaps[(gaps["arm"] != gaps["reference"]) & (gaps.index >= fit.log.n_arms) & gaps.get("offered", True)]
    return gaps["truth"].between(gaps["lower"] - 1e-9, gaps["upper"] + 1e-9).mean()
