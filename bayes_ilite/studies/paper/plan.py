"""The paper's bandits, and how much of them to simulate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ilite.simulation.run import Run
from bayes_ilite.simulation.simulate import simulate_runs

MEANS = {2: (0.5, 1.0), 4: (0.0, 1 / 3, 2 / 3, 1.0), 8: tuple(1 - 0.1 * a for a in range(8))}
MAIN_ARMS = 4
LINKS = {"phi": "Φ", "psi": "Ψ"}
# The threshold γ wherever the paper does not vary it or name another.
THRESHOLD = 0.2
THRESHOLDS = np.linspace(0.05, 0.5, 10)


@dataclass(frozen=True)
class Plan:
    """`short` and `long` are the two horizons."""

    trajectories: int
    short: int
    long: int
    seed: int = 0
    gumbel_constant: float = 1.0

    @property
    def least(self) -> float:
        """The trajectories that a point needs, where there is such a rule: ten of the paper's hundred."""
        return self.trajectories / 10

    def runs(self, player: Any, arms: int, rounds: int) -> list[Run]:
        return simulate_runs(player, MEANS[arms], rounds, self.trajectories, seed=self.seed)

    def batched_runs(self, player: Any, arms: int, size: int) -> list[Run]:
        return simulate_runs(
            player, MEANS[arms], self.long, self.trajectories, batch_size=size, counts=True, seed=self.seed + size
        )


FULL, QUICK = Plan(100, 2_000, 20_000), Plan(6, 200, 4_000)
