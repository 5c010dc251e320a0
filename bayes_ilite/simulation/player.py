"""A Learner as a demonstrator, and the worlds that it may meet."""

from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.memory import Memory
from bayes_ilite.learner.offers import FAR, among_offered, if_offered, offering, spread_evenly
from bayes_ilite.learner.parts import PREVIOUS, UPDATES, DrawingPolicy, Values
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.data import MISSED
from bayes_ilite.logs.ledger import Ledger
from bayes_ilite.simulation.protocol import History


class Moment(NamedTuple):
    """What a choice depends on besides the beliefs.

    The batches played in the episode; (..., arm) numbers of rewards and marks of the offer; and the arm pulled last.
    """

    batch: Any
    rewarded: Any
    offered: Any = None
    previous: Any = None

    def only(self, index: Any) -> "Moment":
        return Moment(*(None if values is None else values[index] for values in self))


class Player:
    """`values` may differ from run to run.

    Unless `exact`, a policy that draws from its beliefs gets the Bayesian fit's normal approximation to them.
    Without a prior it starts with the untried arms: one after another or, if `batched`, in equal shares.
    """

    def __init__(self, learner: Learner, values: Values, exact: bool = True, batched: bool = False) -> None:
        learner.parts.require_rounds(batched)
        self.learner, self.values, self.batched = learner, values, batched
        draws = isinstance(learner.parts.policy, DrawingPolicy)
        self.integrates = exact and draws and not learner.parts.beliefs.independent_normals

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        parts, memory, previous = self.learner.parts, history.memory, None
        held = totals = np.array([history.pulls, history.sums])
        if parts.forgets:
            batch, earlier, held = memory.get("held", (0, 0.0, 0.0))
            kept, gain = parts.fading(self.values).weights(history.batch - batch, (totals - earlier)[0])
            held = kept * held + gain * (totals - earlier)
            memory["held"] = history.batch, totals, held
        if parts.sees_previous:
            last = history.actions[:, -1] if history.batch else np.full(len(history.pulls), MISSED)
            previous = memory["previous"] = np.where(last == MISSED, memory.get("previous", MISSED), last)
        return self.respond(held[0], held[1], Moment(np.array(history.batch), history.pulls, history.offered, previous))

    def remembers(self, log: ActionLog, rows: np.ndarray, rewards: np.ndarray) -> list[np.ndarray]:
        """The (row, arm) pulls and sums of rewards behind its beliefs at these sorted rows of a log."""
        parts, delay, batches = self.learner.parts, self.learner.delay, log.layout.batch_of(rows)
        if not parts.forgets:
            return [log.layout.known_before(batches, delay, weights) for weights in (None, rewards)]
        ledger = Ledger.of(log, rewards)
        memory, recall = (
            Memory(ledger, parts.fading(self.values)),
            ledger.recall(log.layout.episode_of(batches), batches, delay),
        )
        return memory.held([memory.total(ledger.pulls), memory.total(ledger.sums)], recall)

    def moments(self, log: ActionLog, rows: np.ndarray) -> Moment:
        """At these sorted rows."""
        layout, batches = log.layout, log.layout.batch_of(rows)
        return Moment(
            layout.played(batches),
            layout.known_before(batches, self.learner.delay),
            layout.offered_at(rows),
            layout.previous_arms[rows] if self.learner.parts.sees_previous else None,
        )

    def respond(self, pulls: np.ndarray, sums: np.ndarray, moment: Moment) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and means for (..., run, arm) evidence."""
        parts, values = self.learner.parts, offering(self.values, moment.offered)
        values[UPDATES] = moment.batch[..., None]
        if moment.previous is not None:
            values[PREVIOUS] = moment.previous[..., None] == np.arange(pulls.shape[-1])
        means, sd = parts.beliefs.after(values, pulls, sums)
        if self.integrates and isinstance(parts.policy, DrawingPolicy):
            raised, widened = parts.before_policy(values, means, sd)

            def log_chance(without: np.ndarray) -> np.ndarray:
                lift = (raised - means) / sd - FAR * if_offered(values, without, True)
                return np.log(
                    np.maximum(parts.beliefs.chance_greatest(values, pulls, sums, lift, widened / sd), 1e-300)
                )

            log_p = among_offered(values, parts.policy.from_draws(log_chance, pulls.shape[-1]))
            log_q = parts.after_policy(values, parts.policy.after(values, log_p))
        elif isinstance(parts.policy, HardMaximum):
            log_p = parts.policy.exactly(values, *parts.before_policy(values, means, sd), pulls)
            log_q = parts.after_policy(values, log_p)
        else:
            log_q = parts.log_probabilities(values, pulls, sums)
        shares = np.exp(log_q)
        if not parts.beliefs.has_prior:
            shares = untried_first(shares, if_offered(values, moment.rewarded, 1), self.batched)
        warm = self.learner.warming.holds(moment.batch, moment.rewarded, moment.offered)
        return np.where(warm[..., None], spread_evenly(values, 1, pulls.shape[-1]), shares), means


def untried_first(shares: np.ndarray, pulls: np.ndarray, batched: bool = False) -> np.ndarray:
    due = pulls == 0
    if not batched:
        due &= due.cumsum(axis=-1) == 1
    count = due.sum(axis=-1, keepdims=True)
    return np.where(count > 0, due / np.maximum(count, 1), shares)


def draw_world(learner: Learner, values: Values, shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """(run, arm) true means from the world that was stated, or else from the learner's prior."""
    beliefs = learner.parts.beliefs
    return beliefs.true_means(values, beliefs.world_prior(values).colour(rng.standard_normal(shape)))
