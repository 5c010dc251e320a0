"""Kernels as PyTensor operations."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numpy as np
import pytensor.tensor as pt
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayes_ilite.arrays import is_symbolic
from bayes_ilite.compiled.graph_data import GraphData
from bayes_ilite.compiled.jit import Kernel


class KernelOp(Op):
    """`forward`, with `backward` as its gradient; see `Differentiable` for how their arguments match."""

    __props__ = ("forward", "backward")

    def __init__(self, forward: Kernel, backward: Kernel | None = None) -> None:
        self.forward, self.backward = forward, backward

    def __str__(self) -> str:
        return f"Kernel{{{_name_of(self.forward)}}}"

    def make_node(self, *arguments: Any) -> Apply:
        inputs = []
        for value, (name, (dtype, axes)) in zip(arguments, self.forward.inputs.items(), strict=True):
            inputs.append(pt.cast(value, dtype) if is_symbolic(value) else GraphData.of(np.asarray(value, dtype)))
            if inputs[-1].ndim != axes:
                raise TypeError(f"{name} must have {axes} axes, not {inputs[-1].ndim}")
        outputs = [pt.tensor(dtype=dtype, shape=(None,) * axes) for dtype, axes in self.forward.outputs.values()]
        return Apply(self, inputs, outputs)

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        for storage, value in zip(outputs, self.forward(*inputs), strict=True):
            storage[0] = value

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        forward, backward = self.forward, self.backward
        if backward is None:
            # Marks have no gradient to speak of. For anything else, asking for one is an error.
            return [[dtype != "bool" for dtype, _ in forward.outputs.values()]] * len(forward.inputs)
        return [
            [f"d_{given}" in backward.outputs and f"d_{result}" in backward.inputs for result in forward.outputs]
            for given in forward.inputs
        ]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        forward, backward = self.forward, self.backward
        if backward is None:
            return [grad_not_implemented(self, place, value) for place, value in enumerate(inputs)]
        known = dict(zip(forward.inputs, inputs, strict=True)) | dict(zip(forward.outputs, outputs, strict=True))
        known |= {f"d_{name}": value for name, value in zip(forward.outputs, cotangents, strict=True)}
        results: Any = KernelOp(backward)(*(known[name] for name in backward.inputs), return_list=True)
        found = dict(zip(backward.outputs, results, strict=True))
        return [found.get(f"d_{name}", DisconnectedType()()) for name in forward.inputs]

    # PyTensor 2's name for it.
    if not hasattr(Op, "pullback"):
        L_op: Any = pullback


def _name_of(kernel: Kernel) -> str:
    return f"{kernel.function.__module__}.{kernel.home}"


@cache
def _linked(kernel: Kernel) -> tuple[Any, Any]:
    """A call to the kernel's machine code through a named symbol, and its signature.

    Called the usual way, Numba would copy the kernel into every graph and optimise it again, and a
    graph cached on disk would keep that copy after the kernel's source had changed.
    """
    (compiled,) = kernel.dispatcher.overloads.values()
    symbol, result, wanted = _name_of(kernel), compiled.signature.return_type, compiled.signature.args
    llvmlite.binding.add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], wanted, strict=True)
        arguments = [context.cast(builder, *value_and_types) for value_and_types in given]
        convention = context.call_conv
        function = cgutils.get_or_insert_function(builder.module, convention.get_function_type(result, wanted), symbol)
        status, value = convention.call_function(builder, function, result, wanted, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    return intrinsic(lambda typing_context, arguments: (result(arguments), generate)), compiled.signature


@register_funcify_and_cache_key(KernelOp)
def _for_numba(op: KernelOp, **_: Any) -> tuple[Any, str]:
    kernel = op.forward
    call, signature = _linked(kernel)
    arguments = (
        f"np.ascontiguousarray({name})" if axes else f"{name}.item()" for name, (_, axes) in kernel.inputs.items()
    )
    only = "[0]" if len(kernel.outputs) == 1 else ""
    source = f"def kernel({', '.join(kernel.inputs)}): return call(({', '.join(arguments)},)){only}"
    key = hashlib.sha256(f"{_name_of(kernel)} {signature}".encode() + Path(__file__).read_bytes()).hexdigest()
    return numba_njit(compile_numba_function_src(source, "kernel", {"__name__": __name__, "np": np, "call": call})), key


@cache
def _refuse_jax() -> None:
    from pytensor.link.jax.dispatch import jax_funcify

    @jax_funcify.register(KernelOp)
    def refuse(op: KernelOp, **_: Any) -> None:
        raise NotImplementedError(
            "bayes_ilite's model has Numba kernels, which JAX samplers such as numpyro and blackjax cannot run; "
            "use bayes_ilite.sample(model), or pm.sample(nuts_sampler='nutpie')"
        )


class _BeforeJax(GraphRewriter):
    """Runs only when a graph is bound for JAX, which spares everyone else from importing it."""

    def apply(self, fgraph: Any) -> None:
        _refuse_jax()


optdb.register("bayes_ilite_refuses_jax", _BeforeJax(), "jax", position=100)
