"""Which arms a floor holds. The answer is a yes or a no, so it has no gradient."""

import numpy as np

from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import MarkMatrix, Matrix, kernel


@kernel("held")
def _held(ratio: Matrix) -> tuple[MarkMatrix]:
    """From (row, arm) ratios p / floor: where c·ratio ≤ 1, for the c that keeps Σ max(1, c·ratio) = Σ ratio.

    Holding arms lowers c, which may hold more. An arm with a negative ratio takes no part.
    """
    rows, arms = ratio.shape
    held = np.empty((rows, arms), np.bool_)
    for row in range(rows):
        c = 1.0
        for _ in range(arms):
            spare, free = 0.0, 0.0
            for a in range(arms):
                own = max(ratio[row, a], 0.0)
                held[row, a] = ratio[row, a] >= 0 and c * own <= 1
                spare += own - held[row, a]
                free += 0.0 if held[row, a] else own
            if not spare / free < c:
                break
            c = spare / free
    return (held,)


held_at_floor = Differentiable(_held, None)
