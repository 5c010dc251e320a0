"""Learners that forget or repeat themselves, with none, half or all of the rewards known.

The simulators share no code with the package.
"""

import time

import numpy as np
import pandas as pd
from common import ALONE, MEANS, covered, main, repeat
from people import drifting, hide, play_q_learner, play_thompson, swapping
from priors import with_priors
from scipy import special

import bayes_ilite as bi

_RUNS, _ARMS, _ROUNDS, _DRIFT = 100, 4, 200, 0.05
_STICKY = {"stickiness": bi.Unknown(0, sd=1)}
_Q = {"learning_rate": bi.Unknown(0.3, 3), "temperature": bi.Unknown(0.5, 2)}
_DISCOUNT = {"discount": bi.Unknown(0.95, 2)}


def _from_the_priors(priors, rng):
    def one(name, prior, normal):
        if name == "stickiness":
            return prior.median + prior.sd * normal
        if name == "temperature":
            return prior.median * prior.factor**normal
        return special.expit(special.logit(prior.median) + np.log(prior.factor) * normal)

    return {name: one(name, prior, rng.standard_normal()) for name, prior in priors.items()}


def _fixed(rng):
    return drifting(rng, _ARMS, _ROUNDS, 0)


def _drifting(rng):
    return drifting(rng, _ARMS, _ROUNDS, _DRIFT)


def _with_a_new_best_arm(rng):
    world = _drifting(rng)
    return world if world[0].argmax() != world[-1].argmax() else _with_a_new_best_arm(rng)


def _swapping(rng):
    return swapping(rng, _ARMS, _ROUNDS)


def _play_for_wins(log_odds, rng, **parameters):
    return play_q_learner(special.expit(log_odds), rng, **parameters, start=0.5, successes=True)


# The player, its world, its unknowns, and what else the fit is told.
_DESIGNS = {
    "sticky": (play_thompson, _fixed, _STICKY, {"policy": "thompson"}),
    "Q-learner": (play_q_learner, _drifting, _Q, {"policy": "softmax", "world_drift": _DRIFT}),
    "discounted": (play_thompson, _with_a_new_best_arm, _DISCOUNT, {"policy": "thompson", "world_drift": _DRIFT}),
    "abrupt": (play_thompson, _swapping, _DISCOUNT, {"policy": "thompson", "world_drift": bi.Unknown(0.02, 4)}),
    "wins": (
        _play_for_wins,
        _drifting,
        _Q | {"temperature": bi.Unknown(0.2, 2)},
        {"policy": "softmax", "rewards": "bernoulli", "base_rate": 0.5, "world_variance": 1, "world_drift": _DRIFT},
    ),
}


def _fit(seed, design, share):
    rng, (play, world, priors, told) = np.random.default_rng(seed), _DESIGNS[design]
    truth = _from_the_priors(priors, rng)
    actions, rewards, means = play(world(rng), rng, **truth)
    log = bi.ActionLog.from_actions(actions, arms=range(_ARMS), rewards=hide(rewards, share, rng))
    fit = bi.fit(log, with_priors(**told, **priors), use_rewards=share > 0, seed=seed, **ALONE)
    # Before round 20 some gaps are still known exactly.
    gaps, table = covered(fit, means, range(20, _ROUNDS + 1)), fit.parameters().table.set_index("parameter")
    found = {"converged": fit.diagnose().ok, "gaps": gaps["coverage"], "gaps: width": gaps["width"]}
    for name, value in truth.items():
        lower, upper = table.loc[name, ["lower", "upper"]]
        found |= {name: lower <= value <= upper, f"{name}: width": upper - lower}
    return found


def _by_share(design):
    for share in (0, 0.5, 1):
        table = repeat(_fit, _RUNS, design, share).astype(float)
        for name in ("gaps", *_DESIGNS[design][2]):
            yield {
                "learner": design,
                "known": share,
                "of": name,
                "coverage": table[name].mean(),
                "se": table[name].sem(),
                "width": table[f"{name}: width"].mean(),
                "converged": table["converged"].mean(),
            }


def coverage():
    """4 arms, 200 rounds, parameters from their priors, default settings."""
    return (row for design in ("sticky", "Q-learner", "discounted") for row in _by_share(design))


def abrupt():
    """The best and the worst arm change places halfway, and the fit takes that for an unknown drift."""
    return _by_share("abrupt")


def wins():
    """The Q-learner on rewards of 0 or 1, whose log odds drift. One pull is far from the model's normal law."""
    return _by_share("wins")


def pooled_speed():
    """20 sticky Q-learners of 200 trials with every reward known, against `phi` at K = 4 and T = 2,000; seconds."""
    learner = with_priors("softmax", world_drift=_DRIFT, **_Q, **_STICKY)
    for seed in (0, *range(20)):
        rng, tables = np.random.default_rng(seed), []
        for subject in range(20):
            arm, reward, _ = play_q_learner(_drifting(rng), rng, **_from_the_priors(_Q | _STICKY, rng))
            tables.append(pd.DataFrame({"subject": subject, "arm": arm, "reward": reward}))
        plain, log = bi.simulate(with_priors("phi"), MEANS, 2000, seed=seed).log, pd.concat(tables, ignore_index=True)
        start = time.perf_counter()
        bi.fit(plain, with_priors("phi"), seed=seed, progress=False)
        between = time.perf_counter()
        fit = bi.fit(bi.ActionLog.from_frame(log), learner, use_rewards=True, seed=seed, progress=False)
        phi, pooled = between - start, time.perf_counter() - between
        # The first row includes loading or compiling.
        yield {"seed": seed, "phi": phi, "pooled": pooled, "ratio": pooled / phi, "converged": fit.diagnose().ok}


if __name__ == "__main__":
    main(coverage, abrupt, wins, pooled_speed)
