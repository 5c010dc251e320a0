"""Thompson sampling on independent Gaussian beliefs: p_a = ∫ f_a(x) Π_{b≠a} F_b(x) dx (equation 1).

Arrays are (arm, lane). The integrals use the trapezoid rule on x = x₀ + s·sinh(t). No belief starts
to the right of x₀ = max(μ − cσ), so one that still matters at distance d from x₀ has σ ≥ d / 2c: a
grid that widens with d resolves them all, however much the σ differ. An arm too unlikely for this
shared grid gets one of its own, around the mode of its integrand.
"""

import math

import numpy as np

from bayes_ilite.compiled import Cube, Matrix, inlined, inner_kernel
from bayes_ilite.learner.special import INVERSE_ROOT_TWO_PI, exp, log, normal_log_cdf, scaled_normal_tail

MAX_NODES = 320
_REACH = 6.2
_UNLIKELY = 2e-6
_DROP = 16.0


@inlined
def _spacing(arms: int) -> float:
    """The greatest of many beliefs is narrower than any one of them."""
    return 0.125 / math.sqrt(math.log(arms))


@inner_kernel
def _log_integrand(x: float, arm: int, lane: int, mean: Matrix, sd: Matrix) -> tuple[float, float, float]:
    """Its value up to a constant, its slope, and minus its second derivative."""
    own = (x - mean[arm, lane]) / sd[arm, lane]
    value, slope, bend = -0.5 * own * own, -own / sd[arm, lane], 1 / sd[arm, lane] ** 2
    for b in range(len(mean)):
        precision = 1 / sd[b, lane]
        z = (x - mean[b, lane]) * precision
        if b != arm and z < 8:
            log_cdf, ratio = normal_log_cdf(z)
            value += log_cdf
            slope += ratio * precision
            bend += (1.0 if z < -1e4 else ratio * (ratio + z)) * precision * precision
    return value, slope, bend


@inner_kernel
def _unlikely_arm(arm: int, lane: int, mean: Matrix, sd: Matrix, gradient: Matrix) -> float:
    """ln p_arm in log space, with its derivatives in every μ and σ in `gradient[0]` and `gradient[1]`."""
    # The slope is convex and the integrand log-concave, so both Newton searches approach from one side.
    x = mean[arm, lane]
    peak, slope, bend = _log_integrand(x, arm, lane, mean, sd)
    for _ in range(100):
        if not slope * slope > 0.01 * bend or slope * sd[arm, lane] < 0.1:
            break
        x += slope / bend
        peak, slope, bend = _log_integrand(x, arm, lane, mean, sd)
    start = x - math.sqrt(2 * _DROP / bend)
    for _ in range(100):
        value, slope, bend = _log_integrand(start, arm, lane, mean, sd)
        if not value < peak - _DROP - 3:
            break
        start += (peak - _DROP - value) / slope
    scale, spacing = 4 / math.sqrt(bend), 1.2 * _spacing(len(mean))
    growth, rising, total = math.exp(spacing), 1.0, 0.0
    gradient[:2] = 0.0
    for _ in range(2 * MAX_NODES):
        node = start + 0.5 * scale * (rising - 1 / rising)
        own = (node - mean[arm, lane]) / sd[arm, lane]
        value = -0.5 * own * own
        for b in range(len(mean)):
            z = (node - mean[b, lane]) / sd[b, lane]
            log_cdf, gradient[2, b] = normal_log_cdf(z) if b != arm and z < 8 else (0.0, 0.0)
            gradient[3, b] = z
            value += log_cdf
        weight = exp(value - peak) * 0.5 * (rising + 1 / rising)
        total += weight
        for b in range(len(mean)):
            gradient[0, b] -= weight * gradient[2, b]
            gradient[1, b] -= weight * gradient[2, b] * gradient[3, b]
        gradient[0, arm] += weight * own
        gradient[1, arm] += weight * (own * own - 1)
        if node > x and not value > peak - _DROP:
            break
        rising *= growth
    for b in range(len(mean)):
        gradient[0, b] /= total * sd[b, lane]
        gradient[1, b] /= total * sd[b, lane]
    return peak + log(total * scale * spacing * INVERSE_ROOT_TWO_PI / sd[arm, lane])


@inner_kernel
def _lay_grid(mean: Matrix, sd: Matrix, rows: Matrix) -> int:
    """Each lane's x₀, s and step in t, for a number of nodes that suits the most demanding lane."""
    arms, lanes = mean.shape
    start, scale, spacing, end = rows[0], rows[1], rows[2], rows[3]
    for i in range(lanes):
        start[i], end[i], scale[i] = -np.inf, -np.inf, np.inf
    for a in range(arms):
        for i in range(lanes):
            start[i] = max(start[i], mean[a, i] - _REACH * sd[a, i])
            end[i] = max(end[i], mean[a, i] + _REACH * sd[a, i])
    for a in range(arms):
        for i in range(lanes):
            scale[i] = min(scale[i], 4 * sd[a, i] if mean[a, i] + _REACH * sd[a, i] > start[i] else np.inf)
    for i in range(lanes):
        span = (end[i] - start[i]) / scale[i]
        spacing[i] = log(span + math.sqrt(span * span + 1))
    longest = 0.0
    for i in range(lanes):
        longest = max(longest, spacing[i])
    wanted = longest / _spacing(arms) + 1
    nodes = int(wanted) if 1 < wanted < MAX_NODES else MAX_NODES
    for i in range(lanes):
        spacing[i] /= nodes
    return nodes


@inner_kernel
def _two_arms(mean: Matrix, sd: Matrix, planes: Cube, rows: Matrix, out: Matrix) -> None:
    slope, z, precision = planes[1], rows[0], rows[1]
    for i in range(len(z)):
        precision[i] = 1 / math.sqrt(sd[0, i] ** 2 + sd[1, i] ** 2)
        z[i] = (mean[0, i] - mean[1, i]) * precision[i]
    for a in range(2):
        for i in range(len(z)):
            out[a, i], slope[a, i] = normal_log_cdf((1 - 2 * a) * z[i])


@inner_kernel
def forward(
    mean: Matrix, sd: Matrix, wanted: Matrix, planes: Cube, rows: Matrix, grid: Cube, tails: Cube, out: Matrix
) -> None:
    """out = ln p. An unlikely arm is right to about 1e-9 absolutely, and relatively where `wanted` ≠ 0.

    `grid` keeps each node's f_b / F_b, place and weighted Π F_b for `backward`, and `tails` the
    gradients of the unlikely arms.
    """
    arms, lanes = mean.shape
    if arms == 2:
        _two_arms(mean, sd, planes, rows, out)
        return
    nodes = _lay_grid(mean, sd, rows)
    start, scale, spacing, growth, rising, total = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    mass, precision = planes[0], planes[2]
    rows[6, 0] = nodes
    for i in range(lanes):
        growth[i], rising[i], total[i] = exp(spacing[i]), 1.0, 0.0
    for a in range(arms):
        for i in range(lanes):
            mass[a, i], precision[a, i] = 0.0, 1 / sd[a, i]
    for node in range(nodes):
        ratio, x, weight = grid[node], grid[node, arms], grid[node, arms + 1]
        for i in range(lanes):
            rising[i] *= growth[i]
            falling = 1 / rising[i]
            x[i] = start[i] + 0.5 * scale[i] * (rising[i] - falling)
            weight[i] = 0.5 * scale[i] * spacing[i] * (rising[i] + falling)
        for a in range(arms):
            for i in range(lanes):
                z = (x[i] - mean[a, i]) * precision[a, i]
                bell = exp(-0.5 * min(z * z, 400.0))
                tail = bell * scaled_normal_tail(abs(z))
                cdf = tail if z < 0 else 1 - tail
                ratio[a, i] = INVERSE_ROOT_TWO_PI * bell * precision[a, i] / cdf
                weight[i] *= cdf
        for a in range(arms):
            for i in range(lanes):
                mass[a, i] += weight[i] * ratio[a, i]
    for a in range(arms):
        for i in range(lanes):
            total[i] += mass[a, i]
    for a in range(arms):
        for i in range(lanes):
            out[a, i] = log(mass[a, i] / total[i])
    for a in range(arms):
        for i in range(lanes):
            if mass[a, i] < _UNLIKELY and wanted[a, i] != 0:
                out[a, i] = _unlikely_arm(a, i, mean, sd, tails[a * lanes + i])
                mass[a, i] = -1.0


@inner_kernel
def backward(
    mean: Matrix,
    sd: Matrix,
    planes: Cube,
    rows: Matrix,
    grid: Cube,
    tails: Cube,
    pull: Matrix,
    d_mean: Matrix,
    d_sd: Matrix,
) -> None:
    """Carry `pull`, a gradient in ln p, back to the beliefs.

    With h = f / F, ∂p_a/∂μ_b = −∫ h_a h_b Π F for b ≠ a, and ∂p_a/∂σ_b has z_b under the integral
    too. The case b = a follows from Σ p = 1.
    """
    arms, lanes = mean.shape
    if arms == 2:
        slope, z, precision = planes[1], rows[0], rows[1]
        for a in range(2):
            for i in range(lanes):
                d_gap = (pull[0, i] * slope[0, i] - pull[1, i] * slope[1, i]) * precision[i]
                d_mean[a, i] = (1 - 2 * a) * d_gap
                d_sd[a, i] = -d_gap * z[i] * precision[i] * sd[a, i]
        return
    mass, d_mass, precision = planes[0], planes[1], planes[2]
    plain, pulled = rows[0], rows[1]
    for a in range(arms):
        for i in range(lanes):
            d_mass[a, i] = pull[a, i] / mass[a, i] if mass[a, i] > 1e-200 else 0.0
            d_mean[a, i], d_sd[a, i] = 0.0, 0.0
    for node in range(int(rows[6, 0])):
        ratio, x, weight = grid[node], grid[node, arms], grid[node, arms + 1]
        for i in range(lanes):
            plain[i], pulled[i] = 0.0, 0.0
        for a in range(arms):
            for i in range(lanes):
                plain[i] += ratio[a, i]
                pulled[i] += ratio[a, i] * d_mass[a, i]
        for a in range(arms):
            for i in range(lanes):
                term = weight[i] * ratio[a, i] * (d_mass[a, i] * plain[i] - pulled[i])
                d_mean[a, i] += term
                d_sd[a, i] += term * (x[i] - mean[a, i]) * precision[a, i]
    for a in range(arms):
        for i in range(lanes):
            if mass[a, i] < 0:
                for b in range(arms):
                    d_mean[b, i] += pull[a, i] * tails[a * lanes + i, 0, b]
                    d_sd[b, i] += pull[a, i] * tails[a * lanes + i, 1, b]
