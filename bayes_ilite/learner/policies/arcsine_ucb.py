"""UCB1 on arcsin √μ, whose variance is 1 / 4N at any success rate: the greatest arcsin √μ + σ √(2 ln t).

In rates, its bonus follows each arm's own variance, as KL-UCB's does. The size of the bonus is then not confounded
with the base rate, so a fit can infer both.
"""

from typing import Any

from bayes_ilite.arrays import xp
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.beliefs.sample_means import SampleRates
from bayes_ilite.learner.parts import OVERSHOOT, Parts, Situation, Values
from bayes_ilite.learner.policies.ucb import Ucb


class ArcsineUcb(Ucb):
    name = "arcsine_ucb"
    wording = "the greatest upper confidence bound on the arcsine of a rate"
    stabilises_variance = True

    def require_company(self, parts: Parts) -> None:
        if type(parts.beliefs) is not SampleRates:
            raise UnsupportedError(
                "the policy 'arcsine_ucb' is for rewards='bernoulli', with no prior and no rate_variance; use 'ucb'"
            )

    def index(self, values: Values, mean: Any, sd: Any, pulls: Any) -> Any:
        # A quarter of a success and of a failure keep the slope finite at rates of 0 and 1.
        rate = (xp.clip(mean, 0, 1) * pulls + 0.25) / (pulls + 0.5)
        return super().index(values, xp.arcsin(xp.sqrt(rate)) + values.get(OVERSHOOT, 0.0) / 2, sd, pulls)

    def sees(self, mean: Any, sd: Any, situation: Situation) -> tuple[Any, Any]:
        pulls = xp.where(situation.pulls > 0, situation.pulls, 1.0)
        return super().sees(mean, sd, situation._replace(wander=0.5 / xp.sqrt(pulls)))
