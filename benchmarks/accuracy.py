"""Do the intervals cover, and is the posterior closer than a sliding window?"""

import numpy as np
from common import ALONE, LIGHT, MEANS, coverage_of, covered, main, repeat
from priors import with_priors

import bayes_ilite as bi

POLICIES = ("phi", "psi", "thompson")
WINDOWS = [f"{kind}:{size}" for kind in ("window", "centred") for size in (20, 50, 100)]


def _cover(seed, policy, means, arms, rounds):
    learner = with_priors(policy or POLICIES[seed % 3])
    run = bi.simulate(learner, means, rounds, arms=arms, seed=seed)
    # Half the scored rounds are uniform over the log, and half uniform over log time.
    rng = np.random.default_rng([seed, 1])
    scored = np.unique(
        [*rng.integers(20, rounds + 1, 20), *np.exp(rng.uniform(np.log(20), np.log(rounds), 20)).astype(int)]
    )
    return covered(bi.fit(run.log, learner, seed=seed, **LIGHT, **ALONE), run.beliefs, scored)


def coverage():
    """K = 4, T = 2,000, true means from the prior; 90% intervals from round 20 on."""
    return [{"policy": policy, **coverage_of(repeat(_cover, 200, policy, None, 4, 2000))} for policy in POLICIES]


def equal_arms():
    """Two equal arms, T = 1,000,000, the three policies in turn."""
    return [coverage_of(repeat(_cover, 200, None, [0, 0], 2, 1_000_000))]


def _against_windows(seed, policy):
    learner = with_priors(policy)
    run = bi.simulate(learner, MEANS, 2000, seed=seed)
    # A stated target_accept turns off the second attempt, so this is the first attempt's record.
    fit = bi.fit(run.log, learner, seed=seed, target_accept=0.8, **ALONE)
    steps, arms = np.nonzero(bi.measures.relevant_set(run, 0.2))
    truth = run.gaps()["gap"].to_numpy().reshape(-1, 4)[steps, arms]
    r_hat = fit.diagnose().table.set_index("variable").loc["final_gap", "r_hat"]
    row = {"clean": r_hat <= 1.01 and not fit.idata.sample_stats["diverging"].any()}
    if len(steps):
        ours = np.abs(fit.gaps(rounds=steps + 1)["mean"].to_numpy().reshape(-1, 4)[np.arange(len(steps)), arms] - truth)
        row["posterior"] = ours.mean()
        for name in WINDOWS:
            closed = bi.ilite(run.log, learner, link="phi" if policy == "thompson" else None, estimator=name)
            theirs = np.abs(closed.gaps()["gap"].to_numpy().reshape(-1, 4)[steps, arms] - truth)
            if np.isfinite(theirs).any():
                row[name], row[f"beside {name}"] = np.nanmean(theirs), ours[np.isfinite(theirs)].mean()
    return row


def windows():
    """The paper's means, T = 2,000: L at γ = 0.2, averaged over runs, where each window has an estimate."""
    for policy in POLICIES:
        table = repeat(_against_windows, 200, policy).astype(float).mean()
        ratios = {name: table[f"beside {name}"] / table[name] for name in WINDOWS}
        best = max(ratios, key=ratios.get)
        found = {
            "L": table["posterior"],
            "best window": best,
            "its L": table[best],
            "ours there": table[f"beside {best}"],
        }
        yield {"policy": policy, **found, "ratio": ratios[best], "clean": table["clean"]}


if __name__ == "__main__":
    main(coverage, windows, equal_arms)
