"""The whitening of each of the model's free variables.

`place` takes the sampler's position to the variable, `locate` undoes it, and `log_jacobian` is that of `place`.
"""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from bayes_ilite.learner.hierarchy import relative_spread
from bayes_ilite.model.frame import Frame
from bayes_ilite.model.problem import SlotPrior


class Affine(NamedTuple):
    """centre + root · position, from a Gaussian approximation."""

    centre: Any
    root: Any
    unroot: Any

    @classmethod
    def around(cls, centre: np.ndarray, covariance: np.ndarray) -> "Affine":
        root = np.linalg.cholesky(covariance)
        return cls(centre, root, np.linalg.inv(root))

    def place(self, position: Any) -> Any:
        return self.centre + (self.root * position).sum(axis=-1)

    def locate(self, value: Any) -> Any:
        return (self.unroot * (value - self.centre)).sum(axis=-1)

    def log_jacobian(self, position: Any) -> Any:
        return pt.log(pt.diagonal(self.root)).sum()


class PartlyCentred(NamedTuple):
    """For the subjects' deviations d, which follow the population's u and s (see learner/hierarchy.py).

    Where a subject's own choices decide its value u + r·d, the position holds that value, so that u
    and r can move without it. Where they say nothing it holds d. `data_share` goes from the one to the other.
    """

    u: Any
    s: Any
    likely_u: Any
    likely_s: Any
    likely_d: Any
    data_share: Any

    def _line(self) -> tuple[Any, Any]:
        likely_r = relative_spread(self.likely_s)
        narrowing = pt.exp(self.data_share * (pt.log(likely_r) - pt.log(relative_spread(self.s))))
        intercept = self.likely_d - self.data_share * (self.u - self.likely_u) / likely_r
        return narrowing * intercept, narrowing * pt.sqrt(pt.maximum(1 - self.data_share, 1e-12))

    def place(self, position: Any) -> Any:
        intercept, slope = self._line()
        return intercept + slope * position

    def locate(self, value: Any) -> Any:
        intercept, slope = self._line()
        return (value - intercept) / slope

    def log_jacobian(self, position: Any) -> Any:
        return pt.log(self._line()[1]).sum()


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
