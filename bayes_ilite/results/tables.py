"""Tables of gaps at chosen steps."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.errors import require_share
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.steps import find_steps, spread_out, step_table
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


def share_best(means: np.ndarray) -> np.ndarray:
    """(step, arm) shares of the draws in which an arm has the highest mean; ties are split."""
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


def gaps_at(posterior: Posterior, steps: np.ndarray, prob: float, references: np.ndarray | None = None) -> pd.DataFrame:
    """Behind the fit's own references, unless others are given."""
    behind = posterior.references if references is None else references
    described = _reduce(posterior, steps, lambda e, means: describe_draws(means[..., [behind[e]]] - means, prob))
    return step_table(posterior.log, steps, behind, **described)


def believed_best_at(posterior: Posterior, steps: np.ndarray) -> np.ndarray:
    return _reduce(posterior, steps, lambda _, means: {"best": share_best(means)})["best"]


def joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _reduce(
    posterior: Posterior, steps: np.ndarray, statistic: Callable[[int, np.ndarray], dict]
) -> dict[str, np.ndarray]:
    parts = []
    with progress_bar(len(steps), "Summarising", len(steps) > EVERY_STEP_UP_TO) as bar:
        for episode, means in posterior.means(steps):
            parts.append(statistic(episode, means))
            bar.update(len(means))
    return joined(parts)
