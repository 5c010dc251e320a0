"""exp, log and the normal tail without branches or library calls, so that loops over them vectorise."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from bayes_ilite.compiled.jit import inlined

INVERSE_ROOT_TWO_PI = 1 / math.sqrt(2 * math.pi)
_LN2 = math.log(2)
_LN2_HIGH = float(np.float32(_LN2))
_LN2_LOW = float(np.log(np.longdouble(2)) - _LN2_HIGH)
_ROUNDER = 1.5 * 2.0**52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_PIVOT = 4.0


def _scaled_tail_polynomial() -> tuple[float, ...]:
    """(t + pivot) Φ(−t) exp(t²/2) is smooth in y = (t − pivot) / (t + pivot) on the whole half line."""

    def target(y: np.ndarray) -> np.ndarray:
        t = _PIVOT * (1 + y) / (1 - y)
        return (t + _PIVOT) * erfcx(t / math.sqrt(2)) / 2

    return tuple(map(float, Chebyshev.interpolate(target, 19).convert(kind=Polynomial).coef))


_TAIL = _scaled_tail_polynomial()
_EXPM1 = tuple(1 / math.factorial(k) for k in range(1, 13))
_ATANH = tuple(2 / (2 * k + 1) for k in range(10))


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Lowest power first. Even and odd powers run as two chains, which halves the latency."""
    square = x * x
    last = len(coefficients) - 1
    odd, even = coefficients[last], coefficients[last - 1]
    for pair in range(1, len(coefficients) // 2):
        odd = odd * square + coefficients[last - 2 * pair]
        even = even * square + coefficients[last - 2 * pair - 1]
    return odd * x + even


@inlined
def exp(x: float) -> float:
    clipped = -708.0 if x < -708.0 else (709.0 if x > 709.0 else x)
    shifted = clipped * (1 / _LN2) + _ROUNDER
    twos = shifted - _ROUNDER
    rest = clipped - twos * _LN2_HIGH - twos * _LN2_LOW
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -708.0 else (1 + rest * _polynomial(_EXPM1, rest)) * power


@inlined
def expm1(x: float) -> float:
    return x * _polynomial(_EXPM1, x) if abs(x) < 0.3 else exp(x) - 1


@inlined
def log(x: float) -> float:
    """For positive x. Zero gives about −709 in place of −∞."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    return np.int32(twos) * _LN2 + ratio * _polynomial(_ATANH, ratio * ratio) + 0 * x


@inlined
def scaled_normal_tail(t: float) -> float:
    """Φ(−t) exp(t²/2), for t ≥ 0."""
    inverse = 1 / (t + _PIVOT)
    return _polynomial(_TAIL, (t - _PIVOT) * inverse) * inverse


@inlined
def normal_log_cdf(z: float) -> tuple[float, float]:
    """ln Φ(z) and its derivative."""
    scaled = scaled_normal_tail(abs(z))
    bell = exp(-0.5 * z * z)
    tail = scaled * bell
    body = 1 - tail
    argument = scaled if z < 0 else body
    # On the right, this term restores what rounding 1 − tail lost.
    offset = -0.5 * z * z if z < 0 else (1 - body) - tail
    return log(argument) + offset, INVERSE_ROOT_TWO_PI * (1.0 if z < 0 else bell) / argument
