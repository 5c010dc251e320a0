"""This checkout beside an earlier commit, turn about in one run. Run nothing else meanwhile.

REVISION names the commit. LOGS is how many logs each small case has, by default 24. CASES picks cases, between
semicolons. HORIZON_DATA names the folder of people's choices.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from common import MEANS, main

import bayes_ilite as bi

ROOT = Path(__file__).parents[1]
PLATFORM = "bi.Learner('thompson', rewards='bernoulli', base_rate=0.05, floor=0.05)"
LONG = {"means": MEANS, "rounds": 2000}
# Who plays, who is fitted, and the design.
CASES = {
    "phi": ("bi.Learner('phi', prior_variance=1, world_variance=1)", None, LONG),
    "thompson": ("bi.Learner('thompson', prior_variance=1, world_variance=1)", None, LONG),
    "Unknown(1, 4)": (
        "bi.Learner('phi', prior_variance=1, world_variance=1)",
        "bi.Learner('phi', prior_variance=bi.Unknown(1, 4), **TIED)",
        LONG,
    ),
    "Bernoulli, floor": (
        PLATFORM,
        None,
        {"means": [0.045, 0.05, 0.052, 0.055], "batch_size": [3000] * 14, "counts": True},
    ),
}
# These have three logs each.
LARGE = {
    "500 episodes": (
        "bi.Learner('thompson', prior_variance=1, world_variance=1)",
        None,
        {"arms": 2, "rounds": 10, "episodes": 500},
    ),
    "K = 100": (
        "bi.Learner('phi', prior_variance=1, world_variance=1)",
        None,
        {"means": np.linspace(0, 1, 100), "batch_size": [10**4] * 30, "counts": True},
    ),
    "K = 50": (
        "bi.Learner('phi', prior_variance=1, world_variance=1)",
        None,
        {"means": np.linspace(0, 1, 50), "rounds": 10**5},
    ),
}
PEOPLE = "bi.Learner('thompson', prior_mean=50, prior_variance=78, noise_variance=64, lapse=bi.Unknown(0.1, 3), **TIED)"
# Reads a file's name and a learner from each line, and answers with the fit's time, ESS and verdict.
WORKER = """
import json, sys, time, warnings
import bayes_ilite as bi
warnings.simplefilter("ignore")
# Earlier releases took the world to be like the prior without being told.
TIED = {"world_variance": "prior"} if bi.Learner("phi").prior_variance is None else {}
for line in sys.stdin:
    path, learner, options = json.loads(line)
    log, start = bi.read_log(path), time.perf_counter()
    fit = bi.fit(log, eval(learner), seed=0, progress=False, **options)
    seconds, verdict = time.perf_counter() - start, fit.diagnose()
    print(json.dumps([seconds, verdict.table.set_index("variable").ess["final_gap"], verdict.ok]), flush=True)
"""


@contextmanager
def checkouts():
    """A scratch folder, and the two checkouts' folders."""
    with tempfile.TemporaryDirectory() as scratch:
        earlier = Path(os.environ.get("REVISION_FOLDER", Path(scratch, "earlier")))
        if not earlier.exists():
            subprocess.run(["git", "clone", "--quiet", ROOT, earlier], check=True)
        subprocess.run(["git", "-C", earlier, "checkout", "--quiet", os.environ["REVISION"]], check=True)
        yield Path(scratch), {"earlier": earlier, "now": ROOT}


def _write_log(folder, case, seed):
    player, fitted, design = (CASES | LARGE)[case]
    bi.simulate(eval(player), seed=seed, **design).log.to_frame().to_csv(folder / "log.csv", index=False)
    return str(folder / "log.csv"), fitted or player


def _jobs(folder, case):
    if case == "Horizon":
        yield str(Path(os.environ["HORIZON_DATA"], "all_subjects.csv")), PEOPLE
    else:
        for seed in range(3 if case in LARGE else int(os.environ.get("LOGS", 24))):
            yield _write_log(folder, case, seed)


def warm():
    """At the defaults, over the whole call: medians over the logs. `rate` is the final gaps' least ESS a second."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with checkouts() as (scratch, folders):
        # Python looks in the working folder first, so each worker imports its own checkout.
        workers = {
            name: subprocess.Popen([sys.executable, "-c", WORKER], cwd=folder, **pipes)
            for name, folder in folders.items()
        }

        def ask(name, path, learner, **options):
            print(json.dumps([path, learner, options]), file=workers[name].stdin, flush=True)
            return json.loads(workers[name].stdout.readline())

        for case in os.environ["CASES"].split(";") if "CASES" in os.environ else [*CASES, *LARGE, "Horizon"]:
            rows = []
            for seed, job in enumerate(_jobs(scratch, case)):
                for name in workers:
                    if seed == 0:
                        ask(name, *job, draws=10, tune=10)
                    rows.append((seed, name, *ask(name, *job)))
            table = pd.DataFrame(rows, columns=["seed", "name", "s", "ess", "ok"]).eval("rate = ess / s")
            by_log = table.pivot(index="seed", columns="name")
            row = {
                "case": case,
                "rate ratio": np.median(by_log["rate"]["now"] / by_log["rate"]["earlier"]),
                "times as fast": np.median(by_log["s"]["earlier"] / by_log["s"]["now"]),
            }
            for name in workers:
                row |= {f"{name} {key}": by_log[key][name].median() for key in ("s", "rate")}
                row[f"{name} warns"] = len(by_log) - by_log["ok"][name].sum()
            yield row
        for worker in workers.values():
            worker.communicate()


# Prints the median time of check() on default fits of the logs that it is given. The first only loads the kernels.
CHECKER = """
import statistics, sys, timeit
import bayes_ilite as bi
fits = [bi.fit(bi.read_log(path), bi.Learner("thompson"), draws=300, seed=0, progress=False) for path in sys.argv[1:]]
print(statistics.median([timeit.timeit(fit.check, number=1) for fit in fits][1:]))
"""


def check_cost():
    """Seconds for check() with only the policy stated: medians over 7 Thompson logs, K = 4, true means with sd 0.4."""
    player = bi.Learner("thompson", world_variance=0.16)
    with checkouts() as (scratch, folders):
        for rounds in (300, 1000, 5000):
            paths = [scratch / f"{seed}.csv" for seed in range(8)]
            for seed, path in enumerate(paths):
                bi.simulate(player, None, rounds, arms=4, seed=seed).log.to_frame().to_csv(path, index=False)
            command = [sys.executable, "-W", "ignore", "-c", CHECKER, *paths]
            found = {
                name: float(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)
                for name, folder in folders.items()
            }
            yield {"rounds": rounds, **found, "ratio": found["now"] / found["earlier"]}


def _in_new_process(scratch, folders, name, *arguments):
    """Python's time with these arguments, in one checkout. What it compiles stays in `scratch`."""
    caches = {
        "NUMBA_CACHE_DIR": f"{scratch}/numba-{name}",
        "PYTENSOR_FLAGS": f"base_compiledir={scratch}/pytensor-{name}",
    }
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", *arguments]
    subprocess.run(command, cwd=folders[name], env=os.environ | caches, check=True, capture_output=True)
    return time.perf_counter() - start


def new_process():
    """Import, read and fit: with nothing compiled, then further kinds of model, then a new log with all on disk."""
    with checkouts() as (scratch, folders):

        def seconds(name, case, seed):
            path, learner = _write_log(scratch, case, seed)
            script = f"import bayes_ilite as bi; bi.fit(bi.read_log({path!r}), {learner}, seed=0, progress=False)"
            return _in_new_process(scratch, folders, name, "-c", script)

        for place, case in enumerate(CASES):
            found = {name: seconds(name, case, 1) for name in folders}
            yield {"case": case, "compiled before": "other kinds" if place else "nothing", **found}
        for case in CASES:
            times = pd.DataFrame([{name: seconds(name, case, seed) for name in folders} for seed in range(3, 8)])
            yield {"case": case, "compiled before": "this kind", **times.median()}


def commands():
    """In new processes: the demo with nothing compiled, and then `calibrate` with 200 runs of 100 rounds."""
    with checkouts() as (scratch, folders):
        cases = {
            "demo": ["-m", "bayes_ilite", "demo", "--out", f"{scratch}/demo", "--force"],
            "calibrate": [
                "-c",
                f"import bayes_ilite as bi; bi.calibrate({CASES['phi'][0]}, 4, 100, seed=0)",
            ],
        }
        for case, arguments in cases.items():
            yield {"case": case} | {name: _in_new_process(scratch, folders, name, *arguments) for name in folders}


if __name__ == "__main__":
    main(warm, check_cost, new_process, commands)
