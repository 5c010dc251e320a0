"""This checkout beside an earlier commit, turn about in one run. Run nothing else meanwhile.

REVISION names the commit. LOGS is how many logs each case has, by default 24.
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
    "phi": ("bi.Learner('phi')", None, LONG),
    "thompson": ("bi.Learner('thompson')", None, LONG),
    "Unknown(1, 4)": ("bi.Learner('phi')", "bi.Learner('phi', prior_variance=bi.Unknown(1, 4))", LONG),
    "Bernoulli, floor": (
        PLATFORM,
        None,
        {"means": [0.045, 0.05, 0.052, 0.055], "batch_size": [3000] * 14, "counts": True},
    ),
    "100 episodes": ("bi.Learner('thompson')", None, {"arms": 2, "rounds": 10, "episodes": 100}),
}
# Reads a file's name and a learner from each line, and answers with the fit's time, ESS and verdict.
WORKER = """
import json, sys, time, warnings
import bayes_ilite as bi
warnings.simplefilter("ignore")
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
    player, fitted, design = CASES[case]
    bi.simulate(eval(player), seed=seed, **design).log.to_frame().to_csv(folder / "log.csv", index=False)
    return str(folder / "log.csv"), fitted or player


def warm():
    """Least ESS of the final gaps a second, over the whole call, at the defaults: medians over the logs."""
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

        for case in os.environ["CASES"].split(";") if "CASES" in os.environ else CASES:
            rows = []
            for seed in range(int(os.environ.get("LOGS", 24))):
                job = _write_log(scratch, case, seed)
                for name in workers:
                    if seed == 0:
                        ask(name, *job, draws=10)
                    rows.append((seed, name, *ask(name, *job)))
            table = pd.DataFrame(rows, columns=["seed", "name", "s", "ess", "ok"]).eval("rate = ess / s")
            by_log = table.pivot(index="seed", columns="name")
            row = {"case": case, "ratio": np.median(by_log["rate"]["now"] / by_log["rate"]["earlier"])}
            for name in workers:
                row |= {f"{name} {key}": by_log[key][name].median() for key in ("s", "rate")}
                row[f"{name} warns"] = len(by_log) - by_log["ok"][name].sum()
            print(row, file=sys.stderr, flush=True)
            yield row
        for worker in workers.values():
            worker.communicate()


def new_process():
    """Import, read and fit: with nothing compiled, then further kinds of model, then a new log with all on disk."""
    with checkouts() as (scratch, folders):

        def seconds(name, case, seed):
            path, learner = _write_log(scratch, case, seed)
            caches = {
                "NUMBA_CACHE_DIR": f"{scratch}/numba-{name}",
                "PYTENSOR_FLAGS": f"base_compiledir={scratch}/pytensor",
            }
            script = f"import bayes_ilite as bi; bi.fit(bi.read_log({path!r}), {learner}, seed=0, progress=False)"
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-W", "ignore", "-c", script], cwd=folders[name], env=os.environ | caches, check=True
            )
            return time.perf_counter() - start

        for place, case in enumerate(list(CASES)[:4]):
            found = {name: seconds(name, case, 1) for name in folders}
            yield {"case": case, "compiled before": "other kinds" if place else "nothing", **found}
        for case in list(CASES)[:4]:
            times = pd.DataFrame([{name: seconds(name, case, seed) for name in folders} for seed in range(3, 8)])
            yield {"case": case, "compiled before": "this kind", **times.median()}


if __name__ == "__main__":
    main(warm, new_process)
