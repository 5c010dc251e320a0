"""The warps, and the anchor that they start from."""

import numpy as np
import pytest
from priors import with_priors
from scipy import stats

import bayes_ilite as bi
from bayes_ilite.model.precondition import Coordinates
from bayes_ilite.model.problem import pose
from bayes_ilite.model.warp import Warp, WarpAlong

LAWS = [stats.norm(3, 2), stats.skewnorm(-20), stats.gumbel_r(0, 5)]


@pytest.fixture(scope="module")
def warp():
    points = np.array([np.linspace(*law.interval(1 - 1e-7), 2000) for law in LAWS])
    return Warp.fitted(points, np.array([law.pdf(x) for law, x in zip(LAWS, points, strict=True)]))


def test_a_fitted_warp_gives_a_normal_about_that_law(warp):
    scores = np.linspace(-3.3, 3.3, 12)
    for law, values in zip(LAWS, warp.place(scores[:, None]).T, strict=True):
        np.testing.assert_allclose(stats.norm.ppf(law.cdf(values)), scores, atol=0.25)


def test_warping_along_some_directions_is_a_change_of_variables(warp):
    rng = np.random.default_rng(0)
    functions, position = rng.standard_normal((3, 7)), 2 * rng.standard_normal(7)
    along = WarpAlong.of(functions, np.cov(rng.standard_normal((3, 9))), warp)
    jacobian = [(along.place(position + nudge) - along.place(position - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(7)]
    assert along.log_jacobian(position) == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)
    np.testing.assert_allclose(along.locate(along.place(position)), position)


def test_many_short_episodes_do_not_lead_the_anchor_astray():
    """By Laplace's method alone, each would favour a higher lapse a little."""
    log = bi.simulate(with_priors("thompson", lapse=0.1), None, 8, arms=2, episodes=1500, seed=0).log
    problem = pose(log, with_priors("thompson", lapse=bi.Unknown(0.3, 3)), None, None, None, False)
    anchor = Coordinates(problem, {}).anchor
    assert anchor.points[0, 0] == pytest.approx(np.log(1 / 9), abs=4 * np.sqrt(anchor.belief.covariance.item()))
