"""Running many independent tasks on any executor, keeping the results of those that succeed."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, as_completed
from typing import Any

import loky
import numpy as np

from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.errors import InputError, ReadingWarning, listing, require_seed, require_whole
from bayes_ilite.inference.fitting import fit
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import variables
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.diagnostics import ConvergenceWarning
from bayes_ilite.results.fit import Fit
from bayes_ilite.simulation.demonstrators import as_learner

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def task_seeds(seed: int | None, tasks: int) -> list[int]:
    return np.random.SeedSequence(require_seed(seed)).generate_state(tasks).tolist()


def require_refittable(learner: Any) -> None:
    if names := list(variables(as_learner(learner))):
        raise InputError(
            f"a study makes a model for each fit, and {listing(names)} belongs to a PyMC model of yours; "
            "give it a number or an Unknown, or pass compare the Fit from sample"
        )


def quiet_fit(log: ActionLog, learner: Learner, seed: int, options: dict[str, Any]) -> Fit:
    """One core and no output: a study runs fits side by side, and reports on convergence itself."""
    usual: dict[str, Any] = {"seed": seed, "cores": 1, "progress": False}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", ReadingWarning)
        return fit(log, learner, **(usual | options))


def run_all(
    function: Callable[..., Any],
    tasks: Sequence[tuple],
    label: str,
    executor: Executor | int | None,
    progress: bool,
) -> list[Any]:
    """Each task's result, or the exception that it raised, in order.

    `executor` is a `concurrent.futures` executor or a number of processes; by default, one a core.
    """
    results: list[Any] = [None] * len(tasks)
    own = not hasattr(executor, "submit")
    workers = 0 if not own else loky.cpu_count() if executor is None else require_whole("executor", executor, 1)
    with progress_bar(len(tasks), label, progress) as bar:
        # The first task runs here, so that the workers find its kernels compiled and do not each compile them.
        here = len(tasks) if workers == 1 or (own and len(tasks) < 3) else int(own)
        with announcing_compilation(progress):
            for place in range(min(here, len(tasks))):
                results[place] = _attempt(function, tasks[place])
                bar.update()
        if here >= len(tasks):
            return results
        pool: Any = _processes(workers) if own else executor
        futures: dict[Future, int] = {}
        try:
            for place in range(here, len(tasks)):
                futures[pool.submit(_attempt, function, tasks[place])] = place
            for future in as_completed(futures):
                results[futures[future]] = future.exception() or future.result()
                bar.update()
        finally:
            for future in futures:
                future.cancel()
    return results


def failures_in(results: Sequence[Any], names: Sequence[Any]) -> dict[Any, str]:
    """Why each failed task failed. If all did, the first's error is raised."""
    failed = {name: result for name, result in zip(names, results, strict=True) if isinstance(result, BaseException)}
    if len(failed) == len(results):
        raise results[0] if results else InputError("there is nothing to fit")
    return {name: describe_failure(error) for name, error in failed.items()}


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def failure_sentences(failures: dict[Any, str], unconverged: int) -> list[str]:
    lines = [f"Failed and left out: {name} ({why})." for name, why in list(failures.items())[:5]]
    lines += [f"{len(failures) - 5} more fits failed."] * (len(failures) > 5)
    return lines + [f"{unconverged} of the fits did not pass the sampler's diagnostics."] * (unconverged > 0)


def _attempt(function: Callable[..., Any], task: tuple) -> Any:
    try:
        return function(*task)
    except Exception as error:
        return error


def _processes(workers: int) -> Executor:
    """loky's processes are spawned without importing the caller's script, so it needs no `__main__` guard."""
    return loky.get_reusable_executor(max_workers=workers, env=_ONE_THREAD, timeout=60)
