"""Warmup: when a learner plays uniformly, so that its choices are no evidence."""

from typing import Any, NamedTuple


class Warmup(NamedTuple):
    """The first `batches` of an episode, and any in which an arm on offer has fewer than `pulls` rewards."""

    batches: int = 0
    pulls: int = 0
    delay: int = 0

    def holds(self, played: Any, rewarded: Any, offered: Any) -> Any:
        """`played` batches into an episode, with (..., arm) numbers of rewards. `offered` may be None."""
        short = rewarded < self.pulls
        return (played < self.batches) | (short if offered is None else short & offered).any(axis=-1)


NO_WARMUP = Warmup()
