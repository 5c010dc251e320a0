"""Demonstrators that no Learner describes, for the predictive checks to catch."""

import numpy as np
from oracles import CDFS, lite_probabilities

import bayes_ilite as bi

MEANS = [0, 1 / 3, 2 / 3, 1]


def _phi(pulls, sums):
    means = sums / (1 + pulls)
    return lite_probabilities(CDFS["phi"], means, 1 / np.sqrt(1 + pulls)), means


class Sticky:
    """Repeats its last arm half the time, whatever it believes."""

    def decide(self, history):
        probabilities, means = _phi(history.pulls, history.sums)
        if history.batch:
            probabilities = (probabilities + np.eye(means.shape[1])[history.actions[:, -1]]) / 2
        return probabilities, means


class RoundRobin:
    def decide(self, history):
        runs, arms = history.pulls.shape
        return np.tile(np.eye(arms)[history.batch % arms], (runs, 1)), history.sample_means


def forgetful_logs(runs, rounds, rng, memory=0.995):
    """A learner that discounts its past, in a world whose means are reversed halfway."""
    pulls, sums, actions = np.zeros((runs, 4)), np.zeros((runs, 4)), []
    for t in range(rounds):
        pulled = rng.multinomial(1, (p := _phi(pulls, sums)[0]) / p.sum(axis=1, keepdims=True))
        rewards = np.array(MEANS if t < rounds // 2 else MEANS[::-1]) + rng.standard_normal((runs, 4))
        pulls, sums = memory * pulls + pulled, memory * sums + pulled * rewards
        actions.append(pulled.argmax(axis=1))
    return [bi.ActionLog.from_actions(row, arms=range(4)) for row in np.transpose(actions)]
