"""The engine's loop, compiled, for the common case: independent Gaussian beliefs updated every round.

It takes the same random numbers as the general loop, and gives the same run.
"""

import numpy as np

from bayes_ilite.compiled import Cube, Indices, Matrix, Vector, allocating_kernel
from bayes_ilite.learner.formulas import gaussian_update
from bayes_ilite.learner.rule import LANES, Rule, Scratch, forward, make_scratch
from bayes_ilite.learner.special import exp
from bayes_ilite.simulation.player import Player

FREE = -2


def suits_compiled_loop(player: Player) -> bool:
    learner = player.learner
    return learner.rewards == "gaussian" and learner.prior_covariance is None and learner.delay == 0


def play_compiled(player: Player, world: Matrix, imposed: Indices, *by_run: np.ndarray) -> None:
    """`by_run` are luck and noise, then the actions, rewards, probabilities and means to fill in."""
    numbers = player.numbers
    parts = (numbers.prior_variance, numbers.noise_variance, numbers.temperature, numbers.lapse, world)
    settings = np.stack(np.broadcast_arrays(*parts), axis=1)
    for first in range(0, len(world), LANES):
        runs = slice(first, first + LANES)
        scratch = make_scratch(player.rule, world.shape[1], len(world[runs]))
        fixed = (player.rule, player.beliefs.prior_mean, player.learner.warmup, imposed.astype(np.int64))
        _play(*fixed, np.ascontiguousarray(settings[runs]), scratch, *(array[runs] for array in by_run))


@allocating_kernel
def _play(
    rule: Rule,
    prior_mean: Vector,
    warmup: int,
    imposed: Indices,
    settings: Cube,
    scratch: Scratch,
    luck: Matrix,
    noise: Matrix,
    actions: np.ndarray,
    rewards: Matrix,
    probabilities: Cube,
    means: Cube,
) -> None:
    runs, _, arms = settings.shape
    pulls, sums = np.zeros((arms, runs)), np.zeros((arms, runs))
    mean, sd = np.zeros((arms, runs)), np.zeros((arms, runs))
    wanted, memory, lapse = np.zeros((arms, runs)), np.zeros((arms + 1, runs)), np.zeros(runs)
    for i in range(runs):
        lapse[i] = settings[i, 3, 0]
        for a in range(arms):
            mean[a, i], sd[a, i], wanted[a, i] = (
                prior_mean[a],
                np.sqrt(settings[i, 0, a]) * settings[i, 2, a],
                1.0,
            )
    for t in range(len(imposed)):
        log_q = scratch.stages[forward(rule, mean, sd, lapse, wanted, memory, scratch)]
        for i in range(runs):
            arm, cumulative = 0, 0.0
            for a in range(arms):
                probabilities[i, t, a] = 1 / arms if t < warmup else exp(log_q[a, i])
                means[i, t, a] = mean[a, i]
                cumulative += probabilities[i, t, a]
                arm += luck[i, t] >= cumulative
            arm = min(arm, arms - 1) if imposed[t] == FREE else imposed[t]
            actions[i, t], rewards[i, t] = arm, np.nan
            if arm >= 0:
                rewards[i, t] = settings[i, 4, arm] + noise[i, t]
                pulls[arm, i] += 1
                sums[arm, i] += rewards[i, t]
                weight, spread = gaussian_update(pulls[arm, i], settings[i, 0, arm], settings[i, 1, arm])
                mean[arm, i] = prior_mean[arm] + weight * (sums[arm, i] / pulls[arm, i] - prior_mean[arm])
                sd[arm, i] = spread * settings[i, 2, arm]
