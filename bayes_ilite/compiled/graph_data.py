"""GraphData: numbers in a PyTensor graph that a compiled function can take as arguments."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.tensor import TensorType
from pytensor.tensor.variable import TensorConstant


class GraphData(TensorConstant):
    """A constant whose type does not give its lengths away, so graphs for different logs have one structure.

    A shared variable would do that too, but PyMC takes one that is not in the draws for changed data,
    and then `sample_posterior_predictive` quietly redraws the latents from their prior.
    """

    def __init__(self, type: TensorType, data: Any, name: str | None = None) -> None:
        Constant.__init__(self, type, data, name)

    @classmethod
    def of(cls, value: Any, broadcast: tuple[int, ...] = ()) -> "GraphData":
        array = np.array(value, order="C")
        ones = {axis % array.ndim for axis in broadcast}
        return cls(TensorType(array.dtype.name, [1 if axis in ones else None for axis in range(array.ndim)]), array)
