"""What the learner itself would have reported: its probability that each arm is best, and the arms' lift."""

import numpy as np

from bayes_ilite.errors import InputError
from bayes_ilite.learner.offers import FAR, among_offered, if_offered
from bayes_ilite.learner.parts import Accuracy, chosen_by
from bayes_ilite.learner.policies.thompson import Thompson
from bayes_ilite.progress import progress_bar
from bayes_ilite.results.posterior import Believed, Posterior
from bayes_ilite.results.tables import describe_draws, joined, left_empty

# Steps times draws, since each costs a quadrature.
_BUDGET, _FEWEST_DRAWS = 500_000, 100


def has_own_view(posterior: Posterior) -> bool:
    return all(member.learner.parts.beliefs.has_sd for member, _ in posterior.by_learner)


def own_probabilities(
    posterior: Posterior, steps: np.ndarray, prob: float, untold: np.ndarray
) -> dict[str, np.ndarray]:
    """Described by (step, arm): the chance, by the learner's beliefs, that the arm is the best of those on offer."""
    if not has_own_view(posterior):
        raise InputError(
            "a learner with a learning_rate has no sd, and so no probability of its own; use believed_best"
        )
    correlated = any(not member.learner.parts.beliefs.has_normal_form for member, _ in posterior.by_learner)
    members = posterior.thinned(_FEWEST_DRAWS if correlated else max(_FEWEST_DRAWS, _BUDGET // len(steps)))
    size, parts = min(member.steps_at_once for member in members), []
    with progress_bar(len(steps), "Summarising", len(steps) * _FEWEST_DRAWS > _BUDGET) as bar:
        for believed in zip(*(member.beliefs_at(steps, size) for member in members), strict=True):
            parts.append(describe_draws(np.concatenate([*map(_chances, members, believed)], axis=1), prob))
            bar.update(len(believed[0].means))
    return left_empty(joined(parts), posterior.log, steps, untold)


def _chances(posterior: Posterior, believed: Believed) -> np.ndarray:
    beliefs, (_, values, pulls, sums, means) = posterior.learner.parts.beliefs, believed
    if not beliefs.has_normal_form:
        by_step = []
        for step, (known, rewards) in enumerate(zip(pulls, sums, strict=True)):
            lift = np.broadcast_to(if_offered(values, 0.0, -FAR), means.shape)[step]
            by_step.append(beliefs.chance_greatest(values, known, rewards, lift, np.ones(rewards.shape)))
        return np.exp(among_offered(values, np.log(np.array(by_step) + 1e-300)))
    mean, sd = beliefs.as_normals(values, pulls, sums)
    mean = mean if posterior.exact_means is None else means
    return np.exp(chosen_by(Thompson(), values, mean, beliefs.standard_error(values, sd), Accuracy(False)))


def lifts(posterior: Posterior, steps: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """For success rates, described by (step, arm): the arm's over the reference's, less 1."""
    found = []
    for episode, means in posterior.means(steps):
        base = means[..., [posterior.references[episode]]]
        found.append(describe_draws((means - base) / np.maximum(base, 1e-12), prob))
    return joined(found)
