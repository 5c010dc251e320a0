"""Statistics of a log, and of the logs that the learner makes when it is rerun in worlds drawn from the posterior.

Each statistic gives (run,) numerators and denominators for one episode, so that episodes can be pooled.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED
from bayes_ilite.logs.excerpts import part_of
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.simulation.engine import play
from bayes_ilite.simulation.player import Player
from bayes_ilite.simulation.world import FREE, Schedule, World

# Replicates times batches times arms.
_CELLS_AT_ONCE = 10_000_000
_WINDOW = 20
# A share that is neither negligible nor the leader's, and a movement far past any that chance alone gives.
_MIDDLING, _LIVELY = (0.02, 0.6), 3.0


Ratio = tuple[np.ndarray, np.ndarray]


def _sequence_statistics(choices: np.ndarray, arms: int) -> dict[str, Ratio]:
    """For (run, round) free choices. Switches count against local shuffling, which allows for the shares."""
    rounds = choices.shape[1]
    windows = _tally(choices, np.arange(rounds) // _WINDOW, arms)
    sizes = windows.sum(axis=2)
    expected = (sizes - (windows**2).sum(axis=2) / sizes).sum(axis=1)
    switched = choices[:, 1:] != choices[:, :-1]
    switches = switched[:, np.arange(1, rounds) % _WINDOW != 0].sum(axis=1)
    lesser = choices != windows.sum(axis=1).argmax(axis=1)[:, None]
    stays = lesser[:, 0] + (lesser[:, 1:] & switched).sum(axis=1)
    return {"switch rate": (switches - expected, expected), "run length": (lesser.sum(axis=1), stays)}


def _count_statistics(counts: np.ndarray) -> dict[str, Ratio]:
    """For (run, stretch, arm) counts of free choices."""
    runs, stretches, _ = counts.shape
    if stretches < 4:
        return {}
    quarters = np.add.reduceat(counts, np.arange(4) * stretches // 4, axis=1)
    sizes = quarters.sum(axis=2)
    favourite = quarters[:, :2].sum(axis=1).argmax(axis=1)
    fall = (quarters[:, 1] / sizes[:, 1, None] - quarters[:, 3] / sizes[:, 3, None]).max(axis=1)
    jumps = _jumps(counts[:, stretches // 2 :]).sum(axis=2)
    return {
        "late exploration": (sizes[:, 3] - quarters[np.arange(runs), 3, favourite], sizes[:, 3]),
        "reversal": (fall, np.ones(runs)),
        "spread between batches": (np.log1p(jumps).sum(axis=1), np.full(runs, jumps.shape[1])),
    }


def _steadiest_share(counts: np.ndarray) -> dict[str, Ratio]:
    """For (run, batch, arm) counts. A share that follows the beliefs moves by far more than its sampling error."""
    late = counts[:, counts.shape[1] // 2 :]
    if late.shape[1] < 4:
        return {}
    shares = late.sum(axis=1) / late.sum(axis=(1, 2))[:, None]
    movement = np.log1p(_jumps(late)).mean(axis=1)
    steadiest = movement.min(axis=1, initial=_LIVELY, where=(shares > _MIDDLING[0]) & (shares < _MIDDLING[1]))
    return {"steadiest share's movement": (steadiest, np.ones(len(counts)))}


def _jumps(counts: np.ndarray) -> np.ndarray:
    """Each share's squared change from one stretch to the next, over about its variance if nothing had changed."""
    totals = counts.sum(axis=2, keepdims=True)
    return 4 * np.diff(np.sqrt(counts / totals), axis=1) ** 2 / (1 / totals[:, 1:] + 1 / totals[:, :-1])


def _tally(choices: np.ndarray, stretch: np.ndarray, arms: int) -> np.ndarray:
    width = stretch[-1] + 1
    slots = (np.arange(len(choices))[:, None] * width + stretch) * arms + choices
    return np.bincount(slots.ravel(), minlength=len(choices) * width * arms).reshape(-1, width, arms)


def _statistics(actions: np.ndarray, schedule: Schedule, free: np.ndarray, arms: int) -> dict[str, Ratio]:
    """`free` marks the pieces that are evidence in the log itself."""
    if actions.ndim == 3:
        counts = (actions - schedule.imposed)[:, free]
        return _count_statistics(counts) | _steadiest_share(counts)
    choices = actions[:, free]
    rounds = choices.shape[1]
    if rounds < 2:
        return {}
    stretches = _tally(choices, np.arange(rounds) * min(rounds, 20) // rounds, arms)
    return _sequence_statistics(choices, arms) | _count_statistics(stretches)


def _design(log: ActionLog) -> tuple[Schedule, np.ndarray]:
    """One episode's schedule, and its actions in the form that replaying it gives. Batches are replayed as counts."""
    layout, starts = log.layout, log.layout.piece_starts
    pieces = layout.batch_of(starts[:-1]), layout.offered_at(starts[:-1])
    if log.counts is None and log.n_batches == len(log.actions):
        imposed = np.where(log.forced | (log.actions == MISSED), log.actions, FREE)
        return Schedule(starts, imposed, *pieces), log.actions[None]
    pulls, free = layout.sum_rows(starts, log.counts), layout.sum_rows(starts, layout.free_weights())
    return Schedule(np.concatenate([[0], free.sum(axis=1).cumsum()]), pulls - free, *pieces), pulls[None]


def _shared_out(
    posterior: Posterior, draws: np.ndarray, cells: int
) -> Iterator[tuple[Posterior, np.ndarray, np.ndarray]]:
    """Replicates to play together: their learner's posterior, their places in `draws`, and their draws in it."""
    for member, places in posterior.by_learner:
        replicates = np.flatnonzero(np.isin(draws, places))
        for chosen in np.array_split(replicates, max(1, -(-len(replicates) * cells // _CELLS_AT_ONCE))):
            if len(chosen):
                yield member, chosen, np.searchsorted(places, draws[chosen])


def replayed(
    posterior: Posterior, sample: dict[int, np.ndarray], draws: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """By statistic: the log's value, then one for each of these draws. `sample` holds the batches, by episode."""
    log, learner = posterior.log, posterior.learner
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, 1 + len(draws))))
    with progress_bar(len(sample) * len(draws), "Checking", True) as bar:
        for episode, batches in sample.items():
            part = part_of(log, batches)
            schedule, observed = _design(part)
            free = np.logical_or.reduceat(part.layout.free_rows(learner.warming), part.layout.piece_starts[:-1])
            for name, ratio in _statistics(observed, schedule, free, log.n_arms).items():
                totals[name][:, :1] += ratio
            for member, chosen, own in _shared_out(posterior, draws, len(free) * log.n_arms):
                values = member.values_in(episode, own)
                noise_sd = member.learner.parts.beliefs.noise_sd(values)
                world = World(member.true_means(episode, at_start=True)[own], noise_sd, values.get("world_drift"))
                playing = replace(member.learner, allocation="rounded") if log.of_weights else member.learner
                player = Player(playing, values, exact=False, batched=log.has_batches)
                actions = play(player, world, schedule, rng).actions
                for name, ratio in _statistics(actions, schedule, free, log.n_arms).items():
                    totals[name][:, 1 + chosen] += ratio
                bar.update(len(chosen))
    return {
        name: numerator / (np.sqrt(denominator + 1) if name == "switch rate" else np.maximum(denominator, 1))
        for name, (numerator, denominator) in totals.items()
    }
