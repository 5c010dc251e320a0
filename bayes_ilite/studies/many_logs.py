"""Fitting a folder of logs."""

import os
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from bayes_ilite.errors import InputError, ReadingWarning
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog, read_log
from bayes_ilite.logs.reading.files import SUFFIXES
from bayes_ilite.results.fit import Fit
from bayes_ilite.studies.parallel import quiet_fit, require_refittable, run_all, task_seeds


def fit_many(
    logs: str | os.PathLike[str] | Mapping[Any, Any],
    learner: Learner,
    *,
    seed: int | None = None,
    executor: Executor | int | None = None,
    progress: bool = True,
    **options: Any,
) -> dict[Any, Fit | Exception]:
    """Fit each log on its own, and return by name its Fit, or the exception that stopped it.

    Args:
        logs: A folder, or a mapping from names to logs or files.
        executor: A `concurrent.futures` executor or a number of processes; by default, one a core.
        options: Passed to `fit`.
    """
    require_refittable(learner)
    named = dict(logs) if isinstance(logs, Mapping) else {path.name: path for path in logs_in(Path(logs))}
    tasks = [
        (log, learner, one, options) for log, one in zip(named.values(), task_seeds(seed, len(named)), strict=True)
    ]
    results = dict(zip(named, run_all(_fit_one, tasks, "Fitting", executor, progress), strict=True))
    for name, result in results.items():
        if isinstance(result, Fit) and not isinstance(named[name], ActionLog):
            for doubt in result.log.doubts:
                warnings.warn(f"{name}: {doubt}", ReadingWarning, stacklevel=2)
    return results


def logs_in(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.glob("[!.~]*") if path.suffix.lower() in SUFFIXES and path.is_file())
    paths = [path for path in paths if path.suffix.lower() != ".json" or _is_an_array(path)]
    if not paths:
        raise InputError(f"{folder}: is not a folder with logs in it ({', '.join(SUFFIXES)})")
    return paths


def _is_an_array(path: Path) -> bool:
    """Other JSON beside logs is a description of them, as in BIDS, or settings."""
    with path.open("rb") as file:
        return b"[" in file.read(64).partition(b"{")[0]


def _fit_one(log: Any, learner: Learner, seed: int, options: dict[str, Any]) -> Fit:
    # A worker's warnings would not reach the caller, so `fit_many` gives them.
    with warnings.catch_warnings(action="ignore", category=ReadingWarning):
        log = log if isinstance(log, ActionLog) else read_log(log)
    return quiet_fit(log, learner, seed, options)
