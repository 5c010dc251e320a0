"""The posterior and the closed form on one log, side by side."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.closed_form.ilite import ClosedForm, ilite
from bayes_ilite.closed_form.measures import require_same_log, weighted_errors
from bayes_ilite.closed_form.relevance import relevant_pulls
from bayes_ilite.errors import InputError, require_whole
from bayes_ilite.inference import fitting
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.excerpts import before
from bayes_ilite.logs.steps import spread_out, step_table
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.tables import GRID_STEPS, chosen_steps, gaps_at
from bayes_ilite.simulation.demonstrators import as_learner
from bayes_ilite.simulation.run import Run
from bayes_ilite.studies.inverters import closed_form_beside
from bayes_ilite.studies.parallel import (
    failure_sentences,
    failures_in,
    quiet_fit,
    require_refittable,
    run_all,
    task_seeds,
)
from bayes_ilite.summary import Summary


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summary):
    """What `compare` returns. `table` has a row for each method; with the truth, its C, L, E, coverage and width.

    Attributes:
        gaps: The posterior's mean, sd, lower and upper beside `closed_form`, `relevant` and any `truth`.
        real_time: The same at the checkpoints, each posterior having seen only the actions before it.
    """

    gaps: pd.DataFrame
    real_time: pd.DataFrame
    fit: Fit
    closed_form: ClosedForm | None
    truth: Run | None
    prob: float


def compare(
    log: ActionLog | Fit | Run,
    learner: Learner | None = None,
    *,
    truth: Run | None = None,
    link: Any = None,
    estimator: str | None = None,
    threshold: float = 0.2,
    prob: float = 0.9,
    checkpoints: int = 10,
    seed: int | None = None,
    executor: Executor | int | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Invert one log both ways.

    Args:
        log: A log; a Run, which brings its truth; or a Fit, which brings its learner and is not refitted.
        truth: The Run, from `simulate` or `replay`, to score both against.
        link, estimator, threshold: As in `ilite`. Thompson sampling is inverted through "phi" by default.
        checkpoints: How many refits the real-time view has. It is for logs of one episode; 0 skips it.
        executor: A `concurrent.futures` executor or a number of processes, for the refits.
        options: Passed to `fit`.
    """
    if isinstance(log, Run):
        truth = log
        log = truth.log
    given = log if isinstance(log, Fit) else None
    actions, learner = (log.log, log.learner) if isinstance(log, Fit) else (log, learner)
    if learner is None:
        raise InputError("compare needs the Learner, unless it is given a Fit")
    learner = as_learner(learner, actions)
    if given is None:
        require_refittable(learner)
    if truth is not None:
        require_same_log(actions, truth)
    named = options.get("reference") if given is None else given.posterior.named_reference
    settings = {
        "link": link,
        "estimator": estimator,
        "threshold": threshold,
        "reference": named,
        "seed": seed,
    }
    closed, notes = closed_form_beside(actions, learner, **settings)
    fit = given or fitting.fit(actions, learner, seed=seed, progress=progress, **options)

    steps = chosen_steps(actions, None)
    if truth is not None:
        relevant = relevant_pulls(actions, truth.probabilities, fit.posterior.references, threshold, learner.warming)
        steps = np.union1d(steps, np.flatnonzero(relevant.any(axis=1)))
    gaps = _beside(gaps_at(fit.posterior, steps, prob), steps, fit, closed, truth)
    if truth is None:
        table, lines = _agreement(gaps, closed, prob)
    else:
        table, lines = _scores(gaps, steps, relevant, fit, closed, prob)

    real_time = gaps.iloc[:0]
    wanted = require_whole("checkpoints", checkpoints, 0) and actions.n_episodes == 1
    if wanted and not (fit.posterior.record.refittable and fit.posterior.replayable):
        lines.append("There is no real-time view: it takes refits, which cannot apply to a custom model.")
    elif wanted:
        causal = closed
        if closed is not None and closed.estimator.startswith("centred"):
            settings |= {"link": closed.link, "estimator": closed.estimator.replace("centred", "window")}
            causal = ilite(actions, closed.learner, **settings)
        real_time, more = _real_time(fit, causal, truth, checkpoints, prob, seed, executor, progress, options)
        lines += more
    lines += fit.surprises
    if not fit.diagnose().ok:
        lines.append(fit.diagnose().text)
    return Comparison(
        table, "\n".join(lines + notes + _caveats(fit, closed)), gaps, real_time, fit, closed, truth, prob
    )


def agreement(fit: Fit, closed: ClosedForm | None, notes: list[str]) -> Summary:
    """How the two compare on the closed form's relevant rounds, or an even spread of them."""
    relevant = np.arange(0) if closed is None else np.flatnonzero(closed.relevant_pulls.any(axis=1))
    steps = relevant[spread_out(len(relevant), GRID_STEPS)] if len(relevant) else np.arange(1)
    table, lines = _agreement(_beside(gaps_at(fit.posterior, steps, 0.9), steps, fit, closed, None), closed, 0.9)
    return Summary(table, "\n".join(lines + notes + _caveats(fit, closed)))


def _caveats(fit: Fit, closed: ClosedForm | None) -> list[str]:
    departs = closed is not None and not fit.posterior.record.predicts
    return ["The closed form knows only the plain learner, and nothing of your own likelihood."] * departs


def _beside(
    posterior: pd.DataFrame, steps: np.ndarray, fit: Fit, closed: ClosedForm | None, truth: Run | None
) -> pd.DataFrame:
    table = posterior.assign(
        closed_form=np.nan if closed is None else closed.gap_array[steps].ravel(),
        relevant=False if closed is None else closed.relevant_pulls[steps].ravel() > 0,
    )
    return table if truth is None else table.assign(truth=truth.gap_array(fit.posterior.references)[steps].ravel())


def _agreement(gaps: pd.DataFrame, closed: ClosedForm | None, prob: float) -> tuple[pd.DataFrame, list[str]]:
    shared = gaps[gaps["relevant"]]
    rivals = gaps[(gaps["arm"] != gaps["reference"]) & gaps.get("offered", True)]
    columns = {"posterior": "mean"} | ({} if closed is None else {f"closed form ({closed.estimator})": "closed_form"})
    table = pd.DataFrame(
        {
            "method": name,
            "gaps_given": rivals[column].notna().mean(),
            "mean_relevant_gap": shared[column].mean(),
        }
        for name, column in columns.items()
    )
    if closed is None:
        return table, []
    if shared.empty:
        return table, ["No round is relevant, so the closed form has no gap that it vouches for."]
    inside = shared["closed_form"].between(shared["lower"] - 1e-9, shared["upper"] + 1e-9).mean()
    return table, [
        f"On {len(shared):,} gaps that the closed form ({closed.estimator}) counts as relevant, "
        "it differs from the posterior mean by "
        f"{(shared['closed_form'] - shared['mean']).abs().mean():.3g} on average, and lies inside the {prob:.0%} "
        f"interval for {inside:.0%} of them."
    ]


def _scores(
    gaps: pd.DataFrame,
    steps: np.ndarray,
    relevant: np.ndarray,
    fit: Fit,
    closed: ClosedForm | None,
    prob: float,
) -> tuple[pd.DataFrame, list[str]]:
    """Both methods on the same rounds: the truly relevant ones in which the closed form has an estimate."""

    def by_step(values: pd.Series) -> np.ndarray:
        full = np.zeros(relevant.shape)
        full[steps] = values.to_numpy(dtype=float).reshape(len(steps), -1)
        return full

    weights = relevant if closed is None else relevant * np.isfinite(closed.gap_array)
    covered = gaps["truth"].between(gaps["lower"] - 1e-9, gaps["upper"] + 1e-9)
    rows = []
    for name, column in {
        "posterior": "mean",
        **({f"closed form ({closed.estimator})": "closed_form"} if closed else {}),
    }.items():
        errors = weighted_errors(fit.log, by_step(gaps[column] - gaps["truth"]), weights)
        # The paper's L is 0 without a relevant round, which in a comparison would read as a perfect score.
        rows.append({"method": name, "C": errors.C, "L": errors.L if errors.C else np.nan, "E": errors.E})
    total, rivals = int(weights.sum()), (gaps["arm"] != gaps["reference"]) & gaps.get("offered", True)
    lines = [f"The posterior's {prob:.0%} intervals hold {covered[rivals].mean():.0%} of all this run's true gaps."]
    for name, values in (("coverage", covered), ("width", gaps["upper"] - gaps["lower"])):
        rows[0][name] = np.sum(by_step(values) * weights) / total if total else np.nan
    if total:
        errors_in_words = " and ".join(f"{row['L']:.3g} for the {row['method']}" for row in rows)
        lines.insert(0, f"On the {total:,} relevant rounds that both cover, the mean error L is {errors_in_words}.")
    else:
        lines.insert(0, "No truly relevant round has an estimate from both methods, so L says nothing.")
    if left_out := int(relevant.sum()) - total:
        lines.append(f"{left_out:,} relevant rounds are left out because the closed form has no estimate there.")
    return pd.DataFrame(rows), lines


def _real_time(
    fit: Fit,
    closed: ClosedForm | None,
    truth: Run | None,
    checkpoints: int,
    prob: float,
    seed: int | None,
    executor: Executor | int | None,
    progress: bool,
    options: dict[str, Any],
) -> tuple[pd.DataFrame, list[str]]:
    log = fit.log
    first = int(log.layout.batch_of(np.flatnonzero(log.layout.free_rows(fit.learner.warming))[:1])[0]) + 1
    first = max(first, fit.learner.delay + 1)
    if first >= log.n_batches:
        return step_table(log, np.arange(0), fit.posterior.references), []
    if log.batch_labels is None:
        spaced = np.geomspace(max(first, log.n_batches / 50), log.n_batches - 1, checkpoints + 1)[1:]
    else:
        spaced = np.linspace(log.n_batches - 1, first, checkpoints)
    batches = np.unique(spaced.round().astype(int))
    steps = batches if log.counts is not None else log.batch_starts[batches]
    options = options | {
        "reference": log.arms[fit.posterior.references[0]],
        "evidence": "actions" if fit.posterior.record.of_choices else "probabilities",
        "use_rewards": fit.posterior.epochs.with_rewards,
    }
    seeds = task_seeds(seed, len(batches))
    tasks = [(before(log, batch), fit.learner, one, prob, options) for batch, one in zip(batches, seeds, strict=True)]
    results = run_all(_gaps_at_end, tasks, "Refitting at checkpoints", executor, progress)
    failures = failures_in(
        results, [f"the checkpoint at {log.step_name} {label}" for label in log.layout.step_labels[steps]]
    )
    done = [place for place, result in enumerate(results) if isinstance(result, tuple)]
    table = _beside(
        pd.concat([results[place][0] for place in done], ignore_index=True), steps[done], fit, closed, truth
    )
    lines = failure_sentences(failures, sum(not results[place][1] for place in done))
    if truth is not None:
        both = table[(table["arm"] != table["reference"]) & (table["closed_form"].notna() | (closed is None))]
        if len(both):
            ours, theirs = ((both[column] - both["truth"]).abs().mean() for column in ("mean", "closed_form"))
            rival = "" if closed is None else f", against {theirs:.3g} for the closed form on the same {len(both)} gaps"
            lines.insert(
                0,
                f"Seeing only the past, the posterior's mean error at the checkpoints is {ours:.3g}{rival}.",
            )
    return table, lines


def _gaps_at_end(
    log: ActionLog, learner: Learner, seed: int, prob: float, options: dict[str, Any]
) -> tuple[pd.DataFrame, bool]:
    fit = quiet_fit(log, learner, seed, options)
    return gaps_at(fit.posterior, log.layout.step_starts[1:] - 1, prob), fit.diagnose().ok
