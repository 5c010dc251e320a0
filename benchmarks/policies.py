"""Logs from textbook algorithms and from MABWiser, fitted with the policy named and with it unknown."""

import time
from dataclasses import replace

import numpy as np
from common import ALONE, LIGHT, LIGHTEST, coverage_of, covered, main, repeat
from priors import with_priors
from textbook import POLICIES, learner, mabwiser_run, particle_evidence, play

import bayes_ilite as bi
from bayes_ilite.studies.parallel import quiet_fit

ARMS, ROUNDS, UNKNOWN = 4, 1000, bi.Learner("unknown")
SCORED = np.arange(50, ROUNDS + 1, 10)
IN_MABWISER = ("ucb", "softmax", "greedy")


def _log(actions):
    return bi.ActionLog.from_actions(actions, range(ARMS), forced=np.arange(len(actions)) < ARMS)


def _textbook_run(policy, arms, rounds, rng):
    actions, means = play(policy, arms, rounds, rng)
    return actions[0], means[0]


def _fitted(seed, policy, source, stated, options):
    actions, means = source(policy, ARMS, ROUNDS, np.random.default_rng([seed, POLICIES.index(policy)]))
    fit = bi.fit(_log(actions), stated, seed=seed, **options, **ALONE)
    found = covered(fit, means, SCORED)
    if stated.policy != "unknown":
        return found
    weights = fit.candidates().set_index("policy")["weight"]
    return found | {"weight": weights[policy], "first": weights.idxmax() == policy}


def _named(policies, runs, source):
    for policy in policies:
        table = repeat(_fitted, runs, policy, source, learner(policy), LIGHT)
        yield {"log": policy, **coverage_of(table), "width": table["width"].mean()}


def textbook_logs():
    """K = 4, T = 1,000, true means from the prior, a first pass: 90% intervals from round 50, with the policy named."""
    return _named(POLICIES, 100, _textbook_run)


def mabwiser_logs():
    """The same, on 40 logs each from MABWiser's UCB1, softmax and ε-greedy."""
    return _named(IN_MABWISER, 40, mabwiser_run)


def unknown_policy():
    """The first 40 of each of the textbook's logs, fitted as `unknown` with nothing stated."""
    for policy in POLICIES:
        table = repeat(_fitted, 40, policy, _textbook_run, UNKNOWN, LIGHTEST)
        yield {"log": policy, **coverage_of(table), **table[["width", "weight", "first"]].mean()}


DESIGNS = {
    "yes or no": ({"rewards": "bernoulli", "base_rate": 0.4, "world_variance": 0.25}, {}),
    "batches of 50": ({"world_variance": 0.1}, {"batch_size": 50}),
}


def _named_in(seed, policy, design):
    fields, schedule = DESIGNS[design]
    stated = replace(learner(policy), **fields)
    run = bi.simulate(stated, None, ROUNDS, arms=ARMS, seed=seed, **schedule)
    return covered(bi.fit(run.log, stated, seed=seed, **LIGHT, **ALONE), run.beliefs, SCORED[1:])


def other_designs():
    """The policies on sample means, named, on 40 of the simulator's logs with close arms."""
    for design in DESIGNS:
        for policy in POLICIES[3:]:
            yield {"design": design, "policy": policy, **coverage_of(repeat(_named_in, 40, policy, design))}


def _against_particles(seed, policy):
    rng = np.random.default_rng(seed)
    actions = _textbook_run(policy, ARMS, 30, rng)[0]
    ours = bi.fit(_log(actions), learner(policy), seed=seed, **ALONE).log_evidence()
    return {"miss": ours - particle_evidence(policy, actions, ARMS, rng), "se": ours.standard_error}


def evidence():
    """Ten logs of 30 rounds each: the log evidence less a particle filter's."""
    for policy in POLICIES:
        table = repeat(_against_particles, 10, policy)
        yield {"policy": policy, **table.mean(), "worst": table["miss"].abs().max()}


def cost():
    """Default settings on all cores, three logs a policy: the time of `unknown` over that of a `thompson` fit."""
    thompson, rng = with_priors("thompson"), np.random.default_rng(0)
    all_cores = {"cores": None}
    for policy in POLICIES:
        quiet_fit(_log(_textbook_run(policy, ARMS, 100, rng)[0]), UNKNOWN, 0, all_cores | {"draws": 20, "tune": 20})
    for policy in POLICIES:
        rows = []
        for seed in range(3):
            log, times = _log(_textbook_run(policy, ARMS, ROUNDS, rng)[0]), [time.perf_counter()]
            for stated in (thompson, UNKNOWN):
                fit = quiet_fit(log, stated, seed, all_cores)
                times.append(time.perf_counter())
            rows.append((*np.diff(times), fit.diagnose().ok))
        named, unknown, ok = np.transpose(rows)
        yield {
            "log": policy,
            "thompson s": np.median(named),
            "unknown s": np.median(unknown),
            "median ratio": np.median(unknown / named),
            "worst ratio": np.max(unknown / named),
            "converged": ok.mean(),
        }


if __name__ == "__main__":
    main(textbook_logs, mabwiser_logs, unknown_policy, other_designs, evidence, cost)
