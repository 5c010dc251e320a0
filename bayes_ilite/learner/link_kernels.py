"""ln v and ln(1 − v) of every link, compiled. `phi` and `psi` are formulas; the others are tables."""

import math
from typing import NamedTuple

from bayes_ilite.compiled import Matrix, Vector, inlined, inner_kernel, kernel
from bayes_ilite.learner.special import (
    INVERSE_ROOT_TWO_PI,
    exp,
    expm1,
    log,
    normal_log_cdf,
    scaled_normal_tail,
)

PHI, PSI, TABLE = 0, 1, 2
TABLE_STEP = 1 / 256


class CompiledLink(NamedTuple):
    """A table has a row (logit v, its slope in t) for each t = asinh((z − median) / scale) on a grid."""

    kind: int
    median: float
    scale: float
    first_node: float
    table: Matrix


@inlined
def _psi_log_cdf(z: float) -> tuple[float, float]:
    root = math.sqrt(z * z + 4)
    half_sum = 0.5 * (root + abs(z))
    u = half_sum if z < 0 else 1 / half_sum
    return -0.5 * u * u, u * u / root


@inlined
def _tabulated_logit(link: CompiledLink, z: float) -> tuple[float, float]:
    """Cubic Hermite interpolation, continued as a straight line in z past the table's ends."""
    x = (z - link.median) / link.scale
    place = (math.asinh(x) - link.first_node) / TABLE_STEP
    last = len(link.table) - 1
    if not 0 <= place < last:
        end = 0 if place < 0 else last
        node = link.first_node + end * TABLE_STEP
        slope = link.table[end, 1] / math.cosh(node)
        return link.table[end, 0] + slope * (x - math.sinh(node)), slope / link.scale
    row = int(place)
    s = place - row
    rise = link.table[row + 1, 0] - link.table[row, 0]
    left, right = link.table[row, 1] * TABLE_STEP, link.table[row + 1, 1] * TABLE_STEP
    quadratic, cubic = 3 * rise - 2 * left - right, left + right - 2 * rise
    slope = (left + s * (2 * quadratic + 3 * s * cubic)) / (TABLE_STEP * link.scale * math.sqrt(1 + x * x))
    return link.table[row, 0] + s * (left + s * (quadratic + s * cubic)), slope


@inner_kernel
def _tabulated_log_side(link: CompiledLink, side: float, z: Vector, value: Vector, slope: Vector) -> None:
    for i in range(len(z)):
        logit, logit_slope = _tabulated_logit(link, z[i])
        logit *= side
        value[i] = min(logit, 0.0) - math.log1p(exp(-abs(logit)))
        slope[i] = logit_slope * exp(value[i] - logit)


@kernel
def log_cdf(link: CompiledLink, z: Vector, value: Vector, slope: Vector) -> None:
    """value = ln v(z) and slope = v′(z) / v(z)."""
    if link.kind == PHI:
        for i in range(len(z)):
            value[i], slope[i] = normal_log_cdf(z[i])
    elif link.kind == PSI:
        for i in range(len(z)):
            value[i], slope[i] = _psi_log_cdf(z[i])
    else:
        _tabulated_log_side(link, 1.0, z, value, slope)


@inner_kernel
def log_survival(link: CompiledLink, z: Vector, value: Vector, hazard: Vector) -> None:
    """value = ln(1 − v(z)) and hazard = v′(z) / (1 − v(z))."""
    if link.kind == PHI:
        for i in range(len(z)):
            value[i], hazard[i] = normal_log_cdf(-z[i])
    elif link.kind == PSI:
        for i in range(len(z)):
            log_v, slope = _psi_log_cdf(z[i])
            survival = -expm1(log_v)
            value[i], hazard[i] = log(survival), slope * (1 - survival) / survival
    else:
        _tabulated_log_side(link, -1.0, z, value, hazard)


@inner_kernel
def lower_half(link: CompiledLink, z: Vector, exponent: Vector, factor: Vector, density: Vector) -> None:
    """For z up to the median: v = factor · exp(exponent) and v′ = density · exp(exponent), to save a logarithm."""
    if link.kind == PHI:
        for i in range(len(z)):
            exponent[i], factor[i], density[i] = -0.5 * z[i] * z[i], scaled_normal_tail(abs(z[i])), INVERSE_ROOT_TWO_PI
    else:
        log_cdf(link, z, exponent, density)
        factor[:] = 1.0
