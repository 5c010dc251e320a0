"""Simulation-based calibration (Talts et al., 2018), and how much a log of a given size reveals."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayes_ilite.errors import InputError, require_share, require_whole
from bayes_ilite.learner.candidates import candidates_of, is_undecided
from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import with_wide_priors
from bayes_ilite.logs.steps import gaps_from
from bayes_ilite.model.grain import needs_entries
from bayes_ilite.results.tables import gaps_at
from bayes_ilite.simulation.demonstrators import as_learner
from bayes_ilite.simulation.simulate import arm_labels, simulate
from bayes_ilite.studies.parallel import (
    failure_sentences,
    failures_in,
    quiet_fit,
    require_refittable,
    run_all,
    task_seeds,
)
from bayes_ilite.summary import Check

_FALSE_ALARM = 0.01
_FRACTIONS = (0.03, 0.1, 0.3, 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Check):
    """What `calibrate` returns. `table` has a row for each checkpoint, and `ok` is whether the ranks look uniform.

    Attributes:
        ranks: A row for each run, checkpoint and non-reference arm: the true gap, the posterior's mean
            and interval, and `rank`, the share of draws below the truth. `sampled` marks one arm a run,
            whose ranks are independent.
        failures: Why any run could not be fitted.
    """

    ranks: pd.DataFrame
    failures: dict[str, str]


def calibrate(
    learner: Learner,
    arms: int | Sequence[Any],
    rounds: int | None = None,
    *,
    runs: int = 200,
    batch_size: int | Sequence[int] = 1,
    actual: Any = None,
    means: Sequence[float] | None = None,
    prob: float = 0.9,
    seed: int | None = None,
    executor: Executor | int | None = None,
    progress: bool = True,
    **options: Any,
) -> Calibration:
    """Simulate logs of this size, fit each with `learner`, and compare with the truth.

    Args:
        actual: Who really plays, if not `learner`: another Learner or, with `means`, any demonstrator.
            It plays as in `simulate`, whereas `learner` draws what it leaves unstated from the fit's own priors.
            For an unknown policy, each run draws one of the candidates.
        means: Fixed true means. By default each run draws them, and any Unknown, from the prior; only
            then must a right model's ranks be uniform.
        executor: A `concurrent.futures` executor or a number of processes; by default, one a core.
        options: Passed to `fit`.
    """
    require_refittable(learner)
    require_share("prob", prob)
    design = {"means": means, "rounds": rounds, "arms": arm_labels(arms), "batch_size": batch_size}
    design["counts"] = np.ndim(batch_size) > 0 or batch_size != 1
    seeds = task_seeds(seed, require_whole("runs", runs, 10))
    tasks = [(learner, actual, design, prob, one, options) for one in seeds]
    results = run_all(_one_run, tasks, "Simulating and fitting", executor, progress)
    failures = failures_in(results, [f"run {run + 1}" for run in range(runs)])
    ranks = pd.concat(
        [r.assign(run=run + 1) for run, r in enumerate(results) if isinstance(r, pd.DataFrame)],
        ignore_index=True,
    )
    step = ranks.columns[0]
    table = pd.DataFrame([{step: label, **_scores(rows)} for label, rows in ranks.groupby(step)])
    ok = bool(table["uniformity_p"].min() * len(table) > _FALSE_ALARM)
    lines = _verdict(ranks, table, ok, prob, means is not None)
    lines += failure_sentences(failures, ranks.loc[~ranks["converged"], "run"].nunique())
    return Calibration(table, "\n".join(lines), ok, ranks, failures)


def _drawn(learner: Learner, arms: Sequence[Any], rng: np.random.Generator) -> Learner:
    values = Hierarchy.of(learner, arms).one_draw(rng)
    return replace(learner, **{name: x if len(x) > 1 else x.item() for name, x in values.items()})


def _as_fitted(learner: Learner, options: dict[str, Any]) -> Learner:
    by_entry = options.get("use_rewards", False) or needs_entries(learner)
    return with_wide_priors(learner, by_entry=by_entry, from_probabilities=options.get("evidence") == "probabilities")


def _one_run(
    learner: Learner, actual: Any, design: dict[str, Any], prob: float, seed: int, options: dict[str, Any]
) -> pd.DataFrame:
    rng, is_own, actual = np.random.default_rng(seed), actual is None, actual or learner
    if isinstance(actual, list | tuple) or (isinstance(actual, Learner) and is_undecided(actual)):
        members = candidates_of(as_learner(actual))
        actual = members[rng.integers(len(members))]
    actual = _as_fitted(actual, options) if is_own and isinstance(actual, Learner) else actual
    player = _drawn(actual, design["arms"], rng) if isinstance(actual, Learner) else actual
    run = simulate(player, **design, seed=int(rng.integers(2**32)))
    log = run.log_with(
        probabilities=options.get("evidence") == "probabilities", rewards=options.get("use_rewards", False)
    )
    fit, length = quiet_fit(log, learner, int(rng.integers(2**32)), options), len(run.beliefs)
    # Until a reward has arrived the gaps are the prior's, and there is nothing to infer.
    first = fit.learner.delay + 1
    if length <= first:
        raise InputError("the log would end before any reward arrives; simulate more rounds or batches")
    steps = np.unique(np.maximum(np.ceil(np.multiply(_FRACTIONS, length)).astype(int) - 1, first))
    truth = gaps_from(run.beliefs[steps], fit.posterior.references.repeat(len(steps)))
    draws = fit.gap_draws(log.layout.step_labels[steps]).to_numpy().reshape(-1, *truth.shape)
    below, tied = (draws < truth - 1e-9).mean(axis=0), (np.abs(draws - truth) <= 1e-9).mean(axis=0)
    table = gaps_at(fit.posterior, steps, prob)
    table = table.assign(
        truth=truth.ravel(),
        rank=(below + rng.random(truth.shape) * tied).ravel(),
        converged=fit.diagnose().ok,
    )
    table = table[table["arm"] != table["reference"]]
    return table.assign(sampled=np.tile(np.arange(log.n_arms - 1) == rng.integers(log.n_arms - 1), len(steps)))


def _coverage(rows: pd.DataFrame) -> tuple[float, float]:
    """The share of intervals that hold the truth, and its standard error with runs as the independent units."""
    by_run = rows["truth"].between(rows["lower"] - 1e-9, rows["upper"] + 1e-9).groupby(rows["run"]).mean()
    return by_run.mean(), by_run.sem()


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    coverage, error = _coverage(rows)
    sampled = rows.loc[rows["sampled"], "rank"]
    # The plain ranks show a bias, and their distance from the middle an interval of the wrong width.
    uniformity = 2 * min(stats.kstest(values, "uniform").pvalue for values in (sampled, np.abs(2 * sampled - 1)))
    return {
        "coverage": coverage,
        "coverage_se": error,
        "uniformity_p": min(1.0, uniformity),
        "error": (rows["mean"] - rows["truth"]).abs().mean(),
        "gap_size": rows["truth"].abs().mean(),
        "width": (rows["upper"] - rows["lower"]).mean(),
        "sign_known": ((rows["lower"] > 0) | (rows["upper"] < 0)).mean(),
    }


def _verdict(ranks: pd.DataFrame, table: pd.DataFrame, ok: bool, prob: float, fixed_means: bool) -> list[str]:
    coverage, error = _coverage(ranks)
    end = table.iloc[-1]
    relative = end["error"] / end["gap_size"]
    answer = "a good deal" if relative < 0.35 else "something" if relative < 0.7 else "little"
    verdict = "look uniform" if ok else "are not uniform, so the intervals cannot be taken as stated"
    lines = [
        f"The ranks {verdict}: over {ranks['run'].nunique()} runs, {prob:.0%} intervals held the truth "
        f"{coverage:.1%} of the time (± {error:.1%}).",
        f"A log of this size tells you {answer}. At its end the typical gap is {end['gap_size']:.3g}, the estimate "
        f"is off by {end['error']:.3g}, the interval is {end['width']:.3g} wide, and it settles the gap's sign "
        f"{end['sign_known']:.0%} of the time.",
    ]
    return lines + ["With fixed true means, even a right model need not have uniform ranks."] * fixed_means
