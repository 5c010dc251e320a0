"""q = max(floor, c·p): arms below the floor get exactly it, and the others shrink in proportion."""

import math
from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.fields import SHARE, Number
from bayes_ilite.learner.offers import if_offered
from bayes_ilite.learner.parts import Adjustment, Values


class Floor(Adjustment):
    fields = (Number("floor", 0.0, "the least share of any arm (default 0)", SHARE, moves_beliefs=False),)
    order = 40
    wording = "No arm gets a share below {floor}."
    hides_tiny = True
    target_accept = 0.96

    def after(self, values: Values, log_p: Any) -> Any:
        from bayes_ilite.learner.kernels.water_filling import held_at_floor

        floor, p = values["floor"], xp.exp(log_p)
        ratio = if_offered(values, p / floor, -1.0)
        held = (
            held_at_floor(ratio)[0]
            if p.ndim == 2
            else held_at_floor(ratio.reshape(-1, p.shape[-1]))[0].reshape(p.shape)
        )
        c = (1 - floor * held.sum(axis=-1, keepdims=True)) / xp.where(held, 0.0, p).sum(axis=-1, keepdims=True)
        return xp.where(held, xp.log(floor), xp.log(c) + log_p)

    def undo(self, values: Values, shares: Any) -> Any:
        """A row with an arm at the floor has lost its scale."""
        held = if_offered(values, shares <= values["floor"] * (1 + 1e-9), False)
        return xp.where(held.any(axis=-1, keepdims=True), math.nan, shares)

    def require_room(self, values: Values, arms: int) -> None:
        if (floor := values["floor"].max()) * arms >= 1:
            raise InputError(f"a floor of {floor:g} for each of {arms} arms leaves nothing to allocate; lower it")
