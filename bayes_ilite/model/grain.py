"""Grain: how finely a log is cut into epochs and latent values, which depends on the learners and the rewards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_ilite.errors import InputError, UnsupportedError
from bayes_ilite.learner.beliefs.sample_means import SampleRates
from bayes_ilite.learner.hard_maximum import is_optimist
from bayes_ilite.learner.learner import Learner, changed_fields
from bayes_ilite.learner.unknown import Unstated
from bayes_ilite.learner.values import stated, uncertain
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.logs.ledger import Ledger, checked_rewards
from bayes_ilite.model.entries import entry_epochs
from bayes_ilite.model.epochs import Epochs, find_epochs, split_by_previous

_RESOLUTION, _FOR_AN_OPTIMIST = 0.05, 0.01


def default_resolution(learner: Learner, has_rivals: bool) -> float:
    """An optimist's bonus falls within a cell. So wide cells understate its evidence, and a bonus that is inferred."""
    is_fine = is_optimist(learner.parts, stated(learner)) and (has_rivals or _infers_bonus(learner))
    return _FOR_AN_OPTIMIST if is_fine else _RESOLUTION


def _infers_bonus(learner: Learner) -> bool:
    return bool({"temperature", "bonus"} & set(uncertain(learner)))


def _confounds_bonus(learner: Learner) -> bool:
    """Then only the model's approximations would decide the base rate, and with it the size of every gap."""
    parts, values = learner.parts, stated(learner)
    on_rates = type(parts.beliefs) is SampleRates and not parts.policy.stabilises_variance
    unstated = isinstance(values.get("base_rate"), Unstated)
    return on_rates and unstated and is_optimist(parts, values) and _infers_bonus(learner)


def needs_entries(learner: Learner) -> bool:
    return learner.parts.forgets or "world_drift" in changed_fields(learner)


class Grain(NamedTuple):
    """The first two are as in Epochs. `by_previous` splits the epochs by the arm pulled last."""

    by_entry: bool = False
    with_rewards: bool = False
    by_previous: bool = False
    default_resolution: float = _RESOLUTION

    @classmethod
    def of(cls, log: ActionLog, learners: Sequence[Learner], use_rewards: bool) -> "Grain":
        """One that serves all these learners."""
        if use_rewards not in (True, False):
            raise InputError(f"use_rewards must be True or False, not {use_rewards!r}; rewards belong in the log")
        if use_rewards and log.rewards is None:
            raise InputError(
                "use_rewards needs the rewards: give the log a column of them, empty where they are hidden, and name "
                "it with columns={'reward': ...} (--column reward=NAME) if it is not called reward"
            )
        if use_rewards and log.rewards is not None:
            checked_rewards(log, log.rewards, learners[0].rewards == "bernoulli", may_be_empty=True)
        known = use_rewards and bool(Ledger.of(log, log.rewards).known.any())
        by_entry = known or any(map(needs_entries, learners))
        by_previous = any(learner.parts.sees_previous for learner in learners)
        resolution = min(default_resolution(learner, has_rivals=len(learners) > 1) for learner in learners)
        return cls(by_entry, known, by_previous, resolution)

    def require_support(self, learner: Learner, log: ActionLog, evidence: str) -> None:
        learner.parts.require_rounds(log.has_batches or log.counts is not None)
        for name in ("prior_covariance", "world_correlation"):
            if self.by_entry and getattr(learner, name) is not None:
                raise UnsupportedError(
                    f"the fit does not support {name} together with use_rewards, forgetting or world_drift"
                )
        if _confounds_bonus(learner) and not self.with_rewards:
            raise UnsupportedError(
                "the choices cannot tell the size of a bonus on success rates from the base rate; "
                "state base_rate, which only the policy 'arcsine_ucb' can do without"
            )
        if learner.parts.sees_previous and evidence == "probabilities":
            raise UnsupportedError("the fit does not support stickiness with evidence='probabilities'; use 'actions'")

    def epochs(self, log: ActionLog, evidence: np.ndarray, delay: int, resolution: float) -> Epochs:
        """`evidence` marks the rows that are."""
        if self.by_entry:
            found = entry_epochs(log, Ledger.of(log, log.rewards if self.with_rewards else None), evidence, delay)
        else:
            found = find_epochs(log, evidence, delay, resolution)
        is_fine = self.default_resolution == _FOR_AN_OPTIMIST and not self.by_entry
        found = replace(found, by_entry=self.by_entry, with_rewards=self.with_rewards, for_an_optimist=is_fine)
        return (
            split_by_previous(found, log, evidence)
            if self.by_previous and log.counts is None and not log.has_batches
            else found
        )
