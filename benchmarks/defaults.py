"""Fits that are told only the policy, or not even that, on logs from algorithms that share no code with the package."""

import time
import warnings

import numpy as np
import pandas as pd
from common import ALONE, LIGHT, LIGHTEST, coverage_of, covered, main, repeat
from scipy import special

# isort: split
import algorithms
import people
import textbook

import bayes_ilite as bi

ARMS = 3


def normal(sd, centre=0.0):
    return lambda rng: centre + sd * rng.standard_normal(ARMS)


def rates_near(rate, sd=0.3):
    return lambda rng: special.expit(special.logit(rate) + sd * rng.standard_normal(ARMS))


THOMPSON, ON_RATES = bi.Learner("thompson"), bi.Learner("thompson", rewards="bernoulli")
# Who plays, in which world, and what the fit is told.
WORLDS = {
    "prior variance 1, true means N(0, 1)": (algorithms.thompson(), normal(1), THOMPSON),
    "the same, told both": (
        algorithms.thompson(),
        normal(1),
        bi.Learner("thompson", prior_variance=1, world_variance=1),
    ),
    **{f"prior variance {v}": (algorithms.thompson(v), normal(1), THOMPSON) for v in (0.1, 0.25, 4, 100)},
    "true means with sd 0.2": (algorithms.thompson(), normal(0.2), THOMPSON),
    "true means near +3": (algorithms.thompson(), normal(0.5, 3), THOMPSON),
    "rates near 0.03": (algorithms.beta_thompson, rates_near(0.03), ON_RATES),
    "rates near 0.9": (algorithms.beta_thompson, rates_near(0.9), ON_RATES),
    "UCB1": (algorithms.ucb(), lambda rng: rng.uniform(0.2, 0.8, ARMS), bi.Learner("ucb", rewards="bernoulli")),
    "true means with sd 5": (algorithms.thompson(), normal(5), THOMPSON),
}


def _fitted(log, learner, seed, **options):
    with warnings.catch_warnings(action="ignore", category=bi.ReadingWarning):
        return bi.fit(log, learner, seed=seed, **ALONE, **options)


def _scored(actions, means, learner, seed, **options):
    log, start = bi.ActionLog.from_actions(actions, range(means.shape[1])), time.perf_counter()
    fit = _fitted(log, learner, seed, **options)
    found = {"seconds": time.perf_counter() - start, "converged": fit.diagnose().ok}
    found["repeated"] = fit.posterior.record.attempts > 1
    return found | covered(fit, means, np.arange(20, len(actions) + 1, 10))


def _row(table):
    return {**coverage_of(table), "width": table["width"].mean(), "median width": table["width"].median()}


def _in_world(seed, case, options):
    algorithm, world, learner = WORLDS[case]
    rng, rounds = np.random.default_rng([seed, 30]), (300, 1000)[seed % 2]
    played = algorithms.play(algorithm, world(rng), rounds, rng, learner.rewards == "bernoulli")
    return _scored(*played, learner, seed, **options)


def only_the_policy():
    """K = 3, 100 runs a case, half of 300 rounds and half of 1,000: 90% intervals from round 20."""
    tables = []
    for case in WORLDS:
        tables.append(table := repeat(_in_world, 100, case, LIGHT))
        by_length = {f"at {rounds}": table["coverage"][k::2].mean() for k, rounds in enumerate((300, 1000))}
        # The first two cases have the same logs.
        ratio = {"median ratio": (tables[0]["width"] / table["width"]).median()} if len(tables) == 2 else {}
        yield {"case": case, **_row(table), **by_length, **ratio}


def _named(seed, policy):
    actions, means = textbook.play(policy, ARMS, (300, 1000)[seed % 2], np.random.default_rng([seed, 31]))
    constants = {"softmax": {"temperature": textbook.TEMPERATURE}, "greedy": {"lapse": textbook.EPSILON}}
    means_only = {"prior_variance": np.inf} if policy in constants else {}
    learner = bi.Learner(policy, warmup_pulls=1, **constants.get(policy, {}), **means_only)
    return _scored(actions[0], means[0], learner, seed)


def convergence():
    """The first 20 runs of each of those cases at fit's defaults, on one core; then the other textbook policies."""
    cases = {case: (_in_world, case, {}) for case in WORLDS}
    cases |= {policy: (_named, policy) for policy in textbook.POLICIES if policy != "thompson"}
    for case, (function, *arguments) in cases.items():
        table = repeat(function, 20, *arguments)
        yield {"case": case, **table[["converged", "repeated"]].mean(), "seconds": table["seconds"].median()}


ROUNDS = 600
UNNAMED = {
    "UCB, a quarter of the bonus": lambda bernoulli: algorithms.ucb(0.25),
    "UCB, twice the bonus": lambda bernoulli: algorithms.ucb(2),
    "MOSS": lambda bernoulli: algorithms.moss(ROUNDS),
    "ε = 20 / (20 + t)": lambda bernoulli: algorithms.fading_epsilon(),
    "perturbed history": algorithms.perturbed_history,
}
# Where an unstated base rate is hardest to allow for: a rate's variance is greatest at one half, and least near 0.
OTHER_RATES = {
    "UCB1, rates from 0.2 to 0.8": (algorithms.ucb(), lambda rng: rng.uniform(0.2, 0.8, ARMS)),
    "UCB, a quarter of the bonus, rates near 0.03": (algorithms.ucb(0.25), rates_near(0.03, 0.5)),
}
ONLY_FOR_RATES = {
    "UCB1": lambda _: algorithms.ucb(),
    "UCB1-Tuned": lambda _: algorithms.ucb1_tuned,
    "KL-UCB": lambda _: algorithms.kl_ucb,
}


def _unnamed(seed, name, rewards):
    rng, bernoulli = np.random.default_rng([seed, 32]), rewards == "bernoulli"
    usual = rates_near(0.3, 0.5) if bernoulli else normal(0.5)
    algorithm, world = OTHER_RATES.get(name) or ((UNNAMED | ONLY_FOR_RATES)[name](bernoulli), usual)
    played = algorithms.play(algorithm, world(rng), ROUNDS, rng, bernoulli)
    return _scored(*played, bi.Learner("unknown", rewards=rewards), seed, **LIGHTEST)


def unnamed_algorithms():
    """K = 3, T = 600, 40 runs a case, fitted as `unknown`: true means with sd 0.5, or rates near 0.3."""
    for rewards, names in {"gaussian": UNNAMED, "bernoulli": UNNAMED | ONLY_FOR_RATES | OTHER_RATES}.items():
        for name in names:
            yield {"log": name, "rewards": rewards, **_row(repeat(_unnamed, 40, name, rewards))}


def _played(algorithm, rounds=1000):
    def log(rng):
        return bi.ActionLog.from_actions(algorithms.play(algorithm, 0.4 * rng.standard_normal(4), rounds, rng)[0])

    return log


def _reversals(rng):
    actions, rewards, _ = people.play_q_learner(people.reversing(rng, 300), rng, 0.4, 0.15, 0, 0.5, True)
    return bi.ActionLog.from_actions(actions, rewards=rewards)


def _short_games(rng):
    games = [algorithms.play(algorithms.thompson(), rng.standard_normal(2), 20, rng)[0] for _ in range(30)]
    return bi.ActionLog.from_frame(pd.DataFrame({"episode": np.arange(30).repeat(20), "arm": np.concatenate(games)}))


Q_LEARNER = bi.Learner("softmax", rewards="bernoulli", learning_rate=bi.Unknown(0.3, 3), temperature=bi.Unknown(0.2, 3))
SOFTMAX = bi.Learner("softmax", temperature=0.25, prior_variance=np.inf)
# The log, the learner that is fitted, and the runs.
CHECKS = {
    "softmax at 0.25, as Thompson": (_played(algorithms.softmax(0.25)), THOMPSON, 100),
    "UCB, as Thompson": (_played(algorithms.ucb()), THOMPSON, 100),
    "Thompson": (_played(algorithms.thompson()), THOMPSON, 100),
    "a Q-learner on reversals, with its rewards": (_reversals, Q_LEARNER, 100),
    "softmax": (_played(algorithms.softmax(0.25)), SOFTMAX, 40),
    "UCB": (_played(algorithms.ucb()), bi.Learner("ucb"), 40),
    "Thompson, 30 games of 20 rounds": (_short_games, THOMPSON, 40),
}


def _checked(seed, case):
    play, learner, _ = CHECKS[case]
    log = play(np.random.default_rng([seed, 33]))
    fit = _fitted(log, learner, seed, use_rewards=log.rewards is not None, **LIGHT)
    text = fit.check().text
    return {"flagged": "does not fit the log" in text, "for the policy": "times as likely under" in text}


def checks():
    """How often check() rejects the learner. K = 4, T = 1,000 and true means with sd 0.4, unless the case says."""
    for case, (_, _, runs) in CHECKS.items():
        yield {"case": case, "runs": runs, **repeat(_checked, runs, case).mean()}


if __name__ == "__main__":
    main(only_the_policy, convergence, unnamed_algorithms, checks)
