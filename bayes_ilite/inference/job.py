"""One problem with its options: how it is sampled, and when that is repeated."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import loky
import numpy as np

from bayes_ilite import limits
from bayes_ilite.errors import InputError, require_seed, require_share, require_whole
from bayes_ilite.inference import care, exact
from bayes_ilite.inference.chains import Chains, Plan, Target
from bayes_ilite.inference.own_evidence import has_own_evidence, keeping_positions, own_evidence
from bayes_ilite.inference.target import Sampled
from bayes_ilite.learner.parts import Part
from bayes_ilite.model.parameters import require_in_range
from bayes_ilite.model.precondition import one_blas_thread
from bayes_ilite.model.problem import Problem
from bayes_ilite.results.fit import Fit
from bayes_ilite.results.posterior import Posterior
from bayes_ilite.results.record import OWN_LIKELIHOOD, Record

# Starting again with smaller steps costs several times the first run, so for larger models that is the user's decision.
_MOST_VALUES_REPEATED = 20_000_000


@dataclass(frozen=True)
class Job:
    """A problem and the options for it. `may_repeat` allows further attempts, and `share` is the Record's."""

    problem: Problem
    plan: Plan
    may_repeat: bool
    references: np.ndarray
    seeds: np.ndarray
    cores: int
    progress: bool
    share: float = 1.0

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
        accept = care.usual_accept(problem) if target_accept is None else require_share("target_accept", target_accept)
        plan = Plan(
            require_whole("chains", chains, 1),
            require_whole("draws", draws, 10),
            require_whole("tune", tune, 10),
            accept,
            halves_steps=target_accept is None and accept > Part.target_accept,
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
            may_repeat=target_accept is None and kept >= 2000,
            references=problem.log.layout.references(reference),
            seeds=np.random.SeedSequence(require_seed(seed)).generate_state(3),
            cores=loky.cpu_count() if cores is None else require_whole("cores", cores, 1),
            progress=progress,
        )

    def with_fewer(self, draws: int) -> "Job":
        plan = self.plan._replace(draws=draws, tune=min(draws, self.plan.tune))
        return replace(self, plan=plan, share=draws / self.plan.draws)

    def inverted(self) -> Fit | None:
        with one_blas_thread():
            solution = exact.invert(self.problem)
        shape = (self.plan.chains, self.plan.draws)
        return solution and Fit(exact.draw(self.problem, solution, shape, self.references, self.seeds))

    def sampled(self, sampled: Sampled) -> Fit:
        return deque(self.attempts(sampled), maxlen=1)[0]

    def attempts(self, sampled: Sampled) -> Iterator[Fit]:
        """A fit and, while the last has not converged, more careful ones if it diverged, and else longer ones."""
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
            share=self.share,
        )

        retries: list[str] = []

        def fit_of(chains: Chains) -> Fit:
            (latent, *kept), plan = chains.kept, chains.plan
            with one_blas_thread():
                own = own_evidence(sampled, target, kept.pop(), int(self.seeds[0])) if weighed else ()
            noted = replace(record, target_accept=plan.target_accept, log_evidence=own)
            noted = replace(noted, attempts=1 + len(retries), retries=tuple(retries))
            if sampled.leaves_out_world:
                shape = (plan.chains, plan.draws, problem.n_slots)
                latent = np.random.default_rng(self.seeds[1:]).standard_normal(shape, np.float32)
            drawn = sampled.labelled(dict(zip(sampled.kept, kept, strict=True)), latent.shape[:2])
            found = (latent, drawn, prior, chains.statistics, self.references, noted, int(self.seeds[0]))
            posterior = Posterior(problem.log, problem.learner, problem.epochs, *found)
            for name in blueprint.sources:
                require_in_range(name, posterior.parameters[name], problem, "posterior")
            return Fit(posterior)

        def again(change: str) -> str:
            """Note why, and give the progress bar's label."""
            retries.append(f"In attempt {len(retries) + 1} {care.trouble(last)}, so {change}.")
            return f"Sampling, attempt {len(retries) + 1}, as {care.trouble(last)}"

        chains = self._chains(target, self.plan, "Sampling")
        yield (last := fit_of(chains))
        while self.may_repeat and not last.diagnose().ok:
            if care.diverged(last) and small and chains.plan.target_accept < 0.99:
                label = again("it started again with shorter steps")
                chains = self._chains(target, care.with_more_care(chains.plan), label)
            elif not care.diverged(last) and care.is_worth_lengthening(chains.plan, last):
                times = care.lengthening(last)
                chains.lengthen(times, again(f"the chains were run on to {times} times their length"))
            else:
                return
            yield (last := fit_of(chains))

    def _chains(self, target: Target, plan: Plan, label: str) -> Chains:
        return Chains(target, plan, int(self.seeds[1]), self.cores, self.progress, label)
