"""The sampler on densities whose laws are known, with no model."""

import numpy as np
import pytest
from monte_carlo import effective_size
from scipy import stats

from bayes_ilite.inference.chains import Chains, Plan, Target

SCALES, SHIFTS = np.array([0.01, 1, 100]), np.array([0.5, 20, 0])


def target_of(log_density, size):
    def density(position, steepening):
        value, gradient = log_density(position)
        return value, steepening * gradient, (position[:3],)

    return Target(lambda: density, [float], np.zeros(size))


def log_gammas(position):
    """Skewed, far from the start, and badly scaled."""
    y = (position - SHIFTS) / SCALES
    with np.errstate(all="ignore"):
        return float(np.sum(4 * y - np.exp(y))), (4 - np.exp(y)) / SCALES


def normals(position):
    return -0.5 * float(position @ position), -position


def test_a_steepened_force_leaves_the_law_exact():
    chains = Chains(
        target_of(log_gammas, 3)._replace(centre=np.array([-1.0, 0, 0])), Plan(2, 8000, 200, 0.8), 0, 1, False
    )
    # At such a step the force is a tenth too steep, so the wrong law would be a tenth too narrow in variance.
    assert chains.statistics["step_size"].min() > 0.58
    for draws in np.moveaxis((chains.kept[0] - SHIFTS) / SCALES, 2, 0):
        law = stats.loggamma(4)
        pairs = [((draws - law.mean()) ** 2, law.var()), (draws, law.mean())]
        for values, expected in [*pairs, *((1.0 * (draws < law.ppf(p)), p) for p in (0.05, 0.95))]:
            assert abs(values.mean() - expected) < 4 * values.std() / np.sqrt(effective_size(values))


def funnel_behind_a_wall(position):
    """Neal's funnel in the first two coordinates; and a half-normal, whose wall is a thousandth as wide as it is."""
    v, x, y = position
    past = 1e3 * min(y, 0.0)
    value = -(v**2) / 8 - v / 2 - x**2 * np.exp(-v) / 2 - y**2 / 2 - past**2 / 2
    return float(value), np.array([-v / 4 - 0.5 + x**2 * np.exp(-v) / 2, -x * np.exp(-v), -y - 1e3 * past])


@pytest.mark.slow
def test_halving_the_steps_is_exact_where_fixed_ones_diverge():
    fixed, halved = (
        Chains(target_of(funnel_behind_a_wall, 3), Plan(2, draws, 200, 0.8, halves_steps=halves), 0, 1, False)
        for draws, halves in ((500, False), (5000, True))
    )
    assert fixed.statistics["diverging"].any()
    assert not halved.statistics["diverging"].any()
    v, x, y = np.moveaxis(halved.kept[0], 2, 0)
    for draws, law in ((v, stats.norm(0, 2)), (x * np.exp(-v / 2), stats.norm()), (y, stats.halfnorm())):
        for p in (0.05, 0.5, 0.95):
            below = 1.0 * (draws < law.ppf(p))
            assert abs(below.mean() - p) < 4 * np.sqrt(p * (1 - p) / effective_size(below))


def test_a_path_diverges_where_no_halving_is_enough():
    def cut_off(position):
        value, gradient = normals(position)
        return value if position[0] < 1 else -np.inf, gradient

    assert (
        Chains(target_of(cut_off, 3), Plan(1, 100, 50, 0.8, halves_steps=True), 0, 1, False)
        .statistics["diverging"]
        .any()
    )


def test_chains_start_further_apart_than_a_whitened_posterior_is_wide():
    assert np.std([target_of(normals, 50).start(seed) for seed in range(20)], axis=0).min() > 1


def test_chains_do_not_start_where_the_density_has_collapsed():
    def steep_beyond_2(position):
        value, gradient = normals(position)
        return value - 1e6 * np.sum(np.maximum(np.abs(position) - 2, 0) ** 2), gradient

    starts = np.array([target_of(steep_beyond_2, 50).start(seed) for seed in range(20)])
    assert np.abs(starts).max() < 2.1
    assert starts.std() > 1


def test_a_normal_takes_three_steps_a_draw_whatever_its_dimension():
    """Plain leapfrog would take 15 or 31 here."""
    statistics = Chains(target_of(normals, 5000), Plan(1, 100, 200, 0.8), 0, 1, False).statistics
    assert (statistics["n_steps"] == 3).all()
    assert statistics["acceptance_rate"].min() > 0.99


def test_a_posterior_that_is_far_from_white_is_still_found():
    """As a user's own variables may be: correlated, of any scale, and hundreds of sd from the start."""
    sd, mean = np.array([0.003, 0.1, 100]), np.array([1.5, -20, 100])
    precision = np.linalg.inv((0.98 + 0.02 * np.eye(3)) * np.outer(sd, sd))

    def correlated(position):
        gradient = precision @ (mean - position)
        return 0.5 * float((position - mean) @ gradient), gradient

    for scores in np.moveaxis(
        (Chains(target_of(correlated, 3), Plan(2, 1000, 200, 0.8), 0, 1, False).kept[0] - mean) / sd, 2, 0
    ):
        assert effective_size(scores) > 100
        assert abs(scores.mean()) < 4 / np.sqrt(effective_size(scores))


def test_lengthened_chains_keep_some_earlier_draws_and_their_statistics():
    chains = Chains(target_of(normals, 3), Plan(3, 100, 50, 0.8), 0, 2, False)
    before = chains.kept[0].copy()
    np.testing.assert_array_equal(Chains(target_of(normals, 3), chains.plan, 0, 1, False).kept[0], before)
    chains.lengthen(3)
    (after,) = chains.kept
    np.testing.assert_array_equal(after[:, :34], before[:, ::3])
    assert not np.isin(after[:, 35:], before).any()
    np.testing.assert_allclose(chains.statistics["lp"], -0.5 * (after**2).sum(axis=2))


def test_an_error_in_one_chain_stops_the_others():
    calls = []

    def failing_once(position):
        calls.append(None)
        if len(calls) == 500:
            raise ZeroDivisionError("in the density")
        return normals(position)

    with pytest.raises(ZeroDivisionError, match="in the density"):
        Chains(target_of(failing_once, 3), Plan(2, 200_000, 200, 0.8), 0, 2, False)
    assert len(calls) < 100_000


def test_a_careful_plan_keeps_its_step_short_where_acceptance_is_perfect():
    """A path turns back after three steps by chance: once in 2,000 with 20 coordinates, and once in 1e28 with 200."""
    statistics = Chains(target_of(normals, 200), Plan(1, 100, 200, 0.92), 0, 1, False).statistics
    assert statistics["acceptance_rate"].min() > 0.99
    assert (statistics["n_steps"] == 7).all()
    assert statistics["step_size"].max() < 0.55
