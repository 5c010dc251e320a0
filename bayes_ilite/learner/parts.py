"""The three kinds of part that a learner is made of, and how they compose:

    pulls and rewards → beliefs (mean, σ) → policy → adjustments → ln q

Formulas take NumPy arrays or PyTensor variables whose last axis is the arm. `values` holds the
learner's numbers by field name, each ending in an axis of length 1 or K, any marks of the arms on offer
and of the PREVIOUS choice, and the number of UPDATES so far. For a learner that forgets, pulls and sums of rewards are
weighted: see fading.py.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from bayes_ilite.arrays import is_symbolic, xp
from bayes_ilite.compiled.data import data
from bayes_ilite.errors import UnsupportedError
from bayes_ilite.learner.fading import Fading
from bayes_ilite.learner.fields import Field
from bayes_ilite.learner.offers import NEVER, OFFERED, among_offered, far_behind, if_offered
from bayes_ilite.learner.unknown import Unstated

if TYPE_CHECKING:
    from bayes_ilite.learner.links import Link

Values = Mapping[str, Any]
PREVIOUS, UPDATES, CELLS_SOFTNESS = "previous", "updates", "softness"
# A stated base rate, or its prior's median.
EXPECTED_RATE = "expected_rate"
# How far a latent value lies beyond the rates that are possible.
OVERSHOOT = "overshoot"
SAMPLERS, OPTIMISTS = "an uncertainty-driven sampler", "an upper confidence bound"


class Part:
    """`fields` become Learner's. NUTS accepts at least `target_accept` for a learner with this part."""

    fields: ClassVar[tuple[Field, ...]] = ()
    target_accept = 0.8
    # Whether tiny probabilities cease to matter after this part, or come to matter more.
    hides_tiny = False
    magnifies_tiny = False
    # Whether it makes earlier rewards fade; looks at the previous choice; and needs the beliefs to have a σ.
    forgets = False
    sees_previous = False
    needs_sd = False

    def validate(self, changed: Values) -> None:
        """Refuse what does not go together, among the fields that differ from their defaults."""

    def fading(self, values: Values) -> dict[str, Any]:
        """Its entries of the learner's Fading."""
        return {}

    def describe(self, words: Mapping[str, str]) -> list[str]:
        """Sentences for the report, given the value of each field in use as words."""
        return []

    def require_company(self, parts: "Parts") -> None:
        """Refuse other parts that it cannot go with."""

    def wants_tiny(self, values: Values, wanted: Any) -> Any:
        """Where tiny probabilities must be accurate before this part, given where they must be after it."""
        return xp.ones_like(wanted) if self.magnifies_tiny else xp.zeros_like(wanted) if self.hides_tiny else wanted


class WorldPrior(NamedTuple):
    """The true means' latent values are `sd` times standard normals, correlated by the matrix `mixing` if any."""

    sd: Any
    mixing: Any = None

    def colour(self, standard: Any) -> Any:
        return self.sd * (standard if self.mixing is None else (self.mixing * standard[..., None, :]).sum(axis=-1))


class Beliefs(Part):
    """How pulls, and the sums of their rewards, become a mean and a σ for each arm.

    A *latent value* is an arm's sample mean, or its true mean, less the world's centre, in units of
    one reward's noise.
    """

    rewards: ClassVar[str]
    # For the summary and the report: the gaps' unit, the field that they scale with, and what that leaves unknown.
    unit: ClassVar[str]
    sets_the_unit: ClassVar[str]
    blind_spot: ClassVar[str]
    # Whether a draw from the beliefs is exactly one from independent normals.
    independent_normals = False
    # Whether `as_normals` is good enough to fit a policy that draws from them.
    has_normal_form = True
    # No logged share is trusted more closely than this fraction of itself.
    least_relative_error = 3e-3
    # Without a prior, arms that have no reward yet go first, whatever the policy.
    has_prior = True
    has_sd = True

    def suits(self, settings: Values) -> bool:
        """Whether a Learner with these fields holds this kind of belief."""
        return settings["rewards"] == self.rewards

    def unstated(self, given: Values) -> Values:
        """What fields that were left as None stand for, where a learner is played or replayed."""
        raise NotImplementedError

    def wide_priors(self, given: Values) -> dict[str, Unstated]:
        """What a fit takes for them instead."""
        raise NotImplementedError

    def after(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        """The means and their σ."""
        raise NotImplementedError

    def sd(self, values: Values, pulls: Any) -> Any:
        """σ from the pulls alone, where the rewards do not enter it."""
        raise NotImplementedError

    def standard_error(self, values: Values, sd: Any) -> Any:
        """Of the means. It is σ, unless the learner's σ is only a bonus."""
        return sd

    def wander(self, values: Values, pulls: Any, sd: Any) -> Any:
        """The scale on which the means are expected to move as rewards arrive."""
        return sd

    def prior_variances(self, values: Values) -> Any:
        """Each arm's, likewise."""
        raise NotImplementedError

    def as_normals(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        """Independent normal beliefs whose draws rank nearly as draws from these do."""
        return self.after(values, pulls, sums)

    def chance_greatest(self, values: Values, pulls: Any, sums: Any, lift: Any, widening: Any) -> Any:
        """For the simulator: how often each arm's draw is the greatest, once raised by `lift` σ and then widened."""
        raise NotImplementedError

    def sums_at(self, values: Values, pulls: Any, latent: Any) -> Any:
        """The sums of rewards that these latent values stand for."""
        raise NotImplementedError

    def overshoot(self, values: Values, pulls: Any, latent: Any) -> Any:
        """How much of each latent value `sums_at` cuts off."""
        raise NotImplementedError

    def at_latent(self, values: Values, pulls: Any, latent: Any) -> tuple[Any, Any]:
        return self.after(values, pulls, self.sums_at(values, pulls, latent))

    def true_means(self, values: Values, latent: Any) -> Any:
        raise NotImplementedError

    def origin(self, values: Values) -> Any:
        """The world's centre, on the scale of `measured`."""
        raise NotImplementedError

    def measured(self, average: Any, usual: Any) -> Any:
        """An average of rewards on the latent values' scale, before centring and scaling. `usual` is that arm's."""
        return average

    def latent_variance(self, values: Values, variance: Any) -> Any:
        """A variance of the true means, as `world_variance` states it, on the latent values' scale."""
        raise NotImplementedError

    def of_the_world(self, values: Values) -> set[str]:
        """The fields that the law of the rewards depends on."""
        raise NotImplementedError

    def world_prior(self, values: Values) -> WorldPrior:
        raise NotImplementedError

    def noise_sd(self, values: Values) -> Any:
        """Of one reward; None if rewards are successes and failures."""
        raise NotImplementedError


class Accuracy(NamedTuple):
    """What a policy's kernel may skimp on.

    A tiny probability need be accurate relatively only where it is `wanted`, which in a graph has the beliefs'
    shape. A solver may stop at `tolerance`, whose square is about the error in ln q.
    """

    wanted: Any = True
    tolerance: Any = 3e-7


_FULL = Accuracy()


class Situation(NamedTuple):
    """What a policy may want besides the adjusted beliefs: how far the means wander, and one reward's noise."""

    values: Values
    pulls: Any
    wander: Any
    noise_sd: Any


class Policy(Part):
    """How beliefs become action probabilities. `name` is what Learner takes, and `wording` is for the report."""

    name: str
    wording: str
    # The policy's own link, if it is v-LITE sampling; else perhaps the name of one that is close to it.
    link: "Link | None" = None
    nearest_link: str | None = None
    # Whether inverting the probabilities through some link can mean anything.
    invertible = True
    # False for a user's function after its fit has been saved and loaded.
    evaluable = True
    # What to call a group of policies that choices can hardly tell apart.
    family = ""
    # How many arms one draw from the beliefs chooses.
    picks_a_draw = 1
    # Whether the literature's form of it has no prior, as it then has here unless one is stated.
    on_sample_means = False
    # Whether its choices would be the same at any base rate, were it not for the ends of the scale.
    stabilises_variance = False
    needs_sd = True

    @classmethod
    def from_setting(cls, setting: Any) -> "Policy | None":
        """The policy that `Learner(setting)` means, if it is one of this kind."""
        return cls() if isinstance(setting, str) and setting == cls.name else None

    @property
    def setting(self) -> Any:
        """What `Learner.policy` holds."""
        return self.name

    def sees(self, mean: Any, sd: Any, situation: Situation) -> tuple[Any, Any]:
        """What `log_probabilities` is given in place of the means and their σ."""
        return mean, sd

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        """ln p from (row, arm) beliefs."""
        raise NotImplementedError

    def after(self, values: Values, log_p: Any) -> Any:
        """What it goes on to make of those, where that takes its own fields."""
        return log_p

    def leaders_share(self, values: Values) -> Any:
        """The share of an arm that is far ahead."""
        return 1 / self.picks_a_draw

    def means_for(self, probabilities: Any, sd: Any) -> Any:
        """Means, up to a shift in each row, that give exactly these probabilities; None if there is no telling."""
        return None

    def require_informative(self, values: Values, arms: int) -> None:
        """Refuse a log whose choices could say nothing about the beliefs."""

    def require_selective(self, arms: int) -> None:
        """Refuse if arms that are not on offer would sway the choice among the others."""


class DrawingPolicy(Policy):
    """A policy that sees the beliefs only through how often each arm's draw from them is the greatest."""

    def from_greatest(self, log_chance: Any) -> Any:
        """ln p, from the log of that chance."""
        raise NotImplementedError

    def from_draws(self, log_chance: Callable[[Any], Any], arms: int) -> Any:
        """For the simulator: ln p, from a function that gives the log of that chance without the marked arms."""
        return self.from_greatest(log_chance(False))

    def log_probabilities(self, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
        from bayes_ilite.learner.kernels.greatest_draw import log_chance_greatest

        return self.from_greatest(log_chance_greatest(mean, sd, accuracy.wanted)[0])


class Adjustment(Part):
    """A change to the beliefs before the policy, or to its probabilities after it, in use when a field is changed.

    Adjustments apply from the lowest `order` up. `wording` is for the report, with the fields' values in its braces.
    """

    order: ClassVar[int]
    wording: ClassVar[str]

    def before(self, values: Values, mean: Any, sd: Any) -> tuple[Any, Any]:
        return mean, sd

    def after(self, values: Values, log_p: Any) -> Any:
        return log_p

    def undo(self, values: Values, shares: Any) -> Any:
        """The (row, arm) probabilities that `after` turned into `shares`; NaN where they are lost."""
        return shares

    def require_room(self, values: Values, arms: int) -> None:
        """Refuse numbers that make no sense with this many arms on offer at once."""

    def describe(self, words: Mapping[str, str]) -> list[str]:
        return [self.wording.format(**words)]


@dataclass(frozen=True)
class Parts:
    """One learner's parts."""

    beliefs: Beliefs
    policy: Policy
    adjustments: tuple[Adjustment, ...]

    def __iter__(self) -> Iterator[Part]:
        return iter((self.beliefs, self.policy, *self.adjustments))

    @property
    def forgets(self) -> bool:
        return any(part.forgets for part in self)

    @property
    def sees_previous(self) -> bool:
        return any(part.sees_previous for part in self)

    def fading(self, values: Values) -> Fading:
        return Fading(**{name: rate for part in self for name, rate in part.fading(values).items()})

    def require_coherent(self) -> None:
        for part in self:
            part.require_company(self)
            if part.needs_sd and not self.beliefs.has_sd:
                what = f"the policy {part.name!r}" if isinstance(part, Policy) else part.fields[0].name
                raise UnsupportedError(
                    f"learning_rate cannot go with {what}, which needs an sd for each mean; "
                    "use the policy 'softmax' or 'greedy', or let the learner forget by discount"
                )

    def require_rounds(self, batched: bool) -> None:
        if batched and self.sees_previous:
            raise UnsupportedError("stickiness cannot go with batches or counts: it needs an update after each choice")

    @property
    def plays_every_arm(self) -> bool:
        """Whether some adjustment, such as a lapse, gives arms a share whatever the policy says."""
        return any(adjustment.hides_tiny for adjustment in self.adjustments)

    @property
    def up_to_policy(self) -> "Parts":
        """Without the adjustments that follow the policy."""
        return replace(self, adjustments=tuple(x for x in self.adjustments if type(x).after is Adjustment.after))

    def require_fittable(self, values: Values, arms: int) -> None:
        if isinstance(self.policy, DrawingPolicy) and not self.beliefs.has_normal_form:
            raise UnsupportedError(
                f"the Bayesian fit does not support the policy {self.policy.name!r} with prior_covariance; "
                "use a link such as 'phi', or independent prior variances"
            )
        self.policy.require_informative(values, arms)

    def given_to_policy(self, values: Values, pulls: Any, sums: Any) -> tuple[Any, Any]:
        update = self.beliefs.as_normals if isinstance(self.policy, DrawingPolicy) else self.beliefs.after
        mean, sd = update(values, pulls, sums)
        situation = Situation(values, pulls, self.beliefs.wander(values, pulls, sd), self.beliefs.noise_sd(values))
        return self.policy.sees(*self.before_policy(values, mean, sd), situation)

    def before_policy(self, values: Values, mean: Any, sd: Any) -> tuple[Any, Any]:
        for adjustment in self.adjustments:
            mean, sd = adjustment.before(values, mean, sd)
        return mean, sd

    def after_policy(self, values: Values, log_p: Any) -> Any:
        for adjustment in self.adjustments:
            log_p = if_offered(values, adjustment.after(values, log_p), NEVER)
        return log_p

    def log_probabilities(self, values: Values, pulls: Any, sums: Any, accuracy: Accuracy = _FULL) -> Any:
        """ln q as the model has it, after these pulls whose rewards add up to `sums`."""
        return self.after_policy(values, self.policy_log_probabilities(values, pulls, sums, accuracy))

    def policy_log_probabilities(self, values: Values, pulls: Any, sums: Any, accuracy: Accuracy) -> Any:
        """ln p, which the adjustments then turn into ln q."""
        mean, sd = self.given_to_policy(values, pulls, sums)
        accuracy = accuracy._replace(wanted=data(accuracy.wanted, mean))
        for part in (*reversed(self.adjustments), self.policy):
            accuracy = accuracy._replace(wanted=part.wants_tiny(values, accuracy.wanted))
        return chosen_by(self.policy, values, mean, sd, accuracy)

    def unadjusted(self, values: Values, shares: Any) -> Any:
        """The policy's own (row, arm) probabilities behind these shares."""
        for adjustment in reversed(self.adjustments):
            shares = adjustment.undo(values, shares)
        return shares


def chosen_by(policy: Policy, values: Values, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
    """ln p among the arms on offer."""
    if OFFERED in values:
        mean = if_offered(values, mean, far_behind(mean, sd * xp.ones_like(mean)))
        accuracy = accuracy._replace(wanted=values[OFFERED] & accuracy.wanted)
    return policy.after(values, among_offered(values, _by_rows(policy, mean, sd, accuracy)))


_CELLS_AT_ONCE = 16_384


def _by_rows(policy: Policy, mean: Any, sd: Any, accuracy: Accuracy) -> Any:
    """The policy on a graph's (epoch, arm) beliefs or, a few rows at a time, on arrays with any leading axes."""
    if is_symbolic(mean):
        return policy.log_probabilities(mean, sd, accuracy)
    arrays = xp.broadcast_arrays(mean, sd, accuracy.wanted)
    shape, log_p = arrays[0].shape, xp.empty(arrays[0].shape).reshape(-1, arrays[0].shape[-1])
    mean, sd, wanted = (array.reshape(log_p.shape) for array in arrays)
    size = max(64, _CELLS_AT_ONCE // shape[-1])
    for first in range(0, len(log_p), size):
        rows = slice(first, first + size)
        log_p[rows] = policy.log_probabilities(mean[rows], sd[rows], accuracy._replace(wanted=wanted[rows]))
    return log_p.reshape(shape)
