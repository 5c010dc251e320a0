"""Stretches in which an arm on offer was never chosen, and the chance that the learner would leave it so.

The posterior has bent its hidden rewards to explain a silence, so it cannot judge one. Instead the beliefs are taken
from just before, and the rewards after that are drawn afresh: from n pulls to m, a sample mean moves by a normal
amount with variance 1/n − 1/m.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_ilite.logs.reading import runs
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.simulation.player import Moment, Player

# For a log of one episode, shared among its arms.
_FALSE_ALARMS = 0.01
_SHORTEST, _MOST_JUDGED = 20, 100
_MOST_STRETCHES, _CHECKPOINTS = 20_000, 8
# Most silences are plainly ordinary after a few draws.
_FIRST_DRAWS, _DRAWS, _ORDINARY = 100, 4000, 0.02


class Silence(NamedTuple):
    """Its `stretches` are among those of the log. It was the longest of so many `tries`.

    One that `opens` the free choices is `late` unless the arm had a forced pull before it.
    """

    episode: int
    arm: int
    stretches: np.ndarray
    opens: bool
    closes: bool
    tries: int
    late: bool


@dataclass(frozen=True)
class _Stretches:
    """Parts of epochs that have a free choice.

    By arm: the counts, the earlier pulls whose rewards were known, whether there was any earlier pull, and the offer.
    """

    epoch: np.ndarray
    episode: np.ndarray
    played: np.ndarray
    counts: np.ndarray
    pulls: np.ndarray
    tried: np.ndarray
    offered: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior) -> "_Stretches":
        log, layout, epochs = posterior.log, posterior.log.layout, posterior.epochs
        pieces = layout.piece_starts[:-1]
        starts = np.union1d(epochs.first_row, pieces[:: -(-len(pieces) // _MOST_STRETCHES)])
        counts = layout.sum_rows(np.append(starts, len(log.actions)), layout.free_weights(posterior.learner.warming))
        used = counts.any(axis=1) & (starts >= epochs.first_row[0])
        starts, counts, epoch = starts[used], counts[used], epochs.holding(starts[used])
        offered = layout.offered_at(epochs.first_row[epoch])
        return cls(
            epoch,
            epochs.epoch_episode[epoch],
            layout.played(layout.batch_of(starts)),
            counts,
            layout.known_before(layout.batch_of(starts), posterior.learner.delay),
            layout.known_before(layout.batch_of(starts), delay=0) > 0,
            np.ones(counts.shape, dtype=bool) if offered is None else offered,
        )

    def silences(self, arm: int) -> Iterator[Silence]:
        """In each episode: before its first pull, after its last, and the longest between."""
        own = np.flatnonzero(self.offered[:, arm])
        if not len(own):
            return
        episode, silent = self.episode[own], self.counts[own, arm] == 0
        firsts, new_episode = np.flatnonzero(runs.starts(episode, silent)), np.append(runs.starts(episode), True)
        ends, sizes = np.append(firsts[1:], len(own)), np.add.reduceat(self.counts[own].sum(axis=1), firsts)
        heard, seen = np.bincount(episode, ~silent), set()
        long = np.flatnonzero(silent[firsts] & (sizes >= _SHORTEST))
        for run in long[np.argsort(-sizes[long], kind="stable")]:
            number, opens, closes = int(episode[firsts[run]]), new_episode[firsts[run]], new_episode[ends[run]]
            if (number, opens, closes) not in seen:
                seen.add((number, opens, closes))
                tries = 1 if opens or closes else int(heard[number])
                during = own[firsts[run] : ends[run]]
                late = bool(opens and not self.tried[during[0], arm])
                yield Silence(number, arm, during, bool(opens), bool(closes), tries, late)


def unlikely_silences(posterior: Posterior) -> list[Silence]:
    if posterior.epochs.previous is not None:
        # A sticky learner's silences are long, and depend on the order of its other choices.
        return []
    log, stretches = posterior.log, _Stretches.of(posterior)
    found = [silence for arm in range(log.n_arms) for silence in stretches.silences(arm)]
    found = sorted(found, key=lambda silence: -stretches.counts[silence.stretches].sum())[:_MOST_JUDGED]
    # An average over draws cannot measure a very small chance, so many episodes call for a far smaller one.
    limit = (_FALSE_ALARMS / log.n_arms) ** min(log.n_episodes, 10)
    rng = np.random.default_rng(posterior.bridge_seed)
    for draws, below in ((_FIRST_DRAWS, _ORDINARY), (_DRAWS, limit)):
        members = posterior.thinned(draws) if found else []
        found = [
            silence
            for silence in found
            if silence.tries * np.concatenate([_chances(x, stretches, silence, rng) for x in members]).mean() < below
        ]
    return found


def _chances(posterior: Posterior, stretches: _Stretches, silence: Silence, rng: np.random.Generator) -> np.ndarray:
    """By draw. The silence is cut into a few ever longer parts, and each is judged at its middle."""
    own, learner = silence.stretches, posterior.learner
    firsts = np.unique(np.geomspace(1, len(own), _CHECKPOINTS).astype(int)) - 1
    points = own[(firsts + np.append(firsts[1:], len(own)) - 1) // 2]
    sizes, pulls = np.add.reduceat(stretches.counts[own].sum(axis=1), firsts), stretches.pulls[points, None]
    if posterior.epochs.by_entry:
        # The posterior's own chances, which are too high, so that only a gross silence is named.
        return _silent(sizes, np.exp(posterior.epoch_log_probabilities(stretches.epoch[points])[..., silence.arm]))
    drawn, slots = posterior.latent[0], posterior.epochs.slot_of
    latent = drawn[:, slots[stretches.epoch[points]]].swapaxes(0, 1).astype(float)
    if not silence.opens:
        before = stretches.epoch[own[0] - 1]
        known = posterior.epoch_pulls[before]
        variance = 1 / np.maximum(known, 1) - 1 / np.maximum(np.maximum(pulls, known), 1)
        moves = np.sqrt(np.diff(variance, axis=0, prepend=0)) * rng.standard_normal(latent.shape)
        # An arm's first rewards depend on its true mean, so those stay the posterior's.
        latent = np.where(known > 0, drawn[:, slots[before]] + moves.cumsum(axis=0), latent)
    values, _, sums = posterior.tallies_at(posterior.values_in(silence.episode), pulls, latent)
    offered = None if posterior.log.offered is None else stretches.offered[points, None]
    player = Player(learner, values, exact=False, batched=True)
    return _silent(
        sizes, player.respond(pulls, sums, Moment(stretches.played[points, None], pulls, offered))[0][..., silence.arm]
    )


def _silent(sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.exp(sizes @ np.log1p(-np.minimum(shares, 1 - 1e-12)))
