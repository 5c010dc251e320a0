"""v-LITE sampling: q_a = v(z_a), with z_a = (μ_a − κ) / σ_a and κ such that Σ q_a = 1 (equation 4).

The *leader* is the arm that reaches q = ½ at the greatest κ. Newton's method, corrected for curvature, solves

    r(κ) = ln Σ_others q − ln(1 − q_leader) = 0,

which stays nearly straight when the leader has almost all the mass. Inside a block, arrays are (arm, lane) or (lane,).
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_ilite.compiled.differentiable import Differentiable
from bayes_ilite.compiled.jit import Cube, Kernel, Matrix, Vector, inner, kernel
from bayes_ilite.learner.kernels import link_functions as v
from bayes_ilite.learner.kernels.lanes import load, split, store
from bayes_ilite.learner.kernels.link_functions import LinkTable
from bayes_ilite.learner.kernels.special import exp, log

_PURE_NEWTON_STEPS = 14


@inner
def _find_leader(median: float, mean: Matrix, sd: Matrix, leader: Vector, top: Vector, top_sd: Vector) -> None:
    """`top` is the κ at which the leader has q = ½, and `top_sd` is the leader's σ."""
    arms, lanes = mean.shape
    for i in range(lanes):
        leader[i], top[i] = 0.0, -np.inf
    for a in range(arms):
        for i in range(lanes):
            halfway = mean[a, i] - sd[a, i] * median
            leader[i] = max(leader[i], a * (halfway > top[i]))
            top[i] = max(top[i], halfway)
    for i in range(lanes):
        top_sd[i] = sd[int(leader[i]), i]


@inner
def _bracket(
    table: LinkTable,
    mean: Matrix,
    sd: Matrix,
    leader: Vector,
    top: Vector,
    top_sd: Vector,
    kappa: Vector,
    low: Vector,
    high: Vector,
) -> None:
    """Below `low` a second arm would pass ½. κ starts where it would be with only the leader's closest rival."""
    arms, lanes = mean.shape
    for i in range(lanes):
        kappa[i], low[i], high[i] = -np.inf, -np.inf, -np.inf
    for a in range(arms):
        for i in range(lanes):
            high[i] = max(high[i], mean[a, i] - sd[a, i] * table.far_left)
        for i in range(lanes):
            halfway = mean[a, i] - sd[a, i] * table.median
            between = halfway + (top[i] - halfway) * sd[a, i] / (sd[a, i] + top_sd[i])
            low[i] = max(low[i], -np.inf if leader[i] == a else halfway)
            kappa[i] = max(kappa[i], -np.inf if leader[i] == a else between)


@inner
def _add_up_others(
    exponent: Matrix, factor: Matrix, density: Matrix, weight: Matrix, peak: Vector, total: Vector, steepness: Vector
) -> None:
    """Σ q = total·exp(peak). On entry `weight` is 1/σ; it leaves as v′/σ in the same unit, with sum `steepness`."""
    arms, lanes = exponent.shape
    for i in range(lanes):
        peak[i], total[i], steepness[i] = -np.inf, 0.0, 0.0
    for a in range(arms):
        for i in range(lanes):
            peak[i] = max(peak[i], exponent[a, i])
    for a in range(arms):
        for i in range(lanes):
            size = exp(exponent[a, i] - peak[i])
            total[i] += size * factor[a, i]
            weight[a, i] *= size * density[a, i]
        for i in range(lanes):
            steepness[i] += weight[a, i]


@inner
def _allow_for_curvature(
    kappa: Vector, residual: Vector, fall: Vector, newton: Vector, before: Matrix, stride: Vector
) -> None:
    """Halley's step from Newton's, with r″ from the cubic through this point and the last. `fall` is −r′.

    `before` holds the last κ, r and −r′. Where they are NaN, or the correction is large, the step is Newton's.
    """
    for i in range(len(kappa)):
        moved = kappa[i] - before[0, i]
        bend = ((2 * fall[i] + before[2, i]) * moved + 3 * (residual[i] - before[1, i])) / (moved * moved * fall[i])
        shrinkage = 1 + newton[i] * bend
        stride[i] = newton[i] / (shrinkage if (shrinkage > 0.5) & (shrinkage < 2) else 1.0)
    for i in range(len(kappa)):
        before[0, i], before[1, i], before[2, i] = kappa[i], residual[i], fall[i]


@inner
def _advance(
    residual: Vector, step: Vector, kappa: Vector, low: Vector, high: Vector, tolerance: float, bisect: bool
) -> bool:
    """Take the `step` where it stays in the bracket, and halve that elsewhere; False if every lane is solved."""
    unsolved = 0
    for i in range(len(kappa)):
        solved = not ((abs(residual[i]) > tolerance) & (abs(step[i]) > 1e-15 * abs(kappa[i])))
        residual[i] = 0.0 if solved else residual[i]
        unsolved += not solved
    if unsolved == 0:
        return False
    for i in range(len(kappa)):
        below = kappa[i] if residual[i] > 0 else low[i]
        above = kappa[i] if residual[i] < 0 else high[i]
        newton = kappa[i] + step[i]
        trusted = (residual[i] == 0) | ((below <= newton) & (newton <= above) & (not bisect))
        low[i], high[i], kappa[i] = below, above, newton if trusted else 0.5 * (below + above)
    return True


@kernel("d_mean", "d_sd")
def backward(z: Cube, slope: Cube, kappa_slope: Cube, d_log_q: Matrix) -> tuple[Matrix, Matrix]:
    """With g_a = d_log_q_a · slope_a:  d_μ_a = g_a − (∂κ/∂μ_a) Σ g,  and  d_σ_a = −z_a d_μ_a."""
    (rows, arms), lanes = d_log_q.shape, z.shape[2]
    d_mean, d_sd = np.empty((rows, arms)), np.empty((rows, arms))
    for block in range(len(z)):
        for i in range(min(lanes, rows - block * lanes)):
            row, total = block * lanes + i, 0.0
            for a in range(arms):
                total += d_log_q[row, a] * slope[block, a, i]
            for a in range(arms):
                d_mean[row, a] = d_log_q[row, a] * slope[block, a, i] - total * kappa_slope[block, a, i]
                d_sd[row, a] = -z[block, a, i] * d_mean[row, a]
    return d_mean, d_sd


class LinkKernels(NamedTuple):
    """For one link: the solve, and ln v with its slope. Each takes a LinkTable's fields last."""

    forward: Kernel
    log_cdf: Kernel

    @property
    def solve(self) -> Differentiable:
        return Differentiable(self.forward, backward)


def _kernels(home: str, log_cdf: Any, log_survival: Any, lower_half: Any) -> LinkKernels:
    @kernel("log_q", "z", "slope", "kappa_slope", home=f"{home}.forward")
    def forward(
        mean: Matrix,
        sd: Matrix,
        tolerance: float,
        median: float,
        far_left: float,
        scale: float,
        first_node: float,
        logits: Matrix,
    ) -> tuple[Matrix, Cube, Cube, Cube]:
        """(row, arm) ln q, to about `tolerance` squared.

        The rest is (block, arm, lane), for `backward`: z; slope = v′ / (v σ); and ∂κ/∂μ = (v′/σ) / Σ (v′/σ).
        """
        if mean.shape != sd.shape:
            raise ValueError("the means and their sd differ in shape")
        table, (rows, arms) = LinkTable(median, far_left, scale, first_node, logits), mean.shape
        blocks, lanes = split(rows)
        log_q, kept = np.empty((rows, arms)), (blocks, arms, lanes)
        all_z, all_slopes, all_weights = np.empty(kept), np.empty(kept), np.empty(kept)
        mu, sigma, precision = np.empty((arms, lanes)), np.empty((arms, lanes)), np.empty((arms, lanes))
        exponent, factor = np.empty((arms, lanes)), np.empty((arms, lanes))
        leader, top, top_sd = np.empty(lanes), np.empty(lanes), np.empty(lanes)
        kappa, low, high = np.empty(lanes), np.empty(lanes), np.empty(lanes)
        step, stride, fall, before = np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty((3, lanes))
        leader_z, hazard, peak = np.empty(lanes), np.empty(lanes), np.empty(lanes)
        total, steepness, residual = np.empty(lanes), np.empty(lanes), np.empty(lanes)
        leader_value, leader_slope = np.empty(lanes), np.empty(lanes)
        for block in range(blocks):
            z, slope, weight = all_z[block], all_slopes[block], all_weights[block]
            load(mean, block, mu)
            load(sd, block, sigma)
            _find_leader(median, mu, sigma, leader, top, top_sd)
            _bracket(table, mu, sigma, leader, top, top_sd, kappa, low, high)
            for a in range(arms):
                for i in range(lanes):
                    precision[a, i] = 1 / sigma[a, i]
            for i in range(lanes):
                before[0, i] = np.nan

            for attempt in range(200):
                for a in range(arms):
                    for i in range(lanes):
                        z[a, i], weight[a, i] = (mu[a, i] - kappa[i]) * precision[a, i], precision[a, i]
                    for i in range(lanes):
                        exponent[a, i], factor[a, i], slope[a, i] = lower_half(table, z[a, i])
                for i in range(lanes):
                    leader_z[i], exponent[int(leader[i]), i] = z[int(leader[i]), i], -np.inf
                _add_up_others(exponent, factor, slope, weight, peak, total, steepness)
                for i in range(lanes):
                    residual[i], hazard[i] = log_survival(table, leader_z[i])
                for i in range(lanes):
                    residual[i] = peak[i] + log(total[i]) - residual[i]
                for i in range(lanes):
                    hazard[i] *= total[i] / top_sd[i]
                    steepness[i] += hazard[i]
                for i in range(lanes):
                    fall[i] = steepness[i] / total[i]
                for i in range(lanes):
                    step[i] = residual[i] / fall[i]
                _allow_for_curvature(kappa, residual, fall, step, before, stride)
                bisect = attempt >= _PURE_NEWTON_STEPS and attempt % 2 == 0
                if not _advance(residual, stride, kappa, low, high, tolerance, bisect):
                    break

            for i in range(lanes):
                leader_value[i], leader_slope[i] = log_cdf(table, leader_z[i])
            for i in range(lanes):
                a = int(leader[i])
                exponent[a, i], factor[a, i], slope[a, i], weight[a, i] = (
                    leader_value[i],
                    1.0,
                    leader_slope[i],
                    hazard[i],
                )
            # The last Newton step is applied to the result, which squares its error.
            for a in range(arms):
                for i in range(lanes):
                    slope[a, i] *= precision[a, i] / factor[a, i]
                for i in range(lanes):
                    exponent[a, i] += log(factor[a, i]) - slope[a, i] * step[i]
                for i in range(lanes):
                    z[a, i] -= step[i] * precision[a, i]
                    weight[a, i] /= steepness[i]
            store(exponent, block, log_q)
        return log_q, all_z, all_slopes, all_weights

    @kernel("value", "slope", home=f"{home}.log_cdf")
    def each_log_cdf(
        z: Vector, median: float, far_left: float, scale: float, first_node: float, logits: Matrix
    ) -> tuple[Vector, Vector]:
        table, value, slope = LinkTable(median, far_left, scale, first_node, logits), np.empty(len(z)), np.empty(len(z))
        for i in range(len(z)):
            value[i], slope[i] = log_cdf(table, z[i])
        return value, slope

    return LinkKernels(forward, each_log_cdf)


PHI = _kernels("PHI", v.phi_log_cdf, v.phi_log_survival, v.phi_lower_half)
PSI = _kernels("PSI", v.psi_log_cdf, v.psi_log_survival, v.psi_lower_half)
LOGISTIC = _kernels("LOGISTIC", v.logistic_log_cdf, v.logistic_log_survival, v.logistic_lower_half)
TABULATED = _kernels("TABULATED", v.tabulated_log_cdf, v.tabulated_log_survival, v.tabulated_lower_half)
