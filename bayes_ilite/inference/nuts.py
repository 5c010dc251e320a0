"""nutpie's NUTS on a compiled log density. It knows no model."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.inference.binding import Density
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.arviz_compat import arviz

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


class Target(NamedTuple):
    """`make_density()` makes a Density, whose other outputs are kept in these `dtypes`.

    Chains start within 1 of `centre`.
    """

    make_density: Callable[[], Density]
    dtypes: Sequence[Any]
    centre: np.ndarray

    def start(self, seed: int) -> np.ndarray:
        return self.centre + np.random.default_rng(seed).uniform(-1, 1, len(self.centre))


class Plan(NamedTuple):
    """`draws` are kept from each chain, one in every `thin`. A `step_size` overrides `target_accept`."""

    chains: int
    draws: int
    tune: int
    target_accept: float
    thin: int = 1
    step_size: float | None = None

    @property
    def steps(self) -> int:
        return self.tune + self.draws * self.thin


def run_chains(
    target: Target, plan: Plan, seed: int, cores: int, progress: bool
) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """The kept arrays and the sampler's statistics, each starting (chain, draw). Only the seed decides them."""
    shape = (plan.chains, plan.draws)
    kept = [np.empty((*shape, *np.shape(one)), dtype) for one, dtype in zip(_trial(target), target.dtypes, strict=True)]
    chains = [_Chain(target, plan, [array[chain] for array in kept]) for chain in range(plan.chains)]
    seeds, statistics = np.random.SeedSequence(seed).generate_state(plan.chains).tolist(), []
    # Imports come before the bar starts its clock. nutpie would import ArviZ less quietly.
    arviz()
    with progress_bar(plan.chains * plan.steps, "Sampling", progress) as bar:
        try:
            for place, chain in enumerate(chains):
                for waiting in range(place, min(place + cores, plan.chains)):
                    chains[waiting].start(seeds[waiting])
                while (found := chain.finish()) is None:
                    bar.update(sum(other.done for other in chains) - bar.n)
                statistics.append(found)
        finally:
            for chain in chains:
                chain.cancel()
    return kept, {name: np.stack([found[name] for found in statistics]) for name in statistics[0]}


class _Chain:
    """A sampler of its own, since nutpie does not tell a callback which chain it serves."""

    def __init__(self, target: Target, plan: Plan, kept: list[np.ndarray]) -> None:
        self.target, self.plan, self.kept, self.density = target, plan, kept, target.make_density()
        self.done, self.sampler = 0, cast(Any, None)

    def start(self, seed: int) -> None:
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        if self.sampler is not None:
            return
        plan, density, centre = self.plan, self.density, self.target.centre

        def log_density(position: np.ndarray) -> Any:
            return density(position, False)[:2]

        compiled = from_pyfunc(
            len(centre),
            lambda: log_density,
            lambda *_: self.record,
            [],
            [],
            [],
            make_initial_point_fn=self.target.start,
        )
        settings = {"draws": plan.draws * plan.thin, "tune": plan.tune, "target_accept": plan.target_accept}
        fixed = {} if plan.step_size is None else {"step_size_adapt_method": str(plan.step_size)}
        quiet = {"progress_bar": False, "blocking": False, "return_raw_trace": True}
        self.sampler = nutpie.sample(compiled, seed=seed, chains=1, cores=1, **settings, **fixed, **quiet)

    def record(self, position: np.ndarray) -> dict[str, np.ndarray]:
        """nutpie is given nothing to keep: its trace holds the warm-up too, all in double precision."""
        draw, skipped = divmod(self.done - self.plan.tune, self.plan.thin)
        # nutpie's thread would get a new Python thread state for every call, which costs as much as a gradient
        # and holds up the other chains. An extra claim on the state keeps it until the last draw.
        if self.done == 0:
            self.claim = ctypes.pythonapi.PyGILState_Ensure()
        self.done += 1
        if self.done == self.plan.steps:
            ctypes.pythonapi.PyGILState_Release(self.claim)
        if draw >= 0 and not skipped:
            for array, value in zip(self.kept, self.density(position, True)[2], strict=True):
                array[draw] = value
        return {}

    def finish(self) -> dict[str, np.ndarray] | None:
        """The statistics, or None if the chain is still running after a short wait."""
        try:
            table = self.sampler.wait(timeout=0.2).get_arrow_trace()[1][0]
        except TimeoutError:
            return None
        plan, self.sampler = self.plan, None
        if self.done != plan.steps:
            raise RuntimeError("nutpie did not report each draw exactly once; this version of it is not supported")
        found = {
            name: table.column(theirs).to_numpy()[plan.tune :].reshape(-1, plan.thin)
            for theirs, name in _STATISTICS.items()
        }
        return {
            name: values.any(axis=1) if values.dtype == bool else values[:, 0].copy() for name, values in found.items()
        }

    def cancel(self) -> None:
        if self.sampler is not None:
            with suppress(Exception):
                self.sampler.cancel()
        self.sampler = None


def _trial(target: Target) -> list[np.ndarray]:
    for seed in range(100):
        density, gradient, kept = target.make_density()(target.start(seed), True)
        if np.isfinite(density) and np.isfinite(gradient).all():
            return kept
    raise InputError("the model's log density is not finite at any starting point; model.debug() shows which term")
