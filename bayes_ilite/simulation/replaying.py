"""`replay`: the beliefs along a log, given its rewards."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bayes_ilite.compiled.announcing import announcing_compilation
from bayes_ilite.errors import InputError
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.values import known_values, require_known
from bayes_ilite.logs.action_log import ActionLog, require_log
from bayes_ilite.logs.ledger import checked_rewards
from bayes_ilite.simulation.demonstrators import as_learner
from bayes_ilite.simulation.player import Player
from bayes_ilite.simulation.protocol import Demonstrator
from bayes_ilite.simulation.run import Run

_AT_ONCE = 2000


def replay(log: ActionLog, learner: Learner | Demonstrator, rewards: ArrayLike | None = None) -> Run:
    """The beliefs that `learner` would hold along a log, given `rewards` or the log's reward column."""
    require_log(log)
    learner = as_learner(learner, log)
    if rewards is None and log.rewards is None:
        raise InputError("replay needs the rewards: give the log a reward column, or pass rewards=")
    rewards = np.asarray(log.rewards if rewards is None else rewards, dtype=float)
    if rewards.shape != log.actions.shape:
        raise InputError(f"rewards needs one value for each of the log's {len(log.actions):,} rows")
    known = checked_rewards(log, rewards, learner.rewards == "bernoulli", may_be_empty=False)
    require_known(learner, "replay")
    player = Player(learner, known_values(learner, log.arms, log.offered), batched=log.has_batches)
    firsts = log.layout.piece_starts[:-1]
    with announcing_compilation():
        pulls, sums = player.remembers(log, firsts, known)
        moments = player.moments(log, firsts)
        blocks = [slice(first, first + _AT_ONCE) for first in range(0, len(firsts), _AT_ONCE)]
        answers = [player.respond(pulls[block], sums[block], moments.only(block)) for block in blocks]
    by_step = np.searchsorted(firsts, log.layout.step_rows[:-1], side="right") - 1
    probabilities, means = (np.concatenate(parts)[by_step] for parts in zip(*answers, strict=True))
    bare = replace(log, rewards=None, probabilities=None, of_weights=False)
    return Run(bare, means, probabilities, rewards, None, learner)
