"""Running nutpie's NUTS on the compiled Target, with no Python in the loop."""

import dataclasses
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np

from bayes_ilite.bayes.arviz_compat import arviz
from bayes_ilite.bayes.density import add_up
from bayes_ilite.bayes.packing import pack, unpacker
from bayes_ilite.bayes.problem import Problem
from bayes_ilite.bayes.target import Buffers, Target, evaluate, locate, make_buffers
from bayes_ilite.compiled import OPTIONS, Cube, Indices, Matrix
from bayes_ilite.progress import progress_bar

# nutpie's names, and ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "step_size": "step_size",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "mean_tree_accept": "acceptance_rate",
    "maxdepth_reached": "reached_max_treedepth",
}
_RECOVERABLE = 1


class Draws(NamedTuple):
    """Each array starts (chain, draw)."""

    coordinates: np.ndarray
    values: np.ndarray
    latent: np.ndarray
    statistics: dict[str, np.ndarray]


class _Chain(NamedTuple):
    """`next_draw` counts up from minus the number of warm-up draws, which are not kept."""

    target: Target
    buffers: Buffers
    next_draw: Indices
    thin: int
    coordinates: Matrix
    values: Cube
    latent: Annotated[np.ndarray, numba.float32[:, ::1]]


_unpack = unpacker(_Chain)


def _log_posterior(size: int, position: Any, gradient: Any, density: Any, address: Any) -> int:
    chain = _unpack(address)
    density[0] = evaluate(chain.target, numba.carray(position, size), chain.buffers, numba.carray(gradient, size))
    return _RECOVERABLE if np.isnan(density[0]) else 0


def _record(size: int, _: int, position: Any, out: Any, address: Any) -> int:
    """Keeping the draws here, in single precision, takes a fraction of the memory of nutpie's own trace."""
    chain = _unpack(address)
    (draw, skipped), buffers = divmod(chain.next_draw[0], chain.thin), chain.buffers
    chain.next_draw[0] += 1
    out[0] = draw
    if skipped == 0 and 0 <= draw < len(chain.latent):
        locate(chain.target, numba.carray(position, size), buffers)
        add_up(chain.target.model.paths, buffers.x, buffers.work.state, buffers.d_x)
        for slot in range(len(buffers.x)):
            chain.latent[draw, slot] = buffers.d_x[slot]
        for i in range(len(buffers.coordinates)):
            chain.coordinates[draw, i] = buffers.coordinates[i]
        for s in range(len(buffers.values)):
            for p in range(buffers.values.shape[1]):
                chain.values[draw, s, p] = buffers.values[s, p]
    return 0


@cache
def _callbacks() -> tuple[Any, Any]:
    size, doubles, address = numba.uint64, numba.types.CPointer(numba.float64), numba.types.voidptr
    return (
        numba.cfunc(numba.int64(size, doubles, doubles, doubles, address), **OPTIONS)(_log_posterior),
        numba.cfunc(numba.int64(size, size, doubles, doubles, address), **OPTIONS)(_record),
    )


def _start(chain: _Chain, seed: int, tune: int, target_accept: float) -> Any:
    import nutpie
    from nutpie.compile_pymc import CompiledPyMCModel

    size = len(chain.target.centre) + len(chain.target.frame.mode)
    log_posterior, record = _callbacks()
    fields: dict[str, Any] = dict.fromkeys(field.name for field in dataclasses.fields(CompiledPyMCModel))
    fields.update(
        compiled_logp_func=log_posterior,
        compiled_expand_func=record,
        initial_point_func=lambda start_seed: np.random.default_rng(start_seed).uniform(-1, 1, size),
        user_data=pack(chain),
        shared_data={"kept alive": chain},
        n_expanded=1,
        shape_info=(["position"], None, [(1,)]),
        _n_dim=size,
    )
    settings = {
        "draws": len(chain.latent) * chain.thin,
        "tune": tune,
        "chains": 1,
        "cores": 1,
        "target_accept": target_accept,
    }
    quiet = {"progress_bar": False, "blocking": False, "return_raw_trace": True}
    return nutpie.sample(CompiledPyMCModel(**fields), seed=seed, **settings, **quiet)


def _finish(sampler: Any, chains: list[_Chain], tune: int, bar: Any) -> dict[str, np.ndarray]:
    trace = None
    while trace is None:
        with suppress(TimeoutError):
            trace = sampler.wait(timeout=0.2)
        bar.update(sum(int(chain.next_draw[0]) + tune for chain in chains) - bar.n)
    table = trace.get_arrow_trace()[1][0]
    found = {
        name: table.column(theirs).to_numpy()[tune:].reshape(-1, chains[0].thin) for theirs, name in _STATISTICS.items()
    }
    return {name: values.any(axis=1) if values.dtype == bool else values[:, 0].copy() for name, values in found.items()}


def sample(
    problem: Problem,
    target: Target,
    seeds: np.ndarray,
    draws: int,
    tune: int,
    target_accept: float,
    cores: int,
    progress: bool,
    thin: int = 1,
) -> Draws:
    """A chain for each seed, `cores` of them at a time. Each has its own memory, so only its seed decides its draws."""
    # An error of 1e-5 in an epoch's log-likelihood is far below anything that the draws could show.
    tolerance = min(2e-4, float(np.sqrt(1e-5 / problem.evidence.counts.sum(axis=1).max())))
    target = target._replace(model=target.model._replace(rule=target.model.rule._replace(tolerance=tolerance)))
    hierarchy, shape = target.hierarchy, (len(seeds), draws)
    coordinates = np.zeros((*shape, len(target.centre)))
    values = np.zeros((*shape, hierarchy.subjects, len(hierarchy.median)))
    latent = np.zeros((*shape, problem.n_slots), dtype=np.float32)
    chains = [
        _Chain(target, make_buffers(problem), np.array([-tune]), thin, coordinates[c], values[c], latent[c])
        for c in range(len(seeds))
    ]
    # Compiling and importing come before the bar starts its clock. nutpie would import ArviZ less quietly.
    _callbacks()
    arviz()
    running: list[Any] = []
    statistics = []
    with progress_bar(len(seeds) * (tune + draws * thin), "Sampling", progress) as bar:
        try:
            for chain, seed in zip(chains, seeds, strict=True):
                if len(running) == cores:
                    statistics.append(_finish(running[0], chains, tune, bar))
                    del running[0]
                running.append(_start(chain, int(seed), tune, target_accept))
            while running:
                statistics.append(_finish(running[0], chains, tune, bar))
                del running[0]
        finally:
            for sampler in running:
                with suppress(Exception):
                    sampler.cancel()
    if any(chain.next_draw[0] != draws * thin for chain in chains):
        raise RuntimeError("nutpie did not report each draw exactly once; this version of it is not supported")
    return Draws(coordinates, values, latent, {name: np.stack([s[name] for s in statistics]) for name in statistics[0]})
