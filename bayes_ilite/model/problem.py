"""One log, learner and kind of evidence, laid out in epochs and slots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ilite import limits
from bayes_ilite.compiled.data import data
from bayes_ilite.errors import InputError, UnsupportedError
from bayes_ilite.learner.hard_maximum import IN_FINE_CELLS, SOFTNESS, HardMaximum, is_optimist
from bayes_ilite.learner.hierarchy import Hierarchy
from bayes_ilite.learner.learner import Learner
from bayes_ilite.learner.parts import OVERSHOOT, Accuracy, Parts, Values
from bayes_ilite.learner.values import known_values, left_open, most_on_offer, stated, uncertain, with_wide_priors
from bayes_ilite.logs.action_log import ActionLog, require_log
from bayes_ilite.logs.ledger import Ledger, Recall
from bayes_ilite.model.cells import Cells, cell_paths
from bayes_ilite.model.entries import Entries, latest_slots, slot_entries
from bayes_ilite.model.epochs import Epochs
from bayes_ilite.model.evidence import Evidence, least_shares, soften_floor
from bayes_ilite.model.gathering import gather_evidence
from bayes_ilite.model.grain import Grain
from bayes_ilite.model.hidden import Hidden, Tallies
from bayes_ilite.model.parameters import BY_SUBJECT, SHARED, Parameter, Parameters, Source
from bayes_ilite.model.paths import Paths
from bayes_ilite.model.ruling_out import require_one_arm_a_batch, without_opening
from bayes_ilite.simulation.demonstrators import as_learner


@dataclass(frozen=True, eq=False)
class Setting:
    """A learner laid over a log's epochs: what the model and its results share."""

    log: ActionLog
    learner: Learner
    epochs: Epochs

    @property
    def n_slots(self) -> int:
        return len(self.epochs.arm)

    @cached_property
    def known(self) -> dict[str, np.ndarray]:
        return known_values(self.learner, self.log.arms, self.log.offered)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        plain, layout = Hierarchy.of(self.learner, self.log.arms), self.log.layout
        levels = {name: layout.condition(by).levels for name in plain.priors if (by := plain.condition(name))}
        return replace(plain, subjects=layout.n_subjects, levels=levels)

    @cached_property
    def softness(self) -> float:
        """Of a hard maximum. More than its cells need would cost an optimist enough evidence for softmax to win."""
        is_fine = self.epochs.for_an_optimist and is_optimist(self.learner.parts, stated(self.learner))
        return IN_FINE_CELLS if is_fine else SOFTNESS

    @cached_property
    def cell_paths(self) -> Paths:
        return cell_paths(self.epochs)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.of(self.log, self.log.rewards if self.epochs.with_rewards else None)

    @cached_property
    def entry_slots(self) -> np.ndarray:
        return latest_slots(self.ledger)

    @cached_property
    def recall(self) -> Recall:
        """By epoch."""
        batches = self.log.layout.batch_of(self.epochs.first_row)
        return self.ledger.recall(self.epochs.epoch_episode, batches, self.learner.delay)

    @property
    def all_known(self) -> bool:
        """Whether no reward is hidden, so that x is only the true means, which no choice depends on."""
        return self.epochs.with_rewards and self.n_slots == self.epochs.n_world

    @cached_property
    def told_by_rewards(self) -> list[str]:
        """The uncertain numbers that the known rewards are evidence of."""
        names = {"world_drift", *self.learner.parts.beliefs.of_the_world(stated(self.learner))}
        return [name for name in uncertain(self.learner) if name in names and self.epochs.with_rewards]

    @cached_property
    def epoch_pulls(self) -> np.ndarray:
        return self.epochs.pulls[self.epochs.slot_of]

    @cached_property
    def epoch_updates(self) -> np.ndarray:
        """How many updates into its episode each epoch's free choices were made, on average."""
        log, layout = self.log, self.log.layout
        # Epochs that are split by the previous choice share their rows.
        firsts, place = np.unique(self.epochs.first_row, return_inverse=True)
        weights = layout.free_weights(self.learner.warming) + 1e-9
        played = layout.played(layout.batch_of(np.arange(len(log.actions))))
        return (np.add.reduceat(weights * played, firsts) / np.add.reduceat(weights, firsts))[place]

    def values(self, parameters: Parameters, episodes: np.ndarray, beside: Any = None) -> dict[str, Any]:
        """The parts' `values`, with a row for each of these episodes; for a graph, if `beside` is in one."""
        known = {name: data(value, beside, (0,) * (len(value) == 1)) for name, value in self.known.items()}
        return known | {name: parameter.at(self.log, episodes) for name, parameter in parameters.items()}

    def tallies_at(self, values: Values, pulls: Any, latent: Any) -> Tallies:
        """From the latent values of cells."""
        parts = self.learner.parts
        if parts.policy.stabilises_variance and "base_rate" in left_open(self.learner):
            # Real outcomes tie, and normal ones do so only at the ends. That alone would drive the base rate there.
            values = {**values, OVERSHOOT: parts.beliefs.overshoot(values, pulls, latent)}
        return Tallies(values, pulls, parts.beliefs.sums_at(values, pulls, latent))

    def under(self, parameters: Parameters, beside: Any = None, by_draw: bool = False) -> Hidden:
        return (Entries if self.epochs.by_entry else Cells)(self, parameters, beside, by_draw)

    def gaps(self, mean: Any) -> Any:
        """From (..., epoch, arm) means, behind each episode's most pulled arm."""
        is_reference = np.eye(self.log.n_arms)[self.log.layout.references(None)[self.epochs.epoch_episode]]
        return (data(is_reference, mean) * mean).sum(axis=-1, keepdims=True) - mean

    @property
    def unknown_sources(self) -> dict[str, Source]:
        level, subjects = (BY_SUBJECT, self.hierarchy.subjects) if self.hierarchy.pooled else (SHARED, 1)
        return {
            name: Source(name, level, (subjects * len(slopes), slopes.shape[1]), self.hierarchy.condition(name))
            for name, slopes in self.hierarchy.loadings.items()
        }

    def unknown_parameters(self, normals: dict[str, np.ndarray]) -> dict[str, Parameter]:
        """The Unknowns' values, from one draw of the hierarchy's standard normals."""
        values, sources = self.hierarchy.values(normals), self.unknown_sources
        return {name: Parameter(x.level, values[name].reshape(x.shape), x.by) for name, x in sources.items()}

    def softened(self, evidence: Evidence) -> Evidence:
        """As the sampler has it, unless the resolution is 0."""
        if "floor" not in self.known or evidence.unadjusted:
            return evidence
        return soften_floor(evidence, least_shares(self.under({}).values(), self.log.n_arms))


@dataclass(frozen=True, eq=False)
class Problem(Setting):
    evidence: Evidence

    @cached_property
    def parts(self) -> Parts:
        """Those that lead to what was observed."""
        return self.learner.parts.up_to_policy if self.evidence.unadjusted else self.learner.parts

    @cached_property
    def by_pulls(self) -> np.ndarray:
        """(episode, rank) arms, from the most pulled down."""
        return np.argsort(-self.log.layout.episode_pulls, axis=1, kind="stable")

    @cached_property
    def elimination(self) -> tuple[np.ndarray, np.ndarray]:
        """For whitening.eliminate: the epochs in the order of the slots, and how many of them each slot reaches."""
        epochs, episode = self.epochs, self.epochs.epoch_episode
        if not epochs.by_entry:
            return np.arange(len(episode)), epochs.last_epoch + 1
        span = self.log.n_batches + self.learner.delay + 2
        keys = episode * span - self.log.layout.batch_of(epochs.first_row)
        arrival = self.ledger.batch[slot_entries(self.ledger)] + 1 + self.learner.delay
        return np.argsort(keys, kind="stable"), np.searchsorted(np.sort(keys), epochs.episode * span - arrival, "right")

    @cached_property
    def accuracy(self) -> Accuracy:
        """An error of 1e-5 in an epoch's log-likelihood is far below anything that the draws could show."""
        counts = self.evidence.counts
        return Accuracy(counts != 0, min(2e-4, float(np.sqrt(1e-5 / counts.sum(axis=1).max()))))


def _require_an_update(log: ActionLog, delay: int) -> None:
    """Until a reward has arrived the beliefs are the prior, and a fit would report that as certain."""
    longest = int(np.diff(log.episode_starts).max())
    if longest > delay + 1:
        return
    unit, whole = "round" if log.batch_labels is None else "batch", "the log" if log.n_episodes == 1 else "each episode"
    if longest > 1:
        cause, remedy = f"with delay={delay}, no reward arrives before the last {unit} of {whole}", "check the delay"
    else:
        cause, remedy = f"{whole} is a single {unit}, chosen before any reward", "print the log to see how it was read"
    raise InputError(f"the log holds no evidence of what the learner came to believe: {cause}; {remedy}")


def pose(
    log: ActionLog,
    learner: Learner,
    evidence: str | None,
    resolution: float | None,
    probability_draws: int | None,
    use_rewards: bool,
    others: Sequence[Learner] = (),
) -> Problem:
    """The epochs are fine enough for the `others` too."""
    require_log(log)
    learner = as_learner(learner, log)
    learner.parts.require_fittable(stated(learner), most_on_offer(log.n_arms, log.offered))
    is_hard = isinstance(learner.parts.policy, HardMaximum)
    evidence = evidence if evidence is not None else "probabilities" if log.of_weights and not is_hard else "actions"
    grain = Grain.of(log, [learner, *others], use_rewards)
    grain.require_support(learner, log, evidence)
    learner = with_wide_priors(learner, by_entry=grain.by_entry, from_probabilities=evidence == "probabilities")
    _require_an_update(log, learner.delay)
    if not learner.parts.beliefs.has_prior:
        log = without_opening(log, learner.warming)
    if is_hard:
        if evidence == "probabilities":
            raise InputError("a hard maximum's probabilities say only which arm led; use evidence='actions'")
        if learner.allocation == "rounded":
            raise UnsupportedError("the fit does not support a hard maximum with allocation='rounded'")
        if learner.rewards == "gaussian" and not learner.parts.plays_every_arm:
            require_one_arm_a_batch(log, learner.warming)
    gathered = gather_evidence(log, learner, grain, evidence, resolution, probability_draws)
    problem = Problem(log, learner, gathered.epochs, gathered)
    if resolution != 0:
        problem = replace(problem, evidence=problem.softened(gathered))
    size = sum(np.prod(shape) for shape in problem.hierarchy.shapes.values())
    if size > limits.UNKNOWNS:
        raise InputError(
            f"{log.layout.n_subjects:,} subjects make {size:,} unknown parameters, past the limit of "
            f"{limits.UNKNOWNS:,}; fix some parameters, or fit fewer subjects at a time"
        )
    return problem
