"""Fading: how a learner's earlier pulls and rewards lose weight."""

from typing import Any, NamedTuple

from bayes_ilite.arrays import xp

# The log of a weight that is as good as none, and does not underflow.
_FAINT = -200.0


class Fading(NamedTuple):
    """The log of the weight that an arm's past keeps at each update, and at each pull of that arm; None for all.

    What the past loses at a pull goes to the new reward, and the pulls of one batch share that evenly.
    """

    an_update: Any = None
    a_pull: Any = None

    def after(self, updates: Any) -> Any:
        return 1.0 if self.an_update is None else xp.exp(xp.maximum(updates * self.an_update, _FAINT))

    def weights(self, updates: Any, pulls: Any) -> tuple[Any, Any]:
        """Of an arm's past, and of each new reward, when so many pulls arrive so many updates after the last."""
        if self.a_pull is None:
            return self.after(updates), 1.0
        stays = xp.exp(pulls * self.a_pull)
        return self.after(updates) * stays, (1 - stays) / xp.maximum(pulls, 1)
