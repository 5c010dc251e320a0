"""A density's graph as a Numba function whose data are handed over once, not at every call.

Passing arrays between Python and compiled code holds the interpreter's lock, which the chains' threads
then wait for. With thirty arrays, that took longer than a small model's gradient.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.experimental import structref
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.link.numba.linker import NumbaLinker


@structref.register
class _HeldType(numba.types.StructRef):
    pass


class _Held(structref.StructRefProxy):
    pass


structref.define_proxy(_Held, _HeldType, ["arrays"])


_HOLD = "def hold(arrays): return Held(arrays)"
_CALL = """
def call(held, position, steepening):
    found = graph(position, *held.arrays)
    return found[0].item(), steepening * found[1], found[2:]
"""

# From a position and a factor: the log density, its gradient times that factor, and the graph's other outputs.
Evaluation = tuple[float, np.ndarray, Sequence[np.ndarray]]
Density = Callable[[np.ndarray, float], Evaluation]


class BindingLinker(NumbaLinker):
    """Makes a function's `vm.jit_fn` a `Bindable`."""

    def fgraph_convert(self, fgraph: Any, *_: Any, **options: Any) -> Any:
        return numba_funcify_and_cache_key(fgraph, **options)

    def jit_compile(self, fn_and_cache: Any) -> Any:
        return Bindable(*fn_and_cache)


class Bindable:
    """A graph's function, and PyTensor's key for it on disk: None if it cannot be kept there."""

    def __init__(self, graph: Any, key: str | None) -> None:
        key = key and hashlib.sha256(key.encode() + Path(__file__).read_bytes()).hexdigest()

        def compiled(name: str, source: str) -> Any:
            function = compile_numba_function_src(
                source, name, {"__name__": __name__, "graph": graph, "Held": _Held}, cache_key=key
            )
            return numba_njit(function, final_function=True, no_cfunc_wrapper=True, nogil=True, cache=key is not None)

        self.hold = compiled("hold", _HOLD)
        self.call = compiled("call", _CALL)

    def bind(self, data: Sequence[np.ndarray]) -> Density:
        """The result runs without the lock. Each thread should bind its own, since it counts references to the data."""
        held = self.hold(tuple(data))
        # The compiled code itself, without Numba's search for it at every call: the position must be a plain vector.
        return partial(self.call.compile((numba.typeof(held), numba.float64[::1], numba.float64)), held)
