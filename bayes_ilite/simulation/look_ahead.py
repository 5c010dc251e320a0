"""The engine's loop for a Learner that updates every round, many rounds at a time.

Guess a stretch of actions, work out the beliefs along that guess all at once, and choose again. Up to
and including the first choice that differs from its guess, the result is what playing round by round
gives from the same random numbers. Beliefs move slowly, so late in a long run that is thousands of rounds.
"""

import numpy as np

from bayes_ilite.simulation.player import Moment, Player
from bayes_ilite.simulation.world import Plays, Schedule, World, choose

_MOST_CELLS = 100_000
# Below this many, the cost of a pass hardly depends on its size.
_FREE_CELLS = 200


def can_look_ahead(player: Player) -> bool:
    """Exact integrals over the beliefs cost too much to spend on guesses, and some learners' beliefs are not slow."""
    parts = player.learner.parts
    return player.learner.delay == 0 and not (player.integrates or parts.forgets or parts.sees_previous)


def play_ahead(
    player: Player, world: World, schedule: Schedule, luck: np.ndarray, noise: np.ndarray, plays: Plays
) -> None:
    """Fill in `plays`. `luck` and `noise` are (run, round)."""
    (runs, arms), imposed, rounds = world.means.shape, schedule.imposed, len(schedule.imposed)
    known = np.zeros((2, 1, runs, arms))  # pulls, and sums of rewards
    shares = np.full((runs, 1, arms), 1 / arms)
    done, guessed, pace = 0, 0, 1.0
    while done < rounds:
        reach = np.clip(2 * pace - 1, _FREE_CELLS / (runs * arms), _MOST_CELLS / (runs * arms))
        span = slice(done, min(rounds, done + max(1, int(reach))))
        new = slice(max(done, guessed), span.stop)
        plays.actions[:, new] = choose(shares[:, -1:], luck[:, new], imposed[new])
        guess, guessed = plays.actions[:, span], max(guessed, span.stop)

        along = np.concatenate([known, _gains(world, guess[:, :-1], noise[:, span][:, :-1])], axis=1).cumsum(axis=1)
        pulls, sums = along
        offered = None if schedule.offered is None else schedule.offered[span, None]
        answers = player.respond(pulls, sums, Moment(np.arange(span.start, span.stop)[:, None], pulls, offered))
        shares, means = (answer.swapaxes(0, 1) for answer in answers)
        actions = choose(shares, luck[:, span], imposed[span])
        wrong = (actions != guess).any(axis=0)
        settled = int(wrong.argmax()) + 1 if wrong.any() else len(wrong)

        kept, last = slice(done, done + settled), slice(settled - 1, settled)
        plays.actions[:, span] = actions
        plays.probabilities[:, kept], plays.means[:, kept] = shares[:, :settled], means[:, :settled]
        known = along[:, last] + _gains(world, actions[:, last], noise[:, span][:, last])
        done, pace = done + settled, 0.8 * pace + 0.2 * settled
    plays.rewards[:] = world.rewards(plays.actions, noise)


def _gains(world: World, actions: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(2, round, run, arm): what (run, round) actions add to the pulls, and to the sums of rewards."""
    pulled = actions.T[..., None] == np.arange(world.means.shape[1])
    return np.array([pulled, np.where(pulled, world.rewards(actions, noise).T[..., None], 0)])
