"""The compiled policies as differentiable PyTensor operations."""

from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import numba_funcify

from bayes_ilite.learner.probabilities import log_probabilities, pull_back
from bayes_ilite.learner.rule import Rule


class LogProbabilities(Op):
    """ln q from (row, arm) means and standard deviations and a (row,) lapse."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value).astype("float64") for value in inputs], [pt.dmatrix()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.ascontiguousarray(log_probabilities(self.rule, *inputs))

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> Any:
        return _PullBack(self.rule)(*inputs, gradients[0])

    # PyTensor 2's name for it.
    if not hasattr(Op, "pullback"):
        L_op: Any = pullback


class _PullBack(Op):
    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value) for value in inputs], [pt.dmatrix(), pt.dmatrix(), pt.dvector()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for output, gradient in zip(outputs, pull_back(self.rule, *inputs), strict=True):
            output[0] = np.ascontiguousarray(gradient)


# PyTensor's Numba backend would call back into Python just the same, but with a warning each time.
@numba_funcify.register(LogProbabilities)
def _log_probabilities_for_numba(op: LogProbabilities, **_: Any) -> Any:
    def call(mean: Any, sd: Any, lapse: Any) -> np.ndarray:
        return np.ascontiguousarray(log_probabilities(op.rule, mean, sd, lapse))

    @numba.njit
    def compiled(mean: Any, sd: Any, lapse: Any) -> Any:
        with numba.objmode(log_q="float64[:, ::1]"):
            log_q = call(mean, sd, lapse)
        return log_q

    return compiled


@numba_funcify.register(_PullBack)
def _pull_back_for_numba(op: _PullBack, **_: Any) -> Any:
    def call(mean: Any, sd: Any, lapse: Any, pull: Any) -> tuple[np.ndarray, ...]:
        return tuple(map(np.ascontiguousarray, pull_back(op.rule, mean, sd, lapse, pull)))

    @numba.njit
    def compiled(mean: Any, sd: Any, lapse: Any, pull: Any) -> Any:
        with numba.objmode(d_mean="float64[:, ::1]", d_sd="float64[:, ::1]", d_lapse="float64[::1]"):
            d_mean, d_sd, d_lapse = call(mean, sd, lapse, pull)
        return d_mean, d_sd, d_lapse

    return compiled
