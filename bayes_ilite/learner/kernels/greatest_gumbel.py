"""The chance that each of independent Gumbel draws is the greatest, on greatest_draw.py's widening grid.

With z = (x − μ) / σ, a draw has F = exp(−e^−z) and f / F = e^−z / σ. An arm's e^−z is kept relative to
its value at the grid's start, so its chance does not underflow however far behind it is.
"""

import math

import numpy as np

from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import Cube, Indices, Matrix, Vector, inner, kernel
from bayes_ilite.learner.kernels.greatest_draw import next_node, space_nodes
from bayes_ilite.learner.kernels.lanes import load, split, store
from bayes_ilite.learner.kernels.special import exp, log

# In σ: F is e^−30 this far to the left, and a hazard falls by e^−17 over the second distance.
_LEFT, _RIGHT = 3.4, 17.0


@inner
def _lay_grid(mean: Matrix, sd: Matrix, start: Vector, scale: Vector, spacing: Vector, end: Vector) -> int:
    arms, lanes = mean.shape
    for i in range(lanes):
        start[i], end[i], scale[i] = -np.inf, 0.0, np.inf
    for a in range(arms):
        for i in range(lanes):
            start[i] = max(start[i], mean[a, i] - _LEFT * sd[a, i])
            end[i] = max(end[i], (_LEFT + _RIGHT) * sd[a, i])
            scale[i] = min(scale[i], 3 * sd[a, i])
    for i in range(lanes):
        end[i] += start[i]
    return space_nodes(0.16 / math.sqrt(math.log(arms + 1)), start, end, scale, spacing)


@kernel("log_p", "masses", "leads", "node_starts", "places", "weights", "decays")
def forward(mean: Matrix, sd: Matrix) -> tuple[Matrix, Cube, Cube, Indices, Matrix, Matrix, Cube]:
    """(row, arm) ln p, right to about 1e-6 for chances above 1e-6.

    The rest is for `backward`. An arm's e^−z is its `lead`, the value at the start, times a node's `decay`. Its
    `mass` is the sum of the decays by the nodes' weights, which include Π F.
    """
    if mean.shape != sd.shape:
        raise ValueError("the means and their sd differ in shape")
    rows, arms = mean.shape
    blocks, lanes = split(rows)
    log_p, node_starts = np.empty((rows, arms)), np.empty(blocks + 1, np.int64)
    masses, leads = np.empty((blocks, arms, lanes)), np.empty((blocks, arms, lanes))
    mu, sigma, found = np.empty((arms, lanes)), np.empty((arms, lanes)), np.empty((arms, lanes))
    starts, scales, spacings = np.empty((blocks, lanes)), np.empty((blocks, lanes)), np.empty((blocks, lanes))
    growth, rising, total, precision = np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty((arms, lanes))
    node_starts[0] = 0
    for block in range(blocks):
        load(mean, block, mu)
        load(sd, block, sigma)
        wanted = _lay_grid(mu, sigma, starts[block], scales[block], spacings[block], total)
        node_starts[block + 1] = node_starts[block] + wanted
    nodes = node_starts[blocks]
    places, weights, decays = np.empty((nodes, lanes)), np.empty((nodes, lanes)), np.empty((nodes, arms, lanes))

    for block in range(blocks):
        load(mean, block, mu)
        load(sd, block, sigma)
        mass, lead, start = masses[block], leads[block], starts[block]
        for i in range(lanes):
            growth[i], rising[i] = exp(spacings[block, i]), 1.0
        for a in range(arms):
            for i in range(lanes):
                precision[a, i] = 1 / sigma[a, i]
                found[a, i] = (mu[a, i] - start[i]) * precision[a, i]
            for i in range(lanes):
                mass[a, i], lead[a, i] = 0.0, exp(found[a, i])
        for node in range(node_starts[block], node_starts[block + 1]):
            next_node(start, scales[block], spacings[block], growth, rising, places[node], weights[node])
            _add_node(start, precision, lead, places[node], weights[node], decays[node], mass, total)
        for i in range(lanes):
            total[i] = 0.0
        for a in range(arms):
            for i in range(lanes):
                total[i] += lead[a, i] * mass[a, i] * precision[a, i]
        for a in range(arms):
            for i in range(lanes):
                found[a, i] += log(mass[a, i] * precision[a, i] / total[i])
        store(found, block, log_p)
    return log_p, masses, leads, node_starts, places, weights, decays


@inner
def _add_node(
    start: Vector,
    precision: Matrix,
    lead: Matrix,
    x: Vector,
    weight: Vector,
    decay: Matrix,
    mass: Matrix,
    total: Vector,
) -> None:
    arms, lanes = lead.shape
    for i in range(lanes):
        total[i] = 0.0
    for a in range(arms):
        for i in range(lanes):
            decay[a, i] = exp(max((start[i] - x[i]) * precision[a, i], -200.0))
        for i in range(lanes):
            total[i] += lead[a, i] * decay[a, i]
    for i in range(lanes):
        weight[i] *= exp(-min(total[i], 200.0))
    for a in range(arms):
        for i in range(lanes):
            mass[a, i] += weight[i] * decay[a, i]


@kernel("d_mean", "d_sd")
def backward(
    mean: Matrix,
    sd: Matrix,
    masses: Cube,
    leads: Cube,
    node_starts: Indices,
    places: Matrix,
    weights: Matrix,
    decays: Cube,
    d_log_p: Matrix,
) -> tuple[Matrix, Matrix]:
    """With E_a the average under arm a's integrand:  σ_b ∂ln p_a/∂μ_b = [a = b] − E_a e^−z_b.

    The slope in σ_b has z_b inside the averages too, and a further −[a = b].
    """
    rows, (blocks, arms, lanes) = len(mean), masses.shape
    d_mean, d_sd, together = np.empty((rows, arms)), np.empty((rows, arms)), np.empty(lanes)
    mu, sigma, d_log = np.empty((arms, lanes)), np.empty((arms, lanes)), np.empty((arms, lanes))
    d_mass, d_mu, d_sigma = np.empty((arms, lanes)), np.empty((arms, lanes)), np.empty((arms, lanes))
    for block in range(blocks):
        load(mean, block, mu)
        load(sd, block, sigma)
        load(d_log_p, block, d_log)
        for a in range(arms):
            for i in range(lanes):
                d_mass[a, i], d_mu[a, i], d_sigma[a, i] = d_log[a, i] / masses[block, a, i], 0.0, 0.0
        for node in range(node_starts[block], node_starts[block + 1]):
            given = places[node], weights[node], decays[node]
            _add_node_backward(mu, leads[block], *given, d_mass, together, d_mu, d_sigma)
        for a in range(arms):
            for i in range(lanes):
                d_mu[a, i] /= sigma[a, i]
                d_sigma[a, i] = (d_sigma[a, i] / sigma[a, i] - d_log[a, i]) / sigma[a, i]
        store(d_mu, block, d_mean)
        store(d_sigma, block, d_sd)
    return d_mean, d_sd


@inner
def _add_node_backward(
    mean: Matrix,
    lead: Matrix,
    x: Vector,
    weight: Vector,
    decay: Matrix,
    d_mass: Matrix,
    together: Vector,
    d_mean: Matrix,
    d_sd: Matrix,
) -> None:
    arms, lanes = mean.shape
    for i in range(lanes):
        together[i] = 0.0
    for a in range(arms):
        for i in range(lanes):
            together[i] += decay[a, i] * d_mass[a, i]
    for a in range(arms):
        for i in range(lanes):
            term = weight[i] * decay[a, i] * (d_mass[a, i] - lead[a, i] * together[i])
            d_mean[a, i] += term
            d_sd[a, i] += term * (x[i] - mean[a, i])


log_chance_greatest = Differentiable(forward, backward)
