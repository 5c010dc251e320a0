"""Choosing the sampler's coordinates for a problem."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from bayes_ilite.learner.hard_maximum import HardMaximum, is_walled
from bayes_ilite.learner.parts import Values
from bayes_ilite.model.anchor import FULL, Search, find_anchor
from bayes_ilite.model.bending import bend
from bayes_ilite.model.evidence import Evidence, least_shares
from bayes_ilite.model.following import Following, Ruler
from bayes_ilite.model.frame import Frame
from bayes_ilite.model.laplace import Laplace
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.problem import Problem
from bayes_ilite.model.rough_prior import RoughPrior
from bayes_ilite.model.walls import find_walls

# In σ. The posterior spreads about this far behind a hard maximum's wall.
_BEHIND_A_WALL = 1.0
# A batch under a hard maximum says about as much as this many single choices.
_CHOICES_AN_UPDATE = 3
_WALLS = {"floor", "reserved"}


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """With several, BLAS rounds differently from one core count to another, and chains amplify that."""
    return _thread_pools().limit(limits=1, user_api="blas")


@contextmanager
def _searching() -> Iterator[None]:
    # Trial steps may overflow; they are then rejected.
    with one_blas_thread(), np.errstate(all="ignore"):
        yield


class Coordinates:
    """`drawn` holds prior draws of the user's variables. `anchor` is None if every number is known.

    The frame costs more than the Laplace approximation at the anchor, so it waits until it is wanted.
    """

    def __init__(self, problem: Problem, drawn: Parameters, search: Search = FULL) -> None:
        with _searching():
            self.problem, self.prior = problem, RoughPrior.of(problem, drawn)
            at_median = self.prior.parameters(self.prior.median)
            self.laplace = laplace = _without_walls(problem, at_median)
            self.anchor = anchor = find_anchor(laplace, self.prior, search) if self.prior.places else None
            self.here = anchor.here if anchor else laplace.find_mode(at_median, laplace.first_guess(at_median))

    @cached_property
    def _bent(self) -> tuple[Following | None, Ruler | None]:
        with _searching():
            return (self.anchor and bend(self.laplace, self.prior, self.anchor)) or (None, None)

    @cached_property
    def frame(self) -> Frame:
        here, walls = self.here, None
        if not self.anchor:
            with _searching():
                here, walls = find_walls(self.laplace, self.prior.parameters(self.prior.median), here)
        return Frame(here.x, here.root, np.linalg.inv(here.root.world), self._bent[0], walls)

    def delta(self, parameters: Parameters) -> Any:
        """What the frame follows; None if nothing."""
        ruler = self._bent[1]
        return ruler and ruler.delta(parameters, self.problem.log)


def _without_walls(problem: Problem, parameters: Parameters) -> Laplace:
    """At a floor or a hard maximum the mode rests on a kink, while the posterior lies behind it.

    A gentle slope has its mode there. An optimist needs none, since its arms press on the wall from both sides.
    """
    evidence, parts, values = problem.evidence, problem.parts, problem.under(parameters).values()
    if isinstance(parts.policy, HardMaximum) and is_walled(parts, values):
        parts = replace(parts, policy=type(parts.policy)(_BEHIND_A_WALL))
    if evidence.updates:
        kept = np.minimum(1, _CHOICES_AN_UPDATE * np.bincount(evidence.updates.epoch)[:, None] / evidence.exposure)
        evidence = replace(evidence, exposure=kept * evidence.exposure, slope=kept, updates=None)
    if _WALLS & values.keys() and not evidence.unadjusted:
        others = tuple(part for part in parts.adjustments if part.fields[0].name not in _WALLS)
        parts, evidence = replace(parts, adjustments=others), _gentle(evidence, values, problem.log.n_arms)
    if (ceiling := float(np.mean(parts.policy.leaders_share(values)))) < 1:
        evidence = _past_the_ceiling(evidence, ceiling)
    return Laplace(problem, parts, evidence)


def _past_the_ceiling(evidence: Evidence, ceiling: float) -> Evidence:
    """An arm with all the share that the policy can give gets a light push onwards, and no other evidence."""
    due = ceiling * evidence.exposure
    topped = (evidence.counts > due - 2 * np.sqrt(due * (1 - ceiling))) & (due > 100) & (evidence.inside > 0)
    return replace(
        evidence,
        exposure=np.where(topped, 1e-9, evidence.exposure),
        slope=evidence.slope * ~topped,
        offset=np.where(topped, np.sqrt(evidence.exposure) / 2, evidence.offset),
        apart=topped | (evidence.inside == 0),
    )


def _gentle(evidence: Evidence, values: Values, arms: int) -> Evidence:
    """The counts beyond any reserved share, weighed down by its noise. An arm at its least share was hardly chosen."""
    least = least_shares(values, arms)
    held, reserved = evidence.held_at(least), least_shares({**values, "floor": 0.0}, arms)
    given = np.minimum(reserved * evidence.exposure, evidence.counts)
    kept = np.where(given > 0, (evidence.counts - given + 1) / (evidence.counts + 1), 1.0)
    wall = np.where(held, least - reserved + np.sqrt(reserved / evidence.exposure), 1)
    exposure = np.where(held, 0.5 / wall, kept * evidence.exposure * (1 - reserved.sum(axis=-1, keepdims=True)))
    slope, offset = (kept * ~held * part for part in (evidence.slope, evidence.offset - given))
    return replace(evidence, exposure=exposure, slope=slope, offset=offset, apart=held)
