"""Tables of gaps at chosen steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import InputError, require_choice, require_share
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.steps import batch_steps, find_steps, named_by_batch, spread_out, step_table
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.posterior import Posterior

EVERY_STEP_UP_TO = 10_000
GRID_STEPS = 1_000


def describe_draws(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """Mean, sd and central interval of (step, draw, arm) draws."""
    ordered = np.ascontiguousarray(draws.transpose(0, 2, 1))
    ordered.sort(axis=-1)
    found = {"mean": ordered.mean(axis=-1), "sd": ordered.std(axis=-1, ddof=1)}
    # Sorting is vectorised and the partitioning inside np.quantile is not.
    for name, level in (("lower", (1 - require_share("prob", prob)) / 2), ("upper", (1 + prob) / 2)):
        place, weight = divmod(level * (ordered.shape[-1] - 1), 1)
        below, above = ordered[..., int(place)], ordered[..., int(place) + 1]
        found[name] = below + weight * (above - below)
    return found


def share_best(means: np.ndarray, offered: np.ndarray | None) -> np.ndarray:
    """(step, arm) shares of the draws in which an arm has the highest mean of those on offer; ties are split."""
    means = means if offered is None else np.where(offered[:, None], means, -np.inf)
    best = means >= means.max(axis=-1, keepdims=True) - 1e-12
    return (best / best.sum(axis=-1, keepdims=True)).mean(axis=1)


def grid(log: ActionLog, episode: int) -> np.ndarray:
    """The steps of an episode that a table shows by default."""
    first, last = log.layout.step_starts[episode : episode + 2]
    return first + spread_out(last - first, last - first if last - first <= EVERY_STEP_UP_TO else GRID_STEPS)


def chosen_steps(log: ActionLog, rounds: Any) -> np.ndarray:
    if rounds is not None:
        return find_steps(log, rounds)
    starts = log.layout.step_starts
    if np.diff(starts).max() <= EVERY_STEP_UP_TO:
        return np.arange(starts[-1])
    return np.concatenate([grid(log, episode) for episode in range(log.n_episodes)])


def tabulated(log: ActionLog, rounds: Any, by: str | None, table_at: Callable[[np.ndarray], Any]) -> pd.DataFrame:
    """A table for the steps that the user's `rounds` and `by` ask for."""
    require_by(log, by)
    if by != "batch":
        return table_at(chosen_steps(log, rounds))
    steps = batch_steps(log, rounds)
    return named_by_batch(table_at(steps), log, steps)


def require_by(log: ActionLog, by: str | None) -> None:
    if by is not None:
        require_choice("by", by, ("round", "batch"))
    if by == "round" and log.counts is not None:
        raise InputError("a log of counts has no rounds; use by='batch'")
    if by == "batch" and log.batch_labels is None:
        raise InputError("by='batch' needs batches: give the log a batch column, a batch_size or update_every")


def gaps_at(
    posterior: Posterior,
    steps: np.ndarray,
    prob: float,
    references: np.ndarray | None = None,
    untold: np.ndarray | None = None,
) -> pd.DataFrame:
    """Behind the fit's own references, unless others are given. A gap to or from an `untold` arm is left empty."""
    behind = posterior.references if references is None else references
    described = _reduce(posterior, steps, lambda e, _, means: describe_draws(means[..., [behind[e]]] - means, prob))
    if untold is not None:
        is_reference = np.arange(posterior.log.n_arms) == behind[:, None]
        empty = (untold | untold[is_reference][:, None]) & ~is_reference
        described = left_empty(described, posterior.log, steps, empty)
    return step_table(posterior.log, steps, behind, **described)


def left_empty(
    described: dict[str, np.ndarray], log: ActionLog, steps: np.ndarray, empty: np.ndarray
) -> dict[str, np.ndarray]:
    """The (step, arm) values, with NaN for the (episode, arm) pairs that `empty` marks."""
    by_step = empty[log.layout.episode_of(log.layout.batch_of_steps(steps))]
    return {name: np.where(by_step, np.nan, values) for name, values in described.items()}


def believed_best_at(posterior: Posterior, steps: np.ndarray) -> np.ndarray:
    offered = posterior.log.offered

    def statistic(episode: int, some: np.ndarray, means: np.ndarray) -> dict[str, np.ndarray]:
        return {"best": share_best(means, None if offered is None else offered[some])}

    return _reduce(posterior, steps, statistic)["best"]


def joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _reduce(
    posterior: Posterior, steps: np.ndarray, statistic: Callable[[int, np.ndarray, np.ndarray], dict]
) -> dict[str, np.ndarray]:
    """`statistic` takes an episode, some of its steps, and their means."""
    parts, done = [], 0
    with progress_bar(len(steps), "Summarising", len(steps) > EVERY_STEP_UP_TO) as bar:
        for episode, means in posterior.means(steps):
            parts.append(statistic(episode, steps[done : done + len(means)], means))
            done += len(means)
            bar.update(len(means))
    return joined(parts)
