"""The probability that each of several random variables is the greatest, for beliefs with no compiled kernel."""

from functools import cache

import numpy as np
from scipy import special


def _widening_grid(start: np.ndarray, end: np.ndarray, scale: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """(run, 1, node) trapezoid nodes and weights on start + scale·sinh(t); see kernels/greatest_draw.py for why."""
    t = np.arcsinh((end - start) / scale)[:, None, None] * np.linspace(0, 1, nodes)
    return start[:, None, None] + scale[:, None, None] * np.sinh(t), np.cosh(t)


def _normalised(mass: np.ndarray) -> np.ndarray:
    return mass / mass.sum(axis=1, keepdims=True)


def beta_maxima(successes: np.ndarray, failures: np.ndarray, lift: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    """Integrated over log odds. There, each belief is moved up by `lift` σ and stretched by the temperature."""
    centre = special.digamma(successes) - special.digamma(failures)
    sd = np.sqrt(special.polygamma(1, successes) + special.polygamma(1, failures))
    moved = centre + lift * sd
    start = moved - temperature * (6 * sd + 14 / successes)
    end = moved + temperature * (6 * sd + 14 / failures)
    x, weight = _widening_grid(start.max(1), end.max(1), 12 * (temperature * sd).min(1), 160)
    a, b, centre = successes[..., None], failures[..., None], centre[..., None]
    odds = centre + (x - moved[..., None]) / temperature[..., None]
    cdf = np.maximum(special.betainc(a, b, special.expit(odds)), 1e-300)
    density = np.exp(a * special.log_expit(odds) + b * special.log_expit(-odds) - special.betaln(a, b))
    return _normalised((density * (cdf.prod(axis=1, keepdims=True) / cdf) * weight).sum(axis=2))


@cache
def _even_points(dimensions: int) -> np.ndarray:
    from scipy.stats import qmc

    return qmc.Sobol(dimensions, scramble=False).random(512).T + 0.5 / 512


def correlated_normal_maxima(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Genz's (1992) separation of variables on fixed Sobol points, good to about 1e-3."""
    runs, arms = mean.shape
    points, mass = _even_points(arms - 1), np.empty_like(mean)
    for arm in range(arms):
        contrasts = np.delete(np.eye(arms) - np.eye(arms)[arm], arm, axis=0)
        root = np.linalg.cholesky(contrasts @ covariance @ contrasts.T)
        room = -(mean @ contrasts.T)[..., None] * np.ones(points.shape[1])
        chance = np.ones((runs, points.shape[1]))
        for other in range(arms - 1):
            allowed = special.ndtr(room[:, other] / root[:, other, other, None])
            chance *= allowed
            room -= root[:, :, other, None] * special.ndtri(np.maximum(allowed * points[other], 1e-300))[:, None]
        mass[:, arm] = chance.mean(axis=1)
    return _normalised(mass)
