"""The model's log density and its gradient, compiled.

Its arguments are `values`, each subject's parameter vector, and `x`, which holds the true means'
latent values and then each cell's standard normal innovation.
"""

import math
from typing import NamedTuple

from bayes_ilite.bayes.latent import CORRELATED, LEARNERS_PRIOR, RATES, bernoulli_belief, world_sd
from bayes_ilite.compiled import (
    Cube,
    Cubes,
    IndexCube,
    Indices,
    Matrix,
    Vector,
    inner_kernel,
    kernel,
    pasted_kernel,
)
from bayes_ilite.learner import rule as rules
from bayes_ilite.learner.formulas import angle, gaussian_update
from bayes_ilite.learner.parameters import BASE_RATE, LAPSE, NOISE, PRIOR, TEMPERATURE, WORLD
from bayes_ilite.learner.rule import LITE, Rule, Scratch
from bayes_ilite.learner.special import exp, log


class Paths(NamedTuple):
    """The order and weights in which innovations add up to latent values; see `innovation_weights`."""

    arms: int
    cell_starts: Indices
    arm: Indices
    own: Vector
    lasting: Vector


class Model(NamedTuple):
    """`subject` and `pulls` are per slot. The arrays from `slot_of` on are in blocks of epochs."""

    rule: Rule
    paths: Paths
    world: int
    world_precision: Matrix
    prior: Matrix
    subject: Indices
    pulls: Vector
    has_unknowns: int
    slot_of: IndexCube
    counts: Cube
    weights: Cubes
    mixing: Cubes
    mixed_sd: Cube


class Work(NamedTuple):
    """One chain's memory. `slots` has the rows named below, and `memory` the κ solver's state for each block."""

    natural: Matrix
    slots: Matrix
    state: Vector
    block: Cube
    lanes: Matrix
    memory: Cube
    scratch: Scratch


LATENT, MEAN, SD, MEAN_SLOPE, SD_SLOPE, D_MEAN, D_SD, D_LATENT = range(8)
PRIOR_MEAN, PRIOR_SUCCESSES, PRIOR_FAILURES = range(3)


@kernel
def add_up(paths: Paths, x: Vector, state: Vector, latent: Vector) -> None:
    for episode in range(len(paths.cell_starts) - 1):
        for a in range(paths.arms):
            state[a] = latent[episode * paths.arms + a] = x[episode * paths.arms + a]
        for slot in range(paths.cell_starts[episode + 1] - 1, paths.cell_starts[episode] - 1, -1):
            a = paths.arm[slot]
            latent[slot] = state[a] + paths.own[slot] * x[slot]
            state[a] += paths.lasting[slot] * x[slot]


@kernel
def add_up_backward(paths: Paths, d_latent: Vector, state: Vector, d_x: Vector) -> None:
    for episode in range(len(paths.cell_starts) - 1):
        for a in range(paths.arms):
            state[a] = 0.0
        for slot in range(paths.cell_starts[episode], paths.cell_starts[episode + 1]):
            a = paths.arm[slot]
            d_x[slot] = paths.own[slot] * d_latent[slot] + paths.lasting[slot] * state[a]
            state[a] += d_latent[slot]
        for a in range(paths.arms):
            d_x[episode * paths.arms + a] = state[a] + d_latent[episode * paths.arms + a]


@inner_kernel
def _slot_beliefs(model: Model, natural: Matrix, slots: Matrix) -> None:
    """Each slot's belief, and its slopes in the latent value."""
    for slot in range(slots.shape[1]):
        s, a, pulls, latent = (
            model.subject[slot],
            model.paths.arm[slot],
            model.pulls[slot],
            slots[LATENT, slot],
        )
        slots[D_MEAN, slot], slots[D_SD, slot] = 0.0, 0.0
        if model.world == RATES:
            at, nudge = angle(natural[s, BASE_RATE]) + latent, 1e-5 / math.sqrt(pulls + 1)
            good, bad, as_angle = (
                model.prior[PRIOR_SUCCESSES, a],
                model.prior[PRIOR_FAILURES, a],
                model.rule.policy != LITE,
            )
            # The mean of two points this close is the value between them to rounding error.
            mean_below, sd_below = bernoulli_belief(at - nudge, pulls, good, bad, as_angle)
            mean_above, sd_above = bernoulli_belief(at + nudge, pulls, good, bad, as_angle)
            slots[MEAN, slot], slots[SD, slot] = (mean_above + mean_below) / 2, (sd_above + sd_below) / 2
            slots[MEAN_SLOPE, slot] = (mean_above - mean_below) / (2 * nudge)
            slots[SD_SLOPE, slot] = (sd_above - sd_below) / (2 * nudge)
        else:
            weight, slots[SD, slot] = gaussian_update(pulls, natural[s, PRIOR + a], natural[s, NOISE])
            slots[MEAN_SLOPE, slot] = weight * math.sqrt(natural[s, NOISE])
            slots[MEAN, slot] = model.prior[PRIOR_MEAN, a] + slots[MEAN_SLOPE, slot] * latent


@inner_kernel
def _slot_beliefs_backward(model: Model, natural: Matrix, slots: Matrix, d_values: Matrix) -> None:
    for slot in range(slots.shape[1]):
        slots[D_LATENT, slot] = (
            slots[D_MEAN, slot] * slots[MEAN_SLOPE, slot] + slots[D_SD, slot] * slots[SD_SLOPE, slot]
        )
    if not model.has_unknowns:
        return
    for slot in range(slots.shape[1]):
        s, a = model.subject[slot], model.paths.arm[slot]
        if model.world == RATES:
            d_values[s, BASE_RATE] += slots[D_LATENT, slot] * math.sqrt(
                natural[s, BASE_RATE] * (1 - natural[s, BASE_RATE])
            )
        else:
            prior_weight = slots[SD, slot] ** 2 / natural[s, PRIOR + a]
            moved, spread = slots[D_LATENT, slot] * slots[LATENT, slot], slots[D_SD, slot] * slots[SD, slot]
            d_values[s, PRIOR + a] += prior_weight * (moved + spread / 2)
            d_values[s, NOISE] += moved * (0.5 - prior_weight) + spread * (1 - prior_weight) / 2


@inner_kernel
def _gather(model: Model, block: int, slots: Matrix, temperature: Vector, mean: Matrix, sd: Matrix) -> None:
    slot_of = model.slot_of[block]
    arms, lanes = slot_of.shape
    for a in range(arms):
        if len(model.mixing):
            for i in range(lanes):
                mean[a, i], sd[a, i] = (
                    model.prior[PRIOR_MEAN, a],
                    model.mixed_sd[block, a, i] * temperature[i],
                )
            for b in range(arms):
                for i in range(lanes):
                    mean[a, i] += model.mixing[block, a, b, i] * slots[LATENT, slot_of[b, i]]
        else:
            for i in range(lanes):
                mean[a, i], sd[a, i] = slots[MEAN, slot_of[a, i]], slots[SD, slot_of[a, i]] * temperature[i]


@inner_kernel
def _scatter(model: Model, block: int, slots: Matrix, temperature: Vector, d_mean: Matrix, d_sd: Matrix) -> None:
    slot_of = model.slot_of[block]
    arms, lanes = slot_of.shape
    if len(model.mixing):
        for a in range(arms):
            for b in range(arms):
                for i in range(lanes):
                    slots[D_LATENT, slot_of[b, i]] += model.mixing[block, a, b, i] * d_mean[a, i]
        return
    # Neighbouring lanes share slots and neighbouring arms do not, so this order keeps the additions independent.
    for i in range(lanes):
        for a in range(arms):
            slots[D_MEAN, slot_of[a, i]] += d_mean[a, i]
    if model.has_unknowns or model.world == RATES:
        for i in range(lanes):
            for a in range(arms):
                slots[D_SD, slot_of[a, i]] += d_sd[a, i] * temperature[i]


@inner_kernel
def _weigh(weights: Cube, log_q: Matrix, lanes: Matrix, pull: Matrix) -> None:
    """The terms of `Evidence`'s log-likelihood beyond Σ counts · ln q."""
    total, counted, exposed = lanes[3], lanes[4], lanes[5]
    counted[:], exposed[:] = 0.0, 1e-300
    for a in range(len(log_q)):
        for i in range(len(total)):
            counted[i] += weights[0, a, i]
            exposed[i] += weights[1, a, i] * exp(log_q[a, i])
    for i in range(len(total)):
        total[i] -= counted[i] * log(exposed[i])
    for a in range(len(log_q)):
        for i in range(len(total)):
            q = exp(log_q[a, i])
            pull[a, i] -= q * (counted[i] / exposed[i] * weights[1, a, i] + weights[2, a, i])
            total[i] -= q * weights[2, a, i]


@pasted_kernel
def _block_likelihood(model: Model, block: int, work: Work, d_values: Matrix) -> float:
    mean, sd, pull, d_mean, d_sd = work.block[0], work.block[1], work.block[2], work.block[3], work.block[4]
    temperature, lapse, d_lapse, total = work.lanes[0], work.lanes[1], work.lanes[2], work.lanes[3]
    counts, natural = model.counts[block], work.natural
    arms, lanes = counts.shape
    for i in range(lanes):
        s = model.subject[model.slot_of[block, 0, i]]
        temperature[i], lapse[i], total[i] = natural[s, TEMPERATURE], natural[s, LAPSE], 0.0
    _gather(model, block, work.slots, temperature, mean, sd)
    stage = rules.forward(model.rule, mean, sd, lapse, counts, work.memory[block], work.scratch)
    log_q = work.scratch.stages[stage]
    for a in range(arms):
        for i in range(lanes):
            pull[a, i] = counts[a, i]
            total[i] += counts[a, i] * log_q[a, i]
    if len(model.weights):
        _weigh(model.weights[block], log_q, work.lanes, pull)
    rules.backward(model.rule, mean, sd, lapse, work.memory[block], work.scratch, pull, d_mean, d_sd, d_lapse)
    _scatter(model, block, work.slots, temperature, d_mean, d_sd)
    likelihood = 0.0
    for i in range(lanes):
        likelihood += total[i]
        if model.has_unknowns:
            s, d_temperature = model.subject[model.slot_of[block, 0, i]], 0.0
            for a in range(arms):
                d_temperature += d_sd[a, i] * sd[a, i]
            d_values[s, TEMPERATURE] += d_temperature
            d_values[s, LAPSE] += d_lapse[i] * lapse[i] * (1 - lapse[i])
    return likelihood


@inner_kernel
def _prior(model: Model, natural: Matrix, x: Vector, d_x: Vector, d_values: Matrix) -> float:
    arms, world, density = model.paths.arms, model.paths.cell_starts[0], 0.0
    for slot in range(world, len(x)):
        density -= 0.5 * x[slot] * x[slot]
        d_x[slot] -= x[slot]
    for slot in range(world):
        s, a, force = model.subject[slot], model.paths.arm[slot], 0.0
        if model.world == CORRELATED:
            for b in range(arms):
                force += model.world_precision[a, b] * x[slot - a + b]
        else:
            rate = natural[s, BASE_RATE]
            sd = world_sd(model.world, natural[s, NOISE], natural[s, WORLD], rate, natural[s, PRIOR + a])
            force = x[slot] / (sd * sd)
            d_log_variance = 0.5 * (force * x[slot] - 1)
            density -= math.log(sd)
            d_values[s, PRIOR + a if model.world == LEARNERS_PRIOR else WORLD] += d_log_variance
            if model.world == RATES:
                d_values[s, BASE_RATE] += d_log_variance * (1 - 2 * rate)
            else:
                d_values[s, NOISE] -= d_log_variance
        density -= 0.5 * force * x[slot]
        d_x[slot] -= force
    return density


@kernel
def log_density(model: Model, values: Matrix, x: Vector, work: Work, d_values: Matrix, d_x: Vector) -> float:
    """ln p(x, evidence | values) up to a constant. `d_values` is right only for parameters that may be Unknown."""
    natural, slots = work.natural, work.slots
    for s in range(len(values)):
        for p in range(values.shape[1]):
            is_share = p in (LAPSE, BASE_RATE)
            natural[s, p] = 1 / (1 + math.exp(-values[s, p])) if is_share else math.exp(values[s, p])
            d_values[s, p] = 0.0
    add_up(model.paths, x, work.state, slots[LATENT])
    if len(model.mixing):
        slots[D_LATENT] = 0.0
    else:
        _slot_beliefs(model, natural, slots)
    density = 0.0
    for block in range(len(model.counts)):
        density += _block_likelihood(model, block, work, d_values)
    if not len(model.mixing):
        _slot_beliefs_backward(model, natural, slots, d_values)
    add_up_backward(model.paths, slots[D_LATENT], work.state, d_x)
    return density + _prior(model, natural, x, d_x, d_values)
