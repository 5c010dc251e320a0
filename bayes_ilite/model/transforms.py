"""The whitening of each of the model's free variables.

`place` takes the sampler's position to the variable, `locate` undoes it, and `log_jacobian` is that of `place`.
"""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayes_ilite.learner.hierarchy import relative_spread
from bayes_ilite.model.frame import Frame
from bayes_ilite.model.hidden import SlotPrior


class Unchanged(NamedTuple):
    """For variables that the choices say nothing about."""

    def place(self, position: Any) -> Any:
        return position

    def locate(self, value: Any) -> Any:
        return value

    def log_jacobian(self, position: Any) -> Any:
        return pt.zeros(())


class Affine(NamedTuple):
    """centre + root · position, from a Gaussian approximation; for each subject, if they have a row each."""

    centre: Any
    root: Any
    unroot: Any

    @classmethod
    def around(cls, centre: np.ndarray, covariance: np.ndarray) -> "Affine":
        root = np.linalg.cholesky(covariance)
        return cls(centre, root, np.linalg.inv(root))

    def place(self, position: Any) -> Any:
        return self.centre + (self.root * position[..., None, :]).sum(axis=-1)

    def locate(self, value: Any) -> Any:
        return (self.unroot * (value - self.centre)[..., None, :]).sum(axis=-1)

    def log_jacobian(self, position: Any) -> Any:
        return pt.log(pt.diagonal(self.root, 0, -2, -1)).sum()


class Warped(NamedTuple):
    """The position goes through `warp`, and then through `straight`, whose Jacobian is the same everywhere."""

    warp: Any
    straight: Any

    def place(self, position: Any) -> Any:
        return self.straight.place(self.warp.place(position))

    def locate(self, value: Any) -> Any:
        return self.warp.locate(self.straight.locate(value))

    def log_jacobian(self, position: Any) -> Any:
        return self.warp.log_jacobian(position) + self.straight.log_jacobian(position)


class PartlyCentred(NamedTuple):
    """For the subjects' deviations d, which follow the population's u and s (see learner/hierarchy.py).

    Where a subject's own choices decide its value u + r·d, the position holds that value, so that u
    and r can move without it. Where they say nothing it holds d. `data_share` goes from the one to the other.
    `likely` is d's law at the likely u and s, and `by_u` its (subject, column, component) slopes in u.
    """

    u: Any
    s: Any
    likely_u: Any
    likely_s: Any
    likely: Affine
    by_u: Any
    data_share: Any

    def _following(self) -> tuple[Any, Any]:
        narrowing = self.data_share * pt.log(relative_spread(self.likely_s) / relative_spread(self.s))
        return (self.by_u * (self.u - self.likely_u)).sum(axis=-1), narrowing

    def place(self, position: Any) -> Any:
        shift, narrowing = self._following()
        return pt.exp(narrowing) * (self.likely.place(position) + shift)

    def locate(self, value: Any) -> Any:
        shift, narrowing = self._following()
        return self.likely.locate(value * pt.exp(-narrowing) - shift)

    def log_jacobian(self, position: Any) -> Any:
        return self.likely.log_jacobian(position) + self._following()[1].sum()


class Framed(NamedTuple):
    """For the hidden rewards: the frame gives x, which their prior standardises."""

    frame: Frame
    prior: SlotPrior
    delta: Any

    def place(self, position: Any) -> Any:
        return self.prior.standardise(self.frame.place(position, self.delta))

    def locate(self, value: Any) -> Any:
        return self.frame.locate(self.prior.colour(value), self.delta)

    def log_jacobian(self, position: Any) -> Any:
        return self.frame.log_jacobian(position, self.delta) - self.prior.log_determinant()
