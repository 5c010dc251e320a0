"""Running the experiments behind a figure."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import pandas as pd

from bayes_ilite.errors import require_positive, require_whole
from bayes_ilite.studies.paper.figures import FAMILIES, picture
from bayes_ilite.studies.paper.plan import FULL, QUICK
from bayes_ilite.studies.parallel import run_all


def reproduce(
    name: str | int,
    *,
    quick: bool = False,
    seed: int = 0,
    gumbel_constant: float = 1.0,
    executor: Executor | int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """The numbers behind one of the paper's figures, or a family of them.

    The columns are link, arms, measure, series, x; the mean over the trajectories that count, with its 95% band from
    lower to upper; and the number of those trajectories. A numbered figure adds each measure's panel, and the
    auxiliary draws add median, median_lower and median_upper.

    Args:
        name: A figure's number, from 1 to 22; a family, "batches", "demonstrators", "amplification", "draws",
            "windows", "mismatch" or "prior"; or "posterior", which sets `fit` beside the closed form and is slow.
        quick: A few short trajectories, in place of the paper's 100.
        gumbel_constant: The `constant` of `BoltzmannGumbel`, which the paper does not state.
        executor: A `concurrent.futures` executor or a number of processes; by default, one a core.
    """
    wanted = picture(name)
    constant = require_positive("gumbel_constant", gumbel_constant)
    plan = replace(QUICK if quick else FULL, seed=require_whole("seed", seed, 0), gumbel_constant=constant)
    function = partial(FAMILIES[wanted.family].function, plan=plan)
    results = run_all(function, wanted.settings(), wanted.name, executor, progress)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return wanted.rows(pd.concat(results, ignore_index=True))
