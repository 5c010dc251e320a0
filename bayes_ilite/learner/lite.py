"""v-LITE sampling: q_a = v((μ_a − κ) / σ_a), with κ such that Σ q_a = 1 (equation 4).

Arrays are (arm, lane). Each lane is one set of beliefs, and all lanes are solved in step so that
the inner loops vectorise.
"""

import numpy as np

from bayes_ilite.compiled import Cube, Matrix, kernel
from bayes_ilite.learner.link_kernels import CompiledLink, log_cdf, log_survival
from bayes_ilite.learner.special import exp, log

# The last Newton step is applied to the result, so the error is about the square of this.
_TOLERANCE = 3e-7
_PURE_NEWTON_STEPS = 14


@kernel
def _start(
    link: CompiledLink, even: float, mean: Matrix, sd: Matrix, memory: Matrix, planes: Cube, rows: Matrix
) -> None:
    """Find each lane's leading arm, bracket κ, and predict it from the last solution in `memory`."""
    arms, lanes = mean.shape
    precision = planes[2]
    kappa, low, high, leader, top = rows[0], rows[1], rows[2], rows[3], rows[4]
    for i in range(lanes):
        kappa[i], low[i], high[i], top[i], leader[i] = memory[arms, i], np.inf, -np.inf, -np.inf, 0.0
    for a in range(arms):
        for i in range(lanes):
            precision[a, i] = 1 / sd[a, i]
            kappa[i] += memory[a, i] * mean[a, i]
        for i in range(lanes):
            edge = mean[a, i] - sd[a, i] * even
            low[i], high[i] = min(low[i], edge), max(high[i], edge)
        for i in range(lanes):
            halfway = mean[a, i] - sd[a, i] * link.median
            leader[i] = a if halfway > top[i] else leader[i]
            top[i] = max(top[i], halfway)
    for i in range(lanes):
        kappa[i] = min(max(kappa[i], low[i]), high[i]) if kappa[i] == kappa[i] else high[i]


@kernel
def forward(
    link: CompiledLink,
    even: float,
    mean: Matrix,
    sd: Matrix,
    memory: Matrix,
    planes: Cube,
    rows: Matrix,
    out: Matrix,
) -> None:
    """out = ln q. `even` is v⁻¹(1/K). Leaves ∂κ/∂μ and an intercept for κ in `memory`.

    Newton's method runs on ln Σ_others q − ln(1 − q_leader), which stays well behaved when the
    leader has nearly all the mass.
    """
    arms, lanes = mean.shape
    _start(link, even, mean, sd, memory, planes, rows)
    z, slope, precision = planes[0], planes[1], planes[2]
    kappa, low, high, leader, peak = rows[0], rows[1], rows[2], rows[3], rows[4]
    leader_z, rest, hazard, total, steepness = rows[5], rows[6], rows[7], rows[8], rows[9]
    step, residual = rows[10], rows[11]
    for attempt in range(200):
        for a in range(arms):
            for i in range(lanes):
                z[a, i] = (mean[a, i] - kappa[i]) * precision[a, i]
        log_cdf(link, z.reshape(arms * lanes), out.reshape(arms * lanes), slope.reshape(arms * lanes))
        for i in range(lanes):
            leader_z[i], peak[i], total[i], steepness[i] = z[int(leader[i]), i], -np.inf, 0.0, 0.0
        log_survival(link, leader_z, rest, hazard)
        for i in range(lanes):
            hazard[i] *= precision[int(leader[i]), i]
        for a in range(arms):
            for i in range(lanes):
                peak[i] = max(peak[i], -np.inf if leader[i] == a else out[a, i])
        for a in range(arms):
            for i in range(lanes):
                share = exp(out[a, i] - peak[i])
                share = 0.0 if leader[i] == a else share
                pull = share * slope[a, i] * precision[a, i]
                memory[a, i] = pull
                total[i] += share
                steepness[i] += pull
        for i in range(lanes):
            residual[i] = peak[i] + log(total[i]) - rest[i]
            steepness[i] = steepness[i] / total[i] + hazard[i]
        unsolved = 0
        for i in range(lanes):
            step[i] = residual[i] / steepness[i]
            solved = not ((abs(residual[i]) > _TOLERANCE) & (abs(step[i]) > 1e-15 * abs(kappa[i])))
            residual[i] = 0.0 if solved else residual[i]
            unsolved += not solved
        if unsolved == 0:
            break
        bisect = attempt >= _PURE_NEWTON_STEPS and attempt % 2 == 0
        for i in range(lanes):
            below = kappa[i] if residual[i] > 0 else low[i]
            above = kappa[i] if residual[i] < 0 else high[i]
            newton = kappa[i] + step[i]
            trusted = (residual[i] == 0) | ((below <= newton) & (newton <= above) & (not bisect))
            low[i], high[i], kappa[i] = below, above, newton if trusted else 0.5 * (below + above)
    for i in range(lanes):
        memory[int(leader[i]), i] = hazard[i] * total[i]
    for i in range(lanes):
        memory[arms, i], total[i] = kappa[i] + step[i], 1 / (total[i] * steepness[i])
    for a in range(arms):
        for i in range(lanes):
            move = step[i] * precision[a, i]
            z[a, i] -= move
            out[a, i] -= slope[a, i] * move
        for i in range(lanes):
            memory[a, i] *= total[i]
            memory[arms, i] -= memory[a, i] * mean[a, i]


@kernel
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
