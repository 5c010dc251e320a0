"""The known rewards on their own: their marginal likelihood, and whether they suit the world that was stated."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.learner.values import left_open
from bayes_ilite.model.parameters import Parameter
from bayes_ilite.results.posterior import Posterior

_POINTS, _ROUNDS, _DEGREES = 2000, 3, 20
_VALUES_AT_ONCE = 2_000_000
# A variance this many times the stated one, or the reverse, is worth naming; and so is a mean this many sds away.
_FOLD, _FAR = 2.0, 5.0
_BY_CHANCE = 1e-4


def log_evidence_of_known(posterior: Posterior, rng: np.random.Generator) -> tuple[float, float]:
    """Over the Unknowns that they depend on, with its standard error.

    By importance sampling, from a t law that starts at the posterior and moves to its own weighted draws.
    """
    whole, told = posterior.hierarchy, posterior.told_by_rewards
    levels = {name: labels for name, labels in whole.levels.items() if name in told}
    hierarchy = Hierarchy({name: whole.priors[name] for name in told}, whole.arms, whole.subjects, levels)
    drawn = hierarchy.taken_from(whole, {name: posterior.variables[name].to_numpy() for name in whole.shapes})
    points = np.hstack([values.reshape(posterior.n_draws, -1) for values in drawn.values()])
    centre, covariance = points.mean(axis=0), np.atleast_2d(np.cov(points.T)) + 1e-10 * np.eye(points.shape[1])
    found = []
    for _ in range(_ROUNDS):
        proposal = stats.multivariate_t(centre, covariance, _DEGREES, allow_singular=True)
        points = proposal.rvs(_POINTS, rng).reshape(_POINTS, -1)
        ratio = _log_density(posterior, hierarchy, points) - proposal.logpdf(points)
        weights = softmax(ratio)
        found.append(logsumexp(ratio) - np.log(_POINTS))
        # As far as there are effective draws to fit it with.
        trust = 1 / (1 + 5 * len(centre) * weights @ weights)
        moves = points - centre
        centre = centre + trust * weights @ moves
        covariance = covariance + trust * (moves.T @ (weights[:, None] * moves) - covariance)
    # When one weight dominates, only the rounds' disagreement shows how far off they are.
    return float(found[-1]), float(max(np.sqrt(weights @ weights - 1 / _POINTS), abs(found[-1] - found[-2]) / 2))


def _log_density(posterior: Posterior, hierarchy: Hierarchy, points: np.ndarray) -> np.ndarray:
    ends = np.cumsum([np.prod(shape) for shape in hierarchy.shapes.values()])[:-1]
    total, sources = stats.norm.logpdf(points).sum(axis=1), posterior.unknown_sources
    for part in posterior.chunks(0, len(points), max(1, _VALUES_AT_ONCE // len(posterior.ledger.track))):
        pieces = zip(hierarchy.shapes.items(), np.hsplit(points[part], ends), strict=True)
        values = hierarchy.values({name: piece.reshape(-1, *shape) for (name, shape), piece in pieces})
        parameters: dict[str, Parameter] = {name: sources[name].parameter(x) for name, x in values.items()}
        total[part] += posterior.under(parameters, by_draw=True).log_known().sum(axis=-1)
    return np.nan_to_num(total, nan=-np.inf)


def out_of_scale(posterior: Posterior) -> list[str]:
    """A sentence if Gaussian rewards are plainly not of the size that the learner's numbers say."""
    if not posterior.epochs.with_rewards or posterior.learner.rewards != "gaussian":
        return []
    log, ledger, member = posterior.log, posterior.ledger, posterior.by_learner[0][0]
    # The world's wide law would take in any rewards, but the learner's prior mean is then still in doubt.
    declared = {name: x for name, x in member.parameters.items() if name not in left_open(member.learner)}
    parameters = {name: x._replace(values=np.median(x.values, axis=1)) for name, x in declared.items()}
    values, beliefs = member.values(parameters, np.arange(log.n_episodes)), member.learner.parts.beliefs
    seen = np.flatnonzero(ledger.known)
    episode, arm = np.divmod(ledger.track[seen], log.n_arms)

    def at_seen(value: np.ndarray) -> np.ndarray:
        return np.broadcast_to(value, (log.n_episodes, log.n_arms))[episode, arm]

    average, count, noise = (
        ledger.sums[seen] / ledger.known[seen],
        ledger.known[seen],
        at_seen(values["noise_variance"]),
    )
    drift, follows = at_seen(values.get("world_drift", 0.0)), np.diff(ledger.track[seen]) == 0
    due = (noise[1:] * (1 / count[1:] + 1 / count[:-1]) + drift[1:] * np.diff(ledger.batch[seen]))[follows]
    free = follows.sum() + np.maximum(ledger.rows[seen] - 1, 0).sum()
    fold = (np.sum(np.diff(average)[follows] ** 2 / due) + np.sum(ledger.scatter[seen] / noise)) / max(free, 1)
    # Neighbouring differences share a reward, so they count for fewer.
    low, high = np.divide(stats.chi2.interval(1 - _BY_CHANCE, free / 2), free / 2) if free else (0, np.inf)
    away = np.mean(average - at_seen(beliefs.origin(values)))
    age = ledger.batch[seen] - log.episode_starts[episode]
    spread = np.mean(noise * (at_seen(beliefs.world_prior(values).sd) ** 2 + 1 / count) + drift * age)
    if free and not min(low, 1 / _FOLD) < fold < max(high, _FOLD):
        return [
            f"An arm's known rewards vary {fold:.2g} times as much as noise_variance and world_drift say, so the "
            "hidden rewards and true gaps are on the wrong scale. Give noise_variance near "
            f"{fold * noise.mean():.3g} or as an Unknown, or declare the drift."
        ]
    sentence = (
        f"The known rewards average {average.mean():.3g}, far from what the learner was said to expect, so its "
        "beliefs may be wrong. Give prior_mean, or world_mean if it really expected otherwise."
    )
    return [sentence] * bool(abs(away) > _FAR * np.sqrt(spread))
