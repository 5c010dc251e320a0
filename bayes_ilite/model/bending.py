"""Fitting a frame's curves to Laplace approximations from all over the parameters' posterior."""

import numpy as np
from scipy.special import ndtri

from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.model.anchor import Anchor
from bayes_ilite.model.following import Following, Ruler, curves
from bayes_ilite.model.laplace import Laplace, Linearised
from bayes_ilite.model.parameters import SHARED, Parameters
from bayes_ilite.model.rough_prior import RoughPrior

# In posterior standard deviations: it is in the tails that a poor frame makes NUTS diverge.
_REACH = 1.3
_PAIRS_A_FEATURE = 2
_LEAST_PAIRS = 8
# A few lighter points, in standard deviations, keep the curves from running away in a prior's long tail.
_FAR, _FAR_WEIGHT = (3.0, 4.5, 6.0), 0.02
# It takes only one arm's small prior variance to pin all the means.
_LOW, _LOW_WEIGHT = (-3.0, -4.0), 0.2
_MOST_ARMS = 8
_RIDGE = 1e-2
# A point counts by its marginal likelihood to this power, where that is below the anchor's.
_TEMPER = 0.25
# The mode is linear in a signed number such as a prior mean. Within this Δ, so are the curves.
_STRAIGHT = 0.01


def bend(laplace: Laplace, prior: RoughPrior, anchor: Anchor) -> tuple[Following, Ruler] | None:
    """None if no parameter moves the beliefs. A lapse hardly does, and near 0 or 1 the curves would run away."""
    problem, features = laplace.problem, prior.features
    followed = np.array([NUMBERS[name].moves_beliefs for name in features.field])
    if not followed.any() or problem.all_known:
        return None
    signed = np.array([NUMBERS[name].scale.axis == "linear" for name in features.field])
    varied = followed & ~signed & ~(features.departs & (problem.log.n_arms > _MOST_ARMS))
    sd = np.sqrt(np.diagonal(features.measure @ anchor.belief.covariance.mean(axis=0) @ features.measure.T))
    unit, extra = np.where(signed, _STRAIGHT / sd, 1), _extra_features(prior, varied)
    measure = np.vstack([(unit[:, None] * features.measure)[followed], extra])
    shift, tilt = np.zeros((2, 2, len(measure), problem.n_slots))
    stretch = np.zeros(shift.shape[1:])
    shift[0, : followed.sum()], stretch[: followed.sum()] = (
        (slopes / unit).T[followed] for slopes in (anchor.shift, anchor.stretch)
    )
    episode = problem.epochs.episode
    level_slot = episode * problem.log.n_arms + problem.by_pulls[episode, 0]
    following = Following(episode, level_slot, shift, tilt, stretch)

    if varied.any():
        fitted = np.append(varied[followed], np.ones(len(extra), dtype=bool))
        moves = _spread_out(anchor.belief.covariance, max(_LEAST_PAIRS, _PAIRS_A_FEATURE * fitted.sum()))
        moves = moves @ features.measure[varied].T @ features.direction[varied]
        far = np.outer([*_FAR, *np.negative(_FAR)], sd)[:, varied & ~features.departs, None]
        far = (far * features.direction[varied & ~features.departs]).reshape(-1, 1, moves.shape[2])
        low = _one_arm_low(anchor.belief.covariance, features.measure[varied & features.departs].argmax(axis=1))
        importance = np.repeat([1, _FAR_WEIGHT, _LOW_WEIGHT], [len(moves), len(far), len(low)])[:, None]
        moves = np.concatenate([moves, far.repeat(moves.shape[1], axis=1), low])
        errors = (_errors(laplace, prior, anchor, following, move, measure) for move in moves)
        misplaced, misscaled, narrowing, marginal = map(np.array, zip(*errors, strict=True))
        delta, group = moves @ measure[fitted].T, prior.group[episode]
        usual = np.bincount(prior.group, log_marginal(laplace, prior.parameters(anchor.points), anchor.here))
        plausible = importance * np.exp(_TEMPER * np.minimum(marginal - usual, 0))[:, group]
        levelling, *both = curves(delta)
        terms = np.concatenate(both, axis=-1)
        # A miss of the tilt is multiplied by the level, which stretches too.
        weights = narrowing**2, (narrowing / narrowing[:, level_slot]) ** 2
        for part, (coefficients, weight) in enumerate(zip((shift, tilt), weights, strict=True)):
            more = _least_squares(terms, group, misplaced[:, part], weight * plausible)
            coefficients[:, fitted] += more.T.reshape(2, -1, problem.n_slots)
        stretch[fitted] += _least_squares(levelling, group, misscaled, plausible).T

    places = {name: place for name, place in prior.places.items() if NUMBERS[name].moves_beliefs}
    at_anchor = {
        name: anchor.points[: 1 if prior.levels[name] == SHARED else None, place] for name, place in places.items()
    }
    return following, Ruler(at_anchor, {name: measure[:, place] for name, place in places.items()})


def _extra_features(prior: RoughPrior, varied: np.ndarray) -> np.ndarray:
    """Each field's mirror image, since the curves level off on one side only.

    A per-arm field also gets each arm's own value, and sharper curves for their mean.
    """
    features, rows = prior.features, []
    for name, departs, row in zip(*(column[varied] for column in features[:3]), strict=True):
        if departs:
            rows.append(row + features.measure[features.field == name][0])
        else:
            rows += [-row, 2 * row] if NUMBERS[name].per_arm else [-row]
    return np.reshape(rows, (-1, features.measure.shape[1]))


def _spread_out(covariance: np.ndarray, pairs: int) -> np.ndarray:
    """(point, group, parameter) moves of the values, in opposite pairs."""
    strength, axes = np.linalg.eigh(covariance)
    # A Latin hypercube: with one Unknown there are few points, and chance might bunch them.
    rng, size = np.random.default_rng(0), (pairs, 1, covariance.shape[1], 1)
    quantiles = ndtri(0.5 + (np.arange(pairs) + 0.4) / (2 * max(pairs, 1)))
    normal = rng.permuted(np.broadcast_to(quantiles[:, None, None, None], size), axis=0) * rng.choice([-1, 1], size)
    moves = _REACH * (axes * np.sqrt(np.maximum(strength, 0))[:, None] @ normal)[..., 0]
    return np.concatenate([moves, -moves])


def _one_arm_low(covariance: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """(point, group, parameter) moves: each of these entries far down, and the others as they then tend to be."""
    entries = entries[covariance[0, entries, entries] > 0]
    given = (covariance / np.sqrt(np.diagonal(covariance, 0, 1, 2))[..., None])[:, entries].swapaxes(0, 1)
    return np.concatenate([score * given for score in _LOW])


def _least_squares(terms: np.ndarray, group: np.ndarray, wanted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(slot, term) coefficients, from (point, group, term) `terms` and (point, slot) `wanted` and `weight`."""
    found = np.empty((wanted.shape[1], terms.shape[2]))
    for s in np.unique(group):
        own, rows = group == s, terms[:, s]
        weighted = weight[:, own].T[:, None] * rows.T
        gram = weighted @ rows + _RIDGE * np.eye(rows.shape[1])
        found[own] = np.linalg.solve(gram, weighted @ wanted[:, own].T[..., None])[..., 0]
    return found


def _errors(
    laplace: Laplace, prior: RoughPrior, anchor: Anchor, following: Following, move: np.ndarray, measure: np.ndarray
) -> tuple[np.ndarray, ...]:
    """What the slopes miss after the groups' `move`, of the mode and the level's direction, and of the log scales.

    Then how much a miss matters: more where the slot has narrowed, and where the log marginal likelihood is high.
    """
    move, (mode, *_, root) = move[prior.group], anchor.here
    _, _, expected, _, stretch, _ = following.at(np.zeros(len(mode)), move @ measure.T)
    parameters = prior.parameters(anchor.points + move)
    there = laplace.near_mode(parameters, mode + laplace.unwhiten(root, expected), anchor.here.log_q)
    is_level = following.level_slot == np.arange(len(mode))
    level = laplace.whiten(root, laplace.unwhiten(there.root, is_level))
    white, scale = laplace.whiten(root, there.x - mode), there.root.scale / root.scale
    tilt = np.where(is_level, 0, level / level[following.level_slot])
    misplaced = white - tilt * white[following.level_slot] - expected
    marginal = np.bincount(prior.group, log_marginal(laplace, parameters, there))
    return np.array([misplaced, tilt]), np.log(scale) - stretch, 1 / scale, marginal


def log_marginal(laplace: Laplace, parameters: Parameters, mode: Linearised) -> np.ndarray:
    """Each episode's, by Laplace's approximation."""
    narrowing = np.bincount(laplace.problem.epochs.episode, np.log(mode.root.scale))
    return laplace.log_density(parameters, mode.x) + narrowing
