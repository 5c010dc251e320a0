"""The one recursion behind a forgetful learner's totals and a Kalman filter's means and variances."""

from typing import Any

import numpy as np

from bayes_ilite.arrays import is_symbolic, xp
from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import Matrix, kernel


def running(kept: Any, added: Any, damping: Any = None) -> Any:
    """Along the last axis, from 0: total ← b / (1 + damping · b), where b = kept · total + added."""
    given = kept, added, xp.zeros_like(added) if damping is None else damping
    if is_symbolic(*given):
        return _running(*(values[None] for values in given))[0][0]
    arrays = np.broadcast_arrays(*given)
    return _running(*(values.reshape(-1, values.shape[-1]) for values in arrays))[0].reshape(arrays[0].shape)


@kernel("total")
def _forward(kept: Matrix, added: Matrix, damping: Matrix) -> tuple[Matrix]:
    total = np.empty(added.shape)
    for row in range(len(added)):
        last = 0.0
        for i in range(added.shape[1]):
            last = kept[row, i] * last + added[row, i]
            if damping[row, i] != 0:
                last /= 1 + damping[row, i] * last
            total[row, i] = last
    return (total,)


@kernel("d_kept", "d_added", "d_damping")
def _backward(kept: Matrix, damping: Matrix, total: Matrix, d_total: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    d_kept, d_added, d_damping = np.empty(total.shape), np.empty(total.shape), np.empty(total.shape)
    for row in range(len(total)):
        d_last = 0.0
        for i in range(total.shape[1] - 1, -1, -1):
            d_last += d_total[row, i]
            d_damping[row, i] = -d_last * total[row, i] ** 2
            d_last *= (1 - damping[row, i] * total[row, i]) ** 2
            d_added[row, i], d_kept[row, i] = d_last, d_last * total[row, i - 1] if i else 0.0
            d_last *= kept[row, i]
    return d_kept, d_added, d_damping


_running = Differentiable(_forward, _backward)
