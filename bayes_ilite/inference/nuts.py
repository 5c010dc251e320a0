"""nutpie's NUTS on a compiled log density. It knows no model."""

import ctypes
import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.inference.binding import Density, Evaluation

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
# A draw is one of its path's points. After a longer path than this, evaluating it again hardly counts.
_REMEMBERED = 16

Statistics = dict[str, np.ndarray]


class Draw(NamedTuple):
    """`number` counts from the chain's start. `force` is `steepening` times the gradient."""

    number: int
    position: np.ndarray
    force: np.ndarray
    steepening: float
    kept: Sequence[np.ndarray]


Taker = Callable[[Draw], None]


class Stride(NamedTuple):
    """A fixed leapfrog `step`, in units of each coordinate's `scale`."""

    step: float
    scale: np.ndarray

    @property
    def steepening(self) -> float:
        """Leapfrog keeps a standard normal's energy exactly if its force is this many times the gradient.

        So the step is limited only by the posterior's departure from a normal, and not by its dimension. NUTS stays
        exact under any force, since it weighs a path's points by their true density.
        """
        return 2 / (1 + math.sqrt(1 - self.step**2))


class Walker:
    """One chain, as a series of nutpie's runs that each go on from the last draw. Give it an `error` to stop it."""

    def __init__(self, density: Density, centre: np.ndarray, seed: np.random.SeedSequence) -> None:
        self.density, self.position, self.rng, self.done = density, centre, np.random.default_rng(seed), 0
        self.error: BaseException | None = None

    def adapt(
        self, start: Callable[[int], np.ndarray], draws: int, accept: float, depth: int, take: Taker
    ) -> Statistics:
        """nutpie's own warm-up, from the first finite point that `start` makes of a seed."""
        run = _Run(self, draws, 1.0, np.ones(len(self.position)), take)
        return run.statistics(start, tune=draws, target_accept=accept, maxdepth=depth)

    def walk(self, stride: Stride, draws: int, take: Taker) -> Statistics:
        """nutpie insists on one draw of warm-up, but adapts nothing in it."""
        run, start = _Run(self, draws, stride.steepening, stride.scale**-2, take), self.position
        return run.statistics(lambda _: start, tune=1, step_size_adapt_method=str(stride.step), step_size_jitter=0.0)


class _Run:
    """What nutpie calls back. It is given nothing to keep, since its trace is all in double precision."""

    def __init__(self, walker: Walker, draws: int, steepening: float, mass: np.ndarray, take: Taker) -> None:
        self.walker, self.draws, self.steepening, self.mass, self.take = walker, draws, steepening, mass, take
        self.done, self.recent = 0, deque[tuple[np.ndarray, Evaluation]](maxlen=_REMEMBERED)

    def statistics(self, start: Callable[[int], np.ndarray], tune: int, **settings: Any) -> Statistics:
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        walker, trace = self.walker, None
        model = from_pyfunc(
            len(self.mass), lambda: self._log_density, lambda *_: self._record, [], [], [], make_initial_point_fn=start
        )
        settings |= {"tune": tune, "draws": self.draws - tune, "seed": int(walker.rng.integers(2**32))}
        sampler = nutpie.sample(
            model, chains=1, cores=1, progress_bar=False, blocking=False, return_raw_trace=True, **settings
        )
        while trace is None and walker.error is None:
            with suppress(TimeoutError):
                trace = sampler.wait(timeout=0.2)
        if trace is None:
            sampler.cancel()
        if walker.error is not None:
            raise walker.error
        if trace is None or self.done != self.draws:
            raise RuntimeError("nutpie did not report each draw exactly once; this version of it is not supported")
        table = trace.get_arrow_trace()[1][0]
        return {name: table.column(theirs).to_numpy() for theirs, name in _STATISTICS.items()}

    def _log_density(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        found, is_first = self._evaluated(position), not self.recent
        self.recent.appendleft((position, found))
        # nutpie takes its mass matrix from the first gradient, and from nowhere else. It then asks again.
        return found[0], self.mass if is_first else found[1]

    def _evaluated(self, position: np.ndarray) -> Evaluation:
        try:
            return self.walker.density(position, self.steepening)
        except Exception as error:
            # nutpie would turn it into a panic.
            self.walker.error = error
            return -np.inf, self.mass, ()

    def _record(self, position: np.ndarray) -> dict[str, np.ndarray]:
        # nutpie's thread would get a new Python thread state for every call, which costs as much as a gradient
        # and holds up the other chains. An extra claim on the state keeps it until the last draw.
        if self.done == 0:
            self.claim = ctypes.pythonapi.PyGILState_Ensure()
        self.done += 1
        if self.done == self.draws:
            ctypes.pythonapi.PyGILState_Release(self.claim)
        walker, wanted = self.walker, position.tobytes()
        remembered = (found for seen, found in self.recent if seen.tobytes() == wanted)
        _, force, kept = next(remembered, None) or self._evaluated(position)
        if walker.error is None:
            self.take(Draw(walker.done, position, force, self.steepening, kept))
        walker.position, walker.done = position, walker.done + 1
        return {}
