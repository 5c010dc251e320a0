import numpy as np
import pytest

from bayes_ilite.results.bridge import Bridge


@pytest.mark.parametrize(("low", "high"), [([3, 10, 40, 60, 90], [3, 30, 60, 80, 90]), ([], [])])
def test_the_bridge_restores_a_brownian_motion(low, high):
    """Cell averages drawn from their exact joint law must fill in to covariance min(1/n, 1/m)."""
    draws, rng, counts = (
        100_000,
        np.random.default_rng(0),
        np.array([1, 2, 3, 7, 10, 11, 20, 29, 35, 60, 61, 85, 95, 120]),
    )
    middle, width = (1 / np.array(low) + 1 / np.array(high)) / 2, 1 / np.array(low) - 1 / np.array(high)
    averages = np.linalg.cholesky(np.minimum.outer(middle, middle) - np.diag(width / 6)) @ rng.standard_normal(
        (len(low), draws)
    )
    bridge = Bridge((1,), np.zeros(draws), np.array(low), np.array(high), averages, 120)
    path = bridge.at(counts)
    steps = -np.diff(path, axis=0, append=0) / np.sqrt(-np.diff(1 / counts, append=0))[:, None]
    np.testing.assert_allclose(np.cov(steps), np.eye(len(counts)), atol=4.5 * np.sqrt(2 / draws))
    np.testing.assert_array_equal(bridge.at(np.array([20, 95])), path[[6, 12]])
