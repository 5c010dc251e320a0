"""Estimates q̂ of the action probabilities, as (step, arm) arrays with NaN where there is none."""

from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.errors import InputError, require_seed
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.steps import all_steps
from bayes_ilite.logs.warmup import Warmup

ESTIMATORS = "'logged', 'batch', 'window:N' (causal), 'centred:N' or 'draws:M'"
_DEFAULT_WINDOW = 50


class Estimate(NamedTuple):
    """`sample_sizes` is, for batch frequencies, the number of choices behind each step's estimate."""

    name: str
    probabilities: np.ndarray
    sample_sizes: np.ndarray | None = None


def default_estimator(log: ActionLog) -> str:
    if log.probabilities is not None:
        return "logged"
    batched = log.counts is not None or log.n_batches < len(log.actions)
    return "batch" if batched else f"window:{_DEFAULT_WINDOW}"


def estimate(log: ActionLog, estimator: Any, warmup: Warmup, seed: int | None) -> Estimate:
    estimator = default_estimator(log) if estimator is None else estimator
    kind, _, size = str(estimator).replace("centered", "centred").partition(":")
    size = size or (str(_DEFAULT_WINDOW) if kind in ("window", "centred") else "")
    if estimator == "logged":
        return Estimate(kind, log.layout.stated_probabilities(warmup, "the estimator 'logged'"))
    if estimator == "batch":
        return _batch_frequencies(log, warmup)
    if kind not in ("window", "centred", "draws") or not size.isdecimal() or int(size) < 2:
        raise InputError(f"estimator must be {ESTIMATORS}, with N and M at least 2, not {estimator!r}")
    if kind == "draws":
        return Estimate(estimator, _auxiliary_draws(log, int(size), warmup, seed))
    return Estimate(f"{kind}:{size}", _window(log, int(size), kind == "centred", warmup))


def _shares(counts: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(axis=1, keepdims=True)


def _batch_frequencies(log: ActionLog, warmup: Warmup) -> Estimate:
    if log.counts is None and log.n_batches == len(log.actions):
        raise InputError("the estimator 'batch' needs batches: give the log a batch column or a batch_size")
    starts = log.layout.piece_starts
    counts = log.layout.sum_rows(starts, log.layout.free_weights(warmup))
    piece = np.searchsorted(starts, log.layout.step_rows[:-1], side="right") - 1
    return Estimate("batch", _shares(counts)[piece], counts.sum(axis=1)[piece])


def _auxiliary_draws(log: ActionLog, draws: int, warmup: Warmup, seed: int | None) -> np.ndarray:
    exact = log.layout.stated_probabilities(warmup, "the estimator 'draws'")
    known = np.isfinite(exact).all(axis=1)
    counts = np.zeros_like(exact)
    counts[known] = np.random.default_rng(require_seed(seed)).multinomial(draws, _shares(exact[known]))
    return _shares(counts)


def _window(log: ActionLog, size: int, centred: bool, warmup: Warmup) -> np.ndarray:
    """A causal window is the `size` rounds before, and needs them all; a centred one is cut short at the ends.

    Only the rounds in it that had the same arms on offer count.
    """
    if log.counts is not None:
        raise InputError("a window needs the order of the rounds, which a log of counts lacks; use estimator='batch'")
    steps, starts = all_steps(log), log.layout.step_starts
    first, last = np.repeat(starts[:-1], np.diff(starts)), np.repeat(starts[1:], np.diff(starts))
    if centred:
        low, high = np.maximum(steps - size // 2, first), np.minimum(steps + size - size // 2, last)
    else:
        low, high = np.where(steps - size < first, steps, steps - size), steps
    free, actions = log.layout.free_rows(warmup), log.actions
    if log.offered is not None:
        # The rounds of each offer, laid end to end.
        shift = np.unique(log.offered, axis=0, return_inverse=True)[1].ravel() * len(steps)
        order = np.argsort(shift + steps)
        low, high = (np.searchsorted((shift + steps)[order], shift + end) for end in (low, high))
        free, actions = free[order], actions[order]
    totals, rows = np.zeros((len(steps) + 1, log.n_arms), dtype=np.int32), np.flatnonzero(free)
    totals[rows + 1, actions[rows]] = 1
    np.cumsum(totals, axis=0, out=totals)
    return _shares(totals.take(high, axis=0) - totals.take(low, axis=0))
