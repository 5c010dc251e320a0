"""Chains side by side, and what they keep."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.inference.binding import Density
from bayes_ilite.inference.nuts import Draw, Statistics, Walker
from bayes_ilite.inference.walnuts import walk_with_halvings
from bayes_ilite.inference.warm_up import warm_up
from bayes_ilite.model.precondition import one_blas_thread
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.arviz_compat import arviz

# nutpie 0.16.8 keeps every position and gradient of a run, though it is told not to.
_VALUES_A_RUN = 1_500_000
_START_WITHIN = 3.0
# In log density, for each coordinate. A start costs a standard normal 1.5 of this, and a typical draw 0.5.
_DEEPEST_START = 10.0


class Target(NamedTuple):
    """`make_density()` makes a Density, whose other outputs are kept in these `dtypes`.

    Chains start around `centre`, further apart than a whitened posterior is wide, so that R-hat can show a stuck one.
    """

    make_density: Callable[[], Density]
    dtypes: Sequence[Any]
    centre: np.ndarray

    def start(self, seed: int) -> np.ndarray:
        """Nearer if need be. Where the whitening has broken down, a chain would never find its way back."""
        move = np.random.default_rng(seed).uniform(-_START_WITHIN, _START_WITHIN, len(self.centre))
        density = self.make_density()
        lowest = density(self.centre, 1.0)[0] - _DEEPEST_START * len(move)
        starts = (self.centre + share * move for share in 0.8 ** np.arange(14))
        return next((start for start in starts if density(start, 1.0)[0] >= lowest), self.centre + move)


class Plan(NamedTuple):
    """`draws` are kept from each chain, one in every `thin`. With `halves_steps` the sampler is walnuts.py's."""

    chains: int
    draws: int
    tune: int
    target_accept: float
    thin: int = 1
    halves_steps: bool = False


class Chains:
    """`kept` holds the target's other outputs, each starting (chain, draw). Only the seed decides them."""

    def __init__(
        self, target: Target, plan: Plan, seed: int, cores: int, progress: bool, label: str = "Sampling"
    ) -> None:
        self.plan, self.cores, self.progress, shape = plan, cores, progress, (plan.chains, plan.draws)
        forms = zip(_trial(target), target.dtypes, strict=True)
        self.kept = [np.empty((*shape, *np.shape(one)), dtype) for one, dtype in forms]
        seeds = np.random.SeedSequence(seed).spawn(plan.chains)
        self._chains = [_Chain(target, [array[k] for array in self.kept], seeds[k]) for k in range(plan.chains)]
        self._run(label)

    def lengthen(self, times: int, label: str = "Sampling") -> None:
        """Go on until the chains are so many times as long, and keep as many draws as before, in the same arrays."""
        self.plan = self.plan._replace(thin=times * self.plan.thin)
        for chain in self._chains:
            for array in chain.kept:
                array[: len(array[::times])] = array[::times]
        self._run(label)

    @property
    def statistics(self) -> Statistics:
        """By (chain, draw). A draw has diverged if any of those that it stands for has."""
        found: dict[str, Any] = {}
        for name in self._chains[0].runs[0]:
            values = np.array([np.concatenate([run[name] for run in chain.runs]) for chain in self._chains])
            values = values.reshape(self.plan.chains, self.plan.draws, -1)
            found[name] = values.any(axis=2) if values.dtype == bool else values[..., 0].copy()
        return found

    def _run(self, label: str) -> None:
        plan, walkers = self.plan, [chain.walker for chain in self._chains]
        before = sum(walker.done for walker in walkers)
        total = sum(chain.end(plan) for chain in self._chains) - before
        # Imports come before the bar starts its clock. nutpie would import ArviZ less quietly.
        arviz()
        with (
            one_blas_thread(),
            progress_bar(total, label, self.progress) as bar,
            ThreadPoolExecutor(self.cores) as pool,
        ):
            try:
                running = {pool.submit(chain.run, plan) for chain in self._chains}
                while running:
                    finished, running = wait(running, 0.2, FIRST_EXCEPTION)
                    for run in finished:
                        run.result()
                    bar.update(min(sum(walker.done for walker in walkers) - before, total) - bar.n)
            except BaseException:
                for walker in walkers:
                    walker.error = walker.error or CancelledError()
                raise


class _Chain:
    def __init__(self, target: Target, kept: list[np.ndarray], seed: np.random.SeedSequence) -> None:
        self.start, self.kept, self.runs = target.start, kept, list[Statistics]()
        self.walker, self.warm = Walker(target.make_density(), target.centre, seed), 0

    def end(self, plan: Plan) -> int:
        """How many draws it will have made, with its `warm` ones."""
        return (self.warm or plan.tune) + plan.draws * plan.thin

    def run(self, plan: Plan) -> None:
        """What is left of the plan."""
        if not self.runs:
            self.stride = warm_up(self.walker, self.start, plan.tune, plan.target_accept)
            self.warm = self.walker.done

        def keep(draw: Draw) -> None:
            place, skipped = divmod(draw.number - self.warm, plan.thin)
            if not skipped:
                for array, value in zip(self.kept, draw.kept, strict=True):
                    array[place] = value

        while left := self.end(plan) - self.walker.done:
            at_once = max(10, _VALUES_A_RUN // len(self.stride.scale))
            walk = walk_with_halvings if plan.halves_steps else Walker.walk
            self.runs.append(walk(self.walker, self.stride, min(left, at_once), keep))
            if left > at_once and platform.libc_ver()[0] == "glibc":
                # Each run has a new thread, and glibc would hold on to what each of those had used.
                ctypes.CDLL(None).malloc_trim(0)


def _trial(target: Target) -> Sequence[np.ndarray]:
    for seed in range(100):
        density, gradient, kept = target.make_density()(target.start(seed), 1.0)
        if np.isfinite(density) and np.isfinite(gradient).all():
            return kept
    raise InputError("the model's log density is not finite at any starting point; model.debug() shows which term")
