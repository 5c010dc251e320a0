"""What the simulator asks of a demonstrator."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np


@dataclass
class History:
    """What a demonstrator knows when it decides. Several independent runs are played at once.

    Attributes:
        pulls: (run, arm) pull counts whose rewards have arrived.
        sums: (run, arm) sums of those rewards.
        actions: (run, round) arm positions so far; −1 for a missed round. Empty when only counts are simulated.
        rewards: (run, round) the rewards of those actions.
        batch: How many batches (rounds, without batches) have been played.
        horizon: How many rounds there will be in all.
        memory: The demonstrator's own, kept from one decision to the next and empty at the start.
        offered: (arm,) marks of the arms on offer now; None if all always are. The others must get probability 0.
    """

    pulls: np.ndarray
    sums: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    batch: int
    horizon: int
    memory: dict[str, Any] = field(default_factory=dict)
    offered: np.ndarray | None = None

    @property
    def sample_means(self) -> np.ndarray:
        """(run, arm) average rewards; 0 for an arm that has none."""
        return self.sums / np.maximum(self.pulls, 1)


class Demonstrator(Protocol):
    """Any object with this method can be simulated. A `noise_variance` attribute sets the rewards' (else 1)."""

    def decide(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        """The (run, arm) action probabilities, and the (run, arm) internal means behind them."""
