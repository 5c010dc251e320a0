"""Log-softmax whose gradient reuses its probabilities. PyTensor's works them out again, at twice the cost."""

from typing import Any

import numpy as np

from bayes_ilite.arrays import is_symbolic, xp
from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import Matrix, kernel


def normalised(scores: Any) -> Any:
    """Log probabilities along the last axis."""
    return _normalised(scores)[0] if is_symbolic(scores) and scores.ndim == 2 else xp.log_softmax(scores, axis=-1)


@kernel("log_p", "p")
def _forward(scores: Matrix) -> tuple[Matrix, Matrix]:
    log_p, p = np.empty(scores.shape), np.empty(scores.shape)
    for row in range(len(scores)):
        top, total = -np.inf, 0.0
        for arm in range(scores.shape[1]):
            top = max(top, scores[row, arm])
        for arm in range(scores.shape[1]):
            p[row, arm] = 1.0 if scores[row, arm] == top else np.exp(scores[row, arm] - top)
            total += p[row, arm]
        log_total = np.log(total)
        for arm in range(scores.shape[1]):
            log_p[row, arm] = scores[row, arm] - top - log_total
            p[row, arm] /= total
    return log_p, p


@kernel("d_scores")
def _backward(p: Matrix, d_log_p: Matrix) -> tuple[Matrix]:
    d_scores = np.empty(p.shape)
    for row in range(len(p)):
        total = 0.0
        for arm in range(p.shape[1]):
            total += d_log_p[row, arm]
        for arm in range(p.shape[1]):
            d_scores[row, arm] = d_log_p[row, arm] - total * p[row, arm]
    return (d_scores,)


_normalised = Differentiable(_forward, _backward)
