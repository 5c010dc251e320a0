"""The learners that an unknown policy stands for."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_ilite.errors import InputError, UnsupportedError, listing
from bayes_ilite.learner.catalogue import FIELDS
from bayes_ilite.learner.learner import Learner, changed_fields
from bayes_ilite.learner.policies.undecided import Undecided
from bayes_ilite.learner.unknown import Unknown, at_median, entries_of
from bayes_ilite.learner.values import most_on_offer, stated, variables
from bayes_ilite.logs.action_log import ActionLog

# Success rates differ by far less than one reward's noise.
_SOFTMAX_TEMPERATURE = {"gaussian": Unknown(0.3, 3), "bernoulli": Unknown(0.1, 3)}
# These decide the epochs, the likelihood's form and the gaps' unit.
_MUST_AGREE = ("rewards", "delay", "allocation")


def is_undecided(learner: Learner) -> bool:
    return isinstance(learner.parts.policy, Undecided)


def _families(rewards: str, horizon: float | None) -> list[tuple[str, bool, dict[str, Any]]]:
    """Each one's policy; whether it goes by sample means; and its constants, which are free unless they were stated."""
    near_one, bonus_size = Unknown(1, 1.5), Unknown(1, 3)
    return [
        ("phi", False, {}),
        ("psi", False, {}),
        ("thompson", False, {"temperature": near_one}),
        ("maillard", True, {"temperature": near_one}),
        ("gumbel", True, {"temperature": near_one}),
        ("softmax", True, {"temperature": _SOFTMAX_TEMPERATURE[rewards]}),
        ("ucb", True, {"temperature": bonus_size}),
        ("greedy", True, {"lapse": Unknown(0.1, 3)}),
        ("moss", True, {"temperature": Unknown(1, 2), "horizon": horizon}),
        ("arcsine_ucb", True, {"temperature": bonus_size}),
        # A fixed ε is small, and one that fades starts large. One prior over both would be too thin for either.
        ("greedy", True, {"lapse": Unknown(0.8, 6), "lapse_half_life": Unknown(30, 6)}),
    ]


def candidates_of(learner: Learner, log: ActionLog | None = None, first_pass: bool = True) -> list[Learner]:
    """A learner with a named policy is its own only candidate. Top-two sampling is among those for a log in batches.

    Sample means need a `first_pass` through the arms. Without one, every candidate starts from the prior.
    """
    policy = learner.parts.policy
    if not isinstance(policy, Undecided):
        return [learner]
    _require_plain(learner)
    if policy.listed:
        return list(policy.listed)
    beliefs, changed, members = learner.parts.beliefs, changed_fields(learner), []
    batched = log is not None and log.has_batches and most_on_offer(log.n_arms, log.offered) > 2
    top_two: list[tuple[str, bool, dict[str, Any]]] = [("top_two", False, {}), ("top_two_one_draw", False, {})]
    horizon = None if log is None else float(log.pulls().sum(axis=1).max())
    for name, on_sample_means, constants in _families(learner.rewards, horizon) + top_two * batched:
        start = _without_prior(learner) if on_sample_means and first_pass and beliefs.has_sd else learner
        # A stated lapse does not fade unless that is stated too.
        free = {} if "lapse" in changed and "lapse" in constants else constants
        free = {field: value for field, value in free.items() if field not in changed}
        # Some policies cannot go with a learning rate, with stickiness, or with these rewards.
        with suppress(UnsupportedError):
            member = with_policy(start, name, **free)
            members += [member] * (member not in members)
    return members


def with_policy(learner: Learner, policy: Any, **fields: Any) -> Learner:
    """With the same beliefs, though that policy's own form may have no prior, or may have one."""
    dropped = {field.name: field.default for field in learner.parts.policy.fields}
    other = replace(learner, policy=policy, **dropped | fields)
    if other.parts.beliefs.has_prior == learner.parts.beliefs.has_prior:
        return other
    if not learner.parts.beliefs.has_prior:
        return replace(other, prior_variance=math.inf)
    name = "prior_mean" if learner.rewards == "gaussian" else "prior_successes"
    return replace(other, **{name: stated(learner)[name]})


def one_of(learners: Sequence[Learner], log: ActionLog | None = None) -> Learner:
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


def _require_plain(learner: Learner) -> None:
    if names := list(variables(learner)):
        raise InputError(
            f"each candidate gets a model of its own, and {listing(names)} belongs to a PyMC model of yours; "
            "give it a number or an Unknown"
        )


def _without_prior(learner: Learner) -> Learner:
    """A world that was said to be like the prior stays so, with one variance for all arms."""
    world = learner.world_variance
    if isinstance(world, str):
        covariance = learner.prior_covariance
        world = stated(learner)["prior_variance"] if covariance is None else tuple(np.diag(covariance))
        world = world if isinstance(world, Unknown) else float(np.mean([*map(at_median, entries_of(world))]))
    unstated = dict.fromkeys(("prior_covariance", "prior_successes", "prior_failures"))
    return replace(learner, **unstated, prior_variance=math.inf, world_variance=world)
