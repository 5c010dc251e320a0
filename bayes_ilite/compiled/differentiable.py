"""A kernel with a hand-written gradient, callable on NumPy arrays and PyTensor variables alike."""

from dataclasses import dataclass
from typing import Any

from bayes_ilite.arrays import is_symbolic
from bayes_ilite.compiled.jit import Kernel


@dataclass(frozen=True)
class Differentiable:
    """`backward` takes any of `forward`'s arguments and results by name, and `d_x` for the gradient in a result x.

    It returns `d_y` for each argument y that has a gradient. So results that it needs are never worked out twice.
    """

    forward: Kernel
    backward: Kernel | None

    def __call__(self, *arguments: Any) -> Any:
        if not is_symbolic(*arguments):
            return self.forward(*arguments)
        from bayes_ilite.compiled.ops import KernelOp

        return KernelOp(self.forward, self.backward)(*arguments, return_list=True)
