"""Each arm on offer is given its share r outright, and the rest is divided as before: q = r + (1 − Σ r) p."""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import InputError
from bayes_ilite.learner.fields import SHARE, Number
from bayes_ilite.learner.offers import NEVER, if_offered
from bayes_ilite.learner.parts import Adjustment, Values

_NEGLIGIBLE = 1e-6


def _given(values: Values, like: Any) -> tuple[Any, Any]:
    """Each arm's share, and what is left to divide."""
    given = if_offered(values, values["reserved"] * xp.ones_like(like), 0.0)
    return given, 1 - given.sum(axis=-1, keepdims=True)


class Reserved(Adjustment):
    fields = (
        Number(
            "reserved",
            0.0,
            "a share given outright, per arm, such as control=0.1 for a holdout (default 0)",
            SHARE,
            per_arm=True,
            may_omit_arms=True,
            moves_beliefs=False,
        ),
    )
    order = 50
    wording = "Before the rest is divided, the share given outright is {reserved}."
    hides_tiny = True
    target_accept = 0.92

    def wants_tiny(self, values: Values, wanted: Any) -> Any:
        return wanted & (values["reserved"] < _NEGLIGIBLE)

    def after(self, values: Values, log_p: Any) -> Any:
        given, rest = _given(values, log_p)
        return xp.logaddexp(xp.where(given > 0, xp.log(given + 1e-300), NEVER), xp.log(rest) + log_p)

    def undo(self, values: Values, shares: Any) -> Any:
        given, rest = _given(values, shares)
        own = (shares - given) / rest
        # What is left of an unlikely arm after the subtraction is rounding error.
        return xp.where((own < 1e-13) & (given > 0), 0.0, xp.minimum(own, 1))

    def require_room(self, values: Values, arms: int) -> None:
        shares = xp.sort(values["reserved"], axis=-1)
        total = (shares[..., -arms:].sum(axis=-1) * (arms if shares.shape[-1] == 1 else 1)).max()
        if total >= 1:
            raise InputError(
                f"the reserved shares add up to {total:g}, which leaves nothing to allocate; "
                "for one arm's holdout, name it, as in reserved={'control': 0.1} (--reserved control=0.1)"
            )
