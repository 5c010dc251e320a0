"""Warp: an increasing curve that gives a standard normal the shape of a skewed law."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import exprel, ndtri

from bayes_ilite.arrays import xp

# The gradient jumps a little at each, which shortens NUTS's steps if there are few.
KNOTS = np.linspace(-4, 4, 65)


class Warp(NamedTuple):
    """For each entry, a curve whose log slope is straight between the KNOTS, and level beyond them.

    Each piece begins at one of `scores` and `values`. `changes` is (..., 4, piece): how its knot, its value and log
    slope there, and that log slope's own slope, differ from those of the piece before.
    """

    scores: Any
    values: Any
    changes: Any

    @classmethod
    def with_slopes(cls, slopes: np.ndarray, middle: Any) -> "Warp":
        """From (..., knot) slopes, and the value at 0."""
        rises = np.diff(np.log(slopes))
        areas = slopes[..., :-1] * np.diff(KNOTS) * exprel(rises)
        values = np.cumsum(np.insert(areas, 0, 0, axis=-1), axis=-1)
        values += np.expand_dims(middle - values[..., len(KNOTS) // 2], -1)
        bends = np.insert(rises / np.diff(KNOTS), [0, len(KNOTS) - 1], 0, axis=-1)
        at_knots = np.stack(np.broadcast_arrays(KNOTS, values, np.log(slopes)), axis=-2)[..., [0, *range(len(KNOTS))]]
        # The formulas divide by the bend.
        pieces = np.concatenate([at_knots, np.where(np.abs(bends) < 1e-6, 1e-6, bends)[..., None, :]], axis=-2)
        scores, values = (np.insert(edges, 0, -np.inf, axis=-1) for edges in (KNOTS, values))
        return cls(scores, values, np.diff(pieces, prepend=0))

    @classmethod
    def fitted(cls, points: np.ndarray, mass: np.ndarray) -> "Warp":
        """To laws on increasing (..., node) points. It is truest where it is flattest, as at a wall."""
        mass = mass / mass.sum(axis=-1, keepdims=True)
        scores = ndtri(np.clip(mass.cumsum(axis=-1) - mass / 2, 1e-12, 1 - 1e-12))
        log_slopes = np.log(np.gradient(points, axis=-1) / (mass + 1e-300)) - (scores**2 + np.log(2 * np.pi)) / 2
        at_knots = np.vectorize(partial(np.interp, KNOTS), signature="(n),(n)->(k)")
        slopes = np.exp(at_knots(scores, log_slopes))
        miss = at_knots(scores, points) - cls.with_slopes(slopes, 0.0).values[..., 1:]
        return cls.with_slopes(slopes, np.average(miss, axis=-1, weights=np.exp(-(KNOTS**2) / 8) / slopes**2))

    def _piece(self, edges: Any, x: Any) -> list[Any]:
        found = (self.changes * (x[..., None, None] >= edges[..., None, :])).sum(axis=-1)
        return [found[..., k] for k in range(4)]

    def place(self, standard: Any) -> Any:
        knot, value, log_slope, bend = self._piece(self.scores, standard)
        return value + xp.exp(log_slope) * xp.expm1(bend * (standard - knot)) / bend

    def locate(self, placed: Any) -> Any:
        knot, value, log_slope, bend = self._piece(self.values, placed)
        return knot + xp.log1p(bend * (placed - value) / xp.exp(log_slope)) / bend

    def log_jacobian(self, standard: Any) -> Any:
        knot, _, log_slope, bend = self._piece(self.scores, standard)
        return (log_slope + bend * (standard - knot)).sum()


class WarpAlong(NamedTuple):
    """Warps a few linear functions of a vector, and leaves the directions that do not move them.

    The rows of `basis` span those that do. `mixing` correlates a position's entries along them, and `to_basis`
    takes the warped values back to such entries. Both are triangular.
    """

    basis: Any
    mixing: Any
    warp: Warp
    to_basis: Any

    @classmethod
    def of(cls, functions: np.ndarray, covariance: np.ndarray, warp: Warp) -> "WarpAlong":
        """A standard normal position gives the rows of `functions` the warp's laws, correlated as in `covariance`."""
        sd, (basis, upper) = np.sqrt(np.diag(covariance)), np.linalg.qr(functions.T)
        return cls(basis.T, np.linalg.cholesky(covariance / np.outer(sd, sd)), warp, np.linalg.inv(upper.T))

    def place(self, position: Any) -> Any:
        along = _times(self.basis, position)
        warped = _times(self.to_basis, self.warp.place(_times(self.mixing, along)))
        return position + ((warped - along)[:, None] * self.basis).sum(axis=0)

    def locate(self, value: Any) -> Any:
        along = self.basis @ value
        standard = self.warp.locate(xp.inv(self.to_basis) @ along)
        return value + (xp.inv(self.mixing) @ standard - along) @ self.basis

    def log_jacobian(self, position: Any) -> Any:
        fixed = xp.log(abs(xp.diagonal(self.mixing) * xp.diagonal(self.to_basis))).sum()
        return fixed + self.warp.log_jacobian(_times(self.mixing, _times(self.basis, position)))


def _times(matrix: Any, vector: Any) -> Any:
    """For `@`, PyMC 6 would compile a way into BLAS in every process."""
    return (matrix * vector).sum(axis=-1)
