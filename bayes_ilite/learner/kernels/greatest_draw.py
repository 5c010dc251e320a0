"""The chance that each of independent normal draws is the greatest: p_a = ∫ f_a(x) Π_{b≠a} F_b(x) dx (equation 1).

The integrals use the trapezoid rule on x = x₀ + s·sinh(t). No belief starts
to the right of x₀ = max(μ − cσ), so one that still matters at distance d from x₀ has σ ≥ d / 2c: a
grid that widens with d resolves them all, however much the σ differ. An arm too unlikely for this
shared grid gets one of its own, around the mode of its integrand.

Inside a block, arrays are (arm, lane) or (lane,).
"""

import math

import numpy as np

from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import Cube, Indices, MarkMatrix, Matrix, Vector, inlined, inner, kernel
from bayes_ilite.learner.kernels.lanes import load, split, store
from bayes_ilite.learner.kernels.special import INVERSE_ROOT_TWO_PI, exp, log, normal_log_cdf, scaled_normal_tail

_MOST_NODES = 320
_REACH = 6.2
_UNLIKELY = 2e-6
_DROP = 16.0


@inlined
def _spacing(arms: int) -> float:
    """The greatest of many beliefs is narrower than any one of them."""
    return 0.125 / math.sqrt(math.log(arms))


@inner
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


@inner
def _unlikely_arm(arm: int, lane: int, mean: Matrix, sd: Matrix, scratch: Matrix) -> float:
    """ln p_arm, in log space. `scratch` is (4, arm); its first two rows are left as the slopes in each μ and σ."""
    by_mean, by_sd, hazard, score = scratch[0], scratch[1], scratch[2], scratch[3]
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
    for b in range(len(mean)):
        by_mean[b], by_sd[b] = 0.0, 0.0
    for _ in range(2 * _MOST_NODES):
        node = start + 0.5 * scale * (rising - 1 / rising)
        own = (node - mean[arm, lane]) / sd[arm, lane]
        value = -0.5 * own * own
        for b in range(len(mean)):
            z = (node - mean[b, lane]) / sd[b, lane]
            log_cdf, hazard[b] = normal_log_cdf(z) if b != arm and z < 8 else (0.0, 0.0)
            score[b] = z
            value += log_cdf
        weight = exp(value - peak) * 0.5 * (rising + 1 / rising)
        total += weight
        for b in range(len(mean)):
            by_mean[b] -= weight * hazard[b]
            by_sd[b] -= weight * hazard[b] * score[b]
        by_mean[arm] += weight * own
        by_sd[arm] += weight * (own * own - 1)
        if node > x and not value > peak - _DROP:
            break
        rising *= growth
    for b in range(len(mean)):
        by_mean[b] /= total * sd[b, lane]
        by_sd[b] /= total * sd[b, lane]
    return peak + log(total * scale * spacing * INVERSE_ROOT_TWO_PI / sd[arm, lane])


@inner
def _lay_grid(mean: Matrix, sd: Matrix, start: Vector, scale: Vector, spacing: Vector, end: Vector) -> int:
    """Each lane's x₀, s and step in t. Returns the number of nodes."""
    arms, lanes = mean.shape
    for i in range(lanes):
        start[i], end[i], scale[i] = -np.inf, -np.inf, np.inf
    for a in range(arms):
        for i in range(lanes):
            start[i] = max(start[i], mean[a, i] - _REACH * sd[a, i])
            end[i] = max(end[i], mean[a, i] + _REACH * sd[a, i])
    for a in range(arms):
        for i in range(lanes):
            scale[i] = min(scale[i], 4 * sd[a, i] if mean[a, i] + _REACH * sd[a, i] > start[i] else np.inf)
    return space_nodes(_spacing(arms), start, end, scale, spacing)


@inner
def space_nodes(widest: float, start: Vector, end: Vector, scale: Vector, spacing: Vector) -> int:
    """Each lane's step in t, at most `widest`, for a number of nodes that suits the most demanding lane."""
    lanes = len(start)
    for i in range(lanes):
        span = (end[i] - start[i]) / scale[i]
        spacing[i] = log(span + math.sqrt(span * span + 1))
    longest = 0.0
    for i in range(lanes):
        longest = max(longest, spacing[i])
    wanted = longest / widest + 1
    nodes = int(wanted) if 1 < wanted < _MOST_NODES else _MOST_NODES
    for i in range(lanes):
        spacing[i] /= nodes
    return nodes


@inner
def next_node(
    start: Vector, scale: Vector, spacing: Vector, growth: Vector, rising: Vector, x: Vector, weight: Vector
) -> None:
    """Step `rising`, which is exp(t), by `growth`, and set that node's place and weight."""
    for i in range(len(x)):
        rising[i] *= growth[i]
        falling = 1 / rising[i]
        x[i] = start[i] + 0.5 * scale[i] * (rising[i] - falling)
        weight[i] = 0.5 * scale[i] * spacing[i] * (rising[i] + falling)


@inner
def _two_arms(mean: Matrix, sd: Matrix, log_p: Matrix, kept: Matrix) -> None:
    """p = Φ(±z), with z = (μ₀ − μ₁) / s and s² = σ₀² + σ₁². `kept` has rows for 1/s, z, both slopes and both ln Φ."""
    precision, z = kept[0], kept[1]
    for row in range(len(z)):
        precision[row] = 1 / math.sqrt(sd[row, 0] ** 2 + sd[row, 1] ** 2)
        z[row] = (mean[row, 0] - mean[row, 1]) * precision[row]
    for row in range(len(z)):
        first, second = normal_log_cdf(z[row]), normal_log_cdf(-z[row])
        (kept[4, row], kept[2, row]), (kept[5, row], kept[3, row]) = first, second
    for row in range(len(z)):
        log_p[row, 0], log_p[row, 1] = kept[4, row], kept[5, row]


@inner
def _add_node(
    mean: Matrix, precision: Matrix, x: Vector, weight: Vector, hazard: Matrix, mass: Matrix, z: Matrix, tail: Matrix
) -> None:
    """Set hazard = f / F at x, multiply the node's weight by Π F, and add their product to each arm's mass.

    `z` and `tail` are scratch. The loops are kept short, so that the processor overlaps their turns.
    """
    arms, lanes = mean.shape
    for a in range(arms):
        for i in range(lanes):
            z[a, i] = (x[i] - mean[a, i]) * precision[a, i]
    scores, bells, tails = z.flat, hazard.flat, tail.flat
    for k in range(arms * lanes):
        bells[k] = exp(-0.5 * min(scores[k] * scores[k], 400.0))
    for k in range(arms * lanes):
        tails[k] = scaled_normal_tail(abs(scores[k])) * bells[k]
    for a in range(arms):
        for i in range(lanes):
            cdf = tail[a, i] if z[a, i] < 0 else 1 - tail[a, i]
            hazard[a, i] *= INVERSE_ROOT_TWO_PI * precision[a, i] / cdf
            weight[i] *= cdf
    for a in range(arms):
        for i in range(lanes):
            mass[a, i] += weight[i] * hazard[a, i]


@kernel("log_p", "kept", "node_starts", "places", "weights", "hazards")
def forward(mean: Matrix, sd: Matrix, wanted: MarkMatrix) -> tuple[Matrix, Cube, Indices, Matrix, Matrix, Cube]:
    """(row, arm) ln p. An unlikely arm is right to about 1e-9 absolutely, and relatively where it is `wanted`.

    The rest is for `backward`. `kept` is (block, arm, lane): each arm's mass on the shared grid, or −1
    if it had its own; with two arms, see `_two_arms`. Then come each block's first node, the
    (node, lane) places and weights times Π F, and the (node, arm, lane) hazards.
    """
    if mean.shape != sd.shape or mean.shape != wanted.shape:
        raise ValueError("the means and their sd differ in shape")
    rows, arms = mean.shape
    if arms == 2:
        log_p, kept = np.empty((rows, 2)), np.empty((1, 6, rows))
        _two_arms(mean, sd, log_p, kept[0])
        return log_p, kept, np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0)), np.empty((0, 0, 0))
    blocks, lanes = split(rows)
    log_p, kept, node_starts = np.empty((rows, arms)), np.empty((blocks, arms, lanes)), np.empty(blocks + 1, np.int64)
    mu, sigma, precision = np.empty((arms, lanes)), np.empty((arms, lanes)), np.empty((arms, lanes))
    found, z = np.empty((arms, lanes)), np.empty((arms, lanes))
    starts, scales, spacings = np.empty((blocks, lanes)), np.empty((blocks, lanes)), np.empty((blocks, lanes))
    growth, rising, total = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    scratch, node_starts[0] = np.empty((4, arms)), 0
    for block in range(blocks):
        load(mean, block, mu)
        load(sd, block, sigma)
        node_starts[block + 1] = node_starts[block] + _lay_grid(
            mu, sigma, starts[block], scales[block], spacings[block], total
        )
    nodes = node_starts[blocks]
    places, weights, hazards = np.empty((nodes, lanes)), np.empty((nodes, lanes)), np.empty((nodes, arms, lanes))

    for block in range(blocks):
        load(mean, block, mu)
        load(sd, block, sigma)
        mass, start, scale, spacing = kept[block], starts[block], scales[block], spacings[block]
        for i in range(lanes):
            growth[i], rising[i], total[i] = exp(spacing[i]), 1.0, 0.0
        for a in range(arms):
            for i in range(lanes):
                mass[a, i], precision[a, i] = 0.0, 1 / sigma[a, i]
        for node in range(node_starts[block], node_starts[block + 1]):
            x, weight = places[node], weights[node]
            next_node(start, scale, spacing, growth, rising, x, weight)
            _add_node(mu, precision, x, weight, hazards[node], mass, z, found)
        for a in range(arms):
            for i in range(lanes):
                total[i] += mass[a, i]
        for a in range(arms):
            for i in range(lanes):
                found[a, i] = log(mass[a, i] / total[i])
            for i in range(min(lanes, rows - block * lanes)):
                if mass[a, i] < _UNLIKELY and wanted[block * lanes + i, a]:
                    found[a, i], mass[a, i] = _unlikely_arm(a, i, mu, sigma, scratch), -1.0
        store(found, block, log_p)
    return log_p, kept, node_starts, places, weights, hazards


@kernel("d_mean", "d_sd")
def backward(
    mean: Matrix,
    sd: Matrix,
    kept: Cube,
    node_starts: Indices,
    places: Matrix,
    weights: Matrix,
    hazards: Cube,
    d_log_p: Matrix,
) -> tuple[Matrix, Matrix]:
    """With h = f / F:  ∂p_a/∂μ_b = −∫ h_a h_b Π F for b ≠ a, and ∂p_a/∂σ_b has z_b under the integral too.

    The case b = a follows from Σ p = 1.
    """
    (rows, arms), (blocks, _, lanes) = mean.shape, kept.shape
    d_mean, d_sd, scratch = np.empty((rows, arms)), np.empty((rows, arms)), np.empty((4, arms))
    if arms == 2:
        _two_arms_backward(sd, kept[0], d_log_p, d_mean, d_sd)
        return d_mean, d_sd
    mu, sigma, d_log = np.empty((arms, lanes)), np.empty((arms, lanes)), np.empty((arms, lanes))
    d_mass, d_mu, d_sigma = np.empty((arms, lanes)), np.empty((arms, lanes)), np.empty((arms, lanes))
    plain, weighted = np.empty(lanes), np.empty(lanes)
    for block in range(blocks):
        load(mean, block, mu)
        load(sd, block, sigma)
        load(d_log_p, block, d_log)
        mass = kept[block]
        for a in range(arms):
            for i in range(lanes):
                d_mass[a, i] = d_log[a, i] / mass[a, i] if mass[a, i] > 1e-200 else 0.0
                d_mu[a, i], d_sigma[a, i] = 0.0, 0.0
        for node in range(node_starts[block], node_starts[block + 1]):
            _add_node_backward(mu, places[node], weights[node], hazards[node], d_mass, plain, weighted, d_mu, d_sigma)
        for a in range(arms):
            for i in range(lanes):
                d_sigma[a, i] /= sigma[a, i]
        for a in range(arms):
            for i in range(lanes):
                if mass[a, i] < 0:
                    _unlikely_arm(a, i, mu, sigma, scratch)
                    for b in range(arms):
                        d_mu[b, i] += d_log[a, i] * scratch[0, b]
                        d_sigma[b, i] += d_log[a, i] * scratch[1, b]
        store(d_mu, block, d_mean)
        store(d_sigma, block, d_sd)
    return d_mean, d_sd


@inner
def _two_arms_backward(sd: Matrix, kept: Matrix, d_log_p: Matrix, d_mean: Matrix, d_sd: Matrix) -> None:
    for row in range(len(sd)):
        d_gap = (d_log_p[row, 0] * kept[2, row] - d_log_p[row, 1] * kept[3, row]) * kept[0, row]
        d_variance = -d_gap * kept[0, row] * kept[1, row]
        d_mean[row, 0], d_mean[row, 1] = d_gap, -d_gap
        d_sd[row, 0], d_sd[row, 1] = d_variance * sd[row, 0], d_variance * sd[row, 1]


@inner
def _add_node_backward(
    mean: Matrix,
    x: Vector,
    weight: Vector,
    hazard: Matrix,
    d_mass: Matrix,
    plain: Vector,
    weighted: Vector,
    d_mean: Matrix,
    d_sd: Matrix,
) -> None:
    """Add one node's terms; those of `d_sd` are still to be divided by σ. `plain` is Σ h, and `weighted` Σ h·d_mass."""
    arms, lanes = mean.shape
    for i in range(lanes):
        plain[i], weighted[i] = 0.0, 0.0
    for a in range(arms):
        for i in range(lanes):
            plain[i] += hazard[a, i]
            weighted[i] += hazard[a, i] * d_mass[a, i]
    for a in range(arms):
        for i in range(lanes):
            term = weight[i] * hazard[a, i] * (d_mass[a, i] * plain[i] - weighted[i])
            d_mean[a, i] += term
            d_sd[a, i] += term * (x[i] - mean[a, i])


log_chance_greatest = Differentiable(forward, backward)
