"""The learners that an unknown policy stands for."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_ilite.errors import InputError, UnsupportedError, listing
from bayes_ilite.learner.catalogue import FIELDS
from bayes_ilite.learner.learner import Learner, changed_fields
from bayes_ilite.learner.policies.undecided import Undecided
from bayes_ilite.learner.unknown import Unknown
from bayes_ilite.learner.values import most_on_offer, variables
from bayes_ilite.logs.data import LogData

_WITH_THE_PRIOR = ("phi", "psi", "thompson")
_ON_SAMPLE_MEANS = ("maillard", "gumbel", "softmax", "ucb", "greedy")
# Success rates differ by far less than one reward's noise.
_TEMPERATURE = {"gaussian": Unknown(0.3, 3), "bernoulli": Unknown(0.05, 4)}
_EPSILON = Unknown(0.1, 3)
# These decide the epochs, the likelihood's form and the gaps' unit.
_MUST_AGREE = ("rewards", "delay", "allocation")


def is_undecided(learner: Learner) -> bool:
    return isinstance(learner.parts.policy, Undecided)


def candidates_of(learner: Learner, log: LogData | None = None) -> list[Learner]:
    """A learner with a named policy is its own only candidate. Top-two sampling is one for a log in batches."""
    policy = learner.parts.policy
    if not isinstance(policy, Undecided):
        return [learner]
    _require_plain(learner)
    if policy.listed:
        return list(policy.listed)
    bare = _without_prior(learner) if learner.parts.beliefs.has_sd else learner
    batched = log is not None and log.has_batches and most_on_offer(log.n_arms, log.offered) > 2
    members = []
    for name in (*_WITH_THE_PRIOR, *_ON_SAMPLE_MEANS, *["top_two"] * batched):
        # Some policies cannot go with a learning rate, or with stickiness.
        with suppress(UnsupportedError):
            members.append(with_policy(bare if name in _ON_SAMPLE_MEANS else learner, name))
    return members


def with_policy(learner: Learner, policy: str) -> Learner:
    """Softmax's temperature and ε-greedy's ε are Unknown, unless they were stated."""
    own = {"softmax": {"temperature": _TEMPERATURE[learner.rewards]}, "greedy": {"lapse": _EPSILON}}.get(policy, {})
    return replace(
        learner, policy=policy, **{name: x for name, x in own.items() if name not in changed_fields(learner)}
    )


def one_of(learners: Sequence[Learner], log: LogData | None = None) -> Learner:
    """A Learner whose candidates are these, and whose fields are those that they all share."""
    members = [member for learner in learners for member in candidates_of(learner, log)]
    if not members:
        raise InputError("the list of learners is empty")
    for member in members:
        _require_plain(member)
    shared = {name: getattr(members[0], name) for name in FIELDS}
    shared = {name: value for name, value in shared.items() if all(getattr(m, name) == value for m in members)}
    if differing := [name for name in _MUST_AGREE if name not in shared]:
        raise InputError(
            f"the learners differ in {listing(differing)}, so they cannot be compared on the same epochs; "
            "fit them one by one"
        )
    longest = {name: max(getattr(member, name) for member in members) for name in ("warmup", "warmup_pulls")}
    return Learner(tuple(members), **shared | longest)


def names_of(learners: Sequence[Learner]) -> list[str]:
    """Each one's policy, numbered where several share it."""
    names = [learner.parts.policy.name for learner in learners]
    counts = Counter(names)
    return [name + f" {names[: place + 1].count(name)}" * (counts[name] > 1) for place, name in enumerate(names)]


def _require_plain(learner: Learner) -> None:
    if names := list(variables(learner)):
        raise InputError(
            f"each candidate gets a model of its own, and {listing(names)} belongs to a PyMC model of yours; "
            "give it a number or an Unknown"
        )


def _without_prior(learner: Learner) -> Learner:
    """The world stays as the stated prior describes it, with one variance for all arms."""
    world: Any = learner.world_variance
    if world is None and learner.rewards == "gaussian" and learner.parts.beliefs.has_prior:
        world = learner.prior_variance if learner.prior_covariance is None else np.diag(learner.prior_covariance)
        if not isinstance(world, Unknown):
            world = float(np.mean(list(world.values()) if isinstance(world, dict) else world))
    unstated = {name: FIELDS[name].default for name in ("prior_covariance", "prior_successes", "prior_failures")}
    return replace(learner, **unstated, prior_variance=math.inf, world_variance=world)
