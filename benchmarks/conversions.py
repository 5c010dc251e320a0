"""Bernoulli learners, against samplers that share no code with the package."""

import numpy as np
from common import ALONE, LIGHT, coverage_of, covered, main, repeat
from oracles import beta_bernoulli_experiment, mabwiser_experiment

import bayes_ilite as bi


def _log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _experiment(seed, allocator):
    rng = np.random.default_rng(seed)
    arms, batches, base = rng.integers(2, 9), rng.integers(10, 31), _log_uniform(rng, 0.01, 0.5)
    rates = base * np.exp(_log_uniform(rng, 0.03, 0.3) * (1 - base) * rng.standard_normal(arms))
    # MABWiser decides one user at a time in Python, so its batches stop at 5,000.
    size = round(_log_uniform(rng, 500, 5_000 if allocator == "mabwiser" else 50_000))
    floor = rng.uniform(0.01, 0.05) if allocator == "floor" else 0.0
    if allocator == "mabwiser":
        counts, means = mabwiser_experiment(rates, [size] * batches, rng)
    else:
        counts, means = beta_bernoulli_experiment(rates, [size] * batches, rng, floor)
    learner = bi.Learner("thompson", rewards="bernoulli", base_rate=base, floor=floor)
    fit = bi.fit(bi.ActionLog.from_counts(counts), learner, seed=seed, **LIGHT, **ALONE)
    return covered(fit, means, np.arange(2, batches + 1)) | {"few": base * size / arms < 5}


def coverage():
    """2 to 8 arms, rates near 1% to 50%, 10 to 30 batches of 500 to 50,000, base rate stated; batch 2 on."""
    for allocator in ("exact", "floor", "mabwiser"):
        table = repeat(_experiment, 200, allocator)
        few = table[table["few"]]
        yield {
            "allocator": allocator,
            **coverage_of(table),
            "runs under 5 successes an arm at first": len(few),
            "their coverage": few["coverage"].mean(),
        }


def _exploration(seed, allocation):
    rng = np.random.default_rng(seed)
    while True:
        base, arms = _log_uniform(rng, 0.05, 0.5), rng.integers(4, 9)
        counts, means = beta_bernoulli_experiment(
            base * (1 + 0.005 * rng.standard_normal(arms)), [5000] * 10, rng, exploration=True
        )
        if counts.min() >= 100:
            break
    learner = bi.Learner("exploration", rewards="bernoulli", base_rate=base, allocation=allocation)
    return covered(
        bi.fit(bi.ActionLog.from_counts(counts), learner, seed=seed, **LIGHT, **ALONE), means, np.arange(2, 11)
    )


def exploration():
    """Rounded shares of 10 batches of 5,000 over 4 to 8 close arms, each with at least 2%: error over mean gap."""
    for allocation in ("rounded", "random"):
        table = repeat(_exploration, 16, allocation)
        relative = table["error"] / table["size"]
        yield {"allocation": allocation, **coverage_of(table), "mean": relative.mean(), "worst": relative.max()}


if __name__ == "__main__":
    main(coverage, exploration)
