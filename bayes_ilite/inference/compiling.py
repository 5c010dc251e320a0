"""Any PyMC model's log density and gradient as one compiled function, reused by every model of the same structure.

What depends only on data is worked out once and passed in as arguments. So the compiled code holds no
number of any log, and PyTensor finds it again on disk.
"""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import compile as compile_for_pymc
from pytensor.compile import Mode, SharedVariable, get_mode
from pytensor.graph import FunctionGraph, clone_replace, rewrite_graph
from pytensor.graph.basic import Constant, clone_get_equiv
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.graph.traversal import toposort

from bayes_ilite.compiled.graph_data import GraphData
from bayes_ilite.compiled.ops import KernelOp
from bayes_ilite.inference.binding import Bindable, BindingLinker, Density

# A user's smaller constants are more likely axes and shapes, which rewrites need to see.
_LEAST_DATA = 16
# PyTensor's settings are global, and its functions keep their arguments in place.
_one_at_a_time = threading.Lock()


@dataclass(unsafe_hash=True)
class _Graph:
    """A model, and its variables to keep. Two are equal if they differ only in their data."""

    structure: tuple[Any, ...]
    model: Any = field(compare=False)
    kept: Sequence[Any] = field(compare=False)
    data: Sequence[Any] = field(compare=False)


def compile_density(model: Any, shapes: Sequence[tuple[int, ...]], kept: Sequence[Any]) -> Callable[[], Density]:
    """A maker of the model's Density, whose other outputs are the values of `kept`.

    The position is the model's value variables, which have these shapes, laid end to end.
    """
    with _one_at_a_time, pytensor.config.change_flags(cxx=""):
        graph = _describe(model, kept)
        values = [leaf.get_value() if isinstance(leaf, SharedVariable) else leaf.data for leaf in graph.data]
        prepare, function = _compile(graph)
        # The cache keeps this graph as a key, and need not keep its data.
        graph.model, graph.kept, graph.data = None, (), ()
        arguments = [np.array(value, order="C") for value in prepare(*values)]
    ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in shapes)])
    places = [np.array([start, end, *shape]) for start, end, shape in zip(ends, ends[1:], shapes, strict=False)]
    return partial(function.bind, [*places, *arguments])


def _is_data(leaf: Any) -> bool:
    large = isinstance(leaf, pt.TensorConstant) and leaf.data.size >= _LEAST_DATA
    return (
        isinstance(leaf, GraphData)
        or large
        or (isinstance(leaf, SharedVariable) and isinstance(leaf.type, pt.TensorType))
    )


def _terms(model: Any) -> list[Any]:
    return [*model.basic_RVs, *(model.rvs_to_values[rv] for rv in model.basic_RVs), *model.potentials]


def _describe(model: Any, kept: Sequence[Any]) -> _Graph:
    outputs, numbers, data = [*_terms(model), *kept], dict[Any, int](), []
    transforms = [model.rvs_to_transforms.get(rv) for rv in model.basic_RVs]
    structure = [len(model.free_RVs), len(kept), model.check_bounds, *transforms]

    def number_of(variable: Any) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            if _is_data(variable):
                data.append(variable)
            structure.append(
                variable.signature() if isinstance(variable, Constant) and not _is_data(variable) else variable.type
            )
        return numbers[variable]

    for node in toposort(outputs):
        structure.append((node.op, *map(number_of, node.inputs)))
        for output in node.outputs:
            number_of(output)
    ends = [number_of(output) for output in outputs]
    return _Graph((*structure, *ends), model, kept, data)


def _density_on(data: list[Any], graph: _Graph) -> list[Any]:
    """The log density and the kept variables, from the model's value variables and these stand-ins for its data.

    This is `model.logp()`, but that would fold the data into new constants.
    """
    model = graph.model
    memo = {variable: variable for variable in model.value_vars} | dict(zip(graph.data, data, strict=True))
    twin = clone_get_equiv([], [*_terms(model), *graph.kept], copy_inputs=False, copy_orphans=False, memo=memo)
    mappings: dict[str, Any] = {
        "rvs_to_values": {twin[rv]: twin[model.rvs_to_values[rv]] for rv in model.basic_RVs},
        "rvs_to_transforms": {twin[rv]: model.rvs_to_transforms.get(rv) for rv in model.basic_RVs},
    }
    terms = transformed_conditional_logp([twin[rv] for rv in model.basic_RVs], **mappings)
    others = replace_rvs_by_values([twin[variable] for variable in (*model.potentials, *graph.kept)], **mappings)
    potentials, kept = others[: len(model.potentials)], others[len(model.potentials) :]
    density = pt.add(*(term.sum() for term in (*terms, *potentials)), 0.0)
    return [density, *(_within(density, variable) for variable in kept)]


def _within(density: Any, variable: Any) -> Any:
    """A kernel's result as the density already has it. PyMC has rewritten that graph, so the two would not merge."""
    if variable.owner is None or not isinstance(variable.owner.op, KernelOp):
        return variable
    calls = [node for node in toposort([density]) if node.op == variable.owner.op]
    return calls[0].outputs[variable.index] if len(calls) == 1 else variable


@lru_cache(maxsize=64)
def _compile(graph: _Graph) -> tuple[Callable, Bindable]:
    """A function from the data to the arguments, and the compiled density."""
    data, free = [variable.type() for variable in graph.data], graph.model.value_vars
    merged = FunctionGraph(outputs=_density_on(data, graph), copy_inputs=False)
    MergeOptimizer().rewrite(merged)
    fixed = _last_fixed(merged, data, free)
    prepare = pytensor.function(data, fixed, mode=Mode("py", "None"), on_unused_input="ignore")

    arguments = [variable.type() for variable in fixed]
    density, *kept = clone_replace(merged.outputs, dict(zip(fixed, arguments, strict=True)))
    density, *kept = cast(Any, rewrite_graph([density, *kept], include=("canonicalize", "stabilize")))
    gradients: Any = pytensor.grad(density, free, disconnected_inputs="ignore")
    outputs = [density, pt.concatenate([gradient.ravel() for gradient in gradients]), *kept]
    # Each value variable's place: where it starts and ends in the position, then its shape.
    position, places = pt.dvector(), [pt.lvector() for _ in free]
    pieces = {
        variable: variable.type.filter_variable(
            position[place[0] : place[1]]
            .reshape([place[2 + axis] for axis in range(variable.ndim)])
            .astype(variable.dtype)
        )
        for variable, place in zip(free, places, strict=True)
    }
    outputs = clone_replace(outputs, pieces)
    # Shape inference walks through sets, so it would give another graph, and miss the cache, in another process.
    mode = Mode(BindingLinker(), get_mode("NUMBA").provided_optimizer).excluding("ShapeOpt")
    with graph.model, warnings.catch_warnings():
        # A long formula is then run as several loops.
        warnings.filterwarnings("ignore", "Loop fusion failed")
        function = compile_for_pymc([position, *places, *arguments], outputs, mode=mode, on_unused_input="ignore")
    return prepare, function.vm.jit_fn


def _last_fixed(graph: FunctionGraph, data: list[Any], free: list[Any]) -> list[Any]:
    """The tensors that depend on data and on no free variable, and that something else needs."""
    of_data = {*data, *(leaf for leaf in graph.inputs if isinstance(leaf, SharedVariable))}
    moving, found = set(free), dict[Any, None]()

    def need(variable: Any) -> None:
        if variable in of_data and variable not in moving:
            if isinstance(variable.type, pt.TensorType):
                found[variable] = None
            else:
                for given in variable.owner.inputs:
                    need(given)

    for node in toposort(graph.outputs):
        for marks in (of_data, moving):
            if marks.intersection(node.inputs):
                marks.update(node.outputs)
        if moving.intersection(node.inputs):
            for given in node.inputs:
                need(given)
    for output in graph.outputs:
        need(output)
    return list(found)
