"""What happens when the assumed learner is wrong, and whether we notice."""

import numpy as np
from common import ALONE, LIGHT, MEANS, coverage_of, covered, main, repeat
from misfits import RoundRobin, Sticky, forgetful_logs
from priors import with_priors

import bayes_ilite as bi

PHI, VAGUE = with_priors("phi"), with_priors("phi", prior_variance=bi.Unknown(1, 4))


def _cover(seed, actual, assumed, means, rounds):
    run = bi.simulate(actual, means, rounds, arms=4, seed=seed)
    return covered(
        bi.fit(run.log, assumed, seed=seed, **LIGHT, **ALONE), run.beliefs, np.arange(20, rounds + 1, rounds // 25)
    )


def prior_variance():
    """K = 4, T = 100, true means from the learner's prior; 90% intervals from round 20 on."""
    for true in (0.25, 4):
        for name, assumed in (("1", PHI), ("Unknown(1, 4)", VAGUE)):
            table = repeat(_cover, 200, with_priors("phi", prior_variance=true), assumed, None, 100)
            yield {"true": true, "assumed": name, **coverage_of(table)}


def ranks():
    """Simulation-based calibration, K = 4, T = 100, 200 runs; the least p-value over the four checkpoints."""
    cases = {name: (with_priors(name), None) for name in ("phi", "psi", "thompson")}
    for name, (learner, actual) in (
        cases | {"unknown variance": (VAGUE, None), "thompson as phi": (PHI, with_priors("thompson"))}
    ).items():
        result = bi.calibrate(learner, 4, 100, actual=actual, seed=0, progress=False, **LIGHT)
        yield {
            "model": name,
            "uniform": result.ok,
            "p": result.table["uniformity_p"].min(),
            "coverage": result.table["coverage"].mean(),
        }


def _flagged(seed, log):
    return {"flagged": bi.fit(log[seed], PHI, seed=seed, **LIGHT, **ALONE).check().table["flagged"].any()}


def checks():
    """T = 2,000 on the paper's means, fitted as phi: the share of 60 logs that the predictive checks flag."""
    players = {"well specified": PHI, "repeats half the time": Sticky(), "round robin": RoundRobin()}
    logs = {
        name: [run.log for run in bi.simulate_runs(player, MEANS, 2000, 60, seed=0)] for name, player in players.items()
    }
    logs["forgetful, best arm changes"] = forgetful_logs(60, 2000, np.random.default_rng(0))
    return [{"learner": name, "flagged": repeat(_flagged, 60, some)["flagged"].mean()} for name, some in logs.items()]


def near_policies():
    """Maillard and Boltzmann-Gumbel logs on the paper's means, T = 1,000, fitted as phi after one forced pass."""
    lapse, temperature = {"lapse": bi.Unknown(0.01, 4)}, {"temperature": bi.Unknown(1, 2)}
    for player in (bi.Maillard(), bi.BoltzmannGumbel()):
        for extra in ({}, lapse, temperature, lapse | temperature):
            table = repeat(_cover, 20, player, with_priors("phi", warmup=4, **extra), MEANS, 1000)
            yield {
                "log": type(player).__name__,
                "unknown": " and ".join(extra) or "nothing",
                **coverage_of(table),
                **table[["error", "width"]].mean(),
            }


def _with_probabilities(seed, kind):
    run = bi.simulate(PHI, None, 200, arms=4, seed=seed)
    p = run.probabilities / run.probabilities.sum(axis=1, keepdims=True)
    logged = {
        "2 digits": p.round(2),
        "4 digits": p.round(4),
        "100 draws": np.random.default_rng(seed).multinomial(100, p) / 100,
    }
    log = bi.ActionLog.from_actions(run.log.actions, range(4), probabilities=logged.get(kind))
    fit = bi.fit(log, PHI, evidence="probabilities" if kind in logged else "actions", seed=seed, **LIGHT, **ALONE)
    return covered(fit, run.beliefs, np.arange(20, 201, 10))


def probabilities():
    """K = 4, T = 200, true means from the prior: logged probabilities as evidence."""
    for kind in ("actions", "2 digits", "4 digits", "100 draws"):
        table = repeat(_with_probabilities, 40, kind)
        yield {"evidence": kind, **coverage_of(table), "width": table["width"].mean()}


def self_calibration():
    """One arm's prior variance off by 0.25 to 4, T = 2,000, exact probabilities: the worst L over 5 runs of each."""
    for link in ("phi", "psi"):
        errors = []
        for arm in range(4):
            for factor in (0.25, 0.5, 2, 4):
                actual = with_priors(link, prior_variance=np.where(np.arange(4) == arm, factor, 1.0))
                for run in bi.simulate_runs(actual, MEANS, 2000, 5, seed=arm):
                    results = (
                        bi.ilite(run.log_with(probabilities=True), with_priors(link, prior_variance=v))
                        for v in (1, bi.Unknown(1, 4))
                    )
                    errors.append([bi.measures.errors(result, run).L for result in results])
        yield {"link": link, "assuming 1": np.max(errors, axis=0)[0], "self-calibrated": np.max(errors, axis=0)[1]}


if __name__ == "__main__":
    main(prior_variance, ranks, checks, near_policies, probabilities, self_calibration)
