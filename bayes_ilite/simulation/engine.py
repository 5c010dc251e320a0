"""Playing one episode in many runs at once."""

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.simulation.look_ahead import can_look_ahead, play_ahead
from bayes_ilite.simulation.player import Player
from bayes_ilite.simulation.protocol import Demonstrator, History
from bayes_ilite.simulation.world import FREE, Plays, Schedule, World, choose


def play(demonstrator: Demonstrator, world: World, schedule: Schedule, rng: np.random.Generator) -> Plays:
    runs, arms = world.means.shape
    batches, rounds, counted = (
        len(schedule.offsets) - 1,
        int(schedule.offsets[-1]),
        schedule.imposed.ndim == 2,
    )
    shape = (runs, batches, arms)
    drawn = shape if counted else (runs, rounds)
    plays = Plays(np.zeros(drawn, np.int64 if counted else np.int32), np.zeros(drawn), np.empty(shape), np.empty(shape))
    luck = rng.random(drawn)
    noise = rng.random(drawn) if world.noise_sd is None else rng.standard_normal(drawn) * _along(world.noise_sd, drawn)
    learner = demonstrator.learner if isinstance(demonstrator, Player) else None
    if isinstance(demonstrator, Player) and not counted and batches == rounds and can_look_ahead(demonstrator):
        play_ahead(demonstrator, world, schedule.imposed, luck, noise, plays)
        return plays

    delay, rounded = (learner.delay, learner.allocation == "rounded") if learner else (0, False)
    history = History(
        np.zeros((runs, arms)), np.zeros((runs, arms)), np.empty((runs, 0)), np.empty((runs, 0)), 0, rounds
    )
    in_the_post = []
    for batch, (first, last) in enumerate(zip(schedule.offsets[:-1], schedule.offsets[1:], strict=True)):
        history.batch = batch
        shares, plays.means[:, batch] = _decision(demonstrator, history)
        plays.probabilities[:, batch] = shares
        if counted:
            pulls = _rounded(shares, last - first, rng) if rounded else rng.multinomial(last - first, shares)
            pulls = pulls + schedule.imposed[batch]
            gaussian = pulls * world.means + np.sqrt(pulls) * noise[:, batch]
            sums = rng.binomial(pulls, world.means) if world.noise_sd is None else gaussian
            plays.actions[:, batch], plays.rewards[:, batch] = pulls, sums
        else:
            span = slice(first, last)
            actions = _choose(shares, schedule.imposed[span], luck[:, span], rng if rounded else None)
            rewards = world.rewards(actions, noise[:, span])
            plays.actions[:, span], plays.rewards[:, span] = actions, rewards
            pulled = actions[..., None] == np.arange(arms)
            pulls, sums = pulled.sum(axis=1), np.where(pulled, rewards[..., None], 0).sum(axis=1)
            history.actions, history.rewards = plays.actions[:, :last], plays.rewards[:, :last]
        in_the_post.append((pulls, sums))
        if len(in_the_post) > delay:
            pulls, sums = in_the_post.pop(0)
            history.pulls, history.sums = history.pulls + pulls, history.sums + sums
    return plays


def _along(column: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return column.reshape(-1, *[1] * (len(shape) - 1))


def _decision(demonstrator: Demonstrator, history: History) -> tuple[np.ndarray, np.ndarray]:
    shares, means = (np.asarray(part, dtype=float) for part in demonstrator.decide(history))
    name = f"{type(demonstrator).__name__}.decide"
    if shares.shape != history.pulls.shape or means.shape != history.pulls.shape:
        raise InputError(f"{name} must return two arrays of shape (runs, arms) = {history.pulls.shape}")
    totals = shares.sum(axis=1, keepdims=True)
    if not (shares.min() >= 0 and np.abs(totals - 1).max() < 1e-6):
        raise InputError(f"{name} gave probabilities that are negative or do not sum to 1 in batch {history.batch + 1}")
    return shares / totals, means


def _rounded(shares: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Whole counts that add up to `size`, by largest remainder, with ties broken at random."""
    counts = np.floor(shares * size).astype(np.int64)
    rank = np.argsort(np.argsort(counts - shares * size + 1e-9 * rng.random(shares.shape), axis=1), axis=1)
    return counts + (rank < size - counts.sum(axis=1, keepdims=True))


def _choose(
    shares: np.ndarray, imposed: np.ndarray, luck: np.ndarray, rounding: np.random.Generator | None
) -> np.ndarray:
    free = imposed == FREE
    if rounding is not None and free.any():
        size = int(free.sum())
        shares, luck = _rounded(shares, size, rounding) / size, luck.copy()
        luck[:, free] = (luck[:, free].argsort(axis=1) + 0.5) / size
    return choose(shares[:, None], luck, imposed)
