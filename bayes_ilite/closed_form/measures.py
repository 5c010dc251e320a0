"""How well an inversion did against a run's truth (equations 6 to 8, 12, 14 and Definitions 4.1 to 4.3)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.closed_form.ilite import ClosedForm
from bayes_ilite.closed_form.relevance import relevant_pulls
from bayes_ilite.errors import InputError
from bayes_ilite.learner.learner import Learner
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.simulation.replaying import replay
from bayes_ilite.simulation.run import Run

__all__ = ["Errors", "Mismatch", "errors", "mismatch", "probability_error", "relevant_set"]


@dataclass(frozen=True)
class Errors:
    """C, the share of rounds that are relevant; L, the mean error on them; and E = C·L.

    `missing` counts relevant rounds that had no estimate and are left out of all three.
    """

    C: float
    L: float
    E: float
    missing: int
    _by_step: np.ndarray = field(repr=False, compare=False)

    def running(self) -> pd.DataFrame:
        """C, L and E over the first `rounds` rounds, with a row for each step of the log."""
        rounds, relevant, error = self._by_step.cumsum(axis=1)
        elapsed = np.maximum(rounds, 1)
        curves = {"C": relevant / elapsed, "L": error / np.maximum(relevant, 1), "E": error / elapsed}
        return pd.DataFrame({"rounds": rounds.astype(np.int64), **curves})


@dataclass(frozen=True)
class Mismatch:
    """ε and ε̃: how far a demonstrator's probabilities, and its played arm's gap, are from a reference learner's."""

    epsilon: float
    gap_epsilon: float
    by_step: pd.DataFrame = field(repr=False, compare=False)


def relevant_set(source: Run | ClosedForm, threshold: float, reference: Any = None) -> np.ndarray:
    """(step, arm) marks of the relevant pulls: the oracle set for a Run, the estimated one for a ClosedForm.

    The enlarged set of equation 15 is the estimated one at threshold γ − η.
    """
    return _relevant(source, threshold, source.log.layout.references(reference)) > 0


def errors(
    result: ClosedForm, truth: Run, threshold: float | None = None, *, oracle: bool = True, start: int = 1
) -> Errors:
    """Score `result` on the oracle relevant set, or on its own estimated one, from step `start` of each episode on."""
    require_same_log(result.log, truth)
    threshold = result.threshold if threshold is None else threshold
    weights = _relevant(truth if oracle else result, threshold, result.references)
    weights[_position_in_episode(result.log) < start] = 0
    return weighted_errors(result.log, result.gap_array - truth.gap_array(result.references), weights)


def probability_error(result: ClosedForm, truth: Run) -> np.ndarray:
    """η_t = max_a |q̂ − q| for each step, NaN where there is no estimate. The realised η is its `nanmax`."""
    require_same_log(result.log, truth)
    return np.abs(result.probabilities - truth.probabilities).max(axis=1)


def mismatch(run: Run, reference: Learner, *, start: int = 1) -> Mismatch:
    """Compare a run with what `reference` would do on the same history, from step `start` of each episode on."""
    log, twin = run.log, replay(run.log, reference, run.rewards)
    references = log.layout.references(None)
    apart = np.abs(run.gap_array(references) - twin.gap_array(references)) * (log.layout.step_counts(log.counts) > 0)
    by_step = pd.DataFrame(
        {
            log.step_name: log.layout.step_labels,
            "epsilon": np.abs(run.probabilities - twin.probabilities).max(axis=1),
            "gap_epsilon": apart.max(axis=1),
        }
    )[_position_in_episode(log) >= start]
    return Mismatch(float(by_step["epsilon"].max()), float(by_step["gap_epsilon"].max()), by_step)


def weighted_errors(log: ActionLog, difference: np.ndarray, weights: np.ndarray) -> Errors:
    """`weights` counts the relevant pulls of each (step, arm), and `difference` is its estimate's error."""
    steps, arms = np.nonzero(weights)
    pulls, error = weights[steps, arms].astype(np.int64), np.abs(difference[steps, arms])
    known = np.isfinite(error)
    rounds = np.ones(len(weights)) if log.counts is None else np.add.reduceat(log.counts, log.batch_starts[:-1])
    sums = [np.bincount(steps[known], values[known], len(weights)) for values in (pulls, pulls * error)]
    relevant, total = (float(values.sum()) for values in sums)
    shares = relevant / log.n_rounds, total / max(relevant, 1), total / log.n_rounds
    return Errors(*shares, int(pulls[~known].sum()), np.array([rounds, *sums]))


def require_same_log(log: ActionLog, truth: Any) -> None:
    if not isinstance(truth, Run):
        raise InputError(f"the truth must be a Run from simulate or replay, not a {type(truth).__name__}")
    if log.arms != truth.log.arms or not all(
        np.array_equal(getattr(log, name), getattr(truth.log, name)) for name in ("actions", "counts")
    ):
        raise InputError("the truth belongs to a different log")


def _relevant(source: Run | ClosedForm, threshold: float, references: np.ndarray) -> np.ndarray:
    return relevant_pulls(source.log, source.probabilities, references, threshold)


def _position_in_episode(log: ActionLog) -> np.ndarray:
    starts = log.layout.step_starts
    return np.arange(1, starts[-1] + 1) - np.repeat(starts[:-1], np.diff(starts))
