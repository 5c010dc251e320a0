"""Whether another policy explains the choices decisively better, by Laplace's method, with nothing sampled."""

import math
from dataclasses import replace

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.learner.candidates import with_policy
from bayes_ilite.learner.catalogue import FIELDS
from bayes_ilite.learner.hard_maximum import HardMaximum
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.unknown import Unknown
from bayes_ilite.learner.values import as_given, unknowns
from bayes_ilite.logs.action_log import ActionLog
from bayes_ilite.model.anchor import BRIEF, FULL, Search
from bayes_ilite.model.grain import default_resolution
from bayes_ilite.model.precondition import Coordinates
from bayes_ilite.model.problem import pose
from bayes_ilite.model.rivals import rivals_on
from bayes_ilite.results.screening import screen
from bayes_ilite.results.weighing import labels_of

# The log Bayes factors that are decisive. Policies of one family are so alike that Laplace's error counts for more.
_DECISIVE, _WITHIN_A_FAMILY = math.log(30), math.log(300)
# Each candidate has its own.
_POLICYS_CONSTANTS = ("temperature", "bonus", "power")


def log_odds_against(log: ActionLog, learner: Learner, use_rewards: bool) -> list[tuple[Learner, float]]:
    """Each candidate of an unknown policy, and how far its log evidence is above the learner's."""
    learner = as_given(learner)
    # An excerpt of a log has no conditions.
    pooled = {name: replace(x, by=None) for name, x in unknowns(learner).items() if isinstance(x, Unknown) and x.by}
    learner = replace(learner, **pooled)
    undecided = with_policy(learner, "unknown", **{name: FIELDS[name].default for name in _POLICYS_CONSTANTS})
    log, members = rivals_on(log, undecided, [learner])
    # Wide cells are quicker, and can only count against a rival.
    resolution = default_resolution(learner, has_rivals=True)

    def evidence(member: Learner, search: Search) -> float:
        try:
            problem = pose(log, member, "actions", resolution, None, use_rewards, others=members)
        except InputError:
            return math.nan
        found = screen(Coordinates(problem, {}, search))
        # Laplace's method falls short of a hard maximum's evidence, which must not count against the stated learner.
        return found.at_most if member is learner and isinstance(learner.parts.policy, HardMaximum) else found.rough

    own, rivals = evidence(learner, FULL), [member for member in members[1:] if member != learner]
    # Hopeless rivals take the longest to settle, so only the one that leads after a brief search gets a full one.
    found = np.array([evidence(rival, BRIEF) for rival in rivals])
    for leader in np.argsort(-found)[:1]:
        found[leader] = evidence(rivals[leader], FULL)
    return list(zip(rivals, found - own, strict=True))


def better_policy(log: ActionLog, learner: Learner, use_rewards: bool) -> list[str]:
    """A sentence, if there is one."""
    family = learner.parts.policy.family
    better = [
        (rival, odds)
        for rival, odds in log_odds_against(log, learner, use_rewards)
        if odds > (_WITHIN_A_FAMILY if family and rival.parts.policy.family == family else _DECISIVE)
    ]
    if not better:
        return []
    winner, most = max(better, key=lambda found: found[1])
    (best,), (own,) = labels_of([winner]), labels_of([learner])
    times = "over a million" if most > math.log(1e6) else f"about {float(f'{math.exp(most):.1g}'):,.0f}"
    rival = f"{best} with its constants free" if best == own else best
    return [
        f"The choices are {times} times as likely under the policy {rival} as under {own} as you stated it. "
        "Fit Learner('unknown') (--policy unknown), which averages over policies."
    ]
