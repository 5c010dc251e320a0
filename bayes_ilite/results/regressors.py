"""The posterior of what the learner made of each row's choice."""

import numpy as np
import pandas as pd

from bayes_ilite.learner.parts import DrawingPolicy
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.posterior import Believed, Posterior
from bayes_ilite.results.tables import describe_draws, joined
from bayes_ilite.simulation.player import Moment, Player
from bayes_ilite.simulation.regressors import Held, beside_input, of_chosen, require_rows

# Steps times draws for the probabilities, which may each cost a quadrature.
_BUDGET, _BUDGET_OF_QUADRATURES, _FEWEST_DRAWS = 10_000_000, 1_000_000, 200


def regressors(posterior: Posterior, prob: float, references: np.ndarray) -> pd.DataFrame:
    log, layout, members = posterior.log, posterior.log.layout, [member for member, _ in posterior.by_learner]
    require_rows(log)
    steps, size = np.arange(layout.step_starts[-1]), min(member.steps_at_once for member in [posterior, *members])
    costly = any(isinstance(member.learner.parts.policy, DrawingPolicy) for member in members)
    draws = max(_FEWEST_DRAWS, (_BUDGET_OF_QUADRATURES if costly else _BUDGET) // len(steps))
    thinned = slice(None, None, max(1, posterior.n_draws // draws))
    moments = [Player(member.learner, {}).moments(log, layout.step_rows[:-1]) for member in members]
    rewards, parts, done = log.rewards if posterior.epochs.with_rewards else None, [], 0
    with progress_bar(len(steps), "Summarising", len(steps) > 10_000) as bar:
        for believed in zip(*(member.beliefs_at(steps, size) for member in members), strict=True):
            some = steps[done : (done := done + len(believed[0].means))]
            rows = np.arange(layout.step_rows[some[0]], layout.step_rows[some[-1] + 1])
            by_member = (
                _held(member, found, moment.only((some, None)), thinned)
                for member, found, moment in zip(members, believed, moments, strict=True)
            )
            held = Held(
                *(np.concatenate(x, axis=1)[layout.step_of(rows) - some[0]] for x in zip(*by_member, strict=True))
            )
            parts.append(_described(of_chosen(log, rows, held, references[believed[0].episode], rewards), prob))
            bar.update(len(some))
    return beside_input(log, references, joined(parts))


def _held(posterior: Posterior, believed: Believed, moment: Moment, thinned: slice) -> Held:
    """By step. The probabilities are those of the `thinned` draws."""
    episode, values, pulls, sums, means = believed
    beliefs = posterior.learner.parts.beliefs
    sd = np.broadcast_to(beliefs.after(values, pulls, sums)[1] if beliefs.has_sd else np.nan, means.shape)
    shares = np.full(means[:, thinned].shape, np.nan)
    if posterior.predicts:
        player = Player(posterior.learner, posterior.values_in(episode, thinned), False, posterior.log.has_batches)
        shares[:] = player.respond(pulls[:, thinned], sums[:, thinned], moment)[0]
    return Held(means, sd, shares)


def _described(found: dict[str, np.ndarray], prob: float) -> dict[str, np.ndarray]:
    described = {name: describe_draws(draws[..., None], prob) for name, draws in found.items()}
    ends = {"": "mean", "_lower": "lower", "_upper": "upper"}
    return {name + suffix: x[key][:, 0] for name, x in described.items() for suffix, key in ends.items()}
