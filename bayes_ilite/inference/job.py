"""One problem with its options: how it is sampled, and when that is repeated."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import loky
import numpy as np

from bayes_ilite import limits
from bayes_ilite.errors import InputError, require_seed, require_share, require_whole
from bayes_ilite.inference import exact
from bayes_ilite.inference.nuts import Plan, run_chains
from bayes_ilite.inference.own_evidence import has_own_evidence, keeping_positions, own_evidence
from bayes_ilite.inference.target import Sampled
from bayes_ilite.learner.catalogue import NUMBERS
from bayes_ilite.learner.values import uncertain
from bayes_ilite.model.parameters import require_in_range
from bayes_ilite.model.precondition import one_blas_thread
from bayes_ilite.model.problem import Problem
from bayes_ilite.results.diagnostics import LEAST_ESS
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.record import OWN_LIKELIHOOD, Record

# A second attempt costs several times the first, so for larger models that is the user's decision.
_MOST_VALUES_REPEATED = 20_000_000
# Past this, a model's first attempt has already taken small steps.
_CAREFUL = 0.95
# A third attempt is for short logs of batches, and costs up to this many times the second.
_MOST_SLOTS_TRIED_THRICE, _MOST_WORK = 200, 10
# NUTS stops a path at 1,023 steps, so past this many, smaller ones would not get as far.
_LONG_PATH = 200


@dataclass(frozen=True)
class Job:
    """A problem and the options for it. `may_repeat` allows further attempts."""

    problem: Problem
    plan: Plan
    may_repeat: bool
    references: np.ndarray
    seeds: np.ndarray
    cores: int
    progress: bool

    @classmethod
    def checked(
        cls,
        problem: Problem,
        seed: int | None,
        reference: object,
        draws: int,
        tune: int,
        chains: int,
        cores: int | None,
        target_accept: float | None,
        progress: bool,
    ) -> "Job":
        accept = _usual_accept(problem) if target_accept is None else require_share("target_accept", target_accept)
        plan = Plan(
            require_whole("chains", chains, 1),
            require_whole("draws", draws, 10),
            require_whole("tune", tune, 10),
            accept,
        )
        kept = plan.chains * plan.draws
        if problem.n_slots * kept > limits.STORED_VALUES:
            raise InputError(
                f"{problem.n_slots:,} latent values times {kept:,} draws is past the limit of "
                f"{limits.STORED_VALUES:,}; keep fewer draws, fit fewer episodes at a time, "
                "or use ilite on exact probabilities"
            )
        return cls(
            problem,
            plan,
            may_repeat=target_accept is None and 2000 <= kept <= _MOST_VALUES_REPEATED / problem.n_slots,
            references=problem.log.layout.references(reference),
            seeds=np.random.SeedSequence(require_seed(seed)).generate_state(3),
            cores=loky.cpu_count() if cores is None else require_whole("cores", cores, 1),
            progress=progress,
        )

    def inverted(self) -> Fit | None:
        with one_blas_thread():
            solution = exact.invert(self.problem)
        shape = (self.plan.chains, self.plan.draws)
        return solution and Fit(exact.draw(self.problem, solution, shape, self.references, self.seeds))

    def sampled(self, sampled: Sampled) -> Fit:
        return deque(self.attempts(sampled), maxlen=1)[0]

    def attempts(self, sampled: Sampled) -> Iterator[Fit]:
        """A fit and, while the last has not converged, up to two more careful ones."""
        problem, blueprint = self.problem, sampled.blueprint
        target, prior = sampled.target(), sampled.prior(int(self.seeds[2]))
        # Keeping the positions doubles the memory that the draws take.
        small = problem.n_slots * self.plan.chains * self.plan.draws <= _MOST_VALUES_REPEATED
        weighed = small and has_own_evidence(sampled)
        target = keeping_positions(target) if weighed else target
        evidence = "your own likelihood" if sampled.authorship == OWN_LIKELIHOOD else problem.evidence.description
        if problem.epochs.with_rewards:
            share = problem.ledger.known.sum() / problem.ledger.pulls.sum()
            known = "all" if problem.all_known else f"{min(max(share, 0.01), 0.99):.0%}"
            evidence = f"{evidence.replace(' alone', '')}, with {known} of the rewards"
        record = Record(
            problem.evidence.kind,
            evidence,
            self.plan.target_accept,
            model=sampled.authorship,
            sources=blueprint.sources,
            prefix=blueprint.prefix,
            checksums=blueprint.checksums,
            soft_floor=problem.evidence.apart is not None,
        )

        def attempt(plan: Plan, record: Record) -> Fit:
            with one_blas_thread():
                (latent, *kept), statistics = run_chains(target, plan, int(self.seeds[1]), self.cores, self.progress)
                if weighed:
                    record = replace(record, log_evidence=own_evidence(sampled, target, kept.pop(), int(self.seeds[0])))
            if sampled.leaves_out_world:
                shape = (plan.chains, plan.draws, problem.n_slots)
                latent = np.random.default_rng(self.seeds[1:]).standard_normal(shape, np.float32)
            drawn = sampled.labelled(dict(zip(sampled.kept, kept, strict=True)), latent.shape[:2])
            found = (latent, drawn, prior, statistics, self.references, record, int(self.seeds[0]))
            posterior = Posterior(problem.log, problem.learner, problem.epochs, *found)
            for name in blueprint.sources:
                require_in_range(name, posterior.parameters[name], problem, "posterior")
            return Fit(posterior)

        is_small = problem.log.batch_labels is not None and problem.n_slots <= _MOST_SLOTS_TRIED_THRICE
        plan = self.plan
        yield (last := attempt(plan, record))
        for number, revised in enumerate([_second_attempt, _third_attempt][: self.may_repeat * (1 + is_small)], 2):
            if last.diagnose().ok or (number > 2 and last.posterior.statistics["n_steps"].mean() > _LONG_PATH):
                return
            plan = revised(plan, last)
            yield (last := attempt(plan, replace(record, target_accept=plan.target_accept, attempts=number)))


def _usual_accept(problem: Problem) -> float:
    """Smaller steps where the whitening is furthest from exact."""
    parts = problem.learner.parts
    doubts = [NUMBERS[name].target_accept if name in NUMBERS else 0.985 for name in uncertain(problem.learner)]
    # An arm left out of a large batch is behind a steep wall.
    walled = problem.log.batch_labels is not None and (problem.evidence.counts == 0).any()
    return max(
        0.92 * walled, *doubts, *(part.target_accept for part in (parts.beliefs, parts.policy, *parts.adjustments))
    )


def _diverged(fit: Fit) -> bool:
    return bool(fit.posterior.statistics["diverging"].sum() > fit.posterior.divergences_excused)


def _second_attempt(first: Plan, fit: Fit) -> Plan:
    """A longer run meets more divergences, so it too takes smaller steps."""
    careful = first.target_accept > _CAREFUL
    if _diverged(fit):
        thin, accept = (2, 0.998) if careful else (1, 0.99)
    else:
        thin, accept = 3, 0.99 if careful else max(first.target_accept, 0.9)
    return first._replace(tune=2 * first.tune, target_accept=accept, thin=thin)


def _third_attempt(second: Plan, fit: Fit) -> Plan:
    """A few large batches put steep walls in the tails. Tuning seldom meets them, so the step is set outright."""
    shrinkage = 5 if _diverged(fit) else 1.5
    longer = np.clip(3 * LEAST_ESS / fit.diagnose().table["ess"].min(), 1, _MOST_WORK / shrinkage)
    step = float(np.median(fit.posterior.statistics["step_size"])) / shrinkage
    return second._replace(target_accept=0.99, thin=round(second.thin * longer), step_size=step)
