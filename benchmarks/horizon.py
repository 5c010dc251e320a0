"""Human choices, against the beliefs that their rewards imply. HORIZON_DATA names the folder of reshaped files."""

import os
import resource
import time
from pathlib import Path

import numpy as np
from common import main

import bayes_ilite as bi

SETTINGS = {"prior_mean": 50, "prior_variance": 78, "noise_variance": 64}


def _scored(name, **extra):
    log = bi.read_log(Path(os.environ["HORIZON_DATA"], name))
    start = time.perf_counter()
    fit = bi.fit(log, bi.Learner("thompson", **SETTINGS, **extra), seed=0, reference=2, progress=False)
    seconds, rows = time.perf_counter() - start, log.to_frame()
    gaps = fit.gaps().query("arm == 1")[~log.forced]
    truth = bi.replay(log, bi.Learner("thompson", **SETTINGS)).gaps(reference=2).query("arm == 1")["gap"][~log.forced]
    free = rows[~log.forced]
    share = (free["arm"] == 2).groupby([free[key] for key in log.episodes]).transform("mean")
    if extra:
        print(fit.parameters().table.round(3).to_string(index=False))
    return {
        "file": name,
        "lapse": "unknown" if extra else "none",
        "converged": fit.diagnose().ok,
        "seconds": seconds,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "correlation": np.corrcoef(gaps["mean"], truth)[0, 1],
        "share's correlation": np.corrcoef(share, truth)[0, 1],
        "error": (gaps["mean"] - truth).abs().mean(),
        "error of zero": truth.abs().mean(),
        "coverage": truth.between(gaps["lower"], gaps["upper"]).mean(),
    }


def one_subject():
    """Free rounds of one visit."""
    return [_scored("one_subject.csv"), _scored("one_subject.csv", lapse=bi.Unknown(0.1, 3))]


def all_subjects():
    """Free rounds of 25 people, with a pooled lapse rate."""
    return [_scored("all_subjects.csv", lapse=bi.Unknown(0.1, 3))]


if __name__ == "__main__":
    main(one_subject, all_subjects)
