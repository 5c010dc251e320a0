"""Playing one episode in many runs at once."""

from collections import deque
from itertools import pairwise

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.logs.apportion import apportion
from bayes_ilite.simulation.look_ahead import can_look_ahead, play_ahead
from bayes_ilite.simulation.player import Player
from bayes_ilite.simulation.protocol import Demonstrator, History
from bayes_ilite.simulation.world import FREE, Plays, Schedule, World, choose


def play(demonstrator: Demonstrator, world: World, schedule: Schedule, rng: np.random.Generator) -> Plays:
    runs, arms = world.means.shape
    rounds, counted = int(schedule.offsets[-1]), schedule.imposed.ndim == 2
    shape = (runs, len(schedule.batch), arms)
    drawn = shape if counted else (runs, rounds)
    plays = Plays(np.zeros(drawn, np.int64 if counted else np.int32), np.zeros(drawn), np.empty(shape), np.empty(shape))
    luck = rng.random(drawn)
    noise = rng.random(drawn) if world.noise_sd is None else rng.standard_normal(drawn) * _along(world.noise_sd, drawn)
    learner = demonstrator.learner if isinstance(demonstrator, Player) else None
    unbatched = not counted and schedule.batch[-1] + 1 == rounds
    if isinstance(demonstrator, Player) and unbatched and world.drift is None and can_look_ahead(demonstrator):
        play_ahead(demonstrator, world, schedule, luck, noise, plays)
        return plays

    delay, rounded = (learner.delay, learner.allocation == "rounded") if learner else (0, False)
    history = History(
        np.zeros((runs, arms)), np.zeros((runs, arms)), np.empty((runs, 0)), np.empty((runs, 0)), 0, rounds
    )
    plays.drifted = None if world.drift is None else np.empty(shape)
    in_the_post: deque[tuple[int, np.ndarray, np.ndarray]] = deque()
    for piece, (first, last) in enumerate(pairwise(schedule.offsets)):
        if plays.drifted is not None:
            world = world.updated(rng) if schedule.batch[piece] > history.batch else world
            plays.drifted[:, piece] = world.means
        history.batch = int(schedule.batch[piece])
        history.offered = None if schedule.offered is None else schedule.offered[piece]
        while in_the_post and in_the_post[0][0] < history.batch - delay:
            _, pulls, sums = in_the_post.popleft()
            history.pulls, history.sums = history.pulls + pulls, history.sums + sums
        shares, plays.means[:, piece] = _decision(demonstrator, history)
        plays.probabilities[:, piece] = shares
        if counted:
            pulls = _rounded(shares, last - first, rng) if rounded else rng.multinomial(last - first, shares)
            pulls = pulls + schedule.imposed[piece]
            gaussian = pulls * world.means + np.sqrt(pulls) * noise[:, piece]
            sums = rng.binomial(pulls, world.means) if world.noise_sd is None else gaussian
            plays.actions[:, piece], plays.rewards[:, piece] = pulls, sums
        else:
            span = slice(first, last)
            actions = _choose(shares, schedule.imposed[span], luck[:, span], rng if rounded else None)
            rewards = world.rewards(actions, noise[:, span])
            plays.actions[:, span], plays.rewards[:, span] = actions, rewards
            pulled = actions[..., None] == np.arange(arms)
            pulls, sums = pulled.sum(axis=1), np.where(pulled, rewards[..., None], 0).sum(axis=1)
            history.actions, history.rewards = plays.actions[:, :last], plays.rewards[:, :last]
        in_the_post.append((history.batch, pulls, sums))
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
    if history.offered is not None and shares[:, ~history.offered].any():
        raise InputError(f"{name} chose an arm that history.offered rules out in batch {history.batch + 1}")
    return shares / totals, means


def _rounded(shares: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    return apportion(shares, size, 1e-9 * rng.random(shares.shape))


def _choose(
    shares: np.ndarray, imposed: np.ndarray, luck: np.ndarray, rounding: np.random.Generator | None
) -> np.ndarray:
    free = imposed == FREE
    if rounding is not None and free.any():
        size = int(free.sum())
        shares, luck = _rounded(shares, size, rounding) / size, luck.copy()
        luck[:, free] = (luck[:, free].argsort(axis=1) + 0.5) / size
    return choose(shares[:, None], luck, imposed)
