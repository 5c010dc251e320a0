"""`simulate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite import limits
from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.errors import InputError, require_seed, require_whole
from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import known_values, require_known, unknowns
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.reading.arms import declared_arms
from bayes_ilite.logs.reading.source import Source
from bayes_ilite.simulation.engine import play
from bayes_ilite.simulation.player import Player, draw_world
from bayes_ilite.simulation.protocol import Demonstrator
from bayes_ilite.simulation.run import Run
from bayes_ilite.simulation.schedules import make_schedule
from bayes_ilite.simulation.world import Plays, Schedule, World


def simulate(
    learner: Learner | Demonstrator,
    means: Any = None,
    rounds: int | None = None,
    *,
    arms: int | Sequence[Any] | None = None,
    batch_size: int | Sequence[int] = 1,
    episodes: int = 1,
    forced: Sequence[Any] = (),
    counts: bool = False,
    offered: Any = None,
    seed: int | None = None,
) -> Run:
    """Let a Learner, or any demonstrator, play a bandit.

    Args:
        means: The arms' true means, at the start if they drift: a list, a dict by label, or a row an episode.
            Without them, each episode draws its own from the learner's prior.
        rounds: The length of an episode. A list of batch sizes implies it.
        arms: The arms' labels or their number. The default labels are 0, 1, ...
        batch_size: Rounds between updates of the beliefs: one size, or each batch's.
        forced: The arms imposed in the first rounds of each episode.
        counts: Keep only each batch's counts, which is fast for batches of any size.
        offered: The arms on offer: booleans with a column an arm and a row a round or a batch; or
            {arm: (first, last)}, in batches if there are any and else in rounds, counted from 1.

    >>> run = simulate(Learner("phi"), means=[0, 1], rounds=100, seed=1)
    >>> run.gaps().shape
    (200, 6)
    """
    plays, true_means, labels, schedule = _simulate(
        learner, means, rounds, arms, batch_size, episodes, forced, counts, offered, seed
    )
    return _as_run(plays, slice(None), true_means, labels, schedule, learner)


def simulate_runs(
    learner: Learner | Demonstrator,
    means: Any,
    rounds: int | None,
    runs: int,
    *,
    arms: int | Sequence[Any] | None = None,
    batch_size: int | Sequence[int] = 1,
    counts: bool = False,
    offered: Any = None,
    seed: int | None = None,
) -> list[Run]:
    """Independent runs of `simulate`, played together, which is much faster than one after another."""
    plays, true_means, labels, schedule = _simulate(
        learner, means, rounds, arms, batch_size, runs, (), counts, offered, seed
    )
    return [_as_run(plays, slice(run, run + 1), true_means, labels, schedule, learner) for run in range(runs)]


def arm_labels(arms: Any) -> list[Any]:
    labels = list(range(require_whole("arms", arms, 2))) if np.isscalar(arms) else declared_arms(arms, Source("arms"))
    if not 2 <= len(labels) <= limits.ARMS:
        raise InputError(f"there must be from 2 to {limits.ARMS} arms, not {len(labels):,}")
    return labels


def _simulate(
    learner: Any,
    means: Any,
    rounds: Any,
    arms: Any,
    batch_size: Any,
    runs: int,
    forced: Any,
    counts: bool,
    offered: Any,
    seed: Any,
) -> tuple[Plays, np.ndarray, list[Any], Schedule]:
    if hasattr(means, "keys"):
        arms = list(means.keys()) if arms is None else arms
        means = [means[arm] for arm in arms]
    if means is None and (arms is None or not isinstance(learner, Learner)):
        raise InputError("give the arms' true means, or a Learner and arms= to draw them from its prior")
    labels = arm_labels(np.shape(np.atleast_1d(means))[-1] if arms is None else arms)
    runs = require_whole("the number of episodes or runs", runs, 1)
    schedule = make_schedule(rounds, batch_size, forced, counts, offered, labels, runs)
    rng = np.random.default_rng(require_seed(seed))
    demonstrator, bernoulli = learner, getattr(learner, "rewards", None) == "bernoulli"
    drift = None
    if isinstance(learner, Learner):
        require_known(learner, "simulate")
        batched = np.diff(schedule.batch_offsets).max() > 1
        values = known_values(learner, labels, schedule.offered)
        demonstrator = Player(learner, values, batched=batched)
        learner.parts.require_rounds(batched or counts)
        if means is None or "world_drift" in unknowns(learner):
            values = values | Hierarchy.of(learner, labels).one_draw(rng)
        if means is None:
            means = draw_world(learner, values, (runs, len(labels)), rng)
        drift = values.get("world_drift")
    elif not hasattr(learner, "decide") or isinstance(learner, type):
        raise InputError(f"expected a Learner or an object with a decide(history) method, not {learner!r}")
    try:
        true_means = np.broadcast_to(np.asarray(means, dtype=float), (runs, len(labels))).copy()
    except (TypeError, ValueError):
        raise InputError(f"means must be {len(labels)} numbers, or a row of them for each episode") from None
    if not np.isfinite(true_means).all() or (bernoulli and not ((true_means >= 0) & (true_means <= 1)).all()):
        raise InputError("means must be success rates from 0 to 1" if bernoulli else "means must be finite")
    noise_sd = None if bernoulli else np.full((runs, 1), np.sqrt(getattr(learner, "noise_variance", 1.0)))
    with announcing_compilation():
        return play(demonstrator, World(true_means, noise_sd, drift), schedule, rng), true_means, labels, schedule


def _as_run(
    plays: Plays, chosen: slice, true_means: np.ndarray, labels: list[Any], schedule: Schedule, learner: Any
) -> Run:
    actions, arms = plays.actions[chosen], len(labels)
    episodes, sizes, counted = len(actions), np.diff(schedule.batch_offsets), actions.ndim == 3
    steps = np.ones(len(sizes), dtype=int) if counted else np.diff(schedule.offsets)
    batched = counted or len(sizes) < schedule.offsets[-1]
    rows = np.full(len(sizes), arms) if counted else sizes
    log = ActionLog(
        arms=tuple(labels),
        actions=np.tile(np.arange(arms, dtype=np.int32), episodes * len(sizes)) if counted else actions.ravel(),
        forced=np.zeros(actions.size, dtype=bool) if counted else np.tile(schedule.imposed >= 0, episodes),
        rounds=None if counted else np.tile(np.arange(1, actions.shape[1] + 1), episodes),
        counts=actions.ravel() if counted else None,
        batch_starts=np.concatenate([[0], np.cumsum(np.tile(rows, episodes))]),
        episode_starts=np.arange(episodes + 1) * len(sizes),
        batch_labels=pd.Index(np.tile(np.arange(1, len(sizes) + 1), episodes)) if batched else None,
        episodes=pd.DataFrame({"episode": np.arange(1, episodes + 1)} if episodes > 1 else None, range(episodes)),
        offered=None if schedule.offered is None else np.tile(schedule.offered.repeat(steps, axis=0), (episodes, 1)),
    )

    def by_step(values: np.ndarray) -> np.ndarray:
        return (values[chosen].repeat(steps, axis=1) if batched else values[chosen]).reshape(-1, arms)

    return Run(
        log,
        by_step(plays.means),
        by_step(plays.probabilities),
        plays.rewards[chosen].ravel(),
        true_means[chosen] if plays.drifted is None else plays.drifted[chosen, -1],
        learner if isinstance(learner, Learner) else None,
        None if plays.drifted is None else by_step(plays.drifted),
    )
