"""What the benchmark scripts share."""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_ilite import ConvergenceWarning
from bayes_ilite.studies.parallel import run_all

# The independent oracles live with the tests.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

MEANS = [0, 1 / 3, 2 / 3, 1]
# Enough for an interval's ends when only the average over many runs matters.
LIGHT = {"draws": 400, "tune": 100}
# For an average of many candidates, each with its constants free.
LIGHTEST = {"draws": 100, "tune": 100}
ALONE = {"cores": 1, "progress": False}


def main(*studies):
    """Run the studies named on the command line, or all of them."""
    by_name = {study.__name__: study for study in studies}
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("names", nargs="*", metavar="STUDY", help=", ".join(by_name))
    for name in parser.parse_args().names or by_name:
        print(f"\n{name}: {by_name[name].__doc__}")
        rows = []
        for row in by_name[name]():
            # A study may take an hour.
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
        print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format), flush=True)


def _quietly(function, *arguments):
    """Every fit counts towards the result, converged or not."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return function(*arguments)


def repeat(function, runs, *arguments):
    """A table of `function(seed, *arguments)` for seeds 0, 1, ..., on all cores."""
    results = run_all(
        _quietly, [(function, seed, *arguments) for seed in range(runs)], function.__name__, None, progress=False
    )
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return pd.DataFrame(results)


def covered(fit, truth, rounds=None):
    """The share of non-reference 90% intervals that hold the (step, arm) true means' gaps, and the mean error."""
    gaps = fit.gaps(rounds=rounds)
    means = truth if rounds is None else truth[np.asarray(rounds) - 1]
    gaps["truth"] = (means[:, [fit.log.arms.index(gaps["reference"][0])]] - means).ravel()
    gaps = gaps[gaps["arm"] != gaps["reference"]]
    return {
        "coverage": gaps["truth"].between(gaps["lower"] - 1e-9, gaps["upper"] + 1e-9).mean(),
        "error": (gaps["mean"] - gaps["truth"]).abs().mean(),
        "size": gaps["truth"].abs().mean(),
        "width": (gaps["upper"] - gaps["lower"]).mean(),
    }


def coverage_of(table):
    """Each run is one independent unit."""
    return {"runs": len(table), "coverage": table["coverage"].mean(), "se": table["coverage"].sem()}
