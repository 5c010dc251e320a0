"""Adaptive experiments as platforms run them, against allocators that share no code with the package."""

import warnings

import numpy as np
from common import ALONE, LIGHT, coverage_of, main, repeat
from platforms import beta_experiment, design, mabwiser_changing, published_weights, share_covered

import bayes_ilite as bi

_RUNS = 100
_ALLOCATORS = {"exact": beta_experiment, "mabwiser": mabwiser_changing}
_BELIEFS = {"beta": {}, "normal": {"prior_variance": np.inf, "rate_variance": "estimated"}}


def _fit(seed, feature, allocator, declared, options):
    rng = np.random.default_rng(seed)
    base, plan = design(feature, rng)
    counts, means = _ALLOCATORS[allocator](**plan, rng=rng)
    policy, reserved = "top_two_one_draw" if plan.get("top_two") else "thompson", plan.get("reserved", 0.0)
    learner = bi.Learner(policy, rewards="bernoulli", base_rate=base, reserved=reserved)
    log = bi.ActionLog.from_counts(counts, offered=plan["offered"] if declared else None, cumulative=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = bi.fit(log, learner, seed=seed, **options, **ALONE)
    return {
        "coverage": share_covered(fit, means),
        "converged": fit.diagnose().ok,
        "flagged": any(warning.category is bi.ReadingWarning for warning in caught),
        "attempts": fit.posterior.record.attempts,
    }


def declared():
    """3 to 6 arms, rates near 2% to 30%, 10 to 20 batches of 500 to 5,000; base rate stated, default settings."""
    designs = [(feature, "exact") for feature in ("added", "removed", "some days", "holdout", "top-two")]
    for feature, allocator in [*designs, ("added", "mabwiser"), ("removed", "mabwiser")]:
        table = repeat(_fit, _RUNS, feature, allocator, True, {})
        rates = table[["converged", "flagged"]].mean()
        yield {
            "feature": feature,
            "allocator": allocator,
            **coverage_of(table),
            **rates,
            "repeated": (table["attempts"] > 1).mean(),
        }


def undeclared():
    """The same logs without `offered`, and logs in which nothing changed: how often `fit` warns."""
    for feature in ("added", "removed", "none"):
        table = repeat(_fit, _RUNS, feature, "exact", False, LIGHT)
        missed = table[~table["flagged"]]
        yield {
            "feature": feature,
            "runs": len(table),
            "flagged": table["flagged"].mean(),
            "coverage of the rest": missed["coverage"].mean(),
        }


def _weights(seed, actual, assumed):
    rng = np.random.default_rng(seed)
    base, plan = design("none", rng)
    weights, means = published_weights(plan["rates"], plan["size"], len(plan["offered"]), rng, beta=actual == "beta")
    table = {f"p_{arm}": column for arm, column in enumerate(weights.T)}
    learner = bi.Learner(
        "thompson", rewards="bernoulli", base_rate=base, reserved=0.01, warmup_pulls=100, **_BELIEFS[assumed]
    )
    fit = bi.fit(bi.ActionLog.from_counts(table, users=plan["size"]), learner, seed=seed, **ALONE)
    return {"coverage": share_covered(fit, means), "converged": fit.diagnose().ok}


def weights():
    """Published weights and traffic alone, under GrowthBook's rule, with its normal beliefs or with Beta ones."""
    for actual, assumed in (("normal", "normal"), ("beta", "beta"), ("normal", "beta")):
        table = repeat(_weights, _RUNS, actual, assumed)
        yield {"beliefs": actual, "assumed": assumed, **coverage_of(table), "converged": table["converged"].mean()}


if __name__ == "__main__":
    main(declared, undeclared, weights)
