"""Time and memory, each as a ratio to something measured in the same run. Run nothing else meanwhile.

BASELINE_DRAWS and BASELINE_TUNE shorten the baseline's run from fit's defaults, 1,000 and 200.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import baseline
import numpy as np
from common import MEANS, main
from priors import with_priors
from scipy import special

import bayes_ilite as bi
from bayes_ilite.results.arviz_compat import arviz
from bayes_ilite.studies.parallel import quiet_fit

PHI = with_priors("phi")


def timed(function, repeats=1):
    """The median time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _warm_fit(log, learner, repeats):
    quiet_fit(log, learner, 0, {"draws": 10, "tune": 10, "cores": None})
    return timed(lambda: bi.fit(log, learner, seed=0, progress=False), repeats)


def _baseline(name, actions, link):
    draws, tune = int(os.environ.get("BASELINE_DRAWS", 1000)), int(os.environ.get("BASELINE_TUNE", 200))
    return timed(lambda: getattr(baseline, f"{name}_gaps")(actions, 4, link, draws, tune, 0))


def _ours(log, link, seed):
    seconds, fit = timed(lambda: bi.fit(log, with_priors(link), seed=seed, progress=False))
    return seconds, fit.gap_draws([log.n_rounds]).to_numpy()[:, :, 0]


def _versus(cases):
    """Our fit is too brief for one timing to mean much, so ten seeds go before the baseline's run and ten after."""
    az = arviz()
    for name, link, rounds in cases:
        log = bi.simulate(with_priors(link), MEANS, rounds, seed=1).log
        _ours(log, link, 0)
        runs = [_ours(log, link, seed) for seed in range(10)]
        their_seconds, theirs = in_new_process(_baseline, name, log.actions, link)
        seconds, draws = zip(*runs, *(_ours(log, link, seed) for seed in range(10, 20)), strict=True)
        arms = np.flatnonzero(theirs.any(axis=(0, 1)))
        *ess, their_ess = (min(float(az.ess(gaps[..., arm])) for arm in arms) for gaps in (*draws, theirs))
        apart = max(abs(draws[0][..., arm].mean() - theirs[..., arm].mean()) / theirs[..., arm].std() for arm in arms)
        # Four Monte Carlo errors, and the quarter of an sd that cells may cost.
        if apart > 4 * np.sqrt(1 / ess[0] + 1 / their_ess) + 0.25:
            raise SystemExit(f"the posteriors disagree by {apart:.2f} sd, so their speeds cannot be compared")
        ours, rival = np.median(np.divide(ess, seconds)), their_ess / their_seconds
        row = {
            "baseline": name,
            "link": link,
            "T": rounds,
            "means apart, sd": apart,
            "our s": np.median(seconds),
            "their s": their_seconds,
        }
        yield row | {"our ESS/s": ours, "their ESS/s": rival, "ratio": ours / rival}


def against_numpyro():
    """K = 4, T = 2,000: the least bulk ESS of the final gaps a second, over the whole call."""
    return _versus([("numpyro", "phi", 2000), ("numpyro", "psi", 2000)])


def against_pymc():
    """The same at T = 200."""
    return _versus([("pymc", "phi", 200)])


def _case(policy, settings, repeats, with_gaps=False):
    """In a process of its own, so that the peak memory is this case's; it includes simulating the log."""
    learner = with_priors(policy)
    log = bi.simulate(learner, seed=1, **settings).log
    seconds, fit = _warm_fit(log, learner, repeats)
    final = fit.diagnose().table.set_index("variable").loc["final_gap"]
    with_table = seconds + timed(fit.gaps)[0] if with_gaps else np.nan
    # Unlike getrusage's, this peak does not start from the parent's.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20
    quality = {"ESS": final["ess"], "R-hat": final["r_hat"], "attempts": fit.posterior.record.attempts}
    return {"s": seconds, "with gaps() s": with_table, **quality, "peak GB": peak}


def long_logs():
    """K = 4, `phi`, warm: each length in turn, on 9 logs. Medians, with `ratio` to the turn's shortest log."""
    lengths, times = (2000, 10**6, 10**7), []
    bi.fit(bi.simulate(PHI, MEANS, 2000, seed=0).log, PHI, progress=False)
    for seed in range(9):
        logs = [bi.simulate(PHI, MEANS, rounds, seed=seed).log for rounds in lengths]
        times.append([timed(partial(bi.fit, log, PHI, seed=0, progress=False))[0] for log in logs])
    for rounds, seconds in zip(lengths, columns := np.transpose(times), strict=True):
        yield {"T": rounds, "s": np.median(seconds), "ratio": np.median(seconds / columns[0])}


def growth():
    """Warm fits at the defaults; `ratio` is to the first row."""
    cases = {
        "K = 4, T = 2,000": ("phi", {"means": MEANS, "rounds": 2000}, 7, True),
        "T = 10,000,000": ("phi", {"means": MEANS, "rounds": 10**7}, 3, True),
        "K = 10, T = 10,000": ("phi", {"means": np.linspace(0, 1, 10), "rounds": 10**4}, 1),
        "K = 50, T = 100,000": ("phi", {"means": np.linspace(0, 1, 50), "rounds": 10**5}, 1),
        "K = 100, 30 batches of 10,000": (
            "phi",
            {"means": np.linspace(0, 1, 100), "batch_size": [10**4] * 30, "counts": True},
            1,
        ),
        "100 episodes of 10, K = 2": ("thompson", {"arms": 2, "rounds": 10, "episodes": 100}, 1),
        "500 episodes of 10, K = 2": ("thompson", {"arms": 2, "rounds": 10, "episodes": 500}, 1),
    }
    rows = [{"case": name, **in_new_process(_case, *case)} for name, case in cases.items()]
    return [row | {"ratio": row["s"] / rows[0]["s"]} for row in rows]


def unknown_variance():
    """K = 4, T = 2,000, warm, 100 logs: `Unknown(1, 4)` and the plain fit in turn."""
    vague = with_priors("phi", prior_variance=bi.Unknown(1, 4))
    logs, rows = [bi.simulate(PHI, MEANS, 2000, seed=seed).log for seed in range(100)], []
    for log in [logs[0], *logs]:
        (plain, _), (seconds, fit) = (timed(partial(bi.fit, log, x, seed=0, progress=False)) for x in (PHI, vague))
        rows.append((seconds, seconds / plain, fit.posterior.record.attempts > 1, not fit.diagnose().ok))
    seconds, ratio, repeated, warned = np.transpose(rows[1:])
    return [{"s": np.median(seconds), "ratio": np.median(ratio), "repeated": repeated.sum(), "warned": warned.sum()}]


def own_models():
    """K = 4, T = 2,000, warm: medians over 8 logs, and the ratio to the same log's `Unknown` twin or plain fit."""
    import pymc as pm
    from misfits import Sticky

    fit_sticky = runpy.run_path(str(Path(__file__).parents[1] / "models/sticky_choices.py"))["fit_sticky"]
    quiet = {"seed": 0, "progress": False}

    def log_normal(log):
        with pm.Model() as model:
            bi.build_model(log, with_priors("phi", prior_variance=pm.LogNormal("variance", 0, np.log(4))))
        return bi.sample(model, **quiet)

    def twin(log):
        return bi.fit(log, with_priors("phi", prior_variance=bi.Unknown(1, 4)), **quiet)

    cases = {
        "pm.LogNormal prior variance": (PHI, log_normal, twin),
        "sticky_choices.py": (
            Sticky(),
            lambda log: fit_sticky(log, PHI, **quiet)[0],
            lambda log: bi.fit(log, PHI, **quiet),
        ),
    }
    for name, (player, own, usual) in cases.items():
        logs = [run.log for run in bi.simulate_runs(player, MEANS, 2000, 8, seed=0)]
        own(logs[0]), usual(logs[0])
        times, fits = zip(*(timed(partial(own, log)) for log in logs), strict=True)
        ratios = np.divide(times, [timed(partial(usual, log))[0] for log in logs])
        converged = np.mean([fit.diagnose().ok for fit in fits])
        yield {
            "model": name,
            "s": np.median(times),
            "ratio": np.median(ratios),
            "worst": ratios.max(),
            "converged": converged,
        }


def plain_pm_sample():
    """pm.sample(nuts_sampler="nutpie") on build_model, K = 4, T = 2,000; the time includes compiling."""
    import pymc as pm

    with bi.build_model(bi.simulate(PHI, MEANS, 2000, seed=1).log, PHI):
        seconds, idata = timed(lambda: pm.sample(nuts_sampler="nutpie", chains=2, random_seed=0, progressbar=False))
    ess = min(float(arviz().ess(idata.posterior["gap"][:, :, -1, arm].to_numpy())) for arm in range(3))
    return [{"s": seconds, "steps a draw": float(idata.sample_stats["n_steps"].mean()), "ESS a draw": ess / 2000}]


def start_up():
    """A new process that imports, reads and fits K = 4, T = 2,000, with the compiled code on disk and without."""
    log = bi.simulate(PHI, MEANS, 2000, seed=1).log
    with tempfile.TemporaryDirectory() as folder:
        log.to_frame().to_csv(path := Path(folder, "log.csv"), index=False)
        caches = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}

        def seconds(code, repeats=1):
            return timed(lambda: subprocess.run([sys.executable, "-c", code], check=True, env=caches), repeats)[0]

        def fitting(learner):
            return f"import bayes_ilite as bi; bi.fit(bi.read_log({str(path)!r}), bi.Learner({learner}), seed=0)"

        row = {
            "cold": seconds(fitting("'phi'")),
            "cached": seconds(fitting("'phi'"), 3),
            "import pymc": seconds("import pymc", 3),
        }
        row["then thompson"] = seconds(fitting("'thompson'"))
        row["then Unknown(1, 4)"] = seconds(fitting("'phi', prior_variance=bi.Unknown(1, 4)"))
    return [row]


def closed_form():
    """T = 1,000,000, K = 8, against bare NumPy and SciPy."""
    run = bi.simulate(PHI, np.linspace(0.3, 1, 8), 10**6, seed=1)
    log = run.log_with(probabilities=True)

    def bare():
        pulled = np.eye(8)[log.actions]
        means = special.ndtri(log.probabilities) / np.sqrt(1 + pulled.cumsum(axis=0) - pulled)
        return means[:, [np.bincount(log.actions).argmax()]] - means

    theirs, ours, with_table = (
        timed(f, 5)[0] for f in (bare, lambda: bi.ilite(log, PHI), lambda: bi.ilite(log, PHI).gaps())
    )
    return [{"bare s": theirs, "ilite s": ours, "ratio": ours / theirs, "with gaps()": with_table / theirs}]


if __name__ == "__main__":
    main(
        against_numpyro,
        against_pymc,
        long_logs,
        growth,
        unknown_variance,
        own_models,
        plain_pm_sample,
        start_up,
        closed_form,
    )
