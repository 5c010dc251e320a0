"""v-LITE sampling: q_a = v((μ_a − κ) / σ_a), with κ such that Σ q_a = 1 (equation 4).

Arrays are (arm, lane). Each lane is one set of beliefs, and all lanes are solved in step so that
the inner loops vectorise.
"""

import numpy as np

from bayes_ilite.compiled import Cube, Matrix, inner_kernel
from bayes_ilite.learner.link_kernels import PHI, CompiledLink, log_cdf, log_survival, lower_half
from bayes_ilite.learner.special import exp, log

_PURE_NEWTON_STEPS = 14


@inner_kernel
def _start(
    link: CompiledLink, even: float, mean: Matrix, sd: Matrix, memory: Matrix, planes: Cube, rows: Matrix
) -> None:
    """Find each lane's leading arm, bracket κ, and predict it from the last solution in `memory`.

    κ is at least `second`, where a second arm would reach one half, so all but the leader stay below their median.
    """
    arms, lanes = mean.shape
    precision = planes[2]
    kappa, low, high, leader, top, second = rows[0], rows[1], rows[2], rows[3], rows[4], rows[12]
    for i in range(lanes):
        kappa[i], low[i], high[i] = memory[arms, i], np.inf, -np.inf
    for i in range(lanes):
        top[i], second[i], leader[i] = -np.inf, -np.inf, 0.0
    for a in range(arms):
        for i in range(lanes):
            precision[a, i] = 1 / sd[a, i]
            kappa[i] += memory[a, i] * mean[a, i]
        for i in range(lanes):
            edge = mean[a, i] - sd[a, i] * even
            low[i], high[i] = min(low[i], edge), max(high[i], edge)
        for i in range(lanes):
            halfway, best = mean[a, i] - sd[a, i] * link.median, top[i]
            leader[i] = max(leader[i], a * (halfway > best))
            top[i], second[i] = max(best, halfway), max(second[i], min(best, halfway))
    for i in range(lanes):
        kappa[i] = min(max(kappa[i], low[i], second[i]), high[i]) if kappa[i] == kappa[i] else high[i]


@inner_kernel
def _linearise(link: CompiledLink, mean: Matrix, memory: Matrix, planes: Cube, rows: Matrix, exponent: Matrix) -> None:
    """The residual ln Σ_others q − ln(1 − q_leader) at κ, and how steeply it falls.

    This form of Σ q = 1 stays well behaved when the leader has nearly all the mass.
    """
    arms, lanes = mean.shape
    z, density, precision, factor = planes[0], planes[1], planes[2], planes[3]
    kappa, leader, peak, leader_z, rest = rows[0], rows[3], rows[4], rows[5], rows[6]
    hazard, total, steepness, residual = rows[7], rows[8], rows[9], rows[11]
    for a in range(arms):
        for i in range(lanes):
            z[a, i] = (mean[a, i] - kappa[i]) * precision[a, i]
    size = arms * lanes
    lower_half(link, z.reshape(size), exponent.reshape(size), factor.reshape(size), density.reshape(size))
    for i in range(lanes):
        leader_z[i], exponent[int(leader[i]), i] = z[int(leader[i]), i], -np.inf
        peak[i], total[i], steepness[i] = -np.inf, 0.0, 0.0
    log_survival(link, leader_z, rest, hazard)
    for i in range(lanes):
        hazard[i] *= precision[int(leader[i]), i]
    for a in range(arms):
        for i in range(lanes):
            peak[i] = max(peak[i], exponent[a, i])
    for a in range(arms):
        for i in range(lanes):
            memory[a, i] = exp(exponent[a, i] - peak[i])
        for i in range(lanes):
            total[i] += memory[a, i] * factor[a, i]
            memory[a, i] *= density[a, i] * precision[a, i]
            steepness[i] += memory[a, i]
    for i in range(lanes):
        residual[i] = peak[i] + log(total[i]) - rest[i]
        steepness[i] = steepness[i] / total[i] + hazard[i]


@inner_kernel
def _advance(rows: Matrix, tolerance: float, bisect: bool) -> bool:
    """Take a bracketed Newton step, unless every lane is solved."""
    kappa, low, high, steepness, step, residual, second = (
        rows[0],
        rows[1],
        rows[2],
        rows[9],
        rows[10],
        rows[11],
        rows[12],
    )
    unsolved = 0
    for i in range(len(kappa)):
        step[i] = residual[i] / steepness[i]
        solved = not ((abs(residual[i]) > tolerance) & (abs(step[i]) > 1e-15 * abs(kappa[i])))
        residual[i] = 0.0 if solved else residual[i]
        unsolved += not solved
    if unsolved == 0:
        return False
    for i in range(len(kappa)):
        below = kappa[i] if residual[i] > 0 else low[i]
        above = kappa[i] if residual[i] < 0 else high[i]
        newton = max(kappa[i] + step[i], second[i])
        trusted = (residual[i] == 0) | ((below <= newton) & (newton <= above) & (not bisect))
        low[i], high[i], kappa[i] = below, above, newton if trusted else 0.5 * (max(below, second[i]) + above)
    return True


@inner_kernel
def forward(
    link: CompiledLink,
    even: float,
    tolerance: float,
    mean: Matrix,
    sd: Matrix,
    memory: Matrix,
    planes: Cube,
    rows: Matrix,
    out: Matrix,
) -> None:
    """out = ln q. `even` is v⁻¹(1/K). Leaves ∂κ/∂μ and an intercept for κ in `memory`."""
    arms, lanes = mean.shape
    _start(link, even, mean, sd, memory, planes, rows)
    for attempt in range(200):
        _linearise(link, mean, memory, planes, rows, out)
        if not _advance(rows, tolerance, attempt >= _PURE_NEWTON_STEPS and attempt % 2 == 0):
            break
    z, slope, precision, factor = planes[0], planes[1], planes[2], planes[3]
    kappa, leader, leader_z, hazard, total, steepness, step = (
        rows[0],
        rows[3],
        rows[5],
        rows[7],
        rows[8],
        rows[9],
        rows[10],
    )
    leader_value, leader_slope = rows[6], rows[13]
    log_cdf(link, leader_z, leader_value, leader_slope)
    for i in range(lanes):
        a = int(leader[i])
        memory[a, i], out[a, i], slope[a, i], factor[a, i] = hazard[i] * total[i], leader_value[i], leader_slope[i], 1.0
    for i in range(lanes):
        memory[arms, i], total[i] = kappa[i] + step[i], 1 / (total[i] * steepness[i])
    for a in range(arms):
        if link.kind == PHI:
            for i in range(lanes):
                out[a, i] += log(factor[a, i])
                slope[a, i] /= factor[a, i]
        # The last Newton step is applied to the result, which squares its error.
        for i in range(lanes):
            move = step[i] * precision[a, i]
            z[a, i] -= move
            out[a, i] -= slope[a, i] * move
        for i in range(lanes):
            memory[a, i] *= total[i]
            memory[arms, i] -= memory[a, i] * mean[a, i]


@inner_kernel
def backward(memory: Matrix, planes: Cube, rows: Matrix, pull: Matrix, d_mean: Matrix, d_sd: Matrix) -> None:
    """Carry `pull`, a gradient in ln q, back to the beliefs; κ moves by the implicit function theorem."""
    arms, lanes = pull.shape
    z, slope, precision, total = planes[0], planes[1], planes[2], rows[0]
    total[:] = 0.0
    for a in range(arms):
        for i in range(lanes):
            d_mean[a, i] = pull[a, i] * slope[a, i] * precision[a, i]
            total[i] += d_mean[a, i]
    for a in range(arms):
        for i in range(lanes):
            d_mean[a, i] -= total[i] * memory[a, i]
            d_sd[a, i] = -z[a, i] * d_mean[a, i]
