"""Choosing the sampler's coordinates for a problem."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from bayes_ilite.model.anchor import Anchor, RoughPrior, find_anchor
from bayes_ilite.model.bending import bend
from bayes_ilite.model.following import Ruler
from bayes_ilite.model.frame import Frame
from bayes_ilite.model.laplace import Laplace
from bayes_ilite.model.parameters import Parameters
from bayes_ilite.model.problem import Problem


class Coordinates(NamedTuple):
    """`anchor` is None if every number is known, and `ruler` if the frame follows none."""

    frame: Frame
    ruler: Ruler | None
    anchor: Anchor | None


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """With several, BLAS rounds differently from one core count to another, and chains amplify that."""
    return _thread_pools().limit(limits=1, user_api="blas")


def precondition(problem: Problem, drawn: Parameters) -> Coordinates:
    """`drawn` holds prior draws of the user's variables."""
    # Trial steps may overflow; they are then rejected.
    with one_blas_thread(), np.errstate(all="ignore"):
        prior = RoughPrior.of(problem, drawn)
        at_median = prior.parameters(prior.median)
        laplace = _without_walls(problem, at_median)
        anchor = find_anchor(laplace, prior) if prior.places else None
        here = anchor.here if anchor else laplace.find_mode(at_median, laplace.first_guess(at_median))
        following, ruler = (anchor and bend(laplace, prior, anchor)) or (None, None)
    frame = Frame(here.x, here.root, np.linalg.inv(here.root.world), problem.paths, following)
    return Coordinates(frame, ruler, anchor)


def _without_walls(problem: Problem, parameters: Parameters) -> Laplace:
    """With a floor, the mode rests on a kink while the posterior lies behind it. A gentle slope has its mode there."""
    evidence, parts = problem.evidence, problem.learner.parts
    floor = problem.values(parameters, problem.epochs.epoch_episode).get("floor")
    if floor is None:
        return Laplace(problem, parts, evidence)
    held = evidence.held_at(floor)
    exposure = np.where(held, 0.5 / floor, evidence.exposure)
    gentle = replace(
        evidence, exposure=exposure, slope=evidence.slope * ~held, offset=evidence.offset * ~held, apart=held
    )
    others = tuple(part for part in parts.adjustments if part.fields[0].name != "floor")
    return Laplace(problem, replace(parts, adjustments=others), gentle)
