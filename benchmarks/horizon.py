"""Human choices, against the beliefs that their rewards imply. HORIZON_DATA names the folder of reshaped files."""

import os
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import main
from priors import with_priors

import bayes_ilite as bi

SETTINGS = {"prior_mean": 50, "prior_variance": 78, "noise_variance": 64}
_STICKY = {"temperature": bi.Unknown(0.7, 3), "stickiness": bi.Unknown(0, sd=1)}
_SOFTMAXES = {
    "with a bonus": _STICKY | {"bonus": bi.Unknown(0, sd=1)},
    "Q-learner": _STICKY | {"learning_rate": bi.Unknown(0.5, 3)},
}


def _path(name):
    return Path(os.environ["HORIZON_DATA"], name)


def _beside_the_truth(fit):
    """A row a free choice: the inferred gap, the one that the rewards imply, and the episode's share of choices."""
    log = fit.log
    truth = (
        bi.replay(log, with_priors("softmax", **SETTINGS, learning_rate=fit.learner.learning_rate))
        .gaps(reference=2)
        .query("arm == 1")["gap"]
    )
    free = log.to_frame()[~log.forced]
    share = (free["arm"] == 2).groupby([free[key] for key in log.episodes]).transform("mean")
    return fit.gaps().query("arm == 1").assign(truth=truth)[~log.forced].assign(share=share.to_numpy())


def _scores(gaps):
    return {
        "correlation": np.corrcoef(gaps["mean"], gaps["truth"])[0, 1],
        "share's correlation": np.corrcoef(gaps["share"], gaps["truth"])[0, 1],
        "error": (gaps["mean"] - gaps["truth"]).abs().mean(),
        "error of zero": gaps["truth"].abs().mean(),
        "coverage": gaps["truth"].between(gaps["lower"], gaps["upper"]).mean(),
    }


def _scored(name, **extra):
    log = bi.read_log(_path(name))
    start = time.perf_counter()
    fit = bi.fit(log, with_priors("thompson", **SETTINGS, **extra), seed=0, reference=2, progress=False)
    seconds = time.perf_counter() - start
    if extra:
        print(fit.parameters().table.round(3).to_string(index=False))
    return {
        "file": name,
        "lapse": "unknown" if extra else "none",
        "converged": fit.diagnose().ok,
        "seconds": seconds,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        **_scores(_beside_the_truth(fit)),
    }


def one_subject():
    """Free rounds of one visit."""
    return [_scored("one_subject.csv"), _scored("one_subject.csv", lapse=bi.Unknown(0.1, 3))]


def all_subjects():
    """Free rounds of 25 people, with a pooled lapse rate."""
    return [_scored("all_subjects.csv", lapse=bi.Unknown(0.1, 3))]


def _blind(rows, priors):
    control, start, options = (
        rows["site"] == "vertex",
        time.perf_counter(),
        {"seed": 0, "reference": 2, "progress": False},
    )
    pooled = with_priors("softmax", **SETTINGS, **priors)
    learnt = bi.fit(bi.ActionLog.from_frame(rows[control]), pooled, use_rewards=True, **options)
    between, medians, fits = time.perf_counter(), learnt.idata["posterior"].median(("chain", "draw")), []
    for subject, visit in rows[~control].groupby("subject"):
        own = {name: medians[name].sel(subject=subject).item() for name in priors}
        fits.append(bi.fit(bi.ActionLog.from_frame(visit), with_priors("softmax", **SETTINGS, **own), **options))
    return {
        "learning converged": learnt.diagnose().ok,
        "learning, seconds": between - start,
        "blind fits converged": np.mean([fit.diagnose().ok for fit in fits]),
        "blind, seconds": time.perf_counter() - between,
        **_scores(pd.concat(map(_beside_the_truth, fits), ignore_index=True)),
    }


def blind_visit():
    """Each person's parameters from the control visit and its rewards; then the other visit from its choices alone."""
    rows = pd.read_csv(_path("all_subjects.csv"))
    return [{"sticky softmax": name, **_blind(rows, priors)} for name, priors in _SOFTMAXES.items()]


if __name__ == "__main__":
    main(one_subject, all_subjects, blind_visit)
