"""Belief updates, each written once for NumPy arrays, PyTensor variables and compiled code."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

shared = register_jitable(error_model="numpy")


@shared
def gaussian_update(pulls: Any, prior_variance: Any, noise_variance: Any) -> tuple[Any, Any]:
    """The weight of the sample mean in an independent arm's posterior mean, and its σ (equations 2 and 3)."""
    variance = prior_variance * noise_variance / (noise_variance + pulls * prior_variance)
    return pulls * variance / noise_variance, np.sqrt(variance)


@shared
def beta_moments(successes: Any, failures: Any) -> tuple[Any, Any]:
    """Mean and standard deviation of Beta(successes, failures)."""
    total = successes + failures
    mean = successes / total
    return mean, np.sqrt(mean * (1 - mean) / (total + 1))


@shared
def angle(rate: Any) -> Any:
    """The scale on which a proportion of n trials has variance about 1/n, whatever its rate."""
    return 2 * np.arcsin(np.sqrt(rate))


def rate_of(angles: np.ndarray) -> np.ndarray:
    return np.sin(np.clip(angles, 0, np.pi) / 2) ** 2


@shared
def beta_angle(successes: Any, failures: Any) -> tuple[Any, Any]:
    """The normal law nearest to Beta(successes, failures) on the scale of `angle`.

    The root of a Gamma(k) variable has mean about √(k − 1/4); k² / (k + 1/4) agrees with that for
    large k and stays positive for small k.
    """
    good, bad = successes**2 / (successes + 0.25), failures**2 / (failures + 0.25)
    return angle(good / (good + bad)), 1 / np.sqrt(successes + failures)


@shared
def _hinge(x: Any, softness: Any) -> Any:
    return 0.5 * (x + np.sqrt(x * x + softness * softness))


@shared
def successes_at(sample_angle: Any, pulls: Any) -> Any:
    """Successes S, kept smoothly within [0, n], such that (S + 1/4) / (n + 1/2) has this angle."""
    edge = angle(0.25 / (pulls + 0.5))
    softness = 0.3 / np.sqrt(pulls + 0.5)
    inside = edge + _hinge(sample_angle - edge, softness) - _hinge(sample_angle - (np.pi - edge), softness)
    return (pulls + 0.5) * np.sin(0.5 * inside) ** 2 - 0.25


@shared
def angle_spread(log_odds_variance: Any, rate: Any) -> Any:
    """The standard deviation of the angle of rates whose log odds have this variance around `rate`."""
    return np.sqrt(log_odds_variance * rate * (1 - rate))
