"""Each link v in the three forms that the κ solve needs. Three are formulas; the others are tables.

log_cdf(z)       ln v(z), and its slope v′/v
log_survival(z)  ln(1 − v(z)), and the hazard v′/(1 − v)
lower_half(z)    for z up to the median: e, f and d with v = f·exp(e) and v′ = d·exp(e), which saves a logarithm
"""

import math
from typing import NamedTuple

from bayes_ilite.compiled.jit import Matrix, inlined
from bayes_ilite.learner.kernels.special import (
    INVERSE_ROOT_TWO_PI,
    exp,
    expm1,
    log,
    normal_log_cdf,
    scaled_normal_tail,
)

TABLE_STEP = 1 / 256


class LinkTable(NamedTuple):
    """logit v and its slope in t, at t = asinh((z − median) / scale) = first_node, first_node + TABLE_STEP, ...

    `far_left` is a z at which even the greatest number of arms would share less than all the mass.
    A link with a formula has no rows.
    """

    median: float
    far_left: float
    scale: float
    first_node: float
    logits: Matrix


@inlined
def phi_log_cdf(table: LinkTable, z: float) -> tuple[float, float]:
    return normal_log_cdf(z)


@inlined
def phi_log_survival(table: LinkTable, z: float) -> tuple[float, float]:
    return normal_log_cdf(-z)


@inlined
def phi_lower_half(table: LinkTable, z: float) -> tuple[float, float, float]:
    return -0.5 * z * z, scaled_normal_tail(abs(z)), INVERSE_ROOT_TWO_PI


@inlined
def psi_log_cdf(table: LinkTable, z: float) -> tuple[float, float]:
    """ln Ψ(z) = −u²/2, with u = (√(z² + 4) − z) / 2."""
    root = math.sqrt(z * z + 4)
    half_sum = 0.5 * (root + abs(z))
    u = half_sum if z < 0 else 1 / half_sum
    return -0.5 * u * u, u * u / root


@inlined
def psi_log_survival(table: LinkTable, z: float) -> tuple[float, float]:
    log_v, slope = psi_log_cdf(table, z)
    survival = -expm1(log_v)
    return log(survival), slope * (1 - survival) / survival


@inlined
def psi_lower_half(table: LinkTable, z: float) -> tuple[float, float, float]:
    log_v, slope = psi_log_cdf(table, z)
    return log_v, 1.0, slope


@inlined
def logistic_log_cdf(table: LinkTable, z: float) -> tuple[float, float]:
    tail = exp(-abs(z))
    whole = 1 + tail
    # The last term restores what rounding 1 + tail lost.
    return min(z, 0.0) - log(whole) + ((whole - 1) - tail), (1.0 if z < 0 else tail) / whole


@inlined
def logistic_log_survival(table: LinkTable, z: float) -> tuple[float, float]:
    return logistic_log_cdf(table, -z)


@inlined
def logistic_lower_half(table: LinkTable, z: float) -> tuple[float, float, float]:
    rest = 1 / (1 + exp(z))
    return z, rest, rest * rest


@inlined
def _tabulated_logit(table: LinkTable, z: float) -> tuple[float, float]:
    """Cubic Hermite interpolation, continued as a straight line in z past the table's ends."""
    x = (z - table.median) / table.scale
    place = (math.asinh(x) - table.first_node) / TABLE_STEP
    last = len(table.logits) - 1
    if not 0 <= place < last:
        end = 0 if place < 0 else last
        node = table.first_node + end * TABLE_STEP
        slope = table.logits[end, 1] / math.cosh(node)
        return table.logits[end, 0] + slope * (x - math.sinh(node)), slope / table.scale
    row = int(place)
    s = place - row
    rise = table.logits[row + 1, 0] - table.logits[row, 0]
    left, right = table.logits[row, 1] * TABLE_STEP, table.logits[row + 1, 1] * TABLE_STEP
    quadratic, cubic = 3 * rise - 2 * left - right, left + right - 2 * rise
    slope = (left + s * (2 * quadratic + 3 * s * cubic)) / (TABLE_STEP * table.scale * math.sqrt(1 + x * x))
    return table.logits[row, 0] + s * (left + s * (quadratic + s * cubic)), slope


@inlined
def _log_expit(logit: float, logit_slope: float) -> tuple[float, float]:
    value = min(logit, 0.0) - math.log1p(exp(-abs(logit)))
    return value, logit_slope * exp(value - logit)


@inlined
def tabulated_log_cdf(table: LinkTable, z: float) -> tuple[float, float]:
    logit, slope = _tabulated_logit(table, z)
    return _log_expit(logit, slope)


@inlined
def tabulated_log_survival(table: LinkTable, z: float) -> tuple[float, float]:
    logit, slope = _tabulated_logit(table, z)
    return _log_expit(-logit, slope)


@inlined
def tabulated_lower_half(table: LinkTable, z: float) -> tuple[float, float, float]:
    log_v, slope = tabulated_log_cdf(table, z)
    return log_v, 1.0, slope
