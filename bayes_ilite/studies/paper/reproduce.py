"""Running the paper's seven families of experiments."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from bayes_ilite.errors import require_choice, require_whole
from bayes_ilite.studies.paper import experiments
from bayes_ilite.studies.paper.experiments import FULL, LINKS, MEANS, QUICK
from bayes_ilite.studies.parallel import run_all


@dataclass(frozen=True)
class Family:
    figures: str
    title: str
    x: str
    function: Callable[..., pd.DataFrame]
    settings: tuple[tuple[Any, ...], ...]


_BY_ARMS, _BY_LINK, _BY_BOTH = tuple(product(MEANS)), tuple(product(LINKS)), tuple(product(MEANS, LINKS))
FAMILIES = {
    "batches": Family("1, 6 and 7", "Batch frequencies", "threshold γ", experiments.batches, _BY_BOTH),
    "demonstrators": Family(
        "2 and 15 to 20", "Other demonstrators at γ = 0.4", "round", experiments.demonstrators, _BY_ARMS
    ),
    "amplification": Family("3", "Error amplification", "probability q", experiments.amplification, _BY_LINK),
    "draws": Family("4 and 5", "Auxiliary draws", "threshold γ", experiments.draws, _BY_BOTH),
    "windows": Family("8 to 13", "Causal windows at γ = 0.2", "round", experiments.windows, _BY_BOTH),
    "mismatch": Family("14", "Distance from v-LITE on the same history", "round", experiments.mismatch, _BY_ARMS),
    "prior": Family("21 and 22", "One prior variance wrong, at γ = 0.2", "round", experiments.prior, _BY_LINK),
}


def reproduce(
    name: str,
    *,
    quick: bool = False,
    seed: int = 0,
    executor: Executor | int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """The numbers behind one family of the paper's figures: link, arms, measure, series, x, mean, lower, upper.

    Args:
        name: "batches", "demonstrators", "amplification", "draws", "windows", "mismatch" or "prior".
        quick: A few short trajectories, in place of the paper's 100.
        executor: A `concurrent.futures` executor or a number of processes; by default, one a core.
    """
    require_choice("the experiment", name, FAMILIES)
    family = FAMILIES[name]
    simulated = () if name == "amplification" else (QUICK if quick else FULL, require_whole("seed", seed, 0))
    results = run_all(
        family.function, [(*setting, *simulated) for setting in family.settings], name, executor, progress
    )
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return pd.concat(results, ignore_index=True)
