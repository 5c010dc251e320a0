"""The numbers behind the paper's figures. Each function simulates one setting and returns a tidy table.

Every table has the columns `measure`, `series`, `x`, `mean`, `lower` and `upper`: a curve's value
over the trajectories, with its 95% confidence band.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ilite.closed_form import measures
from bayes_ilite.closed_form.ilite import ClosedForm, ilite
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.links import link
from bayes_ilite.logs.steps import spread_out
from bayes_ilite.simulation.demonstrators import BoltzmannGumbel, Maillard
from bayes_ilite.simulation.run import Run
from bayes_ilite.simulation.simulate import simulate_runs

MEANS = {2: (0.5, 1.0), 4: (0.0, 1 / 3, 2 / 3, 1.0), 8: tuple(1 - 0.1 * a for a in range(8))}
LINKS = ("phi", "psi")
DEMONSTRATORS: dict[str, Any] = {
    "Thompson": Learner("thompson"),
    "Maillard": Maillard(),
    "Boltzmann-Gumbel": BoltzmannGumbel(),
}
CONDITIONING = "c(γ−2η)·η"
_THRESHOLDS = np.linspace(0.05, 0.5, 10)
_POINTS = 120


@dataclass(frozen=True)
class Size:
    trajectories: int
    short: int
    long: int


FULL, QUICK = Size(100, 2_000, 20_000), Size(6, 200, 4_000)


class _Curves:
    """Collects one curve a trajectory for each measure and series. A NaN is a trajectory that has no value there."""

    def __init__(self, x: Iterable[float]) -> None:
        self.x = np.asarray(x)
        self.rows: dict[tuple[str, str], list[Any]] = defaultdict(list)

    def add(self, series: str, curves: dict[str, Any]) -> None:
        for measure, curve in curves.items():
            self.rows[measure, series].append(np.broadcast_to(curve, self.x.shape))

    def table(self, **keys: Any) -> pd.DataFrame:
        parts = []
        for (measure, series), rows in self.rows.items():
            values = pd.DataFrame(np.array(rows, dtype=float))
            mean, half = values.mean(), 1.96 * values.sem().fillna(0)
            curve = {
                "x": self.x,
                "mean": mean,
                "lower": mean - half,
                "upper": mean + half,
                "trajectories": values.count(),
            }
            parts.append(pd.DataFrame({**keys, "measure": measure, "series": series, **curve}))
        return pd.concat(parts, ignore_index=True)


def _over_thresholds(curves: _Curves, series: str, inversions: list[tuple[ClosedForm, Run]]) -> None:
    """Inversion on the enlarged set γ − η, with each trajectory's own η, wherever 2η < γ holds on average.

    The constant c is taken at the average η too: it has a pole at 2η = γ, so its own average is not finite.
    """
    etas = np.array([np.nanmax(measures.probability_error(result, run)) for result, run in inversions])
    for (result, run), eta in zip(inversions, etas, strict=True):
        found = np.full((5, len(_THRESHOLDS)), np.nan)
        for place, threshold in enumerate(_THRESHOLDS):
            if (margin := threshold - 2 * etas.mean()) > 1e-9 and eta < threshold - 1e-9:
                enlarged = measures.errors(result, run, threshold - eta, oracle=False)
                excess = enlarged.C - measures.errors(result, run, threshold).C
                error = enlarged.L if enlarged.C else np.nan
                found[:, place] = result.link.lipschitz(margin) * eta, error, enlarged.E, enlarged.C, excess
        names = (CONDITIONING, "L", "E", "C", "C beyond the oracle set")
        curves.add(series, dict(zip(names, found, strict=True)) | {"η": eta})


def batches(arms: int, name: str, size: Size, seed: int) -> pd.DataFrame:
    curves, learner = _Curves(_THRESHOLDS), Learner(name)
    for n in (500, 1000, 2000):
        runs = simulate_runs(
            learner, MEANS[arms], size.long, size.trajectories, batch_size=n, counts=True, seed=seed + n
        )
        _over_thresholds(curves, f"n = {n}", [(ilite(run.log, learner), run) for run in runs])
    return curves.table(link=name, arms=arms)


def draws(arms: int, name: str, size: Size, seed: int) -> pd.DataFrame:
    curves, learner = _Curves(_THRESHOLDS), Learner(name)
    runs = simulate_runs(learner, MEANS[arms], size.short, size.trajectories, seed=seed)
    for m in (100, 200, 500):
        inversions = [
            (ilite(run.log_with(probabilities=True), learner, estimator=f"draws:{m}", seed=seed + number + 1), run)
            for number, run in enumerate(runs)
        ]
        _over_thresholds(curves, f"m = {m}", inversions)
    return curves.table(link=name, arms=arms)


def windows(arms: int, name: str, size: Size, seed: int) -> pd.DataFrame:
    steps = spread_out(size.long, 2 * _POINTS)
    steps = steps[steps >= 100]
    curves, learner = _Curves(steps + 1), Learner(name)
    for run in simulate_runs(learner, MEANS[arms], size.long, size.trajectories, seed=seed):
        for n in (20, 50, 100):
            result = ilite(run.log, learner, estimator=f"window:{n}")
            eta, running = (
                measures.probability_error(result, run),
                measures.errors(result, run, start=101).running(),
            )
            held = 2 * np.maximum.accumulate(eta[100:])[steps - 100] < 0.2
            curves.add(f"n = {n}", {"η_t": eta[steps], "2η < γ so far": held, **_running(running, steps)})
    return curves.table(link=name, arms=arms)


def _running(running: pd.DataFrame, steps: np.ndarray) -> dict[str, np.ndarray]:
    """L is averaged over the trajectories that have had a relevant round."""
    found = {name: running[name].to_numpy()[steps] for name in ("L", "C", "E")}
    return found | {"L": np.where(found["C"] > 0, found["L"], np.nan)}


def demonstrators(arms: int, size: Size, seed: int) -> pd.DataFrame:
    steps = spread_out(size.short, _POINTS)
    curves = {name: _Curves(steps + 1) for name in LINKS}
    for series, demonstrator in DEMONSTRATORS.items():
        for run in simulate_runs(demonstrator, MEANS[arms], size.short, size.trajectories, seed=seed):
            others = np.cumsum(run.log.actions != run.log.layout.references(None)[0])[steps] / (steps + 1)
            for name in LINKS:
                result = ilite(run.log_with(probabilities=True), Learner(name), threshold=0.4)
                running = _running(measures.errors(result, run).running(), steps)
                curves[name].add(series, running | {"share of other arms": others})
    return pd.concat([curves[name].table(link=name, arms=arms) for name in LINKS])


def mismatch(arms: int, size: Size, seed: int) -> pd.DataFrame:
    """From the round after each arm has been pulled once."""
    steps = spread_out(size.short - arms, _POINTS)
    curves = _Curves(steps + arms + 1)
    for series, demonstrator in DEMONSTRATORS.items():
        for run in simulate_runs(demonstrator, MEANS[arms], size.short, size.trajectories, seed=seed):
            found = {name: measures.mismatch(run, Learner(name), start=arms + 1).by_step.iloc[steps] for name in LINKS}
            policy = {f"ε_t against {name}": found[name]["epsilon"] for name in LINKS}
            curves.add(series, {"ε̃_t": found["phi"]["gap_epsilon"], **policy})
    return curves.table(link="both", arms=arms)


def amplification(name: str) -> pd.DataFrame:
    v, q = link(name), np.linspace(0.02, 0.98, 97)
    curves = _Curves(q)
    worst = np.maximum(v.inverse(q + 0.01) - v.inverse(q), v.inverse(q) - v.inverse(q - 0.01))
    curves.add(name, {"v⁻¹(q)": v.inverse(q), "slope of v⁻¹": v.amplification(q), "error in z when η = 0.01": worst})
    return curves.table(link="both", arms=0)


def prior(name: str, size: Size, seed: int) -> pd.DataFrame:
    steps = spread_out(size.short, _POINTS)
    curves = _Curves(steps + 1)
    for run in simulate_runs(Learner(name), MEANS[4], size.short, size.trajectories, seed=seed):
        for arm, mean in enumerate(MEANS[4]):
            for factor in (0.25, 0.5, 2, 4):
                assumed = Learner(name, prior_variance=np.where(np.arange(4) == arm, factor, 1.0))
                running = measures.errors(ilite(run.log_with(probabilities=True), assumed), run).running()
                curves.add(
                    f"× {factor:g}",
                    {f"L, wrong about the arm with mean {mean:.2g}": _running(running, steps)["L"]},
                )
    return curves.table(link=name, arms=4)
