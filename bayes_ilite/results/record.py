"""Record: how a posterior was obtained, and so what may be asked of it."""

from dataclasses import dataclass, field

from bayes_ilite.errors import InputError
from bayes_ilite.model.parameters import Source

# How much of the model is the user's: nothing; some priors; whatever a model that was sampled elsewhere may have
# held besides the package's likelihood; or the likelihood itself.
LEARNER, OWN_PRIORS, OWN_DRAWS, OWN_LIKELIHOOD = "learner", "own priors", "own draws", "own likelihood"


@dataclass(frozen=True)
class Record:
    """`kind` and `evidence` are the Evidence's. `sources` says which variables are the learner's numbers.

    `prefix` is what a named model puts before its variables' names, and `checksums` is its `built_for`.
    """

    kind: str
    evidence: str
    target_accept: float
    cautions: tuple[str, ...] = ()
    model: str = LEARNER
    sources: dict[str, Source] = field(default_factory=dict)
    prefix: str = ""
    checksums: tuple[int, ...] = ()
    attempts: int = 1
    # Why each attempt after the first was made, as sentences.
    retries: tuple[str, ...] = ()
    # Whether a floor, if there is one, was softened for the sampler.
    soft_floor: bool = True
    # With its standard error, for a model with the user's priors, which is not kept.
    log_evidence: tuple[float, ...] = ()
    # Its draws, as a share of those of the average that it is a candidate in. Its weight there is no greater.
    share: float = 1.0

    @property
    def of_choices(self) -> bool:
        return "logged" not in self.evidence

    @property
    def refittable(self) -> bool:
        return self.model == LEARNER

    @property
    def replayable(self) -> bool:
        """Whether the Learner, with the drawn parameters, is known to be all there is to the choices."""
        return self.model in (LEARNER, OWN_PRIORS)

    @property
    def predicts(self) -> bool:
        """Whether the Learner's probabilities are those of the choices."""
        return self.model != OWN_LIKELIHOOD

    def require(self, holds: bool, purpose: str, remedy: str) -> None:
        if not holds:
            raise InputError(f"{purpose} the plain Learner, which a custom model departs from; {remedy}")
