"""The model's two kinds of random variable: whitened standard normals, and the observed choices.

PyMC lets a density or a transform read only its variable's inputs. So each formula is a named tuple,
whose entries become the inputs and are put back together when PyMC asks.
"""

import math
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.graph import Apply, Variable

from bayes_ilite.arrays import is_symbolic
from bayes_ilite.compiled.graph_data import GraphData
from bayes_ilite.errors import InputError
from bayes_ilite.model.evidence import Evidence
from bayes_ilite.model.updates import LeaderLikelihood, Updates


def in_graph(value: Any) -> Any:
    """A formula with its arrays as data."""
    if isinstance(value, tuple):
        return type(value)(*map(in_graph, value))
    return value if value is None or is_symbolic(value) else GraphData.of(value)


def _entries(formula: Any) -> list[Any]:
    if isinstance(formula, tuple):
        return [entry for member in formula for entry in _entries(member)]
    return [] if formula is None else [formula]


def _outline(formula: Any) -> Any:
    return (type(formula), *map(_outline, formula)) if isinstance(formula, tuple) else formula is not None


def _filled(outline: Any, entries: Iterator[Any]) -> Any:
    if isinstance(outline, tuple):
        return outline[0](*(_filled(member, entries) for member in outline[1:]))
    return next(entries) if outline else None


@dataclass(frozen=True)
class Whitening(Transform):
    """From the sampler's position to the variable, by a formula's `place`, `locate` and `log_jacobian`."""

    outline: Any
    name = "white"

    def backward(self, value: Any, *inputs: Any) -> Any:
        return _filled(self.outline, iter(inputs[2:])).place(value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return _filled(self.outline, iter(inputs[2:])).locate(value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return _filled(self.outline, iter(inputs[2:])).log_jacobian(value)


class WhitenedNormalRV(SymbolicRandomVariable):
    """Its inputs are a generator, its shape, and the entries of its whitening."""

    name = "whitened_normal"
    _print_name = ("WhitenedNormal", "\\operatorname{WhitenedNormal}")
    outline: Any

    def update(self, node: Apply) -> dict[Variable, Variable]:
        """PyMC asks this of each variable that it is about to draw afresh.

        Its posterior predictive draws from the prior whatever the trace lacks, and has no hook for refusing that.
        """
        if any(frame.f_code.co_name == "sample_posterior_predictive" for frame, _ in traceback.walk_stack(None)):
            raise InputError(
                "these predictions would come from the prior, since the draws lack the hidden rewards or the Unknowns' "
                "standard normals; pass fit.to_idata() in place of fit.idata"
            )
        return super().update(node)


@_logprob.register(WhitenedNormalRV)
def _standard_normal_logp(op: WhitenedNormalRV, values: Any, *inputs: Any, **_: Any) -> Any:
    return -0.5 * (values[0] ** 2 + math.log(2 * math.pi))


@_support_point.register(WhitenedNormalRV)
def _laplace_mode(op: WhitenedNormalRV, rv: Any, *inputs: Any) -> Any:
    return Whitening(op.outline).backward(pt.zeros(tuple(inputs[1])), *inputs)


class ChoicesRV(SymbolicRandomVariable):
    """Its inputs are a generator, the (epoch, arm) ln q, each epoch's total in units of `unit`, and its Likelihood."""

    name = "choices"
    _print_name = ("Choices", "\\operatorname{Choices}")
    outline: Any


@_logprob.register(ChoicesRV)
def _choices_logp(
    op: ChoicesRV, values: Any, rng: Any, log_q: Any, sizes: Any, unit: Any, *entries: Any, **_: Any
) -> Any:
    return _filled(op.outline, iter(entries)).by_row(values[0], log_q)


# Each of these gives the generator's next state, and the draw.


def _draw_normals(rng: Any, shape: Any, *_: Any) -> Any:
    return pt.random.basic.normal.make_node(rng, tuple(shape), 0.0, 1.0).outputs


def _draw_counts(rng: Any, log_q: Any, sizes: Any, *_: Any) -> Any:
    return pt.random.basic.multinomial.make_node(rng, None, sizes, pt.special.softmax(log_q, axis=-1)).outputs


def _draw_rounded(rng: Any, log_q: Any, sizes: Any, unit: Any, *_: Any) -> Any:
    """Rounding the running totals keeps each row's sum, and leaves every entry within one unit of its share."""
    rng, start = pt.random.basic.uniform.make_node(rng, (log_q.shape[0], 1), 0.0, 1.0).outputs
    running = pt.special.softmax(log_q, axis=-1).cumsum(axis=-1) * sizes[:, None]
    totals = pt.minimum(pt.floor(running + start), sizes[:, None])
    return rng, (unit * pt.concatenate([totals[:, :1], totals[:, 1:] - totals[:, :-1]], axis=-1)).astype(unit.dtype)


@cache
def _operation(kind: Any, draw: Callable[..., Any], outline: Any, types: tuple[Any, ...], ndim_supp: int) -> Any:
    """One for all models of a structure, by which `sample` knows that it has compiled them."""
    inputs = [given() for given in types]
    op = kind(inputs=inputs, outputs=list(draw(*inputs)), ndim_supp=ndim_supp)
    op.outline = outline
    return op


def _variable(kind: Any, draw: Callable[..., Any], first: list[Any], formula: Any, ndim_supp: int) -> Any:
    inputs = [pytensor.shared(np.random.default_rng()), *first, *_entries(in_graph(formula))]
    op = _operation(kind, draw, _outline(formula), tuple(given.type for given in inputs), ndim_supp)
    return op.make_node(*inputs).outputs[1]


def whitened_normal(name: str, dims: tuple[str, ...], whitening: Any) -> Any:
    """Standard normals, added to the enclosing model."""
    model = pm.modelcontext(None)
    shape = GraphData(pt.TensorType("int64", (len(dims),)), np.array([len(model.coords[dim]) for dim in dims]))
    rv = _variable(WhitenedNormalRV, _draw_normals, [shape], whitening, 0)
    return model.register_rv(rv, name, dims=dims, default_transform=Whitening(_outline(whitening)))


def observed_choices(evidence: Evidence, log_q: Any) -> Any:
    """`actions` if the log has counts of choices or of draws, and `shares` if it has their probabilities."""
    observed = evidence.observed
    counted = observed.dtype.kind == "i"
    unit = np.int64(1) if counted else evidence.unit or 1e-12
    sizes = observed.sum(axis=1) if counted else np.full(len(observed), round(1 / unit))
    draw = _draw_rounded if evidence.kind in ("rounded", "exact") else _draw_counts
    rv = _variable(ChoicesRV, draw, [log_q, in_graph(sizes), in_graph(unit)], evidence.likelihood, 1)
    name = "actions" if counted else "shares"
    return pm.modelcontext(None).register_rv(rv, name, observed=in_graph(observed), dims=("epoch", "arm"))


def observed_updates(updates: Updates, likelihood: LeaderLikelihood, log_q: Any) -> Any:
    """`actions`, with a row an update."""
    model, first = pm.modelcontext(None), [log_q[in_graph(updates.epoch)], updates.counts.sum(axis=1), np.int64(1)]
    model.add_coord("update", np.arange(len(updates.counts)))
    rv = _variable(ChoicesRV, _draw_counts, list(map(in_graph, first)), likelihood, 1)
    return model.register_rv(rv, "actions", observed=in_graph(updates.counts), dims=("update", "arm"))
